"""The editable part of the workbook: its cell grammar, and reading it back."""
