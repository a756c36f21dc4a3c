"""Learn, explain and hand over credit rule books."""

import importlib
from typing import TYPE_CHECKING, Any

from rulekit.errors import RulekitError, RulekitWarning
from rulekit.version import __version__

if TYPE_CHECKING:
    from rulekit import export
    from rulekit.analysis.checks import check
    from rulekit.analysis.comparison import Comparison, compare
    from rulekit.analysis.evaluating import evaluate
    from rulekit.analysis.evaluation import Evaluation
    from rulekit.analysis.explanation import Explanation, explain
    from rulekit.analysis.monitoring import Monitoring, monitor
    from rulekit.analysis.ranking import bin_features, rank_features
    from rulekit.analysis.recount import recount
    from rulekit.analysis.splits import explain_split
    from rulekit.analysis.tuning import Tuning, tune
    from rulekit.conditions import Interval, Levels
    from rulekit.learning.cutoffs import set_cutoffs
    from rulekit.learning.learn import learn
    from rulekit.loading import load
    from rulekit.reading import read_table
    from rulekit.rules import Rule, RuleBook
    from rulekit.sql.drawing import draw_sample
    from rulekit.sql.tables import DatabaseTable
    from rulekit.storage import save
    from rulekit.tree import C45Classifier

# Imported on first use, so that the command line starts quickly.
_HOMES = {
    "DatabaseTable": "sql.tables",
    "draw_sample": "sql.drawing",
    "C45Classifier": "tree",
    "Evaluation": "analysis.evaluation",
    "Interval": "conditions",
    "Levels": "conditions",
    "Rule": "rules",
    "RuleBook": "rules",
    "evaluate": "analysis.evaluating",
    "Explanation": "analysis.explanation",
    "explain": "analysis.explanation",
    "Monitoring": "analysis.monitoring",
    "monitor": "analysis.monitoring",
    "set_cutoffs": "learning.cutoffs",
    "learn": "learning.learn",
    "load": "loading",
    "read_table": "reading",
    "save": "storage",
    "recount": "analysis.recount",
    "Comparison": "analysis.comparison",
    "compare": "analysis.comparison",
    "check": "analysis.checks",
    "Tuning": "analysis.tuning",
    "tune": "analysis.tuning",
    "explain_split": "analysis.splits",
    "bin_features": "analysis.ranking",
    "rank_features": "analysis.ranking",
}

__all__ = [
    "C45Classifier",
    "Comparison",
    "DatabaseTable",
    "Evaluation",
    "Explanation",
    "Interval",
    "Levels",
    "Monitoring",
    "Rule",
    "RuleBook",
    "RulekitError",
    "RulekitWarning",
    "Tuning",
    "__version__",
    "bin_features",
    "check",
    "compare",
    "draw_sample",
    "evaluate",
    "explain",
    "explain_split",
    "export",
    "learn",
    "load",
    "monitor",
    "rank_features",
    "read_table",
    "recount",
    "save",
    "set_cutoffs",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name == "export":
        return importlib.import_module("rulekit.export")
    if name not in _HOMES:
        raise AttributeError(f"module 'rulekit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"rulekit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
