"""Finding a grid's columns by name."""

from collections.abc import Iterable

from rulekit._utils.values import fold, require_columns
from rulekit.errors import RulekitError
from rulekit.io.tables.grid import Grid


def column_names(grid: Grid) -> list[str]:
    """Return the headers without outer spaces. A column with no header is named by its place."""
    return [header.strip() or f"column {i}" for i, header in enumerate(grid.headers, 1)]


def find_columns(grid: Grid, wanted: Iterable[str], purpose: str) -> dict[str, list[int]]:
    """Map each wanted name to the positions of the columns that have it.

    Letter case is ignored only if no column matches exactly. A name that matches nothing is an
    error, in which `purpose` completes 'there is no column "x" ...'.
    """
    names = column_names(grid)
    folded_names = [fold(name) for name in names]
    positions = {
        name: _positions_of(name.strip(), names) or _positions_of(fold(name), folded_names)
        for name in wanted
    }
    absent = [name for name in positions if not positions[name]]
    try:
        require_columns(absent, names, purpose)
    except RulekitError as error:
        message = str(error)
        raise RulekitError(f"{grid.source}: {message[0].lower()}{message[1:]}") from None
    return positions


def repeated_name_error(grid: Grid, name: str, positions: list[int]) -> RulekitError:
    places = " and ".join(str(position + 1) for position in positions[:2])
    return RulekitError(f'{grid.source}: columns {places} are both named "{name}". Rename one.')


def _positions_of(wanted: str, names: list[str]) -> list[int]:
    return [position for position, name in enumerate(names) if name == wanted]
