"""A coding says in SQL which code a row has in one column, as a `Feature` does in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import exp

from rulekit.database.tables import Remote
from rulekit.induction.features import BLANK
from rulekit.scoring.sql.dialects import Dialect
from rulekit.scoring.sql.stages import Stages, case


@dataclass(frozen=True)
class Codes:
    """A column whose code is the SQL `code`."""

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
