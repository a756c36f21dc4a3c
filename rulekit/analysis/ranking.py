"""This module ranks columns by how much each one, taken alone, says about the outcome."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self, Unpack

import pandas as pd
from pydantic import Field

from rulekit._utils.notebook import ShownInNotebook
from rulekit._utils.progress import step
from rulekit._utils.validation import validated
from rulekit._utils.values import as_pandas, named_columns
from rulekit._utils.weights import weighted_by, weights_or_zero
from rulekit.errors import RulekitError
from rulekit.learning.bins import DEFAULT_BINS, Binning, Bins, bin_column
from rulekit.learning.infer_schema import infer_column
from rulekit.learning.keywords import LearnOptions
from rulekit.learning.leaks import suspicious_columns
from rulekit.learning.pooling import with_rare_text_hidden
from rulekit.learning.preparing import Prepared, prepare
from rulekit.learning.settings import Settings, warn_of_settings_idle_in_ranking
from rulekit.learning.stages import code_prepared
from rulekit.model.conditions import Condition, Interval, Levels
from rulekit.model.counts import ratio
from rulekit.model.schema import Column
from rulekit.text.wording import predicate

_GAINS = ["gain", "net_gain", "split_information", "gain_ratio", "gini_gain"]
_FIGURES = [*_GAINS, "iv", "blanks", "bins", "best_cut", "best_split"]
# A column with no flag is learned from, and so is one that is only suspected of leaking.
_USABLE_FLAGS = ("", "leak")
_MAX_ROWS_TO_RANK_IDENTIFIERS = 10_000


@dataclass(frozen=True)
class _BinningOptions:
    binning: Binning
    n_bins: Annotated[int, Field(ge=2, le=100)]


@dataclass(frozen=True)
class Ranking(ShownInNotebook):
    """The bins of each column that could be binned, from which its figures follow.

    A column's flag says why learning leaves it out, or is "leak" if it may give the outcome away.
    `has_bad` says whether a bad label was named, which bad rates, WoE and IV need.
    """

    bins: dict[str, Bins]
    flags: dict[str, str]
    target: str
    n_loans: int
    has_bad: bool
    weighted_by: str | None = None

    @property
    def columns(self) -> pd.DataFrame:
        """The figures of each column, best first. Columns that learning leaves out come last."""
        names = list(dict.fromkeys([*self.bins, *self.flags]))
        records = [self._figures(self.bins[name]) if name in self.bins else {} for name in names]
        frame = pd.DataFrame(records, index=pd.Index(names, name="column"))
        frame = frame.reindex(columns=_FIGURES)
        frame["flag"] = [self.flags.get(name, "") for name in names]
        merit = frame["net_gain"] + frame["gain"] * 1e-9  # the gain only breaks ties
        merit = merit.where(frame["flag"].isin(_USABLE_FLAGS), -1)
        frame = frame.loc[merit.sort_values(ascending=False, kind="stable").index]
        return frame if self.has_bad else frame.drop(columns="iv")

    @property
    def anonymous(self) -> Self:
        """A copy for pages, in which no rare level is named."""

        def hidden(bins: Bins) -> Bins:
            loans = {
                level: counts.effective_size if counts.squares is None else counts.n_rows
                for condition, counts in zip(bins.conditions, bins.counts, strict=True)
                if isinstance(condition, Levels) and not condition.complement
                for level in condition.levels
            }
            return replace(bins, column=with_rare_text_hidden(bins.column, loans))

        return replace(self, bins={name: hidden(bins) for name, bins in self.bins.items()})

    def bin_table(self, name: str) -> pd.DataFrame:
        """Give a row of figures for each bin of one column."""
        bins = self.bins[name]
        total = sum(counts.weight for counts in bins.counts)
        labels = [_describe_bin(condition, bins.column) for condition in bins.conditions]
        frame = pd.DataFrame({"column": name, "bin": labels})
        frame["rows"] = [counts.n_rows for counts in bins.counts]
        frame["share"] = [counts.weight / total for counts in bins.counts]
        if self.has_bad:
            frame["bads"] = [counts.rows[-1] for counts in bins.counts]
            frame["bad_rate"] = [counts.bad_rate for counts in bins.counts]
            frame["woe"], frame["iv"] = bins.woe_and_iv
        return frame

    def _figures(self, bins: Bins) -> dict[str, Any]:
        best, information = bins.best_split, bins.split_information
        weights = [counts.weight for counts in bins.counts]
        blank_weight = weights[-1] if bins.conditions[-1].blank else 0  # a bin of blanks is last
        return {
            "gain": bins.gain,
            "net_gain": bins.net_gain,
            "split_information": information,
            "gain_ratio": bins.gain / information if information > 1e-9 else 0.0,
            "gini_gain": bins.gini_gain,
            "iv": float(bins.woe_and_iv[1].sum()) if self.has_bad else math.nan,
            "blanks": ratio(blank_weight, sum(weights)),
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
    **options: Unpack[LearnOptions],
) -> pd.DataFrame:
    """Rank the columns, best first, by how much each one alone says about the outcome.

    A column's row has its `gain`, `gain_ratio`, `gini_gain`, `iv`, `best_cut`, `flag` and more.
    Numbers are cut into at most `n_bins` bins by a `"tree"` on that column, or by equal
    `"frequency"` or `"width"`. Identifiers are flagged and come last. `options` are `learn`'s.
    """
    settings = Settings.of({"target": target, "bad": bad, **options})
    warn_of_settings_idle_in_ranking(options)
    return rank(table, settings, binning, n_bins).columns


def bin_features(
    table: pd.DataFrame,
    *,
    target: str,
    bad: object = None,
    binning: Binning = "tree",
    n_bins: int = DEFAULT_BINS,
    **options: Unpack[LearnOptions],
) -> pd.DataFrame:
    """List the bins behind `rank_features`: `column`, `bin`, `rows`, `bad_rate`, `woe` and more."""
    settings = Settings.of({"target": target, "bad": bad, **options})
    warn_of_settings_idle_in_ranking(options)
    ranking = rank(table, settings, binning, n_bins)
    flags = ranking.columns["flag"]
    tables = [ranking.bin_table(name) for name in flags.index[flags.isin(_USABLE_FLAGS)]]
    return pd.concat(tables or [pd.DataFrame(columns=["column", "bin"])], ignore_index=True)


def rank(
    table: pd.DataFrame, settings: Settings, binning: Any = "tree", n_bins: int = DEFAULT_BINS
) -> Ranking:
    """Bin every column, and flag those that learning would leave out or suspect of leaking."""
    options = validated(_BinningOptions, {"binning": binning, "n_bins": n_bins})
    if settings.target is None:
        raise RulekitError("Ranking needs outcomes. Name their column as `target=`.")
    table = as_pandas(table)
    prepared = prepare(table, settings)
    flags: dict[str, str] = {
        name: reason for name, reason in prepared.left_out.items() if reason != "excluded"
    }
    for name in suspicious_columns(prepared, code_prepared(prepared)):
        flags[name] = "leak"
    if len(table) <= _MAX_ROWS_TO_RANK_IDENTIFIERS:
        prepared = _add_identifiers(prepared, table)
    bins = {}
    for column in prepared.schema.columns:
        step("Ranking the columns")
        # The usual floor on a bin's size would hide a small leak from the figures.
        is_leak = flags.get(column.name) == "leak"
        bins[column.name] = bin_column(
            prepared, column, options.binning, options.n_bins, allow_small=is_leak
        )
    n_loans = len(table)
    if settings.weight and settings.weights_are_counts:
        n_loans = round(weights_or_zero(named_columns(table)[settings.weight]).sum())
    has_bad = settings.bad is not None
    return Ranking(bins, flags, settings.target, n_loans, has_bad, weighted_by(settings))


def _add_identifiers(prepared: Prepared, table: pd.DataFrame) -> Prepared:
    """Put identifiers and free text back, since their gain shows why learning leaves them out."""
    series, schema = named_columns(table), prepared.schema
    has_outcome = schema.target.read(series[schema.target.name]) >= 0
    added = {
        name: series[name][has_outcome].reset_index(drop=True)
        for name, reason in prepared.left_out.items()
        if reason in ("identifier", "free_text")
    }
    added_columns = [infer_column(name, values) for name, values in added.items()]
    schema = replace(schema, columns=(*schema.columns, *added_columns))
    return replace(prepared, schema=schema, series=prepared.series | added)


def _describe_bin(condition: Condition, column: Column) -> str:
    if isinstance(condition, Levels) and condition.complement:
        return "any other"
    if isinstance(condition, Interval) and condition.has_all_numbers:
        return "any number"
    # Each special code has a bin of its own, so a range need not say that it leaves them out.
    is_range = isinstance(condition, Interval) and condition.has_numbers
    return predicate(condition, replace(column, special=()) if is_range else column)
