"""This module reads and splits the loan file, and ranks its columns or tunes limits on it."""

from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from rulekit._utils.progress import step
from rulekit.analysis.selection.holdout import Holdout, hold_out
from rulekit.analysis.selection.ranking import Ranking, rank
from rulekit.analysis.selection.tuning import Tuning, tune
from rulekit.cli.jobs.build_options import BuildOptions
from rulekit.cli.jobs.tables import name_file_in_errors
from rulekit.io.tables import ReadOptions, Styles, read_with_styles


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
    step(f"Reading {options.data}")
    table, styles = _read_loans(options)
    options = options.match_columns(list(table.columns))
    if options.test or not options.holdout:
        return options, Holdout(table), styles
    settings = options.settings
    with name_file_in_errors(options.data):
        split = hold_out(
            table, settings.target, share=options.holdout, seed=settings.seed, by=options.split_by
        )
    return options, split, styles


def _read_loans(options: BuildOptions) -> tuple[pd.DataFrame, Styles]:
    settings = options.settings
    return read_with_styles(
        options.data,
        ReadOptions(**options.read_options),
        categorical=[*settings.categorical, *settings.ordered],
        numeric=settings.numeric,
        dates=[name for name in {options.split_by, options.by} if name],
        exclude=settings.kept_out,
    )
