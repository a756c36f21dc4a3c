"""This module reads policy rules and reason codes, from Python values, text, TOML or a table."""

import contextlib
import difflib
import os
import re
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd

from rulekit._utils.language import Language, _, use_language
from rulekit._utils.validation import validated
from rulekit._utils.values import as_pandas, fold, name_words, spell
from rulekit.errors import RulekitError, file_error, suggestion
from rulekit.io.book_json import read_json
from rulekit.io.tables import ReadOptions
from rulekit.io.tables.formats import read_grid
from rulekit.io.tables.grid import NO_CELL
from rulekit.model.reason_codes import check_wording
from rulekit.model.schema import Decision
from rulekit.scoring.rule_book import RuleBook
from rulekit.settings import COLUMN_SETTINGS, FAULTS, RULE_HEADINGS, Reasons, WrittenRule
from rulekit.text.wording import decision_word
from rulekit.text.written import column_settings, mining_note, when_text

_MOST_WRITTEN_RULES = 1_000
_MOST_BYTES = 5_000_000
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods")
_SUFFIXES = (".txt", ".sql", ".toml", ".json", *_TABLE_SUFFIXES)
DROPPED = re.compile(r"^# (P\d+) dropped:", re.MULTILINE)
_MISTYPED_SIMILARITY = 0.8
# A column that holds one of these was meant to set something other than the default.
_TELLING_CELLS = {
    "decision": re.compile(r"approved?|accept(ed)?|refer(red|ral)?|(manual )?review"),
    "if_blank": re.compile(r"pass"),
}
_BEFORE_COMMENT = re.compile(r"""(?:[^#'"`‘“]|'[^']*'|"[^"]*"|`[^`]*`|‘[^’]*’|“[^”]*”)*+(?=#)""")
_WORDING = ("code", "text")
_NAME_HEADINGS = ("column", "rule")
_REASON_HEADINGS = (*_NAME_HEADINGS, "when", *_WORDING)


class WrittenPolicy(NamedTuple):
    """`columns` has the settings that the rules need, under their names in `learn`."""

    rules: tuple[WrittenRule, ...]
    columns: dict[str, Any]


@dataclass(frozen=True)
class _TomlPolicy:
    rules: list[Any] = field(default_factory=list)
    derive: dict[str, str] = field(default_factory=dict)
    special: dict[str, list[float | str]] = field(default_factory=dict)
    categorical: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)


def with_files_read(options: Mapping[str, Any]) -> dict[str, Any]:
    """Replace any `policy` and `reasons` among settings by what they hold, as `Settings` needs.

    A policy's file may have settings for its columns, which are added to the others.
    """
    read = dict(options)
    if "reasons" in read:
        read["reasons"] = read_reasons(read["reasons"])
    if read.get("policy") is None:
        return read
    read["policy"], carried = read_policy(read["policy"])
    given = {name: own for name, own in read.items() if own is not None or name not in carried}
    return _with_column_settings(given, carried)


def is_policy_path(given: Any) -> bool:
    if isinstance(given, Path) and (os.path.lexists(given) or not re.search("[<>= ]", str(given))):
        return True  # the command line gives a condition as a Path too
    return isinstance(given, str | Path) and str(given).lower().endswith(_SUFFIXES)


def read_policy(policy: Any) -> WrittenPolicy:
    """Read a path, a book of written rules, a table, or one or more conditions or mappings."""
    if isinstance(policy, RuleBook):
        return _policy_of_book(policy)
    if is_policy_path(policy):
        read = _read_policy_file(Path(policy))
        if not read.rules and not read.columns:
            raise RulekitError(f"{policy}: it holds no rules.")
        return read
    if isinstance(policy := as_pandas(policy), pd.DataFrame):
        return _read_policy_table(policy, "The policy")
    if isinstance(policy, str | Path | Mapping):
        policy = [policy if isinstance(policy, Mapping) else str(policy)]
    if not isinstance(policy, Iterable):
        raise RulekitError("A policy is a list of conditions, or the path of a file of them.")
    return WrittenPolicy(_written_rules([("", entry) for entry in policy]), {})


