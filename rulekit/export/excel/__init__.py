"""Excel output: the rule book's workbook, and plain workbooks for pages and scored tables.

Start at `workbook.py`, which lists the sheets. The hidden formulas behind the calculators are in
`engine`, and `rulekit.io.workbook` reads an edited workbook back.
"""
