"""Describes the columns of a table in an engine, as `prepare` describes them in memory.

All that is known of a column is its marginal. In a long table, that of a number comes from a
sample, as its bins do in memory, while levels and special codes are still counted on every row.
"""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from sqlglot import exp

from rulekit._utils.values import Floats, has_number_dtype
from rulekit.database.counting import fetch_staged, require_numbers
from rulekit.database.describing import Question
from rulekit.database.sampling import N_BUCKETS, row_bucket
from rulekit.database.tables import Remote, Subset
from rulekit.errors import RulekitError
from rulekit.induction.features import SAMPLE_ROWS
from rulekit.learning.in_engine.row_queries import (
    Marginal,
    WrittenInEngine,
    fetch_marginals,
    question_for,
    steady,
)
from rulekit.learning.infer_schema import infer_column
from rulekit.learning.preparing import Prepared, full_schema
from rulekit.learning.screening import holds_dates, reason_to_leave_out, screen_columns
from rulekit.learning.settings import Settings
from rulekit.learning.written_rules import refuse_limits_off_scale
from rulekit.scoring.sql.inputs import read_number
from rulekit.scoring.sql.stages import CELLS, is_null

_LONG_TABLE_SAMPLE_ROWS = 10_000
_MOST_LEVEL_GROUPS = 1_000_000
_DATE_TYPE = re.compile("date|timestamp.*")


@dataclass(frozen=True)
class Survey:
    """What the engine told of a table.

    `stand_in` has the schema, and made-up rows in which each column goes with the outcome just as
    it does in the table's sample. They say nothing of how columns go together, and have no weights.
    `sampled` has those columns with their weights, and `marginals` are the best known of each.
    `row_weight` is the weight that counts as one row. `n_loans` have an outcome.
    """

    written: WrittenInEngine
    stand_in: Prepared
    sampled: dict[str, Marginal]
    marginals: dict[str, Marginal]
    row_weight: float
    total_weight: float
    n_loans: float

    @property
    def loans_per_weight(self) -> float:
        """How many of the loans that are learned from make up the weight of one row."""
        if self.stand_in.settings.weights_are_counts:
            return 1.0
        passing = next(iter(self.sampled.values())).passing()
        return float(passing.rows.sum() * self.row_weight / passing.weights.sum())

    @property
    def guide_scores(self) -> Marginal:
        return self.sampled[self.stand_in.settings.guide].passing()


class _Totals(NamedTuple):
    """Of the rows with an outcome. `n_buckets` counts the different hashes among them."""

    rows: int
    weight: float
    n_buckets: int


def survey_table(remote: Remote, given: Settings) -> Survey:
    written = WrittenInEngine(remote, given)
    settings = written.settings
    names = [name for name in (*remote.columns, *settings.derive) if name != settings.target]
    blanks = {name: _blank_if_unlisted(name, remote, settings) for name in names}
    unlisted = {name: blank for name, blank in blanks.items() if blank is not None}
    listed = [name for name in names if name not in unlisted]
    listed += [name for name in written.parser.columns if name not in listed]
    if not listed:
        raise RulekitError("The table has no column to learn from.")
    sample, totals = _choose_sample(written, listed)
    row_weight = min(totals.weight / totals.rows, 1)
    total = totals.weight / row_weight

    questions = [_every_value(name, settings) for name in listed]
    sampled = fetch_marginals(sample, written, questions)
    marginals = dict(sampled)
    if sample is not remote:
        marginals = _with_exact_levels(written, sampled, totals.weight)

    def sizes_of(name: str) -> tuple[Floats | None, Floats | None]:
        if name not in marginals:
            return None, None
        weights = marginals[name].weights / row_weight
        frequencies = weights if settings.weights_are_counts else marginals[name].rows.astype(float)
        return weights, frequencies

    cells = unlisted | {name: marginal.cells for name, marginal in marginals.items()}
    offered = {name: cells[name] for name in names}
    columns, left_out = screen_columns(offered, settings, sizes_of, total, styles={})

    sampled = {name: marginal.row_by_row() for name, marginal in sampled.items()}
    series = {name: marginal.cells for name, marginal in sampled.items()}
    refuse_limits_off_scale(written.parser, series)
    outcomes = sampled[listed[0]].outcomes
    stand_in = Prepared(
        full_schema(columns, left_out, unlisted | series, written, styles={}),
        given.sized_for(total),
        series=series,
        outcomes=outcomes,
        weights=None,
        left_out=left_out,
        source=pd.DataFrame(series),
        kept=np.ones(len(outcomes), bool),
        policy=written.policy,
        evident_codes=written.evident_codes,
    )
    n_loans = totals.weight if settings.weights_are_counts else totals.rows
    return Survey(
        written, stand_in, sampled, marginals, row_weight, total_weight=total, n_loans=n_loans
    )