def _with_column_settings(options: Mapping[str, Any], carried: Mapping[str, Any]) -> dict[str, Any]:
    """Add a policy's settings for columns to others. Lists are joined, and formulas must agree."""
    joined = dict(options)
    for name, value in carried.items():
        own = joined.setdefault(name, value)
        if isinstance(value, str):
            if own != value:
                raise RulekitError(
                    f'"{name}" has one formula in `derive=`, and another in the policy.'
                )
        elif isinstance(value, list):
            items = own if isinstance(own, Iterable) and not isinstance(own, str) else [own]
            joined[name] = list(dict.fromkeys([*value, *items]))
        elif isinstance(own, Mapping):
            joined[name] = value | _with_column_settings(own, value)
    return joined


def _read_policy_file(path: Path) -> WrittenPolicy:
    if path.suffix.lower() == ".json":
        return _policy_of_book(read_json(path))
    if path.suffix.lower() in _TABLE_SUFFIXES:
        return _read_policy_table(_table_in(path), str(path))
    if path.suffix.lower() == ".toml":
        return _read_toml(read_text(path), str(path))
    lines = read_text(path).splitlines()
    entries = [
        (f"{path}, line {at + 1}", {"id": rule_id, "when": condition_on(lines[at])})
        for rule_id, at in rule_lines(lines).items()
        if not DROPPED.match(lines[at])
    ]
    return WrittenPolicy(_written_rules(entries), {})


def rule_lines(lines: list[str]) -> dict[str, int]:
    """Find each rule's line, by its id. A dropped rule keeps its number, so the later ones do."""
    held = [
        at
        for at, line in enumerate(lines)
        if DROPPED.match(line) or (line.strip() and not line.lstrip().startswith(("#", "--")))
    ]
    return {f"P{number}": at for number, at in enumerate(held, start=1)}


def _policy_of_book(book: RuleBook) -> WrittenPolicy:
    is_learned = any(rule.conditions or rule.decision != "approve" for rule in book.rules)
    if is_learned or book.term_types or any(each.column or each.text for each in book.reason_codes):
        raise RulekitError(
            "A book can stand for a policy only if it has written rules alone, as that of a "
            "back-test has. This one also has learned rules, loan terms or reasons for letters."
        )
    codes = {each.rule: each.code for each in book.reason_codes}
    rules = tuple(
        WrittenRule(
            when_text(rule.sides, book.schema),
            rule.id,
            rule.decision or "decline",
            reason=rule.reason if rule.effects is None else "",
            code=codes.get(rule.id, ""),
            place=f"Rule {rule.id} of the book",
        )
        for rule in book.overrides
    )
    ranges = book.provenance.settings.get("accepted_range", {})
    carried = {"accepted_range": {name: tuple(ends) for name, ends in ranges.items()}}
    return WrittenPolicy(rules, columns_of_policy(book) | (carried if ranges else {}))


def columns_of_policy(book: RuleBook) -> dict[str, Any]:
    """Give the settings without which the book's written rules would mean something else."""
    return column_settings(book.overrides, book.schema, book.provenance.settings)


def condition_on(line: str) -> str:
    """Leave out a comment at the end of the line, and a closing semicolon."""
    before = _BEFORE_COMMENT.match(line)
    # With no space before it, # is more likely a part of a name, as in loans#open.
    if before and before[0][-1:].isspace():
        line = before[0]
    return line.strip().removesuffix(";")


def _table_in(path: Path) -> pd.DataFrame:
    grid = read_grid(path, ReadOptions(), drops_non_data=False)
    return grid.body.set_axis(grid.headers, axis=1)


