"""The tree editor, and the tables by which it shows a tree."""
