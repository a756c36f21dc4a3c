"""Edited rules that still form a tree keep one, and others say which edit ended it."""

import functools
import math
import random
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sheets import Editor
from tables import learn, random_book, random_loans

import rulekit
from rulekit import RulekitError, RulekitWarning, export
from rulekit.book.rebuild import rebuild_tree
from rulekit.learning.revision import revise
from rulekit.model.conditions import Interval, Levels, is_true, merge
from rulekit.model.nodes import descendants
from rulekit.text.edits import why_no_tree


def with_rules(book, conditions_by_id):
    """Revise a book as reading its workbook would."""
    old = {rule.id: rule for rule in book.rules}
    rules = [
        replace(old.get(key, book.rules[0]), id=key, conditions=tuple(conditions))
        for key, conditions in conditions_by_id.items()
    ]
    return revise(book, replace(book, rules=tuple(rules), samples={}, tree=()), {})


def paths(tree):
    merged = {0: {}}
    for index, node in enumerate(tree):
        for child in node.children:
            edge = tree[child].condition
            earlier = merged[index].get(edge.column)
            merged[child] = merged[index] | {edge.column: merge(earlier, edge) if earlier else edge}
    return merged


def routed(book, table):
    """Walk each row down the branches. One that no branch takes gets the default."""
    ids = np.full(len(table), "DEFAULT", object)
    reached = {0: np.ones(len(table), bool)}
    for index, node in enumerate(book.tree):
        if node.rule:
            assert (ids[reached[index]] == "DEFAULT").all()
            ids[reached[index]] = node.rule
        for child in node.children:
            edge = book.tree[child].condition
            column = book.schema[edge.column]
            reached[child] = reached[index] & is_true(edge, column, column.read(table[column.name]))
    return list(ids)


def shape(tree):
    return [(node.condition, node.children, node.rule) for node in tree]


def random_edit(book, rng, new_id):
    """Edit the tree itself, and give the rules that are its new paths."""
    tree, merged = list(book.tree), paths(book.tree)
    kind = rng.choice(["branches", "branches", "blanks", "merge", "split"])
    leaves = {node.rule: index for index, node in enumerate(tree) if node.rule}
    rules = {key: merged[index] for key, index in leaves.items()}
    forks = [index for index, node in enumerate(tree) if node.children]
    if kind == "split" or not forks:
        key = rng.choice(list(rules))
        age = rules[key].get("age", Interval("age"))
        cut = (max(age.low, 17) + min(age.high, 71)) / 2
        rules[new_id] = rules[key] | {"age": age & Interval("age", low=cut)}
        rules[key] = rules[key] | {"age": age & Interval("age", high=cut)}
        return {key: path.values() for key, path in rules.items()}
    fork = rng.choice(forks)
    if kind == "merge":
        under = [tree[index].rule for index in descendants(tree, fork) if tree[index].rule]
        rules = {key: path for key, path in rules.items() if key not in under}
        rules[rng.choice([*under, new_id])] = merged[fork]
        return {key: path.values() for key, path in rules.items()}
    first, second = tree[fork].children[:2]
    left, right = tree[first].condition, tree[second].condition
    if kind == "blanks":
        left, right = replace(left, blank=right.blank), replace(right, blank=left.blank)
    elif isinstance(left, Interval) and left.high == right.low and math.isfinite(left.high):
        cut = left.high + rng.uniform(-1, 1)
        left, right = replace(left, high=cut), replace(right, low=cut)
    elif isinstance(left, Levels):
        moved = set(filter(left.has, book.schema[left.column].levels))
        moved = set(sorted(moved)[:1])
        left, right = (replace(each, levels=each.levels ^ moved) for each in (left, right))
    tree[first] = replace(tree[first], condition=left)
    tree[second] = replace(tree[second], condition=right)
    merged = paths(tree)
    return {key: merged[index].values() for key, index in leaves.items()}


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.slow
def test_generated_edits_keep_a_tree_that_routes_as_the_rules_decide(seed):
    book, rng = random_book(seed), random.Random(seed)
    assert rebuild_tree(book, book) == book.tree
    table = random_loans(seed + 100)
    table.loc[::17, "home"] = "boat"
    table.loc[::13, "town"] = "new town"
    table.loc[::19, "age"] = np.nan
    n_trees = 0
    for step in range(10):
        edited = with_rules(book, random_edit(book, rng, f"N{step}"))
        if not edited.tree:
            # A later split on the same column lost a branch, or has none for what was moved.
            problem = {"empty_rule": "unreachable", "gap": "gap"}[
                edited.provenance.tree_fault.problem
            ]
            assert problem in set(rulekit.check(edited)["problem"])
            assert ", after " in why_no_tree(edited)
            continue
        book, n_trees = edited, n_trees + 1
        assert routed(book, table) == list(book.apply(table)["rule"])
        assert list(descendants(book.tree, 0)) == list(range(len(book.tree)))
        assert all(len(node.children) != 1 for node in book.tree)
    assert n_trees >= 5


