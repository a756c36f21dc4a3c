"""The content of a page is described here as plain data, with no file format in mind.

A `Page` has sections, and a `Section` has blocks: paragraphs, tables, charts, lists and grids.
HTML, Excel and the terminal each render the same blocks. Users' templates rely on the names of
these classes and of their attributes.
"""

import functools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from rulekit._utils.formatting import NO_FIGURE, decimal, percent, times
from rulekit._utils.language import Language, current_language
from rulekit.text.wording import decision_word

if TYPE_CHECKING:
    from pandas import DataFrame

# How a value is formatted. "times" is a multiple such as a lift. "exact" is aligned like a number,
# but is shown just as it is given.
Kind = Literal["text", "decision", "count", "percent", "decimal", "times", "exact"]
Shape = Literal["solid", "dashed", "dotted", "points", "bars", "intervals"]  # in a chart

# The widths of charts, in inches.
HALF_WIDTH = 4.0
FULL_WIDTH = 8.2
PRINTED_ROWS = 25  # of a long table
_SLACK = 1.6  # a table that is only so many times too long is not worth cutting
_MOST_MARKERS = 40  # more would only thicken their line


@dataclass(frozen=True)
class Figure:
    """A value together with its format. In a table, it overrules the format of its column."""

    value: Any
    kind: Kind
    decimals: int = 1

    @property
    def is_missing(self) -> bool:
        return self.value is None or (isinstance(self.value, float) and math.isnan(self.value))

    @property
    def is_words(self) -> bool:
        """Whether the value is shown as text rather than as a number."""
        return self.kind in ("text", "decision") or isinstance(self.value, str) or self.is_missing

    def __str__(self) -> str:
        if self.is_missing:
            return "" if self.kind in ("text", "decision", "exact") else NO_FIGURE
        match self.kind:
            case "count":
                return decimal(self.value, 0)
            case "percent":
                return percent(self.value, self.decimals)
            case "decimal":
                return decimal(self.value, self.decimals)
            case "times":
                return times(self.value)
            case "decision":
                return decision_word(self.value)
        return str(self.value)


@dataclass(frozen=True)
class Field:
    """A column of a table: its heading, and the format of its cells.

    `Table.of` passes each of the column's values through `words`, if that is given.
    """

    title: str
    kind: Kind = "text"
    decimals: int = 1
    words: Callable[[Any], str] | None = None

    @property
    def is_number(self) -> bool:
        return self.kind not in ("text", "decision")

    def figure(self, value: Any) -> Figure:
        return value if isinstance(value, Figure) else Figure(value, self.kind, self.decimals)

    def headline(self, value: Any, context: str = "") -> "Headline":
        return Headline(self.title, self.figure(value), context)


Fields = Mapping[str, Field]  # by the names of a DataFrame's columns


@dataclass(frozen=True)
class Table:
    title: str
    fields: Sequence[Field]
    rows: Sequence[Sequence[Any]]
    note: str = ""
    is_small: bool = False  # may share its row of a page with the next block
    folded: bool = False  # only the title shows until the reader opens it, or prints
    filter_by: Field | None = None  # a page offers to show only the rows with one of its values
    printed_rows: Collection[int] | None = None  # their positions, if paper has no room for all

    @classmethod
    def of(
        cls, title: str, frame: "DataFrame", fields: Fields, note: str = "", **layout: Any
    ) -> Self:
        """Build a table from the columns that `fields` names, skipping any that `frame` lacks."""
        shown = {name: field for name, field in fields.items() if name in frame}
        columns = []
        for name, each in shown.items():
            values = frame[name].tolist()
            columns.append(map(each.words, values) if each.words else values)
        rows = [list(row) for row in zip(*columns, strict=True)]
        return cls(title, list(shown.values()), rows, note, **layout)

    def ranked(self, weights: ArrayLike, most: int | None = PRINTED_ROWS) -> Self:
        """Have a long table print only its `most` weightiest rows. None offers all, in order."""
        if most and len(self.rows) <= _SLACK * most:
            return self
        order = np.argsort(-np.nan_to_num(np.array(weights, float)), kind="stable")
        return replace(self, printed_rows=order[:most].tolist())

    @functools.cached_property
    def cells(self) -> list[list[Figure]]:
        """The rows, with every value as a `Figure`."""
        return [
            [each.figure(value) for each, value in zip(self.fields, row, strict=True)]
            for row in self.rows
        ]


