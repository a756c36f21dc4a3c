"""From a loan file to a rule book, counted on its hold-out."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from rulekit.analysis.evaluation import Evaluation, evaluate
from rulekit.analysis.holdout import Holdout, hold_out
from rulekit.counts import TEST
from rulekit.errors import RulekitError
from rulekit.files import write_files
from rulekit.jobs.outputs import book_files
from rulekit.jobs.plan import Plan
from rulekit.jobs.tables import read_sample
from rulekit.learning.learn import learn_prepared
from rulekit.learning.preparing import prepare
from rulekit.reading import read_table


def build(plan: Plan, progress: Callable[[str], None]) -> tuple[Evaluation, list[Path]]:
    """Returns the book with its figures, and the files written."""
    progress(f"Reading {plan.data}")
    plan, rows = read_and_split(plan)
    progress("Learning the rules")
    with about(plan.data):
        book = learn_prepared(prepare(rows.train, plan.settings))
    if plan.test:
        test = read_sample(plan.test, book, plan.reading)
        rows = replace(rows, test=test, origin="a separate file")
    with about(plan.test or plan.data):
        book = evaluate(book, test=rows.test).book
    if TEST in book.samples:
        held = replace(book.samples[TEST], origin=rows.origin)
        book = replace(book, samples={**book.samples, TEST: held})
    progress("Writing the report and the workbook")
    result = Evaluation(book)
    files = book_files(result, plan.out, plan.title, plan.template)
    files[plan.out / "settings.toml"] = plan.to_toml().encode()
    write_files(files)
    return result, list(files)


def read_and_split(plan: Plan) -> tuple[Plan, Holdout]:
    """The plan with the table's own spelling of each column, and the rows."""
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
        raise RulekitError(f"{path}: {error}") from error


def _read(plan: Plan) -> pd.DataFrame:
    settings = plan.settings
    return read_table(
        plan.data,
        categorical=[*settings.categorical, *settings.ordered],
        dates=[plan.split_by] if plan.split_by else [],
        exclude=settings.exclude,
        **plan.reading,
    )
