"""Splits that go against their column's trend, or reverse in the hold-out, are flagged."""

import re
import tomllib

import numpy as np
import pandas as pd
import pytest

import rulekit

# The bad rates, in percent, at incomes of 10, 20 and 30. Risk falls with income overall.
FALLING = {"no": [50, 20, 2], "yes": [80, 70, 60]}
AGAINST = {"no": [50, 20, 2], "yes": [60, 60, 90]}
SIZES = {"no": 1000, "yes": 200}


def loans(rates, incomes=(10, 20, 30)):
    rows = [
        (records, income, int(row < SIZES[records] * rate / 100))
        for records, by_income in rates.items()
        for income, rate in zip(incomes, by_income, strict=True)
        for row in range(SIZES[records])
    ]
    return pd.DataFrame(rows, columns=["records", "net income", "y"])


def flags(train, test=None, **options):
    book = rulekit.learn(train, target="y", bad=1, **{"monotone": "none", **options})
    notes = rulekit.evaluate(book, train=train, test=test).notes
    return [note.text for note in notes if note.text.startswith("A split")]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"first_split": "records"}, {"kind": "points"}], ids=str)
def test_a_split_against_the_trend_is_flagged_with_the_setting_that_prevents_it(options):
    (text,) = flags(loans(AGAINST), **options)
    assert 'overall, risk falls as "net income" rises' in text
    assert re.search(r"90.0% of training loans went bad where it is .*, against 60.0% where", text)
    setting = tomllib.loads(re.search(r"set (.*)\.$", text)[1])
    assert setting == {"monotone": {"net income": "down"}}
    assert flags(loans(AGAINST), **options, **setting) == []


def test_a_cut_that_all_the_loans_bear_out_is_not_against_the_trend():
    # Risk clearly falls from 10 to 20. Yet overall it is 28.3% at 30, and 27.5% below.
    train = loans({"no": [30, 12, 16], "yes": [60, 60, 90]})
    assert flags(train, first_split="records") == []


@pytest.mark.filterwarnings("ignore:Kept the levels")
def test_ordered_levels_have_a_trend_too():
    (text,) = flags(loans(AGAINST, ["0-10", "10-20", "20+"]), first_split="records")
    assert "where it is 20+, against 60.0% where it is 0-10 or 10-20" in text


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tree", "list", "points"])
def test_a_reversal_is_flagged_and_a_faithful_hold_out_is_not(kind):
    train = loans(FALLING)
    assert flags(train, train[::2], kind=kind) == []
    reversed_loans = loans({records: rates[::-1] for records, rates in FALLING.items()})
    found = flags(train, reversed_loans, kind=kind)
    assert found and all('"net income" reverses in the hold-out' in text for text in found)


@pytest.mark.slow
def test_a_scorecard_has_one_flag_for_each_column_that_reverses():
    opposite = loans({"no": FALLING["yes"][::-1], "yes": FALLING["no"][::-1]})
    records, income = sorted(flags(loans(FALLING), opposite, kind="scorecard"), reverse=True)
    assert (
        "70.0% of training loans went bad where it is yes, against 24.0% where it is no" in records
    )
    assert "The same happens" not in records and "The same happens in R" in income


def test_a_reversal_within_chance_is_not_flagged():
    test = loans({"no": [50, 20, 21], "yes": [80, 70, 72]})
    assert flags(loans(FALLING), test) == []


def test_a_column_that_is_risky_at_both_ends_has_no_trend():
    assert flags(loans({"no": [50, 5, 40], "yes": [90, 50, 80]})) == []


def test_risky_blanks_do_not_turn_a_split_against_the_trend():
    blanks = pd.DataFrame({"records": "no", "net income": np.nan, "y": [1] * 1900 + [0] * 100})
    assert flags(pd.concat([loans(FALLING), blanks], ignore_index=True)) == []


@pytest.mark.slow
def test_build_prints_the_flag_and_puts_it_in_the_report(run, tmp_path):
    loans(AGAINST).to_csv(tmp_path / "loans.csv", index=False)
    options = ["--target", "y", "--bad", "1", "--first-split", "records", "--out", tmp_path]
    done = run("build", tmp_path / "loans.csv", *options, "--monotone", "none")
    assert 'monotone = {"net income" = "down"}' in done.err
    assert "goes against the trend" in (tmp_path / "report.html").read_text("utf-8")
