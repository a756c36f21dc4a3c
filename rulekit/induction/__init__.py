"""The arithmetic of learning. It works on coded arrays, and sees no tables, names or conditions.

`rulekit/tree.py` learns a tree with these modules, which are listed in reading order:

- `features`, `rows`: the training rows as integer codes, and how a split divides them
- `histograms`: the class counts along each column at a node
- `criteria`, `splitter`: the best split of each column, and the column that wins
- `growth`, `lookahead`, `pruning`: splitting a node, improving a tree and cutting it back

A list and mined rules come from `rule_search`, with the conditions of a `menu` and the goals in
`rule_lists`. The other kinds of book have `points` and `scorecard`.
"""
