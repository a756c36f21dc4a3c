"""This module puts conditions, values and formulas into words, for every output."""

import itertools
import math
import re
from collections.abc import Iterable
from dataclasses import replace

from rulekit._utils.arithmetic import Formula
from rulekit._utils.formatting import listed, number
from rulekit._utils.language import _
from rulekit._utils.values import sorted_levels, spell
from rulekit.model.conditions import Condition, Interval, Levels, accepted_numbers
from rulekit.model.profiles import Profile
from rulekit.model.schema import Column, Label, Schema, Target

# A level that could be mistaken for the words around it is put in quotes.
_MISTAKABLE = re.compile(r"[,;<>\"]|^\s|\s$|\s.*\s|^(blank$|not |none of |any |from )", re.I)
_CURRENCY_SYMBOLS = ("$", "£", "€", "¥")
_MIN_LEVELS_FOR_RANGE = 4  # fewer neighbouring levels are listed one by one

KEYWORDS = ("AND", "OR", "NOT", "IN", "IS", "NULL", "BETWEEN", "TRUE", "FALSE")
PLAIN_NAME = re.compile(r"[^\W\d]\w*(?:\.\w+)*")

_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, None: 3}


def counted(count: float, noun: str) -> str:
    """Word a count with its noun, as in "1 loan" or "2,500 loans"."""
    templates = {
        "loan": (_("{n} loan"), _("{n} loans")),
        "row": (_("{n} row"), _("{n} rows")),
        "rule": (_("{n} rule"), _("{n} rules")),
        "policy rule": (_("{n} policy rule"), _("{n} policy rules")),
        "column": (_("{n} column"), _("{n} columns")),
        "condition": (_("{n} condition"), _("{n} conditions")),
        "change": (_("{n} change"), _("{n} changes")),
        "applicant": (_("{n} applicant"), _("{n} applicants")),
        "alert": (_("{n} alert"), _("{n} alerts")),
    }
    singular, plural = templates.get(noun, (f"{{n}} {noun}", f"{{n}} {noun}s"))
    template = singular if count == 1 else plural
    return template.format(n=f"{count:,.0f}")


def decision_word(decision: str) -> str:
    return {"approve": _("Approve"), "refer": _("Refer"), "decline": _("Decline")}[decision]


def outcome_words(outcome: Label, target: Target) -> str:
    """Word an outcome. A code such as 1 says nothing by itself, so it is shown as "bad (1)"."""
    if target.bad is None or (isinstance(outcome, str) and isinstance(target.bad, str)):
        return str(outcome)
    meaning = _("bad") if outcome == target.bad else _("good")
    return f"{meaning} ({outcome})"


def describe(condition: Condition, column: Column) -> str:
    """Word a condition, as in "Income is at most 100, or blank"."""
    if comparison := _comparison_words(condition, column):
        return comparison
    return _("{column} is {values}", column=column.title, values=predicate(condition, column))


def describe_all(conditions: Iterable[Condition], schema: Schema) -> list[str]:
    return [describe(condition, schema[condition.column]) for condition in conditions]


def joined(conditions: Iterable[str]) -> str:
    """Join worded conditions with "and". Brackets show which one an "or blank" belongs to."""
    parts = list(conditions)
    return parts[0] if len(parts) == 1 else _(" and ").join(map(bracketed, parts))


def bracketed(words: str) -> str:
    or_blank = _("{values}, or blank", values="")
    blank_or = _("blank, or {values}", values="")
    return f"({words})" if words.endswith(or_blank) or blank_or in words else words


def predicate(condition: Condition, column: Column) -> str:
    """Word the part of a condition that follows "<column> is"."""
    if matches_every_value(condition, column):
        return _("anything") if condition.blank else _("not blank")
    if isinstance(condition, Interval):
        values = _interval_words(condition, column)
    else:
        values = _levels_words(condition, column)
    if not condition.blank:
        return values or _("impossible")
    if isinstance(condition, Levels) and condition.complement:
        # "Not A, or blank" would read as if blanks were excluded too.
        return _("blank, or {values}", values=values)
    return _("{values}, or blank", values=values) if values else _equal_to(_("blank"))


