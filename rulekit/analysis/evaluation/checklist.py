"""The checklist names the approvals that a committee should look at before it signs a book.

Some are at an *extreme*: an end of a column at which loans go bad often enough to be declined. A
rule that does not test that column may still approve them, since they are too few to split off.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rulekit._utils.formatting import listed, percent
from rulekit._utils.language import _
from rulekit._utils.values import Floats, Indices
from rulekit._utils.weights import weighted_by
from rulekit.analysis.decided import DecidedTable, as_condition, quantities
from rulekit.analysis.verification.checks import Reach, tried_before
from rulekit.book.data import Book
from rulekit.book.figures import (
    FEWEST_BADS,
    Check,
    check_of,
    check_rate,
    counts_of,
    cutoffs_of,
    later_sample,
)
from rulekit.errors import keyword
from rulekit.induction.features import find_bin_edges
from rulekit.model.conditions import Condition, Interval, only_blanks
from rulekit.model.counts import Counts, Extreme, add_up
from rulekit.model.risk import Cutoffs
from rulekit.model.tally import with_known_outcome
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import sample_name
from rulekit.text.wording import counted, describe
from rulekit.text.written import when_text

_MOST_RULES_WITH_FIGURES = 6
_BINS = 200
_MOST_BINS_AT_END = 10  # so an extreme has at most 5% of the loans


@dataclass(frozen=True)
class Item:
    """One thing to look at, in the approving `rules`. `policy` is a policy rule that mends it."""

    issue: Literal[Check, "blank", "extreme", "not checked"]
    rules: tuple[str, ...]
    text: str
    policy: str = ""


def checklist_items(book: RuleBook) -> Iterator[Item]:
    """Give the items in the current language, the gravest first."""
    if approvals := [rule for rule in book.deciders if rule.decision == "approve"]:
        yield from _unproven_items(book, approvals)
        yield from _blank_items(book, approvals)
        yield from _extreme_items(book, approvals)


def _unproven_items(book: RuleBook, approvals: Sequence[Rule]) -> Iterator[Item]:
    later = later_sample(book)
    if later is None or not book.has_bad_rates:
        text = _("No approval is proven, because there is no hold-out with outcomes.")
        yield Item("not proven", _ids(approvals), text + _over_in_training(book, approvals))
        return
    messages: dict[Check, str] = {
        "fails": _("The {sample} shows a bad rate over the cut-off of {cutoff} in {rules}."),
        "not proven": _(
            "The {sample} does not prove a bad rate under the cut-off of {cutoff} in {rules}."
        ),
    }
    for check, message in messages.items():
        rules = [rule for rule in approvals if check_of(book, rule, later) == check]
        if not rules:
            continue
        names = list(_ids(rules))
        if len(rules) <= _MOST_RULES_WITH_FIGURES:
            names = [_with_figures(book, rule.id, counts_of(book, rule, later)) for rule in rules]
        text = message.format(
            sample=sample_name(later).lower(),
            cutoff=percent(cutoffs_of(book).approve),
            rules=listed(names),
        )
        if weight := _total(book, approvals, later).weight:
            share = percent(_total(book, rules, later).weight / weight)
            text += " " + _("That is {share} of the loans approved.", share=share)
        yield Item(check, _ids(rules), text + _over_in_training(book, rules))
    for rule in approvals:
        if check_of(book, rule, later) == "holds" and (text := _over_in_training(book, [rule])):
            yield Item("holds", (rule.id,), text.lstrip())


def _over_in_training(book: RuleBook, approvals: Sequence[Rule]) -> str:
    """Give a sentence to append, since a smoothed or pooled risk can hide a rule's own bad rate."""
    counted_rules = ((rule, counts_of(book, rule, book.main_sample)) for rule in approvals)
    names = [
        _with_figures(book, rule.id, counts)
        for rule, counts in counted_rules
        if book.has_bad_rates and _is_over_cutoff(book, counts)
    ]
    message = _("In training, the bad rate is over the cut-off in {rules}.")
    return " " + message.format(rules=listed(names)) if names else ""


def _is_over_cutoff(book: RuleBook, counts: Counts | None) -> bool:
    return bool(counts and counts.weight and counts.bad_rate > cutoffs_of(book).approve)


def _with_figures(book: RuleBook, name: str, counts: Counts | None) -> str:
    if counts is None or not counts.weight:
        return _("{rule} (no loans)", rule=name)
    return _("{name} ({figures})", name=name, figures=_bad_share(book, counts))


