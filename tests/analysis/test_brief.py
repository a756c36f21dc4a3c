"""`simplify` is held to brute force: both books decide a grid of every kind of applicant."""

import itertools
import warnings
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from random_books import PLAIN_COLUMNS, SCREENED_COLUMNS, TARGET, scoring_book, written_book
from tables import learn, loans_with_words, random_book, random_loans

import rulekit
from rulekit import Interval, Levels, Rule, RuleBook, RulekitError, RulekitWarning
from rulekit.analysis.verification.edge_cases import edge_applicants
from rulekit.export.pages.brief import brief_section
from rulekit.io.book_json import from_json, to_json
from rulekit.model.reason_codes import ReasonCode
from rulekit.model.schema import Column, Schema

PLAIN = {"monotone": "none", "guide": "none"}
KNOWN = {
    "age": [0, 1, 1.5, 2, 2.5, 3, 50],
    "arrears": [0, 1, 1.5, 2, 2.5, 3, 4, -9],
    "home": ["own", "rent", "other"],
    "town": ["north", "south", "elsewhere"],
}
UNKNOWN = {"age": [101], "arrears": [-8], "home": ["boat"], "town": []}


def simplified(book):
    with warnings.catch_warnings(action="ignore", category=RulekitWarning):
        return rulekit.simplify(book)


def grid(values):
    return pd.DataFrame(itertools.product(*values.values()), columns=list(values))


def rule(name, decision, *conditions, risk=0.5, **more):
    outcome = "good" if decision == "approve" else "bad"
    return Rule(name, conditions, outcome, decision, risk, **{"effects": (), **more})


def book_of(*rules, kind="tree", **more):
    columns = (Column("a", "number"), Column("b", "number"), Column("c", "category", ("x", "y")))
    default = Rule("DEFAULT", (), "bad", "refer", 0.2, effects=())
    return RuleBook(Schema(columns, TARGET), rules, default, kind=kind, **more)


def small_tree(**more):
    """It declines if a is over 1 or b is over 5."""
    low, high = Interval("a", high=1), Interval("a", 1)
    return book_of(
        rule("R1", "decline", high, Levels("c", frozenset("x")), risk=0.8),
        rule("R2", "decline", high, Levels("c", frozenset("y")), risk=0.6),
        rule("R3", "decline", low, Interval("b", 5)),
        rule("R4", "approve", low, Interval("b", high=5), risk=0.1),
        **more,
    )


def assert_stands_for(brief, book, applicants):
    """Whoever the book decides gets the same answer, from the rule that stands for theirs."""
    before, after = book.apply(applicants), brief.apply(applicants)
    decided = before["rule"] != "DEFAULT"
    new_id = {old: new for new, ids in (brief.provenance.stands_for or {}).items() for old in ids}
    assert after["rule"][decided].tolist() == [new_id.get(x, x) for x in before["rule"][decided]]
    same = ["decision" if book.has_decisions else "outcome", *book.term_types]
    pd.testing.assert_frame_equal(after[decided].reindex(columns=same), before[decided][same])
    assert len(brief.all_conditions) <= len(book.all_conditions)


def test_a_worked_tree():
    brief = rulekit.simplify(small_tree())
    frame = brief.to_frame()
    assert brief.kind == "list"
    assert frame["when"].tolist()[:2] == ["a > 1", "b > 5"]
    assert frame["decision"].tolist() == ["decline", "decline", "approve", "refer"]
    assert frame["risk"].tolist() == [0.7, 0.5, 0.1, 0.2]
    assert brief.provenance.stands_for == {"S1": ("R1", "R2"), "S2": ("R3",), "S3": ("R4",)}
    assert not brief.rules[-1].conditions
    # c cannot matter. Where a is at most 1, b can.
    unsure = pd.DataFrame({"a": [2, 2, 0, None], "b": [0, None, None, 0], "c": ["new"] * 4})
    assert brief.apply(unsure)["rule"].tolist() == ["S1", "S1", "DEFAULT", "DEFAULT"]


