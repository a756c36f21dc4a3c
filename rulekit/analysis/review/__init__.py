"""An edited book is counted again, and compared with the book before it."""
