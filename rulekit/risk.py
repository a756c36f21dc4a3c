"""Cut-offs turn a risk into a decision, and a policy says what they were chosen for."""

from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field

from rulekit._utils.validation import Percent
from rulekit.counts import Counts
from rulekit.errors import RulekitError
from rulekit.schema import Decision

DECISIONS: tuple[Decision, ...] = ("approve", "refer", "decline")

_DECLINE_ODDS = 3


@dataclass(frozen=True, kw_only=True)
class Policy:
    """What cut-offs are chosen for. `set_cutoffs` describes the fields."""

    approval_rate: Annotated[Percent, Field(gt=0, le=1)] | None = None
    max_bad_rate: Annotated[Percent, Field(gt=0, lt=1)] | None = None
    refer_rate: Annotated[Percent, Field(ge=0, lt=1)] | None = None
    gain: Annotated[Percent, Field(gt=0, le=1e15)] | None = None
    loss: Annotated[Percent, Field(gt=0, le=1e15)] | None = None

    def __post_init__(self) -> None:
        if (self.gain is None) != (self.loss is None):
            raise RulekitError("Profit needs both gain, on a good loan, and loss, on a bad one.")
        if (self.approval_rate or 0) + (self.refer_rate or 0) > 1 + 1e-9:
            raise RulekitError("approval_rate and refer_rate add up to more than everyone.")


@dataclass(frozen=True)
class Cutoffs:
    """Risks at or under `approve` are approved, and at or over `decline` are declined.

    `starting` marks values that follow from the portfolio's bad rate, which nobody chose.
    """

    approve: float
    decline: float
    starting: bool = False
    policy: Policy | None = None

    @classmethod
    def starting_values(cls, portfolio_rate: float) -> Self:
        odds = _DECLINE_ODDS * portfolio_rate
        return cls(short(portfolio_rate), short(odds / (1 - portfolio_rate + odds)), starting=True)

    def decide(self, risk: float) -> Decision:
        if risk <= self.approve:
            return "approve"
        return "decline" if risk >= self.decline else "refer"

    def for_rule(self, risk: float, counts: Counts | None) -> Decision:
        """A rule that no past loan was like is never approved."""
        decision = self.decide(risk)
        return "refer" if decision == "approve" and not (counts and counts.weight) else decision


def short(probability: float) -> float:
    """Six significant digits, which every format holds exactly."""
    return float(f"{probability:.6g}")
