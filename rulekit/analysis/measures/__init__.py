"""This package holds the counts and statistics that the other analyses share."""
