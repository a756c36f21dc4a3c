"""The parts that a book is made of: columns, conditions, nodes, counts and risks."""
