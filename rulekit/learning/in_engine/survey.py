"""Describes the columns of a table in an engine, as `prepare` describes them in memory.

A long table's numbers are described from a sample, as their bins are in memory, while its levels
and special codes are still counted on every row.
"""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, has_number_dtype
from rulekit.database.counting import fetch_staged, group_by_sql, require_numbers
from rulekit.database.describing import VALUE_KEYS, Question, group_values, value_keys
from rulekit.database.sampling import N_BUCKETS, row_bucket
from rulekit.database.tables import Remote
from rulekit.errors import RulekitError
from rulekit.induction.features import SAMPLE_ROWS
from rulekit.learning.in_engine.row_queries import (
    WrittenInEngine,
    question_for,
    steady,
    typed_cells,
)
from rulekit.learning.infer_schema import infer_column, is_declared_category
from rulekit.learning.preparing import Prepared, full_schema
from rulekit.learning.screening import holds_dates, reason_to_leave_out, screen_columns
from rulekit.learning.settings import Settings
from rulekit.learning.written_rules import derived_series, refuse_limits_off_scale
from rulekit.scoring.sql.inputs import read_number
from rulekit.scoring.sql.stages import select

_LONG_TABLE_SAMPLE_ROWS = 10_000
_MOST_SAMPLE_ROWS = 500_000  # which only a table of much repeated rows reaches
_MOST_LEVEL_GROUPS = 1_000_000
_DATE_TYPE = re.compile("date|timestamp.*")

# One column's rows that have an outcome, in groups. Each group has its `cell`, its `outcome`,
# whether it `passes` the policy, its number of `rows`, and their `weight`.
Marginal = pd.DataFrame


@dataclass(frozen=True)
class Survey:
    """What the engine told of a table, of which `n_rows` have an outcome.

    `sample` has the table's schema and settings. `passing` has those of its rows that pass the
    policy, with a leaf size that suits their number. `marginals` are the best known of each
    column, for the rows to learn from. `row_weight` is the weight that counts as one row.
    """

    written: WrittenInEngine
    sample: Prepared
    passing: Prepared
    marginals: dict[str, Marginal]
    row_weight: float
    n_rows: int


def fetch_totals(written: WrittenInEngine) -> tuple[int, float]:
    """Count and weigh the rows with an outcome, and refuse any that lack a weight or a score."""
    remote, settings, query = written.remote, written.settings, written.start_query()
    guide = settings.guide_column
    score = read_number(query.stages, guide).value if guide else "0"
    items = ["COUNT(*)", f"SUM({query.weight})", f"COUNT({query.weight})"]
    items.append(f"COUNT(CASE WHEN {score} IS NULL AND {query.passes} = 1 THEN 1 END)")
    found = fetch_staged(
        remote,
        query.stages,
        lambda last: select(items, f"{last} WHERE {query.outcome} IS NOT NULL"),
    )
    rows, weight, weighed, no_score = steady(np.nan_to_num(found.to_numpy(float)[0]))
    require_numbers(settings.weight, rows - weighed)
    if no_score:
        raise RulekitError(
            f'The guide "{guide}" is blank or not a number in {no_score:,.0f} of the rows to learn '
            "from. Score those rows, or leave them out with a view."
        )
    if not weight:
        raise RulekitError("No row has both an outcome and a weight above zero.")
    return int(rows), float(weight)


