"""A book as SQL, and tables that stay in a database or in Spark."""
