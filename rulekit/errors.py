"""This module defines rulekit's errors and warning, and phrases that their messages share."""

import contextlib
import difflib
import json
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path


class RulekitError(ValueError):
    """The input is wrong in a way that the user can fix. The message gives cause and remedy."""


class CellTypeError(RulekitError, TypeError):
    """A cell holds a list or another object that is neither text nor a number.

    It is also a TypeError, because that is what scikit-learn expects for such a cell.
    """


class TextAmongNumbersError(RulekitError):
    """A column of numbers holds text. Its arguments are the message, the column and that text."""

    def __str__(self) -> str:
        return str(self.args[0])


def raise_together(errors: Sequence[TextAmongNumbersError]) -> None:
    """Raise the first of these errors, if any, naming the other columns, to save runs."""
    if len(errors) > 1:
        others = ", ".join(f'"{error.args[1]}" ("{error.args[2]}")' for error in errors[1:])
        raise RulekitError(f"{errors[0]} There is also text among the numbers of {others}.")
    if errors:
        raise errors[0]


class RulekitWarning(UserWarning):
    """Something was left out, reinterpreted or looks wrong, and the work went on."""


def warn(message: str) -> None:
    """Issue a RulekitWarning that points at the caller of the function that warns."""
    warnings.warn(message, RulekitWarning, stacklevel=3)


@contextlib.contextmanager
def keeping_warnings() -> Iterator[list[str]]:
    """Keep the text of each RulekitWarning, for a page. All warnings are issued at the end."""
    kept: list[str] = []
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            yield kept
    finally:
        for each in caught:
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
            if each.category is RulekitWarning:
                kept.append(str(each.message))


def quoted(names: Iterable[object], most: int = 12) -> str:
    """Join names in double quotes for a message. Any after the first `most` are only counted."""
    quoted_names = [f'"{name}"' for name in names]
    text = ", ".join(quoted_names[:most])
    if len(quoted_names) > most:
        text += f" and {len(quoted_names) - most:,} more"
    return text


def keyword(name: str, value: object) -> str:
    """Write a keyword whose value holds a user's text, as in `numeric=["Loan term"]`.

    Messages name keywords in this form, in backticks, and the command line shows them as flags.
    """
    return f"`{name}={json.dumps(value, ensure_ascii=False)}`"


def suggestion(name: object, known: Iterable[object]) -> str:
    """Return a sentence that suggests the closest known name, or lists them if none is close."""
    by_lower_case = {str(candidate).strip().casefold(): candidate for candidate in known}
    if not by_lower_case:
        return "There are none."
    closest = difflib.get_close_matches(str(name).strip().casefold(), by_lower_case, n=1)
    if closest:
        return f'Did you mean "{by_lower_case[closest[0]]}"?'
    return f"Choose from {quoted(by_lower_case.values())}."


def file_error(path: str | Path, action: str, error: OSError) -> RulekitError:
    """Turn an OSError into an error for the user. `action` is a verb, such as "read"."""
    return RulekitError(f"{path}: cannot {action} it ({error.strerror or error}).")
