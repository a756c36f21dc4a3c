"""These colours show risk, and mean the same in every output.

Blue, amber and red suit colour-blind readers. Users' templates can call this module as `palette`,
so its public names have to stay.
"""

import math

from rulekit.book.figures import cutoffs_of
from rulekit.book.kinds import kind_of
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook

INK = "#1f2933"  # text
MUTED = "#5f6b7a"  # secondary text
LINE = "#cbd2d9"  # borders
GRID = "#e9edf1"  # the lines behind a chart
PAPER = "#f4f6f8"  # shaded backgrounds
# Each decision's colour at full strength. None gives a neutral grey.
STRONG: dict[str | None, str] = {
    "approve": "#2b6cb0",
    "refer": "#e0a100",
    "decline": "#b8321f",
    None: "#7b8794",
}
# These are strengths for `tint`.
BAR_TINT = 0.6
_PALEST, _DEEPEST = 0.16, 0.48  # black text stays legible on both


def tint(decision: str | None, strength: float = _PALEST) -> str:
    return faded(STRONG[decision], strength)


def faded(colour: str, strength: float) -> str:
    """Mix a colour with white. Strength 0 is white, and 1 is the full colour."""
    channels = bytes.fromhex(colour.removeprefix("#"))
    return "#" + bytes(round(255 - (255 - channel) * strength) for channel in channels).hex()


def leaning(rule: Rule) -> str | None:
    """Give the decision whose colour a rule takes. For a points rule, it goes by the sign."""
    if not rule.points:
        return rule.decision
    return "approve" if rule.points > 0 else "decline"


def risk_tint(book: RuleBook, rule: Rule) -> str:
    """Give a rule's colour, which is deeper the further its risk lies from the portfolio's.

    A points rule is deeper the more points it adds or takes.
    """
    if rule.points:
        most_points = max(abs(other.points or 0) for other in book.rules)
        strength = _PALEST + (_DEEPEST - _PALEST) * abs(rule.points) / most_points
        return tint(leaning(rule), strength)
    return tint(rule.decision, _strength(book, rule.risk))


def group_tint(book: RuleBook, risk: float) -> str:
    """Give a group of rules the colour that one rule of its risk would have. NaN gives grey.

    So does a points book, in which colour stands for points.
    """
    if math.isnan(risk) or book.default.risk is None or kind_of(book).has_score:
        return PAPER
    return tint(cutoffs_of(book).decide(risk), _strength(book, risk))


def _strength(book: RuleBook, risk: float | None) -> float:
    portfolio_risk = book.default.risk
    if risk is None or portfolio_risk is None:
        return (_PALEST + _DEEPEST) / 2
    risks = [risk, *(rule.risk for rule in book.all_rules if rule.risk is not None)]
    extreme_risk = max(risks) if risk > portfolio_risk else min(risks)
    full_distance = extreme_risk - portfolio_risk
    share = (risk - portfolio_risk) / full_distance if full_distance else 0.0
    return _PALEST + (_DEEPEST - _PALEST) * share
