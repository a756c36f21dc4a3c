"""From a loan file to a rule book, counted on its hold-out."""

import warnings
from dataclasses import replace
from pathlib import Path

from rulekit.analysis.evaluation import Evaluation, evaluate
from rulekit.analysis.ranking import rank
from rulekit.counts import TEST
from rulekit.errors import RulekitWarning
from rulekit.files import write_files
from rulekit.jobs.outputs import book_files
from rulekit.jobs.plan import Plan
from rulekit.jobs.study import about, read_and_split, tune_rows
from rulekit.jobs.tables import read_sample
from rulekit.learning.learn import learn_prepared
from rulekit.learning.preparing import prepare
from rulekit.learning.settings import Settings
from rulekit.progress import step
from rulekit.provenance import HoldoutRecipe


def build(plan: Plan) -> tuple[Evaluation, list[Path]]:
    """Returns the book with its figures, and the files written."""
    plan, rows = read_and_split(plan)
    tuning = tune_rows(plan, rows.train) if plan.tune else None
    settings = Settings.of({**plan.learning, **(tuning.settings if tuning else {})})
    step("Learning the rules")
    with about(plan.data):
        book = learn_prepared(prepare(rows.train, settings))
    if plan.test:
        test = read_sample(plan.test, book, plan.reading)
        rows = replace(rows, test=test, origin="a separate file")
    with about(plan.test or plan.data):
        book = evaluate(book, test=rows.test).book
    if TEST in book.samples:
        held = replace(book.samples[TEST], origin=rows.origin)
        recipe = None if plan.test else HoldoutRecipe(plan.holdout, settings.seed, plan.split_by)
        origin = replace(book.provenance, holdout=recipe)
        book = replace(book, samples={**book.samples, TEST: held}, provenance=origin)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RulekitWarning)  # learning has given the same ones
        result = Evaluation(book, ranking=rank(rows.train, settings), tuning=tuning)
    step("Writing the report and the workbook")
    files = book_files(result, plan.out, plan.title, plan.template)
    files[plan.out / "settings.toml"] = plan.to_toml().encode()
    write_files(files)
    return result, list(files)