def _bad_share(book: RuleBook, counts: Counts) -> str:
    rate = percent(counts.bad_rate, 0)
    if weighted_by(book.schema):  # the rate is then no share of the count
        return _("a weighted {rate} of the loans", rate=rate)
    return _("{rate} of {loans}", rate=rate, loans=counted(counts.n_rows, "loan"))


def _total(book: RuleBook, rules: Sequence[Rule], sample: str) -> Counts:
    return add_up(filter(None, (counts_of(book, rule, sample) for rule in rules)))


def _blank_items(book: RuleBook, approvals: Sequence[Rule]) -> Iterator[Item]:
    """Give an item for the blanks whose approved loans are too risky, and one for the others."""
    sample = book.samples.get(book.main_sample)
    blanks = [each for each in (sample and sample.extremes) or () if each.limit is None]
    approved = {each.column: _approved_in(each, book) for each in blanks}
    approved = {name: counts for name, counts in approved.items() if counts.weight}
    taken_by = {each.column: set(each.by_rule) for each in blanks if each.column in approved}
    for name in book.tested_columns:  # the rules may allow what no past loan shows
        rules = [rule for rule in approvals if _is_helped_by_blank(book, rule, name)]
        if rules := _able_to_decide(book, rules, only_blanks(book.schema[name])):
            taken_by.setdefault(name, set()).update(_ids(rules))

    def item(names: Sequence[str], message: str, setting: object) -> Item:
        rules = [rule for rule in approvals if any(rule.id in taken_by[name] for name in names)]
        titles = [
            _with_figures(book, title, approved[name]) if name in approved else title
            for name, title in ((name, book.schema[name].title) for name in names)
        ]
        text = message.format(
            rules=_subject(rules, approvals),
            columns=listed(titles, "or"),
            setting=keyword("blanks", setting),
        )
        return Item("blank", _ids(rules), text)

    names = sorted(taken_by, key=lambda name: -approved[name].bad_rate if name in approved else 1)
    if risky := [name for name in names if _is_over_cutoff(book, approved.get(name))]:
        message = _(
            "In training, the bad rate is over the cut-off among approvals with a blank "
            "{columns}. To refer them, set {setting}."
        )
        yield item(risky, message, dict.fromkeys(risky, "refer"))
    if others := [name for name in names if name not in risky]:
        message = _("{rules} can take in an applicant with a blank {columns}.")
        if approved.keys() & others:
            message += " " + _("The figures are bad rates of such approvals in training.")
        yield item(others, message + " " + _("To refer all blanks, set {setting}."), "refer")


def _is_helped_by_blank(book: RuleBook, approval: Rule, name: str) -> bool:
    """Say whether a blank meets the rule's own condition, or escapes a rule that would stop it."""

    def on_blank(rule: Rule) -> set[bool | None]:
        return {each.blank for each in rule.all_conditions if each.column == name}

    if approval in book.bands:  # then it helps if it is known, and costs no points
        points = sum(rule.points or 0 for rule in book.rules if True in on_blank(rule))
        results = set().union(*map(on_blank, book.rules))
        return bool(results) and None not in results and points >= 0
    stops = [rule for rule in tried_before(book, approval) if rule.decision != "approve"]
    escapes = any(False in on_blank(rule) for rule in stops if rule not in book.overrides)
    return escapes or True in on_blank(approval)


def _extreme_items(book: RuleBook, approvals: Sequence[Rule]) -> list[Item]:
    """Give an item for each risky extreme that can be approved, the most often approved first."""
    if not book.has_bad_rates:
        return []
    sample = book.samples.get(book.main_sample)
    if sample is None or sample.extremes is None:
        text = _(
            "Extreme values were not checked, because that needs the training loans in memory. "
            "Give them to evaluate, or to check --data."
        )
        return [Item("not checked", (), text)]
    found = []
    for extreme in sample.extremes:
        if extreme.limit is None:
            continue
        column, approved = book.schema[extreme.column], _approved_in(extreme, book)
        ends = (extreme.limit, math.inf) if extreme.is_high else (-math.inf, extreme.limit)
        blank = False if column.knows_blanks else None
        condition = as_condition(Interval(column.name, *ends, blank=blank), column)
        # A band has no conditions to reason from, so only its past loans show what it takes in.
        rules = [rule for rule in approvals if rule not in book.bands or rule.id in extreme.by_rule]
        rules = _able_to_decide(book, rules, condition)
        if not rules or extreme.total.bad_rate <= cutoffs_of(book).approve:
            continue
        text = _(
            "{rules} can take in an applicant whose {condition}. In training, {all} like that "
            "went bad, and {approved}.",
            rules=_subject(rules, approvals),
            condition=describe(condition, column),
            all=_bad_share(book, extreme.total),
            approved=_("{share} that the book approves", share=_bad_share(book, approved))
            if approved.weight
            else _("the book approves none"),
        )
        policy = when_text([(condition,)], book.schema)
        found.append((approved.weight, Item("extreme", _ids(rules), text, policy)))
    return [item for _weight, item in sorted(found, key=lambda pair: -pair[0])]


