"""Conditions and numbers in words. Every output takes its wording from here."""

import itertools
import math
import re
from collections.abc import Iterable
from dataclasses import replace

from rulekit._utils.formatting import listed, number
from rulekit._utils.language import _
from rulekit._utils.values import sorted_levels, spell
from rulekit.conditions import Condition, Interval, Levels
from rulekit.profiles import Profile
from rulekit.schema import Column, Label, Schema, Target

# A level that could be mistaken for the words around it is put in quotes.
_MISTAKABLE = re.compile(r"[,;<>\"]|^\s|\s$|\s.*\s|^(blank$|not |none of |any |from )", re.I)


def counted(count: float, noun: str) -> str:
    one, many = {
        "loan": (_("{n} loan"), _("{n} loans")),
        "row": (_("{n} row"), _("{n} rows")),
        "rule": (_("{n} rule"), _("{n} rules")),
        "override": (_("{n} override"), _("{n} overrides")),
        "column": (_("{n} column"), _("{n} columns")),
        "change": (_("{n} change"), _("{n} changes")),
        "applicant": (_("{n} applicant"), _("{n} applicants")),
        "alert": (_("{n} alert"), _("{n} alerts")),
    }.get(noun, (f"{{n}} {noun}", f"{{n}} {noun}s"))
    return (one if count == 1 else many).format(n=f"{count:,.0f}")


def decision_word(decision: str) -> str:
    return {"approve": _("Approve"), "refer": _("Refer"), "decline": _("Decline")}[decision]


def outcome_words(outcome: Label, target: Target) -> str:
    """A code such as 1 says nothing by itself, so it is named."""
    if target.bad is None or (isinstance(outcome, str) and isinstance(target.bad, str)):
        return str(outcome)
    return f"{_('bad') if outcome == target.bad else _('good')} ({outcome})"


def describe(condition: Condition, column: Column) -> str:
    """For example "Income is at most 100, or blank"."""
    return _("{column} is {values}", column=column.title, values=predicate(condition, column))


def describe_all(conditions: Iterable[Condition], schema: Schema) -> list[str]:
    return [describe(condition, schema[condition.column]) for condition in conditions]


def joined(conditions: Iterable[str]) -> str:
    """Brackets show that "or blank" belongs to one condition."""
    parts = list(conditions)
    ending, opening = _("{values}, or blank", values=""), _("blank, or {values}", values="")
    return _(" and ").join(
        f"({p})" if parts[1:] and (p.endswith(ending) or opening in p) else p for p in parts
    )


def predicate(condition: Condition, column: Column) -> str:
    """What follows "<column> is"."""
    if isinstance(condition, Interval):
        values, everything = _numbers(condition, column)
    else:
        values, everything = _levels(condition, column)
    if everything:
        return _("anything") if condition.blank else _("not blank")
    if condition.blank and isinstance(condition, Levels) and condition.complement:
        return _("blank, or {values}", values=values)  # last, it would read as shut out too
    if condition.blank:
        return _("{values}, or blank", values=values) if values else _equal_to(_("blank"))
    return values or _("impossible")


def level(spelling: str, column: Column) -> str:
    words = dict(column.value_labels).get(spelling, spelling)
    return f'"{words}"' if _MISTAKABLE.search(words) else words


def special_code(code: float, column: Column) -> str:
    label = dict(column.value_labels).get(spell(code))
    words = _("code {code}", code=number(code))
    return f"{label} ({words})" if label else words


def quantity(value: float, column: Column) -> str:
    if column.unit in ("$", "£", "€", "¥"):
        return f"{'-' * (value < 0)}{column.unit}{number(abs(value))}"
    return f"{number(value)}{' ' * (column.unit not in ('', '%'))}{column.unit}"


def bin_names(profile: Profile, column: Column) -> list[str]:
    """Name each bin of a column's profile, in the profile's order."""
    names = [_("blank"), _("any other") if column.pooled else _("new or unreadable")]
    names += [level(each, column) for each in profile.levels]
    names += [special_code(each, column) for each in profile.codes]
    if profile.edges is not None:
        without_codes = replace(column, special=())
        for low, high in itertools.pairwise([-math.inf, *profile.edges, math.inf]):
            names.append(predicate(Interval(column.name, low, high), without_codes))
    return names


def _equal_to(values: str) -> str:
    """English has its verb in "is" already, and Chinese needs one here."""
    return _("{values}", values=values)


def _numbers(interval: Interval, column: Column) -> tuple[str, bool]:
    low, high = (quantity(end, column) for end in (interval.low, interval.high))
    ends = []
    if math.isfinite(interval.low):
        ends.append(_("at least {n}", n=low) if interval.low_closed else _("over {n}", n=low))
    if math.isfinite(interval.high):
        ends.append(_("at most {n}", n=high) if interval.high_closed else _("under {n}", n=high))
    words = _equal_to(low) if interval.low == interval.high else joined(ends)
    if interval.has_all_numbers:
        words = _("any number")
    # A reader would take a code that lies in the range for one of its numbers.
    shut_out = [
        number(code)
        for code in column.special
        if code not in interval.codes and interval.low <= code <= interval.high
    ]
    if shut_out:
        words += _(" (not code {codes})", codes=listed(shut_out, "or"))
    codes = listed([special_code(c, column) for c in column.special if c in interval.codes], "or")
    return _(", or ").join(
        filter(None, [words, codes and _equal_to(codes)])
    ), interval.has_all_numbers and not shut_out


def ordered_levels(condition: Levels, column: Column) -> list[str]:
    """The levels that a condition lists, in the column's order."""
    known = [each for each in column.levels if each in condition.levels]
    return [*known, *sorted_levels(condition.levels.difference(known))]


def _levels(condition: Levels, column: Column) -> tuple[str, bool]:
    named = ordered_levels(condition, column)
    words = [level(each, column) for each in named]
    if condition.complement:
        form = _("not {levels}") if len(words) == 1 else _("none of {levels}")
        return form.format(levels=_(", ").join(words)), not words
    if not column.pooled and len(named) > 1 and tuple(named) == column.levels:
        return "", True
    if column.ordered and len(named) > 3 and named[0] in column.levels:
        start = column.levels.index(named[0])
        if tuple(named) == column.levels[start : start + len(named)]:
            return _("from {first} to {last}", first=words[0], last=words[-1]), False
    return _equal_to(listed(words, "or")) if words else "", False
