"""Colour means risk, the same in every output. Blue, amber and red suit colour-blind readers."""

from rulekit.rules import Rule, RuleBook

INK, MUTED, LINE, PAPER = "#1f2933", "#5f6b7a", "#cbd2d9", "#f4f6f8"
STRONG: dict[str | None, str] = {
    "approve": "#2b6cb0",
    "refer": "#e0a100",
    "decline": "#b8321f",
    None: "#7b8794",
}
_PALEST, _DEEPEST = 0.16, 0.48  # black text stays legible on both


def tint(decision: str | None, strength: float = _PALEST) -> str:
    """A decision's colour mixed with white."""
    channels = bytes.fromhex(STRONG[decision][1:])
    return "#" + bytes(round(255 - (255 - each) * strength) for each in channels).hex()


def leaning(rule: Rule) -> str | None:
    """The decision whose colour a rule takes."""
    return rule.decision if not rule.points else "approve" if rule.points > 0 else "decline"


def risk_tint(book: RuleBook, rule: Rule) -> str:
    """The decision's hue, deeper as the rule's risk lies further from the portfolio's."""
    if rule.points:
        largest = max(abs(each.points or 0) for each in book.rules)
        strength = _PALEST + (_DEEPEST - _PALEST) * abs(rule.points) / largest
        return tint(leaning(rule), strength)
    if rule.risk is None or book.default.risk is None:
        return tint(rule.decision, (_PALEST + _DEEPEST) / 2)
    middle = book.default.risk
    risks = [each.risk for each in book.all_rules if each.risk is not None]
    reach = (max(risks) if rule.risk > middle else min(risks)) - middle
    distance = (rule.risk - middle) / reach if reach else 0.0
    return tint(rule.decision, _PALEST + (_DEEPEST - _PALEST) * distance)
