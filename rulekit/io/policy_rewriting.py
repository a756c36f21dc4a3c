"""This module writes an edited policy back, and leaves the rest of its file as it was typed."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import AoT

from rulekit.io.policy_files import (
    DROPPED,
    condition_on,
    is_policy_path,
    read_policy,
    read_text,
    rule_lines,
)
from rulekit.settings import WrittenRule

_TOML_HEADING = re.compile(r"^(?=[ \t]*\[\[?[ \t]*(?:rules|derive|special)\b)", re.MULTILINE)


def suffix_for(source: Any) -> str:
    """A text file stays one, and any other policy is written as TOML."""
    suffix = Path(source).suffix.lower() if is_policy_path(source) else ""
    return suffix if suffix in (".txt", ".sql") else ".toml"


def retired_ids(source: Any) -> list[str]:
    """List the rules that a file shows as dropped, whose ids must not be used again."""
    if not is_policy_path(source) or Path(source).suffix.lower() not in (".txt", ".sql", ".toml"):
        return []
    return DROPPED.findall(read_text(Path(source)))


def rewritten_policy(source: Any, rules: Sequence[WrittenRule], columns: Mapping[str, Any]) -> str:
    """Give the text of a policy file with these rules, in which dropped rules become comments.

    If the `source` is no text or TOML file, the text has the settings for `columns` too.
    """
    by_id = {rule.id: rule for rule in rules}
    if suffix_for(source) != ".toml":
        return _rewritten_lines(read_text(Path(source)).splitlines(), by_id)
    if is_policy_path(source) and Path(source).suffix.lower() == ".toml":
        return _rewritten_toml(Path(source), by_id)
    return tomlkit.dumps({**columns, "rules": list(map(_plain_record, rules))})


def _rewritten_lines(lines: list[str], rules: Mapping[str, WrittenRule]) -> str:
    numbered = rule_lines(lines)
    for rule_id, at in numbered.items():
        if rule_id in rules:
            lines[at] = lines[at].replace(condition_on(lines[at]), rules[rule_id].when, 1)
        elif not DROPPED.match(lines[at]):
            lines[at] = f"# {rule_id} dropped: {lines[at]}"
    lines += [rule.when for rule in rules.values() if rule.id not in numbered]
    return "\n".join(lines) + "\n"


def _rewritten_toml(path: Path, rules: Mapping[str, WrittenRule]) -> str:
    document = tomlkit.parse(read_text(path).removesuffix("\n") + "\n")
    entries: Any = document.setdefault("rules", tomlkit.aot())
    old = read_policy(path).rules
    ids = [rule.id for rule in old]
    if not isinstance(entries, AoT):  # a list in brackets, which is written anew
        document["rules"] = [_plain_record(rule) for rule in rules.values()]
        return tomlkit.dumps(document)
    for entry, rule in zip(entries, old, strict=True):
        if rules.get(rule.id, rule) != rule:
            entry["when"] = rules[rule.id].when
    for rule in rules.values():
        if rule.id not in ids:
            entries.append(_plain_record(rule))

    # To tomlkit, the comment above a rule belongs to the rule before, so the rest is done as text.
    parts = _TOML_HEADING.split(tomlkit.dumps(document))
    tables = [at for at, part in enumerate(parts) if part.lstrip().startswith("[[")]
    for place, (rule_id, at) in enumerate(zip(ids, tables, strict=False)):
        if rule_id not in rules:
            commented = re.sub(r"(?m)^(?=[ \t]*[^#\s])", "# ", parts[at])
            parts[at] = f"# {' '.join(rule_id.split())} dropped:\n{commented}"
        elif "id" not in entries[place] and not rules.keys() >= set(ids[:place]):
            parts[at] = parts[at].replace("\n", f'\nid = "{rule_id}"\n', 1)  # its number has moved
    return "".join(parts)


def _plain_record(rule: WrittenRule) -> dict[str, str]:
    usual = WrittenRule("").as_record()
    return {name: value for name, value in rule.as_record().items() if usual.get(name) != value}
