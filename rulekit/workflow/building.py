"""`build` learns a book from past loans, evaluates it and writes its files."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from rulekit._utils.progress import step
from rulekit.analysis.evaluation.evaluate import evaluate_tables
from rulekit.analysis.evaluation.result import Evaluation, with_title
from rulekit.analysis.holdout import Holdout, refuse_overlap
from rulekit.analysis.ranking import rank
from rulekit.analysis.tuning import Tuning, tune
from rulekit.book.column_styles import Styles
from rulekit.errors import RulekitWarning, warn
from rulekit.learning.preparing import prepare
from rulekit.learning.settings import Settings, warn_of_idle_settings
from rulekit.learning.stages import learn_prepared
from rulekit.model.counts import TEST, TRAIN
from rulekit.scoring.rule_book import RuleBook
from rulekit.settings import SETTINGS_OF_JOBS
from rulekit.workflow.job import SETTINGS_NAME, Job
from rulekit.workflow.library import showing_settings
from rulekit.workflow.loan_files import (
    name_file_in_errors,
    read_and_split,
    read_rejects,
    read_sample,
    record_holdout,
    undecided_labels,
)
from rulekit.workflow.outputs import BookFolder
from rulekit.workflow.parquet_build import build_in_duckdb, stays_on_disk

# The dates of loans are taken to span from a month to seven years. Dates of birth span more.
_MIN_LOAN_SPAN_DAYS = 31
_MAX_LOAN_SPAN_DAYS = 7 * 366


@showing_settings(SETTINGS_OF_JOBS["build"])
def build(
    data: Any = None,
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    force: bool = False,
    **options: Any,
) -> Evaluation:
    """Do the whole job of `rulekit build`: keep back a hold-out, learn a book, and evaluate it.

        result = rulekit.build("loans.csv", target="Status", bad="bad", out="out")

    Parameters
    ----------
    data
        Past loans: the path of a file or of a folder of Parquet, or a pandas, polars or Arrow
        table. `test` and `declined` may also be either.
    out
        The folder that gets book.json, report.html, rulebook.xlsx, tree.svg and settings.toml.
        If neither this nor `config` names one, nothing is written.
    config
        A TOML file of settings, such as a build's settings.toml. Keywords overrule it.
    force
        Replace files that a person has made or changed.
    """
    job = Job.of("build", {"data": data, "out": out, **options}, config)
    folder = folder_of_build(job, job.out, force=force) if job.out else None
    if stays_on_disk(job):
        job, result = build_in_duckdb(job)
    else:
        steps = Build(*read_and_split(job))
        book = steps.learn()
        steps.read_test(book)
        job, result = steps.job, steps.evaluate(book)
    target = result.book.schema.target
    if target.bad is None and len(target.labels) == 2:
        warn("The book only predicts the outcome. For decisions, name the bad label with `bad=`.")
    if folder:
        write_build(folder, result, job)
    return with_title(result, job.title)


def folder_of_build(
    job: Job, out: Path, *, force: bool, book: RuleBook | None = None, source: Path | None = None
) -> BookFolder:
    """Check that a build's files may be written. `book` and `source` are as for `BookFolder`."""
    inputs = [*job.inputs, None if job.has_own_config else job.config]
    steps = job.settings.shaping if book is None else ()
    folder = BookFolder(out, force=force, inputs=inputs, book=book, source=source, steps=steps)
    if not job.has_own_config:
        folder.guard.check(out / SETTINGS_NAME)
    return folder


def write_build(folder: BookFolder, result: Evaluation, job: Job) -> list[Path]:
    """Write a book's four files, and the settings that repeat its build."""
    step("Writing the report and the workbook")
    if not job.can_be_saved:
        warn(
            f"{SETTINGS_NAME} was not written, because it cannot hold a table or a model, so no "
            "file repeats this run. To get one, give `test=` and `declined=` as files, and "
            "`guide=` as a column."
        )
        # Another build's settings would mislead, so they go, unless they are this one's input.
        return folder.write(result, job.title, job.template, {} if job.has_own_config else None)
    path, content = folder.folder / SETTINGS_NAME, job.settings_file(folder.folder)
    others = {path: content} if content else {}
    amended = path if job.has_own_config else None
    return folder.write(result, job.title, job.template, others, amended)


