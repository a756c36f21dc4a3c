"""What a file shows of a column that a DataFrame cannot hold, for `learn` to keep in the book."""

from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from rulekit._utils.cells import DistinctCells
from rulekit.book.column_styles import ColumnStyle, Styles
from rulekit.io.tables.grid import Grid
from rulekit.io.tables.number_columns import ParsedColumn

# By a file's path and the time of its last change. A DataFrame cannot carry these itself.
_STYLES_OF_FILES: dict[tuple[Path, int], Styles] = {}


def remember_styles(path: str | Path, styles: Styles) -> None:
    """Keep what was seen of a file's columns, adding to what was seen of its other sheets."""
    _STYLES_OF_FILES[_version_of(path)] = {**(remembered_styles(path) or {}), **styles}


def remembered_styles(path: str | Path) -> Styles | None:
    return _STYLES_OF_FILES.get(_version_of(path))


def _version_of(path: str | Path) -> tuple[Path, int]:
    file = Path(path).expanduser().resolve()
    return file, file.stat().st_mtime_ns if file.exists() else 0


def stored_number_style(column: pd.Series, grid: Grid) -> ColumnStyle:
    """Describe a column that the file's reader has already converted to numbers."""
    may_have_had_marks = grid.delimiter is not None and column.dtype != np.int64
    return ColumnStyle(decimal=_kept_mark(grid.decimal, grid) if may_have_had_marks else None)


def text_number_style(parsed: ParsedColumn, mark: str, grid: Grid) -> ColumnStyle:
    """Describe a column of text that was read as numbers under the decimal `mark`."""
    shows_mark = parsed.count_marks().total() > 0
    values = parsed.with_comma if mark == "," else parsed.with_point
    return ColumnStyle(
        symbol=next(iter(parsed.units[parsed.units != ""]), ""),
        decimal=_kept_mark(mark, grid) if shows_mark else None,
        greatest=float(np.fmax.reduce(np.abs(values), initial=0)),
    )


def _kept_mark(mark: str | None, grid: Grid) -> Literal[".", ","] | None:
    if mark == ",":
        return ","
    return "." if mark == "." and grid.delimiter != "," else None


def text_style(cells: DistinctCells, levels: pd.Series) -> ColumnStyle:
    """Describe a column of text, given the level as which each distinct cell was read."""
    is_changed = (cells.raw != levels) & (levels != "")
    return ColumnStyle(spellings=dict(zip(cells.raw[is_changed], levels[is_changed], strict=True)))
