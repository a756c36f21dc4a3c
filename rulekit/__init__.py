"""Learn, explain and hand over credit rule books."""

import importlib
from typing import TYPE_CHECKING, Any

from rulekit.errors import RulekitError, RulekitWarning
from rulekit.version import __version__

if TYPE_CHECKING:
    from rulekit import export
    from rulekit.analysis.evaluation.evaluate import evaluate
    from rulekit.analysis.evaluation.result import Evaluation
    from rulekit.analysis.explanation.explain import Explanation, explain
    from rulekit.analysis.monitoring.monitor import Monitoring, monitor
    from rulekit.analysis.policy.backtest import Backtest, backtest
    from rulekit.analysis.policy.mining import mine
    from rulekit.analysis.review.comparison import Comparison, compare
    from rulekit.analysis.review.recount import recount
    from rulekit.analysis.selection.ranking import bin_features, rank_features
    from rulekit.analysis.selection.splits import explain_split
    from rulekit.analysis.selection.tuning import Tuning, tune
    from rulekit.analysis.shaping.editor import TreeEditor
    from rulekit.analysis.verification.checks import check
    from rulekit.conditions import Interval, Levels
    from rulekit.io.database.sampling import draw_sample
    from rulekit.io.database.tables import DatabaseTable
    from rulekit.io.loading import load
    from rulekit.io.saving import save
    from rulekit.io.tables import read_table
    from rulekit.learning.cutoffs import set_cutoffs
    from rulekit.learning.learn import learn
    from rulekit.learning.loan_terms import set_terms
    from rulekit.learning.reason_codes import set_reasons
    from rulekit.rules import Rule, RuleBook
    from rulekit.tree import C45Classifier

# Imported on first use, so that the command line starts quickly.
_HOMES = {
    "DatabaseTable": "io.database.tables",
    "draw_sample": "io.database.sampling",
    "C45Classifier": "tree",
    "Evaluation": "analysis.evaluation.result",
    "Interval": "conditions",
    "Levels": "conditions",
    "Rule": "rules",
    "RuleBook": "rules",
    "evaluate": "analysis.evaluation.evaluate",
    "Explanation": "analysis.explanation.explain",
    "explain": "analysis.explanation.explain",
    "Monitoring": "analysis.monitoring.monitor",
    "monitor": "analysis.monitoring.monitor",
    "set_cutoffs": "learning.cutoffs",
    "set_reasons": "learning.reason_codes",
    "set_terms": "learning.loan_terms",
    "learn": "learning.learn",
    "load": "io.loading",
    "read_table": "io.tables",
    "save": "io.saving",
    "recount": "analysis.review.recount",
    "Comparison": "analysis.review.comparison",
    "compare": "analysis.review.comparison",
    "check": "analysis.verification.checks",
    "Backtest": "analysis.policy.backtest",
    "backtest": "analysis.policy.backtest",
    "mine": "analysis.policy.mining",
    "TreeEditor": "analysis.shaping.editor",
    "Tuning": "analysis.selection.tuning",
    "tune": "analysis.selection.tuning",
    "explain_split": "analysis.selection.splits",
    "bin_features": "analysis.selection.ranking",
    "rank_features": "analysis.selection.ranking",
}

__all__ = [
    "Backtest",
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
    "TreeEditor",
    "Tuning",
    "__version__",
    "backtest",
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
    "mine",
    "monitor",
    "rank_features",
    "read_table",
    "recount",
    "save",
    "set_cutoffs",
    "set_reasons",
    "set_terms",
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
