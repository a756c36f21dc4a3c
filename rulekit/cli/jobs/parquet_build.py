"""This goes when nothing imports it."""
