"""From a table of loans to a rule book."""
