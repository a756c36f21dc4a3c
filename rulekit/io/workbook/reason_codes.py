"""Read the table of reason codes on the Fields sheet."""

from collections.abc import Collection
from typing import cast

from rulekit.errors import RulekitError
from rulekit.io.workbook.cells import Cell, Mistakes, Row
from rulekit.io.workbook.grammar import Words, keys_by_word, trim
from rulekit.model.reason_codes import ReasonCode, When, check_reason_codes
from rulekit.model.schema import Schema
from rulekit.scoring.rule_book import RuleBook


def read_reason_codes(
    rows: list[Row],
    original: RuleBook,
    schema: Schema,
    rule_ids: Collection[str],
    words: Words,
    mistakes: Mistakes,
) -> tuple[ReasonCode, ...]:
    """Give the codes in their old order, and then the new ones, so that sorting is no edit."""
    old_codes = {code.key: code for code in original.reason_codes}
    # A code may be for a column or a rule that the book has lost, but a new one may not.
    columns = [column.name for column in (*schema.columns, *schema.spare)]
    columns += [code.column for code in original.reason_codes if code.column]
    rules = [*rule_ids, *(code.rule for code in original.reason_codes if code.rule)]
    codes: list[ReasonCode] = []
    for row in rows:
        n_mistakes = len(mistakes.messages)
        when = "any"
        if row["when"].text:
            when = mistakes.read_choice(row["when"], keys_by_word(words, "when"), "choice") or when
        code = ReasonCode(
            column=_read_name(row["column"], columns, "field", mistakes),
            rule=_read_name(row["rule"], rules, "rule", mistakes),
            when=cast(When, when),
            code=row["code"].text,
            text=row["text"].text,
        )
        old = old_codes.get(code.key)
        if old and (trim(old.code), trim(old.text)) == (code.code, code.text):
            code = old
        if len(mistakes.messages) > n_mistakes:
            continue
        try:
            check_reason_codes((*codes, code), schema)
        except RulekitError as error:
            mistakes.add(row["code"], str(error))
        else:
            codes.append(code)
    places = {key: place for place, key in enumerate(old_codes)}
    return tuple(sorted(codes, key=lambda code: places.get(code.key, len(places))))


def _read_name(cell: Cell, names: list[str], noun: str, mistakes: Mistakes) -> str:
    """Give the name that a cell spells, or "" if it is empty or a mistake."""
    if not cell.text:
        return ""
    return mistakes.read_choice(cell, {name: name for name in names}, noun) or ""
