"""New rows are compared with those that a book was learned on."""