@pytest.mark.parametrize("seed", range(20))
def test_a_written_list_on_every_kind_of_applicant(seed):
    book = replace(written_book(seed, "list", PLAIN_COLUMNS, (1, 2, 3), n_rules=5), overrides=())
    if seed % 2:
        book = replace(book, rules=(*book.rules, rule("R9", "approve")))
    brief = simplified(book)
    values = {name: [*KNOWN[name], *UNKNOWN[name], None] for name in KNOWN}
    table = grid(values)
    assert_stands_for(brief, book, table)
    shape = [len(each) for each in values.values()]
    before, after = (
        each.apply(table)["decision"].to_numpy().reshape(shape) for each in (book, brief)
    )
    # A blank is a known value where some rule says what it does.
    stated = {each.column for each in book.all_conditions if each.blank is not None}
    known = [
        [*range(len(KNOWN[name])), *([len(values[name]) - 1] if name in stated else [])]
        for name in KNOWN
    ]
    assert (before == after)[np.ix_(*known)].all()
    # Where the books differ, every known value in place of the unknown gives the brief's decision.
    for applicant in np.argwhere(before != after):
        could_be = [[at] if at in each else each for at, each in zip(applicant, known, strict=True)]
        assert (before[np.ix_(*could_be)] == after[tuple(applicant)]).all()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_a_learned_tree_keeps_its_decisions_and_its_counts(seed):
    loans = random_loans(seed)
    book = random_book(seed, **PLAIN)
    book = rulekit.evaluate(book, test=random_loans(seed + 50)).book
    brief = rulekit.simplify(from_json(to_json(book)))
    assert_stands_for(brief, book, edge_applicants(book, 600))
    assert from_json(to_json(brief)) == brief
    decisions = [each.decision for each in brief.rules]
    assert decisions == sorted(decisions, key=["decline", "refer", "approve"].index)
    assert not brief.rules[-1].conditions
    for name, table in (("train", loans), ("test", random_loans(seed + 50))):
        decided = table[book.apply(table)["rule"] != "DEFAULT"]
        counted = (decided["y"] == "bad").groupby(brief.apply(decided)["rule"]).agg(["size", "sum"])
        stored = brief.to_frame(name).set_index("rule").loc[counted.index, ["rows", "bads"]]
        assert stored.to_numpy().tolist() == counted.to_numpy().tolist()
    assert rulekit.check(brief).empty


@pytest.mark.parametrize("seed", [4, 5, 13, 14, 102, 104, 106, 200, 202, 206])
def test_policy_rules_terms_codes_and_awkward_columns(seed):
    book = scoring_book(seed)
    brief = simplified(book)
    assert brief.overrides == book.overrides
    applicants = edge_applicants(book, 400)
    assert_stands_for(brief, book, applicants)
    reasons = brief.apply(applicants, reasons=True)
    assert (reasons["reason_1"][reasons["decision"] != "approve"] != "").all()


def test_screened_columns_in_a_list_that_ends_on_everyone_else():
    for seed in range(0, 18, 3):
        book = written_book(seed, "list", SCREENED_COLUMNS, (0.1, 1, 2), n_rules=3)
        book = replace(book, rules=(*book.rules, rule("R9", "approve")))
        assert_stands_for(simplified(book), book, edge_applicants(book, 300))


def test_words_weights_and_books_with_no_bad_label():
    worded = loans_with_words().assign(w=lambda table: 1 + table["age"] / 50)
    three = random_loans(3).assign(y=lambda table: table["y"].mask(table["age"] > 55, "old"))
    for book in (
        learn(worded, special={"years": ["New", "Won't say", -1]}, weight="w", **PLAIN),
        learn(three, bad=None, **PLAIN),
    ):
        brief = rulekit.simplify(book)
        assert_stands_for(brief, book, edge_applicants(book, 300))
        assert brief.to_frame()["coverage"].sum() == pytest.approx(1)
        assert brief_section(book).blocks[0].fields[-1].title == "Stands for"


def test_the_brief_of_a_monotone_book_passes_check():
    book = learn(random_loans(1, 2000), guide="none", monotone={"income": "down", "age": "down"})
    assert rulekit.check(rulekit.simplify(book)).empty


def test_a_gap_stays_a_gap():
    book = small_tree()
    book = replace(book, rules=book.rules[1:])
    brief = simplified(book)
    table = grid({"a": [0, 1, 2], "b": [4, 5, 6], "c": ["x", "y"]})
    assert brief.apply(table)["decision"].equals(book.apply(table)["decision"])
    assert rulekit.check(brief)["problem"].tolist() == ["gap"]


def test_a_rule_about_blanks_is_kept_though_training_had_none():
    blank = Interval("a", 1, 0, blank=True)
    approvals = [rule("R2", "approve", Interval("b", 5)), rule("R3", "approve")]
    brief = rulekit.simplify(book_of(rule("R1", "decline", blank), *approvals, kind="list"))
    assert [brief.decide({"a": a})["decision"] for a in (None, 3)] == ["decline", "approve"]


def test_rules_with_other_terms_are_not_merged():
    book = rulekit.set_terms(small_tree(), {"review": {"R1": "senior", "R2": "junior"}})
    table = grid({"a": [0, 2], "b": [4, 6], "c": ["x", "y"]})
    assert_stands_for(rulekit.simplify(book), book, table)


def test_written_reasons_and_codes_are_kept_or_named():
    codes = tuple(ReasonCode(rule=name, code="A7") for name in ("R1", "R3"))
    book = small_tree(reason_codes=codes)
    rules = [replace(each, reason=f"Why {each.id}", effects=None) for each in book.rules]
    with pytest.warns(RulekitWarning, match="given to R1 and R2, because"):
        brief = rulekit.simplify(replace(book, rules=tuple(rules)))
    assert [each.reason for each in brief.rules] == ["Higher risk: a is over 1", "Why R3", "Why R4"]
    assert brief.reason_codes == (ReasonCode(rule="S2", code="A7"),)


