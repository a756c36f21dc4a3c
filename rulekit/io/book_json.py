"""This module reads and writes book.json, as docs/format.md describes. Reading never runs code."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rulekit._utils.validation import validated
from rulekit.book.data import Book
from rulekit.errors import RulekitError, file_error
from rulekit.model.conditions import Condition, Interval, Levels
from rulekit.scoring.rule_book import RuleBook

FORMAT = "rulekit-book"
FORMAT_VERSION = 3
_NOT_A_BOOK = (
    "This is not a rulekit book. Name a book.json or a rulebook.xlsx, which `rulekit build` writes."
)
_MAX_BYTES = 200_000_000
_LINE_WIDTH = 100
_MAX_WRITTEN_AS_INT = 1e15  # a whole float below this is written without ".0"
_WORD_OF_BLANK = {True: "matches", False: "fails", None: "unknown"}
_BLANK_OF_WORD = {word: blank for blank, word in _WORD_OF_BLANK.items()}


@dataclass(frozen=True)
class _StoredCondition:
    """A condition as the file holds it: limits and codes for a number, or one list of levels.

    `numbers` is false if the condition matches no ordinary number, but only codes or blanks.
    """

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


def read_json(path: str | Path) -> RuleBook:
    try:
        if Path(path).stat().st_size > _MAX_BYTES:
            raise RulekitError(f"It is over {_MAX_BYTES // 10**6} MB, too large to be a book.")
        return from_json(Path(path).read_bytes())
    except OSError as error:
        raise file_error(path, "read", error) from error
    except RulekitError as error:
        raise RulekitError(f"{path}: {error}") from error


def to_json(book: RuleBook) -> str:
    document = {"format": FORMAT, "format_version": FORMAT_VERSION, "kind": book.kind}
    return _format_json(document | _to_json_types(book)) + "\n"


def book_digest(book: RuleBook) -> str:
    """Give the SHA-256 of the book's book.json, by which its other forms name it."""
    return hashlib.sha256(to_json(book).encode()).hexdigest()


def from_json(text: str | bytes) -> RuleBook:
    document = _parse_strictly(text)
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise RulekitError(_NOT_A_BOOK)
    _migrate(document)
    try:
        _decode_conditions(document)
        return RuleBook(**vars(validated(Book, document, "field")))
    except RulekitError as error:
        raise _damaged_error(str(error)) from error


def _parse_strictly(text: str | bytes) -> Any:
    try:
        document = json.loads(text, object_pairs_hook=_refuse_repeated_fields)
        # Python parses NaN, infinities and lone surrogates, but refuses to write them again.
        json.dumps(document, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError) as error:
        if not _starts_like_a_book(text):
            raise RulekitError(_NOT_A_BOOK) from error
        raise _damaged_error(f"It is not valid JSON: {error}.") from error
    return document


def _starts_like_a_book(text: str | bytes) -> bool:
    """Tell a book that was cut short or mistyped from a file that never was one."""
    content = text.encode(errors="replace") if isinstance(text, str) else text
    return FORMAT.encode() in content or content.lstrip().startswith(b"{")


def _migrate(document: dict[str, Any]) -> None:
    """Bring a file of any earlier format to today's, in place.

    There is little to do, because each format has only added fields, with defaults that mean what
    the earlier formats meant without them.
    """
    version = document.pop("format_version", None)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise RulekitError(
            f"This book has format version {version}, and this rulekit reads up to "
            f"{FORMAT_VERSION}. Upgrade rulekit-risk to open it."
        )
    if version not in (1, 2, FORMAT_VERSION):
        raise _damaged_error("It has no valid format_version.")
    if isinstance(document.get("provenance"), dict):
        document["provenance"].pop("digest", None)  # format 2 had a digest of the file itself


def _damaged_error(cause: str) -> RulekitError:
    return RulekitError(f"The book is damaged. {cause} Restore it from a copy, or build it again.")


def _refuse_repeated_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("an object has the same field twice")
    return record


def _decode_conditions(document: dict[str, Any]) -> None:
    """Replace the stored conditions of rules and tree nodes with `Condition` objects, in place."""
    for section in document.values():
        records = section if isinstance(section, list) else [section]
        for record in records:
            if not isinstance(record, dict):
                continue
            if isinstance(record.get("conditions"), list):
                record["conditions"] = list(map(_decode_condition, record["conditions"]))
            if isinstance(record.get("alternatives"), list):
                record["alternatives"] = [
                    list(map(_decode_condition, side)) if isinstance(side, list) else side
                    for side in record["alternatives"]
                ]
            if "condition" in record:
                record["condition"] = _decode_condition(record["condition"])


def _decode_condition(record: object) -> Condition:
    stored = validated(_StoredCondition, record, "condition field")
    level_lists = [levels for levels in (stored.one_of, stored.none_of) if levels is not None]
    lows = [limit for limit in (stored.over, stored.at_least) if limit is not None]
    highs = [limit for limit in (stored.under, stored.at_most) if limit is not None]
    # A condition has at most one of three forms: a list of levels, limits, or no numbers at all.
    n_forms = len(level_lists) + sum([bool(lows or highs), not stored.numbers])
    if n_forms > 1 or len(lows) > 1 or len(highs) > 1 or (level_lists and stored.codes):
        raise RulekitError(f'A condition on "{stored.column}" has fields that do not go together.')
    blank = _BLANK_OF_WORD[stored.blank]
    if level_lists:
        levels = frozenset(level_lists[0])
        return Levels(stored.column, levels, complement=stored.one_of is None, blank=blank)
    low = lows[0] if lows else -math.inf
    return Interval(
        stored.column,
        low=low if stored.numbers else math.inf,  # no number is over infinity
        high=highs[0] if highs else math.inf,
        low_closed=stored.at_least is not None,
        high_closed=stored.under is None,
        codes=frozenset(stored.codes),
        blank=blank,
    )


def _encode_condition(condition: Condition) -> dict[str, Any]:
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
    return record | {"blank": _WORD_OF_BLANK[condition.blank]}


def _to_json_types(value: Any) -> Any:
    """Convert a value to dicts, lists and scalars. A field at its fixed default is left out."""
    if isinstance(value, Interval | Levels):
        return _to_json_types(_encode_condition(value))
    if dataclasses.is_dataclass(value):
        return {
            field.name: _to_json_types(getattr(value, field.name))
            for field in dataclasses.fields(value)
            if field.metadata.get("saved", field.compare)
            and getattr(value, field.name) != field.default
        }
    if isinstance(value, Mapping):
        return {key: _to_json_types(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_to_json_types(item) for item in value]
    if isinstance(value, float) and value.is_integer() and abs(value) < _MAX_WRITTEN_AS_INT:
        return int(value)
    return value


def _format_json(value: Any, indent: str = "") -> str:
    """Write indented JSON that keeps short parts, such as a condition, on one line."""
    line = json.dumps(value, ensure_ascii=False, allow_nan=False)
    if not isinstance(value, dict | list) or len(indent) + len(line) <= _LINE_WIDTH:
        return line
    inner = indent + "  "
    if isinstance(value, list):
        opening, closing = "[", "]"
        items = [_format_json(item, inner) for item in value]
    else:
        opening, closing = "{", "}"
        items = [f"{_format_json(key)}: {_format_json(item, inner)}" for key, item in value.items()]
    body = f",\n{inner}".join(items)
    return f"{opening}\n{inner}{body}\n{indent}{closing}"
