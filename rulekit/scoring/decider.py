"""One applicant is decided here, from the plain data that `plain_plan.py` makes of a plan.

`RuleBook.decide` runs this module, and `export.to_python` copies its source beside a book's data.
So it imports only the standard library, and its comments are also for readers of that copy.
"""

import math
import operator
import re
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from numbers import Rational, Real
from typing import Any

Data = dict[str, Any]

_NUMERAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|-?inf|-?Infinity")
_LARGEST_EXACT = 2**53  # a float holds every whole number up to this one
_REMEMBERED_ANSWERS = 4096
_EVERY_CHECK = -1  # all of its bits are set
_LIMITS = {
    "above": operator.gt,
    "at_least": operator.ge,
    "below": operator.lt,
    "at_most": operator.le,
}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class RowError(ValueError):
    """The row is not a dict of single values, or lacks a column that the rules need."""


class Decider:
    """Decides one applicant at a time. Threads may share it.

    A *check* is a list of tests that must all pass, such as one rule's. Each check has a bit, and
    a *mask* is a whole number that holds some of these bits. Each column works out beforehand the
    mask of the checks that each of its values allows. An applicant passes the checks that all of
    their values allow, so deciding takes one look-up for each column, however many rules there are.
    """

    def __init__(self, book: Data) -> None:
        self._book = book
        self._n_checks = 0
        self._tests: dict[str, list[tuple[int, Data]]] = {name: [] for name in book["columns"]}
        self._steps = self._with_bits(book["steps"])
        scorecard = book.get("scorecard", {})
        self._point_rules = self._with_bits(scorecard.get("rules", []))
        self._unknown_rules = self._with_bits(scorecard.get("unknown", []))
        self._reason_groups = [
            (group["answers"], self._with_bits(group["reasons"])) for group in book["reason_groups"]
        ]
        self._numbers: list[_NumberColumn] = []
        self._derived: list[_NumberColumn] = []
        self._categories: list[_CategoryColumn] = []
        for name, column in book["columns"].items():
            if column["kind"] == "category":
                self._categories.append(_CategoryColumn(name, book, self._tests[name]))
            elif "formula" in column:
                self._derived.append(_NumberColumn(name, book, self._tests[name]))
            else:
                self._numbers.append(_NumberColumn(name, book, self._tests[name]))
        self._remembered_answer = lru_cache(_REMEMBERED_ANSWERS)(self._answer)

    def decide(self, row: Mapping[str, Any]) -> Data:
        if type(row) is not dict:
            row = _as_dict(row)
        passed = _EVERY_CHECK
        # The usual values are looked up in line, since a call would take as long as the rest.
        try:
            for column in self._numbers:
                value = row[column.name]
                if (type(value) is float and value == value) or (
                    type(value) is int and abs(value) <= _LARGEST_EXACT
                ):
                    passed &= column.masks[bisect_left(column.tops, value)]
                elif value is None or type(value) is float:
                    passed &= column.blank
                else:
                    passed &= column.mask_of(_read_number(column.name, value, column.words))
            for category in self._categories:
                value = row[category.name]
                if type(value) is str and value in category.masks:
                    passed &= category.masks[value]
                else:
                    passed &= category.mask_of(_read_text(category.name, value))
        except KeyError as error:
            raise RowError(
                f'The row has no key "{error.args[0]}", and the rules need it. For a blank, give '
                "the key with the value None."
            ) from None
        for column in self._derived:
            passed &= column.mask_of(_derive(column.name, self._book, row))
        return self._remembered_answer(passed).copy()

    def _with_bits(self, checks: Iterable[Data]) -> list[tuple[int, Data]]:
        """Give each check the next bit, and file its tests under their columns."""
        numbered = []
        for check in checks:
            bit = 1 << self._n_checks
            self._n_checks += 1
            numbered.append((bit, check))
            for test in check["if"]:
                self._tests[test["column"]].append((bit, test))
        return numbered

    def _answer(self, passed: int) -> Data:
        """The first step that passes answers, ahead of any scorecard, which keeps its score."""
        answers, default = self._book["answers"], self._book["default"]
        answer = self._scorecard_answer(passed) if "scorecard" in self._book else answers[default]
        if step := next(_passing(self._steps, passed), None):
            has_score = "score" in answer and step["then"] != default
            answer = answers[step["then"]] | ({"score": answer["score"]} if has_score else {})
        codes = iter(self._reason_codes(answer["rule"], passed))
        return dict(answer) | {name: next(codes, "") for name in self._book["code_outputs"]}

    def _scorecard_answer(self, passed: int) -> Data:
        """A rule that is unknown leaves no score. The reason lists the costliest rules."""
        answers: dict[str, Data] = self._book["answers"]
        if any(_passing(self._unknown_rules, passed)):
            return answers[self._book["default"]]
        scorecard = self._book["scorecard"]
        matched = list(_passing(self._point_rules, passed))
        score = scorecard["base"] + sum(rule["points"] for rule in matched)
        band = next(each for each in scorecard["bands"] if score >= each.get("from", -math.inf))
        most = scorecard["most_doublings"]
        doublings = max(-most, min((score - scorecard["score"]) / scorecard["double"], most))
        risk = 1 / (1 + scorecard["odds"] * 2.0**doublings)
        answer = answers[band["then"]] | {"risk": risk, "score": score}
        by_points = sorted(matched, key=lambda rule: rule["points"])
        if reasons := [rule["reason"] for rule in by_points if rule["points"] < 0]:
            answer["reason"] = "; ".join(reasons[: scorecard["most_reasons"]])
        return answer

    def _reason_codes(self, rule: str, passed: int) -> list[str]:
        """Take the codes from the first of the answer's groups in which any reason passes."""
        for answers, reasons in self._reason_groups:
            if rule in answers and (codes := [each["code"] for each in _passing(reasons, passed)]):
                return list(dict.fromkeys(codes))
        return []


