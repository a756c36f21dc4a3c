"""`check` against brute force, on domains small enough to list every applicant."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from random_books import LIMITS, PLAIN_COLUMNS, written_book
from tables import random_book

import rulekit
from rulekit.model.conditions import is_true
from rulekit.model.risk import DECISIONS

AGES = [0.5, 1, 1.5, 2, 2.5, 3, 3.5]
DOMAIN = {
    "age": [*AGES, np.nan],
    "arrears": [*AGES, -9, np.nan],
    "home": ["own", "rent", "other", None],
    "town": ["north", "south", "east", None],
}
EVERYONE = pd.DataFrame(itertools.product(*DOMAIN.values()), columns=list(DOMAIN))
KNOWN = EVERYONE[["age", "town"]].notna().all(axis=1).to_numpy()


def truth(book, rule, table=EVERYONE):
    columns = [book.schema[each.column] for each in rule.conditions]
    met = [
        is_true(c, column, column.read(table[c.column]))
        for c, column in zip(rule.conditions, columns, strict=True)
    ]
    return np.all(met, axis=0)


def small_book(seed, kind):
    return written_book(seed, kind, PLAIN_COLUMNS, LIMITS, n_rules=2 + seed % 9)


def found(book, problem):
    findings = rulekit.check(book)
    return findings[findings["problem"] == problem]


def as_table(example):
    return pd.DataFrame([{"age": 1.0, "arrears": 1.0, "home": "own", "town": "north"} | example])


@pytest.mark.parametrize("seed", range(40))
def test_gaps_and_overlaps(seed):
    book = small_book(seed, "tree")
    true = {rule.id: truth(book, rule) for rule in book.all_rules[:-1]}
    gaps, overlaps = found(book, "gap"), found(book, "overlap")
    assert bool(len(gaps)) == (KNOWN & ~np.any(list(true.values()), axis=0)).any()
    for example in gaps["example"]:
        assert not any(truth(book, rule, as_table(example)) for rule in book.all_rules[:-1])
    pairs = [
        (a.id, b.id)
        for a, b in itertools.combinations(book.rules, 2)
        if (true[a.id] & true[b.id]).any()
    ]
    assert overlaps["rules"].tolist() == pairs[:25]
    for ids, example in zip(overlaps["rules"], overlaps["example"], strict=True):
        assert all(truth(book, rule, as_table(example)) for rule in book.rules if rule.id in ids)
    if pairs:
        with pytest.raises(rulekit.RulekitError, match="overlap"):
            book.apply(EVERYONE)


@pytest.mark.parametrize("seed", range(40))
def test_unreachable_rules(seed):
    book = small_book(seed, "list")
    never = {rule.id for rule in book.all_rules[:-1]} - set(book.apply(EVERYONE)["rule"])
    assert {ids[0] for ids in found(book, "unreachable")["rules"]} == never


@pytest.mark.parametrize("kind", ["list", "points"])
def test_monotone_constraints(kind):
    verdicts = []
    for seed in range(45):
        book = small_book(seed, kind)
        others = EVERYONE[EVERYONE["age"] == 1]
        decided = [book.apply(others.assign(age=age)) for age in AGES]
        own = [replace(book, overrides=()).apply(others.assign(age=age)) for age in AGES]
        broken = False
        for young, old in itertools.combinations(range(len(AGES)), 2):
            a, b = decided[young], decided[old]
            placed = (a["rule"] != "DEFAULT") & (b["rule"] != "DEFAULT")
            worse = b["decision"].map(DECISIONS.index) > a["decision"].map(DECISIONS.index)
            if kind == "points":
                riskier = (own[old]["score"] < own[young]["score"]).fillna(False)
            else:
                riskier = (
                    placed & (b["risk"] > a["risk"]) & (a["rule"].str[0] + b["rule"].str[0] == "RR")
                )
            broken |= ((placed & worse) | riskier).any()
        assert bool(len(found(book, "monotone"))) == broken, seed
        verdicts.append(broken)
    assert min(sum(verdicts), len(verdicts) - sum(verdicts)) >= 5


@pytest.mark.parametrize("seed", range(10))
def test_a_learned_book_has_no_fault(seed):
    assert rulekit.check(random_book(seed, monotone={"income": "down", "age": "up"})).empty


def test_a_decline_needs_a_reason(book):
    silent = replace(book, rules=(replace(book.rules[0], reason=" "), *book.rules[1:]))
    (example,) = found(silent, "no_reason")["example"]
    assert silent.apply(pd.DataFrame([example]))["rule"][0] == "R01"
