"""This module reads and splits the loan file, and ranks its columns or tunes limits on it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from rulekit._utils.progress import step
from rulekit.analysis.selection.holdout import Holdout, hold_out
from rulekit.analysis.selection.ranking import Ranking, rank
from rulekit.analysis.selection.tuning import Tuning, tune
from rulekit.cli.jobs.build_options import BuildOptions
from rulekit.cli.jobs.tables import name_file_in_errors
from rulekit.io.tables import ReadOptions, Styles, read_with_styles
from rulekit.learning.settings import Settings
from rulekit.learning.written_columns import rows_where


class RankedFile(NamedTuple):
    """A ranking of a file's columns, with the facts about the file that its page states."""

    ranking: Ranking
    target: str
    n_rows: int


def rank_file(options: BuildOptions, binning: str, n_bins: int) -> RankedFile:
    """Rank the loan file's columns on all of its rows, whatever hold-out the options ask for."""
    options, split, _styles = read_and_split(replace(options, holdout=0, split_by=None))
    with name_file_in_errors(options.data):
        settings = options.settings
        ranking = rank(split.train, settings, binning=binning, n_bins=n_bins)
    return RankedFile(ranking, target=settings.target or "", n_rows=len(split.train))


def tune_limits(options: BuildOptions, train: pd.DataFrame) -> Tuning:
    """Choose the tree's limits by cross-validation on the training rows."""
    with name_file_in_errors(options.data):
        return tune(
            train,
            folds=options.folds,
            split_by=options.split_by,
            grid=options.grid,
            **options.learn_options,
        )


def read_and_split(options: BuildOptions) -> tuple[BuildOptions, Holdout, Styles]:
    """Read the loan file, and keep back a hold-out unless a --test file takes its place.

    The options are returned too, with every column's name spelt as it is in the file, and so
    is the way in which each column was written.
    """
    dates = [name for name in {options.split_by, options.by} if name]
    table, styles = read_loans(
        options.data, options.settings, options.read_options, where=options.where, dates=dates
    )
    options = options.match_columns(list(table.columns))
    if options.test or not options.holdout:
        return options, Holdout(table), styles
    settings = options.settings
    with name_file_in_errors(options.data):
        split = hold_out(
            table, settings.target, share=options.holdout, seed=settings.seed, by=options.split_by
        )
    return options, split, styles


def read_loans(
    path: Path,
    settings: Settings,
    read_options: Mapping[str, Any],
    *,
    where: str | None,
    dates: Sequence[str] = (),
) -> tuple[pd.DataFrame, Styles]:
    """Read past loans, and keep those for which the condition `where`, if any, is true."""
    step(f"Reading {path}")
    table, styles = read_with_styles(
        path,
        ReadOptions(**read_options),
        categorical=[*settings.categorical, *settings.ordered],
        numeric=settings.numeric,
        dates=dates,
        exclude=[name for name in settings.kept_out if name not in settings.derive],
    )
    if where is None:
        return table, styles
    with name_file_in_errors(path):
        return rows_where(table, where, settings), styles
