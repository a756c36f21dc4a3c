"""Has an engine code the rows, and either hand the codes over or count them by node and outcome.

A *coding* says in SQL which code a row has in one column, as a `Feature` does in memory.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rulekit._utils.progress import step
from rulekit.database.tables import Remote
from rulekit.induction.features import BLANK, Feature
from rulekit.induction.growth import Histograms, Region
from rulekit.induction.rows import TrainingSet
from rulekit.learning.in_engine.row_queries import RowQuery, steady
from rulekit.model.schema import Schema
from rulekit.scoring.sql.dialects import Dialect
from rulekit.scoring.sql.stages import Stages, case, select

# These give a row for each item of the list {x}. SQLite has no such function.
_SPREADING = {"duckdb": "UNNEST([{x}])", "postgres": "UNNEST(ARRAY[{x}])"}
_CARRIED = "rulekit_group, rulekit_weight, rulekit_chance"
_SEARCH_BRANCHES = 8
# Spark compiles a step as one method unless it has over 100 fields, and coding is too long for one.
_SPARK_PADDING = f"CAST(NULL AS ARRAY<STRUCT<{', '.join(f'f{n}: INT' for n in range(101))}>>)"
_WORD_BITS = 63  # of a BIGINT, without its sign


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


def looked_up(value: str, edges: Sequence[str], results: Sequence[str]) -> str:
    """Write a search for the result of a value's bin. One on an edge takes the lower."""
    if not edges:
        return results[0]
    size = math.ceil(len(results) / _SEARCH_BRANCHES)
    *lower, highest = (
        looked_up(value, edges[start : start + size - 1], results[start : start + size])
        for start in range(0, len(results), size)
    )
    tests = [f"{value} <= {edge}" for edge in edges[size - 1 :: size]]
    return case(zip(tests, lower, strict=True), highest)


def double(dialect: Dialect, number: float) -> str:
    """Write a double. Without an exponent, some engines would read the digits as a decimal."""
    digits = dialect.literal(float(number))
    return digits if "e" in digits else f"{digits}e0"


def level_codes(
    stages: Stages, level: str, code_of: Mapping[str, int], other: int, n_codes: int
) -> CodedLevel:
    """Add the working column with a category's code. A level that is not listed takes `other`."""
    literal = stages.dialect.literal
    listed = [(literal(each), code) for each, code in code_of.items() if code != other]
    code = case([(f"{level} IS NULL", BLANK)], case(listed, other, of=level))
    return CodedLevel(stages.add("coded", "code", code), n_codes)


