"""The decision plan is written here as plain dicts and lists, which `decider.py` runs.

People read this data in an exported module, so it names its columns and rules, and leaves out
whatever is empty or false. The report's form runs the same steps and tests.
"""

from collections.abc import Callable
from typing import Any

from rulekit._utils.arithmetic import SCALE
from rulekit._utils.near_matches import REPLACEMENTS
from rulekit.book.steps import Scorecard
from rulekit.model.conditions import Interval
from rulekit.model.predicates import LevelTest, Test, Tests
from rulekit.model.risk import MOST_DOUBLINGS
from rulekit.model.schema import UNKNOWN_LEVEL, UNKNOWN_NUMBER, Column
from rulekit.rules import Rule
from rulekit.scoring.decider import Data
from rulekit.scoring.plan import DecisionPlan, output_of
from rulekit.scoring.reason_plan import ReasonGroup
from rulekit.text.reasons import MOST_REASONS

WriteTests = Callable[[Tests], list[Any]]
_LIMIT_NAMES = {">": "above", ">=": "at_least", "<": "below", "<=": "at_most"}


def plain_plan(plan: DecisionPlan) -> Data:
    return {
        **plain_rules(plan, _tests),
        "answers": {rule.id: _answer(plan, rule) for rule in plan.answers},
        "code_outputs": list(plan.code_outputs),
        "reason_groups": [_reason_group(group) for group in plan.reason_groups],
        "columns": {name: _column(each.column) for name, each in plan.inputs.items()},
        "reading": {
            "refused_level": UNKNOWN_LEVEL,
            "key_replacements": REPLACEMENTS,
            "unreadable_number": UNKNOWN_NUMBER,
            "rounding_scale": SCALE,
        },
    }


def plain_rules(plan: DecisionPlan, write: WriteTests) -> Data:
    """Give the part of the data that finds an applicant's answer. `write` gives each "if"."""
    steps = [{"if": write(step.tests), "then": step.answer.id} for step in plan.steps]
    rules: Data = {"steps": steps}
    if isinstance(plan.body, Scorecard):
        rules["scorecard"] = _scorecard(plan.body, write)
    return rules | {"default": plan.default.id}


def _scorecard(scorecard: Scorecard, write: WriteTests) -> Data:
    lowest, *others = scorecard.bands
    bands = [{"from": band.from_score, "then": band.id} for band in reversed(others)]
    return {
        "base": scorecard.scale.base,
        "rules": [
            {
                "rule": term.rule.id,
                "if": write(term.true),
                "points": term.rule.points,
                "reason": term.rule.reason,
            }
            for term in scorecard.terms
        ],
        "unknown": [
            {"rule": step.rule.id, "if": write(step.tests)} for step in scorecard.unknown_steps
        ],
        "bands": [*bands, {"then": lowest.id}],
        "score": scorecard.scale.score,
        "odds": scorecard.scale.odds,
        "double": scorecard.scale.double,
        "most_doublings": MOST_DOUBLINGS,
        "most_reasons": MOST_REASONS,
    }


def _answer(plan: DecisionPlan, rule: Rule) -> Data:
    answer = {name: output_of(rule, name) for name in plan.outputs}
    for name, value in rule.terms.items():
        if plan.term_types[name] == "number":
            answer[name] = float(value)
    return answer


def _reason_group(group: ReasonGroup) -> Data:
    reasons = [{"if": _tests(each.tests), "code": each.code} for each in group.reasons]
    return {"answers": [answer.id for answer in group.answers], "reasons": reasons}


def _tests(tests: Tests) -> list[Data]:
    return [plain_test(test) for test in tests]


def plain_test(test: Test) -> Data:
    if isinstance(test, LevelTest):
        listed = {"not_in" if test.negated else "in": list(test.levels)}
        return {"column": test.column, **listed, **_filled({"blank": test.blank})}
    numbers = {
        "ranges": [_range(span) for span in test.spans],
        "except": list(test.without),
        "values": list(test.values),
    }
    return {"column": test.column, **_filled({**numbers, "blank": test.blank, "text": test.text})}


def _range(span: Interval) -> Data:
    return {_LIMIT_NAMES[symbol]: end for symbol, end in span.limits.items()}


def _column(column: Column) -> Data:
    fields: Data = {
        "kind": column.kind,
        "special": list(column.special),
        "words": dict(column.words),
        "unseen_codes": list(column.unseen_codes),
        "accepted": list(column.accepted_as_part) if column.kind == "number" else [],
        "spellings": dict(column.spellings),
    }
    if column.screened:
        fields |= {
            "levels": list(column.known_levels),
            "blank_marks": list(column.blank_marks),
            "is_closed": not column.pooled,
            "refused_keys": list(column.near_keys) if column.pooled else [],
        }
    if column.formula is None:
        return _filled(fields)
    nested = column.formula.translate(str, float, _operation)
    return _filled(fields) | {"formula": nested, "parts": list(column.formula.parts)}


def _operation(symbol: str, left: Any, right: Any) -> Any:
    return [left, symbol, right]


def _filled(fields: Data) -> Data:
    return {name: value for name, value in fields.items() if value}
