"""A policy's rules are read here, as text, from a list, a text file, TOML, CSV or a sheet."""

import difflib
import re
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import pandas as pd

from rulekit._utils.language import Language, _, use_language
from rulekit._utils.validation import validated
from rulekit._utils.values import as_pandas, fold, name_words, spell
from rulekit.errors import RulekitError, file_error
from rulekit.io.tables import ReadOptions
from rulekit.io.tables.formats import read_grid
from rulekit.io.tables.grid import NO_CELL
from rulekit.model.schema import Decision
from rulekit.text.wording import decision_word
from rulekit.text.written import mining_note

MOST_WRITTEN_RULES = 1_000
_MOST_BYTES = 5_000_000
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods")
_SUFFIXES = (".txt", ".sql", ".toml", *TABLE_SUFFIXES)
_HEADINGS = ("id", "when", "decision", "reason", "code", "if_blank")
COLUMN_SETTINGS = "column_settings"  # the heading of a table's cells of TOML
_MISTYPED_SIMILARITY = 0.8
# A column that holds one of these was meant to set something other than the default.
_TELLING_CELLS = {
    "decision": re.compile(r"approved?|accept(ed)?|refer(red|ral)?|(manual )?review"),
    "if_blank": re.compile(r"pass"),
}
_BEFORE_COMMENT = re.compile(r"""(?:[^#'"`‘“]|'[^']*'|"[^"]*"|`[^`]*`|‘[^’]*’|“[^”]*”)*+(?=#)""")


@dataclass(frozen=True)
class WrittenRule:
    """One rule as it was written. `place` says where, for messages."""

    when: str
    id: str = ""
    decision: Decision = "decline"
    reason: str = ""
    if_blank: Literal["refer", "pass"] = "refer"
    code: str = ""
    place: str = field(default="", compare=False)

    def as_record(self) -> dict[str, str]:
        return {name: getattr(self, name) for name in _HEADINGS if getattr(self, name)}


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


def read_policy(policy: Any) -> WrittenPolicy:
    """Read a path, one condition, a table, or a list of conditions or of mappings."""
    if isinstance(policy, Path) or (isinstance(policy, str) and policy.lower().endswith(_SUFFIXES)):
        read = _read_file(Path(policy))
        if not read.rules and not read.columns:
            raise RulekitError(f"{policy}: it holds no rules.")
        return read
    policy = as_pandas(policy)
    if isinstance(policy, pd.DataFrame):
        return _read_table(list(map(str, policy.columns)), policy, "The policy")
    if isinstance(policy, str | Mapping):
        policy = [policy]
    if not isinstance(policy, Iterable):
        raise RulekitError("A policy is a list of conditions, or the path of a file of them.")
    return WrittenPolicy(_written_rules([("", entry) for entry in policy]), {})


def with_column_settings(options: Mapping[str, Any], carried: Mapping[str, Any]) -> dict[str, Any]:
    """Add a policy's settings for columns to others. Lists are joined, and formulas must agree."""
    joined = dict(options)
    for name, value in carried.items():
        own = joined.setdefault(name, value)
        if isinstance(value, str):
            if own != value:
                raise RulekitError(
                    f'"{name}" has one formula in derive, and another in the policy.'
                )
        elif isinstance(value, list):
            items = own if isinstance(own, Iterable) and not isinstance(own, str) else [own]
            joined[name] = list(dict.fromkeys([*value, *items]))
        elif isinstance(own, Mapping):
            joined[name] = value | with_column_settings(own, value)
    return joined


def _read_file(path: Path) -> WrittenPolicy:
    if path.suffix.lower() in TABLE_SUFFIXES:
        grid = read_grid(path, ReadOptions(), lambda _header: True, drops_non_data=False)
        return _read_table(grid.headers, grid.body, str(path))
    if path.suffix.lower() == ".toml":
        return _read_toml(read_text(path), str(path))
    entries = [
        (f"{path}, line {number}", _condition_on(line))
        for number, line in enumerate(read_text(path).splitlines(), start=1)
        if line.strip() and not line.lstrip().startswith(("#", "--"))
    ]
    return WrittenPolicy(_written_rules(entries), {})