class CodedRows:
    """The rows of a `query` that have an outcome and pass the policy, which are learned from.

    With a guide, a row belongs to the second class by its `chance`, and to the first by the rest.
    `row_weight` is the weight that counts as one row.
    """

    def __init__(
        self,
        remote: Remote,
        query: RowQuery,
        codings: Sequence[Coding],
        schema: Schema,
        row_weight: float,
        chance: str | None,
    ) -> None:
        self._remote, self._codings, self._row_weight = remote, codings, row_weight
        self.n_classes, self._outcome = len(schema.target.outcomes), query.outcome
        self._weight, self._chance = query.weight if schema.weight else None, chance
        self._with_clause, last_stage = query.stages.chain(remote.source)
        self._rows = f"{last_stage} WHERE {self._outcome} IS NOT NULL AND {query.passes} = 1"

    def fetch(self, features: Sequence[Feature]) -> TrainingSet:
        """Fetch every row's codes. They travel packed into whole numbers, as bit fields."""
        step("Coding the rows where they are")
        codings = [*self._codings, CodedLevel(self._outcome, self.n_classes)]
        words: list[list[str]] = []
        places, shift = [], _WORD_BITS
        for coding in codings:
            n_bits = coding.n_codes.bit_length()
            if shift + n_bits > _WORD_BITS:
                words.append([])
                shift = 0
            words[-1].append(f"CAST({coding.code} AS BIGINT) * {2**shift}")
            places.append((len(words) - 1, shift, 2**n_bits - 1))
            shift += n_bits
        items = [f"{' + '.join(word)} AS word{index}" for index, word in enumerate(words)]
        numbers = {"weight": self._weight, "chance": self._chance}
        numbers = {name: value for name, value in numbers.items() if value}
        items += [f"{value} AS {name}" for name, value in numbers.items()]
        if self._remote.dialect.name == "spark":
            items.append(f"{_SPARK_PADDING} AS padding")
        rows = f"{self._rows} AND {self._weight or 1} > 0"
        found = self._remote.fetch(f"{self._with_clause}\n{select(items, rows)}")
        if numbers:  # their sums must not depend on the order of the rows
            found = found.sort_values(list(numbers))
        *codes, classes = (
            (found[f"word{index}"].to_numpy() >> shift & mask).astype(np.min_scalar_type(mask))
            for index, shift, mask in places
        )
        return TrainingSet(
            [replace(each, codes=own) for each, own in zip(features, codes, strict=True)],
            classes,
            self.n_classes,
            found["weight"].to_numpy(float) / self._row_weight if self._weight else None,
            soft_labels=found["chance"].to_numpy(float) if self._chance else None,
        )

    def count(self, regions: Sequence[Region]) -> list[Histograms]:
        """Give each region's histograms. No row may be in two of the regions."""
        step("Counting the rows where they are")
        offsets = np.cumsum([0, *(coding.n_codes for coding in self._codings)]).tolist()
        counts = np.zeros((len(regions) * self.n_classes, offsets[-1]))
        placed = self._placed(regions)
        if self._remote.dialect.name == "duckdb" and not (self._weight or self._chance):
            # DuckDB's own aggregate is several times as quick as a CASE, but takes no weights.
            items = ["rulekit_group", *(coding.duckdb_counts for coding in self._codings)]
            found = self._remote.fetch(f"{self._with_clause}\n{select(items, placed)} GROUP BY 1")
            for group, *by_column in found.itertuples(index=False):
                for offset, own in zip(offsets, by_column, strict=False):
                    counts[group, offset : offset + len(own)] = own  # blanks alone have no bins
        else:
            spread = _spread(self._remote.dialect.name, self._codings, placed, offsets)
            found = self._remote.fetch(
                f"{self._with_clause}\nSELECT rulekit_group, code, SUM(rulekit_weight) AS weight, "
                "SUM(rulekit_weight * rulekit_chance) AS expected\n"
                f"FROM ({spread}) AS spread GROUP BY rulekit_group, code"
            )
            groups, codes = found[["rulekit_group", "code"]].to_numpy(np.intp).T
            counts[groups, codes] = steady(found["weight"].to_numpy(float))
            if self._chance:
                counts[groups + 1, codes] = steady(found["expected"].to_numpy(float))
                counts[groups, codes] -= counts[groups + 1, codes]
        by_region = counts.reshape(len(regions), self.n_classes, -1) / self._row_weight
        return [np.split(each, offsets[1:-1], axis=1) for each in by_region]

    def _placed(self, regions: Sequence[Region]) -> str:
        """Select the rows of the regions, each with a group that numbers its region and class."""
        starts = []
        for index, region in enumerate(regions):
            tests = [self._codings[feature].has_code_among(codes) for feature, codes in region]
            starts.append(f"WHEN {' AND '.join(tests) or '1 = 1'} THEN {index * self.n_classes}")
        group = f"CASE {' '.join(starts)} END + {0 if self._chance else self._outcome}"
        return (
            f"(SELECT *, {group} AS rulekit_group, {self._weight or 1} AS rulekit_weight, "
            f"{self._chance or 0} AS rulekit_chance FROM {self._rows} "
            f"{self._remote.dialect.fence}) AS placed WHERE rulekit_group IS NOT NULL"
        )


def _spread(engine: str, codings: Sequence[Coding], placed: str, offsets: list[int]) -> str:
    """Select a row for each placed row and column, whose `code` includes the column's offset."""
    if engine == "spark":
        return _spread_in_spark(codings, placed, offsets)
    cells = [f"{offset} + {each.code}" for offset, each in zip(offsets, codings, strict=False)]
    if spreading := _SPREADING.get(engine):
        cell = spreading.replace("{x}", ",\n".join(cells))
    else:
        cell = case(enumerate(cells), of="parts.column1")
        parts = ", ".join(f"({index})" for index in range(len(cells)))
        placed = f"(SELECT * FROM {placed}) CROSS JOIN (VALUES {parts}) AS parts"
    return f"SELECT {_CARRIED}, {cell} AS code\nFROM {placed}"


def _spread_in_spark(codings: Sequence[Coding], placed: str, offsets: list[int]) -> str:
    """Do as `_spread` does, with no CASE for each bin, which is more code than Spark can compile.

    The values are spread first, so that one binary search serves all columns. A value's `place`
    starts as its column's number, and gains a binary digit at each step, from an array of the
    edges that this step can compare with. Those digits are then the number of its bin.
    """
    firsts, values, edges = [], [], []
    for offset, each in zip(offsets, codings, strict=False):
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
        f"AS numbers\nFROM {placed})"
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
