"""One applicant's decision is explained, with what would change it."""
