"""Written rules are opened for editing here, and tried on a table of applicants.

An edit changes a rule's text, which is then read again. So the search, the finished book and the
policy file cannot disagree on what a rule means.
"""

import functools
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal, Self

import numpy as np
import pandas as pd

from rulekit._utils.language import _
from rulekit._utils.thresholds import roundness
from rulekit._utils.values import Floats, Indices, Mask, Numbers, named_columns
from rulekit.analysis.decided import read_ledger
from rulekit.errors import RulekitError, RulekitWarning
from rulekit.induction.features import find_round_edges
from rulekit.induction.retuning import (
    PASSES,
    Dial,
    Editable,
    Form,
    Policy,
    decisions_of,
    first_answers,
    replaced,
)
from rulekit.learning.customers import customers_in
from rulekit.learning.preparing import Prepared
from rulekit.learning.settings import Settings
from rulekit.learning.written_rules import policy_rules
from rulekit.model.counts import ratio
from rulekit.model.limits import APPROVE, REFER, Loans, segment_columns
from rulekit.rules import Rule
from rulekit.scoring.matching import Matcher, matcher_for
from rulekit.settings import WrittenRule
from rulekit.text.parser import ConditionParser, Threshold
from rulekit.text.tokens import Source
from rulekit.text.wording import decision_word
from rulekit.text.written import constant_text

_N_RANGES = 100  # into which a column is cut, to find the values that a threshold may take
_CACHED_CELLS = 20_000_000  # of a rule's answers
_NUMBER_IN_WORDS = re.compile(r"\d[\d,]*(?:\.\d+)?")
FEWEST_TO_LOOSEN = 20  # loans with an outcome, among those that a rule stops
_OPEN_MARGIN = 1.25  # on the share of approvals that lack an outcome, as open loans do


class RuleReader:
    """Reads rules on the columns that were `prepared` for a policy."""

    def __init__(self, prepared: Prepared) -> None:
        self._prepared, self.schema = prepared, prepared.schema
        self.read = functools.lru_cache(4096)(self._read)

    def _read(self, written: WrittenRule) -> tuple[Rule, list[Threshold]]:
        columns = {column.name: column for column in self.schema.all_columns}
        parser = ConditionParser(columns, columns.__getitem__, self._prepared.evident_codes)
        parser.columns |= columns
        with warnings.catch_warnings(action="ignore", category=RulekitWarning):  # given already
            [rule] = policy_rules([written], parser, self.schema.target)
        return rule, sorted(parser.thresholds, key=lambda each: each.span)

    def matcher(self, table: pd.DataFrame) -> Matcher:
        conditions = (each for rule in self._prepared.policy for each in rule.all_conditions)
        return matcher_for(conditions, self.schema, table)

    def answers(self, written: WrittenRule, matcher: Matcher) -> Indices:
        """Give the rule's decision where it is true, a referral where unknown, and else PASSES."""
        rule, _thresholds = self.read(written)
        is_true = matcher.where_true(rule, self.schema)
        is_open = matcher.where_not_false(rule, self.schema)
        if_true, if_unknown = np.array([rule.severity, REFER], np.int8) - PASSES
        return np.asarray(PASSES + is_true * if_true + (is_open & ~is_true) * if_unknown)


