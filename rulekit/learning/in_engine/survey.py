"""The columns of a table in an engine are described here, as `prepare` describes them in memory.

All that is known of a column is its marginal. In a long table, that of a number comes from a
sample, as its bins do in memory, while levels and special codes are still counted on every row.
"""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from sqlglot import exp

from rulekit._utils.values import has_number_dtype
from rulekit.database.counting import fetch_staged
from rulekit.database.describing import Question
from rulekit.database.sampling import N_BUCKETS, row_bucket
from rulekit.database.tables import Remote, Subset
from rulekit.database.tallies import require_numbers
from rulekit.errors import RulekitError
from rulekit.induction.binning import SAMPLE_ROWS
from rulekit.learning import screening
from rulekit.learning.in_engine.marginals import Marginal, fetch_marginals, steady
from rulekit.learning.in_engine.rows import Written, question_for
from rulekit.learning.infer_schema import infer_column
from rulekit.learning.pooling import Sizes
from rulekit.learning.preparing import Prepared, schema_of, screen_columns
from rulekit.learning.settings import Settings
from rulekit.learning.written_columns import refuse_limits_off_scale
from rulekit.scoring.sql.inputs import CELLS, read_number
from rulekit.scoring.sql.stages import is_null

_LONG_TABLE_SAMPLE_ROWS = 10_000
_MOST_LEVEL_GROUPS = 1_000_000
_DATE_TYPE = re.compile("date|timestamp.*")


@dataclass(frozen=True)
class Survey:
    """What the engine told of a table.

    `stand_in` has the schema, and made-up rows in which each column goes with the outcome just as
    it does in the table's sample. They say nothing of how columns go together, and have no weights.
    `sampled` has those columns with their weights, and `marginals` are the best known of each.
    `row_weight` is the weight that counts as one row.
    """

    stand_in: Prepared
    sampled: dict[str, Marginal]
    marginals: dict[str, Marginal]
    row_weight: float
    total_weight: float


class _Totals(NamedTuple):
    """Of the rows with an outcome. `in_sample` counts different rows, and only in a long table."""

    rows: int
    weight: float
    in_sample: int


