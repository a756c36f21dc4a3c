"""What a column or a guide says must be heard, however it is written."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import AdaBoostClassifier, HistGradientBoostingClassifier
from tables import learn

import rulekit

pytestmark = pytest.mark.filterwarnings("ignore::rulekit.RulekitWarning")
N_ROWS = 4_000


def with_outcomes(columns, chances):
    is_bad = np.random.default_rng(1).random(len(chances)) < chances
    return pd.DataFrame(columns).assign(y=np.where(is_bad, "bad", "good"))


def test_a_rare_flag_has_one_iv_however_it_is_written():
    random = np.random.default_rng(0)
    is_set = random.random(N_ROWS) < 0.04
    flags = {"one": is_set * 1, "zero": 1 - is_set, "word": np.where(is_set, "Y", "N")}
    flags["amount"] = is_set * random.integers(1, 4, N_ROWS)
    noise = {name: random.normal(size=N_ROWS) for name in "abc"}
    table = with_outcomes(flags | noise, np.where(is_set, 0.5, 0.1))

    shares = pd.crosstab(is_set, table["y"], normalize="columns")
    iv = ((shares["good"] - shares["bad"]) * np.log(shares["good"] / shares["bad"])).sum()
    ranked = rulekit.rank_features(table, target="y", bad="bad")
    assert ranked["iv"][list(flags)].tolist() == pytest.approx([iv] * 4)
    assert "one" in learn(table[["one", *noise, "y"]], top=2).used_columns


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        *({"kind": kind} for kind in ("tree", "list", "points", "scorecard")),
        {"max_bins": None},
        {"kind": "points", "monotone": {"x": "up"}},
    ],
    ids=str,
)
@pytest.mark.parametrize(("safe", "n_ordinary"), [(-9, 0), (np.nan, 0), (-9, 25)])
def test_a_column_of_codes_is_used(options, safe, n_ordinary):
    is_risky = np.arange(N_ROWS) % 2 == 0
    values = np.where(is_risky, -8.0, safe)
    values[:n_ordinary] = np.arange(n_ordinary)
    table = with_outcomes({"x": values}, np.where(is_risky, 0.45, 0.15))
    book = learn(table, special={"x": [-8, -9]}, **options)

    risks = book.apply(table)["risk"].groupby(is_risky).median()
    assert risks.tolist() == pytest.approx([0.15, 0.45], abs=0.03)
    assert rulekit.check(book).empty
    if not n_ordinary:  # a number that training never had is not taken to be safe
        assert book.decide({"x": 5})["decision"] != "approve"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tree", "list", "points"])
@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingClassifier(max_depth=4, random_state=0),
        HistGradientBoostingClassifier(max_depth=4, class_weight="balanced", random_state=0),
        AdaBoostClassifier(n_estimators=10, learning_rate=0.1, random_state=0),
    ],
    ids=["overfitted", "balanced", "timid"],
)
def test_a_models_probabilities_are_not_stretched_and_need_not_be_true(model, kind):
    inputs = pd.DataFrame(np.random.default_rng(0).random((N_ROWS, 6)).round(2)).add_prefix("x")
    is_risky = inputs["x0"] > 0.8
    table = with_outcomes(inputs, np.where(is_risky, 0.55, 0.1))
    book = learn(table, guide=model.fit(inputs, table["y"]), kind=kind, max_rules=4)

    risks = book.apply(table)["risk"].groupby(is_risky).mean()
    bad_rates = (table["y"] == "bad").groupby(is_risky).mean()
    assert risks.tolist() == pytest.approx(bad_rates.tolist(), abs=0.03)


def flags_and_numbers(seed):
    """C4.5 charges nothing for the choice of a cut in a flag, so some flag always seems to gain."""
    random = np.random.default_rng(seed)
    flags = {name: random.choice(["Y", "N"], N_ROWS) for name in "abcdef"}
    return flags | {name: random.integers(0, 9, N_ROWS) for name in "gh"}


def test_pure_chance_gives_hardly_any_rules():
    tables = [with_outcomes(flags_and_numbers(seed), np.full(N_ROWS, 0.2)) for seed in range(2, 8)]
    sizes = [len(learn(table).rules) for table in tables]
    assert max(sizes) <= 3 and np.median(sizes) == 1
    assert learn(tables[0], first_split="a").columns_in_use == ("a",)


def test_a_weak_signal_among_chance_is_still_found():
    columns = flags_and_numbers(2)
    book = learn(with_outcomes(columns, np.where(columns["c"] == "Y", 0.23, 0.17)))
    assert book.tree[1].condition.column == "c"
