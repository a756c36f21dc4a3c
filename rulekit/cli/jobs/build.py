"""From a loan file to a rule book, counted on its hold-out."""

import warnings
from dataclasses import replace
from pathlib import Path

import pandas as pd

from rulekit._utils.formatting import percent
from rulekit._utils.progress import step
from rulekit._utils.values import as_labels
from rulekit.analysis.evaluation.evaluate import evaluate
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.analysis.selection.ranking import rank
from rulekit.cli.jobs.build_options import Plan
from rulekit.cli.jobs.outputs import book_files, refuse_to_lose_edits, write_book_files
from rulekit.cli.jobs.study import about, read_and_split, tune_rows
from rulekit.cli.jobs.tables import inputs_of, read_sample
from rulekit.counts import TEST
from rulekit.errors import RulekitError, RulekitWarning
from rulekit.learning.learn import learn_prepared
from rulekit.learning.preparing import prepare
from rulekit.learning.settings import Settings
from rulekit.rules import RuleBook

_MOST_SEEN = 0.25
_MOST_DAYS = 7 * 366


def build(plan: Plan, force: bool = False) -> tuple[Evaluation, list[Path]]:
    """Returns the book with its figures, and the files written."""
    refuse_to_lose_edits(plan.out / "rulebook.xlsx", force)
    plan, rows = read_and_split(plan)
    tuning = tune_rows(plan, rows.train) if plan.tune else None
    settings = Settings.of({**plan.learning, **(tuning.settings if tuning else {})})
    step("Learning the rules")
    with about(plan.data):
        book = learn_prepared(prepare(rows.train, settings))
    by = plan.by or plan.split_by or _date_column(book, rows.train)
    if plan.test:
        test = read_sample(plan.test, book, plan.reading, inputs_of(book), [by] if by else [])
        _refuse_seen_rows(plan.test, rows.train, test, book)
        rows, by = replace(rows, test=test), plan.by or (by if by in test else None)
    with about(plan.test or plan.data):
        result = evaluate(
            book,
            train=rows.train,
            test=rows.test,
            boosted=plan.boosted,
            by=by,
            resamples=plan.resamples,
        )
    book = result.book
    if TEST in book.samples:
        held = replace(book.samples[TEST], origin=rows.recipe.origin if rows.recipe else "file")
        origin = replace(book.provenance, holdout=rows.recipe)
        book = replace(book, samples={**book.samples, TEST: held}, provenance=origin)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RulekitWarning)  # learning has given the same ones
        ranking = rank(rows.train, settings) if settings.target else None
    result = replace(result, book=book, ranking=ranking, tuning=tuning)
    step("Writing the report and the workbook")
    files = book_files(result, plan.out, plan.title, plan.template)
    files[plan.out / "settings.toml"] = plan.to_toml().encode()
    write_book_files(files, force)
    return result, list(files)


def _date_column(book: RuleBook, table: pd.DataFrame) -> str | None:
    """The first that could date the loans. Dates of birth span too many years."""
    for name, why in book.provenance.left_out.items():
        if why == "date" and pd.api.types.is_datetime64_any_dtype(table[name].dtype):
            days = (table[name].max() - table[name].min()).days
            if 31 <= days <= _MOST_DAYS:
                return name
    return None


def _refuse_seen_rows(path: Path, train: pd.DataFrame, test: pd.DataFrame, book: RuleBook) -> None:
    """Rows can be told apart only where training itself has few that are alike."""
    if not book.used_columns:
        return

    def keys(table: pd.DataFrame) -> pd.Series:
        spelt = {}
        for name in book.used_columns:
            cells = as_labels(table[name])
            spelt[name] = pd.Categorical.from_codes(
                cells.codes, pd.Index(cells.spellings, dtype=object)
            )
        return pd.util.hash_pandas_object(pd.DataFrame(spelt), index=False)

    known = keys(train)
    seen, by_chance = keys(test).isin(known).mean(), known.duplicated(keep=False).mean()
    if seen > by_chance + _MOST_SEEN:
        raise RulekitError(
            f"{path}: {percent(seen, 0)} of its rows are also in the training file, so it is no "
            "hold-out. Remove them from one of the files."
        )
