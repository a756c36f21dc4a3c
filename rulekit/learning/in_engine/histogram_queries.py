"""Writes the query by which an engine counts the rows of some nodes, by column, bin and outcome.

A *coding* says in SQL which code a row has in one column, as a `Feature` does in memory.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from rulekit._utils.progress import step
from rulekit.database.tables import Remote
from rulekit.induction.features import BLANK
from rulekit.induction.growth import Histograms, Region
from rulekit.learning.in_engine.row_queries import steady
from rulekit.scoring.sql.dialects import Dialect
from rulekit.scoring.sql.stages import Stages, case

# These give a row for each item of the list {x}. SQLite has no such function.
_SPREADING = {"duckdb": "UNNEST([{x}])", "postgres": "UNNEST(ARRAY[{x}])"}
_CARRIED = "rulekit_start, rulekit_weight, rulekit_chance"


@dataclass(frozen=True)
class CodedLevel:
    """A category, whose code is the SQL `code`."""

    code: str
    n_codes: int

    @property
    def duckdb_counts(self) -> str:
        return f"MAP_VALUES(HISTOGRAM({self.code}, {list(range(self.n_codes))}))"

    def has_code_among(self, codes: frozenset[int]) -> str:
        if not codes:
            return "1 = 0"
        if len(codes) == max(codes) - min(codes) + 1:
            return f"{self.code} BETWEEN {min(codes)} AND {max(codes)}"
        return f"{self.code} IN ({', '.join(map(str, sorted(codes)))})"


@dataclass(frozen=True)
class BinnedNumber:
    """A number, in SQL, coded as `binned_feature` codes it. `special` and `edges` are SQL too."""

    value: str
    special: list[str]
    edges: list[str]

    @property
    def n_codes(self) -> int:
        return self._first_bin + len(self.edges) + 1

    @property
    def code(self) -> str:
        bins = [str(index) for index in range(len(self.edges) + 1)]
        return self.code_given(looked_up(self.value, self.edges, bins))

    def code_given(self, bin_number: str) -> str:
        """Write the code, from the SQL for an ordinary value's bin, counted from 0."""
        reserved = " ".join(f"WHEN {test} THEN {code}" for code, test in self._reserved.items())
        return f"CASE {reserved} ELSE {self._first_bin} + {bin_number} END"

    @property
    def ordinary(self) -> str:
        """The value, or NULL if it is a special code."""
        ordinary = self.value
        for code in self.special:
            ordinary = f"NULLIF({ordinary}, {code})"
        return ordinary

    @property
    def duckdb_counts(self) -> str:
        reserved = [f"COUNT(*) FILTER ({test})" for test in self._reserved.values()]
        edges = ", ".join([*self.edges, "CAST('inf' AS DOUBLE)"])
        bins = f"COALESCE(MAP_VALUES(HISTOGRAM({self.ordinary}, [{edges}])), [])"
        return f"[{', '.join(reserved)}] || {bins}"

    def has_code_among(self, codes: frozenset[int]) -> str:
        """Compare the number itself, so that only the rows of the wanted nodes are ever binned."""
        options = [test for code, test in self._reserved.items() if code in codes]
        if bins := [code - self._first_bin for code in codes if code >= self._first_bin]:
            limits = [f"{self.value} <> {code}" for code in self.special]
            if min(bins) > 0:
                limits.append(f"{self.value} > {self.edges[min(bins) - 1]}")
            if max(bins) < len(self.edges):
                limits.append(f"{self.value} <= {self.edges[max(bins)]}")
            options.append(" AND ".join(limits) or f"{self.value} IS NOT NULL")
        return f"({' OR '.join(options) or '1 = 0'})"

    @property
    def _first_bin(self) -> int:
        return 1 + len(self.special)

    @property
    def _reserved(self) -> dict[int, str]:
        tests = [f"{self.value} = {code}" for code in self.special]
        return {BLANK: f"{self.value} IS NULL", **dict(enumerate(tests, start=1))}


Coding = CodedLevel | BinnedNumber


class CodedRows(NamedTuple):
    """The rows to learn from, as SQL on the last of the `stages`.

    A row `counts` if it has an `outcome` and passes the policy. With a guide, it belongs to the
    second class by its `chance`, and to the first by the rest. `weight` is None if all weigh 1.
    """

    remote: Remote
    stages: Stages
    codings: list[Coding]
    counts: str
    outcome: str
    weight: str | None
    chance: str | None


