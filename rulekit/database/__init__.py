"""This package counts and samples tables where they are, in a database or in Spark."""
