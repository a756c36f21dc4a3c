"""This module words the hits of a rule that the analyst has typed."""

from collections.abc import Callable
from typing import Any

from rulekit._utils.formatting import decimal, percent, times
from rulekit._utils.language import _
from rulekit._utils.weights import weighted_by
from rulekit.analysis.backtest import try_rule
from rulekit.model.counts import TRAIN
from rulekit.scoring.rule_book import RuleBook
from rulekit.settings import WrittenRule
from rulekit.studio.book_view import whole_number
from rulekit.studio.session import Session
from rulekit.text.listing import sample_name
from rulekit.text.wording import counted
from rulekit.text.written import when_text


def example(book: RuleBook) -> str:
    """Show the language by one of the book's own rules."""
    rule = min(book.rules, key=lambda rule: abs(len(rule.conditions) - 2))
    return when_text(rule.sides, book.schema) if rule.conditions else ""


def hits(session: Session, when: str) -> dict[str, Any]:
    rule = WrittenRule(when, place=_("Rule"))
    trial = try_rule(rule, session.editor.book, session.tables, session.styles)
    train = trial.figures[TRAIN]
    lines: list[tuple[str, str, Callable[[float], str]]] = [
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
    table = [["", *map(sample_name, trial.figures)]]
    for name, title, show in lines:
        if name in train:
            table.append([title, *(show(figures[name]) for figures in trial.figures.values())])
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
        "table": table,
        "flags": flags,
        "note": _(
            "The tree shows the training hits at each node. --policy puts rules in the book."
        ),
        "byNode": [whole_number(count) if count else "" for count in trial.by_node],
    }