def _condition_on(line: str) -> str:
    """Leave out a comment at the end of the line, and a closing semicolon."""
    before = _BEFORE_COMMENT.match(line)
    # With no space before it, # is more likely a part of a name, as in loans#open.
    if before and before[0][-1:].isspace():
        line = before[0]
    return line.strip().removesuffix(";")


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
    try:
        document = validated(_TomlPolicy, tomllib.loads(text), "section")
    except (ValueError, RecursionError) as error:
        raise RulekitError(f"{source}: {error}") from error
    rules = enumerate(document.rules, start=1)
    columns = {name: value for name, value in vars(document).items() if value and name != "rules"}
    return WrittenPolicy(_written_rules([(f"{source}, rule {n}", r) for n, r in rules]), columns)


def _read_table(headers: list[str], body: pd.DataFrame, source: str) -> WrittenPolicy:
    """Columns under other headings are the owner's own, so a mined table is a policy as it is."""
    with use_language("zh"):  # the words of a mined sheet in Chinese
        headings = {_("Rule"): "rule", _("When"): "when", _("Decision"): "decision"}
        headings[_("Column settings")] = COLUMN_SETTINGS
        decisions = {decision_word(each): each for each in get_args(Decision)}
    keys = [name_words(header).replace(" ", "_") for header in headers]
    if "when" not in keys:
        keys = [headings.get(header, key) for header, key in zip(headers, keys, strict=True)]
    if "id" not in keys:
        keys = ["id" if key in ("rule", "rule_id") else key for key in keys]
    if "reason_code" in keys:  # a column headed "code" is then the owner's own
        keys = [{"reason_code": "code", "code": "own_code"}.get(key, key) for key in keys]
    if "when" not in keys or any(keys.count(heading) > 1 for heading in _HEADINGS):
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
    rows = filled_rows(body, keys, (*_HEADINGS, COLUMN_SETTINGS))
    entries = [(f"{source}, row {label}", row) for label, row in rows]
    if entries and _is_mining_note(entries[-1][1]):
        entries.pop()
    columns: dict[str, Any] = {}
    for place, row in entries:
        needed = _read_toml(row.pop(COLUMN_SETTINGS, ""), place).columns
        columns = with_column_settings(needed, columns)
        if row.get("decision") in decisions:
            row["decision"] = decisions[row["decision"]]
    return WrittenPolicy(_written_rules(entries), columns)


def filled_rows(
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


def _is_mining_note(texts: dict[str, str]) -> bool:
    """Recognise the note under a mined table. Another row with no condition is a mistake."""
    for language in get_args(Language):
        with use_language(language):
            if texts == {"id": mining_note()}:
                return True
    return False


def _heading_meant(key: str, cells: pd.Series, keys: list[str]) -> str | None:
    """Find the absent heading that a column stands for. Its default would silently take over."""
    if key in _HEADINGS:
        return None
    absent = [heading for heading in _HEADINGS if heading not in keys]
    words = {fold(spell(cell)) for cell in cells.dropna()}
    for heading, telling in _TELLING_CELLS.items():
        if heading in absent and any(map(telling.fullmatch, words)):
            return heading
    return next(iter(difflib.get_close_matches(key, absent, 1, _MISTYPED_SIMILARITY)), None)


def _written_rules(entries: list[tuple[str, Any]]) -> tuple[WrittenRule, ...]:
    if len(entries) > MOST_WRITTEN_RULES:
        raise RulekitError(f"A policy has at most {MOST_WRITTEN_RULES:,} rules.")
    rules: dict[str, WrittenRule] = {}
    for number, (place, entry) in enumerate(entries, start=1):
        rule = _written_rule(entry, place or f"Rule {number} of the policy")
        rule = replace(rule, id=rule.id.strip() or f"P{number}")
        if fold(rule.id) in rules:
            raise RulekitError(f'{rule.place}: an earlier rule has the id "{rule.id}".')
        rules[fold(rule.id)] = rule
    return tuple(rules.values())


def _written_rule(entry: Any, place: str) -> WrittenRule:
    if isinstance(entry, WrittenRule):
        return entry
    if isinstance(entry, str):
        return WrittenRule(entry, place=place)
    if not isinstance(entry, Mapping):
        raise RulekitError(f'{place}: it must be a condition as text, or a mapping with "when".')
    given = dict(entry)
    for name in ("decision", "if_blank"):
        if isinstance(given.get(name), str):
            given[name] = fold(given[name])
    for name in ("id", "code"):
        if isinstance(given.get(name), int):
            given[name] = str(given[name])
    try:
        return replace(validated(WrittenRule, given, "field"), place=place)
    except RulekitError as error:
        raise RulekitError(f"{place}: {error}") from error
