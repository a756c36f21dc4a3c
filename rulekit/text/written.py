"""Rules are written out here in the language of `parser.py`, so that they can be read in again."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rulekit._utils.language import _
from rulekit._utils.values import spell
from rulekit.model.conditions import Condition, Interval, Levels
from rulekit.model.schema import Column, Schema
from rulekit.rules import Rule, Side
from rulekit.text.wording import formula_text, is_unnamed, name_text, ordered_levels


def when_text(sides: Sequence[Side], schema: Schema) -> str:
    """Write a rule's conditions. The text is empty for a rule that has none."""
    if compared := compared_categories(sides, schema):
        first, symbol, second = compared
        return f"{name_text(first.name)} {symbol} {name_text(second.name)}"
    written = [[_condition(each, schema[each.column]) for each in side] for side in sides]
    if len(written) == len(written[0]) == 1:
        return " OR ".join(written[0][0])
    texts = [" AND ".join(map(_bracketed, side)) for side in written]
    if len(texts) == 1:
        return texts[0]
    return " OR ".join(f"({text})" if " AND " in text else text for text in texts)


def compared_categories(sides: Sequence[Side], schema: Schema) -> tuple[Column, str, Column] | None:
    """Recognise the sides that `a = b` or `a <> b` on two categories becomes, one per level."""
    match sides:
        case [(Levels() as left, Levels() as right), _second, *_others]:
            first, second = schema[left.column], schema[right.column]
        case _:
            return None
    if first.pooled or second.pooled or set(first.known_levels).isdisjoint(second.known_levels):
        return None
    expected = {
        (Levels(first.name, level), Levels(second.name, level, right.complement))
        for level in (frozenset([each]) for each in (*first.known_levels, *second.known_levels))
    }
    return (first, "<>" if right.complement else "=", second) if set(sides) == expected else None


def column_settings(
    rules: Iterable[Rule], schema: Schema, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Give those `given` settings without which the rules' text would mean something else."""
    kinds = ("categorical", "ordered", "numeric")
    declared = {name for kind in kinds for name in given.get(kind, ())}
    settings: dict[str, Any] = {"categorical": [], "numeric": [], "derive": {}, "special": {}}
    tested = dict.fromkeys(condition.column for rule in rules for condition in rule.all_conditions)
    for column in dict.fromkeys(part for name in tested for part in schema.with_parts(name)):
        if column.formula and not is_unnamed(column):
            settings["derive"][column.name] = formula_text(column.formula)
        if column.name in declared:
            settings["numeric" if column.kind == "number" else "categorical"].append(column.name)
        if column.special:
            settings["special"][column.name] = [
                column.as_given(int(code) if code % 1 == 0 else code) for code in column.special
            ]
    return {name: value for name, value in settings.items() if value}


def mining_note() -> str:
    """Give the note under a table of mined rules, which is skipped when they are read in again."""
    return _("The search picked the best-looking rules, so trust the hold-out's bad rates.")


def _bracketed(options: list[str]) -> str:
    return options[0] if len(options) == 1 else f"({' OR '.join(options)})"


def _condition(condition: Condition, column: Column) -> list[str]:
    """Write a condition as options, of which one must hold."""
    subject = name_text(column.name)
    if column.formula and is_unnamed(column):
        subject = formula_text(column.formula)
    if isinstance(condition, Levels):
        options = _level_options(condition, column, subject)
        has_every_value = condition.complement and not condition.levels
    else:
        options = _number_options(condition, column, subject)
        has_every_value = condition.has_all_numbers and condition.codes == set(column.special)
    if condition.blank:
        return [*options, f"{subject} IS NULL"]
    options = options or [f"{subject} IN ()"]
    if condition.blank is None:
        return options
    if has_every_value:
        return [f"{subject} IS NOT NULL"]
    return [f"{_bracketed(options)} AND {subject} IS NOT NULL"]


def _level_options(condition: Levels, column: Column, subject: str) -> list[str]:
    levels = list(map(constant_text, ordered_levels(condition, column)))
    if not levels and not condition.complement:
        return []
    return [_among(subject, levels, negated=condition.complement)]


def _number_options(interval: Interval, column: Column, subject: str) -> list[str]:
    def written(codes: Iterable[float]) -> list[str]:
        return [constant_text(column.as_given(code)) for code in sorted(codes)]

    if interval.has_all_numbers:
        return [_among(subject, written(set(column.special) - interval.codes), negated=True)]
    options = [_range(interval, column, subject)] if interval.has_numbers else []
    # The text then means the same whether or not its reader knows the codes.
    left_out = set(column.special).difference(interval.codes, dict(column.words).values())
    if spanned := list(filter(interval.spans, left_out)):
        options[0] += f" AND {_among(subject, written(spanned), negated=True)}"
    if interval.codes:
        options.append(_among(subject, written(interval.codes), negated=False))
    return options


def constant_text(value: str | float) -> str:
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else spell(value)


def _range(interval: Interval, column: Column, subject: str) -> str:
    low, high = spell(interval.low), spell(interval.high)
    if interval.low == interval.high and interval.low not in column.special:
        return f"{subject} = {low}"
    if interval.low_closed and interval.high_closed and math.isfinite(interval.high):
        return f"{subject} BETWEEN {low} AND {high}"
    limits = interval.limits.items()
    return " AND ".join(f"{subject} {symbol} {spell(end)}" for symbol, end in limits)


def _among(subject: str, values: list[str], negated: bool) -> str:
    if len(values) == 1:
        return f"{subject} {'<>' if negated else '='} {values[0]}"
    return f"{subject} {'NOT IN' if negated else 'IN'} ({', '.join(values)})"
