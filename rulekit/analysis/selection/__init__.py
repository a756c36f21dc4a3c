"""This package helps to choose a book's columns and size limits, and to test it on unseen rows."""