def _blank_if_unlisted(name: str, remote: Remote, settings: Settings) -> pd.Series | None:
    """Give a blank of a column's type if no rule is to be learned on it. Its values stay put."""
    group = None if settings.group in settings.always_kept else settings.group_column
    if name in (*settings.kept_out, settings.weight, settings.loss_column, group):
        return None if name == settings.guide_column else blank_like(name, remote)
    is_wanted = name in (*settings.always_kept, *settings.categorical)
    if _DATE_TYPE.fullmatch(remote.types.get(name, "")) and not is_wanted:
        return pd.Series([pd.NaT], dtype="datetime64[s]", name=name)
    return None


def blank_like(name: str, remote: Remote) -> pd.Series:
    is_number = name in remote.dialect.exact_numbers or name in remote.dialect.decimal_numbers
    return pd.Series([None], dtype=float if is_number else object, name=name)


def _every_value(name: str, settings: Settings) -> Question:
    question = question_for(name, settings)
    return Question(name, "quantities") if question.role == "input" else question


def _choose_sample(written: WrittenInEngine, listed: list[str]) -> tuple[Remote, _Totals]:
    """Give the table itself or, if it is long, the rows whose hash is low.

    Equal rows share a hash, so the sample grows until it has enough different ones.
    """
    remote, settings = written.remote, written.settings
    hashed = [name for name in remote.columns if name in (*listed, settings.target)]
    bucket = row_bucket(remote, hashed, settings.seed)
    totals = _fetch_totals(remote, written, bucket="0")
    if not totals.weight:
        raise RulekitError("No row has both an outcome and a weight above zero.")
    if totals.rows <= SAMPLE_ROWS:
        return remote, totals
    share = _LONG_TABLE_SAMPLE_ROWS / totals.rows
    while share < 1:
        sample = Subset(remote, f"{bucket} < {round(share * N_BUCKETS)}")
        n_different = _fetch_totals(sample, written, bucket).n_buckets
        if n_different >= _LONG_TABLE_SAMPLE_ROWS / 2:
            return sample, totals
        share *= _LONG_TABLE_SAMPLE_ROWS / max(n_different, 1)
    return remote, totals


def _fetch_totals(remote: Remote, written: WrittenInEngine, bucket: str) -> _Totals:
    """Count the table or a sample of it. `bucket` is the SQL for a row's hash."""
    query, settings = written.start_query(), written.settings
    stages, write = query.stages, remote.dialect.write
    identity = stages.add(CELLS, "bucket", exp.Var(this=bucket))
    guide = settings.guide_column
    score = read_number(stages, guide).value if guide else remote.dialect.literal(0)
    found = fetch_staged(
        remote,
        stages,
        lambda last_stage: (
            f"SELECT COUNT(*), SUM({write(query.weight)}),\n"
            f"COUNT(CASE WHEN {write(is_null(query.weight))} THEN 1 END),\n"
            f"COUNT(CASE WHEN {write(is_null(score))} AND {write(query.passes)} = 1 THEN 1 END),\n"
            f"COUNT(DISTINCT {write(identity)})\n"
            f"FROM {last_stage} WHERE {write(query.outcome)} IS NOT NULL"
        ),
    )
    rows, weight, no_weight, no_score, n_different = np.nan_to_num(found.to_numpy(float)[0])
    require_numbers(settings.weight, pd.Series([no_weight]))
    if no_score:
        raise RulekitError(
            f'The guide "{guide}" is blank or not a number in {no_score:,.0f} of the rows to learn '
            "from. Score those rows, or leave them out with a view."
        )
    return _Totals(int(rows), float(steady(np.array([weight]))[0]), int(n_different))


def _with_exact_levels(
    written: WrittenInEngine, sampled: dict[str, Marginal], total_weight: float
) -> dict[str, Marginal]:
    """Scale a sample's marginals up, and count the levels and special codes on every row."""
    remote, settings = written.remote, written.settings
    questions = []
    for name, marginal in sampled.items():
        question = question_for(name, settings)
        if name not in remote.columns:
            continue
        if question.codes if has_number_dtype(marginal.cells) else _has_levels(marginal, settings):
            questions.append(question)
    exact = fetch_marginals(remote, written, questions, _MOST_LEVEL_GROUPS)

    marginals = {}
    for name, marginal in sampled.items():
        scale = total_weight / marginal.weights.sum()
        marginal = replace(marginal, weights=marginal.weights * scale)
        if name in exact and has_number_dtype(marginal.cells):
            codes = exact[name].take(exact[name].cells.notna().to_numpy())
            is_code = marginal.cells.isin(codes.cells).to_numpy()
            marginal = marginal.take(~is_code).followed_by(codes)
        elif name in exact:
            marginal = exact[name]
        marginals[name] = marginal
    return marginals


def _has_levels(marginal: Marginal, settings: Settings) -> bool:
    """Tell from a sample whether text is a category, and not dates, identifiers or free text."""
    cells = marginal.cells
    name = str(cells.name)
    if name in settings.always_kept:
        return True
    if name not in settings.categorical and holds_dates(name, cells):
        return False
    column = infer_column(name, cells, categorical=True)
    frequencies = marginal.weights if settings.weights_are_counts else marginal.rows.astype(float)
    return reason_to_leave_out(column, cells, frequencies) is None
