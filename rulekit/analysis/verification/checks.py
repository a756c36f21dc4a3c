"""What can be proved of a book from its conditions, each fault with an applicant who shows it."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from rulekit._utils.formatting import listed, number
from rulekit._utils.language import _
from rulekit.learning.monotonic import Breach, breaches
from rulekit.model.kinds import kind_of
from rulekit.model.regions import Region, Space, Value, meet
from rulekit.rules import Rule, RuleBook
from rulekit.text.reasons import is_vague

Problem = Literal["gap", "overlap", "unreachable", "monotone", "contradiction", "no_reason"]

_MOST_OF_A_KIND = 25


@dataclass(frozen=True)
class Finding:
    problem: Problem
    rules: tuple[str, ...]
    message: str
    example: dict[str, Value] | None


def check(book: RuleBook) -> pd.DataFrame:
    """Gaps, overlaps, unreachable rules, broken monotone constraints and declines without a reason.

    One row for each, of at most 25 of a kind: `problem`, `rules`, `message`, and an `example`
    applicant as a dict. An empty table means that the book has none.
    """
    rows = [(each.problem, each.rules, each.message, each.example) for each in findings(book)]
    return pd.DataFrame(rows, columns=["problem", "rules", "message", "example"])


def findings(book: RuleBook) -> list[Finding]:
    prover = _Prover(book)
    kinds = (
        prover.gaps,
        prover.overlaps,
        prover.unreachable,
        prover.monotony,
        prover.contradictions,
        prover.unexplained,
    )
    return [each for kind in kinds for each in itertools.islice(kind(), _MOST_OF_A_KIND)]


def applicant_words(example: dict[str, Value]) -> str:
    return ", ".join(f"{name} = {_value_words(value)}" for name, value in example.items())


def _value_words(value: Value) -> str:
    return _("blank") if value is None else value if isinstance(value, str) else number(value)


class _Prover:
    def __init__(self, book: RuleBook) -> None:
        self._book = book
        self._rules = (*book.overrides, *book.rules)
        self._space = space = Space(book.schema, (c for r in self._rules for c in r.conditions))
        self._true = {rule.id: space.region(rule.conditions) for rule in self._rules}
        self._open = {rule.id: space.open_region(rule.conditions) for rule in self._rules}

    def gaps(self) -> Iterator[Finding]:
        if not kind_of(self._book).has_score:
            for gap in self._space.outside(self._space.known, list(self._true.values())):
                message = _("No rule covers some applicants, who go to the default rule.")
                yield Finding("gap", (), message, self._space.example(gap))

    def overlaps(self) -> Iterator[Finding]:
        for ids in kind_of(self._book).overlaps(self._book):
            message = _("{rules} overlap, so the book cannot be used to score.", rules=listed(ids))
            shared = meet(self._true[ids[0]], self._true[ids[1]])
            yield Finding("overlap", ids, message, self._example(shared))

    def unreachable(self) -> Iterator[Finding]:
        for rule in self._rules:
            region = self._true[rule.id]
            if not all(region):
                message = _(
                    "{rule} can never apply: its conditions contradict each other.", rule=rule.id
                )
                yield Finding("unreachable", (rule.id,), message, None)
            elif self._reached(rule) is None:
                takers = [r.id for r in self._before(rule) if all(meet(region, self._open[r.id]))]
                message = _(
                    "{rule} is never reached: all of its applicants stop at {earlier}.",
                    rule=rule.id,
                    earlier=listed(takers),
                )
                yield Finding("unreachable", (rule.id, *takers), message, self._example(region))

    def monotony(self) -> Iterator[Finding]:
        for breach in breaches(self._book, self._space):
            example = self._example(breach.region)
            example[breach.column.name] = breach.better
            yield Finding("monotone", breach.rules, _breach_words(breach), example)

    def contradictions(self) -> Iterator[Finding]:
        """A points rule that only ever gives back what a wider one does."""
        if not kind_of(self._book).has_score:
            return
        for inner, outer in itertools.permutations(self._book.rules, 2):
            region = self._true[inner.id]
            opposed = (inner.points or 0) * (outer.points or 0) < 0
            if opposed and all(region) and meet(region, self._true[outer.id]) == region:
                message = _(
                    "{inner} applies only where {outer} does, and its points go the other way.",
                    inner=inner.id,
                    outer=outer.id,
                )
                yield Finding("contradiction", (inner.id, outer.id), message, self._example(region))

    def unexplained(self) -> Iterator[Finding]:
        for rule in self._book.all_rules:
            is_adverse = rule.decision == "decline" or (rule.points or 0) < 0
            if is_adverse and (not rule.reason.strip() or is_vague(rule.reason)):
                region = self._reached(rule) if rule.id in self._true else None
                example = None if region is None else self._example(region)
                message = _(
                    "{rule} counts against applicants and gives no specific reason.", rule=rule.id
                )
                yield Finding("no_reason", (rule.id,), message, example)

    def _before(self, rule: Rule) -> Sequence[Rule]:
        ordered_rules = kind_of(self._book).ordered_rules(self._book)
        if rule in ordered_rules:
            return ordered_rules[: ordered_rules.index(rule)]
        return self._book.overrides

    def _reached(self, rule: Rule) -> Region | None:
        earlier = [self._open[each.id] for each in self._before(rule)]
        return next(self._space.outside(self._true[rule.id], earlier), None)

    def _example(self, region: Region) -> dict[str, Value]:
        return self._space.example(region)


def _breach_words(breach: Breach) -> str:
    values = {
        "column": breach.column.title,
        "better": _value_words(breach.better),
        "worse": _value_words(breach.worse),
        "rules": listed(breach.rules),
    }
    return _(
        "{column} = {better} fares worse than {worse}, all else equal, against its monotone "
        "constraint ({rules}).",
        **values,
    )
