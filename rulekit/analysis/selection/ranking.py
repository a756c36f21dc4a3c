"""Columns ranked by what each says about the outcome, alone."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any

import pandas as pd
from pydantic import Field

from rulekit._utils.progress import step
from rulekit._utils.validation import validated
from rulekit._utils.values import named_columns
from rulekit.conditions import Interval, Levels
from rulekit.counts import ratio
from rulekit.errors import RulekitError
from rulekit.learning.bins import DEFAULT_BINS, Binning, Bins, bin_column
from rulekit.learning.infer_schema import infer_column
from rulekit.learning.learn import code_prepared
from rulekit.learning.preparing import Prepared, prepare
from rulekit.learning.screening import suspicious_columns
from rulekit.learning.settings import Settings
from rulekit.text.wording import predicate

_FIGURES = ["gain", "net_gain", "split_information", "gain_ratio", "gini_gain", "iv", "blanks"]


@dataclass(frozen=True)
class _Options:
    binning: Binning
    n_bins: Annotated[int, Field(ge=2, le=100)]


@dataclass(frozen=True)
class Ranking:
    """The bins of each column that has any, and a flag for each column that needs care."""

    bins: dict[str, Bins]
    flags: dict[str, str]
    has_bad: bool

    @property
    def columns(self) -> pd.DataFrame:
        names = list(dict.fromkeys([*self.bins, *self.flags]))
        records = [self._figures(self.bins[name]) if name in self.bins else {} for name in names]
        frame = pd.DataFrame(records, pd.Index(names, name="column"))
        frame = frame.reindex(columns=[*_FIGURES, "bins", "best_cut", "best_split"])
        frame["flag"] = [self.flags.get(name, "") for name in names]
        usable = frame["flag"].isin(["", "leak"])
        order = (frame["net_gain"] + frame["gain"] * 1e-9).where(usable, -1)
        frame = frame.loc[order.sort_values(ascending=False, kind="stable").index]
        return frame if self.has_bad else frame.drop(columns="iv")

    def bin_table(self, name: str) -> pd.DataFrame:
        bins = self.bins[name]
        total = sum(each.weight for each in bins.counts)
        frame = pd.DataFrame(
            {
                "column": name,
                "bin": [_bin_words(bins, index) for index in range(len(bins.counts))],
                "rows": [each.n_rows for each in bins.counts],
                "share": [each.weight / total for each in bins.counts],
            }
        )
        if self.has_bad:
            frame["bads"] = [each.rows[-1] for each in bins.counts]
            frame["bad_rate"] = [each.bad_rate for each in bins.counts]
            frame["woe"], frame["iv"] = bins.woe_and_iv
        return frame

    def _figures(self, bins: Bins) -> dict[str, Any]:
        best, information = bins.best_split, bins.split_information
        weights = [each.weight for each in bins.counts]
        return {
            "gain": bins.gain,
            "net_gain": bins.net_gain,
            "split_information": information,
            "gain_ratio": bins.gain / information if information > 1e-9 else 0.0,
            "gini_gain": bins.gini_gain,
            "iv": float(bins.woe_and_iv[1].sum()) if self.has_bad else math.nan,
            "blanks": ratio(weights[-1] * bool(bins.conditions[-1].blank), sum(weights)),
            "bins": len(weights),
            "best_cut": best.high if isinstance(best, Interval) else math.nan,
            "best_split": predicate(best, replace(bins.column, special=())) if best else "",
        }


def rank_features(
    table: pd.DataFrame,
    *,
    target: str,
    bad: object = None,
    binning: Binning = "tree",
    n_bins: int = DEFAULT_BINS,
    **options: Any,
) -> pd.DataFrame:
    """By column, best first: `gain`, `gain_ratio`, `gini_gain`, `iv`, `best_cut`, `flag` and more.

    Numbers are cut into at most `n_bins` bins by a `"tree"` on that column, or by equal
    `"frequency"` or `"width"`. Identifiers are flagged and come last. `options` are `learn`'s.
    """
    return rank(
        table, Settings.of({"target": target, "bad": bad, **options}), binning, n_bins
    ).columns


def bin_features(
    table: pd.DataFrame,
    *,
    target: str,
    bad: object = None,
    binning: Binning = "tree",
    n_bins: int = DEFAULT_BINS,
    **options: Any,
) -> pd.DataFrame:
    """The bins behind `rank_features`: `column`, `bin`, `rows`, `bad_rate`, `woe` and more."""
    ranking = rank(table, Settings.of({"target": target, "bad": bad, **options}), binning, n_bins)
    usable = [name for name in ranking.columns.index if ranking.flags.get(name, "leak") == "leak"]
    tables = [ranking.bin_table(name) for name in usable]
    return (
        pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["column", "bin"])
    )


def rank(
    table: pd.DataFrame, settings: Settings, binning: Any = "tree", n_bins: int = DEFAULT_BINS
) -> Ranking:
    options = validated(_Options, {"binning": binning, "n_bins": n_bins})
    if settings.target is None:
        raise RulekitError("Ranking needs outcomes: set target.")
    prepared = prepare(table, settings)
    flags: dict[str, str] = {n: why for n, why in prepared.left_out.items() if why != "excluded"}
    flags |= dict.fromkeys(suspicious_columns(code_prepared(prepared), prepared.settings), "leak")
    prepared = _with_identifiers(prepared, table)
    bins = {}
    for column in prepared.schema.columns:
        step("Ranking the columns")
        bins[column.name] = bin_column(prepared, column, options.binning, options.n_bins)
    return Ranking(bins, flags, settings.bad is not None)


def _with_identifiers(prepared: Prepared, table: pd.DataFrame) -> Prepared:
    """A short table's identifiers are ranked too, since their gain shows why they are left out."""
    series, schema = named_columns(table), prepared.schema
    if len(table) > 10_000:
        return prepared
    known = schema.target.read(series[schema.target.name]) >= 0
    names = [name for name, why in prepared.left_out.items() if why in ("identifier", "free_text")]
    added = {name: series[name][known].reset_index(drop=True) for name in names}
    columns = (*schema.columns, *(infer_column(name, added[name]) for name in names))
    return replace(
        prepared, schema=replace(schema, columns=columns), series=prepared.series | added
    )


def _bin_words(bins: Bins, index: int) -> str:
    condition = bins.conditions[index]
    if isinstance(condition, Levels) and condition.complement:
        return "any other"
    # Each code has a row of its own, so a range need not say that it leaves the codes out.
    is_range = isinstance(condition, Interval) and condition.has_numbers
    if isinstance(condition, Interval) and condition.has_all_numbers:
        return "any number"
    return predicate(condition, replace(bins.column, special=()) if is_range else bins.column)
