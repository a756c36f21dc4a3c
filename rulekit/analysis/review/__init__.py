"""This package counts an edited book again, and compares it with the book before it."""
