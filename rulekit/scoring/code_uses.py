"""This module finds which reason codes a book can give, and what to caution a reader about."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from rulekit._utils.formatting import listed
from rulekit._utils.language import _
from rulekit.book.data import Book
from rulekit.errors import RulekitError, quoted
from rulekit.model.reason_codes import ReasonCode, When
from rulekit.scoring.plan import compile_plan
from rulekit.text.reasons import is_vague


@dataclass
class CodeUse:
    """One code as it is given for one column, or else for one rule.

    `given` is None for a fallback. `whens` are the faults of a value that it stands for.
    """

    code: str
    column: str
    given: ReasonCode | None
    whens: list[When] = field(default_factory=list)
    rule_ids: list[str] = field(default_factory=list)


def code_uses(book: Book) -> list[CodeUse]:
    """List the codes that an applicant can be given, in the order of the codes."""
    try:
        groups = compile_plan(book).reason_groups if book.reason_codes else ()
    except RulekitError:
        return []  # an edit has left the book unable to decide, which `check` reports
    uses: dict[object, CodeUse] = {}
    explained_ids: set[str] = set()
    for group in groups:
        for reason in group.reasons:
            is_last_resort = not (reason.column or reason.given) and reason.rule.id in explained_ids
            if is_last_resort and reason.rule is not book.default:
                continue
            key = (reason.code, reason.column, reason.given)
            use = uses.setdefault(key, CodeUse(*key))
            if reason.when not in use.whens:
                use.whens.append(reason.when)
            if reason.rule.id not in use.rule_ids:
                use.rule_ids.append(reason.rule.id)
        explained_ids.update(answer.id for answer in group.answers)
    return sorted(uses.values(), key=lambda use: (use.given is None, use.code, use.column))


def when_words(when: When) -> str:
    words = {
        "any": _("other values"),
        "low": _("too low"),
        "high": _("too high"),
        "blank": _("blank"),
    }
    return words[when]


def code_cautions(book: Book) -> Iterator[str]:
    uses = code_uses(book)
    partly_coded = {each.column for each in book.reason_codes if each.column}
    uncoded = [
        _with_whens(use) if use.column in partly_coded else use.code
        for use in uses
        if use.given is None
    ]
    if uncoded:
        yield _(
            "These have no reason code, so their names stand in for one: {names}.",
            names=", ".join(uncoded),
        )
    if mixed := [_with_whens(use) for use in uses if use.given and _is_mixed(use)]:
        yield _(
            "One reason code stands for different faults in {names}. Check that it is true of "
            "each, or give a code for each of low, high and blank.",
            names=", ".join(mixed),
        )
    if vague := [use.code for use in uses if use.given and is_vague(use.given.text)]:
        yield _("The text of {codes} gives no specific reason.", codes=listed(vague))
    texts_by_code = defaultdict(set)
    for each in book.reason_codes:
        if each.text:
            texts_by_code[each.code].add(each.text)
    for code, texts in texts_by_code.items():
        if len(texts) > 1:
            yield _(
                "The reason code {code} has more than one text: {texts}. Deployed forms give the "
                "code alone, so give it one text, or give each text its own code.",
                code=code,
                texts=quoted(sorted(texts)),
            )


def _is_mixed(use: CodeUse) -> bool:
    return len(use.whens) > 1 and ("blank" in use.whens or {"low", "high"} <= set(use.whens))


def _with_whens(use: CodeUse) -> str:
    return f"{use.column} ({', '.join(map(when_words, use.whens))})"
