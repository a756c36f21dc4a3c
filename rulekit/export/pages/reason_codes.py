"""The reason codes that a book can give, as a section of its report."""

from rulekit._utils.formatting import listed
from rulekit._utils.language import _
from rulekit.export.blocks import Field, Section, Table
from rulekit.scoring.code_uses import CodeUse, code_uses, when_words
from rulekit.scoring.rule_book import RuleBook


def reason_codes_section(book: RuleBook) -> Section:
    rows: list[list[object]] = [
        [use.code, _text(use), _subject(book, use), listed(use.rule_ids)] for use in code_uses(book)
    ]
    if not rows:
        return Section("reasons", _("Reason codes"), [])
    fields = [Field(_("Code")), Field(_("Text")), Field(_("Given for")), Field(_("Rules"))]
    title = _("Whoever is not approved gets one to four of these codes")
    note = _("Check that each text is true of all that its code is given for.")
    return Section("reasons", _("Reason codes"), [Table(title, fields, rows, note)])


def _text(use: CodeUse) -> str:
    if use.given is None:
        return _("(no code was given, so the name stands in)")
    return use.given.text or _("(worded from the rule)")


def _subject(book: RuleBook, use: CodeUse) -> str:
    if not use.column:
        return _("the whole rule")
    title = book.schema[use.column].title
    if use.whens == ["any"]:
        return title
    return f"{title} ({', '.join(map(when_words, use.whens))})"
