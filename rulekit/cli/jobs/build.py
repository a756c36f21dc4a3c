"""This module runs `rulekit build`: it learns a book, evaluates it and writes its files."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import pandas as pd

from rulekit._utils.progress import step
from rulekit.analysis.evaluation.evaluate import evaluate
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.analysis.holdout import Holdout
from rulekit.analysis.ranking import rank
from rulekit.analysis.tuning import Tuning
from rulekit.cli.jobs.build_options import BuildOptions
from rulekit.cli.jobs.loan_file import read_and_split, record_holdout, tune_limits, undecided_labels
from rulekit.cli.jobs.outputs import BookFolder
from rulekit.cli.jobs.parquet_build import build_in_duckdb, stays_on_disk
from rulekit.cli.jobs.settings_file import (
    SETTINGS_NAME,
    amended_settings,
    is_settings_of,
    new_settings,
)
from rulekit.cli.jobs.tables import input_columns, name_file_in_errors, read_rejects, read_sample
from rulekit.errors import RulekitWarning
from rulekit.io.tables import Styles
from rulekit.learning.preparing import prepare
from rulekit.learning.settings import Settings
from rulekit.learning.stages import learn_prepared
from rulekit.model.counts import TEST
from rulekit.scoring.rule_book import RuleBook
from rulekit.settings import warn_of_idle_settings

# The dates of loans are taken to span from a month to seven years. Dates of birth span more.
_MIN_LOAN_SPAN_DAYS = 31
_MAX_LOAN_SPAN_DAYS = 7 * 366


def build_book(
    options: BuildOptions, *, force: bool, config: Path | None, flags: Collection[str]
) -> tuple[Evaluation, list[Path]]:
    """Build a book from a loan file. Return it with its figures, and the paths written.

    The options came from the settings file `config`, if any, and from the settings named in
    `flags`. `force` allows files that a person has changed to be replaced.
    """
    files = BuildFiles(options, force=force, config=config)
    if stays_on_disk(options):
        options, result = build_in_duckdb(options)
    else:
        options, split, styles = read_and_split(options)
        book, tuning = learn_book(options, split, styles)
        result = evaluate_build(book, with_test_file(book, split, options), options, tuning)
    return result, files.write(result, options, flags)


class BuildFiles:
    """A book's four files, and the settings that repeat it. Making this checks them.

    `book` and `source` are as for `BookFolder`.
    """

    def __init__(
        self,
        options: BuildOptions,
        *,
        force: bool,
        config: Path | None,
        book: RuleBook | None = None,
        source: Path | None = None,
    ) -> None:
        self._settings_path = options.out / SETTINGS_NAME
        self._has_own_config = config is not None and is_settings_of(config, options.out)
        inputs = [*options.inputs, None if self._has_own_config else config]
        steps = options.settings.shaping if book is None else ()
        self.folder = BookFolder(
            options.out, force=force, inputs=inputs, book=book, source=source, steps=steps
        )
        if not self._has_own_config:
            self.folder.guard.check(self._settings_path)

    def write(
        self, result: Evaluation, options: BuildOptions, flags: Collection[str]
    ) -> list[Path]:
        step("Writing the report and the workbook")
        path = self._settings_path
        files = self.folder.render(result, options.title, options.template)
        if not self._has_own_config:
            files[path] = new_settings(options.to_entries())
        elif amended := amended_settings(path, options.to_entries(), flags):
            files[path] = amended
        self.folder.guard.write(files, amended=path if self._has_own_config else None)
        return list(files)


def learn_book(
    options: BuildOptions, split: Holdout, styles: Styles
) -> tuple[RuleBook, Tuning | None]:
    """Learn a book on the training rows, after tuning its limits if the options ask for that."""
    tuning = tune_limits(options, split.train) if options.tune else None
    settings = _tuned_settings(options, tuning)
    if not tuning:  # tuning has warned already
        warn_of_idle_settings(settings, options.learn_options)

    step("Learning the rules")
    with name_file_in_errors(options.data):
        book = learn_prepared(prepare(split.train, settings, styles))
    if options.where:
        book = replace(book, provenance=replace(book.provenance, where=options.where))
    if split.test is not None and settings.good is not None:
        # A rare label of open loans may have fallen wholly in the hold-out.
        undecided = undecided_labels(pd.concat([split.train, split.test]), settings)
        target = replace(book.schema.target, undecided=undecided)
        book = replace(book, schema=replace(book.schema, target=target))
    return book, tuning


def with_test_file(book: RuleBook, split: Holdout, options: BuildOptions) -> Holdout:
    """Read the --test file, if there is one, as the hold-out."""
    if not options.test:
        return split
    test = read_sample(
        options.test,
        book,
        options.read_options,
        optional=input_columns(book),
        by=_by_column(book, split, options),
        where=options.where,
    )
    return Holdout(split.train, test)


def evaluate_build(
    book: RuleBook, split: Holdout, options: BuildOptions, tuning: Tuning | None
) -> Evaluation:
    """Evaluate a book on its training rows and its hold-out, and rank the columns."""
    by = _by_column(book, split, options)
    if split.test is not None and not options.by and by not in split.test:
        by = None  # the user did not ask for it, so its absence from a --test file is no error
    declined = None
    if options.declined:
        declined = read_rejects(options.declined, book, options.read_options, options.where)
    with name_file_in_errors(options.test or options.data):
        result = evaluate(
            book,
            train=split.train,
            # Only a hold-out that came from elsewhere need be checked for training rows.
            test=None if split.recipe else split.test,
            samples={TEST: split.test} if split.recipe else None,
            boosted=options.boosted,
            by=by,
            resamples=options.resamples,
            declined=declined,
        )
    settings = _tuned_settings(options, tuning)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RulekitWarning)  # learning has given the same ones
        ranking = rank(split.train, settings) if settings.target else None
    return replace(
        result, book=record_holdout(result.book, split.recipe), ranking=ranking, tuning=tuning
    )


def _tuned_settings(options: BuildOptions, tuning: Tuning | None) -> Settings:
    return Settings.of({**options.learn_options, **(tuning.settings if tuning else {})})


def _by_column(book: RuleBook, split: Holdout, options: BuildOptions) -> str | None:
    return options.by or options.split_by or _guess_date_column(book, split.train)


def _guess_date_column(book: RuleBook, table: pd.DataFrame) -> str | None:
    """Return the first date column whose span suggests that it says when each loan was made."""
    for name, reason in book.provenance.left_out.items():
        if reason == "date" and pd.api.types.is_datetime64_any_dtype(table[name].dtype):
            span_days = (table[name].max() - table[name].min()).days
            if _MIN_LOAN_SPAN_DAYS <= span_days <= _MAX_LOAN_SPAN_DAYS:
                return name
    return None
