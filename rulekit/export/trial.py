"""A book as the data from which the report's form decides an applicant."""

import math
from typing import Any

from rulekit._utils.language import _
from rulekit.conditions import Condition, Levels
from rulekit.export.outline import outline
from rulekit.io.workbook.grammar import fields_of
from rulekit.rules import Rule, RuleBook
from rulekit.text.listing import answer
from rulekit.text.reasons import MOST_REASONS


def trial_data(book: RuleBook) -> dict[str, Any]:
    """templates/trial.js reads this. Conditions name their columns by position."""
    columns = [each for each in fields_of(book) if each.name in book.used_columns]
    position = {each.name: index for index, each in enumerate(columns)}

    def rule_data(rule: Rule) -> dict[str, Any]:
        return {
            "id": rule.id,
            "tests": [
                _test(book, each) | {"column": position[each.column]} for each in rule.conditions
            ],
            "answer": answer(rule),
            "decision": rule.decision,
            "risk": rule.risk,
            "points": rule.points,
            "floor": getattr(rule, "from_score", None),
            "reason": rule.reason,
        }

    return {
        "kind": book.kind,
        "columns": [
            {
                "name": each.name,
                "title": each.title + f" ({each.unit})" * bool(each.unit),
                "levels": list(each.levels) if each.kind == "category" else None,
                "labels": dict(each.value_labels),
                "pooled": each.pooled,
                "special": each.special,
                "unseen": each.unseen_codes,
            }
            for each in columns
        ],
        **{
            part: list(map(rule_data, getattr(book, part)))
            for part in ("overrides", "rules", "bands")
        },
        "default": rule_data(book.default),
        "scale": book.scale and vars(book.scale),
        "mostReasons": MOST_REASONS,
        "twigs": [[twig.parent, [rule.id for rule in twig.rules]] for twig in outline(book)],
        "words": {
            "blank": _("blank"),
            "other": _("any other"),
            "needs": _("Fill in or correct: {columns}"),
        },
    }


def _test(book: RuleBook, condition: Condition) -> dict[str, Any]:
    if isinstance(condition, Levels):
        known = sorted({*book.schema[condition.column].levels, *condition.levels})
        return {
            "blank": condition.blank,
            "known": known,
            "levels": sorted(condition.levels),
            "complement": condition.complement,
        }
    return {
        "blank": condition.blank,
        "codes": sorted(condition.codes),
        "numbers": condition.has_numbers,
        "low": condition.low if math.isfinite(condition.low) else None,
        "high": condition.high if math.isfinite(condition.high) else None,
        "lowClosed": condition.low_closed,
        "highClosed": condition.high_closed,
    }
