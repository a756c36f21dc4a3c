"""Each threshold of a policy is moved here, with the rest of its rule as it is."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from rulekit.analysis.policy.hits import Hits, Sweep
from rulekit.model.conditions import Interval
from rulekit.model.counts import Counts
from rulekit.model.profiles import empty_profile

_N_RANGES = 50  # the thresholds to try cut a column into about so many
_N_ON_EACH_SIDE = 6


def sweep_thresholds(hits: Hits) -> Iterator[tuple[dict[str, Any], Counts]]:
    """Give each point of each sweep, with the counts of what the rule would then catch."""
    sweeps = list(_sweeps(hits))
    for sweep, counts in zip(sweeps, hits.count_sweeps(sweeps), strict=True):
        interval = sweep.interval
        if sweep.end == "low":
            test = ">=" if interval.low_closed else ">"
        else:
            test = "<=" if interval.high_closed else "<"
        point = {
            "rule": sweep.rule.id,
            "column": interval.column,
            "test": test,
            "present": getattr(interval, sweep.end),
        }
        for threshold, caught in zip(sweep.thresholds, counts, strict=True):
            yield point | {"threshold": threshold}, caught


def _sweeps(hits: Hits) -> Iterator[Sweep]:
    round_numbers: dict[str, tuple[float, ...]] = {}
    for rule in hits.rules:
        for interval in dict.fromkeys(rule.all_conditions):
            if not isinstance(interval, Interval) or interval.low >= interval.high:
                continue
            name = interval.column
            if name not in round_numbers:
                values = pd.Series(hits.quantiles(name))
                round_numbers[name] = (
                    empty_profile(hits.schema[name], values, _N_RANGES).edges or ()
                )
            for end in ("low", "high"):
                present = getattr(interval, end)
                if math.isfinite(present):
                    yield Sweep(rule, interval, end, _around(present, round_numbers[name]))


def _around(present: float, round_numbers: tuple[float, ...]) -> tuple[float, ...]:
    below = [each for each in round_numbers if each < present][-_N_ON_EACH_SIDE:]
    above = [each for each in round_numbers if each > present][:_N_ON_EACH_SIDE]
    return (*below, present, *above)
