"""The refresh of a policy: the best few edits to its rules, under the business's limits."""
