"""This package checks a book from its conditions alone, with no data."""
