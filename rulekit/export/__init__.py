"""These functions write a rule book as a report, a workbook, a diagram, or a form to deploy.

Each function takes a book or an evaluation, and `to_html` and `to_excel` take any other result too.
`lang`, "en" or "zh", overrules the book's language. A file that a person has made or changed is
replaced only with `force`.
"""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

import pandas as pd

from rulekit._utils.language import Language
from rulekit.errors import RulekitError
from rulekit.io.output.guard import Guard
from rulekit.scoring.rule_book import RuleBook, warn_of_uncounted_risks

if TYPE_CHECKING:
    from rulekit.analysis.evaluation.result import Evaluation
    from rulekit.export.results import Result

__all__ = [
    "to_diagram",
    "to_dmn",
    "to_excel",
    "to_html",
    "to_pmml",
    "to_python",
    "to_sql",
    "to_test_cases",
]

# Each renderer is imported when it is needed, because their libraries are slow to load.


def to_html(
    source: Result,
    path: str | Path,
    *,
    title: str | None = None,
    template: str | Path | None = None,
    lang: Language | None = None,
    force: bool = False,
) -> None:
    """Write a book's report, or another result's page, as one file that works offline and prints.

    `source` is a book, a DataFrame, or the result of `evaluate`, `backtest`, `compare`, `monitor`,
    `tune` or `explain`. `template` is a folder whose files replace the built-in templates of the
    same names.
    """
    from rulekit.export.results import render_html

    _require_suffix(path, ".html", ".htm")
    Guard(force=force).write({Path(path): render_html(source, title, lang, template)})


def to_excel(
    source: Result,
    path: str | Path,
    *,
    audience: Literal["analysts", "underwriters"] = "analysts",
    title: str | None = None,
    lang: Language | None = None,
    force: bool = False,
) -> None:
    """Write a book's workbook, which can be edited and read back, or any other result's page.

    With `audience="underwriters"` the workbook is a protected form, the policy on one page and a
    batch sheet. It has no figures from past loans but the risks, and cannot be read back.
    """
    from rulekit.export.excel.workbook import render_for_underwriters
    from rulekit.export.results import render_excel

    _require_suffix(path, ".xlsx")
    if audience == "analysts":
        workbook, book = render_excel(source, title, lang)
    elif audience == "underwriters":
        evaluation = _as_evaluation(cast(RuleBook, source), lang)  # It refuses any other result.
        workbook, book = render_for_underwriters(evaluation.book, title), None
    else:
        raise RulekitError(f'`audience=` is "analysts" or "underwriters", not "{audience}".')
    Guard(force=force, book=book).write({Path(path): workbook})


def to_diagram(
    source: RuleBook | Evaluation,
    path: str | Path | None = None,
    *,
    layout: Literal["left-right", "top-down"] = "left-right",
    depth: int | None = None,
    fold: bool = False,
    node: int | None = None,
    applicant: pd.DataFrame | pd.Series | Mapping[str, Any] | None = None,
    holdout: bool = False,
    lang: Language | None = None,
    force: bool = False,
) -> object:
    """Draw the book as .svg, .png, .pdf or .dot. With no `path`, return it for a notebook to show.

    `depth` folds what lies more than so many splits down, and `fold` folds each branch whose rules
    all give one decision. `node` starts from the node with that number. `applicant`, which is a
    dict, a Series or a table of one row, has their path marked. `holdout` adds the hold-out's
    figures.

    A large tree is folded, but a PDF has all of it, on as many A4 pages as it needs. No system
    Graphviz is needed.
    """
    from rulekit.export.diagram import SUFFIXES, inline_diagram, render_diagram

    options = {
        "layout": layout,
        "depth": depth,
        "fold": fold,
        "node": node,
        "applicant": applicant,
        "holdout": holdout,
    }
    book = _as_evaluation(source, lang).book
    if path is None:
        return inline_diagram(book, **options)
    suffix = _require_suffix(path, *SUFFIXES)
    Guard(force=force).write({Path(path): render_diagram(book, suffix, **options)})
    return None