@functools.cache
def grid_book():
    """A tree on x, and then on y on both sides, so that y could as well come first."""
    x, y = np.divmod(np.arange(400) % 100, 10)
    n_bad = np.where(x < 5, np.where(y < 5, 0, 1), np.where(y < 5, 3, 4))
    table = pd.DataFrame(
        {"x": x, "z": y, "y": np.where(np.arange(400) // 100 < n_bad, "bad", "good")}
    )
    return learn(table, max_rules=4), table


def moved(book, column, rule_ids, step=1):
    def shift(condition):
        if condition.column != column:
            return condition
        return replace(condition, low=condition.low + step, high=condition.high + step)

    return {
        rule.id: map(shift, rule.conditions) if rule.id in rule_ids else rule.conditions
        for rule in book.rules
    }


def test_only_what_an_edit_leaves_true_is_kept_and_a_recount_fills_in_the_rest():
    book, table = grid_book()
    edited = with_rules(book, moved(book, "z", ["R01", "R02"]))
    assert [(node.children, node.rule) for node in edited.tree] == [
        (node.children, node.rule) for node in book.tree
    ]
    assert edited.tree[:4] == book.tree[:4]
    assert [node.weight for node in edited.tree[4:]] == [200, 0, 0]
    assert not any(node.candidates for node in edited.tree[4:])
    assert rulekit.explain_split(edited, node=4)["verdict"].str.contains("an edited split").all()
    assert rulekit.evaluate(edited).importance.empty

    counted = rulekit.recount(edited, table)
    assert [node.weights for node in counted.tree[4:]] == [(25, 175), (25, 95), (0, 80)]
    assert counted.tree[0] == book.tree[0]
    assert rulekit.evaluate(counted).importance.sum() == pytest.approx(1)
    elsewhere = rulekit.recount(edited, table[50:])
    assert elsewhere.tree[0].weight == 350 and not elsewhere.tree[0].candidates


def test_another_column_comes_first_when_the_old_one_no_longer_can():
    book, table = grid_book()
    edited = with_rules(book, moved(book, "x", ["R01", "R03"]))
    assert edited.tree[1].condition.column == "z"
    assert routed(edited, table) == list(edited.apply(table)["rule"])


def box(x, z):
    return Interval("x", *x), Interval("z", *z)


LOW, HIGH = -math.inf, math.inf
PINWHEEL = {
    "R01": box((LOW, 6), (LOW, 3)),
    "R02": box((6, HIGH), (LOW, 6)),
    "R03": box((3, HIGH), (6, HIGH)),
    "R04": box((LOW, 3), (3, HIGH)),
    "N1": box((3, 6), (3, 6)),
}


def test_each_way_of_ending_a_tree_names_its_edit():
    book, _table = grid_book()
    rules = {rule.id: rule.conditions for rule in book.rules}
    x, z = rules["R01"]
    cases = {
        "after changing z in R01: some values of z lead": moved(book, "z", ["R01"]),
        "after changing z in R01: R01 and R02 overlap": moved(book, "z", ["R01"], -1),
        "after deleting R04: some values": {key: rules[key] for key in ("R01", "R02", "R03")},
        "after adding N1: no one can meet": rules | {"N1": [Interval("x", 2, 1)]},
        "adding N1: no single question divides N1, R01, R02, R03 and R04": PINWHEEL,
        "x in R01: R02 does not take a blank x": rules | {"R01": [replace(x, blank=True), z]},
        "R01 takes every known value of z": {
            "R01": [x, Interval("z")],
            "R03": rules["R03"],
            "R04": rules["R04"],
        },
    }
    for words, conditions in cases.items():
        with pytest.warns(RulekitWarning, match=words):
            ended = with_rules(book, conditions)
        assert not ended.tree
        with pytest.raises(RulekitError, match=words):
            rulekit.explain_split(ended)
        mended = with_rules(replace(ended, retired=()), rules)
        assert len(mended.tree) == 7 and mended.provenance.tree_fault is None


@pytest.mark.slow
def test_a_cut_moved_in_libreoffice_keeps_the_tree(book, loans, tmp_path):
    editor = Editor(book, tmp_path / "book.xlsx")
    cut = next(
        node.condition
        for node in book.tree[1:]
        if isinstance(node.condition, Interval) and math.isfinite(node.condition.high)
    )
    for row in editor.rows:
        if row["field"] == cut.column and row["value"] == cut.high:
            row["value"] += 0.25
    editor.find("R20").update(decision="decline")
    edited = rulekit.load(editor.calculate().path)
    assert shape(edited.tree) != shape(book.tree)
    assert [node.rule for node in edited.tree] == [node.rule for node in book.tree]
    assert routed(edited, loans) == list(edited.apply(loans)["rule"])
    export.to_html(edited, tmp_path / "report.html")
    assert "(0 rows)" not in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_every_output_says_which_edit_ended_the_tree(run, tmp_path):
    editor = Editor(grid_book()[0], tmp_path / "book.xlsx")
    editor.delete("R02")
    words = "no longer form a tree, after deleting R02"
    assert run("check", editor.save(), "--out", tmp_path / "new").err.count(words) == 1
    assert run("check", tmp_path / "new/book.json").err.count(words) == 1
    assert words in (tmp_path / "new/report.html").read_text("utf-8")
    sheet = openpyxl.load_workbook(tmp_path / "new/rulebook.xlsx")["Diagram"]
    assert words in sheet["A2"].value
