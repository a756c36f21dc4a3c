"""A risk is a smoothed bad rate. Cut-offs turn it into a decision, and a scale into a score."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from rulekit.errors import RulekitError
from rulekit.model.counts import Counts
from rulekit.model.limits import Limit
from rulekit.model.schema import Decision
from rulekit.settings import CutoffSettings

DECISIONS: tuple[Decision, ...] = ("approve", "refer", "decline")
# For each decision, the labels in a column of decisions that are understood without being listed.
_DECISION_WORDS = (
    ("approve", "approved", "accept", "accepted", "通过", "批准"),
    ("refer", "referred", "review", "转人工", "复核"),
    ("decline", "declined", "reject", "rejected", "refuse", "refused", "deny", "denied", "拒绝"),
)
DECISION_OF_WORD = {word: at for at, words in enumerate(_DECISION_WORDS) for word in words}

_DECLINE_ODDS_MULTIPLE = 3
_ROUNDING_TOLERANCE = 1e-9
# The prior is a number of imagined rows at the parent's risk. A small table gets fewer of them.
_PRIOR_ROWS = 20
_PRIOR_SHARE = 0.05

MOST_POINTS = 1_000_000
MOST_DOUBLINGS = 500  # beyond this the odds would overflow
_MIN_RISK = 1e-15  # a risk of exactly 0 or 1 would have an infinite score


@dataclass(frozen=True)
class Payoff:
    """What a good loan earns and a bad one costs, from which profits are worked out."""

    gain: Annotated[float, Field(gt=0, le=1e15)]
    loss: Annotated[float, Field(gt=0, le=1e15)]


@dataclass(frozen=True, kw_only=True)
class CutoffTarget(CutoffSettings):
    """The business goals that cut-offs are chosen to meet, which must not contradict each other."""

    def __post_init__(self) -> None:
        if (self.gain is None) != (self.loss is None):
            raise RulekitError(
                "Profit needs both `gain=`, on a good loan, and `loss=`, on a bad one."
            )
        if (self.approval_rate or 0) + (self.refer_rate or 0) > 1 + _ROUNDING_TOLERANCE:
            raise RulekitError("`approval_rate=` and `refer_rate=` add up to more than everyone.")

    @property
    def payoff(self) -> Payoff | None:
        return Payoff(self.gain, self.loss) if self.gain and self.loss else None


@dataclass(frozen=True)
class Cutoffs:
    """Risks at or under `approve` are approved, and at or over `decline` are declined.

    Risks between the two are referred. `starting` marks default values, which follow from the
    portfolio's bad rate and were not chosen by the user. `chosen_on` names the sample on which
    the cut-offs were chosen, and `policy` is the target that they were chosen for. `limits`
    are that target's, as numbers, so that "same" still means what it meant on that day.
    """

    approve: float
    decline: float
    starting: bool = False
    policy: CutoffTarget | None = None
    chosen_on: str | None = None
    limits: tuple[Limit, ...] = ()

    @classmethod
    def starting_values(cls, portfolio_rate: float) -> Self:
        """Approve up to the portfolio's bad rate, and decline from three times its odds."""
        scaled_bads = _DECLINE_ODDS_MULTIPLE * portfolio_rate
        decline = scaled_bads / (1 - portfolio_rate + scaled_bads)
        return cls(approve=short(portfolio_rate), decline=short(decline), starting=True)

    def decide(self, risk: float) -> Decision:
        if risk <= self.approve:
            return "approve"
        return "decline" if risk >= self.decline else "refer"

    def for_rule(self, risk: float, counts: Counts | None) -> Decision:
        """Decide a rule by its risk, but never approve one that covers no past loan."""
        decision = self.decide(risk)
        has_past_loans = counts is not None and counts.weight != 0
        if decision == "approve" and not has_past_loans:
            return "refer"
        return decision


def path_risk(groups: Sequence[Counts]) -> float:
    """Give the smoothed bad rate of the last of some ever narrower groups, from everyone down."""
    prior, risk = prior_weight(groups[0]), groups[0].bad_rate
    for counts in groups[1:]:
        risk = smoothed(counts, risk, prior)
    return short(risk)


def smoothed(counts: Counts, towards: float, prior: float) -> float:
    return (counts.bads + prior * towards) / (counts.weight + prior)


def prior_weight(total: Counts) -> float:
    # Weights that average under one are shares, and a prior of whole rows would drown them.
    row_weight = min(1.0, total.weight / total.n_rows)
    return min(_PRIOR_ROWS * row_weight, _PRIOR_SHARE * total.weight)


def short(probability: float) -> float:
    """Round to six significant digits, which every export format holds exactly."""
    return float(f"{probability:.6g}")


@dataclass(frozen=True)
class Scale:
    """The usual scaling of a scorecard, in which a higher score is safer.

    At `score` points, there are `odds` good loans to each bad one. Every further `double` points
    double those odds. An applicant starts from `base`, to which the rules add their points.
    """

    base: int = 0
    score: float = 600
    odds: Annotated[float, Field(gt=0)] = 50
    double: Annotated[float, Field(gt=0)] = 20

    @property
    def per_log_odds(self) -> float:
        """The number of points for one unit of natural log-odds."""
        return self.double / math.log(2)

    def risk(self, score: Any) -> Any:
        """Convert a score, or an array of scores, to the probability of going bad."""
        doublings = np.clip((score - self.score) / self.double, -MOST_DOUBLINGS, MOST_DOUBLINGS)
        return 1 / (1 + self.odds * np.exp2(doublings))

    def score_at(self, risk: float) -> float:
        """Convert a probability of going bad to its score, which is not rounded."""
        risk = min(max(risk, _MIN_RISK), 1 - _MIN_RISK)
        return self.score + self.per_log_odds * math.log((1 - risk) / risk / self.odds)
