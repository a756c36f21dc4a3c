"""How a book is spelt in cells. The writer, its formulas and the reader all follow this."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from rulekit._utils.language import _
from rulekit._utils.values import printable, spell
from rulekit.conditions import Condition, Interval, Levels
from rulekit.model.kinds import kind_of
from rulekit.model.kinds.points import scale_of
from rulekit.rules import Band, Rule, RuleBook
from rulekit.schema import Column
from rulekit.text.wording import decision_word, ordered_levels

Words = Mapping[str, Mapping[str, str]]
CellValue = str | float | None

ESCAPES = {"{": "{brace}", ";": "{semicolon}", " ": "{space}"}
SYMBOLS = {
    "<=": "at_most",
    "≤": "at_most",
    "<": "under",
    ">=": "at_least",
    "≥": "at_least",
    ">": "over",
}
# Whether a test of numbers fails below, at and above its value.
FAILS = {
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
COMPARISONS = ("at_most", "under", "at_least", "over", "equal")
LEVEL_TESTS = ("one_of", "none_of", "equal", "any", "blank", "not_blank")
BLANKS: dict[str, bool | None] = {"match": True, "no_match": False, "refer": None}
BASE_ID = "BASE"


def vocabulary(book: RuleBook) -> Words:
    """The words of a new workbook. It stores them, so it reads back whatever its language."""
    answers = {spell(each): spell(each) for each in book.schema.target.outcomes}
    if book.has_decisions:
        answers = {each: decision_word(each) for each in ("approve", "refer", "decline")}
    edit = {
        "id": _("Rule"),
        "type": _("Type"),
        "priority": _("Priority"),
        "answer": _("Decision") if book.has_decisions else _("Outcome"),
        "points": _("Points"),
        "field": _("Field"),
        "test": _("Test"),
        "value": _("Value"),
        "codes": _("Or codes"),
        "blank": _("If blank"),
        "reason": _("Reason"),
        "comment": _("Comment"),
    }
    if not kind_of(book).has_score:
        del edit["points"]
    types = {"override": _("override"), "rule": _("rule")}
    return {
        "sheet": {
            "edit": _("Edit"),
            "fields": _("Fields"),
            "signoff": _("Sign-off"),
            "rules": _("Rules"),
        },
        "edit": edit,
        "fields": {
            "name": _("Field"),
            "label": _("Shown as"),
            "kind": _("Kind"),
            "known": _("Levels, or special codes"),
            "pooled": _("Takes new levels"),
            "unseen": _("Codes that refer"),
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
        "type": types | ({"band": _("band"), "base": _("base")} if kind_of(book).has_score else {}),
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


@dataclass(frozen=True)
class Line:
    """A row of the Edit sheet. `type`, `answer`, `test` and `blank` are keys of the vocabulary."""

    id: str
    type: str = ""
    priority: int | None = None
    answer: str = ""
    points: int | None = None
    field: str = ""
    test: str = ""
    value: CellValue = None
    codes: str = ""
    blank: str = ""
    reason: str = ""
    comment: str = ""


def squeeze(text: str) -> str:
    """As Excel's TRIM does."""
    return re.sub(" +", " ", printable(text)).strip(" ")


def escape(level: str) -> str:
    """A level as one item of a list."""
    level = printable(level).replace("{", ESCAPES["{"]).replace(";", ESCAPES[";"])
    return level if level == squeeze(level) else level.replace(" ", ESCAPES[" "])


def unescape(item: str) -> str:
    for character, spelt in reversed(ESCAPES.items()):
        item = item.replace(spelt, character)
    return item


def join(items: Iterable[object]) -> str:
    return "; ".join(escape(spell(each)) for each in items)


def split(text: str) -> list[str]:
    return [item for each in squeeze(text).split(";") if (item := each.strip(" "))]


def fields_of(book: RuleBook) -> list[Column]:
    """Those in use first, each with every level that a rule names."""
    conditions = [each for rule in book.all_rules for each in rule.conditions]
    found = []
    for column in (*book.schema.columns, *book.schema.spare):
        own = [c for c in conditions if c.column == column.name and isinstance(c, Levels)]
        named = [level for each in own for level in ordered_levels(each, column)]
        found.append(replace(column, levels=tuple(dict.fromkeys([*column.levels, *named]))))
    used = book.used_columns
    return sorted(found, key=lambda column: column.name not in used)


def lines_of(book: RuleBook) -> list[Line]:
    lines = []
    for kind, rules in (("override", book.overrides), ("rule", book.rules), ("band", book.bands)):
        if kind == "rule" and kind_of(book).has_score:
            lines.append(Line(BASE_ID, "base", points=scale_of(book).base))
        for place, rule in enumerate(rules, start=1):
            lines.append(_heading(book, rule, kind, 10 * place))
            for condition in rule.conditions:
                lines += _condition_lines(rule.id, condition, book.schema[condition.column])
    return lines


def _heading(book: RuleBook, rule: Rule, kind: str, priority: int) -> Line:
    is_band = isinstance(rule, Band)
    return Line(
        rule.id,
        kind,
        None if is_band else priority,
        (rule.decision or "") if book.has_decisions else spell(rule.outcome),
        rule.from_score if isinstance(rule, Band) else rule.points,
        reason=rule.reason,
        comment=rule.comment,
    )


def _condition_lines(rule: str, condition: Condition, column: Column) -> Iterator[Line]:
    blank = next(key for key, value in BLANKS.items() if value is condition.blank)
    line = Line(rule, field=column.name, blank=blank)
    if isinstance(condition, Levels):
        is_none, is_all = (
            not (condition.levels or condition.complement),
            condition.complement and not condition.levels,
        )
    else:
        is_none = not (condition.has_numbers or condition.codes)
        is_all = condition.has_all_numbers and condition.codes == set(column.special)
        line = replace(line, codes=join(sorted(condition.codes)))
    if is_none:
        yield Line(rule, field=column.name, test="blank")
        if not condition.blank:
            yield replace(line, test="any")
    elif is_all and condition.blank is False:
        yield Line(rule, field=column.name, test="not_blank")
    elif isinstance(condition, Interval):
        yield from (replace(line, test=test, value=value) for test, value in _ends(condition))
    elif is_all:
        yield replace(line, test="any")
    else:
        test = "none_of" if condition.complement else "one_of"
        yield replace(line, test=test, value=join(ordered_levels(condition, column)))


def _ends(interval: Interval) -> list[tuple[str, float | None]]:
    if not interval.has_numbers:
        return [("code", None)]
    if interval.low == interval.high:
        return [("equal", interval.low)]
    ends = [
        ("at_least" if interval.low_closed else "over", interval.low),
        ("at_most" if interval.high_closed else "under", interval.high),
    ]
    return [(test, value) for test, value in ends if math.isfinite(value)] or [("any", None)]


def interval_of(
    column: Column, test: str, value: float, codes: frozenset[float], blank: bool | None
) -> Interval:
    below, at, above = (each == "0" for each in FAILS[test])
    if test not in COMPARISONS:
        low, high = (-math.inf, math.inf) if at else (math.inf, -math.inf)
    else:
        low, high = -math.inf if below else value, math.inf if above else value
    codes = {"blank": frozenset(), "not_blank": frozenset(column.special)}.get(test, codes)
    return Interval(column.name, low, high, at, at, codes, blank)
