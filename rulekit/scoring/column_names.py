"""The columns that a book adds to a table must not take the names of the table's own."""

from collections.abc import Callable, Iterable

from rulekit._utils.values import fold
from rulekit.errors import RulekitError, quoted


def refuse_clashes(
    present: Iterable[object],
    added: Iterable[str],
    remedy: str = "Pass --prefix, such as --prefix book_, to give the new columns other names.",
    case_sensitive: bool = False,
) -> None:
    """Most databases ignore the letter case of names, so by default this does too."""
    key: Callable[[str], str] = str if case_sensitive else fold
    taken = set(map(key, added))
    if clashes := [name for name in present if key(str(name)) in taken]:
        raise RulekitError(
            f"There is already a column {quoted(clashes)}, and the book adds one of that name. "
            f"{remedy}"
        )
