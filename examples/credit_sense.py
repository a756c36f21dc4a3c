"""Look at the columns, say what is known of them, and let cross-validation set the size."""

import rulekit

loans = rulekit.read_table("examples/credit_data.csv")
print(rulekit.rank_features(loans, target="Status", bad="bad")[["gain", "iv", "best_split"]])

settings = {
    "target": "Status",
    "bad": "bad",
    "exclude": ["Marital", "Age"],
    "monotone": {"Income": "down", "Seniority": "down", "Amount": "up"},
    "labels": {"Seniority": "Time in job", "Records": "Arrears on record"},
    "units": {"Seniority": "years", "Time": "months"},
}
tuning = rulekit.tune(loans, folds=3, max_depth=None, min_gain=0, **settings)
print(tuning.algorithms)
print(rulekit.learn(loans, **settings, **tuning.settings))
