"""This package applies a book to loans with known outcomes, and reports how well it does."""
