"""This package compares new rows with the rows that a book was learned on, to detect drift."""
