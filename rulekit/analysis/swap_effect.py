"""This module measures what a swap set does to the approvals as a whole, with 95% intervals.

Both policies decide the same loans, so most of the noise in their figures is shared, and cancels.
Every change is therefore worked out from one table, of four groups by (no outcome, good, bad).
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, Indices
from rulekit.analysis.evaluation.rejects import with_odds_times
from rulekit.model.counts import Z95, effective_size, ratio
from rulekit.model.risk import Payoff
from rulekit.model.tally import Ledger

NEITHER, SWAP_IN, SWAP_OUT, BOTH = range(4)  # by which policies approve a loan
_IN_OLD, _IN_NEW = np.array([[0], [0], [1], [1]]), np.array([[0], [1], [0], [1]])
_EVERY, _KNOWN, _BAD = np.array([1, 1, 1]), np.array([0, 1, 1]), np.array([0, 0, 1])
# A few swaps that all went well prove little, so the noise is that of one more good and bad loan.
_IMAGINED_LOANS = 1
_WIDEST_LOG_ODDS = 30
_FIGURES = ["old", "new", "change", "low", "high"]


@dataclass(frozen=True)
class Swapped:
    """Loans, and the group of each. `loss_share` is what a bad loan loses, if none is recorded."""

    ledger: Ledger
    groups: Indices
    payoff: Payoff | None
    loss_share: float

    def effect(self) -> pd.DataFrame:
        """Give each measure's old and new figure, and the change with its interval."""
        sums, weights = self.ledger.sums, self.ledger.weights
        rows = {
            "approval_rate": self._total(weights / weights.sum(), _EVERY),
            "approved_bad_rate": self._bad_rate(),
        }
        has_outcomes = (self.ledger.outcomes >= 0).any()
        if "amounts" in sums:
            rows["exposure"] = self._total(sums["amounts"], _EVERY)
            if has_outcomes:
                lost = sums.get("losses", sums["amounts"] * self.loss_share)
                rows["expected_loss"] = self._total(lost, _BAD)
        if self.payoff and has_outcomes:
            earned = np.array([0, self.payoff.gain, -self.payoff.loss])
            rows["profit"] = self._total(sums.get("amounts", weights), earned)
        return pd.DataFrame.from_dict(rows, orient="index", columns=_FIGURES)

    def assuming(
        self, rows: Indices, chances: Floats, scale: float = 1, rests_on: float = math.inf
    ) -> Self:
        """Give these rows outcomes: each becomes part good and part bad, and weighs `scale`.

        The chances were estimated from about `rests_on` loans, whose noise is added to their own.
        """
        every = np.concatenate([np.arange(len(self.groups)), rows])
        ledger, as_bad = self.ledger.take(every), slice(len(self.groups), None)
        ledger.outcomes[rows], ledger.outcomes[as_bad] = 0, 1
        parts = np.ones(len(every))
        parts[rows], parts[as_bad] = scale * (1 - chances), scale * chances
        sums = {**ledger.sums, "weights": ledger.weights, "squares": self.ledger.squares[every]}
        size = effective_size(self.ledger.weights[rows].sum(), self.ledger.squares[rows].sum())
        noise = np.where(np.isin(every, rows), scale * (1 + size / rests_on), 1)
        sums["squares"] = sums["squares"] * noise
        if "losses" in sums:
            sums["losses"][as_bad] = sums["amounts"][as_bad] * self.loss_share
        ledger = replace(ledger, sums={name: each * parts for name, each in sums.items()})
        return replace(self, ledger=ledger, groups=self.groups[every])

    def break_even(self, rows: Indices, risks: Floats, scale: float) -> float:
        """Give the multiple of these rows' odds at which the change stops paying.

        It is 0 if the change does not pay though all are good, and infinite if it pays though all
        are bad. Between the two, the change is linear in the share of them that goes bad.
        """
        from scipy.optimize import brentq

        measure, sign = ("profit", 1) if self.payoff else ("approved_bad_rate", -1)
        best, worst = (
            sign * self.assuming(rows, np.full(len(rows), bad), scale).effect()["change"][measure]
            for bad in (0.0, 1.0)
        )
        if not best > 0 > worst:
            return math.nan if math.isnan(best) else math.inf if best > 0 else 0.0
        sizes = self.ledger.weights
        if self.payoff:
            sizes = self.ledger.sums.get("amounts", sizes)

        def excess(log_odds: float) -> float:
            chances = with_odds_times(risks, math.exp(log_odds))
            return float(np.average(chances, weights=sizes[rows]) - best / (best - worst))

        return math.exp(brentq(excess, -_WIDEST_LOG_ODDS, _WIDEST_LOG_ODDS))

    def _tables(self, sizes: Floats) -> tuple[Floats, Floats]:
        """Add up the rows' weighted `sizes`, and their squares, by group and outcome."""
        weights = self.ledger.weights
        each = np.divide(sizes, weights, out=np.zeros(len(sizes)), where=weights > 0)
        cells = self.groups * 3 + self.ledger.outcomes + 1
        mass = np.bincount(cells, sizes, 12).reshape(4, 3).astype(float)
        squares = np.bincount(cells, self.ledger.squares * each**2, 12).reshape(4, 3).astype(float)
        loans = self.ledger.count_each(self.groups, 4)
        for group in (SWAP_IN, SWAP_OUT):
            if n_known := sum(loans[group].rows[1:]):
                squares[group, 1:] += _IMAGINED_LOANS * squares[group, 1:].sum() / n_known
        return mass, squares

    def _total(self, sizes: Floats, worth: Floats) -> list[float]:
        """Compare a total over the approvals, to which each outcome adds its `worth` by size."""
        mass, squares = self._tables(sizes)
        old, new = ((mass * worth * approves).sum() for approves in (_IN_OLD, _IN_NEW))
        n_loans = effective_size(self.ledger.weights.sum(), self.ledger.squares.sum())
        variance = (squares * (worth * (_IN_NEW - _IN_OLD)) ** 2).sum() - (new - old) ** 2 / n_loans
        return _with_interval(old, new, variance)

    def _bad_rate(self) -> list[float]:
        """The variance is the delta method's: the sum of each loan's squared pull on the change."""
        mass, squares = self._tables(self.ledger.weights)
        rates, pulls = [], []
        for approves in (_IN_OLD, _IN_NEW):
            known = (mass * approves * _KNOWN).sum()
            rates.append(ratio((mass * approves * _BAD).sum(), known))
            pulls.append(approves * _KNOWN * (_BAD - rates[-1]) * ratio(1, known))
        return _with_interval(rates[0], rates[1], (squares * (pulls[1] - pulls[0]) ** 2).sum())


def _with_interval(old: float, new: float, variance: float) -> list[float]:
    margin = Z95 * math.sqrt(max(variance, 0))
    return [old, new, new - old, new - old - margin, new - old + margin]
