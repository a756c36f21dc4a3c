"""Matches the reason codes that a user gives by name to a book's columns and rules."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from rulekit._utils.language import use_language
from rulekit._utils.values import fold
from rulekit.errors import RulekitError, suggestion, warn
from rulekit.model.reason_codes import ReasonCode
from rulekit.scoring.code_uses import code_cautions
from rulekit.scoring.rule_book import RuleBook, require_book
from rulekit.settings import FAULTS, Reasons, WrittenRule


def set_reasons(book: RuleBook, reasons: Any) -> RuleBook:
    """Give the same book with reason codes, such as {"Income": {"code": "A12", "text": "..."}}.

    A key is a column's name, a rule's id or "DEFAULT". A column may have codes for "low", "high"
    and "blank" values, as in {"Income": {"low": {"code": "A12"}, "blank": {"code": "A02"}}}.
    `reasons` may also be a table of them, or the path of a .csv, a sheet or a .toml. What is not
    named keeps its codes, and a name that is given {} loses them.
    """
    require_book(book)
    book = with_reasons(book, reasons)
    with use_language(book.lang):
        for caution in code_cautions(book):
            warn(caution)
    settings = {**book.provenance.settings, "reasons": _as_setting(book.reason_codes)}
    if not book.reason_codes:
        del settings["reasons"]
    provenance = replace(book.provenance, settings=settings).after_setting("reason codes")
    return replace(book, provenance=provenance)


def with_reasons(
    book: RuleBook,
    reasons: Reasons,
    policy: Iterable[WrittenRule] = (),
    columns: Iterable[object] = (),
) -> RuleBook:
    """Add these codes, and those in the policy. `columns` may be named too, though unused."""
    codes = {
        ("", rule.id): [ReasonCode(rule=rule.id, code=rule.code)] for rule in policy if rule.code
    }
    if not codes and not reasons:
        return book
    known_columns = [
        *(column.name for column in book.schema.all_columns),
        *book.provenance.left_out,
        *(each.column for each in book.reason_codes if each.column),
        *map(str, columns),
    ]
    named = set()
    for name, entry in reasons.items():
        column, rule_id = _column_or_rule(name, known_columns, book)
        if (column, rule_id) in named:
            raise RulekitError(f'`reasons=` names "{column or rule_id}" twice.')
        named.add((column, rule_id))
        codes[column, rule_id] = list(_codes_of(column, rule_id, entry))
    kept = [each for each in book.reason_codes if (each.column, each.rule) not in codes]
    added = [each for group in codes.values() for each in group]
    return replace(book, reason_codes=(*kept, *added))


def _column_or_rule(name: str, columns: list[str], book: RuleBook) -> tuple[str, str]:
    """Give (column, "") or ("", rule's id). An exact spelling goes before one in another case."""
    ids = [*(rule.id for rule in book.all_rules), *book.retired]
    known = {*((column, "") for column in columns), *(("", rule_id) for rule_id in ids)}
    alike = [(column, rule) for column, rule in known if fold(column or rule) == fold(name)]
    found = [pair for pair in alike if name in pair] or alike
    if len(found) > 1:
        raise RulekitError(f'`reasons=` names "{name}", which fits more than one column or rule.')
    if not found:
        raise RulekitError(
            f'`reasons=` names "{name}", which is neither a column nor the id of a rule. '
            f"{suggestion(name, [*columns, *ids])}"
        )
    return found[0]


def _codes_of(column: str, rule_id: str, entry: Mapping[str, Any]) -> Iterator[ReasonCode]:
    if general := {key: value for key, value in entry.items() if key not in FAULTS}:
        yield ReasonCode(column=column, rule=rule_id, **general)
    for when in FAULTS:
        if when in entry:
            yield ReasonCode(column=column, rule=rule_id, when=when, **entry[when])


def _as_setting(codes: Iterable[ReasonCode]) -> Reasons:
    reasons: Reasons = {}
    for each in codes:
        wording = {"code": each.code, "text": each.text} if each.text else {"code": each.code}
        reasons.setdefault(each.name, {}).update(
            wording if each.when == "any" else {each.when: wording}
        )
    return reasons
