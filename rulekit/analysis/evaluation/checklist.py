"""The checklist names the approvals that a committee should look at before it signs a book."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from rulekit._utils.formatting import listed, percent
from rulekit._utils.language import _
from rulekit.analysis.evaluation.extremes import approved_in, condition_of
from rulekit.book.figures import Check, check_of, counts_of, cutoffs_of, later_sample
from rulekit.book.kinds import kind_of
from rulekit.model.conditions import Condition, only_blanks
from rulekit.model.counts import Counts, add_up
from rulekit.model.regions import Space
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import sample_name
from rulekit.text.wording import counted, describe
from rulekit.text.written import when_text

_MOST_RULES_WITH_FIGURES = 6


@dataclass(frozen=True)
class Item:
    """One thing to look at, in the approving `rules`. `policy` is a policy rule that mends it."""

    issue: Literal[Check, "blank", "extreme", "not checked"]
    rules: tuple[str, ...]
    text: str
    policy: str = ""


def checklist_items(book: RuleBook) -> list[Item]:
    """List the items in the current language, the gravest first."""
    approvals = [rule for rule in book.deciders if rule.decision == "approve"]
    if not approvals:
        return []
    return [
        *_unproven_items(book, approvals),
        *_blank_items(book, approvals),
        *_extreme_items(book, approvals),
    ]


def _unproven_items(book: RuleBook, approvals: Sequence[Rule]) -> Iterator[Item]:
    later = later_sample(book)
    if later is None or not book.has_bad_rates:
        text = _("No approval is proven, because there is no hold-out with outcomes.")
        yield Item("not proven", _ids(approvals), text)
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
            names = [_with_figures(rule, counts_of(book, rule, later)) for rule in rules]
        text = message.format(
            sample=sample_name(later).lower(),
            cutoff=percent(cutoffs_of(book).approve),
            rules=listed(names),
        )
        if weight := _total(book, approvals, later).weight:
            share = percent(_total(book, rules, later).weight / weight)
            text += " " + _("That is {share} of the loans approved.", share=share)
        yield Item(check, _ids(rules), text)


def _with_figures(rule: Rule, counts: Counts | None) -> str:
    if counts is None or not counts.weight:
        return _("{rule} (no loans)", rule=rule.id)
    rate, loans = percent(counts.bad_rate, 0), counted(counts.n_rows, "loan")
    return _("{rule} ({rate} of {loans})", rule=rule.id, rate=rate, loans=loans)


def _total(book: RuleBook, rules: Sequence[Rule], sample: str) -> Counts:
    return add_up(filter(None, (counts_of(book, rule, sample) for rule in rules)))


def _blank_items(book: RuleBook, approvals: Sequence[Rule]) -> Iterator[Item]:
    """Give one item for all the columns, since one setting mends them all."""
    titles, named = [], set[str]()
    for name in book.tested_columns:
        rules = [rule for rule in approvals if _is_helped_by_blank(book, rule, name)]
        if rules := _able_to_decide(book, rules, only_blanks(book.schema[name])):
            titles.append(book.schema[name].title)
            named.update(_ids(rules))
    if rules := [rule for rule in approvals if rule.id in named]:
        text = _(
            "{rules} can rest on a blank {columns}. To refer blanks, set {setting}.",
            rules=_subject(rules, approvals),
            columns=listed(titles, "or"),
            setting='blanks = "refer"',
        )
        yield Item("blank", _ids(rules), text)


def _is_helped_by_blank(book: RuleBook, approval: Rule, name: str) -> bool:
    """Say whether a blank meets the rule's own condition, or escapes a rule that would stop it."""

    def on_blank(rule: Rule) -> set[bool | None]:
        return {each.blank for each in rule.all_conditions if each.column == name}

    if approval in book.bands:  # then it helps if it is known, and costs no points
        points = sum(rule.points or 0 for rule in book.rules if True in on_blank(rule))
        results = set().union(*map(on_blank, book.rules))
        return bool(results) and None not in results and points >= 0
    stops = [rule for rule in _tried_before(book, approval) if rule.decision != "approve"]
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
        column, approved = book.schema[extreme.column], approved_in(extreme, book)
        condition = condition_of(extreme, column)
        # A band has no conditions to reason from, so only its past loans show what it takes in.
        rules = [rule for rule in approvals if rule not in book.bands or rule.id in extreme.by_rule]
        rules = _able_to_decide(book, rules, condition)
        if not rules or extreme.total.bad_rate <= cutoffs_of(book).approve:
            continue
        text = _(
            "{rules} can take in an applicant whose {condition}. Of {loans} like that, {rate} "
            "went bad, and the book approves {approved}.",
            rules=_subject(rules, approvals),
            condition=describe(condition, column),
            loans=counted(extreme.total.n_rows, "loan"),
            rate=percent(extreme.total.bad_rate, 0),
            approved=f"{approved.n_rows:,}" if approved.n_rows else _("none"),
        )
        policy = when_text([(condition,)], book.schema)
        found.append((approved.weight, Item("extreme", _ids(rules), text, policy)))
    return [item for _weight, item in sorted(found, key=lambda pair: -pair[0])]


def _able_to_decide(book: RuleBook, rules: Sequence[Rule], condition: Condition) -> list[Rule]:
    """Keep the rules that some applicant who meets the condition would reach, and match."""
    if not rules:
        return []
    space = Space(book.schema, [*book.all_conditions, condition])
    able = []
    for rule in rules:
        earlier = [side for each in _tried_before(book, rule) for side in each.sides]
        stopped = [space.open_region(side) for side in earlier]
        matched = (space.region([*side, condition]) for side in rule.sides)
        if any(next(space.outside(region, stopped), None) for region in matched):
            able.append(rule)
    return able


def _tried_before(book: RuleBook, rule: Rule) -> tuple[Rule, ...]:
    in_order = kind_of(book).ordered_rules(book)
    return in_order[: in_order.index(rule)] if rule in in_order else in_order


def _subject(rules: Sequence[Rule], approvals: Sequence[Rule]) -> str:
    """Name some of the approving rules, by those left out if that is much shorter."""
    others = [rule.id for rule in approvals if rule not in rules]
    if len(rules) <= 2 * len(others) + 2:
        return listed(_ids(rules))
    return _("Every approval but {rules}", rules=listed(others)) if others else _("Every approval")


def _ids(rules: Sequence[Rule]) -> tuple[str, ...]:
    return tuple(rule.id for rule in rules)
