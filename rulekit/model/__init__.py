"""What a book holds, the invariants that it keeps, and the figures that follow from its counts."""
