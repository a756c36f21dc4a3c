"""On a phone, the report shows the book as indented text, since the diagram is too wide."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rulekit._utils.formatting import percent
from rulekit._utils.language import _
from rulekit.book.figures import figures_of, rate_of
from rulekit.book.kinds import kind_of
from rulekit.export.diagram.boxes import Box, coverage_of, risk_of, tree_boxes
from rulekit.export.diagram.view import ONE_PICTURE, Shown, View, fold
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import answer, clauses, conditions_text, rate_title, sample_name
from rulekit.text.wording import counted


@dataclass(frozen=True)
class OutlineRow:
    """One row of the outline: a heading, or a branch of the tree.

    `parent` is the index of the row that it is indented under, or None for the root. `rules` is
    empty if other rows are indented under it. Otherwise it has the rule that the row ends on, or
    several rules that are folded together.
    """

    parent: int | None
    text: str
    rules: tuple[Rule, ...] = ()


def outline_rows(book: RuleBook) -> list[OutlineRow]:
    """List the rows from the top down. The root is first, and parents come before children."""
    rows = [OutlineRow(None, _("All applicants") if book.has_decisions else _("All rows"))]
    if book.overrides:
        heading = _("First, the policy rules: the first that applies decides")
        _add_group(rows, book, heading, book.overrides)
    tree_has_splits = len(book.tree) > 1
    if tree_has_splits:
        if book.overrides:
            rows.append(OutlineRow(0, _("Then the tree")))
        _add_tree(rows, book)
    else:
        for heading, rules in kind_of(book).outline_groups(book):
            _add_group(rows, book, heading, rules)
    _joining_word, default_text = clauses(book, book.default)[0]
    rows.append(OutlineRow(0, _("Otherwise: {words}", words=default_text), (book.default,)))
    return rows


def phone_outline(book: RuleBook) -> dict[str, Any]:
    """Give what templates/outline.html.j2 shows."""
    rows = outline_rows(book)
    return {
        "rows": rows,
        "cells": [_leaf_cells(book, row.rules) if row.rules else [] for row in rows],
        "headings": _leaf_headings(book),
        "notes": _notes(book, rows),
    }


def _leaf_headings(book: RuleBook) -> list[str]:
    if not book.has_decisions:
        return [_("Rule"), _("Outcome"), _("Right"), _("Share")]
    answer_heading = _("Effect") if kind_of(book).has_score else _("Decision")
    return [_("Rule"), answer_heading, rate_title(book), _("Share")]


def _leaf_cells(book: RuleBook, rules: Sequence[Rule]) -> list[str]:
    """Give the four cells of a leaf, for one rule or for several that are folded together."""
    first = rules[0]
    if len(rules) == 1:
        coverage = figures_of(book, first).coverage
        return [first.id, answer(first), percent(rate_of(book, first)), percent(coverage)]
    is_mixed = len({answer(rule) for rule in rules}) > 1
    shared_answer = _("Mixed") if is_mixed else answer(first)
    box = Box("rest", tuple(rules))
    share = coverage_of(book, box, book.main_sample)
    bad_rate = risk_of(book, box, book.main_sample) if book.has_bad_rates else None
    return [counted(len(rules), "rule"), shared_answer, percent(bad_rate), percent(share)]


def _notes(book: RuleBook, rows: Sequence[OutlineRow]) -> str:
    sentences = []
    if book.tree:
        sentences.append(_("Follow the true branch at each fork."))
    sample = sample_name(book.main_sample).lower()
    sentences.append(_("Figures are from the {sample} sample.", sample=sample))
    if n_folded := sum(len(row.rules) for row in rows if len(row.rules) > 1):
        sentences.append(_("{n} deeper rules are folded into the grey boxes.", n=n_folded))
    return " ".join(sentences)


def _add_group(rows: list[OutlineRow], book: RuleBook, heading: str, rules: Sequence[Rule]) -> None:
    """Append a heading under the root, and a row for each rule under that heading."""
    parent = len(rows)
    rows.append(OutlineRow(0, heading))
    for rule in rules[: ONE_PICTURE.leaves]:
        rows.append(OutlineRow(parent, conditions_text(book, rule), (rule,)))
    if folded := tuple(rules[ONE_PICTURE.leaves :]):
        text = conditions_text(book, folded[0]) if len(folded) == 1 else _("The other rules")
        rows.append(OutlineRow(parent, text, folded))


def _add_tree(rows: list[OutlineRow], book: RuleBook) -> None:
    """Append the tree's branches under the last row, folded as in the diagram."""
    root, root_row = tree_boxes(book)[0], len(rows) - 1
    for each in fold(View(book, root), [Shown(root)], ONE_PICTURE):
        if each.parent is not None:
            rules = () if each.is_open else each.box.rules
            rows.append(OutlineRow(root_row + each.parent, each.box.branch.whole, rules))
