"""The editable part of the workbook: how a book is spelt in its cells, and how it is read back.

`grammar`, `lines` and `record` are shared with the writer, `rulekit.export.excel`. Reading starts
at `reader`, which gets tables from `cells`, and has `rules` parse the Edit sheet.
"""
