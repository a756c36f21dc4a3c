"""Helpers that know nothing of rules: cell values, files, threads, validation and language."""
