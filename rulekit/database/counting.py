"""This module counts a remote table in one query, which brings back nothing but sums.

The rows are counted in several ways, called parts: by deciding rule, by score, by a column's bins
and so on. The query joins every row to every part, so that one GROUP BY makes all the counts. Its
groups become the rows of a `Ledger`, and are from then on counted as loans in memory are.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from rulekit._utils.progress import step
from rulekit._utils.values import Floats, Indices, require_columns, spell
from rulekit.database.tables import Remote
from rulekit.errors import RulekitError
from rulekit.model.conditions import accepted_numbers
from rulekit.model.counts import Sample
from rulekit.model.periods import rows_by_group
from rulekit.model.profiles import BLANK, FIRST_KNOWN, STRANGE, Profile
from rulekit.model.schema import Column, Schema
from rulekit.model.tally import ALL, DECIDER, SCORE, Ledger, Part, Tally
from rulekit.scoring.counting import sample_of
from rulekit.scoring.rule_book import RuleBook
from rulekit.scoring.sql.dialects import Dialect, fill
from rulekit.scoring.sql.inputs import Cell, outside, read_amount, read_outcome
from rulekit.scoring.sql.query import DecisionQuery
from rulekit.scoring.sql.stages import CELLS, Stages, among, case, select

TEXT, FRACTION, INTEGER, BOOLEAN = range(4)  # the types of cell
_SUMS = ("weights", "squares", "amounts", "amount_squares", "losses")
_PART = "rulekit part"
_MOST_GROUPS = 2_000_000

# Which rows must have an amount. "known" are those with an outcome, and then no other row needs a
# weight either.
NeedAmounts = Literal["all", "known", "none"]


def remote_samples(book: RuleBook, remote: Remote, by: str | None) -> dict[str, Sample]:
    """Give one sample of all the table's rows, as `ALL`, and one for each month or segment."""
    query, values = _decision_parts(book, remote, bins=False)
    loans = GroupedLoans(remote, book.schema, query.stages, "known", parts=values, by=by)
    groups = loans.rows_by_group() or {ALL: np.arange(len(loans.frame))}
    parts = dict(loans.parts())
    tallies = {group: loans.ledger.tally(parts, rows) for group, rows in groups.items()}
    tallies[ALL] = Tally.sum_of(tallies.values())
    return {group: sample_of(book, tally) for group, tally in tallies.items()}


def group_remote(
    book: RuleBook, remote: Remote, columns: Mapping[str, bool]
) -> tuple[dict[Part, np.ndarray], pd.DataFrame, Ledger]:
    """Group loans by every part and by `columns`, which say whether to cut a date to its month.

    Give each group's value in each part, its cells of those columns, and its sums.
    """
    query, values = _decision_parts(book, remote, bins=True)
    loans = GroupedLoans(remote, book.schema, query.stages, "none", parts=values, columns=columns)
    return dict(loans.parts()), loans.cells, loans.ledger


def _decision_parts(
    book: RuleBook, remote: Remote, *, bins: bool
) -> tuple[DecisionQuery, dict[Part, str]]:
    require_columns(book.used_columns, remote.columns, "for the rule book")
    query, literal = DecisionQuery(book.plan, remote.dialect), remote.dialect.literal
    positions = [(literal(rule.id), index) for index, rule in enumerate(book.deciders)]
    values: dict[Part, str] = {DECIDER: case(positions, of=query.rule)}
    if query.score:
        values[SCORE] = case([(query.is_among(book.bands), query.score)])
    for rule_id, match in query.matches.items():
        values["match", rule_id] = match
    for name, cell in query.cells.items():
        if bins and (profile := book.profiles.get(name)):
            values["bin", name] = bin_number(remote.dialect, book.schema[name], profile, cell)
    return query, values


def _cell_text(stages: Stages, name: str, as_month: bool) -> str:
    """Only an ISO date is cut to its month. Any other spelling is kept, for Python to parse."""
    text = stages.dialect.as_text(stages.source(name))
    if as_month:
        # The digits keep a segment such as "auto-us-new" from being cut too.
        starts = ("19__-0", "19__-1", "20__-0", "20__-1")
        is_iso = " OR ".join(f"{text} LIKE '{start}_-__%'" for start in starts)
        text = case([(is_iso, f"SUBSTR({text}, 1, {len('YYYY-MM')}) || '-01'")], text)
    return stages.add(CELLS, name, text)


