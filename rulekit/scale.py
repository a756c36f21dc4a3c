"""How a points book's score stands for a risk."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

MOST_POINTS = 1_000_000
MOST_DOUBLINGS = 500  # beyond this the odds would overflow


@dataclass(frozen=True)
class Scale:
    """A `score` at which goods are `odds` to one bad, and the points that `double` those odds.

    Every applicant starts from `base`.
    """

    base: int = 0
    score: float = 600
    odds: Annotated[float, Field(gt=0)] = 50
    double: Annotated[float, Field(gt=0)] = 20

    @property
    def per_log_odds(self) -> float:
        return self.double / math.log(2)

    def risk(self, score: Any) -> Any:
        doublings = np.clip((score - self.score) / self.double, -MOST_DOUBLINGS, MOST_DOUBLINGS)
        return 1 / (1 + self.odds * np.exp2(doublings))

    def score_at(self, risk: float) -> float:
        risk = min(max(risk, 1e-15), 1 - 1e-15)
        return self.score + self.per_log_odds * math.log((1 - risk) / risk / self.odds)
