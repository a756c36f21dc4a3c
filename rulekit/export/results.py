"""Each kind of result is matched here with its page, for files, the terminal and notebooks."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from rulekit._utils.language import _, current_language, language_named, use_language
from rulekit.analysis.backtest import Backtest
from rulekit.analysis.comparison import Comparison
from rulekit.analysis.evaluation.result import Evaluation, as_evaluation
from rulekit.analysis.explanation.explain import Explanation
from rulekit.analysis.monitoring.monitor import Monitoring
from rulekit.analysis.optimization.optimize import Optimization
from rulekit.analysis.ranking import Ranking
from rulekit.analysis.tuning import Tuning
from rulekit.errors import RulekitError
from rulekit.export.blocks import Field, Page, Section, Table
from rulekit.export.pages.backtest import backtest_page, mining_page
from rulekit.export.pages.comparison import comparison_page
from rulekit.export.pages.explanation import explanation_page
from rulekit.export.pages.monitoring import monitoring_page
from rulekit.export.pages.optimization import optimization_page
from rulekit.export.pages.ranking import ranking_page
from rulekit.export.pages.report import report_page
from rulekit.export.pages.tuning import tuning_page
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.wording import counted

Result = (
    RuleBook
    | Evaluation
    | Backtest
    | Comparison
    | Monitoring
    | Optimization
    | Tuning
    | Explanation
    | Ranking
    | pd.DataFrame
    | Page
)

_MOST_DECIMALS = 4  # in a plain table


def page_of(result: Result, lang: str | None = None, *, list_name: str = "") -> Page:
    """Give a result's page, in `lang` or else in the result's own language.

    `list_name` names the file, if there is one, that has every applicant whom a comparison moves.
    """
    with use_language(language_named(lang or _language_of(result))):
        match result:
            case Page():
                return result
            case RuleBook() | Evaluation():
                return report_page(as_evaluation(result, lang))
            case Backtest():
                return backtest_page(result)
            case Comparison():
                return comparison_page(result, list_name)
            case Monitoring():
                return monitoring_page(result)
            case Optimization():
                return optimization_page(result)
            case Tuning():
                return tuning_page(result)
            case Explanation():
                return explanation_page(result)
            case Ranking():
                return ranking_page(result)
            case pd.DataFrame():
                return mining_page(result) if _is_mined(result) else _plain_page(result)
    raise RulekitError(
        f"A {type(result).__name__} has no page. Pass a RuleBook, a DataFrame, or the result of "
        "evaluate, backtest, compare, monitor, tune or explain."
    )


def render_html(
    result: Result, title: str | None, lang: str | None, template: str | Path | None
) -> bytes:
    """Render a book's full report, or any other result's page."""
    from rulekit.export.html import render_page, render_report

    if not isinstance(result, RuleBook | Evaluation):
        return render_page(_titled_page(result, title, lang), template)
    evaluation = as_evaluation(result, lang)
    return render_report(evaluation, _titled_page(evaluation, title, None), template)


def render_excel(
    result: Result, title: str | None, lang: str | None
) -> tuple[bytes, RuleBook | None]:
    """Render a book's workbook, or any other result's page. Give also the book that it holds."""
    from rulekit.analysis.evaluation.result import with_title
    from rulekit.export.excel.pages import render_page
    from rulekit.export.excel.workbook import render_workbook

    if not isinstance(result, RuleBook | Evaluation):
        return render_page(_titled_page(result, title, lang)), None
    evaluation = as_evaluation(result, lang)
    titled = with_title(evaluation, title)
    return render_workbook(titled, page_of(titled)), evaluation.book


def _titled_page(result: Result, title: str | None, lang: str | None) -> Page:
    page = page_of(result, lang)
    return replace(page, title=title) if title else page


def _language_of(result: object) -> str:
    if isinstance(result, Evaluation | Monitoring | Explanation):
        return result.book.lang
    if isinstance(result, pd.DataFrame):
        return str(result.attrs.get("lang", current_language()))
    return getattr(result, "lang", current_language())


def _is_mined(table: pd.DataFrame) -> bool:
    """Tell the table of `mine` from that of a back-test, which also says what dropping would do."""
    return "added_hits" in table and "approvals_if_dropped" not in table


def _plain_page(table: pd.DataFrame) -> Page:
    if any(table.index.names) or not pd.api.types.is_integer_dtype(table.index):
        table = table.reset_index(allow_duplicates=True)
    fields = [_plain_field(str(name), column) for name, column in table.items()]
    rows = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    size = f"{counted(len(rows), 'row')} · {counted(len(fields), 'column')}"
    section = Section("table", _("Table"), [Table("", fields, rows)] if fields else [])
    return Page(_("Table"), subtitle=size, sections=[section])


def _plain_field(title: str, column: pd.Series) -> Field:
    """Show numbers with no more decimals than they need."""
    if pd.api.types.is_integer_dtype(column):
        return Field(title, "exact")
    if not pd.api.types.is_float_dtype(column):
        return Field(title)
    enough = (places for places in range(_MOST_DECIMALS) if column.round(places).equals(column))
    return Field(title, "decimal", next(enough, _MOST_DECIMALS))
