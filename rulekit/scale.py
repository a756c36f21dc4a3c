"""A scale converts between a points book's score and the risk that it stands for."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

MOST_POINTS = 1_000_000
MOST_DOUBLINGS = 500  # beyond this the odds would overflow
_MIN_RISK = 1e-15  # a risk of exactly 0 or 1 would have an infinite score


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
