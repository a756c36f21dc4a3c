"""This module words the whole book for the page: its figures, nodes, written rules and steps."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import pandas as pd

from rulekit._utils.formatting import decimal, percent
from rulekit._utils.language import _
from rulekit._utils.weights import weighted_by
from rulekit.analysis.editor import Change
from rulekit.book.shaping import shaping_steps
from rulekit.export import palette
from rulekit.export.diagram.boxes import condition_branch
from rulekit.export.pages.cutoffs import cutoffs_note
from rulekit.model.counts import TEST, TRAIN
from rulekit.model.nodes import path_to
from rulekit.scoring.rule_book import RuleBook
from rulekit.studio.session import Session
from rulekit.text.edits import step_text, typed_target
from rulekit.text.listing import conditions_text, sample_name
from rulekit.text.wording import counted, decision_word, describe_all, joined, outcome_words

Record = Mapping[Any, Any]
Fields = list[tuple[str, str, Callable[[float], str]]]  # a name, its title and its format


class _Figure(NamedTuple):
    """`better` is 1 if more is better, -1 if less is, and 0 if that is for the analyst to say."""

    name: str
    title: str
    show: Callable[[float], str]
    better: int = 0

    def change(self, before: Record, after: Record) -> str:
        """Word a difference with its sign. One that is unknown or too small to show is empty."""
        difference = after[self.name] - before[self.name]
        show = _points if self.show is percent else self.show
        if math.isnan(difference) or show(abs(difference)) == show(0):
            return ""
        return ("+" if difference > 0 else "−") + show(abs(difference))


def _points(change: float) -> str:
    return _("{n} pt", n=decimal(100 * change, 1))


def whole_number(value: float) -> str:
    return decimal(value, 0)


def records(table: pd.DataFrame) -> list[Record]:
    return list(table.to_dict("records"))


def loans_summary(book: RuleBook, n_rows: float, bad_rate: float | None) -> str:
    loans = counted(n_rows, "loan")
    if column := weighted_by(book.schema):
        rate = percent(bad_rate)
        return loans + _('. Weighted by "{column}", {rate} went bad', column=column, rate=rate)
    return _("{loans}, of which {rate} went bad", loans=loans, rate=percent(bad_rate))


def subtitle(book: RuleBook) -> str:
    target = book.schema.target
    assert target.bad is not None
    sizes = [
        f"{sample_name(name)} {counted(sample.total.n_rows, 'loan')}"
        for name, sample in book.samples.items()
    ]
    if column := weighted_by(book.schema):
        sizes.append(_("Rates are weighted by {column}", column=column))
    return " · ".join([f"{target.name} = {outcome_words(target.bad, target)}", *sizes])


def page_state(session: Session) -> dict[str, Any]:
    """Give all that the page shows of the book, which its script keeps as `store.book`."""
    editor, book = session.editor, session.editor.book
    gates = [
        {
            "name": f"{rule.id} {decision_word(rule.decision or 'refer')}",
            "when": conditions_text(book, rule),
        }
        for rule in book.overrides
    ]
    is_kept = session.has_unsaved_work and not session.warning
    unsaved = _("Steps kept, book not saved") if is_kept else ""
    earlier = [{"text": step_text(step), "isEarlier": True} for step in shaping_steps(editor.start)]
    target = asdict(book.cutoffs.policy) if book.cutoffs and book.cutoffs.policy else {}
    return {
        "revision": session.revision,
        "isSaved": session.is_saved,
        "kept": _("Saved") if session.is_saved else unsaved,
        "warning": session.warning,
        "canUndo": editor.can_undo,
        "canRedo": editor.can_redo,
        "figures": _figures_bar(editor.figures()),
        "nodes": [_node(book, record) for record in records(editor.nodes())],
        "gates": {"title": _("Written rules that come first: {n}", n=len(gates)), "rules": gates},
        "steps": [*earlier, *map(describe_change, editor.changes)],
        "files": session.files,
        "cutoffs": cutoffs_note(book),
        "target": {name: typed_target(name, aim) for name, aim in target.items()},
    }


def describe_change(change: Change) -> dict[str, Any]:
    """Word a step, with a line for each sample on what it did."""
    lines = []
    for sample, before, after in _before_and_after(change.figures):
        moves = [
            f"{figure.title} {text}"
            for figure in _rate_figures()
            if (text := figure.change(before, after))
        ]
        lines.append(_("{name}: {text}", name=sample, text=" · ".join(moves) or _("no change")))
    return {"text": change.text, "effect": "\n".join(lines), "flags": list(change.flags)}


def _rate_figures() -> list[_Figure]:
    return [
        _Figure("approval_rate", _("Approved"), percent),
        _Figure("refer_rate", _("Referred"), percent),
        _Figure("approved_bad_rate", _("Bad rate"), percent, -1),
        _Figure("gini", _("Gini"), lambda gini: decimal(gini, 3), 1),
    ]


def short_amount(value: float) -> str:
    """Keep a sum to a few digits, so that the bar fits a laptop."""
    for size, suffix in ((1e9, "bn"), (1e6, "m"), (1e3, "k")):
        if abs(value) >= size:
            return decimal(value / size, 2 if abs(value) < 10 * size else 1) + suffix
    return whole_number(value)


def _before_and_after(figures: pd.DataFrame) -> list[tuple[str, Record, Record]]:
    """Give each sample's title, with its figures for the earlier and the later book."""
    rows = records(figures)
    return [
        (sample_name(earlier["sample"]), earlier, later)
        for earlier, later in zip(rows[::2], rows[1::2], strict=True)
    ]


