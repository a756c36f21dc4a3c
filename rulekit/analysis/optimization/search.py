"""This module chooses the edits: the fewest that best serve the aim within the limits.

For each number of changes, `Retuner` finds the best policy. One is preferred to a simpler one only
if the real outcomes of those who swap show a gain beyond chance.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np

from rulekit._utils.progress import track
from rulekit._utils.values import Floats, Indices
from rulekit.analysis.optimization.applicants import Applicants
from rulekit.analysis.optimization.drafts import Draft
from rulekit.errors import RulekitError
from rulekit.induction.retuning import (
    DISTANCE,
    N_ADDED,
    N_CHANGES,
    Merit,
    Policy,
    Retuner,
    replaced,
)
from rulekit.model.counts import ratio
from rulekit.model.limits import APPROVE, Limit, figures_of, meets, require_met
from rulekit.model.risk import Payoff

Aim = Literal["approved_bad_rate", "approval_rate", "profit"]  # as `Comparison.effect` names them

Terms = Callable[[Floats], tuple[Floats, Floats]]  # from sums, the worth and each limit's excess

_APPROVED, _KNOWN, _BADS, _PROFIT, _BLIND = range(5)  # the sums, which those of the limits follow
_LIMITS = slice(_BLIND + 1, N_CHANGES)

# An edit must gain this share of the portfolio's bad rate, of everyone, or of all gains and losses.
_EDIT_PRICE = 0.002
_RULE_PRICE = 0.0005  # where there is no policy to disturb
_STEP_PRICE = 0.02  # for each round number that a threshold moves, in prices of an edit
_PENALTY = 100  # for a broken limit, where the aim is about 1
_STIFFNESS = 20  # of the charge on the square of the excess, while a limit may be broken
_TINY = 1e-12

# A gain is beyond chance if its z squared reaches a margin, plus what the search finds in pure
# noise for each edit to a rule, and for each condition of a new rule.
_MARGIN, _NOISE_OF_EDIT, _NOISE_OF_CONDITION = 6, 2.5, 5
_Z_OVER_SIMPLER = 2


@dataclass
class Search:
    """`expected` has each row's expected bads. The search starts on the `sample` of the rows."""

    applicants: Applicants
    drafts: Sequence[Draft]
    limits: Sequence[Limit]
    aim: Aim
    payoff: Payoff | None
    expected: Floats
    sample: Indices | None
    max_changes: int
    max_added: int

    def __post_init__(self) -> None:
        self.rules = self.applicants.editable(self.drafts)
        self.today: Policy = tuple(rule.today for rule in self.rules)
        self._is_fresh = not self.applicants.stops

    def best(self) -> Policy:
        """Give the chosen policy, or raise an error that says which limits cannot be met."""
        ladder = self._ladder(self._terms)
        # The first rule to be added tends to shut out the others, so each is also tried first.
        starts = [
            replaced(self.today, at, rule.written)
            for at, rule in enumerate(self.rules)
            if rule.is_new
        ]
        if self._is_fresh:
            starts = [tuple(rule.written for rule in self.rules)]
        ladder += [self._climbed(start, self._terms, self.max_changes) for start in starts]
        ladder = self._best_by_changes(ladder, self._terms)
        if not ladder:
            return self._nearest_to_limits()
        chosen = self._simplest_proven(ladder)
        if self.sample is not None and chosen != self.today:
            n_changes = self._on_sample.sums(chosen)[N_CHANGES]
            on_all = Retuner(self.rules, self._values)
            chosen = on_all.climb(chosen, self._merit(self._terms, n_changes))
            if on_all.sums(chosen)[_BLIND] > _TINY:
                chosen = self.today
        for policy in (chosen, self.today):
            if meets(self.limits, self._figures([policy])).all():
                return policy
        return self._nearest_to_limits()

    def _nearest_to_limits(self) -> Policy:
        """Aim at each limit in turn while the others are kept, to show how far it can be met."""

        def terms(position: int, sums: Floats) -> tuple[Floats, Floats]:
            excess = sums[..., _LIMITS]
            return -_STIFFNESS * excess[..., position], np.delete(excess, position, -1)

        tried = [self.today]
        for position in range(len(self.limits)):
            tried.append(self._climbed(self.today, partial(terms, position), self.max_changes))
        try:
            return tried[int(require_met(self.limits, self._figures(tried)).argmax())]
        except RulekitError as error:
            more = (
                "`max_rules=`, or a looser target,"
                if self._is_fresh
                else "`max_changes=` or `max_added=`"
            )
            advice = f"That is the best that the search found. A higher {more} may reach further."
            raise RulekitError(f"{error} {advice}") from error

    def frontier(self, approval_rate: float) -> list[Policy]:
        """Give the lowest bad rate at this approval rate, for each number of changes.

        The overall limits on approvals, bads and money give way, and the others hold.
        """
        kept = [each.column or each.setting == "max_refer_rate" for each in self.limits]

        def terms(sums: Floats) -> tuple[Floats, Floats]:
            excess = (
                sums[..., _LIMITS] * np.array(kept, bool),
                approval_rate - sums[..., _APPROVED, None],
            )
            return -_bad_rate(sums) / self._portfolio, np.concatenate(excess, axis=-1)

        return [
            each for each in self._best_by_changes(self._ladder(terms), terms) if each != self.today
        ]

    def _ladder(self, terms: Terms) -> list[Policy]:
        """Give today's policy, and then the best with at most one change, two, and so on."""
        ladder = [self.today]
        for n_changes in track(range(1, self.max_changes + 1), "Trying edits"):
            ladder.append(self._climbed(ladder[-1], terms, n_changes))
            if ladder[-3:] == [ladder[-1]] * 3:  # not even a pair of edits helps
                break
        return ladder

    def _climbed(self, start: Policy, terms: Terms, n_changes: int) -> Policy:
        """Also go by way of policies that break a limit a little, as three edits at once must."""
        retuner, merit = self._on_sample, self._merit(terms, n_changes)
        detour = retuner.climb(start, self._merit(terms, n_changes, is_strict=False))
        ends = [retuner.climb(each, merit) for each in dict.fromkeys([start, detour])]
        return max(ends, key=lambda each: float(merit(retuner.sums(each))))

    def _best_by_changes(self, policies: Sequence[Policy], terms: Terms) -> list[Policy]:
        """Keep those within the limits that beat all with no more changes, from the fewest up."""
        sums, merit = self._on_sample.sums, self._merit(terms, self.max_changes)
        kept, highest = [], -_PENALTY / 2
        for policy in sorted(
            policies, key=lambda each: (sums(each)[N_CHANGES], -merit(sums(each)))
        ):
            if (worth := float(merit(sums(policy)))) > highest:
                kept.append(policy)
                highest = worth
        return kept

    def _figures(self, policies: Sequence[Policy]) -> Floats:
        decisions = (self.applicants.decisions(self.rules, each) for each in policies)
        return figures_of(self.limits, self.applicants.loans, decisions)

    @cached_property
    def _portfolio(self) -> float:
        return ratio(self.applicants.loans.bads.sum(), self.applicants.loans.known.sum())

    @cached_property
    def _stakes(self) -> Floats:
        """What each row's outcome counts for: its weight, and for profit its amount too."""
        loans = self.applicants.loans
        if self.payoff is None or loans.lent is None:
            return np.ones(len(loans.weights))
        return np.asarray(loans.lent / loans.weights.clip(_TINY))

    @cached_property
    def _values(self) -> Floats:
        """Give what each row adds to each sum under each decision. A limit is met at 0 or less."""
        applicants, loans, expected = self.applicants, self.applicants.loans, self.expected
        values = np.zeros((3, len(expected), _BLIND + 1 + len(self.limits)))
        profit = np.zeros(len(expected))
        if payoff := self.payoff:
            earned = self._stakes * (loans.known - expected) * payoff.gain
            lost = self._stakes * expected * payoff.loss
            profit = (earned - lost) / (earned + lost).sum()
        counted = [loans.weights, loans.known, expected, profit, applicants.blind_approvals()]
        values[APPROVE, :, : _BLIND + 1] = np.transpose(counted) / loans.weights.sum()
        values[APPROVE, :, _PROFIT] = profit
        for position, limit in enumerate(self.limits, _BLIND + 1):
            by_row, cap = limit.linear_form(loans)
            scale = max(np.ptp(by_row, axis=0).sum(), _TINY)
            values[..., position] = (by_row - cap / len(expected)) / scale
        return values

    @cached_property
    def _on_sample(self) -> Retuner:
        """Only what edits change is estimated from the sample, so today's sums stay exact."""
        rows, today = self.sample, self.applicants.today
        if rows is None:
            return Retuner(self.rules, self._values)
        present = self._values[today, np.arange(len(today))]
        shifts = (self._values[:, rows] - present[rows]) * len(today) / len(rows)
        return Retuner(
            self.applicants.editable(self.drafts, rows), shifts + present.sum(0) / len(rows)
        )

    def _terms(self, sums: Floats) -> tuple[Floats, Floats]:
        if self.aim == "approved_bad_rate":
            return -_bad_rate(sums) / self._portfolio, sums[..., _LIMITS]
        return sums[..., _PROFIT if self.payoff else _APPROVED], sums[..., _LIMITS]

    def _merit(self, terms: Terms, n_changes: float, is_strict: bool = True) -> Merit:
        price = _RULE_PRICE if self._is_fresh else _EDIT_PRICE

        def of(sums: Floats) -> Floats:
            worth, excess = terms(sums)
            over = (excess - _TINY).clip(0) @ np.ones(excess.shape[-1])
            penalty = (
                _PENALTY * ((over > 0) + _PENALTY * over) if is_strict else _STIFFNESS * over**2
            )
            cost = price * (sums[..., N_CHANGES] + _STEP_PRICE * sums[..., DISTANCE])
            is_allowed = (sums[..., N_CHANGES] <= n_changes) & (
                sums[..., N_ADDED] <= self.max_added
            )
            is_allowed &= (sums[..., _BLIND] <= _TINY) & (sums[..., _KNOWN] > _TINY)
            return np.where(is_allowed, worth - cost - penalty, -np.inf)

        return of

    def _simplest_proven(self, ladder: Sequence[Policy]) -> Policy:
        """Start from the fewest changes that keep the limits, and take each step that is proven."""
        chosen = simplest = ladder[0]
        for policy in ladder[1:]:
            is_proven = self._z_score(simplest, policy) >= self._z_needed(simplest, policy) and (
                self._is_fresh or self._z_score(chosen, policy) >= _Z_OVER_SIMPLER
            )
            if is_proven:
                chosen = policy
        return chosen

    def _z_needed(self, old: Policy, new: Policy) -> float:
        squared: float = _MARGIN
        for draft, was, now in zip(self.drafts, old, new, strict=True):
            if was is None and now is not None:
                rule, _thresholds = self.applicants.reader.read(draft.rule)
                squared += _NOISE_OF_CONDITION * len(rule.all_conditions)
            elif was is not None:
                squared += _NOISE_OF_EDIT * (1 if now is None else np.not_equal(was, now).sum())
        return math.sqrt(squared)

    @cached_property
    def _loan_weights(self) -> list[float]:
        """Give the usual weight of a good loan and of a bad one, which a sample may set apart."""
        ledger = self.applicants.ledger
        outcomes = (ledger.outcomes == 0, ledger.outcomes == 1)
        return [ratio(ledger.squares @ rows, ledger.weights @ rows) for rows in outcomes]

    def _z_score(self, old: Policy, new: Policy) -> float:
        """Measure the swaps' gain by their outcomes, in standard errors.

        A loan is at par if it breaks even, or has the approvals' bad rate. Where the aim is to
        approve more, the new approvals need only be better than as many picked at random.
        """
        applicants, loans = self.applicants, self.applicants.loans
        was, now = (applicants.decisions(self.rules, each) == APPROVE for each in (old, new))
        swaps = now.astype(float) - was
        if not loans.known @ np.abs(swaps):
            return 0
        if self.payoff:
            par = self.payoff.gain / (self.payoff.gain + self.payoff.loss)
        else:
            drawn_from = ~was if self.aim == "approval_rate" and loans.known @ swaps > 0 else was
            par = ratio(loans.bads @ drawn_from, loans.known @ drawn_from)
        stakes = swaps * self._stakes
        gains = stakes * (par * loans.known - loans.bads)
        rates = self._portfolio, ratio(loans.bads @ np.abs(swaps), loans.known @ np.abs(swaps))
        good, bad = self._loan_weights
        by_weight = max(p * (1 - p) * (p * good + (1 - p) * bad) for p in rates)
        variance = by_weight * (stakes**2 @ loans.known)
        if applicants.customers is not None and not applicants.reader.schema.weights_are_counts:
            variance = max(variance, (np.bincount(applicants.customers, gains) ** 2).sum())
        return float(gains.sum() / math.sqrt(variance)) if variance else 0


def _bad_rate(sums: Floats) -> Floats:
    return np.asarray(sums[..., _BADS] / sums[..., _KNOWN].clip(_TINY))