def _able_to_decide(book: RuleBook, rules: Sequence[Rule], condition: Condition) -> list[Rule]:
    """Keep the rules that some applicant who meets the condition would reach, and match."""
    if not rules:
        return []
    reach = Reach(book, condition)
    return [rule for rule in rules if reach.reached_part(rule)]


def _subject(rules: Sequence[Rule], approvals: Sequence[Rule]) -> str:
    """Name some of the approving rules, by those left out if that is much shorter."""
    others = [rule.id for rule in approvals if rule not in rules]
    if len(rules) <= 2 * len(others) + 2:
        return listed(_ids(rules))
    return _("Every approval but {rules}", rules=listed(others)) if others else _("Every approval")


def _ids(rules: Sequence[Rule]) -> tuple[str, ...]:
    return tuple(rule.id for rule in rules)


def find_extremes(loans: DecidedTable) -> tuple[Extreme, ...]:
    """Search both ends of each ordered column, among the loans that pass any policy rules.

    An end is risky if its bad rate is over the starting cut-off for declining, beyond chance,
    unless its approved loans prove to be safe. Of the limits that show that, the clearest wins.
    The safe end of a trend is passed over, since no lender would decline the best values.
    The blanks of each tested column are counted in the same way.
    """
    book, decider, ledger = loans.book, loans.decisions.decider, loans.passing
    total, series = with_known_outcome(ledger.count()), book.schema.series_of(loans.table)
    decline = Cutoffs.starting_values(total.bad_rate).decline

    def by_rule(rows: Indices) -> dict[str, Counts]:
        return {
            book.deciders[position].id: with_known_outcome(counts)
            for position, counts in ledger.take(rows).count_by(decider[rows]).items()
            if counts.weight
        }

    def risky_ends(name: str, values: Floats, limits: Floats, is_high: bool) -> Iterator[Extreme]:
        is_beyond, tried = np.greater if is_high else np.less_equal, limits[:_MOST_BINS_AT_END]
        rows = np.flatnonzero(is_beyond(values, tried[-1])) if len(tried) else np.arange(0)
        values, weights = values[rows], ledger.weights[rows]
        for limit in tried.tolist():
            is_inside = is_beyond(values, limit)
            if weights @ is_inside > total.weight * _MOST_BINS_AT_END / _BINS:
                return
            extreme = Extreme(name, limit, is_high, by_rule(rows[is_inside]))
            is_safe = (
                check_rate(_approved_in(extreme, book), 0, cutoffs_of(book).approve) == "holds"
            )
            is_risky = check_rate(extreme.total, decline, 1) == "holds"
            if is_risky and not is_safe and extreme.total.rows[-1] >= FEWEST_BADS:
                yield extreme

    def clearness(extreme: Extreme) -> float:
        return (extreme.total.bad_rate - decline) * math.sqrt(extreme.total.effective_size)

    found = []
    for column in book.schema.columns:
        if column.name not in series or not (column.kind == "number" or column.ordered):
            continue
        values = quantities(column, column.read(series[column.name]))
        values[ledger.outcomes < 0] = np.nan
        edges = find_bin_edges(values, ledger.sums.get("weights"), _BINS)
        trend = book.provenance.trends.get(column.name)
        direction = trend.direction if trend else column.monotone
        for limits, is_high in ((edges, False), (edges[::-1], True)):
            if direction == ("down" if is_high else "up"):
                continue
            if ends := list(risky_ends(column.name, values, limits, is_high)):
                found.append(max(ends, key=clearness))
    for name in book.tested_columns:
        is_blank = loans.decisions.cells[name].blank & (ledger.outcomes >= 0)
        if is_blank.any():
            found.append(Extreme(name, None, False, by_rule(np.flatnonzero(is_blank))))
    return tuple(found)


def _approved_in(extreme: Extreme, book: Book) -> Counts:
    approving = {rule.id for rule in book.deciders if rule.decision == "approve"}
    return add_up(counts for rule_id, counts in extreme.by_rule.items() if rule_id in approving)