class GroupedLoans:
    """The loans of a remote table, added up by outcome, by `keys`, and by `columns` or `by`.

    Each of the `parts` gives a loan a whole number or NULL, and counts every loan again. The
    attributes have a row for each group. `frame` has the keys and the totals of any `sums`, and
    `cells` has the columns. Each of those says whether a date in it is cut to its month.
    """

    def __init__(
        self,
        remote: Remote,
        schema: Schema,
        stages: Stages,
        need_amounts: NeedAmounts,
        *,
        keys: Mapping[str, str] = {},
        sums: Mapping[str, str] = {},
        parts: Mapping[Any, str] = {},
        columns: Mapping[str, bool] = {},
        by: str | None = None,
    ) -> None:
        self._schema, self._by, self._parts = schema, by, parts
        target, keys = schema.target, dict(keys)
        if by:
            require_columns([by], remote.columns, "for `by=`")
            columns = {by: True}
        for index, (name, as_month) in enumerate(columns.items()):
            keys[f"text{index}"] = _cell_text(stages, name, as_month)
            keys[f"type{index}"] = cell_type(stages, name)
        # A book with no bad label has its many outcomes counted only where it is being evaluated.
        n_outcomes = target.n_counted if need_amounts == "known" else 2
        has_outcomes = target.is_observed and (target.bad is not None or need_amounts == "known")
        if has_outcomes and target.name in remote.columns:
            keys["outcome"] = read_outcome(stages, target)
        lacks, own_sums = _summed_values(schema, stages, remote.columns)
        if need_amounts == "none" and (lent := own_sums.get("amounts")):
            each = read_amount(stages, str(schema.exposure)) if schema.weights_are_counts else lent
            own_sums["amount_squares"] = f"{lent} * {each}"  # for intervals of money

        step("Counting the rows where they are")
        by_part = {"value": list(parts.values())} if parts else {}
        query = group_by_sql(remote, stages, keys | lacks, {**sums, **own_sums}, by_part)
        self.frame = frame = remote.fetch(f"{query}\nLIMIT {_MOST_GROUPS + 1}")
        if len(frame) > _MOST_GROUPS:
            raise RulekitError(
                f"The loans fall into over {_MOST_GROUPS:,} different groups, which is too many "
                "to fetch. Use fewer rules, leave out `by=`, or take a sample with draw_sample."
            )

        outcomes = np.full(len(frame), 0 if need_amounts == "known" else -1)
        if "outcome" in keys:
            outcomes = target.read(frame["outcome"].rename(target.name))
        self.ledger = self._read_ledger(outcomes, n_outcomes, need_amounts)
        self.cells = pd.DataFrame(index=frame.index)
        for index, name in enumerate(columns):
            levels = list(map(_as_level, frame[f"text{index}"], frame[f"type{index}"]))
            self.cells[name] = pd.Series(levels, dtype=object)

    def parts(self) -> Iterator[tuple[Any, Floats]]:
        """Give each part, with each group's value in it. That is NaN in the other parts' groups."""
        for index, part in enumerate(self._parts):
            yield part, self.frame["value"].where(self.frame["part"] == index).to_numpy(float)

    def rows_by_group(self) -> dict[str, Indices]:
        """Give the rows of each month or segment."""
        return rows_by_group(self.cells, self._by) if self._by and len(self.cells) else {}

    def _read_ledger(self, outcomes: Indices, n_outcomes: int, need_amounts: NeedAmounts) -> Ledger:
        schema, frame, is_bad = self._schema, self.frame, outcomes == 1
        names = [name for name in _SUMS if name in frame]
        # SQL's sum of only NULLs is NULL.
        sums = {name: np.nan_to_num(frame[name].to_numpy(float)) for name in names}
        sums["rows"] = frame["rows"].to_numpy(np.int64)
        lacks = {key: frame[f"no_{key}"].to_numpy(bool) for key in names if "squares" not in key}
        if "losses" in sums:  # only a bad loan has a loss
            sums["losses"], lacks["losses"] = sums["losses"] * is_bad, lacks["losses"] & is_bad
        elif "amounts" in sums and schema.loss_rate is not None:
            sums["losses"] = sums["amounts"] * schema.loss_rate * is_bad

        is_checked = (outcomes >= 0) | (need_amounts != "known")
        if "part" in frame:
            is_checked &= frame["part"].to_numpy() == 0
        for name, column in _summed_columns(schema).items():
            if name in lacks and (name == "weights" or need_amounts != "none"):
                n_invalid = frame["rows"][lacks[name] & is_checked].sum()
                require_numbers(column, n_invalid, "bad loan" if name == "losses" else "row")
                if name != "losses" and is_checked.any() and not sums[name][is_checked].any():
                    raise RulekitError(f'The values in "{column}" are all zero.')
        lacks_amount = lacks["amounts"] | lacks.get("losses", False) if "amounts" in sums else None
        return Ledger(outcomes, n_outcomes, sums, lacks_amount)


