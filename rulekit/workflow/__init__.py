"""Whole jobs, from paths to files."""
