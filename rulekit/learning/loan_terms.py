"""A schedule gives a book's rules their loan terms, and gives them again when the rules change.

A schedule is {term: {whom: value}}. Whom is a rule's id, a lowest score, a highest risk such as
"5%", or a decision. Where several fit a rule, they count in that order.
"""

import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from rulekit._utils.formatting import listed
from rulekit._utils.language import use_language
from rulekit._utils.validation import from_percent
from rulekit._utils.values import fold, spell
from rulekit.book.kinds import kind_of, lowest_score_within, scale_of
from rulekit.errors import RulekitError, suggestion, warn
from rulekit.learning.revision import carried_samples
from rulekit.model.loan_terms import LoanTerms, TermValue, term_name, term_types, term_value
from rulekit.model.risk import DECISIONS
from rulekit.rules import DEFAULT_ID, Band, Rule
from rulekit.scoring.rule_book import RuleBook, require_book
from rulekit.text.loan_terms import term_cautions

Schedule = dict[str, dict[str, TermValue]]
AnyRule = TypeVar("AnyRule", bound=Rule)

_NO_VALUE = ""  # TOML has no null
_WHOLE_NUMBER = re.compile(r"-?\d+")


def set_terms(book: RuleBook, terms: Mapping[str, Mapping[Any, Any]]) -> RuleBook:
    """Give the same book with loan terms, such as {"limit": {"approve": 2000, "5%": 8000}}.

    Each term says whom it gives which value: a rule by its id; the scores from a whole number up;
    the risks up to a percentage; or a decision. The first of these that fits a rule counts. A band
    is divided where a score or risk falls inside it. A term that is not named stays as it is, and
    one that is {} is removed.
    """
    require_book(book)
    schedule = checked_schedule(terms)
    settings = dict(book.provenance.settings)
    standing = {name: each for name, each in (_schedule_of(book) | schedule).items() if each}
    settings["terms"] = standing
    if not standing:
        del settings["terms"]
    provenance = replace(book.provenance, settings=settings).after_setting("terms")
    book = replace(with_schedule(book, schedule), provenance=provenance)
    with use_language(book.lang):
        for caution in term_cautions(book):
            warn(caution)
    return book


def checked_schedule(terms: object) -> Schedule:
    """Give a schedule as plain data, and refuse one that could be given to no book."""
    if not (isinstance(terms, Mapping) and all(isinstance(v, Mapping) for v in terms.values())):
        raise RulekitError(
            "`terms=` must say whom each term is for, as in "
            '{"limit": {"approve": 2000, "R20": 8000}}.'
        )
    schedule: Schedule = {}
    for name, given in terms.items():
        values = schedule[term_name(name)] = {}
        for whom, value in given.items():
            checked = term_value(name, value)
            values[spell(whom).strip()] = _NO_VALUE if checked is None else checked
    term_types(
        LoanTerms({name: value}) for name, values in schedule.items() for value in values.values()
    )
    return schedule


def with_schedule(book: RuleBook, schedule: Schedule) -> RuleBook:
    """Give every rule the scheduled terms afresh. Its other terms stay."""
    if not schedule:
        return book
    terms = [_ScheduledTerm(book, *item, is_new=True) for item in schedule.items()]
    bands = _divided(book, (floor for term in terms for floor in term.by_score))

    def scheduled(rule: AnyRule) -> AnyRule:
        if rule.points is not None:
            return rule
        values = {term.name: term.value_for(rule) for term in terms}
        return replace(rule, terms=LoanTerms({**rule.terms, **values}))

    draft = replace(
        book,
        overrides=tuple(map(scheduled, book.overrides)),
        rules=tuple(map(scheduled, book.rules)),
        bands=tuple(map(scheduled, bands)),
        default=scheduled(book.default),
        samples=book.samples if bands == book.bands else {},
    )
    return draft if bands == book.bands else replace(draft, samples=carried_samples(book, draft))


def with_terms_carried(old: RuleBook, new: RuleBook) -> RuleBook:
    """Give terms to the rules of `new`, which new cut-offs or a step of shaping made from `old`.

    They follow the book's schedule. A term that was set by hand stays with its rule, but only for
    as long as the rule's decision does.
    """
    if not old.term_types:
        return new
    schedule = _schedule_of(old)
    old_terms = [_ScheduledTerm(old, *item, is_new=False) for item in schedule.items()]
    new_terms = [_ScheduledTerm(new, *item, is_new=False) for item in schedule.items()]
    by_hand = {rule.id: _set_by_hand(rule, old_terms) for rule in old.deciders}
    carried_ids = set()

    def carried(rule: AnyRule) -> AnyRule:
        values = {term.name: term.value_for(rule) for term in new_terms}
        if earlier := _earlier_rule(old, rule):
            carried_ids.add(earlier.id)
            values |= by_hand[earlier.id]
        return rule if rule.points is not None else replace(rule, terms=LoanTerms(values))

    floors = [floor for term in new_terms for floor in term.by_score]
    for lower, higher in itertools.pairwise(old.bands):
        if lower.decision == higher.decision and lower.terms != higher.terms:
            floors.append(higher.from_score or 0)
    bands = _divided(new, floors)
    rules, bands = tuple(map(carried, new.rules)), tuple(map(carried, bands))
    before = (*old.rules, *old.bands)
    if lost := [rule.id for rule in before if by_hand.get(rule.id) and rule.id not in carried_ids]:
        warn(f"The terms that were set by hand for {listed(lost)} were dropped. Set them again.")
    return replace(new, rules=rules, bands=bands)


