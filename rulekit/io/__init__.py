"""Files and databases are read and written here: tables, book.json and the edited workbook."""
