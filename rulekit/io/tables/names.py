"""Finding columns by name."""

from collections.abc import Iterable

from rulekit._utils.values import fold, require_columns
from rulekit.errors import RulekitError
from rulekit.io.tables.grid import Grid


def column_names(grid: Grid) -> list[str]:
    """The headers without outer spaces. A column with no header is named by its place."""
    return [header.strip() or f"column {i}" for i, header in enumerate(grid.headers, 1)]


def find_columns(grid: Grid, wanted: Iterable[str], purpose: str) -> dict[str, list[int]]:
    """The positions that each name fits: in its own letter case or, failing that, in any."""
    names = column_names(grid)
    folded = [fold(name) for name in names]
    found = {
        name: _positions(name.strip(), names) or _positions(fold(name), folded) for name in wanted
    }
    try:
        require_columns((name for name, at in found.items() if not at), names, purpose)
    except RulekitError as error:
        raise RulekitError(f"{grid.source}: t{str(error)[1:]}") from None
    return found


def repeated_name_error(grid: Grid, name: str, positions: list[int]) -> RulekitError:
    places = " and ".join(str(position + 1) for position in positions[:2])
    return RulekitError(f'{grid.source}: columns {places} are both named "{name}". Rename one.')


def _positions(name: str, names: list[str]) -> list[int]:
    return [i for i, each in enumerate(names) if each == name]
