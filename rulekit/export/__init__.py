"""A book in the forms that people and systems use.

Each function takes a book or an evaluation. `lang`, "en" or "zh", overrules the book's language.
"""

from pathlib import Path

from rulekit.analysis.evaluation import Evaluation, as_evaluation
from rulekit.errors import RulekitError
from rulekit.files import write_files
from rulekit.language import Language
from rulekit.rules import RuleBook

__all__ = ["to_diagram", "to_excel", "to_html"]

# Each renderer is imported when it is needed, because their libraries are slow to load.


def to_html(
    source: RuleBook | Evaluation,
    path: str | Path,
    *,
    title: str | None = None,
    template: str | Path | None = None,
    lang: Language | None = None,
) -> None:
    """Write the report: one file that works offline and prints.

    `template` is a folder whose files replace the built-in templates of the same names.
    """
    from rulekit.export.html import render_report

    _require_suffix(path, ".html", ".htm")
    write_files({Path(path): render_report(as_evaluation(source, lang), title, template)})


def to_excel(
    source: RuleBook | Evaluation,
    path: str | Path,
    *,
    title: str | None = None,
    lang: Language | None = None,
) -> None:
    """Write the workbook for committees and underwriters."""
    from rulekit.export.excel.workbook import render_workbook

    _require_suffix(path, ".xlsx")
    write_files({Path(path): render_workbook(as_evaluation(source, lang), title)})


def to_diagram(
    source: RuleBook | Evaluation, path: str | Path, *, lang: Language | None = None
) -> None:
    """Draw the book as .svg, .png, .pdf or .dot. No system Graphviz is needed."""
    from rulekit.export.diagram import SUFFIXES, render_diagram

    suffix = _require_suffix(path, *SUFFIXES)
    write_files({Path(path): render_diagram(as_evaluation(source, lang).book, suffix)})


def _require_suffix(path: str | Path, *allowed: str) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in allowed:
        raise RulekitError(f"{path}: the name must end in {' or '.join(allowed)}.")
    return suffix
