"""This package explains the decision on one applicant, and finds what would change it."""