@contextlib.contextmanager
def _at(place: object) -> Iterator[None]:
    """Name the place in any error, including one from TOML that is broken or nested too deeply."""
    try:
        yield
    except (ValueError, TypeError, RecursionError) as error:
        raise RulekitError(f"{place}: {error}") from error


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise RulekitError(f"{path}: it is over {_MOST_BYTES // 10**6} MB, which is too large.")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise file_error(path, "read", error) from error
    except UnicodeDecodeError as error:
        raise RulekitError(f"{path}: it is not text in UTF-8. Save it in that encoding.") from error


def _read_toml(text: str, source: str) -> WrittenPolicy:
    with _at(source):
        document = validated(_TomlPolicy, tomllib.loads(text), "section")
    rules = enumerate(document.rules, start=1)
    columns = {name: value for name, value in vars(document).items() if value and name != "rules"}
    return WrittenPolicy(_written_rules([(f"{source}, rule {n}", r) for n, r in rules]), columns)


def _read_policy_table(body: pd.DataFrame, source: str) -> WrittenPolicy:
    """Columns under other headings are the owner's own, so a mined table is a policy as it is."""
    with use_language("zh"):  # the words of a mined sheet in Chinese
        headings = {_("Rule"): "rule", _("When"): "when", _("Decision"): "decision"}
        headings[_("Column settings")] = COLUMN_SETTINGS
        decisions = {decision_word(each): each for each in get_args(Decision)}
    headers = list(map(str, body.columns))
    keys = [name_words(header).replace(" ", "_") for header in headers]
    if "when" not in keys:
        keys = [headings.get(header, key) for header, key in zip(headers, keys, strict=True)]
    if "id" not in keys:
        keys = ["id" if key in ("rule", "rule_id") else key for key in keys]
    if "reason_code" in keys:  # a column headed "code" is then the owner's own
        keys = [{"reason_code": "code", "code": "own_code"}.get(key, key) for key in keys]
    if "when" not in keys or any(keys.count(heading) > 1 for heading in RULE_HEADINGS):
        raise RulekitError(
            f'{source}: it needs one column headed "when", and may have one each of "id", '
            f'"decision", "reason", "code" and "if_blank". Its headings are: {", ".join(headers)}.'
        )
    for position, key in enumerate(keys):
        if meant := _heading_meant(key, body.iloc[:, position], keys):
            raise RulekitError(
                f'{source}: the column "{headers[position]}" would be ignored, but it looks like '
                f'"{meant}". Give it that heading, or add a column that has it.'
            )
    rows = _filled_rows(body, keys, (*RULE_HEADINGS, COLUMN_SETTINGS))
    entries = [(f"{source}, row {label}", row) for label, row in rows]
    # A mined table ends with a note. Any other row with no condition is a mistake.
    for language in get_args(Language):
        with use_language(language):
            if entries and entries[-1][1] == {"id": mining_note()}:
                entries.pop()
    columns: dict[str, Any] = {}
    for place, row in entries:
        needed = _read_toml(row.pop(COLUMN_SETTINGS, ""), place).columns
        columns = _with_column_settings(needed, columns)
        if row.get("decision") in decisions:
            row["decision"] = decisions[row["decision"]]
    return WrittenPolicy(_written_rules(entries), columns)


def _filled_rows(
    body: pd.DataFrame, keys: list[str], wanted: Collection[str]
) -> Iterator[tuple[object, dict[str, str]]]:
    """Yield each row's label and its `wanted` cells that are not empty, if it has any.

    `keys` name the columns of `body`, in order.
    """
    for label, cells in zip(body.index, body.to_numpy(object), strict=True):
        texts = {
            key: spell(cell).strip()
            for key, cell in zip(keys, cells, strict=True)
            if key in wanted and pd.notna(cell) and spell(cell).strip() not in ("", NO_CELL)
        }
        if texts:
            yield label, texts


