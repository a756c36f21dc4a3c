"""This package learns a book from a table that stays in a database or in Spark.

`rows` reads the outcome and the policy, and says in SQL which rows count. `survey` describes each
column from counts of its values. `histograms` asks the engine for the counts from which the usual
growth loop chooses its splits, and `learn` takes these stages in order.
"""