def survey_table(written: WrittenInEngine, given: Settings, n_rows: int, weight: float) -> Survey:
    """`n_rows` and `weight` are the table's totals."""
    remote, settings, named = written.remote, written.settings, written.parser.columns
    blanks = {name: _blank_if_unlisted(name, remote, settings) for name in remote.columns}
    unlisted = {name: blank for name, blank in blanks.items() if blank is not None}
    listed = [name for name in remote.columns if name not in unlisted or name in named]
    if not listed:
        raise RulekitError("The table has no column to learn from.")
    # A column that is kept out, but that a policy rule names, is counted apart from the others.
    parts = {part for each in named.values() if each.formula for part in each.formula.parts}
    apart = [name for name in listed if name in unlisted and name not in parts]
    rows, groups, cells = _fetch_sample(written, listed, apart, n_rows)
    cells |= derived_series(named, cells)
    sampled = {name: groups.assign(cell=each) for name, each in cells.items()}
    for name in apart:
        own_groups, own = _fetch_groups(rows, written, [name])
        sampled[name] = own_groups.assign(cell=own[name])
    series = {name: _row_by_row(each)["cell"].rename(name) for name, each in sampled.items()}
    refuse_limits_off_scale(written.parser, series)
    marginals = {
        name: each.assign(weight=each["weight"] * each["rows"]) for name, each in sampled.items()
    }
    if groups["rows"].sum() < n_rows:
        scale = weight / (groups["weight"] * groups["rows"]).sum()
        marginals = _with_exact_levels(written, marginals, scale)
    row_weight = min(weight / n_rows, 1)
    total = weight / row_weight

    def sizes_of(name: str) -> tuple[Floats | None, Floats | None]:
        if name not in marginals:
            return None, None
        weights = marginals[name]["weight"].to_numpy(float) / row_weight
        return weights, _frequencies(marginals[name], settings)

    known = unlisted | {name: each["cell"].rename(name) for name, each in marginals.items()}
    offered = {name: known[name] for name in (*remote.columns, *settings.derive)}
    columns, left_out = screen_columns(offered, settings, sizes_of, total, styles={})
    if not columns:
        raise RulekitError("The table has no column to learn from.")

    groups = _row_by_row(groups)
    sample = Prepared(
        full_schema(columns, left_out, unlisted | series, written, styles={}),
        given.sized_for(total),
        series=series,
        outcomes=groups["outcome"].to_numpy(np.intp),
        weights=groups["weight"].to_numpy(float) if settings.weight else None,
        left_out=left_out,
        source=pd.DataFrame(series),
        kept=np.ones(len(groups), bool),
        policy=written.policy,
        evident_codes=written.evident_codes,
    )
    leaf = max(sample.settings.leaf_floor(total) * sample.total_weight / total, 1)
    passing = sample.only(groups["passes"].to_numpy(bool))
    passing = replace(passing, settings=replace(sample.settings, min_samples_leaf=leaf))
    for name, each in marginals.items():
        marginals[name] = each[(each["passes"] == 1) & (each["weight"] > 0)]
    return Survey(written, sample, passing, marginals, row_weight, n_rows)


def _blank_if_unlisted(name: str, remote: Remote, settings: Settings) -> pd.Series | None:
    """Give a blank of a column's type if no rule is to be learned on it. Its values stay put."""
    group = None if settings.group in settings.always_kept else settings.group_column
    if name in (*settings.kept_out, settings.target, settings.weight, settings.loss_column, group):
        return None if name == settings.guide_column else blank_like(name, remote)
    is_wanted = name in (*settings.always_kept, *settings.categorical)
    if _DATE_TYPE.fullmatch(remote.types.get(name, "")) and not is_wanted:
        return pd.Series([pd.NaT], dtype="datetime64[s]", name=name)
    return None


def blank_like(name: str, remote: Remote) -> pd.Series:
    return pd.Series([None], dtype=float if remote.dialect.is_number(name) else object, name=name)


