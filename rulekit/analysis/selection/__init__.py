"""Studies that help to choose columns and limits before a book is fixed."""
