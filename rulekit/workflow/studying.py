"""These jobs study a file of past loans: `rank`, `tune`, `backtest`, `mine` and `optimize`.

Each writes its page to `out`, which is an .html or .xlsx file, or a folder that gets both. `config`
is a TOML file of settings, such as a build's settings.toml, and `force` is as for `build`.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rulekit._utils.language import _, use_language
from rulekit._utils.progress import step
from rulekit._utils.validation import from_percent, validated
from rulekit._utils.values import named_columns
from rulekit._utils.weights import one_row_per_loan
from rulekit.analysis import ranking as rankings
from rulekit.analysis.backtest import Backtest, run_backtest
from rulekit.analysis.evaluation.rejects import assess_rejects
from rulekit.analysis.mining import MiningOptions, mined_rows, mining_settings, run_mining
from rulekit.analysis.optimization.optimize import (
    EditOptions,
    Optimization,
    Optimizer,
    optimizing_settings,
)
from rulekit.analysis.tuning import Tuning
from rulekit.errors import RulekitError, warn
from rulekit.io.book_json import to_json
from rulekit.io.policy_files import columns_of_policy
from rulekit.io.policy_rewriting import retired_ids, rewritten_policy, suffix_for
from rulekit.learning.infer_schema import infer_target
from rulekit.learning.notes import label_notes
from rulekit.learning.settings import Settings
from rulekit.settings import SETTINGS_OF_JOBS
from rulekit.text.wording import counted
from rulekit.workflow.building import tune_limits
from rulekit.workflow.job import Job, read_settings
from rulekit.workflow.library import showing_settings
from rulekit.workflow.loan_files import (
    name_file_in_errors,
    read_and_split,
    read_loans,
    read_rejects,
    record_holdout,
)
from rulekit.workflow.outputs import PageFiles


@showing_settings(SETTINGS_OF_JOBS["rank"])
def rank(
    data: Any = None,
    *,
    binning: str = "tree",
    n_bins: int = 5,
    out: str | Path | None = None,
    config: str | Path | None = None,
    force: bool = False,
    **options: Any,
) -> rankings.Ranking:
    """Rank the columns on all the loans. The result has `columns` and `bin_table(column)`."""
    job = Job.of("rank", {"data": data, **options}, config)
    files = PageFiles(out, "ranking", force=force, inputs=[config, *job.inputs])
    job, split, _styles = read_and_split(replace(job, holdout=0))
    loans, settings = split.train, job.settings
    with name_file_in_errors(job.data):
        ranking = rankings.rank(loans, settings, binning=binning, n_bins=n_bins)
    warnings = _outcome_warnings(loans, settings)
    files.write(ranking, where=job.where, warnings=warnings)
    return ranking


@showing_settings([name for name in SETTINGS_OF_JOBS["tune"] if name != "tune"])
def tune(
    data: Any = None,
    *,
    learning_curve: bool = True,
    out: str | Path | None = None,
    config: str | Path | None = None,
    force: bool = False,
    **options: Any,
) -> Tuning:
    """Choose the tree's limits by cross-validation, and never look at the hold-out of `build`."""
    job = Job.of("tune", {"data": data, **options, "tune": True}, config)
    files = PageFiles(out, "tuning", force=force, inputs=[config, *job.inputs])
    job, split, _styles = read_and_split(job)
    tuning = tune_limits(job, split.train, learning_curve=learning_curve)
    warnings = _outcome_warnings(split.train, job.settings)
    files.write(tuning, where=job.where, warnings=warnings)
    return tuning


@showing_settings(SETTINGS_OF_JOBS["backtest"])
def backtest(
    policy: Any = None,
    data: Any = None,
    *,
    out: str | Path | None = None,
    book: str | Path | None = None,
    config: str | Path | None = None,
    force: bool = False,
    **options: Any,
) -> Backtest:
    """Try written rules on past loans. `book` is a .json that gets the policy as a book.

    A folder as `out` gets that book.json too, unless it is another book's folder.
    """
    keywords = {"data": data, **options} | ({} if policy is None else {"policy": policy})
    job = Job.of("backtest", keywords, config, Settings.for_policy)
    files = PageFiles(out, "backtest", force=force, inputs=[config, *job.inputs])
    if book is None and job.settings.target:
        book = files.book_beside
    if book and Path(book).suffix.lower() != ".json":
        raise RulekitError(f"{book}: `book=` takes a .json file.")
    book_path = files.add(Path(book), flag="`book=`") if book else None

    loans, styles = read_loans(job, job.data)
    job = job.match_columns(list(loans.columns))
    test = _read_test(job)
    step("Trying the rules")
    with name_file_in_errors(job.data):
        tested = run_backtest(loans, job.settings, test=test, by=job.by, styles=styles)
    if job.declined is not None:
        rejects = read_rejects(job.declined, tested.book, job.reading, job.where)
        tested = replace(tested, rejects=assess_rejects(tested.book, rejects))

    others = {}
    if book_path:
        provenance = replace(tested.book.provenance, where=job.where or "")
        others[book_path] = to_json(replace(tested.book, provenance=provenance)).encode()
    with use_language(tested.lang):
        warnings = _outcome_warnings(loans, job.settings)
    subtitle = _file_names(policy, job.data)
    files.write(tested, subtitle, where=job.where, warnings=warnings, others=others)
    return tested