def level(spelling: str, column: Column) -> str:
    """Word a level, by its label if it has one."""
    words = dict(column.value_labels).get(spelling, spelling)
    return f'"{words}"' if _MISTAKABLE.search(words) else words


def special_code(code: float, column: Column) -> str:
    """Word a special code, as in "code 999" or, with a label, "not asked (code 999)"."""
    return _codes_words([code], [], column)


def quantity(value: float, column: Column) -> str:
    """Word a number with its column's unit, as in "-$500", "12%" or "36 months"."""
    if column.unit in _CURRENCY_SYMBOLS:
        sign = "-" if value < 0 else ""
        return f"{sign}{column.unit}{number(abs(value))}"
    if column.unit in ("", "%"):
        return f"{number(value)}{column.unit}"
    return f"{number(value)} {column.unit}"


def accepted_words(column: Column) -> str:
    """Word the accepted range, as in "0 to 2,000". It is empty if there is no limit."""
    numbers = accepted_numbers(column)
    if len(numbers.limits) == 2:
        low, high = quantity(numbers.low, column), quantity(numbers.high, column)
        return _("{low} to {high}", low=low, high=high)
    return "" if numbers.has_all_numbers else _range_words(numbers, column)


def bin_names(profile: Profile, column: Column) -> list[str]:
    """Name each bin of a column's profile, in the profile's order."""
    strange = _("unreadable or out of range") if column.kind == "number" else _("new or unreadable")
    names = [_("blank"), _("any other") if column.has_other else strange]
    names += [level(spelling, column) for spelling in profile.levels]
    names += [special_code(code, column) for code in profile.codes]
    if profile.edges is not None:
        without_codes = replace(column, special=())
        for low, high in itertools.pairwise([-math.inf, *profile.edges, math.inf]):
            names.append(predicate(Interval(column.name, low, high), without_codes))
    return names


def ordered_levels(condition: Levels, column: Column) -> list[str]:
    """List a condition's levels in the column's order, with any that the column lacks last."""
    known = [spelling for spelling in column.levels if spelling in condition.levels]
    return [*known, *sorted_levels(condition.levels.difference(known))]


def _comparison_words(condition: Condition, column: Column) -> str:
    """Word `Debt > 10 * Income` as it was written, though it is held as a difference over zero.

    The text is empty for any other condition.
    """
    formula = column.formula
    if not (formula and formula.operator == "-" and is_unnamed(column)) or column.label:
        return ""
    if not isinstance(condition, Interval) or condition.blank or not condition.has_numbers:
        return ""
    if set(condition.limits.values()) != {0} or not all(side.parts for side in formula.operands):
        return ""
    left, right = (side.column or formula_text(side, times="×") for side in formula.operands)
    is_equality = condition.low == condition.high
    values = _("equal to {n}", n=right) if is_equality else _limit_words(condition, right, right)
    return _("{column} is {values}", column=left, values=values)


def _equal_to(values: str) -> str:
    """Add the verb that Chinese needs before a value. English has it in "<column> is" already."""
    return _("{values}", values=values)


def matches_every_value(condition: Condition, column: Column) -> bool:
    """Say whether a condition can only be about blanks, because every known value matches it."""
    if isinstance(condition, Interval):
        return condition.has_all_numbers and not _excluded_codes(condition, column)
    if condition.complement:
        return not condition.levels
    names_every_level = len(column.levels) > 1 and condition.levels == set(column.levels)
    return names_every_level and not column.has_other


def _excluded_codes(interval: Interval, column: Column) -> list[float]:
    """List the special codes that do not match, though a reader would take them to be in range."""
    return [
        code
        for code in column.special
        if code not in interval.codes and interval.low <= code <= interval.high
    ]


def _interval_words(interval: Interval, column: Column) -> str:
    """Word the numbers and the special codes that match. The text is empty if none do.

    The codes are said together, as in "at most 0, or code -9 or -7 (not -8)".
    """
    numbers = _range_words(interval, column)
    # Nobody takes a word to be in a range.
    excluded = [c for c in _excluded_codes(interval, column) if column.as_given(c) == c]
    codes = [code for code in column.special if code in interval.codes]
    if excluded and not any(column.as_given(code) == code for code in codes):
        numbers += _(" (not code {codes})", codes=_code_list(excluded))
        excluded = []
    words = _equal_to(_codes_words(codes, excluded, column)) if codes else ""
    return _(", or ").join(filter(None, [numbers, words]))


