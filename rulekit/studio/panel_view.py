"""This module words the page's side panel: a node's columns, a draft split and a typed rule."""

import contextlib
import copy
import math
from typing import Any

from rulekit._utils.formatting import decimal, number, percent, times
from rulekit._utils.language import _
from rulekit._utils.progress import step
from rulekit._utils.values import spell
from rulekit._utils.weights import weighted_by
from rulekit.analysis.backtest import try_rule
from rulekit.analysis.brief import brief_of
from rulekit.analysis.editor import NoChangeError, TreeEditor
from rulekit.errors import RulekitError
from rulekit.learning.shaping.branches import cuts_of, value_branches
from rulekit.model.counts import TEST, TRAIN
from rulekit.model.nodes import branch_conditions
from rulekit.model.schema import Column
from rulekit.scoring.rule_book import RuleBook
from rulekit.settings import WrittenRule
from rulekit.studio.book_view import (
    Fields,
    Record,
    branch_words,
    describe_change,
    loans_summary,
    records,
    sample_table,
    whole_number,
)
from rulekit.studio.forms import StepForm, branch_of_blanks
from rulekit.studio.session import Session
from rulekit.text.listing import conditions_text, hit_policy
from rulekit.text.wording import counted, decision_word, special_code
from rulekit.text.written import when_text

_GRID_STEPS = 4
_ROUND_STEPS = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)


def candidates(editor: TreeEditor, node: int) -> dict[str, Any]:
    """List the columns, best first. Those with no gain come last, and can be split by hand."""
    step(_("Ranking the columns"))
    book = editor.book
    ranked = {record["column"]: record for record in records(editor.candidates(node))}
    in_use = [condition.column for condition in branch_conditions(book.tree, node)]
    most_gain = max((record["gain"] for record in ranked.values()), default=0) or 1
    listed = []
    for name in dict.fromkeys([*ranked, *in_use, *(each.name for each in book.schema.columns)]):
        record = ranked.get(name)
        split = record["split"] if record else _("no gain within the limits")
        if name in in_use:
            split = " | ".join(branch_words(book, child)[1] for child in book.tree[node].children)
        listed.append(
            {
                "column": name,
                "title": book.schema[name].title,
                "split": split,
                "isInUse": name in in_use,
                "gain": decimal(record["gain"], 4) if record else "",
                "length": max(record["gain"], 0) / most_gain if record else 0,
            }
        )
    return {"candidates": listed}


def distribution(editor: TreeEditor, node: int, column: Column) -> dict[str, Any]:
    """Describe a column's chart, and the first draft: the split in use, or else its best."""
    is_in_use = any(
        each.column == column.name for each in branch_conditions(editor.book.tree, node)
    )
    if not is_in_use:
        editor = copy.copy(editor)
        with contextlib.suppress(RulekitError):  # a column with no gain starts with no cut
            editor.split(node, column.name)
    branches = branch_conditions(editor.book.tree, node)
    branches = [each for each in branches if each.column == column.name]
    positions = value_branches(branches)
    # JSON has no NaN or infinity, so those become null.
    table = editor.distribution(node, column.name).astype(object)
    rows = records(table.where(table.notna() & ~table.isin([-math.inf, math.inf]), None))
    is_ordered = column.kind == "number" or column.ordered
    if not is_ordered:  # by risk, so that one cut on the chart makes a sensible grouping
        rows.sort(key=lambda row: (row["kind"] == "blank", row["bad_rate"] or 0))
    top_rows = _axis_top(max((row["rows"] for row in rows), default=0), least_step=1)
    rates = [row.get(name) or 0 for row in rows for name in ("bad_rate", "test_bad_rate")]
    top_rate = _axis_top(100 * max(rates, default=0), least_step=0.1) / 100
    has_blanks = any(row["kind"] == "blank" for row in rows)
    return {
        "name": column.name,
        "title": column.title,
        "kind": column.kind,
        "isOrdered": is_ordered,
        "isInUse": is_in_use,
        "branchCount": len(positions),
        "hasBlanks": has_blanks,
        "blanks": branch_of_blanks(branches) if has_blanks else None,
        "cuts": [{"value": cut, "text": number(cut)} for cut in cuts_of(branches)],
        "bins": [_bin(editor.book, row, positions, top_rows, top_rate) for row in rows],
        "codeLabels": {
            special_code(code, column): spell(column.as_given(code)) for code in column.special
        },
        "ticks": [
            {"at": at, "rows": whole_number(at * top_rows), "rate": f"{100 * at * top_rate:.3g}%"}
            for at in (line / _GRID_STEPS for line in range(_GRID_STEPS + 1))
        ],
    }


