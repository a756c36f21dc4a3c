"""Two books, each of which decided one arm of the applicants, are compared here."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from rulekit.analysis.monitoring.portfolio import counts_of
from rulekit.analysis.monitoring.significance import chance_of_spread, is_significant
from rulekit.errors import RulekitError
from rulekit.model.counts import effective_size, ratio
from rulekit.model.risk import Payoff
from rulekit.scoring.rule_book import RuleBook

CHAMPION, CHALLENGER = ARMS = ("champion", "challenger")
ERROR_RATE = 0.05  # the chance that a verdict is ever false
NEGLIGIBLE = 0.05  # a difference within this share of the champion's figure is no gain or loss
MOST_GROWTH = 100  # the loans needed are sought up to this multiple of today's
_FEWEST_LOANS = 30  # in each arm, since the intervals rest on the normal approximation
_SWAP_ERRORS = 4  # standard errors by which the books, if swapped, must explain the loans better
_PRIOR_SIZE = 200  # the intervals are at their best at about 3,500 loans in each of two equal arms


class Challenge(NamedTuple):
    """The challenger against the champion. Money is per applicant."""

    arms: pd.DataFrame  # the applicants, booked loans and outcomes of each
    effect: pd.DataFrame  # each measure in both, and its `change`, from `low` to `high`
    verdict: str  # better, worse, trade-off, same, open, or unlike if the arms are not alike
    loans_needed: float  # further outcomes for an open verdict, if today's differences hold


class Mean(NamedTuple):
    """A mean over loans, with the `variance` of one loan and the effective `size` of the sample."""

    value: float
    variance: float
    size: float


def challenge(arms: list[pd.DataFrame], by_book: list[pd.DataFrame], book: RuleBook) -> Challenge:
    """Compare the `arms`, each under its own book. `by_book` has both arms under each book."""
    lent = [each[(each["decision"] == "decline") & (each["so_far"] >= 0)] for each in by_book]
    n_lent = np.array([1 + arm["rows"] @ (arm["so_far"] >= 0) for arm in arms])
    shares = [[each["rows"] @ (each["arm"] == arm) for arm in ARMS] for each in lent] / n_lent
    excess = shares.trace() - shares[::-1].trace()  # a book's declines are rarer in its own arm
    if excess > _SWAP_ERRORS * math.sqrt(((shares + 1 / n_lent) / n_lent).sum()):
        raise RulekitError("Each arm's loans fit the other arm's book. Check `challenger_label=`.")
    both, lacks_amounts = by_book[0], book.schema.exposure and "amounts" not in by_book[0]
    payoff = None if lacks_amounts else book.payoff  # whose gain and loss are shares of amounts
    sums = both.groupby("arm")[["weights", "squares"]].transform("sum")
    sizes = both["weights"] * sums["weights"] / sums["squares"]  # effective numbers of loans
    spreads = [sizes.groupby([both["arm"], both[name]]).sum() for name in ("rule", "order")]
    chances = [chance_of_spread(*each.unstack().reindex(ARMS).fillna(0).values) for each in spreads]
    booked = [counts_of(arm[arm["is_booked"]]).rows for arm in arms]
    counts = pd.DataFrame({"rows": [counts_of(arm).n_rows for arm in arms]}, list(ARMS))
    counts[["booked", "outcomes"]] = [(sum(rows), sum(rows[1:])) for rows in booked]
    means = [arm_means({str(name): arm[name].to_numpy() for name in arm}, payoff) for arm in arms]
    effect = pd.DataFrame(changes(*means), [*ARMS, "change", "low", "high"]).T
    verdict = "unlike" if is_significant("arms", chances).any() else verdict_of(changes(*means))
    needed = math.nan
    if verdict == "open" and effect.notna().all(axis=None):
        growths = np.geomspace(1.05, MOST_GROWTH, 100)
        enough = (each for each in growths if verdict_of(changes(*means, growth=each)) != "open")
        needed = float(f"{(next(enough, math.inf) - 1) * counts['outcomes'].sum():.2g}")
    return Challenge(counts, effect, verdict, needed)


def arm_means(groups: Mapping[str, np.ndarray], payoff: Payoff | None) -> dict[str, Mean]:
    """Measure one arm. A booked loan with no outcome is taken to perform as the arm's others do."""

    def mean(worth: np.ndarray, among: np.ndarray, by_amount: bool = False) -> Mean:
        weight, squares = groups["weights"] @ among, groups["squares"] @ among
        sums = ("amounts", "amount_squares") if by_amount else ("weights", "squares")
        value = ratio(groups[sums[0]] @ (worth * among), weight)
        variance = ratio(groups[sums[1]] @ (worth**2 * among), squares) - value**2
        return Mean(value, max(variance, 0), effective_size(weight, squares))

    def per_applicant(of_loans: Mean) -> Mean:
        (value, variance, size), rate = of_loans, means["approval_rate"]
        of_rate = value**2 * rate.variance * size / rate.size  # the delta method, for a product
        return Mean(rate.value * value, rate.value**2 * variance + of_rate, size)

    is_booked, is_bad = groups["is_booked"], groups["outcome"] == 1
    everyone, known = np.ones(len(is_bad)), is_booked & (groups["outcome"] >= 0)
    means = {"approval_rate": mean(is_booked, everyone), "approved_bad_rate": mean(is_bad, known)}
    if has_amounts := "amounts" in groups:
        means["exposure"] = mean(is_booked, everyone, by_amount=True)
        means["bad_exposure"] = per_applicant(mean(is_bad, known, by_amount=True))
    if payoff:
        earned = np.where(is_bad, -payoff.loss, payoff.gain)
        means["profit"] = per_applicant(mean(earned, known, has_amounts))
    return means


def changes(*arms: dict[str, Mean], growth: float = 1) -> dict[str, tuple[float, ...]]:
    """Give each measure's row of `Challenge.effect`, as if with `growth` times as many loans.

    The interval is Robbins' normal-mixture confidence sequence, which holds at every look at once.
    """
    error_rate = ERROR_RATE if "profit" in arms[0] else ERROR_RATE / 2  # two measures then decide
    rows: dict[str, tuple[float, ...]] = {}
    for name in arms[0]:
        (old, new), variances, sizes = np.array([arm[name] for arm in arms]).T
        sizes = np.where(sizes >= _FEWEST_LOANS, sizes * growth, math.nan)
        # An arm that has had few bads by luck would understate its own variance.
        variance = (np.fmax(variances, variances @ sizes / sizes.sum()) / sizes).sum()
        time = 1 / (1 / sizes).sum() / _PRIOR_SIZE
        margin = math.sqrt(variance * (1 + 1 / time) * math.log((1 + time) / error_rate**2))
        rows[name] = (old, new, new - old, new - old - margin, new - old + margin)
    return rows


def verdict_of(rows: Mapping[str, tuple[float, ...]]) -> str:
    """Judge by profit if it is known. Otherwise one measure must gain, and the other not lose."""
    signs = {"profit": 1} if "profit" in rows else {"approval_rate": 1, "approved_bad_rate": -1}
    worst, best = np.sort([np.multiply(rows[name][-2:], signs[name]) for name in signs]).T
    slack = NEGLIGIBLE * np.abs([rows[name][0] for name in signs])
    gains, loses = (worst > 0).any(), (best < 0).any()
    is_no_worse, is_no_better = (worst > -slack).all(), (best < slack).all()
    if gains != loses and (is_no_worse if gains else is_no_better):
        return "better" if gains else "worse"
    return "trade-off" if gains and loses else "same" if is_no_worse and is_no_better else "open"
