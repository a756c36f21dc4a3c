"""The arithmetic of learning. It works on coded arrays, and sees no tables, names or conditions.

`rulekit/tree.py` learns a tree with these modules, which are listed in reading order:

- `features`, `rows`: the training rows as integer codes, and how a split divides them
- `histograms`: the class counts along each column at a node
- `criteria`, `splitter`: the best split of each column, and the column that wins
- `growth`, `lookahead`, `pruning`: splitting a node, improving a tree and cutting it back

The other kinds of book have `decision_list`, `points` with `terms`, and `scorecard`. `mining` finds
rules to add to a policy.
"""