def _summed_columns(schema: Schema) -> dict[str, str | None]:
    return {"weights": schema.weight, "amounts": schema.exposure, "losses": schema.loss_column}


def _summed_values(
    schema: Schema, stages: Stages, present: list[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Give the keys that mark a row which lacks a weight or an amount, and what a row adds."""
    columns = _summed_columns(schema)
    if schema.exposure not in present:
        del columns["losses"]
    cells = {name: read_amount(stages, each) for name, each in columns.items() if each in present}
    lacks = {f"no_{name}": case([(f"{cell} IS NULL", 1)], 0) for name, cell in cells.items()}
    weight = cells.pop("weights", None)
    if weight is None:
        return lacks, cells
    if not schema.weights_are_counts:
        cells["squares"] = weight
    weighted = {name: f"{weight} * {cell}" for name, cell in cells.items()}
    return lacks, {"weights": weight, **weighted}


def require_numbers(column: str | None, n_invalid: float, each: str = "row") -> None:
    """Raise if any cell of `column` could not be summed. `n_invalid` counts those."""
    if n_invalid:
        raise RulekitError(
            f'Column "{column}" must be a number from zero up in every {each}, and is not in '
            f"{n_invalid:,.0f} of them. Correct those rows, or leave them out with a view."
        )


def group_by_sql(
    remote: Remote,
    stages: Stages,
    keys: Mapping[str, str],
    sums: Mapping[str, str] = {},
    by_part: Mapping[str, Sequence[str]] = {},
) -> str:
    """Write the query that counts the `rows` and adds up the `sums`, by `keys`.

    `by_part` has further keys, each with one expression for every part. Each row is then counted
    once in every part, and the key `part` has the part's number.
    """
    with_clause, source = stages.chain(remote.source)
    if by_part:
        part, n_parts = stages.quote(_PART), max(map(len, by_part.values()))
        rows = ", ".join(f"({number})" for number in range(n_parts))
        with_clause += f",\nrulekit_parts({part}) AS (VALUES {rows})"
        source += " CROSS JOIN rulekit_parts"
        spread = {name: case(enumerate(values), of=part) for name, values in by_part.items()}
        keys = {"part": part, **keys, **spread}
    repeated = select(stages.items({**keys, **sums}), source)
    key_names = [stages.quote(name) for name in keys]
    totals = [f"COUNT(*) AS {stages.quote('rows')}"]
    totals += [f"SUM({name}) AS {name}" for name in map(stages.quote, sums)]
    grouped = select([*key_names, *totals], f"({repeated}) AS spread")
    return f"{with_clause}\n{grouped}\nGROUP BY {', '.join(key_names)}"


def fetch_staged(remote: Remote, stages: Stages, query_of: Callable[[str], str]) -> pd.DataFrame:
    """Run the stages on the table, and then the query that `query_of` writes for the last one."""
    with_clause, last_stage = stages.chain(remote.source)
    return remote.fetch(f"{with_clause}\n{query_of(last_stage)}")


def cell_type(stages: Stages, name: str) -> str:
    dialect, source = stages.dialect, stages.source(name)
    tests = dialect.is_fraction, dialect.is_integer, dialect.is_boolean
    types = [(fill(test, source), kind) for kind, test in enumerate(tests, FRACTION) if test]
    return stages.add(CELLS, "type", case(types, TEXT))


def _as_level(text: object, kind: int) -> str | None:
    """Spell an engine's text of a cell as pandas' would be: 1 for 1.0, and True for true."""
    if not isinstance(text, str):
        return None
    if kind == FRACTION:
        return None if math.isnan(float(text)) else spell(float(text))
    return text.capitalize() if kind == BOOLEAN else text


def bin_number(dialect: Dialect, column: Column, profile: Profile, cell: Cell) -> str:
    """Number a column's bins as `Profile.bins` does."""
    literal, value = dialect.literal, cell.value
    bins = [(f"{cell.cell} IS NULL", BLANK), (f"{value} IS NULL", STRANGE)]
    if column.unknown_codes:
        bins.append((among(value, map(literal, column.unknown_codes)), STRANGE))
    for index, known in enumerate((*profile.levels, *profile.codes), FIRST_KNOWN):
        bins.append((f"{value} = {literal(known)}", index))
    if not accepted_numbers(column).has_all_numbers:
        bins.append((outside(dialect, value, column.accepted), STRANGE))
    for index, edge in enumerate(profile.edges or (), profile.first_range):
        bins.append((f"{value} <= {literal(edge)}", index))
    # What is left is a new level, or a number above the last edge.
    return case(bins, STRANGE if profile.edges is None else profile.n_bins - 1)