class _NumberColumn:
    """`masks[i]` is for the numbers above `tops[i - 1]`, up to and including `tops[i]`."""

    def __init__(self, name: str, book: Data, tests: list[tuple[int, Data]]) -> None:
        self.name = name
        self.words: dict[str, float] = book["columns"][name].get("words", {})
        edges = {math.inf}
        for _, test in tests:
            limits = [limit for span in test.get("ranges", []) for limit in span.values()]
            for edge in (*limits, *test.get("except", []), *test.get("values", [])):
                edges |= {math.nextafter(edge, -math.inf), edge}
        self.tops = sorted(edges)
        self.masks = [
            _without(bit for bit, test in tests if not _number_passes(test, top))
            for top in self.tops
        ]
        self.blank = _without(bit for bit, test in tests if not test.get("blank"))
        self._text = _without(bit for bit, test in tests if not test.get("text"))

    def mask_of(self, number: float | None) -> int:
        if number is None:
            return self._text
        return self.blank if math.isnan(number) else self.masks[bisect_left(self.tops, number)]


class _CategoryColumn:
    """`masks` is for the texts that the book lists, of which the empty one is a blank."""

    def __init__(self, name: str, book: Data, tests: list[tuple[int, Data]]) -> None:
        self.name = name
        column, reading = book["columns"][name], book["reading"]
        self._other = _without(bit for bit, test in tests if "in" in test)
        blank = _without(bit for bit, test in tests if not test.get("blank"))
        listing = [(bit, {*t.get("in", ()), *t.get("not_in", ())}, "in" in t) for bit, t in tests]
        self.masks = {
            level: _without(bit for bit, levels, is_in in listing if (level in levels) != is_in)
            for level in set().union(*(levels for _, levels, _ in listing))
        }
        self._refused = self.masks.get(reading["refused_level"], self._other)
        self._refused_keys = frozenset(column.get("refused_keys", []))
        self._key_replacements = str.maketrans(reading["key_replacements"])
        self._is_closed = column.get("is_closed", False)
        for level in column.get("levels", []):
            self.masks.setdefault(level, self._other)
        self.masks |= dict.fromkeys(["", *column.get("blank_marks", [])], blank)
        spellings = column.get("spellings", {})
        self.masks |= {spelling: self.mask_of(level) for spelling, level in spellings.items()}

    def mask_of(self, text: str) -> int:
        """A new level is refused if the column is closed, or if it nearly matches a known one."""
        if text in self.masks:
            return self.masks[text]
        key = text.translate(self._key_replacements).lower().lstrip("0")
        return self._refused if self._is_closed or key in self._refused_keys else self._other


