"""This module checks new rows for drift. It needs the book's counts, and no training rows."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rulekit._utils.formatting import decimal, percent
from rulekit._utils.language import _, use_language
from rulekit._utils.notebook import ShownInNotebook
from rulekit._utils.values import as_pandas, named_columns
from rulekit.analysis.decided import DecidedTable, read_ledger
from rulekit.analysis.monitoring.drift import PeriodFigures, chance_of_rates
from rulekit.book.column_styles import used_columns_of
from rulekit.database.counting import tally_remote
from rulekit.database.tables import as_remote
from rulekit.errors import RulekitError
from rulekit.model.counts import TEST
from rulekit.model.periods import NO_DATE, NO_SEGMENT, united_groups
from rulekit.model.tally import ALL, NO_AMOUNT, Tally
from rulekit.scoring.deciding import decide
from rulekit.scoring.input_checks import UnitCheck
from rulekit.scoring.rule_book import RuleBook, require_book
from rulekit.text.listing import sample_name

PSI_BANDS = (0.10, 0.25)
# The chance of any alert on unchanged rows. The tables of tests share it equally.
_FALSE_ALARM_RATE = 0.01
_N_TABLES = 4
# A rate must rise this far to be an alert. The bar is higher for values that are normal in small
# numbers (blanks and rare levels) than for those that the book cannot read.
_MIN_RISE_IF_EXPECTED = 0.05
_MIN_RISE_IF_UNREADABLE = 0.01


class Alert(NamedTuple):
    """One row of `Monitoring.alerts`.

    `subject` is what the alert is about: a rule's id, a column, "rules" or "score". It is empty
    for the overall bad rate and for the default rule.
    """

    period: str
    kind: str
    subject: str
    message: str


@dataclass(frozen=True)
class Monitoring(ShownInNotebook):
    """The result of `monitor`: tables that compare the new rows with the book's own counts.

    Each table but `bins` has a `period`: "all", and each month or segment of `by`.
    `stability` has the PSI of the rules, of any score and of each used column. `rules` has hit
    rates and bad rates, `quality` the rates of blanks, new values and the default rule, and `bins`
    the shares behind each column's PSI. `reference` is the sample that bad rates are set against.

    A row of `summary` has `alert` if its period has any. A row of `rules` has it if the rule's
    `bad_rate_alert` or `hit_rate_alert` is set. Both have money too, if the book and the rows have
    an `exposure`. It leaves out the `rows_without_amount`. `unit_faults` says, by column, why one
    seems to be in other units than in training.
    """

    book: RuleBook
    psi_bands: tuple[float, float]
    reference: str
    summary: pd.DataFrame
    stability: pd.DataFrame
    rules: pd.DataFrame
    quality: pd.DataFrame
    bins: pd.DataFrame
    rows_without_amount: int = 0
    unit_faults: Mapping[str, str] = field(default_factory=dict)
    weighted_by: str | None = None

    @property
    def alerts(self) -> pd.DataFrame:
        """A row for each alert: `period`, `kind`, `subject` and `message`. Empty if all is well."""
        rows = [Alert(ALL, "units", name, fault) for name, fault in self.unit_faults.items()]
        with use_language(self.book.lang):
            alerts = [*_bad_rate_alerts(self), *_drift_alerts(self)]
            for alert in sorted(alerts, key=_reading_order):
                message = period_name(alert.period) + _(": ") + alert.message
                rows.append(alert._replace(message=message))
        return pd.DataFrame(rows, columns=list(Alert._fields))

    def __repr__(self) -> str:
        return "\n".join(self.alerts["message"]) or "No alerts."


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
    psi_bands: tuple[float, float] = PSI_BANDS,
) -> Monitoring:
    """Compare new rows with the counts that the book stores. The rows need no outcomes.

    `data` is a DataFrame, an iterable of them, a Spark DataFrame or a `DatabaseTable`. `by` names a
    column of dates or segments, for figures by each month or segment. A PSI from the first of
    `psi_bands` is to be watched, and from the second it is an alert, unless the rows are so few
    that chance could explain it.
    """
    require_book(book)
    if not (len(psi_bands) == 2 and 0 < psi_bands[0] <= psi_bands[1] < math.inf):
        raise RulekitError("`psi_bands=` must be two rising numbers, such as 0.10 and 0.25.")
    require_counts(book)
    checks = {column.name: UnitCheck(column) for column in used_columns_of(book)}
    tallies = _tally_periods(book, data, by, checks)
    reference = TEST if TEST in book.current_samples else book.main_sample
    periods = [PeriodFigures(book, tally, period, reference) for period, tally in tallies.items()]
    with use_language(book.lang):
        headings = ["column", "bin", "expected_share", "share"]
        bins = pd.DataFrame(periods[0].bin_rows(), columns=headings)
        unit_faults = {name: check.fault for name, check in checks.items() if check.fault}
    summary = pd.DataFrame(period.summary_row() for period in periods)
    rules = pd.DataFrame(row for period in periods for row in period.rule_rows())
    for table in (summary, rules):
        table["bad_rate_alert"] = _is_significant(table.pop("p_value"))
    stability, quality = _stability_table(periods, psi_bands), _quality_table(book, periods)
    rules["hit_rate_alert"] = _hit_rate_alerts(book, rules, stability, quality)
    rules["alert"] = rules["bad_rate_alert"] | rules["hit_rate_alert"]
    alerted = (
        rules[rules["alert"]],
        stability[stability["status"] == "alert"],
        quality[quality["alert"]],
    )
    alerted_periods = {period for table in alerted for period in table["period"]}
    if unit_faults:
        alerted_periods.add(ALL)
    summary["alert"] = summary["bad_rate_alert"] | summary["period"].isin(alerted_periods)
    return Monitoring(
        book=book,
        psi_bands=(float(psi_bands[0]), float(psi_bands[1])),
        reference=reference,
        summary=summary,
        stability=stability,
        rules=rules,
        quality=quality,
        bins=bins,
        rows_without_amount=tallies[ALL].counts(NO_AMOUNT, 1).n_rows,
        unit_faults=unit_faults,
        weighted_by=book.schema.weight if tallies[ALL].total.squares else None,
    )


def _tally_periods(
    book: RuleBook, data: Any, by: str | None, checks: Mapping[str, UnitCheck]
) -> dict[str, Tally]:
    """Count all the rows, as the period `ALL`, and then each month or segment in order."""
    counted: list[tuple[str, Tally]] = []
    if remote := as_remote(data):
        counted += tally_remote(book, remote, by, need_amounts="none", bins=True).items()
    else:
        chunks = data if isinstance(data, Iterator | list | tuple) else [data]
        for chunk in map(as_pandas, chunks):
            decisions, ledger = decide(book.plan, chunk), read_ledger(book.schema, chunk)
            counted += DecidedTable(book, chunk, decisions, ledger).tallies(by, bins=True).items()
            for name, check in checks.items():
                check.add(named_columns(chunk)[name])
    counted = [(group, tally) for group, tally in counted if tally.total.n_rows]
    if not any(tally.total.weight for _group, tally in counted):
        raise RulekitError("There are no rows to monitor.")
    periods = {ALL: Tally.sum_of(tally for _group, tally in counted)}
    names = united_groups((group for group, _tally in counted), by) if by else {}
    for period in dict.fromkeys(names.values()):
        periods[period] = Tally.sum_of(tally for group, tally in counted if names[group] == period)
    return periods


def _stability_table(periods: list[PeriodFigures], psi_bands: tuple[float, float]) -> pd.DataFrame:
    table = pd.DataFrame(row for period in periods for row in period.stability_rows())
    watch_from, alert_from = psi_bands
    is_significant = _is_significant(table.pop("p_value"))
    table["status"] = np.select(
        [table["psi"] < watch_from, ~is_significant, table["psi"] < alert_from],
        ["stable", "too few", "watch"],
        default="alert",
    )
    return table


def _quality_table(book: RuleBook, periods: list[PeriodFigures]) -> pd.DataFrame:
    table = pd.DataFrame(row for period in periods for row in period.quality_rows())
    min_rises = [_min_rise(book, kind, name) for kind, name in table[["kind", "column"]].to_numpy()]
    has_risen = table["rate"] - table["expected_rate"] >= min_rises
    table["alert"] = _is_significant(table.pop("p_value")) & has_risen
    return table


def _hit_rate_alerts(
    book: RuleBook, rules: pd.DataFrame, stability: pd.DataFrame, quality: pd.DataFrame
) -> pd.Series:
    """Mark the rules behind the alerts on the default rule and on the spread over the rules."""
    default_alerts = quality[(quality["kind"] == "default") & quality["alert"]]
    is_marked = (rules["rule"] == book.default.id) & rules["period"].isin(default_alerts["period"])
    spread_alerts = stability[(stability["kind"] == "rules") & (stability["status"] == "alert")]
    deciders = rules[rules["rule"].isin([rule.id for rule in book.deciders])]
    train_rows = book.samples[book.main_sample].total.effective_size
    for period in spread_alerts["period"]:
        rows = deciders[deciders["period"] == period]
        n_rows, rates = rows["rows"].sum(), rows[["expected_hit_rate", "hit_rate"]].to_numpy()
        chances = np.array(
            [chance_of_rates(before, train_rows, after, n_rows) for before, after in rates]
        )
        # If no single rule has moved beyond chance, the one that comes nearest is marked.
        is_marked[rows.index[chances <= max(_FALSE_ALARM_RATE / len(rows), chances.min())]] = True
    return is_marked


def _is_significant(p_values: pd.Series) -> pd.Series:
    """Apply Bonferroni's correction, so that more rules or months raise no more false alarms."""
    return p_values < _FALSE_ALARM_RATE / _N_TABLES / len(p_values)


