"""Each command's whole job, as a function: paths go in, and a result comes out.

A function takes its command's options as keywords, and writes files only if `out` is given. It
prints nothing. What it wrote is logged to the logger "rulekit", at the level INFO.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rulekit.workflow.applicants import score
    from rulekit.workflow.building import build
    from rulekit.workflow.reviewing import (
        check,
        compare,
        cutoffs,
        explain,
        export,
        monitor,
        simplify,
    )
    from rulekit.workflow.studying import backtest, mine, optimize, rank, tune

# Imported on first use, so that `score` does not wait for learning and analysis to load.
_HOMES = {
    "applicants": ("score",),
    "building": ("build",),
    "reviewing": ("check", "compare", "cutoffs", "explain", "export", "monitor", "simplify"),
    "studying": ("backtest", "mine", "optimize", "rank", "tune"),
}

__all__ = [
    "backtest",
    "build",
    "check",
    "compare",
    "cutoffs",
    "explain",
    "export",
    "mine",
    "monitor",
    "optimize",
    "rank",
    "score",
    "simplify",
    "tune",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
