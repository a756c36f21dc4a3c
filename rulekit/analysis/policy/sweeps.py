"""Each threshold of a policy is moved here, with the rest of its rule as it is."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rulekit.analysis.policy.hits import Hits
from rulekit.conditions import Interval
from rulekit.counts import Counts
from rulekit.model.book import Rule
from rulekit.profiles import empty_profile

_N_RANGES = 50  # the thresholds to try cut a column into about so many
_N_ON_EACH_SIDE = 6


def sweep_thresholds(hits: Hits) -> Iterator[tuple[dict[str, Any], Counts]]:
    """Give each point of each sweep, with the counts of what the rule would then catch."""
    round_numbers: dict[str, tuple[float, ...]] = {}
    for rule in hits.rules:
        for interval in dict.fromkeys(rule.all_conditions):
            if not isinstance(interval, Interval) or interval.low >= interval.high:
                continue
            name = interval.column
            if name not in round_numbers:
                values = pd.Series(hits.quantities(name))
                round_numbers[name] = (
                    empty_profile(hits.schema[name], values, _N_RANGES).edges or ()
                )
            for end in ("low", "high"):
                yield from _sweep(hits, rule, interval, end, round_numbers[name])


def _sweep(
    hits: Hits, rule: Rule, interval: Interval, end: str, round_numbers: tuple[float, ...]
) -> Iterator[tuple[dict[str, Any], Counts]]:
    present = getattr(interval, end)
    if math.isinf(present):
        return
    below = [each for each in round_numbers if each < present][-_N_ON_EACH_SIDE:]
    above = [each for each in round_numbers if each > present][:_N_ON_EACH_SIDE]
    if end == "low":
        test = ">=" if interval.low_closed else ">"
    else:
        test = "<=" if interval.high_closed else "<"
    for threshold in (*below, present, *above):
        moved = (
            replace(interval, low=threshold) if end == "low" else replace(interval, high=threshold)
        )
        first, *others = (
            tuple(moved if each == interval else each for each in side) for side in rule.sides
        )
        is_true = hits.where_true(replace(rule, conditions=first, alternatives=tuple(others)))
        point = {
            "rule": rule.id,
            "column": interval.column,
            "test": test,
            "present": present,
            "threshold": threshold,
        }
        yield point, hits.count(np.flatnonzero(is_true))
