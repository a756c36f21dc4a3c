"""Trying written rules on past loans, and finding more of them."""
