"""An engine counts the rows of some nodes here, by column, bin and outcome, with one query."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from rulekit._utils.progress import step
from rulekit.io.database.tables import Remote, SparkTable
from rulekit.learning.in_engine.marginals import steady
from rulekit.learning.induction.counted_growth import Histograms, Region
from rulekit.learning.induction.features import BLANK
from rulekit.scoring.sql.dialects import Dialect
from rulekit.scoring.sql.stages import Stages, case

# These give a row for each item of the list {x}. SQLite has no such function.
_SPREADING = {
    "duckdb": "UNNEST([{x}])",
    "postgres": "UNNEST(ARRAY[{x}])",
    "spark": "EXPLODE(ARRAY({x}))",
}


@dataclass(frozen=True)
class Codes:
    """A column whose code is the SQL `code`."""

    code: str
    n_codes: int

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
        reserved = " ".join(f"WHEN {test} THEN {code}" for code, test in self._reserved.items())
        bins = [str(code) for code in range(self._first_bin, self.n_codes)]
        return f"CASE {reserved} ELSE {looked_up(self.value, self.edges, bins)} END"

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


Coding = Codes | BinnedNumber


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
) -> Codes:
    """Add the working column with a category's code. A level that is not listed takes `other`."""
    literal = stages.dialect.literal
    listed = [(literal(each), literal(code)) for each, code in code_of.items() if code != other]
    known = case(listed, literal(other), of=level.copy())
    code = case([(exp.Is(this=level.copy(), expression=exp.null()), literal(BLANK))], known)
    return Codes(stages.dialect.write(stages.add("coded", "code", code)), n_codes)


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


@contextlib.contextmanager
def kept_if_cheaper(rows: CodedRows) -> Iterator[CodedRows]:
    """Have Spark keep the codes for a while, since it is slow to read and bin a number."""
    if not isinstance(rows.remote, SparkTable):
        yield rows
        return
    items = {
        f"code{index}": f"CAST({each.code} AS SMALLINT)" for index, each in enumerate(rows.codings)
    }
    items |= {"outcome": rows.outcome, "weight": rows.weight or "1", "chance": rows.chance or "0"}
    listed = ", ".join(f"{value} AS {name}" for name, value in items.items())
    with rows.remote.sql_name() as table:
        with_clause, last_stage = rows.stages.chain(table)
        query = f"{with_clause}\nSELECT {listed} FROM {last_stage} WHERE {rows.counts}"
        with rows.remote.cached(query) as cached:
            yield CodedRows(
                cached,
                Stages(cached.dialect),
                [Codes(f"code{index}", each.n_codes) for index, each in enumerate(rows.codings)],
                counts="1 = 1",
                outcome="outcome",
                weight=rows.weight and "weight",
                chance=rows.chance and "chance",
            )


def count_regions(rows: CodedRows, n_classes: int, regions: Sequence[Region]) -> list[Histograms]:
    """Give each region's histograms. No row may be in two of the regions."""
    step("Counting the rows where they are")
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


def _query(
    rows: CodedRows, table: str, regions: Sequence[Region], n_classes: int, offsets: list[int]
) -> str:
    """A row adds to one `cell` for each column, which is its place in the flattened histograms."""
    n_codes = offsets[-1]
    starts = []
    for index, region in enumerate(regions):
        tests = [rows.codings[feature].has_code_among(codes) for feature, codes in region]
        starts.append(f"WHEN {' AND '.join(tests) or '1 = 1'} THEN {index * n_classes * n_codes}")
    start = f"CASE {' '.join(starts)} END"
    if not rows.chance:
        start += f" + {n_codes} * ({rows.outcome})"
    with_clause, source = rows.stages.chain(table) if rows.stages.filled else ("", table)
    placed = (
        f"(SELECT *, {start} AS rulekit_start, {rows.weight or 1} AS rulekit_weight, "
        f"{rows.chance or 0} AS rulekit_chance FROM {source} WHERE {rows.counts} "
        f"{rows.remote.dialect.fence}) AS placed"
    )
    cells = [f"{offset} + {each.code}" for offset, each in zip(offsets, rows.codings, strict=False)]
    if spreading := _SPREADING.get(rows.remote.dialect.name):
        cell = spreading.replace("{x}", ",\n".join(cells))
    else:
        cell = " ".join(f"WHEN {index} THEN {each}" for index, each in enumerate(cells))
        cell = f"CASE parts.column1 {cell} END"
        placed += f" CROSS JOIN (VALUES {', '.join(f'({n})' for n in range(len(cells)))}) AS parts"
    sums = "SUM(rulekit_weight) AS weight" if rows.weight else "COUNT(*) AS weight"
    if rows.chance:
        sums += ", SUM(rulekit_weight * rulekit_chance) AS expected"
    return (
        f"{with_clause}\nSELECT rulekit_start + code AS cell, {sums}\n"
        f"FROM (SELECT rulekit_start, rulekit_weight, rulekit_chance, {cell} AS code\n"
        f"FROM {placed} WHERE rulekit_start IS NOT NULL) AS spread\n"
        "GROUP BY rulekit_start + code"
    )
