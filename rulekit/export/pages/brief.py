"""The policy in brief, with which the report, the workbook and the terminal lead."""

import itertools
from collections.abc import Callable
from operator import attrgetter

from rulekit._utils.language import _
from rulekit.analysis.brief import brief_of, is_shorter
from rulekit.book.figures import later_sample, leading_rate
from rulekit.errors import RulekitError
from rulekit.export.blocks import Field, Section, Table
from rulekit.export.pages.common import field_of
from rulekit.export.pages.rule_rows import RuleRow, rule_rows
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import (
    conditions_text,
    hit_policy,
    rate_title,
    risk_title,
    rule_text,
    sample_name,
)
from rulekit.text.wording import counted

_MOST_RULES = 100  # the brief of a larger book would itself run to pages


def brief_section(book: RuleBook) -> Section:
    """Give the section in the current language. It is empty if the book cannot be shortened."""
    brief = _brief_to_show(book)
    return Section("brief", _("In brief"), [_table(brief)] if brief else [], leads=True)


def brief_text(book: RuleBook) -> str:
    """Give the brief in paragraphs, since a terminal is too narrow for its table."""
    if not (brief := _brief_to_show(book)):
        return ""
    return "\n\n".join([_title(brief), *(rule_text(brief, rule) for rule in brief.deciders[:-1])])


def _brief_to_show(book: RuleBook) -> RuleBook | None:
    if book.provenance.stands_for:
        return book
    if len(book.rules) > _MOST_RULES:
        return None
    try:
        brief = brief_of(book)
    except RulekitError:
        return None
    return brief if is_shorter(brief, book) else None


def _title(brief: RuleBook) -> str:
    return _(
        "The decisions of {full}, in {rules} with {conditions}. {order}",
        full=counted(sum(map(len, (brief.provenance.stands_for or {}).values())), "rule"),
        rules=counted(len(brief.rules), "rule"),
        conditions=counted(sum(len(rule.conditions) for rule in brief.rules), "condition"),
        order=hit_policy(brief),
    )


def _table(brief: RuleBook) -> Table:
    columns = _columns(brief)
    rows = [[cell(row) for _field, cell in columns] for row in rule_rows(brief)]
    note = _(
        "A rule's figures are those of the full rules that it stands for, taken together. A loan "
        "that the full rules left to the default rule is counted there."
    )
    if brief.has_bad_rates:
        note += " " + _("Confidence is the share that went bad or, if approved, that stayed good.")
    fields = [field for field, _cell in columns]
    return Table(_title(brief), fields, rows, note)


def _columns(brief: RuleBook) -> list[tuple[Field, Callable[[RuleRow], object]]]:
    """Give each column that means something for this book, and how to fill it."""
    later, is_observed = later_sample(brief), brief.schema.target.is_observed
    # The rate that a later sample tests is shown for that sample, if there is one.
    rate = f"{'test' if later else 'train'}.{leading_rate(brief)}"
    rate_heading = _(
        "{sample} {figure}",
        sample=sample_name(later or brief.main_sample),
        figure=rate_title(brief).lower(),
    )
    columns: list[tuple[object, Field, Callable[[RuleRow], object]]] = [
        (True, field_of("rule"), attrgetter("rule.id")),
        (brief.has_decisions, field_of("decision"), attrgetter("rule.decision")),
        (not brief.has_decisions, Field(_("Outcome")), attrgetter("answer")),
        (True, field_of("when"), lambda row: conditions_text(brief, row.rule) or row.clauses[0][1]),
        (brief.term_types, Field(_("Terms")), attrgetter("terms")),
        (brief.has_decisions, Field(risk_title(brief), "percent"), attrgetter("rule.risk")),
        (True, Field(_("Coverage"), "percent"), attrgetter("train.coverage")),
        (is_observed, Field(_("Confidence"), "percent"), attrgetter("train.confidence")),
        (
            is_observed and (later or brief.has_decisions),
            Field(rate_heading, "percent"),
            attrgetter(rate),
        ),
        (is_observed and later, Field(_("Check")), attrgetter("check_words")),
        (True, Field(_("Stands for")), lambda row: _full_rules(brief, row.rule)),
    ]
    return [(field, cell) for is_shown, field, cell in columns if is_shown]


def _full_rules(brief: RuleBook, rule: Rule) -> str:
    """Name the rules that one stands for, with each long run of them as in "R12 to R20"."""
    ids = (brief.provenance.stands_for or {}).get(rule.id, ())
    names = []
    # A brief has retired the full book's ids, in that book's order.
    for is_taken, group in itertools.groupby(brief.retired, ids.__contains__):
        run = list(group) if is_taken else []
        names += [_("{low} to {high}", low=run[0], high=run[-1])] if len(run) > 2 else run
    return _(", ").join(names)