def _figures_bar(table: pd.DataFrame) -> list[dict[str, Any]]:
    pairs = _before_and_after(table)
    *shares, bad_rate, gini = _rate_figures()
    figures = [
        *shares,
        bad_rate._replace(title=_("Bad rate of those approved")),
        gini,
        _Figure("approved_exposure", _("Amount lent"), short_amount),
        _Figure("approved_bad_exposure", _("Amount gone bad"), short_amount, -1),
        _Figure("approved_loss", _("Amount lost"), short_amount, -1),
    ]
    shown = {figure: pairs for figure in figures if figure.name in table}
    shown[_Figure("rules", _("Rules"), whole_number)] = [("", *pairs[0][1:])]
    return [
        {"name": each.name, "title": each.title, "values": [_value(each, *pair) for pair in rows]}
        for each, rows in shown.items()
    ]


def _value(figure: _Figure, label: str, start: Record, now: Record) -> dict[str, str]:
    change = figure.change(start, now)
    gain = figure.better * (now[figure.name] - start[figure.name])
    trend = "better" if gain > 0 else "worse"
    return {
        "sample": now["sample"],
        "label": label,
        "now": figure.show(now[figure.name]),
        "start": _("At the start: {figure}", figure=figure.show(start[figure.name])),
        "change": change,
        "trend": change and (trend if gain else "moved"),
    }


def branch_words(book: RuleBook, node: int) -> tuple[str, str]:
    """Give the column and the values of the branch that leads to a node, in few words."""
    condition = book.tree[node].condition
    if condition is None:
        return (_("All who pass the written rules") if book.overrides else _("All loans")), ""
    column = book.schema[condition.column]
    return column.title, condition_branch(condition, column).phrases[-1]


def _node(book: RuleBook, record: Record) -> dict[str, Any]:
    index = record["node"]
    rule = next((rule for rule in book.rules if rule.id == record["rule"]), None)
    column, values = branch_words(book, index)
    decision = decision_word(record["decision"]) if rule else ""
    title = rule.id if rule else _("Node {n}", n=index)
    path = describe_all(path_to(book.tree, index), book.schema)
    when = joined(path) or _root_words(book)
    if rule and path:
        when = conditions_text(book, rule)
    summary = loans_summary(book, record["rows"], record["bad_rate"])
    tooltip = [f"{title} {decision}".strip(), record["branch"], summary, record["flags"]]
    return {
        "node": index,
        "parent": record["parent"],
        "depth": record["depth"],
        "rule": record["rule"],
        "decision": record["decision"] or None,
        "decisionWord": decision,
        "title": title,
        "branchColumn": column,
        "branchValues": values,
        "badRate": percent(record["bad_rate"]),
        "share": percent(record["share"]),
        "width": record["share"],
        "risk": {"value": rule.risk, "text": percent(rule.risk)} if rule else None,
        "tint": palette.risk_tint(book, rule) if rule else "",
        "when": when,
        "reason": rule.reason if rule and rule.effects is None else "",
        "table": _node_table(record),
        "flags": record["flags"],
        "tooltip": "\n".join(line for line in tooltip if line),
    }


def _root_words(book: RuleBook) -> str:
    """A node's figures are the sums of its rules', so they leave out the default rule's loans."""
    n_referred = book.samples[TRAIN].by_rule[book.default.id].n_rows
    if not n_referred:
        return branch_words(book, 0)[0]
    return _(
        "Not counted here: {loans} in training that the default rule refers, for an unknown value.",
        loans=counted(n_referred, "loan"),
    )


def _node_table(record: Record) -> list[list[str]]:
    fields: Fields = [
        ("rows", _("Loans"), whole_number),
        ("share", _("Coverage"), percent),
        ("bad_rate", _("Bad rate"), percent),
        ("exposure", _("Amount"), short_amount),
        ("bad_rate_by_amount", _("Bad by amount"), percent),
    ]
    later = {name.removeprefix("test_"): record[name] for name in record if "test_" in name}
    return sample_table(fields, {TRAIN: record, TEST: later} if later else {TRAIN: record})


def sample_table(fields: Fields, samples: Mapping[str, Record]) -> list[list[str]]:
    """Give a row of headings, and a row for each sample, of the fields that training has."""
    fields = [field for field in fields if field[0] in samples[TRAIN]]
    table = [["", *(title for _name, title, _show in fields)]]
    for sample, figures in samples.items():
        cells = (show(figures.get(name, math.nan)) for name, _title, show in fields)
        table.append([sample_name(sample), *cells])
    return table
