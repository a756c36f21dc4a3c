"""The learning algorithms. They work on coded arrays, and see no tables, names or conditions.

`build.build_tree` is the entry point for trees. The modules behind it are, in reading order:

- `features`, `binning`: the training rows as integer codes
- `histograms`: the class counts along each column at a node
- `criteria`, `splitter`: the best split of each column
- `split_choice`: the column that splits the node
- `splits`: how a split divides the rows
- `growth`, `lookahead`, `pruning`: growing the tree, improving it and cutting it back

`decision_list` simplifies a tree's paths into an ordered list, `scorecard` and `terms` learn rules
for a points book, and `stumps` gives each column's best single split.
"""
