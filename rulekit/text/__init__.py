"""Conditions, rules and reasons are put into words here, for every output."""
