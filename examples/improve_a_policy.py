"""Keep a policy's approval rate, and lower its bad rate in a few edits."""

import rulekit

outcome = {"target": "Status", "bad": "bad", "exposure": "Amount"}
found = rulekit.optimize("examples/credit_data.csv", policy="examples/policy.txt", **outcome)
print(found.changes.to_string())
print(found.gain.to_string())
print(found.policy_text)
rulekit.export.to_html(found, "refresh.html")
