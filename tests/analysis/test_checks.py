"""`check` against brute force, on domains small enough to list every applicant."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from random_books import LIMITS, PLAIN_COLUMNS, written_book
from slowness import slow_except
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
AT_EACH_AGE = EVERYONE.dropna(subset="age")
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


@pytest.mark.parametrize("seed", slow_except(range(8), range(40)))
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


@pytest.mark.parametrize("seed", slow_except(range(8), range(40)))
def test_unreachable_rules(seed):
    book = small_book(seed, "list")
    never = {rule.id for rule in book.all_rules[:-1]} - set(book.apply(EVERYONE)["rule"])
    assert {ids[0] for ids in found(book, "unreachable")["rules"]} == never


def by_age(answers):
    """A row for each of the ages, and a column for each combination of the other values."""
    return answers.to_numpy().reshape(len(AGES), -1)


@pytest.mark.parametrize("kind", ["list", "points"])
@pytest.mark.slow
def test_monotone_constraints(kind):
    verdicts = []
    for seed in range(45):
        book = small_book(seed, kind)
        decided = book.apply(AT_EACH_AGE)
        young, old = np.triu_indices(len(AGES), 1)
        is_placed = by_age(decided["rule"]) != "DEFAULT"
        placed = is_placed[young] & is_placed[old]
        severity = np.vectorize(DECISIONS.index)(by_age(decided["decision"]))
        if kind == "points":
            score = by_age(replace(book, overrides=()).apply(AT_EACH_AGE)["score"].astype(float))
            riskier = score[old] < score[young]
        else:
            risk, is_own = by_age(decided["risk"]), by_age(decided["rule"]).astype("U1") == "R"
            riskier = placed & (risk[old] > risk[young]) & is_own[young] & is_own[old]
        broken = ((placed & (severity[old] > severity[young])) | riskier).any()
        assert bool(len(found(book, "monotone"))) == broken, seed
        verdicts.append(broken)
    assert min(sum(verdicts), len(verdicts) - sum(verdicts)) >= 5


@pytest.mark.parametrize("seed", slow_except([0], range(10)))
def test_a_learned_book_has_no_fault(seed):
    assert rulekit.check(random_book(seed, monotone={"income": "down", "age": "up"})).empty


def test_a_decline_needs_a_reason(book):
    silent = replace(book, rules=(replace(book.rules[0], reason=" "), *book.rules[1:]))
    (example,) = found(silent, "no_reason")["example"]
    assert silent.apply(pd.DataFrame([example]))["rule"][0] == "R01"