def _row_by_row(groups: pd.DataFrame) -> pd.DataFrame:
    """Repeat sorted groups. Any two of one sample then line up in outcome, passing and weight."""
    ends = groups["rows"].cumsum().to_numpy()
    taken = np.arange(0, ends[-1], ends[-1] // _MOST_SAMPLE_ROWS + 1)
    return groups.iloc[np.searchsorted(ends, taken, "right")].reset_index(drop=True)


def _fetch_sample(
    written: WrittenInEngine, names: list[str], apart: list[str], n_rows: int
) -> tuple[Remote, pd.DataFrame, dict[str, pd.Series]]:
    """Give the table or, if it is long, the rows whose hash is low, and their `_fetch_groups`.

    Equal rows share a hash, so the sample grows until it has enough different ones.
    """
    remote, settings = written.remote, written.settings
    hashed = [name for name in remote.columns if name in (*names, settings.target, settings.weight)]
    bucket = row_bucket(remote, hashed, settings.seed)
    share = 1.0 if n_rows <= SAMPLE_ROWS else _LONG_TABLE_SAMPLE_ROWS / n_rows
    while True:
        rows = remote.where(f"{bucket} < {round(share * N_BUCKETS)}") if share < 1 else remote
        groups, cells = _fetch_groups(rows, written, [each for each in names if each not in apart])
        if share >= 1 or len(groups) >= _LONG_TABLE_SAMPLE_ROWS / 2:
            return rows, groups, cells
        share *= _LONG_TABLE_SAMPLE_ROWS / max(len(groups), 1)


def _fetch_groups(
    remote: Remote, written: WrittenInEngine, names: list[str]
) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    """Fetch some columns of the rows with an outcome.

    Equal rows come as one group, with the weight of each. Give the groups, sorted, and their cells.
    """
    settings, query = written.settings, written.start_query()
    questions = [Question(name, is_declared_category(name, settings)) for name in names]
    keys = {"outcome": query.outcome, "passes": query.passes, "weight": query.weight}
    for index, question in enumerate(questions):
        if remote.dialect.is_number(question.column) and not question.has_labels:
            keys[f"number{index}"] = read_number(query.stages, question.column).value
        else:
            found = value_keys(query.stages, question)
            keys |= {f"{key}{index}": found[key] for key in VALUE_KEYS}
    grouped = group_by_sql(remote, query.stages, keys)
    groups = remote.fetch(f"SELECT * FROM ({grouped}) AS grouped WHERE outcome IS NOT NULL")
    groups = groups.sort_values(list(keys), ignore_index=True)

    def cells_of(index: int, question: Question) -> pd.Series:
        if f"type{index}" not in keys:
            return pd.Series(groups[f"number{index}"].to_numpy(float), name=question.column)
        found = pd.DataFrame({key: groups[f"{key}{index}"] for key in VALUE_KEYS})
        return typed_cells(question, found, settings)

    cells = {each.column: cells_of(index, each) for index, each in enumerate(questions)}
    return groups[["outcome", "passes", "rows", "weight"]], cells


def _with_exact_levels(
    written: WrittenInEngine, sampled: dict[str, Marginal], scale: float
) -> dict[str, Marginal]:
    """Scale a sample's marginals up, and count the levels and special codes on every row."""
    remote, settings, query = written.remote, written.settings, written.start_query()
    marginals = {name: each.assign(weight=each["weight"] * scale) for name, each in sampled.items()}
    numbers = {name for name, each in sampled.items() if has_number_dtype(each["cell"])}
    questions = [
        question_for(name, settings)
        for name, each in sampled.items()
        if name in remote.columns
        and (settings.codes_of(name) if name in numbers else _has_levels(name, each, settings))
    ]
    keys, sums = {"outcome": query.outcome, "passes": query.passes}, {"weight": query.weight}
    found = group_values(remote, query.stages, questions, _MOST_LEVEL_GROUPS, keys, sums)
    for question, groups in found.items():
        name, groups = question.column, groups.dropna(subset="outcome").reset_index(drop=True)
        exact = groups[[*keys, "rows"]].assign(
            weight=steady(groups["weight"].to_numpy(float)),
            cell=typed_cells(question, groups, settings),
        )
        if name in numbers:
            codes, scaled = exact.dropna(subset="cell"), marginals[name]
            exact = pd.concat([scaled[~scaled["cell"].isin(codes["cell"])], codes])
        marginals[name] = exact.reset_index(drop=True)
    return marginals


def _has_levels(name: str, marginal: Marginal, settings: Settings) -> bool:
    """Tell from a sample whether text is a category, and not dates, identifiers or free text."""
    cells = marginal["cell"].rename(name)
    if name in settings.always_kept:
        return True
    if name not in settings.categorical and holds_dates(name, cells):
        return False
    column = infer_column(name, cells, categorical=True)
    return reason_to_leave_out(column, cells, _frequencies(marginal, settings)) is None


def _frequencies(marginal: Marginal, settings: Settings) -> Floats:
    return marginal["weight" if settings.weights_are_counts else "rows"].to_numpy(float)
