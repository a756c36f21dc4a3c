"""The tables by which the editor shows a tree, a node's candidates, and a column at a node."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.language import _
from rulekit._utils.values import Labels, Mask, Numbers
from rulekit.analysis.metrics import compute_metrics, counts_by_decision
from rulekit.induction.features import find_bin_edges
from rulekit.learning.shaping.branches import cuts_of
from rulekit.learning.shaping.flags import broken_limits
from rulekit.learning.shaping.loans import ColumnSplit, Loans
from rulekit.model.conditions import (
    Condition,
    Interval,
    Levels,
    merge_by_column,
    no_numbers,
    only_blanks,
)
from rulekit.model.counts import TEST, TRAIN, Counts, add_up, ratio
from rulekit.model.nodes import branch_conditions, depths, descendants, parents_of, path_to
from rulekit.model.schema import Column, Schema
from rulekit.rules import shortest_form
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.wording import describe, ordered_levels, predicate, special_code
from rulekit.text.written import when_text

_MOST_RANGES = 24
_CANDIDATE_COLUMNS = ("column", "split", "at", "groups", "gain", "gain_ratio", "verdict")


def format_figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3f}"


def figures_table(books: Mapping[str, RuleBook]) -> pd.DataFrame:
    """Give a row for each sample and each of the named books."""
    records = []
    for sample_name, (name, book) in itertools.product((TRAIN, TEST), books.items()):
        if sample := book.samples.get(sample_name):
            metrics = compute_metrics(book, sample)
            approved = add_up([sample.total.emptied(), counts_by_decision(book, sample)["approve"]])
            record = {
                "sample": sample_name,
                "book": name,
                "rules": len(book.rules),
                "approval_rate": metrics.approval_rate,
                "refer_rate": metrics.refer_rate,
                "approved_bad_rate": metrics.approved_bad_rate,
                "gini": metrics.gini,
            }
            records.append(record | approved.money("approved_"))
    return pd.DataFrame(records).drop(columns="approved_bad_rate_by_amount", errors="ignore")


def nodes_table(book: RuleBook) -> pd.DataFrame:
    """A node's figures are the sums of its rules', so they agree with the report's."""
    tree, flags = book.tree, broken_limits(book)
    rules = {rule.id: rule for rule in book.rules}
    parents = parents_of(tree)
    records = []
    for index, (node, depth) in enumerate(zip(tree, depths(tree), strict=True)):
        rule, branches = rules.get(node.rule or ""), branch_conditions(tree, index)
        ids = [rule_id for each in descendants(tree, index) if (rule_id := tree[each].rule)]
        own, merged = node.condition, merge_by_column(path_to(tree, index))
        side = tuple(shortest_form(each, book.schema[each.column]) for each in merged)
        record = {
            "node": index,
            "parent": parents.get(index, -1),
            "depth": depth,
            "rule": node.rule or "",
            "decision": rule.decision if rule else "",
            "column": branches[0].column if branches else "",
            "branch": describe(own, book.schema[own.column]) if own else "",
            "when": when_text([side], book.schema),
            "risk": rule.risk if rule else math.nan,
        }
        for prefix, name in (("", TRAIN), ("test_", TEST)):
            if sample := book.samples.get(name):
                counts = add_up(sample.by_rule[rule_id] for rule_id in ids)
                record |= _figures(counts, sample.total, prefix) | counts.money(prefix)
        record["flags"] = " ".join(flag.text for flag in flags if node.rule in flag.rules)
        records.append(record)
    return pd.DataFrame(records)


def _figures(counts: Counts, total: Counts, prefix: str) -> dict[str, float]:
    return {
        f"{prefix}rows": counts.n_rows,
        f"{prefix}share": ratio(counts.weight, total.weight),
        f"{prefix}bads": counts.rows[-1],
        f"{prefix}bad_rate": counts.bad_rate,
    }


def candidates_table(schema: Schema, splits: Sequence[ColumnSplit]) -> pd.DataFrame:
    records = []
    for candidate, conditions in splits:
        column = schema[candidate.column]
        records.append(
            {
                "column": column.name,
                "split": " | ".join(predicate(condition, column) for condition in conditions),
                "at": cuts_of(conditions),
                "groups": [
                    [level for level in column.levels if each.has(level)]
                    for each in conditions
                    if isinstance(each, Levels)
                ],
                "gain": candidate.gain,
                "gain_ratio": candidate.gain_ratio,
                "verdict": candidate.verdict,
            }
        )
    return pd.DataFrame(records, columns=list(_CANDIDATE_COLUMNS))


def distribution_table(
    book: RuleBook, node: int, column: Column, *, train: Loans, test: Loans | None
) -> pd.DataFrame:
    """Give a row for each range or level that a training loan at the node has, and for blanks."""
    path = path_to(book.tree, node)
    branches = [each for each in branch_conditions(book.tree, node) if each.column == column.name]
    rows = train.where(path)
    test_rows = test.where(path) if test else None
    records = []
    for description, condition in _bins(column, train, rows, cuts_of(branches)):
        in_bin = train.where([condition], rows)
        counts = train.counts(in_bin)
        if not counts.n_rows:
            continue
        taken = (index for index, each in enumerate(branches) if train.where([each], in_bin).any())
        record = {"low": math.nan, "high": math.nan, "level": ""} | description
        record |= {"branch": next(taken, -1)} | _figures(counts, train.counts(rows), "")
        if test and test_rows is not None:
            later = test.counts(test.where([condition], test_rows))
            record |= _figures(later, test.counts(test_rows), "test_")
        records.append(record)
    first = ["kind", "label", "low", "high", "level", "branch", "rows", "share", "bad_rate"]
    return pd.DataFrame(records, columns=list(dict.fromkeys([*first, *(records or [{}])[0]])))


def _bins(
    column: Column, train: Loans, rows: Mask, cuts: Sequence[float]
) -> list[tuple[dict[str, Any], Condition]]:
    """Describe each bin, and give its condition. The node's own `cuts` are among the edges."""
    cells, name = train.cells(column.name), column.name
    bins: list[tuple[dict[str, Any], Condition]] = []
    if isinstance(cells, Numbers):
        weights = None if train.weights is None else train.weights[rows]
        found = find_bin_edges(cells.values[rows], weights, _MOST_RANGES, column.special)
        edges = np.union1d(found, cuts).tolist()
        for low, high in itertools.pairwise([-math.inf, *edges, math.inf]):
            interval = Interval(name, low, high)
            label = predicate(interval, replace(column, special=()))
            bins.append(({"kind": "range", "label": label, "low": low, "high": high}, interval))
        for code in column.special:
            description = {"kind": "code", "label": special_code(code, column)}
            bins.append((description, no_numbers(name, codes=[code])))
    else:
        assert isinstance(cells, Labels)
        named = Levels(name, frozenset(column.levels))
        for level in ordered_levels(named, column):
            label = dict(column.value_labels).get(level, level)
            description = {"kind": "level", "label": label, "level": level}
            bins.append((description, Levels(name, frozenset([level]))))
        if column.has_other:
            description = {"kind": "other", "label": _("any other")}
            bins.append((description, replace(named, complement=True)))
    return [*bins, ({"kind": "blank", "label": _("blank")}, only_blanks(column))]
