"""An inventory lists what the sheets held when they were written, to tell later what was added.

It has no addresses, since people sort and insert rows, and it survives a save in another program.
"""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

_FORMULA_START = 12  # other programs respell a formula, but not how it starts


@dataclass(frozen=True)
class SheetInventory:
    """`values` counts the cells with each `value_key`. `looks` has every key from `look_keys`."""

    values: Mapping[str, int]
    looks: tuple[str, ...]


@dataclass(frozen=True)
class Inventory:
    """A hidden sheet is listed as None. `n_drawings` counts the pictures and charts."""

    sheets: Mapping[str, SheetInventory | None]
    n_drawings: int


def take_inventory(workbook: Any) -> Inventory:
    """List the contents of an openpyxl workbook that is about to be saved."""
    sheets = {
        # Going by rows would create every empty cell.
        sheet.title: _sheet_inventory(sheet._cells.values())
        if sheet.sheet_state == "visible"
        else None
        for sheet in workbook
    }
    return Inventory(sheets, sum(len(sheet._images) + len(sheet._charts) for sheet in workbook))


def _sheet_inventory(cells: Iterable[Any]) -> SheetInventory:
    values: Counter[str] = Counter()
    looks: set[str] = set()
    for cell in cells:
        looks.update(look_keys(cell))
        if key := value_key(cell):
            values[key] += 1
    return SheetInventory(dict(values), tuple(sorted(looks)))


def value_key(cell: Any) -> str:
    """Give a short key for what a cell holds, or "" if it is empty. A formula's starts with =."""
    value = cell.value
    if cell.data_type == "f":
        return "".join(str(getattr(value, "text", value)).upper().split())[:_FORMULA_START]
    if isinstance(value, int | float):
        value = f"{value:.10g}"
    text = "" if value is None else " ".join(str(value).split())
    return f"{zlib.crc32(text.encode()):08x}" if text else ""


def look_keys(cell: Any) -> list[str]:
    """Give keys for the formats by which people mark a cell: its colour, and struck-out text."""
    keys = []
    if cell.fill and getattr(cell.fill, "patternType", None):
        colour = cell.fill.fgColor
        keys.append(str(colour.value)[-6:].lower())  # without the opacity, which programs vary
    if cell.font and cell.font.strike:
        keys.append("strike")
    return keys