@showing_settings(SETTINGS_OF_JOBS["mine"])
def mine(
    data: Any = None,
    *,
    side: str = "risky",
    min_hits: float | str | None = None,
    out: str | Path | None = None,
    config: str | Path | None = None,
    force: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Find short rules that would add most to a policy. `side` and `min_hits` are as for `mine`.

    The table's `attrs["policy"]` is the text of a policy file, in TOML, with any `policy` followed
    by the rules found. `out` gets that file too.
    """
    limits = validated(MiningOptions, {"side": side, "min_hits": from_percent(min_hits)})
    job = Job.of("mine", {"data": data, **options}, config, mining_settings)
    files = PageFiles(out, "mined", force=force, inputs=[config, *job.inputs])
    policy_path = files.add(files.paths[0].with_suffix(".toml")) if files.paths else None

    job, split, styles = read_and_split(job, draws_all=True)
    test = split.test if job.test is None else _read_test(job)
    step("Searching for rules")
    with name_file_in_errors(job.data):
        tested = run_mining(split.train, job.settings, limits, test=test, styles=styles)

    with use_language(tested.lang):
        found = mined_rows(tested, job.settings)
        warnings = _outcome_warnings(split.train, job.settings)
    found.attrs["policy"] = tested.to_toml()
    others = {policy_path: found.attrs["policy"].encode()} if policy_path else {}
    files.write(found, _file_names(job.data), where=job.where, warnings=warnings, others=others)
    return found


@showing_settings(SETTINGS_OF_JOBS["optimize"])
def optimize(
    data: Any = None,
    *,
    lock: Sequence[str] = (),
    max_changes: int | None = None,
    max_added: int = 0,
    reject_odds: float | None = None,
    out: str | Path | None = None,
    config: str | Path | None = None,
    force: bool = False,
    **options: Any,
) -> Optimization:
    """Improve a `policy` in a few edits or, without one, write at most `max_rules` (8) rules.

        found = rulekit.optimize(loans, target="Status", bad="bad", policy="policy.txt")

    The aim is the lowest bad rate at today's approval rate, or at `approval_rate`. With only
    `max_bad_rate` it is the most approvals, and with `gain` and `loss` the most profit. The gain is
    measured on `test`, or else on a hold-out that is kept back as by `build`.

    Parameters
    ----------
    data
        Past applicants: a file or a table. `test` and `declined` may also be either.
    lock
        The ids of rules that must stay as they are.
    max_changes
        The most edits, which is 8 by default. Each moves a threshold, or drops or adds a rule.
    max_added
        The most rules to add to the policy.
    reject_odds
        Assume that rejects have this many times the odds of bad of similar accepted loans.
        Without it, no rule is loosened to take in applicants who have no outcome.
    out
        An .html or .xlsx file for the paper, or a folder for both and for book.json. The new policy
        file is written beside the paper.
    """
    if options.get("blanks"):
        raise RulekitError(
            'In place of `blanks=`, write a rule such as "Income IS NULL" with the decision '
            '"refer" at the top of the policy, and name it in `lock=`.'
        )
    job = Job.of("optimize", {"data": data, **options}, config, optimizing_settings)
    source = options.get("policy", read_settings(Path(config)).get("policy") if config else None)
    own = {"lock": lock, "max_changes": max_changes, "max_added": max_added}
    edits = validated(
        EditOptions, own | {"reject_odds": reject_odds, "retired": retired_ids(source)}
    )
    files = PageFiles(out, "refresh", force=force, inputs=[config, *job.inputs])
    policy_path = files.add_beside(f"policy{suffix_for(source)}")
    book_path = files.book_beside and files.add(files.book_beside)

    job, split, styles = read_and_split(job, draws_all=True)
    test = split.test if job.test is None else _read_test(job)
    if test is None:
        raise RulekitError(
            "The gain is measured on a hold-out. Give `test=`, or a larger `holdout=`."
        )
    declined = None if job.declined is None else read_loans(job, job.declined)[0]
    with name_file_in_errors(job.data), use_language(job.settings.lang):
        found = Optimizer(split.train, test, job.settings, edits, declined, styles).run(job.by)
    book = record_holdout(found.book, split.recipe)
    book = replace(book, provenance=replace(book.provenance, where=job.where or ""))
    text = rewritten_policy(source, found.rules, columns_of_policy(book))
    found = replace(found, book=book, policy_text=text)
    others = {policy_path: text.encode()} if policy_path else {}
    others |= {book_path: to_json(book).encode()} if book_path else {}
    for note in found.notes:
        warn(note)
    files.write(found, _file_names(source, job.data), where=job.where, others=others)
    return found


def _read_test(job: Job) -> pd.DataFrame | None:
    return None if job.test is None else read_loans(job, job.test)[0]


def _file_names(*sources: Any) -> str:
    """Name those of the sources that are files, for a page's subtitle."""
    paths = [each for each in sources if isinstance(each, str | Path) and os.path.lexists(each)]
    return " · ".join(Path(path).name for path in paths)


def _outcome_warnings(table: pd.DataFrame, settings: Settings) -> list[str]:
    """Say which labels are merged into good, and how many rows have no outcome."""
    if settings.target is None:
        return []
    labels = named_columns(table)[settings.target]
    target = infer_target(settings.target, labels, settings.bad, settings.good)
    messages = [note.text for note in label_notes(target)]
    if n_open := int((target.read(one_row_per_loan(table, settings)[labels.name]) < 0).sum()):
        message = _('Left out {rows} with no outcome in "{target}".')
        messages.append(message.format(rows=counted(n_open, "row"), target=target.name))
    return messages
