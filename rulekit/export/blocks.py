"""What a page says, apart from its form. HTML, Excel and the terminal each render these."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self

from rulekit._utils.formatting import NO_FIGURE, decimal, percent, times
from rulekit._utils.language import Language, current_language
from rulekit.text.wording import decision_word

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

Kind = Literal["text", "decision", "count", "percent", "decimal", "times", "exact"]


@dataclass(frozen=True)
class Figure:
    """A value with the way to show it, for a table whose rows differ in kind."""

    value: Any
    kind: Kind
    decimals: int = 1

    @property
    def is_missing(self) -> bool:
        return self.value is None or (isinstance(self.value, float) and math.isnan(self.value))

    @property
    def is_words(self) -> bool:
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
    title: str
    kind: Kind = "text"
    decimals: int = 1

    @property
    def is_number(self) -> bool:
        return self.kind not in ("text", "decision")


@dataclass(frozen=True)
class Table:
    title: str
    fields: Sequence[Field]
    rows: Sequence[Sequence[Any]]
    note: str = ""
    is_small: bool = False  # may share its row of a page with the next block
    folded: bool = False  # only the title shows until the reader opens it

    @classmethod
    def of(
        cls,
        title: str,
        frame: "pd.DataFrame",
        fields: Mapping[str, Field],
        note: str = "",
        **layout: bool,
    ) -> Self:
        """The columns of a DataFrame that `fields` names."""
        names = [name for name in fields if name in frame]
        rows = frame[names].astype(object).to_numpy().tolist()
        return cls(title, [fields[name] for name in names], rows, note, **layout)

    @property
    def cells(self) -> list[list[Figure]]:
        return [
            [
                value if isinstance(value, Figure) else Figure(value, field.kind, field.decimals)
                for field, value in zip(self.fields, row, strict=True)
            ]
            for row in self.rows
        ]


@dataclass(frozen=True)
class Chart:
    """`size` is in inches. A chart up to four inches wide shares its row with the next."""

    title: str
    draw: Callable[["Axes"], None]
    size: tuple[float, float] = (4.0, 3.0)
    note: str = ""


@dataclass(frozen=True)
class Bullets:
    title: str
    lines: Sequence[str]


Block = str | Table | Chart | Bullets


@dataclass(frozen=True)
class Section:
    id: str
    title: str
    blocks: Sequence[Block]
    on_paper: bool = True  # whether it is printed, and has a sheet


@dataclass(frozen=True)
class Headline:
    label: str
    figure: Figure
    context: str = ""


@dataclass(frozen=True)
class Page:
    """The finding first, then a few figures, then the evidence."""

    title: str
    subtitle: str
    finding: str
    headlines: Sequence[Headline] = ()
    warnings: Sequence[str] = ()
    sections: Sequence[Section] = ()
    lang: Language = field(default_factory=current_language)