def to_sql(
    source: RuleBook | Evaluation,
    table: str = "applicants",
    *,
    dialect: str = "duckdb",
    prefix: str = "",
    columns: Mapping[str, str] | None = None,
    lang: Language | None = None,
) -> str:
    """Return a SELECT that gives the table's columns, followed by the book's answers.

    The added columns are `rule`, `decision`, `risk`, any `score`, `reason`, and any loan terms and
    reason codes. `prefix` goes before their names. The tests run the dialects "duckdb", "sqlite",
    "postgres", "mysql" and "spark". Queries for "bigquery", "databricks", "snowflake" and "tsql"
    are marked as not run. "standard" is for any other engine: it uses no vendor's function, assumes
    typed columns, and also returns its working columns.

    `columns` is {the book's name: the table's name}, for columns that the table names otherwise.
    """
    from rulekit.export.deploy.sql import render_sql

    if isinstance(table, PathLike) or table.lower().endswith(".sql"):
        raise RulekitError(
            f'"{table}" is a file, but `table` names the table that the query reads. to_sql '
            "returns text: write that to the file, or use `rulekit export BOOK --out FILE`."
        )
    return render_sql(_book_to_deploy(source, lang), table, dialect, prefix, columns)


def to_pmml(
    source: RuleBook | Evaluation,
    path: str | Path,
    *,
    prefix: str = "",
    lang: Language | None = None,
    force: bool = False,
) -> None:
    """Write PMML 4.4, with the same outputs as `to_sql` adds."""
    from rulekit.export.deploy.pmml import render_pmml

    _require_suffix(path, ".pmml", ".xml")
    Guard(force=force).write({Path(path): render_pmml(_book_to_deploy(source, lang), prefix)})


def to_dmn(
    source: RuleBook | Evaluation,
    path: str | Path,
    *,
    lang: Language | None = None,
    force: bool = False,
) -> None:
    """Write DMN 1.3, whose decision "answer" has the same fields as `to_sql` adds."""
    from rulekit.export.deploy.dmn import render_dmn

    _require_suffix(path, ".dmn", ".xml")
    Guard(force=force).write({Path(path): render_dmn(_book_to_deploy(source, lang))})


def to_python(
    source: RuleBook | Evaluation,
    path: str | Path,
    *,
    lang: Language | None = None,
    force: bool = False,
) -> None:
    """Write a module that needs only the standard library. Its `decide` is `RuleBook.decide`."""
    from rulekit.export.deploy.python import render_python

    _require_suffix(path, ".py")
    Guard(force=force).write({Path(path): render_python(_book_to_deploy(source, lang))})


def to_test_cases(
    source: RuleBook | Evaluation,
    path: str | Path,
    *,
    lang: Language | None = None,
    force: bool = False,
) -> None:
    """Write applicants at every edge of the rules with their right answers, as .csv or .parquet."""
    from rulekit.export.deploy.cases import render_cases

    suffix = _require_suffix(path, ".csv", ".parquet")
    Guard(force=force).write({Path(path): render_cases(_book_to_deploy(source, lang), suffix)})


def _as_evaluation(source: RuleBook | Evaluation, lang: Language | None) -> Evaluation:
    # `score` writes through this package, and should not wait for the analysis to load.
    from rulekit.analysis.evaluation.result import as_evaluation

    return as_evaluation(source, lang)


def _book_to_deploy(source: RuleBook | Evaluation, lang: Language | None) -> RuleBook:
    book = _as_evaluation(source, lang).book
    warn_of_uncounted_risks(book)
    return book


def _require_suffix(path: str | Path, *allowed: str) -> str:
    """Return the path's suffix in lower case, or raise an error if it is not an allowed one."""
    suffix = Path(path).suffix.lower()
    if suffix not in allowed:
        raise RulekitError(f"{path}: the name must end in {' or '.join(allowed)}.")
    return suffix


def notebook_html(result: Any) -> str:
    """Give the HTML by which a notebook shows a result."""
    from rulekit.export.html import book_fragment, page_fragment
    from rulekit.export.results import page_of

    shown = (
        book_fragment(result) if isinstance(result, RuleBook) else page_fragment(page_of(result))
    )
    # Without these classes, a notebook would set the text between two dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{shown}</div>'