def looked_up(value: str, edges: Sequence[str], results: Sequence[str]) -> str:
    """Write a binary search for the result of a value's bin. One on an edge takes the lower."""
    if not edges:
        return results[0]
    middle = len(edges) // 2
    below = looked_up(value, edges[:middle], results[: middle + 1])
    above = looked_up(value, edges[middle + 1 :], results[middle + 1 :])
    return f"CASE WHEN {value} <= {edges[middle]} THEN {below} ELSE {above} END"


def double(dialect: Dialect, number: float) -> str:
    """Write a double. Without an exponent, some engines would read the digits as a decimal."""
    digits = dialect.write(dialect.literal(float(number)))
    return digits if "e" in digits else f"{digits}e0"


def level_codes(
    stages: Stages, level: exp.Expr, code_of: Mapping[str, int], other: int, n_codes: int
) -> CodedLevel:
    """Add the working column with a category's code. A level that is not listed takes `other`."""
    literal = stages.dialect.literal
    listed = [(literal(each), literal(code)) for each, code in code_of.items() if code != other]
    known = case(listed, literal(other), of=level.copy())
    code = case([(exp.Is(this=level.copy(), expression=exp.null()), literal(BLANK))], known)
    return CodedLevel(stages.dialect.write(stages.add("coded", "code", code)), n_codes)


def count_regions(rows: CodedRows, n_classes: int, regions: Sequence[Region]) -> list[Histograms]:
    """Give each region's histograms. No row may be in two of the regions."""
    step("Counting the rows where they are")
    if rows.remote.dialect.name == "duckdb" and not (rows.weight or rows.chance):
        return _count_with_duckdbs_histograms(rows, n_classes, regions)
    offsets = np.cumsum([0, *(coding.n_codes for coding in rows.codings)])
    n_codes = int(offsets[-1])
    with rows.remote.sql_name() as table:
        found = rows.remote.fetch(_query(rows, table, regions, n_classes, offsets.tolist()))
    keys, weights = found["cell"].to_numpy(np.intp), steady(found["weight"].to_numpy(float))
    counts = np.zeros(len(regions) * n_classes * n_codes)
    counts[keys] = weights
    if rows.chance:
        counts[keys + n_codes] = steady(found["expected"].to_numpy(float))
        counts[keys] -= counts[keys + n_codes]
    by_region = counts.reshape(len(regions), n_classes, n_codes)
    return [np.split(each, offsets[1:-1], axis=1) for each in by_region]


def _count_with_duckdbs_histograms(
    rows: CodedRows, n_classes: int, regions: Sequence[Region]
) -> list[Histograms]:
    """DuckDB's own aggregate is several times as quick as binning by CASE, but takes no weights."""
    aggregates = [coding.duckdb_counts for coding in rows.codings]
    items = ",\n".join(f"{each} AS counts{index}" for index, each in enumerate(aggregates))
    with rows.remote.sql_name() as table:
        with_clause, placed = _placed_rows(rows, table, regions, n_classes, n_codes=1)
        found = rows.remote.fetch(
            f"{with_clause}\nSELECT rulekit_start, {items}\n"
            f"FROM {placed} WHERE rulekit_start IS NOT NULL GROUP BY rulekit_start"
        )
    counted = [[np.zeros((n_classes, each.n_codes)) for each in rows.codings] for _ in regions]
    for start, *counts_by_column in found.itertuples(index=False):
        region, outcome = divmod(start, n_classes)
        for histogram, counts in zip(counted[region], counts_by_column, strict=True):
            histogram[outcome, : len(counts)] = counts  # a column of blanks has no bins
    return counted


