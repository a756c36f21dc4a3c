"""book.json. docs/format.md describes it; reading one never runs code."""

import dataclasses
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rulekit._utils.files import write_files
from rulekit._utils.validation import validated
from rulekit.conditions import Condition, Interval, Levels
from rulekit.errors import RulekitError, file_error
from rulekit.rules import RuleBook

FORMAT = "rulekit-book"
FORMAT_VERSION = 1
_MOST_BYTES = 200_000_000
_LINE_WIDTH = 100
_BLANK = {True: "matches", False: "fails", None: "unknown"}


@dataclass(frozen=True)
class _StoredCondition:
    column: str
    blank: Literal["matches", "fails", "unknown"]
    over: float | None = None
    at_least: float | None = None
    under: float | None = None
    at_most: float | None = None
    numbers: bool = True
    codes: tuple[float, ...] = ()
    one_of: tuple[str, ...] | None = None
    none_of: tuple[str, ...] | None = None


def save(book: RuleBook, path: str | Path) -> None:
    """Write a book as JSON. It holds rules and counts, and no applicant's row."""
    if not isinstance(book, RuleBook):
        raise RulekitError(f"save takes a RuleBook, not a {type(book).__name__}; try its .book.")
    if Path(path).suffix.lower() != ".json":
        raise RulekitError(f"{path}: save writes .json files. For other forms see rulekit.export.")
    write_files({Path(path): to_json(book).encode()})


def read_json(path: str | Path) -> RuleBook:
    try:
        if Path(path).stat().st_size > _MOST_BYTES:
            raise RulekitError(f"It is over {_MOST_BYTES // 10**6} MB, too large to be a book.")
        return from_json(Path(path).read_bytes())
    except OSError as error:
        raise file_error(path, "read", error) from error
    except RulekitError as error:
        raise RulekitError(f"{path}: {error}") from error


def to_json(book: RuleBook) -> str:
    document = {"format": FORMAT, "format_version": FORMAT_VERSION, "kind": book.kind}
    return _layout(document | _plain(book)) + "\n"


def from_json(text: str | bytes) -> RuleBook:
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
        json.dumps(document, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError) as error:
        raise _damaged(f"It is not valid JSON: {error}.") from error
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise RulekitError("This is not a rulekit book. `rulekit build` writes one as book.json.")
    version = document.pop("format_version", None)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise RulekitError(
            f"This book has format version {version}, and this rulekit reads up to "
            f"{FORMAT_VERSION}. Upgrade rulekit-risk to open it."
        )
    if version != FORMAT_VERSION:
        raise _damaged("It has no valid format_version.")
    try:
        for holder in (each for part in document.values() for each in _records(part)):
            if isinstance(holder.get("conditions"), list):
                holder["conditions"] = [_condition(each) for each in holder["conditions"]]
            if "condition" in holder:
                holder["condition"] = _condition(holder["condition"])
        return validated(RuleBook, document, "field")
    except RulekitError as error:
        raise _damaged(str(error)) from error


def _damaged(cause: str) -> RulekitError:
    return RulekitError(f"The book is damaged. {cause} Restore it from a copy, or build it again.")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("an object has the same field twice")
    return record


def _records(part: object) -> list[dict[str, Any]]:
    members = part if isinstance(part, list) else [part]
    return [each for each in members if isinstance(each, dict)]


def _condition(record: object) -> Condition:
    stored = validated(_StoredCondition, record, "condition field")
    blank = next(value for value, word in _BLANK.items() if word == stored.blank)
    lists = [each for each in (stored.one_of, stored.none_of) if each is not None]
    lows = [each for each in (stored.over, stored.at_least) if each is not None]
    highs = [each for each in (stored.under, stored.at_most) if each is not None]
    forms = len(lists) + bool(lows or highs) + (not stored.numbers)
    if forms > 1 or len(lows) > 1 or len(highs) > 1 or (lists and stored.codes):
        raise RulekitError(f'A condition on "{stored.column}" has fields that do not go together.')
    if lists:
        return Levels(stored.column, frozenset(lists[0]), stored.one_of is None, blank)
    low = max(lows, default=-math.inf) if stored.numbers else math.inf
    high = min(highs, default=math.inf)
    closed = (stored.at_least is not None, stored.under is None)
    return Interval(stored.column, low, high, *closed, frozenset(stored.codes), blank)


def _stored(condition: Condition) -> dict[str, Any]:
    record: dict[str, Any] = {"column": condition.column}
    if isinstance(condition, Levels):
        record["none_of" if condition.complement else "one_of"] = sorted(condition.levels)
    else:
        if math.isfinite(condition.low):
            record["at_least" if condition.low_closed else "over"] = condition.low
        if math.isfinite(condition.high):
            record["at_most" if condition.high_closed else "under"] = condition.high
        if not condition.has_numbers:
            record["numbers"] = False
        if condition.codes:
            record["codes"] = sorted(condition.codes)
    return record | {"blank": _BLANK[condition.blank]}


def _plain(value: Any) -> Any:
    """JSON's own types, with fields at their fixed defaults left out."""
    if isinstance(value, Interval | Levels):
        return _plain(_stored(value))
    if dataclasses.is_dataclass(value):
        pairs = (
            (each, getattr(value, each.name)) for each in dataclasses.fields(value) if each.compare
        )
        return {each.name: _plain(held) for each, held in pairs if held != each.default}
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(each) for each in value]
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return int(value)
    return value


def _layout(value: Any, indent: str = "") -> str:
    """Indented JSON that keeps short parts, such as a condition, on one line."""
    line = json.dumps(value, ensure_ascii=False, allow_nan=False)
    if not isinstance(value, dict | list) or len(indent) + len(line) <= _LINE_WIDTH:
        return line
    inner = indent + "  "
    if isinstance(value, list):
        parts = [_layout(each, inner) for each in value]
    else:
        parts = [f"{_layout(key)}: {_layout(each, inner)}" for key, each in value.items()]
    return f"{line[0]}\n{inner}" + f",\n{inner}".join(parts) + f"\n{indent}{line[-1]}"
