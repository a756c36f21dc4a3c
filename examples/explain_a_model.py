"""Explain a black-box model with twelve rules, and see where they part from it."""

from sklearn.ensemble import RandomForestClassifier

import rulekit

inputs = ["Seniority", "Time", "Expenses", "Income", "Assets", "Amount", "Price"]
loans = rulekit.read_table("examples/credit_data.csv")[[*inputs, "Status"]]
train, test = loans[:3000], loans[3000:]
model = RandomForestClassifier(min_samples_leaf=20, random_state=0)
model.fit(train[inputs], train["Status"])

book = rulekit.learn(train, target="Status", bad="bad", guide=model, max_rules=12)
result = rulekit.evaluate(book, test=test)
print(book)
print(result.fidelity)
print(result.fidelity_by_rule.query("sample == 'test'").nsmallest(3, "agreement"))
rulekit.export.to_html(result, "out/explained.html")
