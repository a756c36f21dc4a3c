"""What can be proved of a book from its conditions alone, with no data."""
