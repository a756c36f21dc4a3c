"""The whole loop: build, edit the workbook, check, compare and score."""

import openpyxl

import rulekit
from rulekit import export

loans = rulekit.read_table("examples/credit_data.csv")
book = rulekit.learn(loans, target="Status", bad="bad", exclude=["Marital"], max_rules=8)
export.to_excel(book, "out/draft.xlsx")

# An underwriter would type this in Excel: one row that declines any loan of over 2,500.
override = {
    "Rule": "P1",
    "Type": "policy rule",
    "Priority": 1,
    "Decision": "Decline",
    "Field": "Amount",
    "Test": "over",
    "Value": 2500,
    "Reason": "Over the largest loan",
}
workbook = openpyxl.load_workbook("out/draft.xlsx")
rows = list(workbook["Edit"].rows)
headings = next(row for row in rows if row[0].value == "Rule")
empty = next(row for row in rows[headings[0].row :] if row[0].value is None)
for heading, cell in zip(headings, empty, strict=True):
    cell.value = override.get(heading.value, cell.value)
workbook.save("out/edited.xlsx")

edited = rulekit.load("out/edited.xlsx")
print("Faults:", len(rulekit.check(edited)))
edited = rulekit.recount(edited, loans)

comparison = rulekit.compare(book, edited, data=loans)
print(*comparison.changes["change"], comparison.swap_set, sep="\n")
print(edited.apply(loans[loans["Amount"].between(2400, 2600)]).head(8))
export.to_excel(edited, "out/rulebook_v2.xlsx")
