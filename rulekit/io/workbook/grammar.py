"""How a book is spelt in cells. The writer, its formulas and the reader all follow this.

The code knows each column, type and test by a fixed *key*, such as "at_most". A sheet shows the
key's *word* in the book's language, such as "at most". A *field* is a column of the applicants'
data, and an *answer* is a rule's decision, or its outcome in a book that has no decisions.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from rulekit._utils.language import _
from rulekit._utils.near_matches import NON_LEVEL_KEYS, near_key
from rulekit._utils.values import printable, spell
from rulekit.book.kinds import kind_of
from rulekit.model.conditions import Levels
from rulekit.model.schema import Column
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.wording import decision_word, ordered_levels

# The vocabulary, as in words["test"]["at_most"].
Words = Mapping[str, Mapping[str, str]]

# A line of the Edit sheet is a rule's heading if it fills any of the first group of columns, and
# a condition if it fills any of the second. It may be both.
HEADING_COLUMNS = ("type", "priority", "answer", "points")
CONDITION_COLUMNS = ("side", "field", "test", "value", "codes", "blank")

# Each test of a number has three digits, for a number below, at and above the test's value. A
# digit is 1 if the test fails there.
FAILURE_PATTERNS = {
    "at_most": "001",
    "under": "011",
    "at_least": "100",
    "over": "110",
    "equal": "101",
    "code": "111",
    "any": "000",
    "blank": "111",
    "not_blank": "000",
}
NUMBER_TESTS = tuple(FAILURE_PATTERNS)
LEVEL_TESTS = ("one_of", "none_of", "equal", "any", "blank", "not_blank")
COMPARISONS = ("at_most", "under", "at_least", "over", "equal")
TESTS_WITH_VALUE = (*COMPARISONS, "one_of", "none_of")
# These may be typed in place of a test's word.
SYMBOLS = {
    "<=": "at_most",
    "≤": "at_most",
    "<": "under",
    ">=": "at_least",
    "≥": "at_least",
    ">": "over",
}
# What each choice under "If blank" makes of a condition on a blank: true, false or unknown.
BLANKS: dict[str, bool | None] = {"match": True, "no_match": False, "refer": None}
_MOST_LISTED_CHARACTERS = 1_400  # of a field's levels, which fill the tallest row
ESCAPES = {"{": "{brace}", ";": "{semicolon}", " ": "{space}"}


def vocabulary(book: RuleBook) -> Words:
    """Give the words for a new workbook. It stores them, so it reads back whatever its language."""
    if book.has_decisions:
        answers = {key: decision_word(key) for key in ("approve", "refer", "decline")}
    else:
        answers = {spell(outcome): spell(outcome) for outcome in book.schema.target.outcomes}
    edit = {
        "id": _("Rule"),
        "type": _("Type"),
        "priority": _("Priority"),
        "answer": _("Decision") if book.has_decisions else _("Outcome"),
        "points": _("Points"),
        "side": _("Or group"),
        "field": _("Field"),
        "test": _("Test"),
        "value": _("Value"),
        "codes": _("Or codes"),
        "blank": _("If blank"),
        "reason": _("Reason"),
        "comment": _("Comment"),
    }
    line_types = {"override": _("policy rule"), "rule": _("rule")}
    if kind_of(book).has_score:
        line_types |= {"band": _("band"), "base": _("base")}
    else:
        del edit["points"]
    return {
        "sheet": {
            "edit": _("Edit"),
            "fields": _("Fields"),
            "signoff": _("Sign-off"),
            "rules": _("Rules"),
            "matrix": _("Matrix"),
        },
        "edit": edit,
        "term": {"unnamed": _("(new term)")},
        # The Fields sheet has these tables, one under another. Each ends at the next one's title.
        "table": {"cuts": _("Shared cuts"), "codes": _("Reason codes"), "fields": _("Fields")},
        "cuts": {"number": _("Cut"), "field": _("Field"), "value": _("Value")},
        "codes": {
            "code": _("Code"),
            "column": _("Field"),
            "when": _("When"),
            "text": _("Text"),
            "rule": _("Or rule"),
        },
        "when": {"any": _("any"), "low": _("low"), "high": _("high"), "blank": _("blank")},
        "fields": {
            "name": _("Field"),
            "label": _("Shown as"),
            "kind": _("Kind"),
            "known": _("Levels, or special codes"),
            "pooled": _("Takes new levels"),
            "unseen": _("Codes that refer"),
            "low": _("Lowest accepted"),
            "high": _("Highest accepted"),
        },
        "signoff": {
            "version": _("Version"),
            "purpose": _("Purpose"),
            "prepared_by": _("Prepared by"),
            "reviewed_by": _("Reviewed by"),
            "approved_by": _("Approved by"),
            "approved_on": _("Date of approval"),
            "comments": _("Comments"),
        },
        "type": line_types,
        "answer": answers,
        "test": {
            "at_most": _("at most"),
            "under": _("under"),
            "at_least": _("at least"),
            "over": _("over"),
            "equal": _("equal to"),
            "one_of": _("one of"),
            "none_of": _("none of"),
            "blank": _("is blank"),
            "not_blank": _("is not blank"),
            "any": _("any value"),
            "code": _("codes only"),
        },
        "blank": {"match": _("match"), "no_match": _("no match"), "refer": _("refer")},
        "kind": {"number": _("number"), "category": _("category")},
        "pooled": {"yes": _("yes"), "no": _("no")},
    }


def trim(text: str) -> str:
    """Drop outer spaces and shorten each run of spaces to one, as Excel's TRIM does."""
    return re.sub(" +", " ", printable(text)).strip(" ")


