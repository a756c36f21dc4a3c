"""The editable part of the workbook: how a book is spelt in its cells, and how it is read back.

`grammar`, `lines` and `record` are shared with the writer, `rulekit.export.excel`. Reading starts
at `reader`, which gets the cells from `cells`, finds the `tables` among them, follows references to
`cuts`, and parses the rest with `fields`, `rules`, `conditions`, `loan_terms` and `reason_codes`.
"""
