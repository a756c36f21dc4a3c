"""Lists the ways in which a scorecard may bin one column, each with one more cut than it has."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rulekit._utils.values import Floats, Indices
from rulekit.induction.features import BLANK, Feature
from rulekit.model.counts import woe_and_iv

NO_BIN = -1  # for blanks that were too few to learn from
_PRIOR_ROWS = 20  # of the portfolio's bad rate, which keep a rare level from the ends of the order


@dataclass(frozen=True)
class Binning:
    """The bins of one column: its ranges or groups of levels, its special codes, then blanks.

    A cut is the number of the column's ordinary codes that come before it. `bin_of_code` has an
    entry for each code of the feature, and `woe` has one for each bin.
    """

    cuts: tuple[int, ...]
    bin_of_code: Indices
    woe: Floats
    iv: float

    @property
    def n_bins(self) -> int:
        return len(self.woe)

    @property
    def woe_of_code(self) -> Floats:
        return np.where(self.bin_of_code == NO_BIN, 0.0, self.woe[self.bin_of_code])


class ColumnBinner:
    """Bins one feature, whose `counts` of goods and bads have shape (2, codes).

    A range or a group of levels needs `min_weight`, and a special code needs `min_code_weight` to
    be a bin of its own. Where a column has too few of either, they join its riskiest bin.
    """

    def __init__(
        self, feature: Feature, counts: Floats, min_weight: float, min_code_weight: float
    ) -> None:
        self.feature = feature
        self._counts = counts
        self._totals = counts.sum(1)
        self._min_weight = min_weight
        self._order = self._ordinary_codes_in_order()
        weights = counts.sum(0)
        special = range(BLANK + 1, feature.first_bin)
        self._rare_codes = [code for code in special if weights[code] < min_code_weight]
        self._own_bins = [code for code in special if code not in self._rare_codes]
        if feature.places_blanks:
            self._own_bins.append(BLANK)
        if weights[self._order].sum() < min_weight:
            self._rare_codes += self._order.tolist()
            self._order = self._order[:0]

    def refinements(self, present: Binning | None) -> Iterator[Binning]:
        """Yield each acceptable binning with one more cut. A column not yet in use needs no cut."""
        cuts = present.cuts if present else ()
        options = [tuple(sorted((*cuts, cut))) for cut in self._possible_cuts(cuts)]
        if present is None and self._own_bins:
            options.append(())
        for option in options:
            binning = self._binning(option)
            if binning and self._has_plain_trend(binning.woe[: len(option) + 1]):
                yield binning

    def _possible_cuts(self, taken: tuple[int, ...]) -> list[int]:
        return [cut for cut in range(1, len(self._order)) if cut not in taken]

    def _ordinary_codes_in_order(self) -> Indices:
        """Levels with no order of their own go from the riskiest down, after any with no rows."""
        codes = np.arange(self.feature.first_bin, self.feature.n_codes)
        if self.feature.kind != "levels":
            return codes
        bads, weights = self._counts[1, codes], self._counts[:, codes].sum(0)
        portfolio_rate = self._totals[1] / self._totals.sum()
        rates = (bads + _PRIOR_ROWS * portfolio_rate) / (weights + _PRIOR_ROWS)
        return codes[np.argsort(-np.where(weights > 0, rates, 1), kind="stable")]

    def _binning(self, cuts: tuple[int, ...]) -> Binning | None:
        """Make the bins for these cuts, or give None if one would be too small."""
        n_ranges = len(cuts) + 1 if len(self._order) else 0
        bin_of_code = np.full(self.feature.n_codes, NO_BIN)
        bin_of_code[self._order] = np.searchsorted(cuts, np.arange(len(self._order)), "right")
        bin_of_code[self._own_bins] = n_ranges + np.arange(len(self._own_bins))
        counts = self._counts_by_bin(bin_of_code)
        if (counts[:, :n_ranges].sum(0) < self._min_weight).any():
            return None
        woe, iv = self._woe_and_iv(counts)
        if self._rare_codes:
            # Too little is known of these to give them points, so they join the riskiest bin.
            bin_of_code[self._rare_codes] = woe.argmin()
            woe, iv = self._woe_and_iv(self._counts_by_bin(bin_of_code))
        return Binning(cuts, bin_of_code, woe, float(iv.sum()))

    def _woe_and_iv(self, counts: Floats) -> tuple[Floats, Floats]:
        return woe_and_iv(counts, self._totals, n_rows=len(self.feature.codes))

    def _counts_by_bin(self, bin_of_code: Indices) -> Floats:
        is_placed = bin_of_code != NO_BIN
        return np.array(
            [np.bincount(bin_of_code[is_placed], row[is_placed]) for row in self._counts]
        )

    def _has_plain_trend(self, woe: Floats) -> bool:
        """Risk must follow any monotone constraint. With none, it may turn once, as in a U."""
        directions = np.sign(np.diff(woe))
        if not directions.all():
            return False
        if self.feature.monotone:
            return bool((directions == -self.feature.monotone).all())
        n_turns = np.count_nonzero(np.diff(directions))
        return bool(n_turns <= (0 if self.feature.kind == "levels" else 1))
