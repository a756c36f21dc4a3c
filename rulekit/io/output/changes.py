"""This module tells whether a file is still as rulekit wrote it, and if not, how it differs."""

from pathlib import Path

from rulekit._utils.marks import can_hold_mark, has_mark, is_as_marked
from rulekit.io.output import format_1, tables
from rulekit.io.workbook.record import is_rule_workbook

_CHANGED = "someone has changed this file since rulekit wrote it"
UNKNOWN = "this file is someone's own work, or has been changed since rulekit wrote it"


def find_change(path: Path, *, edits_are_kept: bool = False) -> str | None:
    """Say what a person has done to a file, or give None if it holds no work of theirs.

    With `edits_are_kept`, the file is a book whose edits have been read, so they do not count.
    """
    suffix = path.suffix.lower()
    if not can_hold_mark(suffix):
        if (matches := tables.matches_digest(path)) is not None:
            return None if matches else _CHANGED
        return None if tables.looks_untouched(path) else UNKNOWN
    content = path.read_bytes()
    if is_as_marked(content, suffix):
        return None
    if is_rule_workbook(path):
        from rulekit.io.workbook.additions import find_additions
        from rulekit.io.workbook.reader import has_edits

        # Excel offers to save whatever it has calculated, so other bytes do not prove a change.
        found = find_additions(path)
        if not edits_are_kept and has_edits(path):
            found.insert(0, "edits to the book")
        return f"someone has edited this workbook ({'; '.join(found)})" if found else None
    if edits_are_kept:
        return None
    if has_mark(content):
        return _CHANGED
    return None if format_1.looks_untouched(path, content) else UNKNOWN