def preview(editor: TreeEditor, form: StepForm) -> dict[str, Any]:
    """Make the step on a copy of the editor, and describe the branches that it gives."""
    trial = copy.copy(editor)
    try:
        change = describe_change(form.make(trial))
    except NoChangeError:
        change = {"effect": _("This is the split in use."), "flags": []}
    book, nodes = trial.book, records(trial.nodes())
    rates = {"bad_rate": _("Bad rate")}
    if TEST in book.samples:
        rates["test_bad_rate"] = _("Hold-out")
    table = [["", _("Loans"), *rates.values(), _("Decision")]]
    for child in book.tree[form.node].children:
        record = nodes[child]
        figures = [whole_number(record["rows"]), *(percent(record[name]) for name in rates)]
        decision = decision_word(record["decision"]) if record["decision"] else _("Splits again")
        table.append([branch_words(book, child)[1], *figures, decision])
    return {
        "table": table,
        "effect": change["effect"],
        "flags": change["flags"],
        "read": form.cuts(book),
    }


def _bin(
    book: RuleBook, row: Record, positions: list[int], top_rows: float, top_rate: float
) -> dict[str, Any]:
    """Heights are fractions of the chart's."""
    rate, test_rate, high = row["bad_rate"], row.get("test_bad_rate"), row["high"]
    is_other = row["kind"] == "other"
    tooltip = [row["label"], loans_summary(book, row["rows"], rate)]
    if test_rate is not None:
        tooltip.append(_("{name}: {text}", name=_("Hold-out"), text=percent(test_rate)))
    return {
        "kind": "level" if is_other else row["kind"],
        "label": row["label"],
        "level": None if is_other else row["level"],
        "low": row["low"],
        "high": high,
        "highText": "" if high is None else number(high),
        "group": positions.index(row["branch"]) if row["branch"] in positions else 0,
        "badRate": percent(rate),
        "height": row["rows"] / top_rows,
        "line": None if rate is None else rate / top_rate,
        "testLine": None if test_rate is None else test_rate / top_rate,
        "tooltip": "\n".join(tooltip),
    }


def _axis_top(largest: float, least_step: float) -> float:
    """Give the end of an axis whose grid lines fall on round numbers."""
    wanted = max(largest / _GRID_STEPS, least_step)
    power = 10.0 ** math.floor(math.log10(wanted))
    steps = [each for each in _ROUND_STEPS if power > least_step or each == int(each)]
    return _GRID_STEPS * power * min(each for each in steps if each * power >= wanted * (1 - 1e-9))


def brief(book: RuleBook) -> dict[str, Any]:
    short = brief_of(book)
    rules = [
        {
            "decision": rule.decision,
            "decisionWord": decision_word(rule.decision or ""),
            "when": conditions_text(short, rule),
            "standsFor": (short.provenance.stands_for or {}).get(rule.id, ()),
        }
        for rule in (*short.overrides, *short.rules)
    ]
    return {"order": hit_policy(short), "rules": rules}


def example_rule(book: RuleBook) -> str:
    """Show the language by one of the book's own rules."""
    rule = min(book.rules, key=lambda rule: abs(len(rule.conditions) - 2))
    return when_text(rule.sides, book.schema) if rule.conditions else ""


def rule_hits(session: Session, when: str) -> dict[str, Any]:
    rule = WrittenRule(when, place=_("Rule"))
    step(_("Counting the hits"))
    trial = try_rule(rule, session.editor.book, session.tables, session.build.styles)
    train = trial.figures[TRAIN]
    lines: Fields = [
        ("hits", _("Hits"), whole_number),
        ("share", _("Coverage"), percent),
        ("bad_rate", _("Bad rate"), percent),
        ("lift", _("Lift"), times),
        ("exposure", _("Amount"), whole_number),
        ("bad_exposure", _("Amount gone bad"), whole_number),
        ("approved_hits", _("Hits that the book approves"), whole_number),
        ("approved_bad_rate", _("Their bad rate"), percent),
        ("approved_exposure", _("Their amount"), whole_number),
    ]
    finding = _("It catches no loan in training.")
    if train["hits"]:
        finding = _(
            "It catches {loans} in training, of which {rate} went bad. The book approves {n}."
        )
        if weighted_by(session.editor.book.schema):
            finding = _("It catches {loans} in training. By weight, {rate} went bad.")
        finding = finding.format(
            loans=counted(train["hits"], "loan"),
            rate=percent(train["bad_rate"]),
            n=decimal(train["approved_hits"], 0),
        )
    flags = []
    if train["unknown"]:
        message = _("It would also refer {loans}, for which a value is blank or unknown.")
        flags.append(message.format(loans=counted(train["unknown"], "loan")))
    return {
        "when": trial.when,
        "finding": finding,
        "table": list(zip(*sample_table(lines, trial.figures), strict=True)),
        "flags": flags,
        "note": _(
            "The tree shows the training hits at each node. --policy puts rules in the book."
        ),
        "byNode": [whole_number(count) if count else "" for count in trial.by_node],
    }
