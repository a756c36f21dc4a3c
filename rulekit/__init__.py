"""Learn, explain and hand over credit rule books."""

import importlib
from typing import TYPE_CHECKING, Any

from rulekit._utils.pickled_names import register_old_modules
from rulekit.errors import RulekitError, RulekitWarning
from rulekit.version import __version__

if TYPE_CHECKING:
    from rulekit import export, workflow
    from rulekit.analysis.backtest import Backtest, backtest
    from rulekit.analysis.brief import simplify
    from rulekit.analysis.comparison import Comparison, compare
    from rulekit.analysis.cutoffs import set_cutoffs
    from rulekit.analysis.editor import TreeEditor
    from rulekit.analysis.evaluation.evaluate import evaluate
    from rulekit.analysis.evaluation.result import Evaluation
    from rulekit.analysis.explanation.explain import Explanation, explain
    from rulekit.analysis.mining import mine
    from rulekit.analysis.monitoring.monitor import Monitoring, monitor
    from rulekit.analysis.optimization.optimize import Optimization
    from rulekit.analysis.ranking import bin_features, rank_features
    from rulekit.analysis.recount import recount
    from rulekit.analysis.splits import explain_split
    from rulekit.analysis.tuning import Tuning, tune
    from rulekit.analysis.verification.checks import check
    from rulekit.database.sampling import draw_sample
    from rulekit.database.tables import DatabaseTable
    from rulekit.io.book_files import load, save
    from rulekit.io.tables import read_table
    from rulekit.learning.classifier import C45Classifier
    from rulekit.learning.loan_terms import set_terms
    from rulekit.learning.reason_codes import set_reasons
    from rulekit.model.conditions import Interval, Levels
    from rulekit.rules import Rule
    from rulekit.scoring.rule_book import RuleBook
    from rulekit.workflow.building import build
    from rulekit.workflow.library import learn, matrix
    from rulekit.workflow.studying import optimize

# Imported on first use, so that the command line starts quickly.
_HOMES = {
    "Backtest": "analysis.backtest",
    "C45Classifier": "learning.classifier",
    "Comparison": "analysis.comparison",
    "DatabaseTable": "database.tables",
    "Evaluation": "analysis.evaluation.result",
    "Explanation": "analysis.explanation.explain",
    "Interval": "model.conditions",
    "Levels": "model.conditions",
    "Monitoring": "analysis.monitoring.monitor",
    "Optimization": "analysis.optimization.optimize",
    "Rule": "rules",
    "RuleBook": "scoring.rule_book",
    "TreeEditor": "analysis.editor",
    "Tuning": "analysis.tuning",
    "backtest": "analysis.backtest",
    "bin_features": "analysis.ranking",
    "build": "workflow.building",
    "check": "analysis.verification.checks",
    "compare": "workflow.library",
    "draw_sample": "database.sampling",
    "evaluate": "analysis.evaluation.evaluate",
    "explain": "analysis.explanation.explain",
    "explain_split": "analysis.splits",
    "learn": "workflow.library",
    "load": "io.book_files",
    "matrix": "workflow.library",
    "mine": "analysis.mining",
    "monitor": "analysis.monitoring.monitor",
    "optimize": "workflow.studying",
    "rank_features": "analysis.ranking",
    "read_table": "io.tables",
    "recount": "analysis.recount",
    "save": "io.book_files",
    "set_cutoffs": "analysis.cutoffs",
    "set_reasons": "learning.reason_codes",
    "set_terms": "learning.loan_terms",
    "simplify": "analysis.brief",
    "tune": "analysis.tuning",
}
# Their `policy` or `reasons` may be a file, which their own layers cannot read.
_TAKE_FILES = ("backtest", "bin_features", "mine", "rank_features", "set_reasons", "tune")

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
    "Optimization",
    "Rule",
    "RuleBook",
    "RulekitError",
    "RulekitWarning",
    "TreeEditor",
    "Tuning",
    "__version__",
    "backtest",
    "bin_features",
    "build",
    "check",
    "compare",
    "draw_sample",
    "evaluate",
    "explain",
    "explain_split",
    "export",
    "learn",
    "load",
    "matrix",
    "mine",
    "monitor",
    "optimize",
    "rank_features",
    "read_table",
    "recount",
    "save",
    "set_cutoffs",
    "set_reasons",
    "set_terms",
    "simplify",
    "tune",
    "workflow",
]

register_old_modules()


def __getattr__(name: str) -> Any:
    if name in ("export", "workflow"):
        return importlib.import_module(f"rulekit.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'rulekit' has no attribute {name!r}")
    found = getattr(importlib.import_module(f"rulekit.{_HOMES[name]}"), name)
    if name in _TAKE_FILES:
        from rulekit.workflow.library import reading_files

        return reading_files(found)
    return found


def __dir__() -> list[str]:
    return __all__