def _passing(checks: list[tuple[int, Data]], passed: int) -> Iterator[Data]:
    return (check for bit, check in checks if bit & passed)


def _without(bits: Iterable[int]) -> int:
    """Give the mask that allows every check but these."""
    return ~sum(set(bits))


def _number_passes(test: Data, number: float) -> bool:
    if number in test.get("values", []):
        return True
    return number not in test.get("except", []) and any(
        all(_LIMITS[word](number, limit) for word, limit in span.items())
        for span in test.get("ranges", [])
    )


def _as_dict(row: Any) -> Data:
    """Copy another kind of mapping, since one such as a defaultdict would make up absent keys."""
    if not hasattr(row, "keys"):
        raise RowError(f"A row is a dict of values by column, not a {type(row).__name__}.")
    return dict(row)


def _is_fraction(value: object) -> bool:
    """This is true of a float, of numpy's floats and of a Decimal."""
    return isinstance(value, float | Decimal | Real) and not isinstance(value, Rational)


def _read_text(name: str, value: Any) -> str:
    """Spell a value as a level, so that 1.0 is "1" and True is "True". A blank is empty."""
    if not isinstance(value, Hashable):
        raise RowError(f'"{name}" holds a {type(value).__name__}. Give a string or a number.')
    if value is None or type(value).__name__ == "NAType" or value != value:  # pandas' NA, or NaN
        return ""
    if _is_fraction(value):
        number = float(str(value))
        return str(int(number)) if number.is_integer() and abs(number) < 1e16 else repr(number)
    return str(value)


def _read_number(name: str, value: Any, words: Mapping[str, float]) -> float | None:
    """Give NaN for a blank, its code for one of the `words`, and None for other text."""
    if type(value).__name__ == "float32":
        return _widen_float32(value)
    if _is_fraction(value):
        return float(value)
    text = _read_text(name, value)
    if not text:
        return math.nan
    return float(text) if _NUMERAL.fullmatch(text) else words.get(text)


def _widen_float32(narrow: Any) -> float:
    """Read numpy's 4-byte 0.1 as 0.1: take 6 digits, or else 7, if they give the same value."""
    exact = float(narrow)
    if exact == 0 or not math.isfinite(exact):
        return exact
    for digits in (6, 7):
        places = digits - 1 - math.floor(math.log10(abs(exact)))
        multiplier, divisor = (10.0 ** max(0, min(power, 22)) for power in (places, -places))
        rounded: float = round(exact * multiplier / divisor) * divisor / multiplier
        if type(narrow)(rounded) == narrow:
            return rounded
    return exact


def _derive(name: str, book: Data, row: Mapping[str, Any]) -> float:
    """Calculate a derived column. A special code is no quantity, so it counts as a blank."""
    column, reading = book["columns"][name], book["reading"]
    values = {}
    for part_name in column["parts"]:
        part = book["columns"][part_name]
        number = _read_number(part_name, row[part_name], part.get("words", {}))
        if number is None or number in part.get("unseen_codes", []):
            return float(reading["unreadable_number"])
        if number in part.get("special", []):
            number = math.nan
        if number < part["accepted"][0] or number > part["accepted"][1]:
            return float(reading["unreadable_number"])
        values[part_name] = number
    scale: float = reading["rounding_scale"]
    return round(_calculate(column["formula"], values) * scale, 0) / scale


def _calculate(formula: Any, values: Mapping[str, float]) -> float:
    """A formula is a column's name, a number, or a list of a formula, an operator and a formula."""
    if isinstance(formula, str):
        return values[formula]
    if not isinstance(formula, list):
        return float(formula)
    left, symbol, right = _calculate(formula[0], values), formula[1], _calculate(formula[2], values)
    if symbol == "/" and right == 0:
        return math.nan
    return float(_ARITHMETIC[symbol](left, right))
