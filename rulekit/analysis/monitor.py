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
from rulekit.analysis import drift
from rulekit.analysis.decided import tally_table
from rulekit.analysis.drift import PeriodFigures
from rulekit.book.data import is_current
from rulekit.database.counting import tally_remote
from rulekit.database.tables import as_remote
from rulekit.errors import RulekitError
from rulekit.io.tables import used_columns_of
from rulekit.io.tables.periods import NO_DATE, NO_SEGMENT, united_groups
from rulekit.model.counts import TEST
from rulekit.model.tally import ALL, Key, Tally, merged, sum_over_periods
from rulekit.scoring.rule_book import RuleBook
from rulekit.scoring.units import UnitCheck
from rulekit.text.listing import sample_name

PSI_BANDS = (0.10, 0.25)
# The chance of any alert on unchanged rows. The tables of tests share it equally.
_FALSE_ALARM_RATE = 0.01
_N_TABLES = 4
# A rate must rise this far to be an alert. The bar is higher for values that are normal in small
# numbers (blanks and rare levels) than for those that the book cannot read.
_MIN_RISE_IF_EXPECTED = 0.05
_MIN_RISE_IF_UNREADABLE = 0.01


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
        with use_language(self.book.lang):
            alerts = list_alerts(
                self.book,
                reference=self.reference,
                summary=self.summary,
                rules=self.rules,
                stability=self.stability,
                quality=self.quality,
            )
        units = [Alert(ALL, "units", name, fault) for name, fault in self.unit_faults.items()]
        return pd.DataFrame([*units, *alerts], columns=list(Alert._fields))

    def __repr__(self) -> str:
        return "\n".join(self.alerts["message"]) or "No alerts."


def require_counts(book: RuleBook) -> None:
    if not _has_current_counts(book, book.main_sample):
        raise RulekitError(
            "The book has no counts to set new rows against, as after an edit. Count it on past "
            "loans with `rulekit check BOOK --data FILE --out DIR`, and monitor that book."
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
    if not (len(psi_bands) == 2 and 0 < psi_bands[0] <= psi_bands[1] < math.inf):
        raise RulekitError("psi_bands must be two rising numbers, such as 0.10 and 0.25.")
    require_counts(book)
    checks = {column.name: UnitCheck(column) for column in used_columns_of(book)}
    tally = _tally_rows(book, data, by, checks)
    months = united_groups({key.period for key in tally} - {ALL}, by) if by else {}
    reference = TEST if _has_current_counts(book, TEST) else book.main_sample
    overall = PeriodFigures(book, tally, ALL, reference)
    periods = [overall, *(PeriodFigures(book, tally, month, reference) for month in months)]
    with use_language(book.lang):
        bins = pd.DataFrame(
            overall.bin_rows(), columns=["column", "bin", "expected_share", "share"]
        )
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
    no_amount = tally.get(Key(ALL, "no_amount", 0))
    return Monitoring(
        book=book,
        psi_bands=(float(psi_bands[0]), float(psi_bands[1])),
        reference=reference,
        summary=summary,
        stability=stability,
        rules=rules,
        quality=quality,
        bins=bins,
        rows_without_amount=no_amount.n_rows if no_amount else 0,
        unit_faults=unit_faults,
        weighted_by=book.schema.weight if any(each.squares for each in tally.values()) else None,
    )


def _has_current_counts(book: RuleBook, sample: str) -> bool:
    return sample in book.samples and is_current(book, book.samples[sample])


def _tally_rows(
    book: RuleBook, data: Any, by: str | None, checks: Mapping[str, UnitCheck]
) -> Tally:
    """Count the rows of each month, and add their totals as the period "all"."""
    if remote := as_remote(data):
        tally = tally_remote(book, remote, by)
    else:
        chunks = data if isinstance(data, Iterator | list | tuple) else [data]
        tally = merged(_tally_chunk(book, as_pandas(chunk), by, checks) for chunk in chunks)
    if not any(counts.weight for counts in tally.values()):
        raise RulekitError("There are no rows to monitor.")
    if by:
        names = united_groups((key.period for key in tally), by)
        tally = merged({key._replace(period=names[key.period]): tally[key]} for key in tally)
    return tally | sum_over_periods(tally)


def _tally_chunk(
    book: RuleBook, chunk: pd.DataFrame, by: str | None, checks: Mapping[str, UnitCheck]
) -> Tally:
    tally, columns = tally_table(book, chunk, by), named_columns(chunk)
    for name, check in checks.items():
        check.add(columns[name])
    return tally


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
            [drift.chance_of_rates(before, train_rows, after, n_rows) for before, after in rates]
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


class Alert(NamedTuple):
    """One row of `Monitoring.alerts`.

    `subject` is what the alert is about: a rule's id, a column, "rules" or "score". It is empty
    for the overall bad rate and for the default rule.
    """

    period: str
    kind: str
    subject: str
    message: str


def list_alerts(
    book: RuleBook,
    *,
    reference: str,
    summary: pd.DataFrame,
    rules: pd.DataFrame,
    stability: pd.DataFrame,
    quality: pd.DataFrame,
) -> list[Alert]:
    """List the alerts in reading order. The arguments are the fields of a `Monitoring`."""
    alerts = [
        *_bad_rate_alerts(summary, reference),
        *_bad_rate_alerts(rules, reference),
        *_stability_alerts(book, stability),
        *_quality_alerts(book, quality),
    ]
    return [
        alert._replace(message=period_name(alert.period) + _(": ") + alert.message)
        for alert in sorted(alerts, key=_reading_order)
    ]


def period_name(period: str) -> str:
    if period == ALL:
        return _("All rows")
    if period == NO_DATE:
        return _("No date")
    if period == NO_SEGMENT:
        return _("No segment")
    return period


def subject_name(book: RuleBook, kind: str, column: str) -> str:
    """Name what a row of the stability table or the quality table measures."""
    if kind == "rules":
        return _("The rules")
    if kind == "score":
        return _("The score")
    if kind == "default":
        return _("The default rule")
    return book.schema[column].title


def _reading_order(alert: Alert) -> tuple[bool, bool]:
    """Put alerts on all the rows before those on a month, and single rules last in each group."""
    is_one_month = alert.period != ALL
    is_one_rule = alert.kind == "bad_rate" and bool(alert.subject)
    return is_one_month, is_one_rule


def _bad_rate_alerts(table: pd.DataFrame, reference: str) -> Iterator[Alert]:
    """Word the alerts of the summary table, or of the rules table, which has a `rule` column."""
    if "rule" in table.columns:
        template = _("the bad rate of {rule} is {now}, against {before} in the {sample} sample.")
    else:
        template = _("the bad rate is {now}, against {before} in the {sample} sample.")
    for row in table[table["bad_rate_alert"]].to_dict("records"):
        rule_id = row.get("rule", "")
        message = template.format(
            rule=rule_id,
            now=percent(row["bad_rate"]),
            before=percent(row["expected_bad_rate"]),
            sample=sample_name(reference).lower(),
        )
        yield Alert(row["period"], "bad_rate", rule_id, message)


def _stability_alerts(book: RuleBook, stability: pd.DataFrame) -> Iterator[Alert]:
    for row in stability[stability["status"] == "alert"].to_dict("records"):
        message = _(
            "the spread of rows has shifted ({subject}, PSI {psi}).",
            subject=subject_name(book, row["kind"], row["column"]),
            psi=decimal(row["psi"]),
        )
        yield Alert(row["period"], "psi", row["column"] or row["kind"], message)


def _quality_alerts(book: RuleBook, quality: pd.DataFrame) -> Iterator[Alert]:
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