def _schedule_of(book: RuleBook) -> Schedule:
    return checked_schedule(book.provenance.settings.get("terms", {}))


class _ScheduledTerm:
    """One term of a schedule, with its keys read for a book. There, a risk may be a score.

    Unless the schedule `is_new` to the book, it may name rules that have gone.
    """

    def __init__(
        self, book: RuleBook, name: str, values: Mapping[str, TermValue], *, is_new: bool
    ) -> None:
        self.name = name
        # These rules take no term by their risk, since no cut-off decides them.
        self.unranked_ids = {DEFAULT_ID, *(rule.id for rule in book.overrides)}
        self.by_id: dict[str, TermValue] = {}
        self.by_score: dict[int, TermValue] = {}
        self.by_risk: dict[float, TermValue] = {}
        self.by_decision: dict[str, TermValue] = {}
        for whom, value in values.items():
            if not self._add(book, whom, value) and is_new:
                ids = [rule.id for rule in book.deciders]
                score = "a lowest score, " if kind_of(book).has_score else ""
                raise RulekitError(
                    f'The term "{name}" is given for "{whom}", which is not a decision, {score}a '
                    f'highest risk such as "5%", or the id of a rule that decides. '
                    f"{suggestion(whom, [*DECISIONS, *ids])}"
                )

    def _add(self, book: RuleBook, whom: str, value: TermValue) -> bool:
        """File a value under its key, and tell whether the key means anything in this book."""
        has_score, risk = kind_of(book).has_score, from_percent(whom)
        ids = {fold(each) for each in (*(rule.id for rule in book.deciders), *book.retired)}
        if fold(whom) in ids:
            self.by_id[fold(whom)] = value
        elif not book.has_decisions:
            return False
        elif fold(whom) in DECISIONS:
            self.by_decision[fold(whom)] = value
        elif has_score and _WHOLE_NUMBER.fullmatch(whom):
            self.by_score[int(whom)] = value
        elif isinstance(risk, str) or not 0 < risk <= 1:
            return False
        elif has_score and risk < 1:
            self.by_score[lowest_score_within(risk, scale_of(book))] = value
        else:
            self.by_risk[round(risk, 12)] = value  # 5.6 / 100 is a hair under 0.056
        return True

    def value_for(self, rule: Rule) -> TermValue | None:
        if fold(rule.id) in self.by_id:
            return self.by_id[fold(rule.id)]
        risk = None if rule.id in self.unranked_ids else rule.risk
        if isinstance(rule, Band):
            floor, risk = rule.from_score, 1
            if floor is not None and (reached := [s for s in self.by_score if s <= floor]):
                return self.by_score[max(reached)]
        if risk is not None and (within := [most for most in self.by_risk if risk <= most]):
            return self.by_risk[min(within)]
        return self.by_decision.get(rule.decision or "")


def _set_by_hand(rule: Rule, scheduled: Iterable[_ScheduledTerm]) -> dict[str, TermValue | None]:
    """Give the rule's terms that differ from the schedule's. None is one that was cleared."""
    expected = LoanTerms({term.name: term.value_for(rule) for term in scheduled})
    actual = {name: rule.terms.get(name) for name in (*rule.terms, *expected)}
    return {name: value for name, value in actual.items() if value != expected.get(name)}


def _earlier_rule(old: RuleBook, rule: Rule) -> Rule | None:
    """Find the rule of `old` that this one goes on from, if that had the same decision."""
    if not isinstance(rule, Band):
        same = (each for each in old.deciders if each.id == rule.id)
        return next((each for each in same if each.decision == rule.decision), None)
    bands = [band for band in old.bands if band.decision == rule.decision]
    reached = [band for band in bands if _floor(band) <= _floor(rule)]
    return reached[-1] if reached else next(iter(bands), None)


def _floor(band: Band) -> float:
    return float("-inf") if band.from_score is None else band.from_score


def _divided(book: RuleBook, floors: Iterable[int]) -> tuple[Band, ...]:
    """Divide the bands at these scores. The upper part of a band is a copy with a new id."""
    taken = {fold(each) for each in (*(rule.id for rule in book.all_rules), *book.retired)}
    unused_ids = (f"B{number}" for number in itertools.count(1) if f"b{number}" not in taken)
    bands = list(book.bands)
    for floor in sorted(set(floors) - {band.from_score for band in bands}):
        below = [band for band in bands if _floor(band) < floor]
        bands.insert(len(below), replace(below[-1], id=next(unused_ids), from_score=floor))
    return tuple(bands)