@dataclass(frozen=True)
class Draft:
    """A rule with the `values`, in rising order, that each of its `thresholds` may take."""

    rule: WrittenRule
    thresholds: tuple[Threshold, ...]
    values: tuple[tuple[float, ...], ...]
    is_new: bool = False
    is_optional: bool = True

    @classmethod
    def of(cls, rule: WrittenRule, reader: RuleReader, matcher: Matcher, is_new: bool) -> Self:
        _rule, thresholds = reader.read(rule)
        values = [
            _values_of(each, thresholds, reader, _numbers(matcher, each)) for each in thresholds
        ]
        return cls(rule, tuple(thresholds), tuple(values), is_new)

    @property
    def written(self) -> tuple[int, ...]:
        pairs = zip(self.values, self.thresholds, strict=True)
        return tuple(values.index(threshold.value) for values, threshold in pairs)

    def with_fixed(self, columns: Sequence[str]) -> Self:
        """Keep the thresholds on these columns where they are."""
        pairs = zip(self.values, self.thresholds, strict=True)
        kept = ((each.value,) if each.column in columns else values for values, each in pairs)
        return replace(self, values=tuple(kept))

    def locked(self) -> Self:
        fixed = self.with_fixed([each.column for each in self.thresholds])
        return replace(fixed, is_optional=False)

    def only_tightened(self) -> Self:
        """Allow no edit that could approve someone whom the policy stops today."""
        kept = [
            tuple(value for value in values if value == each.value or self._tightens(each, value))
            for values, each in zip(self.values, self.thresholds, strict=True)
        ]
        may_go = self.is_optional and self.rule.decision == "approve"
        return replace(self, values=tuple(kept), is_optional=may_go)

    def _tightens(self, threshold: Threshold, value: float) -> bool:
        widens = (value > threshold.value) == threshold.symbol.startswith("<")
        return (widens != threshold.is_negated) != (self.rule.decision == "approve")

    def at(self, form: tuple[int, ...]) -> WrittenRule:
        """Give the rule with its thresholds moved. The rest of it stays as it was typed."""
        if form == self.written:
            return self.rule
        text = self._text
        for dial in reversed(range(len(form))):
            start, end = self.thresholds[dial].span
            text = text[:start] + self._typed(dial, form[dial]) + text[end:]
        return replace(self.rule, when=text)

    @functools.cached_property
    def _text(self) -> str:
        return Source(self.rule.when, self.rule.place).text

    def _typed(self, dial: int, position: int) -> str:
        threshold, value = self.thresholds[dial], self.values[dial][position]
        typed = self._text[slice(*threshold.span)]
        if value == threshold.value:
            return typed
        if threshold.levels:
            return constant_text(threshold.levels[int(value)])
        scale, sign = (2, "%") if typed.endswith("%") else (0, "")
        return f"{Decimal(repr(value)).scaleb(scale).normalize():f}{sign}"

    def on(self, reader: RuleReader, matcher: Matcher) -> Editable:
        """Give the rule as the search sees it, on the rows of `matcher`."""

        @functools.lru_cache(max(_CACHED_CELLS // max(matcher.n_rows, 1), 8))
        def answers(form: tuple[int, ...]) -> Indices:
            return reader.answers(self.at(form), matcher)

        dials = []
        for values, each in zip(self.values, self.thresholds, strict=True):
            side: Literal["left", "right"] = "left" if each.symbol in ("<=", ">") else "right"
            turns = np.searchsorted(values, _numbers(matcher, each), side)
            dials.append(Dial(turns.astype(np.int32), len(values)))
        return Editable(answers, dials, self.written, self.is_new, self.is_optional)

    def edits(self, form: Form) -> Iterator[tuple[Form, str]]:
        """Yield each edit that leads to `form`: the rule's form with it alone, and its words."""
        if form is None:
            if not self.is_new:
                yield None, _("Drop the rule: {when}", when=self.rule.when)
        elif self.is_new:
            decision = decision_word(self.rule.decision)
            yield form, _("Add: {decision} if {when}", decision=decision, when=self.at(form).when)
        else:
            for dial, (was, now) in enumerate(zip(self.written, form, strict=True)):
                if was != now:
                    alone, each = replaced(self.written, dial, now), self.thresholds[dial]
                    words = _("Loosen from {old} to {new}: {when}")
                    if self._tightens(each, self.values[dial][now]):
                        words = _("Tighten from {old} to {new}: {when}")
                    old, new = self._typed(dial, was), self._typed(dial, now)
                    yield alone, words.format(old=old, new=new, when=self.at(alone).when)

    def has_stale_reason(self, form: Form) -> bool:
        """Tell whether the written reason quotes a threshold that has moved."""
        numbers = _NUMBER_IN_WORDS.findall(self.rule.reason)
        quoted = [float(each.replace(",", "")) for each in numbers]
        moved = zip(self.thresholds, self.written, form or self.written, strict=True)
        old = [each for each, was, now in moved if was != now]
        levels = (re.escape(each.levels[int(each.value)]) for each in old if each.levels)
        if any(re.search(rf"(?<!\w){level}(?!\w)", self.rule.reason) for level in levels):
            return True
        # 0.35 may be quoted as 35%, and 20,000 as 20k.
        spellings = np.outer([abs(each.value) for each in old if not each.levels], [1, 100, 0.001])
        return bool(np.isclose(spellings.reshape(-1, 1), quoted, atol=0).any())


def _numbers(matcher: Matcher, threshold: Threshold) -> Floats:
    cells = matcher.cells[threshold.column]
    if isinstance(cells, Numbers):
        return cells.values
    ranks = pd.Index(threshold.levels).get_indexer(pd.Index(cells.spellings))
    return np.asarray(np.append(ranks, -1)[cells.codes], float)


def _values_of(
    threshold: Threshold, others: Sequence[Threshold], reader: RuleReader, numbers: Floats
) -> tuple[float, ...]:
    """List the round numbers, and any as round as the present one, among those that loans have."""
    column, present = reader.schema[threshold.column], threshold.value
    values = tuple(map(float, range(len(threshold.levels)))) or column.cuts
    if values is None:
        edges, is_round = find_round_edges(numbers, None, _N_RANGES, column.special)
        is_as_round = [roundness(edge) >= roundness(present) for edge in edges]
        values = tuple(edges[is_round | np.array(is_as_round, bool)].tolist())
    # The two ends of a range each keep to their own half, so that they never cross.
    for other in others:
        if other.column == column.name and other.symbol[0] != threshold.symbol[0]:
            middle = (present + other.value) / 2
            side = np.sign(present - middle) or (1 if threshold.symbol[0] == "<" else -1)
            values = tuple(value for value in values if side * (value - middle) > 0)
    return tuple(sorted({*values, present}))


class Applicants:
    """Past loans, and after the first `n_past` rows any rejects.

    `assumed_chances` gives rejects' chances of bad. With it, `loans` has outcomes for the rows
    that have none because today's policy stops them, and `is_assumed` marks those.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        n_past: int,
        reader: RuleReader,
        settings: Settings,
        assumed_chances: Callable[[pd.DataFrame], Floats] | None,
    ) -> None:
        self.table = table
        self.read_by(reader)
        self.ledger = read_ledger(reader.schema, table)
        self.customers = customers_in(named_columns(table), settings.group_column)
        self.stops = [reader.answers(rule, self.matcher) for rule in settings.policy]
        self.today = first_answers(self.stops, len(table))
        self.loans = loans = Loans.of(self.ledger, table, segment_columns(settings))
        booked = (self.today == APPROVE) & (np.arange(len(table)) < n_past)
        self._known_share = ratio(loans.known @ booked, loans.weights @ booked) or 1.0
        self.is_assumed: Mask = np.zeros(len(table), bool)
        if assumed_chances:
            self._assume(assumed_chances)
        lacking = self.ledger.lacks_amount
        if (settings.payoff or settings.min_lent) and lacking is not None and lacking.any():
            raise RulekitError(
                f'"{settings.exposure}" has no amount in {lacking.sum():,} rows. Profit and '
                "`min_lent=` need one for every applicant."
            )

    def read_by(self, reader: RuleReader) -> None:
        """Read the columns that the rules of this `reader` test."""
        self.reader, self.matcher = reader, reader.matcher(self.table)

    def _assume(self, chances_of: Callable[[pd.DataFrame], Floats]) -> None:
        self.is_assumed = (self.ledger.outcomes < 0) & (self.today != APPROVE)
        if self.is_assumed.any():
            # Open loans are in no bad rate, so as large a share of the rejects is not.
            known = self.loans.weights * self.is_assumed * np.nan_to_num(self._known_share, nan=1)
            chances = np.zeros(len(known))
            chances[self.is_assumed] = chances_of(self.table[self.is_assumed])
            bads = self.loans.bads + known * chances
            self.loans = replace(self.loans, known=self.loans.known + known, bads=bads)

    @functools.cached_property
    def holds_only_booked(self) -> bool:
        lacks_rejects = bool(self.stops) and self.loans.lack_rejects(self.today)
        return lacks_rejects and not self.is_assumed.any()

    def may_loosen(self, position: int) -> bool:
        """Tell whether outcomes show what looser terms for one of today's rules would let in."""
        answers = self.stops[position]
        if (answers == APPROVE).any():  # it would let in those whom the later rules stop
            return all(map(self.may_loosen, range(position + 1, len(self.stops))))
        known = self.loans.known if self.reader.schema.weights_are_counts else self.loans.known > 0
        n_known = known[answers != PASSES].sum()
        return bool(n_known >= FEWEST_TO_LOOSEN) and not self.holds_only_booked

    def blind_approvals(self) -> Floats:
        """Give values whose sum over the approvals is above 0 if the new ones lack outcomes."""
        loans, open_odds = self.loans, np.nan_to_num(1 / self._known_share - 1)
        unknown = loans.weights - loans.known
        return np.where(self.today == APPROVE, 0, unknown - _OPEN_MARGIN * open_odds * loans.known)

    def editable(self, drafts: Sequence[Draft], rows: Indices | None = None) -> list[Editable]:
        matcher = self.matcher if rows is None else self.matcher.take(rows)
        return [draft.on(self.reader, matcher) for draft in drafts]

    def decisions(self, rules: Sequence[Editable], policy: Policy) -> Indices:
        return decisions_of(rules, policy, len(self.table))

    def totals(self, decisions: Indices) -> dict[str, float]:
        """Add up the approvals, with the bads that are only assumed apart."""
        loans, is_approved = self.loans, decisions == APPROVE
        seen = is_approved & ~self.is_assumed
        totals = {
            "approvals": loans.weights @ is_approved,
            "referrals": loans.weights @ (decisions == REFER),
            "bads": loans.bads @ seen,
        }
        if self.is_assumed.any():
            totals["assumed_bads"] = loans.bads @ (is_approved & self.is_assumed)
        if loans.lent is not None:
            totals["exposure"] = loans.lent @ is_approved
            totals["bad_exposure"] = loans.lent @ (is_approved & (self.ledger.outcomes == 1))
        return totals

    def rates(self, decisions: Indices) -> dict[str, float]:
        loans, is_approved = self.loans, decisions == APPROVE
        return {
            "approval_rate": loans.share(decisions, APPROVE),
            "bad_rate": ratio(loans.bads @ is_approved, loans.known @ is_approved),
        }
