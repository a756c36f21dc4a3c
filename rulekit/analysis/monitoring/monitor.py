"""`monitor` counts the new rows, makes each comparison, and says which are alerts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.language import use_language
from rulekit._utils.notebook import ShownInNotebook
from rulekit._utils.values import Mask, named_columns
from rulekit.analysis.monitoring.alerts import SOURCES, Alert, merged
from rulekit.analysis.monitoring.bad_rates import BadRates, Vintages, reference_of
from rulekit.analysis.monitoring.drift import Drift
from rulekit.analysis.monitoring.findings import Findings
from rulekit.analysis.monitoring.overrides import follow, require_records
from rulekit.analysis.monitoring.portfolio import Key, Portfolio, count_loans
from rulekit.analysis.monitoring.significance import is_significant
from rulekit.book.column_styles import used_columns_of
from rulekit.errors import RulekitError
from rulekit.model.ages import Ages
from rulekit.model.tally import ALL
from rulekit.scoring.input_checks import UnitCheck
from rulekit.scoring.rule_book import RuleBook, require_book

PSI_BANDS = (0.10, 0.25)
_FAMILY_OF_KIND = {"young": "ages", "older": "ages", "segment": "segments"}


@dataclass(frozen=True, repr=False)
class Monitoring(Findings, ShownInNotebook):
    """The result of `monitor`: its `alerts`, and the tables of `Findings` that they come from."""

    @cached_property
    def alerts(self) -> pd.DataFrame:
        """A row for each alert: `period`, `kind`, `subject`, `message` and `action`."""
        with use_language(self.book.lang):
            return pd.DataFrame(self.worded_alerts(), columns=list(Alert._fields))

    def worded_alerts(self) -> list[Alert]:
        """Alerts on all the rows come before those on one month or segment."""
        alerts = (alert for source in SOURCES for alert in source(self))
        return sorted(alerts, key=lambda alert: alert.period != ALL)

    def __repr__(self) -> str:
        with use_language(self.book.lang):
            causes = merged(self.book, self.worded_alerts())
            return "\n".join(line for _first, line in causes) or "No alerts."


def require_counts(book: RuleBook) -> None:
    if book.main_sample not in book.current_samples:
        raise RulekitError(
            "The book has no counts to compare new rows with, as happens after an edit. Count it "
            "on past loans with rulekit.recount or `rulekit check BOOK --data FILE --out DIR`, "
            "and monitor that book."
        )


def monitor(
    book: RuleBook,
    data: Any,
    *,
    by: str | None = None,
    booked_on: str | None = None,
    as_of: Any = None,
    months_on_book: str | None = None,
    months_to_bad: str | None = None,
    mature: int | None = None,
    actual: str | None = None,
    system: str | None = None,
    approved: Sequence[object] = (),
    referred: Sequence[object] = (),
    rejected: Sequence[object] = (),
    withdrawn: Sequence[object] = (),
    challenger: RuleBook | None = None,
    arm: str | None = None,
    challenger_label: object = None,
    psi_bands: tuple[float, float] = PSI_BANDS,
) -> Monitoring:
    """Compare new applicants or booked loans, one to a row, with what the book expects of them.

    Parameters
    ----------
    data
        A DataFrame, an iterable of them, a Spark DataFrame or a `DatabaseTable`. Any row may lack
        an outcome.
    by
        A column of dates or segments, for figures by each month or segment.
    booked_on, as_of
        The column of booking dates, which gives months beside the segments of `by`, and the date
        on which the outcomes were taken. Together they give each loan's age.
    months_on_book
        The column of each loan's present age, in place of `as_of`.
    months_to_bad
        The column of the age at which each bad loan went bad, for vintage curves.
    mature
        The age from which an outcome is settled. Younger loans are judged only by earlier cohorts,
        and by whether they are already worse than the book expects.
    actual, system, approved, referred, rejected, withdrawn
        The columns of final decisions and of the system's own, and any unusual labels in them.
    challenger, arm, challenger_label
        A second book, the column that says which book decided, and the second book's label there.
    psi_bands
        A PSI from the first is to be watched, and from the second it is an alert, unless the rows
        are so few that chance could explain it.
    """
    books = [book] if challenger is None else [book, challenger]
    for each in books:
        require_book(each)
        require_counts(each)
    if not (len(psi_bands) == 2 and 0 < psi_bands[0] <= psi_bands[1] < math.inf):
        raise RulekitError("`psi_bands=` must be two rising numbers, such as 0.10 and 0.25.")
    ages = Ages(months_on_book, booked_on, as_of, mature)
    if months_to_bad:
        ages.require("months_to_bad")
    recorded = {"actual": actual, "system": system, "arm": arm}
    columns = {name: column for name, column in recorded.items() if column}
    labels = {"approved": approved, "referred": referred}
    labels |= {"rejected": rejected, "withdrawn": withdrawn}
    require_records(books, columns, labels, challenger_label)
    periods = {"by": by, "booked_on": booked_on}
    months = {"months_on_book": months_on_book, "months_to_bad": months_to_bad}
    keys = {name: Key(column, "period") for name, column in periods.items() if column}
    keys |= {name: Key(column, "months") for name, column in months.items() if column}
    keys |= {name: Key(column, "level") for name, column in columns.items()}
    checks = {column.name: UnitCheck(column) for column in used_columns_of(book)}

    def check_units(table: pd.DataFrame) -> None:
        for name, check in checks.items():
            check.add(named_columns(table)[name])

    counted = count_loans(books, data, keys, check_units)
    portfolio, found = follow(books, counted, ages, columns, labels, challenger_label)
    loans = portfolio.loans
    with use_language(book.lang):
        tables = _tables(portfolio)
        unit_faults = {name: check.fault for name, check in checks.items() if check.fault}
    _mark_alerts(book, tables, psi_bands)
    is_weighted = not (book.schema.weights_are_counts or (loans["squares"] == loans["rows"]).all())
    result = Monitoring(
        book=book,
        psi_bands=(float(psi_bands[0]), float(psi_bands[1])),
        reference=reference_of(book),
        ages=ages,
        **tables | found,
        is_booked_only=portfolio.is_booked_only,
        rows_without_amount=int(np.sum(loans.get("no_amount", 0) * portfolio.is_booked)),
        unit_faults=unit_faults,
        weighted_by=book.schema.weight if is_weighted else None,
    )
    result.summary["alert"] = result.summary["period"].isin(result.alerts["period"])
    return result


def _tables(portfolio: Portfolio) -> dict[str, Any]:
    """Make every table. A row that is a test has its `p_value`."""
    bad_rates, vintages = BadRates(portfolio), Vintages(portfolio)
    rows: dict[str, list[Any]] = {"summary": [], "rules": [], "stability": [], "quality": []}
    for period in portfolio.periods:
        drift, name = Drift(portfolio, period), {"period": period.name}
        summary = drift.summary_row() | bad_rates.summary_row(period)
        rows["summary"].append(name | summary | {"grouping": period.kind})
        of_rules = zip(drift.rule_rows(), bad_rates.rule_rows(period), strict=True)
        rows["rules"] += [name | hits | outcomes for hits, outcomes in of_rules]
        rows["stability"] += [name | row for row in drift.stability_rows()]
        rows["quality"] += [name | row for row in drift.quality_rows()]
        if period.kind == "all":
            headings = ["column", "bin", "expected_share", "share"]
            bins = pd.DataFrame(drift.bin_rows(), columns=headings)
    headings = ["kind", "period", "age", "loans", "bad_rate", "expected_bad_rate", "p_value"]
    further = pd.DataFrame([*bad_rates.further_rows(), *vintages.cohort_rows()], columns=headings)
    tables = {name: pd.DataFrame(each) for name, each in rows.items()}
    return tables | {"bins": bins, "approvals": further, "vintages": vintages.curves()}


def _mark_alerts(book: RuleBook, tables: dict[str, Any], psi_bands: tuple[float, float]) -> None:
    """Replace each table's p-values with the columns that mark its alerts."""
    summary, rules, further = tables["summary"], tables["rules"], tables["approvals"]
    stability, quality = tables["stability"], tables["quality"]
    kinds = [_FAMILY_OF_KIND.get(kind, "vintages") for kind in further["kind"]]
    further["alert"] = _judged(further, kinds)
    worse = further["period"][further["alert"] & (further["kind"] == "segment")]
    families = np.where(summary["period"] == ALL, "approvals", "months")
    summary["bad_rate_alert"] = _judged(summary, families) | summary["period"].isin(worse)
    families = np.where(rules["period"] == ALL, "rules", "rules by month")
    rules["bad_rate_alert"] = _judged(rules, families)
    quality["alert"] = _judged(quality, "quality")

    is_low, is_untested = stability["psi"] < psi_bands[0], stability["p_value"].isna()
    statuses = {
        "not judged": is_untested | (stability.pop("is_bound") & is_low),
        "stable": is_low,
        "too few": ~_judged(stability, "stability"),
        "watch": stability["psi"] < psi_bands[1],
    }
    stability["status"] = np.select(list(statuses.values()), list(statuses), default="alert")

    # The rules behind an alert on the spread over the rules, or on the default rule, are marked.
    shifted = stability["period"][(stability["kind"] == "rules") & (stability["status"] == "alert")]
    unruled = quality["period"][(quality["kind"] == "default") & quality["alert"]]
    is_default = (rules["rule"] == book.default.id) & rules["period"].isin(unruled)
    rules["hit_rate_alert"] = is_default | (rules.pop("has_moved") & rules["period"].isin(shifted))
    rules["alert"] = rules["bad_rate_alert"] | rules["hit_rate_alert"]


def _judged(table: pd.DataFrame, families: Any) -> Mask:
    """Take the p-values out of a table, and judge each among those of its row's family."""
    p_values = table.pop("p_value").to_numpy(float)
    families = np.broadcast_to(families, len(table))
    is_alert = np.zeros(len(table), bool)
    for family in set(families):
        is_alert[families == family] = is_significant(family, p_values[families == family])
    return is_alert