@dataclass(frozen=True)
class Axis:
    """An axis of numbers, or one that has `names` at the positions 0, 1, 2 and so on.

    Every name is written, but months may be skipped. An axis of numbers covers the chart's values,
    and also those in `reach`.
    """

    title: str
    kind: Literal["percent", "count", "decimal", "names", "months"] = "percent"
    reach: Sequence[float] = (0,)
    names: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Series:
    """Points of a chart that are drawn alike. NaN leaves a gap.

    Without `x`, the points stand at the positions of the axis's names, and a single number as `y`
    is a level across the chart. Bars stand on those of earlier series, and are not seen if they
    have no colour. Intervals run from `low` to `y`.
    """

    label: str  # in the legend, unless it is empty
    x: ArrayLike | None
    y: ArrayLike
    colour: str
    shape: Shape = "solid"
    marker: str = ""  # dot, circle, ring, square, diamond or triangle
    low: ArrayLike = 0
    texts: Sequence[str] = ()  # written beside the bars, which then lie on their side
    is_hatched: bool = False
    on_right: bool = False  # whether it is read against the axis on the right

    @property
    def ys(self) -> np.ndarray:
        return np.array(self.y, float, ndmin=1)

    @property
    def xs(self) -> np.ndarray:
        if self.x is None:
            return np.array([np.nan]) if self.is_level else np.arange(len(self.ys), dtype=float)
        return np.array(self.x, float, ndmin=1)

    @property
    def is_level(self) -> bool:
        return self.x is None and np.ndim(self.y) == 0

    @property
    def is_line(self) -> bool:
        return self.shape in ("solid", "dashed", "dotted")

    @property
    def shown_marker(self) -> str:
        if self.is_line and not self.is_level and (len(self.ys) == 1 or np.isnan(self.ys).any()):
            return self.marker or "dot"  # a point that stands alone has no line to show it
        return "" if self.is_line and len(self.ys) > _MOST_MARKERS else self.marker


@dataclass(frozen=True)
class Chart:
    """`size` is (width, height) in inches. Up to `HALF_WIDTH`, it shares its row with the next."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    size: tuple[float, float] = (HALF_WIDTH, 3.0)
    note: str = ""
    right: Axis | None = None

    @property
    def legend(self) -> list[Series]:
        """The last series of each label."""
        shown = [each for each, _starts in self.stacked() if each.label]
        last = {each.label: each for each in shown}
        return [each for each in shown if each is last[each.label]]

    @property
    def has_texts(self) -> bool:
        return any(series.texts for series in self.series)

    def stacked(self) -> Iterator[tuple[Series, np.ndarray]]:
        """Give each series that has a point, with the starts of its bars or intervals."""
        top = np.zeros(len(self.x.names))
        for series in self.series:
            if not np.isfinite(series.ys).any():
                continue
            if series.shape == "bars":
                yield series, top
                top = top + np.nan_to_num(series.ys)
            else:
                yield series, np.resize(np.array(series.low, float), len(series.ys))

    def values(self, on_right: bool = False) -> list[float]:
        """List the values that the left axis, or the right one, has to cover."""
        values: list[float] = []
        for series, bases in self.stacked():
            if series.on_right == on_right:
                values += (series.ys + bases if series.shape == "bars" else series.ys).tolist()
                values += bases.tolist() if series.shape == "intervals" else []
        return values


@dataclass(frozen=True)
class Bullets:
    """A list of `lines`. Whatever follows a line break within one is code, to be copied."""

    title: str
    lines: Sequence[str]


@dataclass(frozen=True)
class MatrixCell:
    rule: str
    decision: str
    colour: str
    lines: Sequence[str]  # its figures, in words


@dataclass(frozen=True)
class Matrix:
    """A grid of decisions. `rows` and `columns` word its bands, and `cells` go row by row."""

    title: str
    rows_title: str
    columns_title: str
    rows: list[str]
    columns: list[str]
    cells: Sequence[Sequence[MatrixCell]]


Block = str | Table | Chart | Bullets | Matrix  # a string is a paragraph


@dataclass(frozen=True)
class Section:
    id: str
    title: str
    blocks: Sequence[Block]
    on_paper: bool = True  # whether it has a sheet in the workbook
    leads: bool = False  # whether it comes before the report's rules and diagram
    is_printed: bool = True  # whether a browser prints it


@dataclass(frozen=True)
class Headline:
    """A key figure at the top of a page, with a few words of context under it."""

    label: str
    figure: Figure
    context: str = ""


@dataclass(frozen=True)
class Page:
    """A page opens with its finding in a sentence, then a few figures, and then the evidence."""

    title: str
    subtitle: str = ""
    finding: str = ""
    headlines: Sequence[Headline] = ()
    warnings: Sequence[str] = ()
    sections: Sequence[Section] = ()
    lang: Language = field(default_factory=current_language)


def sections_of(*sections: Section) -> list[Section]:
    """Leave out the sections that have nothing to show."""
    return [section for section in sections if section.blocks]