def _min_rise(book: RuleBook, kind: str, column: str) -> float:
    is_expected = kind == "blank" or (kind == "new" and book.schema[column].has_other)
    return _MIN_RISE_IF_EXPECTED if is_expected else _MIN_RISE_IF_UNREADABLE


def period_name(period: str) -> str:
    names = {ALL: _("All rows"), NO_DATE: _("No date"), NO_SEGMENT: _("No segment")}
    return names.get(period, period)


def subject_name(book: RuleBook, kind: str, column: str) -> str:
    """Name what a row of the stability table or the quality table measures."""
    names = {"rules": _("The rules"), "score": _("The score"), "default": _("The default rule")}
    return names.get(kind) or book.schema[column].title


def _reading_order(alert: Alert) -> tuple[bool, bool]:
    """Put alerts on all the rows before those on a month, and single rules last in each group."""
    is_one_month = alert.period != ALL
    is_one_rule = alert.kind == "bad_rate" and bool(alert.subject)
    return is_one_month, is_one_rule


def _bad_rate_alerts(result: Monitoring) -> Iterator[Alert]:
    overall = _("the bad rate is {now}, against {before} in the {sample} sample.")
    of_rule = _("the bad rate of {rule} is {now}, against {before} in the {sample} sample.")
    for table, template in ((result.summary, overall), (result.rules, of_rule)):
        for row in table[table["bad_rate_alert"]].to_dict("records"):
            rule_id = row.get("rule", "")
            message = template.format(
                rule=rule_id,
                now=percent(row["bad_rate"]),
                before=percent(row["expected_bad_rate"]),
                sample=sample_name(result.reference).lower(),
            )
            yield Alert(row["period"], "bad_rate", rule_id, message)