def _codes_words(codes: list[float], excluded: list[float], column: Column) -> str:
    """Word the codes that match: first words, then those with labels, and then the bare ones."""
    labels = dict(column.value_labels)
    parts = [level(word, column) for word in map(column.as_given, codes) if isinstance(word, str)]
    numeric = [code for code in codes if column.as_given(code) == code]
    bare = [code for code in numeric if not labels.get(spell(code))]
    if labelled := [code for code in numeric if code not in bare]:
        words = _("code {code}", code=_code_list(labelled))
        if excluded and not bare:
            words += _(", not {codes}", codes=_code_list(excluded))
        parts += [labels[spell(code)] for code in labelled]
        parts[-1] += f" ({words})"
    if bare:
        but_not = _(" (not {codes})", codes=_code_list(excluded)) if excluded else ""
        parts.append(_("code {code}", code=_code_list(bare)) + but_not)
    return listed(parts, "or")


def _code_list(codes: list[float]) -> str:
    return listed(list(map(number, codes)), "or")


def _range_words(interval: Interval, column: Column) -> str:
    if interval.has_all_numbers:
        return _("any number")
    low, high = quantity(interval.low, column), quantity(interval.high, column)
    return _equal_to(low) if interval.low == interval.high else _limit_words(interval, low, high)


def _limit_words(interval: Interval, low: str, high: str) -> str:
    limits = []
    if math.isfinite(interval.low):
        limits.append(_("at least {n}", n=low) if interval.low_closed else _("over {n}", n=low))
    if math.isfinite(interval.high):
        limits.append(_("at most {n}", n=high) if interval.high_closed else _("under {n}", n=high))
    return joined(limits)


def _levels_words(condition: Levels, column: Column) -> str:
    """Word the levels that match. The text is empty if none do."""
    levels = ordered_levels(condition, column)
    words = [level(spelling, column) for spelling in levels]
    if not words:
        return ""
    if condition.complement:
        template = _("not {levels}") if len(words) == 1 else _("none of {levels}")
        return template.format(levels=_(", ").join(words))
    run = tuple(spelling for spelling in levels if spelling not in column.outside_order)
    if not _is_range(run, column):
        return _equal_to(listed(words, "or"))
    span = _("from {first} to {last}", first=level(run[0], column), last=level(run[-1], column))
    outside = [level(spelling, column) for spelling in levels if spelling not in run]
    return _(", or ").join([span, _equal_to(listed(outside, "or"))]) if outside else span


def _is_range(levels: tuple[str, ...], column: Column) -> bool:
    """Say whether levels are neighbours in the column's order, and too many to list."""
    ranked = column.ranked_levels
    if len(levels) < _MIN_LEVELS_FOR_RANGE or levels[0] not in ranked:
        return False
    start = ranked.index(levels[0])
    return levels == ranked[start : start + len(levels)]


def formula_text(formula: Formula, times: str = "*") -> str:
    """Write a formula with only the brackets that keep the order of its operations."""
    if formula.column is not None:
        return name_text(formula.column)
    if formula.operator is None:
        return spell(formula.number)
    left, right = formula.operands
    left_text, right_text = formula_text(left, times), formula_text(right, times)
    if _PRECEDENCE[left.operator] < _PRECEDENCE[formula.operator]:
        left_text = f"({left_text})"
    if _PRECEDENCE[right.operator] <= _PRECEDENCE[formula.operator]:
        right_text = f"({right_text})"
    return f"{left_text} {times if formula.operator == '*' else formula.operator} {right_text}"


def name_text(name: str) -> str:
    if PLAIN_NAME.fullmatch(name) and name.upper() not in KEYWORDS:
        return name
    return '"' + name.replace('"', '""') + '"'


def is_unnamed(column: Column) -> bool:
    """Tell whether a column came from arithmetic in a condition, and is called by its formula."""
    formula = column.formula
    return formula is not None and column.name.strip("()") == formula_text(formula).strip("()")