def tune_limits(job: Job, train: pd.DataFrame, *, learning_curve: bool = True) -> Tuning:
    """Choose the tree's limits by cross-validation on the training rows, before any shaping."""
    unshaped = {name: value for name, value in job.learn_options.items() if name != "shaping"}
    with name_file_in_errors(job.data):
        return tune(
            train,
            folds=job.folds,
            split_by=job.split_by,
            grid=job.grid,
            learning_curve=learning_curve,
            **unshaped,
        )


@dataclass
class Build:
    """The steps of a build in memory, which the studio takes too. `learn` fills in any `tuning`."""

    job: Job
    split: Holdout
    styles: Styles
    tuning: Tuning | None = None

    def learn(self) -> RuleBook:
        """Learn a book on the training rows, after tuning its limits if the job asks for that."""
        job, split = self.job, self.split
        if job.tune:
            self.tuning = tune_limits(job, split.train)
        else:  # tuning gives these warnings itself
            warn_of_idle_settings(job.settings, job.learn_options)

        step("Learning the rules")
        with name_file_in_errors(job.data):
            book = learn_prepared(prepare(split.train, self._settings, self.styles))
        if job.where:
            book = replace(book, provenance=replace(book.provenance, where=job.where))
        if split.test is not None and job.settings.good is not None:
            # A rare label of open loans may have fallen wholly in the hold-out.
            undecided = undecided_labels(pd.concat([split.train, split.test]), job.settings)
            target = replace(book.schema.target, undecided=undecided)
            book = replace(book, schema=replace(book.schema, target=target))
        return book

    def read_test(self, book: RuleBook) -> None:
        """Read the job's `test`, if it has one, as the hold-out."""
        job = self.job
        if job.test is not None:
            test = read_sample(job.test, book, job.reading, by=self._by(book), where=job.where)
            self.split = Holdout(self.split.train, test)

    def evaluate(self, book: RuleBook) -> Evaluation:
        """Evaluate a book on its training rows and its hold-out, and rank the columns."""
        job, split, by = self.job, self.split, self._by(book)
        if split.test is not None and not job.by and by not in split.test:
            by = None  # the user did not ask for it, so its absence from `test` is no error
        declined = None
        if job.declined is not None:
            declined = read_rejects(job.declined, book, job.reading, job.where)
        with name_file_in_errors(job.data if job.test is None else job.test):
            if not split.recipe:  # only a hold-out from elsewhere can have training rows
                refuse_overlap(book, split.train, split.test)
            result = evaluate_tables(
                book,
                {TRAIN: split.train} | ({} if split.test is None else {TEST: split.test}),
                boosted=job.boosted,
                by=by,
                resamples=job.resamples,
                declined=declined,
            )
        # Learning has given the same warnings.
        with warnings.catch_warnings(action="ignore", category=RulekitWarning):
            ranking = rank(split.train, self._settings) if job.settings.target else None
        book = record_holdout(result.book, split.recipe)
        return replace(result, book=book, ranking=ranking, tuning=self.tuning)

    @property
    def _settings(self) -> Settings:
        return Settings.of(self.job.learn_options | (self.tuning.settings if self.tuning else {}))

    def _by(self, book: RuleBook) -> str | None:
        return self.job.by or self.job.split_by or _guess_date_column(book, self.split.train)


def _guess_date_column(book: RuleBook, table: pd.DataFrame) -> str | None:
    """Return the first date column whose span suggests that it says when each loan was made."""
    for name, reason in book.provenance.left_out.items():
        if reason == "date" and pd.api.types.is_datetime64_any_dtype(table[name].dtype):
            span_days = (table[name].max() - table[name].min()).days
            if _MIN_LOAN_SPAN_DAYS <= span_days <= _MAX_LOAN_SPAN_DAYS:
                return name
    return None
