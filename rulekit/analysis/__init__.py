"""What a book does on data, and what can be proved of it."""
