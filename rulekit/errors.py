"""The error and the warning that users can act on, and the phrases their messages share."""

import difflib
import warnings
from collections.abc import Iterable
from pathlib import Path


class RulekitError(ValueError):
    """Bad input that the user can mend. The message names the cause and the remedy."""


class CellTypeError(RulekitError, TypeError):
    """Also a TypeError, which is what scikit-learn expects for such a cell."""


class RulekitWarning(UserWarning):
    """Something was left out, reinterpreted or looks wrong, and the work went on."""


def warn(message: str) -> None:
    warnings.warn(message, RulekitWarning, stacklevel=3)


def quoted(names: Iterable[object], most: int = 12) -> str:
    """List names for a message, cutting a long list short."""
    every = [f'"{name}"' for name in names]
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name or, with none near, all of them."""
    by_folded = {str(each).strip().casefold(): each for each in known}
    near = difflib.get_close_matches(str(name).strip().casefold(), by_folded, n=1)
    if near:
        return f'Did you mean "{by_folded[near[0]]}"?'
    return f"Choose from {quoted(by_folded.values())}." if by_folded else "There are none."


def file_error(path: str | Path, action: str, error: OSError) -> RulekitError:
    return RulekitError(f"{path}: cannot {action} it ({error.strerror or error}).")
