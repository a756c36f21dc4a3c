"""A whole book as data: its invariants, its kinds, and the figures that follow from its counts."""
