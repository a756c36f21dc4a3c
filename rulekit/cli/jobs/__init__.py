"""This package goes when nothing imports it."""