def _drift_alerts(result: Monitoring) -> Iterator[Alert]:
    book, stability, quality = result.book, result.stability, result.quality
    for row in stability[stability["status"] == "alert"].to_dict("records"):
        message = _(
            "the mix of applicants has shifted ({subject}, PSI {psi}).",
            subject=subject_name(book, row["kind"], row["column"]),
            psi=decimal(row["psi"]),
        )
        yield Alert(row["period"], "psi", row["column"] or row["kind"], message)
    for row in quality[quality["alert"]].to_dict("records"):
        kind, column = row["kind"], row["column"]
        message = _quality_template(book, kind, column).format(
            column=subject_name(book, kind, column),
            now=percent(row["rate"]),
            before=percent(row["expected_rate"]),
        )
        yield Alert(row["period"], kind, column, message)


def _quality_template(book: RuleBook, kind: str, column: str) -> str:
    if kind == "default":
        return _("the default rule takes {now} of rows, against {before} in training.")
    if kind == "blank":
        return _("{column} is blank in {now} of rows, against {before} in training.")
    if book.schema[column].has_other:
        return _("{column} has a rare or new level in {now} of rows, against {before} in training.")
    if book.schema[column].kind == "number":
        return _(
            "{column} is unreadable or outside its accepted range in {now} of rows, against "
            "{before} in training."
        )
    return _("{column} is new or unreadable in {now} of rows, against {before} in training.")
