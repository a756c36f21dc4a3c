"""The counts and statistics that the other analyses share."""