def _heading_meant(key: str, cells: pd.Series, keys: list[str]) -> str | None:
    """Find the absent heading that a column stands for. Its default would silently take over."""
    if key in RULE_HEADINGS:
        return None
    absent = [heading for heading in RULE_HEADINGS if heading not in keys]
    words = {fold(spell(cell)) for cell in cells.dropna()}
    for heading, telling in _TELLING_CELLS.items():
        if heading in absent and any(map(telling.fullmatch, words)):
            return heading
    return next(iter(difflib.get_close_matches(key, absent, 1, _MISTYPED_SIMILARITY)), None)


def _written_rules(entries: list[tuple[str, Any]]) -> tuple[WrittenRule, ...]:
    if len(entries) > _MOST_WRITTEN_RULES:
        raise RulekitError(f"A policy has at most {_MOST_WRITTEN_RULES:,} rules.")
    rules: dict[str, WrittenRule] = {}
    for number, (place, entry) in enumerate(entries, start=1):
        place = place or f"Rule {number} of the policy"
        with _at(place):
            rule = entry if isinstance(entry, WrittenRule) else _written_rule(entry, place)
        rule = replace(rule, id=rule.id.strip() or f"P{number}")
        if rules.setdefault(fold(rule.id), rule) is not rule:
            raise RulekitError(f'{rule.place}: an earlier rule has the id "{rule.id}".')
    return tuple(rules.values())


def _written_rule(entry: Any, place: str) -> WrittenRule:
    if not isinstance(entry, str | Mapping):
        raise RulekitError('it must be a condition as text, or a mapping with "when".')
    given = {"when": entry} if isinstance(entry, str) else dict(entry)
    for name, value in given.items():
        if name in ("decision", "if_blank") and isinstance(value, str):
            given[name] = fold(value)
        elif name in ("id", "code") and isinstance(value, int):
            given[name] = str(value)
    return replace(validated(WrittenRule, given, "field"), place=place)


def read_reasons(reasons: Any) -> Reasons:
    """Give the codes as plain data, and refuse those that could be given to no book."""
    if reasons is None:
        return {}
    if isinstance(reasons, str | Path):
        return _read_reason_file(Path(reasons))
    if isinstance(reasons := as_pandas(reasons), pd.DataFrame):
        return _read_reason_table(reasons, "The table of reasons")
    if not isinstance(reasons, Mapping):
        raise RulekitError(
            '`reasons=` must be like {"Income": {"code": "A12", "text": "Income too low"}}, or the '
            "path of a file."
        )
    return {spell(name): _checked_entry(spell(name), entry) for name, entry in reasons.items()}


def _read_reason_file(path: Path) -> Reasons:
    if path.suffix.lower() in _TABLE_SUFFIXES:
        reasons = _read_reason_table(_table_in(path), str(path))
    elif path.suffix.lower() == ".toml":
        text = read_text(path)
        with _at(path):
            document = tomllib.loads(text)
            # The section of a settings file can be copied as it is.
            is_section = document.keys() == {"reasons"}
            reasons = read_reasons(dict(document["reasons"]) if is_section else document)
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


def _read_reason_table(body: pd.DataFrame, source: str) -> Reasons:
    headers = list(map(str, body.columns))
    keys = [name_words(header).removeprefix("reason ") for header in headers]
    is_complete = "code" in keys and not set(keys).isdisjoint(_NAME_HEADINGS)
    # Another heading could be a misspelt "when" or "text", which must not be lost.
    if not is_complete or len(set(keys)) < len(keys) or set(keys) - {*_REASON_HEADINGS, "comment"}:
        raise RulekitError(
            f'{source}: it needs the headings "column" (or "rule") and "code", and may have '
            f'"when", "text" and "comment". Its headings are: {", ".join(headers)}.'
        )
    reasons: Reasons = {}
    for label, row in _filled_rows(body, keys, _REASON_HEADINGS):
        with _at(f"{source}, row {label}"):
            _add_row(reasons, row)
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
