"""Build a tree from the committee's first question, let the learner grow it, and repeat it all."""

from pathlib import Path

import rulekit

loans = rulekit.read_table("examples/credit_data.csv")
train, test = loans[:3000], loans[3000:]
settings = {"target": "Status", "bad": "bad", "exclude": ["Marital"], "exposure": "Amount"}
editor = rulekit.TreeEditor(rulekit.learn(train, **settings), train=train, test=test)

editor.prune(0)
print(editor.candidates(0).head().to_string())
editor.split(0, "Records", groups=[["yes"]])
editor.split(2, "Seniority", at=[2, 10])
editor.grow(3, max_rules=3)
print(editor.move(2, at=[3, 10]))
editor.undo()

print(editor.nodes()[["node", "branch", "rule", "decision", "rows", "bad_rate"]].to_string())
print(editor.figures().to_string())
Path("out").mkdir(exist_ok=True)
rulekit.export.to_diagram(editor.book, "out/shaped.png")

# The steps are data, so next quarter's loans can be put through the same ones.
print(rulekit.learn(test, shaping=editor.steps, **settings))