def _placed_rows(
    rows: CodedRows, table: str, regions: Sequence[Region], n_classes: int, n_codes: int
) -> tuple[str, str]:
    """Give a WITH clause, and a subquery in which each row has its start, weight and chance.

    The start is where the `n_codes` counts of the row's region and outcome begin, or else NULL.
    """
    starts = []
    for index, region in enumerate(regions):
        tests = [rows.codings[feature].has_code_among(codes) for feature, codes in region]
        starts.append(f"WHEN {' AND '.join(tests) or '1 = 1'} THEN {index * n_classes * n_codes}")
    start = f"CASE {' '.join(starts)} END"
    if not rows.chance:
        start += f" + {n_codes} * ({rows.outcome})"
    with_clause, source = rows.stages.chain(table) if rows.stages.filled else ("", table)
    return with_clause, (
        f"(SELECT *, {start} AS rulekit_start, {rows.weight or 1} AS rulekit_weight, "
        f"{rows.chance or 0} AS rulekit_chance FROM {source} WHERE {rows.counts} "
        f"{rows.remote.dialect.fence}) AS placed"
    )


def _query(
    rows: CodedRows, table: str, regions: Sequence[Region], n_classes: int, offsets: list[int]
) -> str:
    """A row adds to one `cell` for each column, which is its place in the flattened histograms."""
    with_clause, placed = _placed_rows(rows, table, regions, n_classes, n_codes=offsets[-1])
    spread = _spread_in_spark if rows.remote.dialect.name == "spark" else _spread
    sums = "SUM(rulekit_weight) AS weight" if rows.weight else "COUNT(*) AS weight"
    if rows.chance:
        sums += ", SUM(rulekit_weight * rulekit_chance) AS expected"
    return (
        f"{with_clause}\nSELECT rulekit_start + code AS cell, {sums}\n"
        f"FROM ({spread(rows, placed, offsets)}) AS spread\n"
        "GROUP BY rulekit_start + code"
    )


def _spread(rows: CodedRows, placed: str, offsets: list[int]) -> str:
    """Select a row for each placed row and column, whose `code` includes the column's offset."""
    cells = [f"{offset} + {each.code}" for offset, each in zip(offsets, rows.codings, strict=False)]
    if spreading := _SPREADING.get(rows.remote.dialect.name):
        cell = spreading.replace("{x}", ",\n".join(cells))
    else:
        cell = " ".join(f"WHEN {index} THEN {each}" for index, each in enumerate(cells))
        cell = f"CASE parts.column1 {cell} END"
        placed += f" CROSS JOIN (VALUES {', '.join(f'({n})' for n in range(len(cells)))}) AS parts"
    return f"SELECT {_CARRIED}, {cell} AS code\nFROM {placed} WHERE rulekit_start IS NOT NULL"


def _spread_in_spark(rows: CodedRows, placed: str, offsets: list[int]) -> str:
    """Do as `_spread` does, with no CASE for each bin, which is more code than Spark can compile.

    The values are spread first, so that one binary search serves all columns. A value's `place`
    starts as its column's number, and gains a binary digit at each step, from an array of the
    edges that this step can compare with. Those digits are then the number of its bin.
    """
    firsts, values, edges = [], [], []
    for offset, each in zip(offsets, rows.codings, strict=False):
        if isinstance(each, BinnedNumber):
            code, value, own_edges = each.code_given("0"), each.ordinary, each.edges
        else:
            code, value, own_edges = each.code, "CAST(NULL AS DOUBLE)", []
        firsts.append(f"{offset} + {code}")
        values.append(value)
        edges.append(own_edges)
    query = (
        f"SELECT {_CARRIED}, firsts, POSEXPLODE(numbers) AS (place, number) FROM (\n"
        f"SELECT {_CARRIED}, ARRAY({', '.join(firsts)}) AS firsts, ARRAY({', '.join(values)}) "
        f"AS numbers\nFROM {placed} WHERE rulekit_start IS NOT NULL)"
    )
    n_steps = max(map(len, edges)).bit_length()
    padded = [each + ["Infinity"] * (2**n_steps - len(each)) for each in edges]
    for stride in (2**power for power in range(n_steps, 0, -1)):
        middles = ",".join(edge for each in padded for edge in each[stride // 2 - 1 :: stride])
        edge = f"CAST(SPLIT('{middles}', ',') AS ARRAY<DOUBLE>)[place]"
        place = f"2 * place + IF(number > {edge}, 1, 0)"
        query = f"SELECT {_CARRIED}, firsts, number, {place} AS place FROM ({query})"
    code = f"firsts[SHIFTRIGHT(place, {n_steps})] + place % {2**n_steps}"
    return f"SELECT {_CARRIED}, {code} AS code FROM ({query})"