def test_the_brief_of_a_signed_book_is_not_signed():
    with pytest.warns(RulekitWarning, match="not signed"):
        brief = rulekit.simplify(small_tree(signoff={"version": "2", "approved_by": "Committee"}))
    assert brief.signoff == {"version": "2"}


def test_a_rule_is_uncounted_if_any_that_it_stands_for_is():
    book = random_book(0, **PLAIN)
    sample = book.samples["train"]
    by_rule = {key: counts for key, counts in sample.by_rule.items() if key != "R01"}
    brief = rulekit.simplify(replace(book, samples={"train": replace(sample, by_rule=by_rule)}))
    lacks_counts = np.isnan(brief.to_frame()["rows"]).tolist()[:-1]
    assert lacks_counts == ["R01" in ids for ids in brief.provenance.stands_for.values()]


def test_what_cannot_be_shortened_says_so_and_has_no_section():
    short = book_of(rule("R1", "decline", Interval("a", 1)), rule("R2", "approve"), kind="list")
    with pytest.warns(RulekitWarning, match="cannot be stated in fewer"):
        assert rulekit.simplify(short) is short
    refusals = {
        "adds up points": written_book(0, "points"),
        "R1 and R2 overlap": replace(short, kind="tree"),
        'R1 names "z"': book_of(rule("R1", "decline", Levels("c", frozenset("z"))), kind="list"),
    }
    for message, book in refusals.items():
        with pytest.raises(RulekitError, match=message):
            rulekit.simplify(book)
    assert not any(brief_section(book).blocks for book in (short, *refusals.values()))


def test_the_table_names_the_full_rules_and_their_figures():
    book = rulekit.evaluate(random_book(2, **PLAIN), test=random_loans(52)).book
    [table] = brief_section(book).blocks
    shown = pd.DataFrame(table.rows, columns=[field.title for field in table.fields])
    train, test = (book.to_frame(name).set_index("rule") for name in ("train", "test"))
    named = []
    for row in shown[:-1].to_dict("records"):
        runs = [run.split(" to ") for run in row["Stands for"].split(", ")]
        ids = [each for run in runs for each in train.loc[run[0] : run[-1]].index]
        named += ids
        assert set(train["decision"][ids]) == {row["Decision"]}
        assert row["Coverage"] == pytest.approx(train["coverage"][ids].sum())
        bad_rate = test["bads"][ids].sum() / test["rows"][ids].sum()
        assert row["Hold-out bad rate"] == pytest.approx(bad_rate)
    assert sorted(named) == [each.id for each in book.rules]


@pytest.mark.slow
def test_the_command_writes_a_book_that_every_form_takes(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    book = random_book(2, max_rules=8, **PLAIN)
    rulekit.export.to_excel(book, "rulebook.xlsx")
    assert openpyxl.load_workbook("rulebook.xlsx").sheetnames[:3] == [
        "Summary",
        "In brief",
        "Rules",
    ]
    assert "would replace this input" in run("simplify", "rulebook.xlsx", "--out", ".").err
    assert "stands for R01" in run("simplify", "rulebook.xlsx", "--out", "brief").out
    brief = rulekit.load("brief/rulebook.xlsx")
    assert brief == rulekit.load("brief/book.json") == rulekit.simplify(book)
    for suffix in ("sql", "pmml", "dmn", "py"):
        assert run("export", "brief/book.json", "--out", f"brief.{suffix}").status == 0


@pytest.mark.slow
def test_a_shaped_tree_and_a_learned_list():
    loans = random_loans(4)
    editor = rulekit.TreeEditor(
        learn(loans, max_rules=6, policy=["age < 20"], **PLAIN), train=loans
    )
    editor.split("R06", "ratio", at=[-1, 1])
    for book in (editor.book, learn(loans, kind="list")):
        assert_stands_for(simplified(book), book, edge_applicants(book, 500))


def test_the_loans_at_an_extreme_are_counted_under_the_short_rules():
    random = np.random.default_rng(0)
    loans = pd.DataFrame({"a": random.integers(0, 9, 3000), "marks": random.integers(0, 99, 3000)})
    chance = np.where(loans["marks"] > 96, 0.9, 0.02 + loans["a"] / 40)
    loans["y"] = np.where(random.random(3000) < chance, "bad", "good")
    book = rulekit.evaluate(learn(loans, min_samples_leaf=600, **PLAIN), train=loans).book
    brief = rulekit.simplify(book)
    [extreme] = brief.samples["train"].extremes
    decided = brief.apply(loans[loans["marks"] > extreme.limit])["rule"].value_counts()
    assert {key: counts.n_rows for key, counts in extreme.by_rule.items()} == decided.to_dict()
