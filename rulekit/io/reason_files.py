"""Reason codes are read here as a user gives them: in a mapping, a table, or a file of either."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.values import as_pandas, fold, name_words, spell
from rulekit.errors import RulekitError, suggestion
from rulekit.io.policy_files import TABLE_SUFFIXES, filled_rows, read_text
from rulekit.io.tables import ReadOptions
from rulekit.io.tables.formats import read_grid
from rulekit.model.reason_codes import When, check_wording

# By the name of a column or the id of a rule: its "code" and "text", and those of each of `FAULTS`.
Reasons = dict[str, dict[str, Any]]

FAULTS: tuple[When, ...] = ("low", "high", "blank")
_WORDING = ("code", "text")
_NAME_HEADINGS = ("column", "rule")
_HEADINGS = (*_NAME_HEADINGS, "when", *_WORDING)


def read_reasons(reasons: Any) -> Reasons:
    """Give the codes as plain data, and refuse those that could be given to no book."""
    if reasons is None:
        return {}
    if isinstance(reasons, str | Path):
        return _read_file(Path(reasons))
    reasons = as_pandas(reasons)
    if isinstance(reasons, pd.DataFrame):
        return _read_table(list(map(str, reasons.columns)), reasons, "The table of reasons")
    if not isinstance(reasons, Mapping):
        raise RulekitError(
            'reasons must be like {"Income": {"code": "A12", "text": "Income too low"}}, or the '
            "path of a file."
        )
    return {spell(name): _checked_entry(spell(name), entry) for name, entry in reasons.items()}


def _read_file(path: Path) -> Reasons:
    if path.suffix.lower() in TABLE_SUFFIXES:
        grid = read_grid(path, ReadOptions(), lambda _header: True, drops_non_data=False)
        reasons = _read_table(grid.headers, grid.body, str(path))
    elif path.suffix.lower() == ".toml":
        text = read_text(path)
        try:
            document = tomllib.loads(text)
            # The section of a settings file can be copied as it is.
            if document.keys() == {"reasons"}:
                document = dict(document["reasons"])
            reasons = read_reasons(document)
        except (ValueError, TypeError, RecursionError) as error:
            raise RulekitError(f"{path}: {error}") from error
    else:
        raise RulekitError(f"{path}: reason codes are read from a .csv, a sheet or a .toml.")
    if not reasons:
        raise RulekitError(f"{path}: it holds no reason codes.")
    return reasons


def _checked_entry(name: str, entry: Any) -> dict[str, Any]:
    if not isinstance(entry, Mapping):
        return _checked_wording(name, entry)
    general = {key: value for key, value in entry.items() if key not in FAULTS}
    checked: dict[str, Any] = _checked_wording(name, general, FAULTS) if general else {}
    return checked | {when: _checked_wording(name, entry[when]) for when in FAULTS if when in entry}


def _checked_wording(name: str, entry: Any, other_keys: tuple[str, ...] = ()) -> dict[str, str]:
    """A code alone stands for {"code": code}."""
    wording = {}
    for key, value in (entry if isinstance(entry, Mapping) else {"code": entry}).items():
        if key not in _WORDING:
            hint = suggestion(key, [*_WORDING, *other_keys])
            raise RulekitError(f'The reason of "{name}" has no field "{key}". {hint}')
        if isinstance(value, bool) or not isinstance(value, str | int | np.integer):
            raise RulekitError(f'The {key} of the reason of "{name}" must be text, not {value!r}.')
        if text := spell(value).strip():
            wording[key] = text
    if "code" not in wording:
        raise RulekitError(f'The reason of "{name}" needs a code.')
    check_wording(name, wording["code"], wording.get("text", ""))
    return wording


def _read_table(headers: list[str], body: pd.DataFrame, source: str) -> Reasons:
    keys = [name_words(header).removeprefix("reason ") for header in headers]
    is_complete = "code" in keys and not set(keys).isdisjoint(_NAME_HEADINGS)
    # Another heading could be a misspelt "when" or "text", which must not be lost.
    if not is_complete or len(set(keys)) < len(keys) or set(keys) - {*_HEADINGS, "comment"}:
        raise RulekitError(
            f'{source}: it needs the headings "column" (or "rule") and "code", and may have '
            f'"when", "text" and "comment". Its headings are: {", ".join(headers)}.'
        )
    reasons: Reasons = {}
    for label, row in filled_rows(body, keys, _HEADINGS):
        try:
            _add_row(reasons, row)
        except RulekitError as error:
            raise RulekitError(f"{source}, row {label}: {error}") from error
    return reasons


def _add_row(reasons: Reasons, row: dict[str, str]) -> None:
    names = [row.pop(heading) for heading in _NAME_HEADINGS if heading in row]
    if len(names) != 1:
        raise RulekitError("Name either a column or a rule.")
    when = fold(row.pop("when", "any")).removeprefix("too ")
    if when not in (*FAULTS, "any"):
        raise RulekitError(f'"when" is "{when}". Write low, high or blank, or leave it empty.')
    wording = _checked_wording(names[0], row)
    added: dict[str, Any] = wording if when == "any" else {when: wording}
    entry = reasons.setdefault(names[0], {})
    if entry.keys() & added.keys():
        raise RulekitError(f'An earlier row gives "{names[0]}" a code for the same case.')
    entry |= added
