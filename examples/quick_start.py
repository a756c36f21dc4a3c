"""Learn a book, judge it on rows that it has not seen, and write it in each form."""

import rulekit
from rulekit import export

loans = rulekit.read_table("examples/credit_data.csv")
test = loans.sample(frac=0.3, random_state=0)
train = loans.drop(test.index)

book = rulekit.learn(train, target="Status", bad="bad", exclude=["Marital"], max_rules=12)
result = rulekit.evaluate(book, test=test)
print(result.book, result, sep="\n\n")

rulekit.save(result.book, "out/book.json")
export.to_html(result, "out/report.html")
export.to_excel(result, "out/rulebook.xlsx")
export.to_diagram(result, "out/tree.png")

print(rulekit.load("out/book.json").apply(test.head()))
