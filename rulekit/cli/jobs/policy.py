"""This module back-tests a policy on a loan file, and mines one for more rules."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rulekit._utils.language import use_language
from rulekit._utils.progress import step
from rulekit._utils.validation import from_percent, validated
from rulekit.analysis.backtest import Backtest, run_backtest
from rulekit.analysis.mining import MiningOptions, mined_rows, mining_settings, run_mining
from rulekit.cli.jobs.build_options import BuildOptions, matched_options
from rulekit.cli.jobs.loan_file import read_and_split, read_loans
from rulekit.cli.jobs.population import outcome_warnings
from rulekit.cli.jobs.tables import name_file_in_errors
from rulekit.io.book_json import to_json
from rulekit.learning.settings import Settings
from rulekit.scoring.rule_book import RuleBook


def book_content(book: RuleBook, where: str | None) -> bytes:
    """Give the book.json of a policy that was tried on the rows that `where` chose."""
    return to_json(replace(book, provenance=replace(book.provenance, where=where or ""))).encode()


def backtest_file(
    data: Path,
    given: Mapping[str, Any],
    *,
    test: Path | None,
    by: str | None,
    where: str | None,
    read_options: Mapping[str, Any],
) -> tuple[Backtest, list[str]]:
    """Give the back-test, and the warnings about its outcomes."""
    settings = Settings.for_policy(given)
    table, styles = read_loans(data, settings, read_options, where=where)
    settings = Settings.for_policy(matched_options(given, settings, list(table.columns)))
    holdout = read_loans(test, settings, read_options, where=where)[0] if test else None
    step("Trying the rules")
    with name_file_in_errors(data):
        tested = run_backtest(table, settings, test=holdout, by=by, styles=styles)
    with use_language(settings.lang):
        return tested, outcome_warnings(table, settings)


def mine_file(
    options: BuildOptions, *, side: str, min_hits: str | None
) -> tuple[Backtest, pd.DataFrame, list[str]]:
    """Give the back-test of the whole policy, the rules found, and warnings about the outcomes."""
    limits = validated(MiningOptions, {"side": side, "min_hits": from_percent(min_hits)})
    options, split, styles = read_and_split(options)
    settings = mining_settings(dict(options.learn_options))
    if options.test:
        test, _styles = read_loans(
            options.test, settings, options.read_options, where=options.where
        )
        split = replace(split, test=test)
    step("Searching for rules")
    with name_file_in_errors(options.data):
        tested = run_mining(split.train, settings, limits, test=split.test, styles=styles)
    with use_language(settings.lang):
        return tested, mined_rows(tested, settings), outcome_warnings(split.train, settings)
