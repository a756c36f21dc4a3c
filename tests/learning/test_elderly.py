"""The caution that applicants of 62 or older fare worse, against trying every age."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from random_books import PLAIN_COLUMNS, written_book
from tables import learn

import rulekit
from rulekit import RulekitWarning
from rulekit.learning.sensitive import age_cautions
from rulekit.model.schema import Column


def cautions(policy, name="Age", ages=tuple(range(18, 90))):
    table = pd.DataFrame({name: ages * 2, "y": ["good", "bad"] * len(ages)})
    return list(age_cautions(rulekit.backtest([policy], table, target="y", bad="bad").book))


@pytest.mark.parametrize(
    ("policy", "is_cautioned"),
    [
        ("Age > 70", True),
        ("Age >= 45", True),
        ("Age BETWEEN 55 AND 62", True),
        ("Age >= 55 AND Age < 62", False),
        ("Age < 21", False),
    ],
)
def test_the_limit_is_62(policy, is_cautioned):
    assert bool(cautions(policy)) == is_cautioned


def test_bands_of_age_are_read_and_other_ages_are_not():
    bands = ("<25", "25-54", "55-64", "65+")
    assert "55-64" in cautions("age_band = '55-64'", "age_band", bands)[0]
    assert cautions("age_band = '65+'", "age_band", bands)
    assert not cautions("age_band IN ('<25', '25-54')", "age_band", bands)
    assert not cautions("vehicle_age > 70", "vehicle_age")
    assert not cautions("birth_year > 1990", "birth_year", tuple(range(1940, 2000)))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tree", "list", "points"])
def test_learning_warns_and_the_remedy_works(kind, tmp_path):
    random = np.random.default_rng(0)
    age = random.integers(18, 85, 1500)
    is_bad = random.random(1500) < np.where((age > 65) | (age < 25), 0.6, 0.1)
    table = pd.DataFrame({"age": age, "y": np.where(is_bad, "bad", "good")})
    with pytest.warns(RulekitWarning, match="aged 62 or older"):
        book = learn(table, kind=kind, max_rules=5)
    assert any("1002.6(b)(2)" in each for each in rulekit.evaluate(book).warnings)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*aged 62")
        learn(table, kind=kind, max_rules=5, monotone={"age": "down"})


@pytest.mark.parametrize("seed", range(40))
def test_the_proof_agrees_with_trying_everyone(seed):
    columns = (replace(PLAIN_COLUMNS[0], monotone=None), PLAIN_COLUMNS[2])
    kind, homes = ("list", "points")[seed % 2], ["own", "rent", "other", None]
    both = (*columns, Column("debt", "number"))
    book = written_book(seed, kind, both, (30, 61, 62, 70), n_rules=3)
    values = [20, 30, 45, 61, 61.5, 62, 65, 70, 80]
    grid = pd.MultiIndex.from_product(
        [values, homes, [*values, None]], names=["age", "home", "debt"]
    )
    table = grid.to_frame(index=False)
    answers = book.apply(table)
    answers["severity"] = answers["decision"].map({"approve": 0, "refer": 1, "decline": 2})
    # An override has no risk of its own, and the default rule judges nobody.
    answers["risk"] = answers["risk"].mask(answers["rule"].str.startswith("P"))
    answers = answers[["severity", "risk"]].mask(answers["rule"] == "DEFAULT")
    others = table["home"].fillna("") + table["debt"].astype(str).fillna("")
    worst_elderly = answers[table["age"] >= 62].groupby(others).max()
    best_younger = answers[table["age"] < 62].groupby(others).min()
    is_worse = (worst_elderly > best_younger).any(axis=None)
    is_cautioned = bool(list(age_cautions(book)))
    # The proof also compares the scores of those whom an override decides.
    assert is_cautioned >= is_worse if kind == "points" else is_cautioned == is_worse
