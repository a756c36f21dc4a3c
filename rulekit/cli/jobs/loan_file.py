"""This module reads and splits the loan file, and ranks its columns or tunes limits on it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from rulekit._utils.progress import step
from rulekit._utils.values import named_columns
from rulekit._utils.weights import one_row_per_loan, weights_or_zero
from rulekit.analysis.holdout import Holdout, hold_out
from rulekit.analysis.ranking import Ranking, rank
from rulekit.analysis.tuning import Tuning, tune
from rulekit.cli.jobs.build_options import BuildOptions
from rulekit.cli.jobs.population import outcome_warnings
from rulekit.cli.jobs.tables import name_file_in_errors
from rulekit.io.tables import ReadOptions, Styles, read_with_styles
from rulekit.io.tables.periods import rows_by_group
from rulekit.learning.customers import customer_column
from rulekit.learning.infer_schema import infer_target
from rulekit.learning.settings import Settings
from rulekit.learning.written_rules import rows_where
from rulekit.model.counts import TEST
from rulekit.model.provenance import HoldoutRecipe
from rulekit.model.schema import Label
from rulekit.scoring.rule_book import RuleBook


class RankedFile(NamedTuple):
    """A ranking of a file's columns, with the facts about the file that its page states."""

    ranking: Ranking
    target: str
    n_rows: int
    warnings: list[str]


def rank_file(options: BuildOptions, binning: str, n_bins: int) -> RankedFile:
    """Rank the loan file's columns on all of its rows, whatever hold-out the options ask for."""
    options, split, _styles = read_and_split(replace(options, holdout=0, split_by=None))
    with name_file_in_errors(options.data):
        settings = options.settings
        ranking = rank(split.train, settings, binning=binning, n_bins=n_bins)
    warnings = outcome_warnings(split.train, settings)
    n_loans = len(split.train)
    if settings.weight and settings.weights_are_counts:
        n_loans = round(weights_or_zero(split.train[settings.weight]).sum())
    return RankedFile(ranking, settings.target or "", n_loans, warnings)


def tune_limits(options: BuildOptions, train: pd.DataFrame) -> Tuning:
    """Choose the tree's limits by cross-validation on the training rows, before any shaping."""
    unshaped = {name: value for name, value in options.learn_options.items() if name != "shaping"}
    with name_file_in_errors(options.data):
        return tune(
            train,
            folds=options.folds,
            split_by=options.split_by,
            grid=options.grid,
            **unshaped,
        )


def read_and_split(options: BuildOptions) -> tuple[BuildOptions, Holdout, Styles]:
    """Read the loan file, and keep back a hold-out unless a --test file takes its place.

    The options are returned too, with every column's name spelt as it is in the file, and so
    is the way in which each column was written.
    """
    dates = [options.split_by] if options.split_by else []
    table, styles = read_loans(
        options.data,
        options.settings,
        options.read_options,
        where=options.where,
        dates=dates,
        by=options.by,
    )
    options = options.match_columns(list(table.columns))
    if options.by:
        with name_file_in_errors(options.data):
            rows_by_group(table, options.by)  # too many segments are refused before learning
    if options.test or not options.holdout:
        return options, Holdout(table), styles
    options = options.grouped_by(customer_column(named_columns(table), options.settings))
    settings = options.settings
    with name_file_in_errors(options.data):
        split = hold_out(
            one_row_per_loan(table, settings),
            settings.target,
            share=options.holdout,
            seed=settings.seed,
            by=options.split_by,
            undecided=undecided_labels(table, settings),
            group=settings.group_column,
        )
    return options, split, styles


def record_holdout(book: RuleBook, recipe: HoldoutRecipe | None) -> RuleBook:
    """Record how the book's hold-out, if it has one, was chosen. With no recipe it was a file."""
    if TEST not in book.samples:
        return book
    origin = recipe.origin if recipe else "file"
    return replace(
        book,
        samples={**book.samples, TEST: replace(book.samples[TEST], origin=origin)},
        provenance=replace(book.provenance, holdout=recipe),
    )


def undecided_labels(table: pd.DataFrame, settings: Settings) -> tuple[Label, ...]:
    """Give the labels that are neither good nor bad."""
    labels = named_columns(table).get(settings.target or "")
    if labels is None or settings.good is None:
        return ()
    return infer_target(str(settings.target), labels, settings.bad, settings.good).undecided


def read_loans(
    path: Path,
    settings: Settings,
    read_options: Mapping[str, Any],
    *,
    where: str | None,
    dates: Sequence[str] = (),
    by: str | None = None,
) -> tuple[pd.DataFrame, Styles]:
    """Read past loans, and keep those for which the condition `where`, if any, is true."""
    step(f"Reading {path}")
    table, styles = read_with_styles(
        path,
        ReadOptions(**read_options),
        categorical=[*settings.categorical, *settings.ordered],
        numeric=settings.numeric,
        special=settings.special,
        dates=dates,
        by=by,
        exclude=[name for name in settings.kept_out if name not in settings.derive],
    )
    if not where:
        return table, styles
    with name_file_in_errors(path):
        is_kept = rows_where(list(table.columns), table.__getitem__, where, settings)
    return table[is_kept].reset_index(drop=True), styles
