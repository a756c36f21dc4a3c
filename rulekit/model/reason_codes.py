"""Reason codes are the lender's own names for the reasons that an adverse action notice states."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from rulekit._utils.values import fold
from rulekit.errors import RulekitError
from rulekit.model.schema import Schema

# What is wrong with a value. "any" stands for whatever has no code of its own.
When = Literal["any", "low", "high", "blank"]

_LONGEST_CODE = 40
_LONGEST_TEXT = 250  # a spreadsheet's lookups fail on longer texts


@dataclass(frozen=True, kw_only=True)
class ReasonCode:
    """The code of either one `column`, `when` its value is so, or of one `rule`.

    With no `text`, the reason is worded from the rule or its condition.
    """

    column: str = ""
    rule: str = ""
    when: When = "any"
    code: str
    text: str = ""

    @property
    def name(self) -> str:
        return self.column or self.rule

    @property
    def key(self) -> tuple[str, str, When]:
        """What the code is for. A book has at most one code for each key."""
        return self.column, self.rule, self.when


def check_wording(name: str, code: str, text: str) -> None:
    if not (0 < len(code) <= _LONGEST_CODE and code.isprintable() and code == code.strip()):
        raise RulekitError(
            f'The reason code of "{name}" must be one line of 1 to {_LONGEST_CODE} characters.'
        )
    if len(text) > _LONGEST_TEXT or not text.isprintable():
        raise RulekitError(
            f'The text of the reason code "{code}" must be one line of at most {_LONGEST_TEXT} '
            "characters."
        )


def check_reason_codes(codes: Iterable[ReasonCode], schema: Schema) -> None:
    """A code may be for a column or a rule that the book lacks, since edits come and go."""
    categories = {column.name for column in schema.all_columns if column.kind == "category"}
    keys = set()
    code_by_folded: dict[str, str] = {}
    for each in codes:
        if schema.target.bad is None:
            raise RulekitError("Reason codes explain decisions. Name the bad label with `bad=`.")
        if bool(each.column) == bool(each.rule):
            raise RulekitError(f'The reason code "{each.code}" needs either a column or a rule.')
        check_wording(each.name, each.code, each.text)
        if each.rule and each.when != "any":
            raise RulekitError(f'{each.rule} is a rule, so it has no code for "{each.when}".')
        if each.column in categories and each.when in ("low", "high"):
            raise RulekitError(f'"{each.column}" is no number, so it cannot be too {each.when}.')
        if each.key in keys:
            raise RulekitError(f'"{each.name}" has two reason codes for "{each.when}".')
        keys.add(each.key)
        if (other := code_by_folded.setdefault(fold(each.code), each.code)) != each.code:
            raise RulekitError(
                f'The reason codes "{other}" and "{each.code}" differ only in letter case.'
            )
