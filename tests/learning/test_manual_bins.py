"""`bins` limits where every search may cut a column."""

import math
import tomllib

import numpy as np
import pandas as pd
import pytest

import rulekit
from rulekit.model.conditions import Interval

CUTS = [25, 47.5, 70]
GROUPS = [["a", "d"], ["b", "e"]]  # each pairs a safe level with a risky one
BINS = {"age": CUTS, "home": GROUPS, "share": [0.333]}
OPTIONS = {"target": "y", "bad": 1, "special": {"age": [999]}, "derive": {"share": "debt / 100"}}


@pytest.fixture(scope="module")
def loans():
    random = np.random.default_rng(0)
    n = 2000
    age, debt = random.uniform(18, 80, n).round(1), random.uniform(0, 100, n).round()
    home = random.choice(list("abcdef"), n)
    risk = 0.05 + 0.3 * (age < 40) + 0.25 * np.isin(home, list("def")) + 0.2 * (debt > 60)
    age[:100], age[100:200] = np.nan, 999
    risk[:200] = [0.9] * 100 + [0.02] * 100
    y = (random.random(n) < risk).astype(int)
    return pd.DataFrame({"age": age, "debt": debt, "home": home, "y": y})


def assert_within_bins(conditions):
    seen = set()
    for condition in conditions:
        seen.add(condition.column)
        if isinstance(condition, Interval):
            limits = set(filter(math.isfinite, (condition.low, condition.high)))
            assert limits <= set(BINS[condition.column])
        else:
            assert all(condition.has(first) == condition.has(second) for first, second in GROUPS)
    assert seen == set(BINS)


def conditions_of(book):
    return [condition for rule in book.rules for condition in rule.conditions]


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_bins": None},
        {"preset": "textbook", "max_depth": 4},
        {"guide": "boosted"},
        {"kind": "list"},
        {"kind": "points"},
    ],
    ids=str,
)
def test_every_kind_cuts_only_between_the_bins(loans, options):
    book = rulekit.learn(loans, **OPTIONS, exclude="debt", bins=BINS, **options)
    assert_within_bins(conditions_of(book))
    assert "DEFAULT" not in set(book.apply(loans)["rule"])


def test_blanks_codes_and_unnamed_levels_are_still_placed_alone(loans):
    book = rulekit.learn(loans, **OPTIONS, exclude="debt", bins=BINS)
    applicants = pd.DataFrame({"age": [np.nan, 999, 60, 60], "home": list("cccf"), "debt": 10})
    blank, code, safe_home, risky_home = book.apply(applicants)["risk"]
    assert blank > 0.7 and code < 0.2 and safe_home < risky_home


def test_the_editor_of_a_saved_book_keeps_to_them(loans, tmp_path):
    book = rulekit.learn(loans, **OPTIONS, exclude="debt", bins=BINS, max_rules=2)
    rulekit.save(book, tmp_path / "book.json")
    editor = rulekit.TreeEditor(rulekit.load(tmp_path / "book.json"), train=loans)
    editor.grow("R01", max_rules=12)
    editor.grow("R02", max_rules=12)
    assert_within_bins(conditions_of(editor.book))


def test_mining_and_ranking_keep_to_them(loans):
    options = {"target": "y", "bad": 1, "exclude": ["home", "debt"], "bins": {"age": [47.5]}}
    adults = loans[loans["age"] < 100]
    assert list(rulekit.mine(adults, **options)["when"]) == ["age <= 47.5"]
    counted = rulekit.bin_features(adults, **options)
    assert list(counted["rows"]) == [(adults["age"] <= 47.5).sum(), (adults["age"] > 47.5).sum()]


def test_a_rare_level_of_a_wide_column_stays_with_its_group():
    towns = [f"t{index}" for index in range(40) for _ in range(20 if index < 35 else 1)]
    table = pd.DataFrame({"town": towns, "y": [int(town in ("t0", "t1")) for town in towns]})
    with pytest.warns(rulekit.RulekitWarning, match="Pooled"):
        book = rulekit.learn(table, target="y", bad=1, bins={"town": [["t0", "t39"]]})
    rules = book.apply(pd.DataFrame({"town": ["t0", "t39", "t38"]}))["rule"]
    assert rules[0] == rules[1] != rules[2]


@pytest.mark.slow
def test_what_training_lacks_gets_a_warning_and_no_rule(loans):
    bins = {"age": [-math.inf, 5, 40, 500], "home": [["d", "ee"]]}
    with pytest.warns(rulekit.RulekitWarning) as caught:
        book = rulekit.learn(loans, **OPTIONS, bins=bins, kind="points")
    said = " ".join(str(each.message) for each in caught)
    assert '"age" at 5, 500' in said and 'names "ee"' in said
    ages = [each for each in conditions_of(book) if each.column == "age"]
    assert {limit for each in ages for limit in (each.low, each.high)} <= {-math.inf, 40, math.inf}
    assert book.apply(loans.head(1).assign(home="ee"))["rule"].item() == "DEFAULT"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": [1, 2]}, "each column"),
        ({"bins": {"agee": [1]}}, "agee"),
        ({"bins": {"age": [30, 30.0]}}, "30 twice"),
        ({"bins": {"age": [30, None]}}, "not a number"),
        ({"bins": {"age": [[30, 40]]}}, "name it in `categorical=`"),
        ({"bins": {"home": [1]}}, "groups of levels"),
        ({"bins": {"home": ["a", "b"]}}, "Write groups"),
        ({"bins": {"home": [["a", "b"], ["b"]]}}, '"b" of "home" twice'),
        ({"bins": {"home": [["a", None]]}}, "blank"),
        ({"bins": {"home": [["a"], []]}}, "one or more"),
        ({"bins": {"home": GROUPS}, "ordered": {"home": list("abcdef")}}, "not neighbours"),
        ({"bins": {"age": CUTS}, "exclude": "age"}, "both `exclude=` and `bins=`"),
    ],
)
def test_bad_bins_are_refused(loans, options, message):
    with pytest.raises(rulekit.RulekitError, match=message):
        rulekit.learn(loans, target="y", bad=1, **options)


@pytest.mark.slow
def test_the_flag_is_saved_in_settings_that_give_the_same_book(loans, run, tmp_path):
    loans.to_csv(tmp_path / "loans.csv", index=False)
    first, second = tmp_path / "first", tmp_path / "second"
    flags = ["--target", "y", "--bad", "1", "--bins", "AGE=70,25,47.5", "--bins", "home=a|d, b|e"]
    run("build", tmp_path / "loans.csv", *flags, "--max-rules", "4", "--out", first)
    saved = tomllib.loads((first / "settings.toml").read_text("utf-8"))
    assert saved["bins"] == {"age": CUTS, "home": GROUPS}
    run("build", "--config", first / "settings.toml", "--out", second)
    assert (first / "book.json").read_bytes() == (second / "book.json").read_bytes()
    assert rulekit.load(first / "rulebook.xlsx").schema["age"].cuts == tuple(CUTS)
