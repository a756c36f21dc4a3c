"""How far each of a rule's columns moves the bad rate. The rule's reasons are worded from that.

`is_true` has the shape (conditions, rows), and `columns` names each condition's column. `bad` is
each row's outcome, or a guide's chance that it is bad. An effect is left out if no row shows it.
"""

import math
from collections.abc import Mapping, Sequence

from rulekit._utils.values import Floats, Mask
from rulekit.model.counts import ratio
from rulekit.rules import Effects
from rulekit.text.reasons import as_effects


def effects_given_others(
    columns: Sequence[str], is_true: Mask, bad: Floats, weights: Floats
) -> Effects:
    """Measure each column among those who meet all the other conditions, as for a list."""
    with_all = _bad_rate(is_true, bad, weights)
    shifts = {}
    for column in columns:
        others = is_true[[other != column for other in columns]]
        shifts[column] = with_all - _bad_rate(others, bad, weights)
    return _measured(shifts)


def effects_along_path(
    columns: Sequence[str], is_true: Mask, bad: Floats, weights: Floats
) -> Effects:
    """Measure each column among those who meet the conditions before it, as down a tree."""
    rates = [_bad_rate(is_true[:depth], bad, weights) for depth in range(len(columns) + 1)]
    return _measured({name: rates[depth + 1] - rates[depth] for depth, name in enumerate(columns)})


def _bad_rate(is_true: Mask, bad: Floats, weights: Floats) -> float:
    matched = weights * is_true.all(axis=0)
    return ratio(float(matched @ bad), float(matched.sum()))


def _measured(shifts: Mapping[str, float]) -> Effects:
    return as_effects({name: shift for name, shift in shifts.items() if not math.isnan(shift)})
