"""The books and applicants that every engine is given, and what it takes to agree with Python."""

import functools
import math
from dataclasses import replace

import numpy as np
import pandas as pd
from random_books import (
    CARD,
    FIRST_SCREENED,
    FIRST_WRITTEN,
    scoring_book,
    with_random_codes,
    written_book,
)
from tables import learn, loans_with_words, random_loans

import rulekit
from rulekit import Interval
from rulekit.analysis.verification.edge_cases import as_stored, edge_applicants

SCREENED = range(FIRST_SCREENED, FIRST_SCREENED + 3)
WRITTEN = range(FIRST_WRITTEN, FIRST_WRITTEN + 3)
RANDOM = (*range(18), *SCREENED, *WRITTEN, CARD)
LEARNED = (
    *("learned list", "learned points", "learned scorecard"),
    *(
        "no bad label",
        "codes",
        "long points",
        "one rule",
        "knock-outs",
        "words",
        "blanks",
        "matrix",
    ),
)
BOOKS = (*RANDOM, *LEARNED)


@functools.cache
def book_for(name):
    """Every engine is given the same books, so each is learned only once."""
    if name in RANDOM:
        return scoring_book(name)
    if name == "long points":
        book = written_book(5, "points", n_rules=14)
        certain = [
            replace(rule, conditions=tuple(replace(c, blank=True) for c in rule.conditions[:1]))
            for rule in book.rules
        ]
        return with_random_codes(replace(book, rules=tuple(certain)), 5)
    loans = random_loans(3)
    if name == "no bad label":
        return rulekit.learn(loans.drop(columns="y"), target="grade", max_rules=8, min_gain=0)
    if name == "codes":
        table = pd.DataFrame({"branch": [1, 2, 2.5, 30] * 40, "phone": [True] * 80 + [False] * 80})
        is_bad = (table["branch"] == 2.5) | ((table["branch"] == 30) & table["phone"])
        return learn(table.assign(y=np.where(is_bad, "bad", "good")), categorical=["branch"])
    if name == "knock-outs":
        policy = [
            {"when": "age > 68 OR ratio < -2.5"},
            {"when": "income > 200", "decision": "approve", "if_blank": "pass"},
            {"when": "ratio / age > 0.1", "if_blank": "pass"},
        ]
        return with_random_codes(learn(loans, policy=policy, max_rules=6), 2)
    if name == "words":
        policy = ["years = 'Won''t say' AND age < 25", "years / age > 0.6"]
        special = {"years": ["New", "Won't say", -1]}
        return with_random_codes(learn(loans_with_words(), special=special, policy=policy), 3)
    if name == "blanks":
        book = learn(loans, blanks={"*": "refer", "age": "refer"}, derive={"pace": "income / age"})
        return with_random_codes(book, 4)
    if name == "matrix":
        axes = {"matrix_rows": "arrears", "matrix_columns": "town", "matrix_by": "phone"}
        return with_random_codes(learn(loans, special={"arrears": [-7, -9]}, **axes), 5)
    if name == "one rule":
        return learn(loans, max_rules=1)
    return with_random_codes(learn(loans, kind=name.split()[1], special={"arrears": [-7, -9]}), 1)


def applicants_for(book):
    """Also each threshold's closest neighbours, which only a spreadsheet cannot tell from it."""
    table = edge_applicants(book, 400)
    for name in book.used_columns:
        conditions = [c for rule in book.all_rules for c in rule.all_conditions if c.column == name]
        ends = [end for c in conditions if isinstance(c, Interval) for end in (c.low, c.high)]
        on_an_end = table[table[name].isin([e for e in ends if e and math.isfinite(e)])].head(20)
        if len(on_an_end):
            beside = [
                np.nextafter(on_an_end[name].astype(float), side) for side in (-np.inf, np.inf)
            ]
            table = pd.concat([table, *(on_an_end.assign(**{name: e}) for e in beside)])
    worded = [name for name in book.used_columns if book.schema[name].words]
    table = table.reset_index(drop=True)
    return table.assign(**as_stored(book, table[worded]))


def assert_agrees(book, applicants, answers):
    expected = book.apply(applicants, reasons=bool(book.reason_codes))
    expected = expected.drop(columns=expected.filter(regex=r"^(note|reason_\d)$").columns)
    assert len(answers) == len(expected) > 0
    for name, right in expected.items():
        given = answers[name]
        if book.term_types.get(name) == "text" or name.startswith("reason_code_"):
            same = given.to_numpy(object, na_value="") == right.to_numpy(object, na_value="")
        elif name in ("risk", "score", *book.term_types):
            pair = [each.to_numpy(float, na_value=np.nan) for each in (given, right)]
            same = np.isclose(*pair, rtol=1e-12, atol=0, equal_nan=True)
        else:
            same = given.to_numpy(object) == right.to_numpy(object)
        at = int(np.argmin(same))
        assert same.all(), (name, given.iloc[at], right.iloc[at], applicants.iloc[at].to_dict())


def with_policy_risks(book, answers):
    """Formats 1 and 2 gave a policy rule no risk. It is now that of the counts that they saved."""
    risks = {}
    for rule in book.overrides:
        sample = book.samples[book.main_sample]
        counts, prior = sample.by_rule[rule.id], min(20, sample.total.weight / 20)
        risk = (counts.bads + prior * sample.total.bad_rate) / (counts.weight + prior)
        risks[rule.id] = float(f"{risk:.6g}")
    if not risks:
        return answers
    return answers.assign(risk=answers["rule"].map(risks).fillna(answers["risk"]))


def holds(now, then):
    """A later format may add fields, but may lose none."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], then[key]) for key in then)
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then
