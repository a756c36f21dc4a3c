"""A book is compiled into a decision plan here, and the plan is applied in Python or in SQL."""
