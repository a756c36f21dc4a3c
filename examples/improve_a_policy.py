"""From a policy of six rules, find one to drop and two to add, and see whom that moves."""

import rulekit

loans = rulekit.read_table("examples/credit_data.csv")
train, test = loans[:3000], loans[3000:]
outcome = {"target": "Status", "bad": "bad", "exposure": "Amount"}

tested = rulekit.backtest("examples/policy.txt", train, **outcome)
print(tested.rules[["rule", "when", "hits", "unique_hits", "bad_rate", "verdict"]].to_string())

# The rule to drop is the one whose own catch has the lowest bad rate.
own_bad_rate = tested.rules["bads_if_dropped"] / tested.rules["approvals_if_dropped"]
kept = tested.rules.drop(index=own_bad_rate.idxmin())["when"].tolist()
found = rulekit.mine(train, policy=kept, test=test, max_rules=2, **outcome)
print(found[["when", "sequential_hits", "bad_rate", "test_bad_rate"]].to_string())

improved = rulekit.backtest([*kept, *found["when"]], train, **outcome)
print(rulekit.compare(tested.book, improved.book, data=test).swap_set.to_string())

# A tree can then be learned on those who pass.
print(rulekit.learn(train, policy=improved.rules, max_rules=6, **outcome))
