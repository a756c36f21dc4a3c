"""A loan file read for a plan, and the studies of it that come before a book."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from rulekit._utils.progress import step
from rulekit.analysis.selection.holdout import Holdout, hold_out
from rulekit.analysis.selection.ranking import Ranking, rank
from rulekit.analysis.selection.tuning import Tuning, tune
from rulekit.cli.jobs.build_options import Plan
from rulekit.errors import RulekitError
from rulekit.io.tables import read_table


def rank_file(plan: Plan, binning: str, n_bins: int) -> tuple[Ranking, str, int]:
    """The ranking, the outcome column's name and the number of rows."""
    plan, rows = read_and_split(replace(plan, holdout=0, split_by=None))
    with about(plan.data):
        return (
            rank(rows.train, plan.settings, binning, n_bins),
            plan.settings.target or "",
            len(rows.train),
        )


def tune_rows(plan: Plan, train: pd.DataFrame) -> Tuning:
    with about(plan.data):
        return tune(
            train, folds=plan.folds, split_by=plan.split_by, grid=plan.grid, **plan.learning
        )


def read_and_split(plan: Plan) -> tuple[Plan, Holdout]:
    """The plan with the table's own spelling of each column, and the rows."""
    step(f"Reading {plan.data}")
    table = _read(plan)
    plan = plan.matched_to(list(table.columns))
    if plan.test or not plan.holdout:
        return plan, Holdout(table)
    settings = plan.settings
    with about(plan.data):
        return plan, hold_out(table, settings.target, plan.holdout, settings.seed, plan.split_by)


@contextlib.contextmanager
def about(path: Path) -> Iterator[None]:
    """Name the file in errors from code that sees only a table."""
    try:
        yield
    except RulekitError as error:
        if str(error).startswith(str(path)):
            raise
        raise RulekitError(f"{path}: {error}") from error


def _read(plan: Plan) -> pd.DataFrame:
    settings = plan.settings
    return read_table(
        plan.data,
        categorical=[*settings.categorical, *settings.ordered],
        dates=list(filter(None, {plan.split_by, plan.by})),
        exclude=settings.kept_out,
        **plan.reading,
    )
