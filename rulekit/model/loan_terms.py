"""Loan terms are named constants that a rule gives with its decision: a limit, a rate, a grade."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import PlainValidator

from rulekit._utils.validation import from_percent
from rulekit._utils.values import fold
from rulekit.errors import RulekitError

TermValue = int | float | str
TermType = Literal["whole", "number", "text"]

LIMIT = "limit"  # the term that caps the amount lent

_MOST_TERMS = 20
_LONGEST_TEXT = 200
# A spreadsheet keeps 15 digits, so a longer number would not be the same in every form.
_MOST_DIGITS = 15
_LARGEST = 10**_MOST_DIGITS
_NAME = re.compile(r"[^\W\d_]\w{0,29}")
_TAKEN_NAME = re.compile(r"rule|decision|outcome|risk|score|points|note|reason(_.*)?|rulekit_.*")


class LoanTerms(Mapping[str, TermValue]):
    """One rule's terms by name. Like the rest of a rule, they are hashable and cannot change."""

    def __init__(self, values: object = None) -> None:
        if not isinstance(values, Mapping | None):
            raise RulekitError(f"A rule's terms are {{name: value}}, not {values!r}.")
        typed = {term_name(name): term_value(name, value) for name, value in (values or {}).items()}
        self._values = {name: value for name, value in typed.items() if value is not None}

    def __getitem__(self, name: str) -> TermValue:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return hash(frozenset(self._values.items()))

    def __repr__(self) -> str:
        return repr(self._values)


NO_TERMS = LoanTerms()
CheckedTerms = Annotated[Mapping[str, TermValue], PlainValidator(LoanTerms)]


def term_name(name: object) -> str:
    """Refuse a name that could not head a column in every form of the book."""
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise RulekitError(
            f'"{name}" cannot name a term. Use up to 30 letters, digits and underscores, and begin '
            "with a letter."
        )
    if _TAKEN_NAME.fullmatch(fold(name)):
        raise RulekitError(f'"{name}" cannot name a term, since the book has such an output.')
    return name


def term_value(name: str, value: Any) -> TermValue | None:
    """Give a term's value as a book holds it, or None for a blank. "8.9%" is the number 0.089."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Decimal):
        value = float(value)
    if isinstance(value, str):
        text = value.strip()
        share = from_percent(text)
        if isinstance(share, str):
            if len(text) > _LONGEST_TEXT or not text.isprintable():
                raise RulekitError(
                    f'The text of the term "{name}" must be one line of at most {_LONGEST_TEXT} '
                    "characters."
                )
            return text or None
        value = float(f"{share:.{_MOST_DIGITS}g}")
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise RulekitError(f'The term "{name}" is {value!r}. Give a number, or text such as "yes".')
    if abs(value) >= _LARGEST:
        raise RulekitError(f'The term "{name}" must be under {_LARGEST:.0e}.')
    rounded = float(f"{value:.{_MOST_DIGITS}g}")
    return int(rounded) if rounded.is_integer() else rounded


def term_types(terms_of_rules: Iterable[Mapping[str, TermValue]]) -> dict[str, TermType]:
    """Give each term's type, in the order of their names, and refuse terms that do not agree."""
    values_by_name: dict[str, list[TermValue]] = {}
    for terms in terms_of_rules:
        for name, value in terms.items():
            values_by_name.setdefault(name, []).append(value)
    if len(values_by_name) > _MOST_TERMS:
        raise RulekitError(f"A book has at most {_MOST_TERMS} terms.")
    name_by_folded: dict[str, str] = {}
    for name in values_by_name:
        if (other := name_by_folded.setdefault(fold(name), name)) != name:
            raise RulekitError(f'The terms "{other}" and "{name}" differ only in letter case.')
    return {name: _type_of(name, values_by_name[name]) for name in sorted(values_by_name)}


def is_limit(name: str) -> bool:
    return fold(name) == LIMIT


def limit_in(terms: Mapping[str, TermValue]) -> float | None:
    return next((float(value) for name, value in terms.items() if is_limit(name)), None)


def _type_of(name: str, values: list[TermValue]) -> TermType:
    texts = [value for value in values if isinstance(value, str)]
    numbers = [value for value in values if not isinstance(value, str)]
    if texts and numbers:
        raise RulekitError(
            f'The term "{name}" is the number {numbers[0]} in one rule, and the text "{texts[0]}" '
            "in another. Give it one type."
        )
    if is_limit(name) and (texts or min(numbers) < 0):
        wrong = f'the text "{texts[0]}"' if texts else min(numbers)
        raise RulekitError(f'The term "{name}" must be a number from 0 up, and not {wrong}.')
    if texts:
        return "text"
    return "whole" if all(isinstance(value, int) for value in numbers) else "number"
