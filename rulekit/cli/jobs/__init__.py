"""Whole jobs from files to files, which the command line starts."""