def escape(level: str) -> str:
    """Spell a level as one item of a list. Spaces are escaped only if trimming would change it."""
    level = printable(level).replace("{", ESCAPES["{"]).replace(";", ESCAPES[";"])
    return level if level == trim(level) else level.replace(" ", ESCAPES[" "])


def unescape(item: str) -> str:
    for character, escaped in reversed(ESCAPES.items()):
        item = item.replace(escaped, character)
    return item


def join_items(items: Iterable[object]) -> str:
    """Spell levels or codes as a list in one cell."""
    return "; ".join(escape(spell(item)) for item in items)


def known_items(column: Column) -> str:
    """Spell a category's levels, or a number's special codes and words."""
    return join_items(column.levels or map(column.as_given, column.special))


def split_items(text: str) -> list[str]:
    """Split a cell's list into its items, which are still escaped."""
    items = [item.strip(" ") for item in trim(text).split(";")]
    return [item for item in items if item]


def fields_of(book: RuleBook) -> list[Column]:
    """Give the columns that rules may use, with those in use first.

    Each has its own levels, followed by the rare ones that the Fields sheet lists, and any others
    that a rule names.
    """
    conditions = [condition for rule in book.all_rules for condition in rule.all_conditions]
    fields = []
    for column in (*book.schema.columns, *book.schema.spare):
        listed = _listed_rare_levels(column)
        levels = [*column.levels, *listed]
        for condition in conditions:
            if condition.column == column.name and isinstance(condition, Levels):
                levels += ordered_levels(condition, column)
        unlisted = tuple(level for level in column.rare_levels if level not in listed)
        fields.append(replace(column, levels=tuple(dict.fromkeys(levels)), rare_levels=unlisted))
    used = book.columns_in_use
    return sorted(fields, key=lambda column: column.name not in used)


def _listed_rare_levels(column: Column) -> dict[str, None]:
    """List them all if a cell can show them, and otherwise only those that look like a blank."""
    if sum(len(level) + 2 for level in column.known_levels) <= _MOST_LISTED_CHARACTERS:
        return dict.fromkeys(column.rare_levels)
    return dict.fromkeys(level for level in column.rare_levels if near_key(level) in NON_LEVEL_KEYS)
