"""Plain C4.5 as a scikit-learn classifier, and its paths as rules."""

from sklearn.model_selection import cross_val_score

import rulekit

loans = rulekit.read_table("examples/credit_data.csv")
X, y = loans.drop(columns="Status"), loans["Status"]

tree = rulekit.C45Classifier(pruning="error", min_samples_leaf=50)
print(f"Cross-validated accuracy: {cross_val_score(tree, X, y).mean():.1%}")

tree.fit(X, y)
print(tree.to_text())
print(rulekit.explain_split(tree, node=0))
print(rulekit.RuleBook.from_tree(tree, X, y, bad="bad"))