def survey_table(remote: Remote, written: Written, given: Settings) -> Survey:
    settings = written.settings
    names = [name for name in (*remote.columns, *settings.derive) if name != settings.target]
    blanks = {name: _blank_if_unlisted(name, remote, settings) for name in names}
    unlisted = {name: blank for name, blank in blanks.items() if blank is not None}
    listed = [name for name in names if name not in unlisted]
    listed += [name for name in written.parser.columns if name not in listed]
    if not listed:
        raise RulekitError("The table has no column to learn from.")
    sample, totals = _choose_sample(remote, written, settings, listed)
    row_weight = min(totals.weight / totals.rows, 1)
    total = totals.weight / row_weight
    settings = settings.sized_for(total)

    questions = [_every_value(name, settings) for name in listed]
    sampled = fetch_marginals(sample, written, questions, settings)
    marginals = dict(sampled)
    if sample is not remote:
        marginals = _with_exact_levels(remote, written, settings, sampled, totals)

    def sizes_of(name: str) -> Sizes:
        if name not in marginals:
            return Sizes(None, None)
        weights = marginals[name].weights / row_weight
        frequencies = weights if settings.weights_are_counts else marginals[name].rows.astype(float)
        return Sizes(weights, frequencies)

    cells = unlisted | {name: marginal.cells for name, marginal in marginals.items()}
    offered = {name: cells[name] for name in names}
    columns, left_out = screen_columns(offered, settings, sizes_of, total, styles={})

    sampled = {name: marginal.row_by_row() for name, marginal in sampled.items()}
    series = {name: marginal.cells for name, marginal in sampled.items()}
    refuse_limits_off_scale(written.parser, series)
    schema = schema_of(
        columns,
        left_out,
        unlisted | series,
        target=written.schema.target,
        parser=written.parser,
        policy=written.policy,
        settings=settings,
        styles={},
    )
    outcomes = sampled[listed[0]].outcomes
    stand_in = Prepared(
        schema,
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
    return Survey(stand_in, sampled, marginals, row_weight=row_weight, total_weight=total)


def _blank_if_unlisted(name: str, remote: Remote, settings: Settings) -> pd.Series | None:
    """Give a blank of a column's type if no rule is to be learned on it. Its values stay put."""
    dialect = remote.dialect
    group = None if settings.group in settings.always_kept else settings.group_column
    if name in (*settings.kept_out, settings.weight, settings.loss_column, group):
        if name == settings.guide_column:
            return None
        is_number = name in dialect.exact_numbers or name in dialect.decimal_numbers
        return pd.Series([None], dtype=float if is_number else object, name=name)
    is_wanted = name in (*settings.always_kept, *settings.categorical)
    if _DATE_TYPE.fullmatch(remote.types.get(name, "")) and not is_wanted:
        return pd.Series([pd.NaT], dtype="datetime64[s]", name=name)
    return None


def _every_value(name: str, settings: Settings) -> Question:
    question = question_for(name, settings)
    return Question(name, "quantities") if question.role == "input" else question


def _choose_sample(
    remote: Remote, written: Written, settings: Settings, listed: list[str]
) -> tuple[Remote, _Totals]:
    """Give the table itself or, if it is long, the rows whose hash is low.

    Equal rows share a hash, so the sample grows until it has enough different ones.
    """
    hashed = [name for name in remote.columns if name in (*listed, settings.target)]
    totals = _fetch_totals(remote, written, settings, hashed, limit=None)
    if totals.rows <= SAMPLE_ROWS:
        return remote, totals
    share = _LONG_TABLE_SAMPLE_ROWS / totals.rows
    while share < 1:
        limit = round(share * N_BUCKETS)
        n_different = _fetch_totals(remote, written, settings, hashed, limit).in_sample
        if n_different >= _LONG_TABLE_SAMPLE_ROWS / 2:
            return Subset(remote, f"{row_bucket(remote, hashed, settings.seed)} < {limit}"), totals
        share *= _LONG_TABLE_SAMPLE_ROWS / max(n_different, 1)
    return remote, totals


def _fetch_totals(
    remote: Remote, written: Written, settings: Settings, hashed: list[str], limit: int | None
) -> _Totals:
    """With a `limit`, count only the rows whose bucket is under it."""
    bucket = row_bucket(remote, hashed, settings.seed)
    if limit is not None:
        remote = Subset(remote, f"{bucket} < {limit}")
    query = written.start_query(remote)
    stages, write = query.stages, remote.dialect.write
    identity = stages.add(CELLS, "bucket", exp.Var(this="0" if limit is None else bucket))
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
    if limit is None and not weight:
        raise RulekitError("No row has both an outcome and a weight above zero.")
    return _Totals(int(rows), float(steady(np.array([weight]))[0]), int(n_different))


def _with_exact_levels(
    remote: Remote,
    written: Written,
    settings: Settings,
    sampled: dict[str, Marginal],
    totals: _Totals,
) -> dict[str, Marginal]:
    """Scale a sample's marginals up, and count the levels and special codes on every row."""
    questions = []
    for name, marginal in sampled.items():
        question = question_for(name, settings)
        if name not in remote.columns:
            continue
        if question.codes if has_number_dtype(marginal.cells) else _has_levels(marginal, settings):
            questions.append(question)
    exact = fetch_marginals(remote, written, questions, settings, _MOST_LEVEL_GROUPS)

    marginals = {}
    for name, marginal in sampled.items():
        scale = totals.weight / marginal.weights.sum()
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
    if name not in settings.categorical and screening.holds_dates(name, cells):
        return False
    column = infer_column(name, cells, categorical=True)
    frequencies = marginal.weights if settings.weights_are_counts else marginal.rows.astype(float)
    return screening.reason_to_leave_out(column, cells, frequencies) is None
