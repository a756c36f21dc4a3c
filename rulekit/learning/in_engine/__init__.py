"""Learns a book from a table that stays in a database or in Spark.

`row_queries` reads the outcome and the policy, and says in SQL which rows count. `survey` describes
the columns from a sample. `coded_rows` fetches the codes or the counts from which `rulekit.tree`
grows the tree, and `engine_learner` takes these stages in order.
"""
