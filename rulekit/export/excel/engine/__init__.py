"""The hidden formulas that interpret the Edit sheet, and decide applicants by it.

The rules are not compiled into formulas. The formulas read whatever is on the Edit and Fields
sheets, so the calculators follow an edit at once, with no macros. They must give the same answers
as `rulekit.io.workbook` followed by `rulekit.scoring`, which tests check in LibreOffice and
Gnumeric.

Notation
--------
The formulas are laid out as tables, and a formula fills a whole column. In its text, `[x]` is
column x of the same row, and `table_x` is a defined name for all of column x of that table. Every
table has a column `n` that numbers its rows from 1. A flag is 0 or 1, so `*` means "and" and `+`
means "or", and `--` turns TRUE and FALSE into 1 and 0. A row number of 0 means "none".
A name such as `on_edit_value` is a column of a sheet that people type in, from its header down.

No function is volatile, so an edit recalculates only what depends on it.

Gnumeric is the strictest reader. It applies a function such as EXACT to each cell of a range only
in an `Array`, and only if the other argument is a plain cell. It needs `INDEX(row,1,n)` for a row.

The tables
----------
    types, tests, ...   the words that may be typed, each with its key      build.py
    field, stored       each row of the Fields sheet, now and as written    lines.py
    line, term          each row of the Edit sheet, each column of terms    lines.py
    rule                the rules, in the order in which they are tried     lines.py
    was, old            the headings and the conditions as written          status.py
    book                one row: is there a mistake, and was there an edit  status.py
    code, label, why    the reason codes, and which each line would give    reason_codes.py
    form, batch         each applicant on Applicant and Batch               inputs.py, applicants.py

How an applicant is decided
---------------------------
1. Each line of the Edit sheet is parsed. A *heading* line gives a rule's type and decision, and a
   *condition* line tests one field. One line may be both.
2. The headings are ranked: the overrides, then the rules, then any bands. Each condition finds its
   heading by the rule's id, so the order of the lines does not matter.
3. For an applicant, each condition gets a *cost*: 0 if it is true, 1 if it is unknown, and 1,024
   if it is false. The costs are summed by rule. A rule is thus true if its cost is 0, false if its
   cost is 1,024 or more, and unknown in between.
4. The first override that is not false decides if it is true, and sends the applicant to the
   default rule if it is unknown. Each side of an OR has its own cost, and the lowest counts.
   If all are false, the rules decide as the book's kind says.
5. The terms are read from the line that decided, and the reason codes are picked.

While the Edit or Fields sheet has a mistake, nobody is decided.
"""
