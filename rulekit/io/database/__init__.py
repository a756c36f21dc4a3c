"""Tables that stay in a database or in Spark are counted and sampled where they are."""
