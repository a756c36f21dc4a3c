"""The value of a limit is read here, in each of the ways that it may be written."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

from rulekit._utils.validation import as_text, from_percent
from rulekit.errors import RulekitError

SAME, OVERALL = "same", "overall"  # a bound at today's figure, and the key of everyone's bound


def as_bounds(name: str, value: Any) -> Any:
    """Check a limit, and give one bound, or a dict of them by column and perhaps by level.

    A bound is a number, "80%" or "same". The level "*" is every other one. These two mean the same,
    and the second is what is typed after the flag, repeated:

        {"overall": 0.8, "region": "same", "term": {"60 months": 0.6}}
        ["80%", "region=same", "term:60 months=60%"]
    """
    if isinstance(value, list | tuple) or (isinstance(value, str) and "=" in value):
        value = _typed_bounds(name, [value] if isinstance(value, str) else value)
    if not isinstance(value, Mapping):
        return None if value is None else _as_bound(name, value)
    bounds: dict[str, Any] = {}
    for column, given in value.items():
        has_levels = isinstance(given, Mapping) and given
        levels = given if has_levels else {"*": given}
        checked = {as_text(level): _as_bound(name, bound) for level, bound in levels.items()}
        bounds[as_text(column)] = checked["*"] if list(checked) == ["*"] else checked
    if isinstance(bounds.get(OVERALL), dict):
        raise RulekitError(f'In `{name}=`, "{OVERALL}" means everyone, and takes one bound.')
    return bounds if bounds.keys() - {OVERALL} else bounds.get(OVERALL)


def _typed_bounds(name: str, texts: Any) -> dict[str, dict[str, Any]]:
    bounds: dict[str, dict[str, Any]] = {}
    for text in texts:
        segment, _equals, bound = str(text).rpartition("=")
        column, _colon, level = (segment or OVERALL).partition(":")
        if bounds.setdefault(column, {}).setdefault(level or "*", bound) != bound:
            raise RulekitError(f'`{name}=` has two bounds for "{segment or OVERALL}". Give one.')
    return bounds


def _as_bound(name: str, given: Any) -> float | str:
    if isinstance(given, str) and given == SAME:
        return SAME
    is_money = name == "min_lent"
    with contextlib.suppress(TypeError, ValueError):
        bound = float(given if is_money else from_percent(given))
        # A bad rate of 1 would limit nothing, and must have been meant as 1%.
        is_in_range = 0 < bound < 1 if name == "max_bad_rate" else 0 <= bound <= 1
        if (0 <= bound < math.inf if is_money else is_in_range) and not isinstance(given, bool):
            return bound
    usual = "an amount of money" if is_money else "a share such as 0.1, or one with a % sign"
    raise RulekitError(f'`{name}=` has {given!r}: it should be {usual}, or "same" for today\'s.')
