"""Conditions are worded here for the little room that a branch of the diagram has."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rich.cells import cell_len

from rulekit._utils.language import _
from rulekit._utils.values import printable
from rulekit.export.text_width import JOINTS, wrap_text
from rulekit.model.conditions import Condition, Levels
from rulekit.model.schema import Column
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import clauses, conditions_text
from rulekit.text.wording import describe, ordered_levels, predicate

_FEW_LEVELS = 5
_MOST_LETTERS_OF_LEVELS = 60
_SHORT_LIST_LETTERS = 36  # a list of many levels is kept whole only if it is this short
_MOST_LINES = 12


class Branch(NamedTuple):
    """The words on an edge. `whole` is for the tooltip.

    Lines break between `phrases` unless that makes a single condition very tall.
    """

    phrases: tuple[str, ...] = ()
    whole: str = ""
    is_shortened: bool = False
    has_clauses: bool = False


def plain_branch(text: str) -> Branch:
    return Branch((text,), text)


def condition_branch(condition: Condition, column: Column, named: bool = True) -> Branch:
    """Word a condition. It need not be `named` where the box before it names the column."""
    short = _shortened(condition, column)
    subject = _("{column} is {values}", column=column.title, values="").strip()
    phrases = (subject, predicate(short, column)) if named else (predicate(short, column),)
    return Branch(phrases, describe(condition, column), is_shortened=short != condition)


def rule_branch(book: RuleBook, rule: Rule) -> Branch:
    """Word all the conditions of a rule, with a phrase for each."""
    if not rule.conditions:
        return plain_branch(conditions_text(book, rule))
    first, *others = (
        tuple(_shortened(condition, book.schema[condition.column]) for condition in side)
        for side in rule.sides
    )
    short = replace(rule, conditions=first, alternatives=tuple(others))
    (_if, opening), *rest = clauses(book, short)
    phrases = (opening, *(f"{keyword} {words}" for keyword, words in rest))
    return Branch(
        phrases, conditions_text(book, rule), is_shortened=short != rule, has_clauses=bool(rest)
    )


def branch_lines(branch: Branch, width: int) -> list[str]:
    """Break a branch's words into lines of about `width` letters."""
    on_one_line = printable(" ".join(branch.phrases))
    if cell_len(on_one_line) <= width and "\n" not in on_one_line:
        return [on_one_line] if on_one_line else []
    lines: list[str] = []
    for phrase in branch.phrases:
        first, *others = wrap_names(phrase, width)
        if lines and not others and cell_len(f"{lines[-1]} {first}") <= width:
            lines[-1] += f" {first}"
        else:
            lines += [first, *others]
    if len(lines) > 3 and not branch.has_clauses:
        lines = min(lines, wrap_names(on_one_line, width), key=len)
    return lines if len(lines) <= _MOST_LINES else [*lines[: _MOST_LINES - 1], "…"]


def wrap_names(text: str, width: int) -> list[str]:
    """Wrap text, and break a name that is too long for a line at one of its joints."""
    words = (_broken(word, width) if len(word) > width else word for word in text.split(" "))
    text = " ".join(words)
    # "Or blank" is one idea, so the line breaks after the comma before it.
    or_blank = _("{values}, or blank", values="")
    if cell_len(text) > width and text.endswith(or_blank):
        text = f"{text.removesuffix(or_blank)}{or_blank[0]}\n{or_blank[1:].strip()}"
    # A number or a name must not be cut just anywhere, so the longest may stretch the line.
    unbroken = [len(word) for word in text.split() if word.isascii()]
    longest = min(max(unbroken, default=0), 2 * width)
    return wrap_text(text, max(width, longest), allow_for_capitals=False)


def _broken(word: str, width: int) -> str:
    lines = [""]
    for piece in JOINTS.split(word):
        if lines[-1] and len(lines[-1] + piece) > width:
            lines.append("")
        lines[-1] += piece
    return "\n".join(lines)


def _shortened(condition: Condition, column: Column) -> Condition:
    """Give a condition to word in place of one with many levels: the first few, and a count."""
    if not isinstance(condition, Levels):
        return condition
    levels = ordered_levels(condition, column)
    whole = predicate(condition, column)
    most_letters = _MOST_LETTERS_OF_LEVELS if len(levels) <= _FEW_LEVELS else _SHORT_LIST_LETTERS
    if cell_len(whole) <= most_letters:
        return condition
    short = condition
    # At least two levels are left out, since a count of one would save nothing.
    for n_kept in range(min(_FEW_LEVELS, len(levels)) - 2, 0, -1):
        short = _with_first(condition, levels, n_kept)
        if cell_len(predicate(short, column)) <= _MOST_LETTERS_OF_LEVELS:
            break
    return short if cell_len(predicate(short, column)) < cell_len(whole) else condition


def _with_first(condition: Levels, levels: Sequence[str], n_kept: int) -> Levels:
    others = _("{n} others", n=f"{len(levels) - n_kept:,}")
    return replace(condition, levels=frozenset([*levels[:n_kept], others]))
