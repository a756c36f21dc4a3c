"""This module says which edit ended a book's tree, and why the rules no longer form one."""

from collections.abc import Sequence
from typing import assert_never

from rulekit._utils.formatting import listed
from rulekit._utils.language import _
from rulekit.book.data import Book
from rulekit.model.provenance import RuleEdit, TreeFault

_MOST_NAMED = 6


def why_no_tree(book: Book) -> str:
    """Explain why an edited tree book has no tree. The text is empty for any other book."""
    fault = book.provenance.tree_fault
    if fault is None or book.tree:
        return ""
    problem = _problem_words(fault)
    if not fault.edits:
        return _("The rules no longer form a tree: {problem}", problem=problem)
    return _(
        "The rules no longer form a tree, after {edits}: {problem}",
        edits=_first_few([_edit_words(edit) for edit in fault.edits]),
        problem=problem,
    )


def _edit_words(edit: RuleEdit) -> str:
    match edit.action:
        case "added":
            return _("adding {rule}", rule=edit.rule)
        case "deleted":
            return _("deleting {rule}", rule=edit.rule)
        case "changed":
            return _(
                "changing {columns} in {rule}", columns=_first_few(edit.columns), rule=edit.rule
            )
    assert_never(edit.action)


def _problem_words(fault: TreeFault) -> str:
    match fault.problem:
        case "overlap":
            template = _("{rules} overlap.")
        case "gap":
            template = _("some values of {column} lead to no rule.")
        case "empty_rule":
            template = _("no one can meet the conditions of {rules}.")
        case "no_split":
            template = _("no single question divides {rules}.")
        case "idle_condition":
            template = _("{rules} takes every known value of {column}. Delete that condition.")
        case "blanks":
            template = _("{rules} does not take a blank {column}, but others on its branch do.")
        case _:
            assert_never(fault.problem)
    return template.format(rules=_first_few(fault.rules), column=fault.column)


def _first_few(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], _("{n} others", n=len(names) - _MOST_NAMED + 1)]
    return listed(list(names), "and")
