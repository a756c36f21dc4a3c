"""The last sections of a report: the data, its fields, the settings and the definitions."""

from collections.abc import Iterator

from rulekit._utils.formatting import listed, number
from rulekit._utils.language import _
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.export.blocks import Block, Bullets, Field, Section, Table
from rulekit.model.kinds import kind_of
from rulekit.rules import RuleBook
from rulekit.schema import Column
from rulekit.text.listing import risk_meaning
from rulekit.text.wording import level, special_code

_MOST_LEVELS = 12


def data(result: Evaluation) -> Section:
    book = result.book
    lines = []
    if book.schema.weight:
        lines.append(_('Rates are weighted by "{column}".', column=book.schema.weight))
    lines += [note.text for note in result.notes]
    if unused := [c.title for c in book.schema.columns if c.name not in book.used_columns]:
        lines.append(_("Available, but in no rule: {columns}.", columns=", ".join(unused)))
    blocks: list[Block] = [Bullets(_("Notes"), lines)] if lines else []
    if book.used_columns:
        blocks.append(fields_table(book, [book.schema[name] for name in book.used_columns]))
    return Section("data", _("Data"), blocks)


def fields_table(book: RuleBook, columns: list[Column]) -> Table:
    uses = [condition.column for rule in book.all_rules for condition in rule.conditions]
    rows = [
        [
            f"{column.label} ({column.name})" if column.label else column.name,
            _values(column),
            _("as each rule says") if column.knows_blanks else _("the default rule, if needed"),
            uses.count(column.name),
        ]
        for column in columns
    ]
    fields = [
        Field(_("Field")),
        Field(_("Values")),
        Field(_("A blank")),
        Field(_("Rules"), "count"),
    ]
    return Table(_("Fields"), fields, rows)


def _values(column: Column) -> str:
    if column.kind == "number":
        parts = [_("a number, in {unit}", unit=column.unit) if column.unit else _("a number")]
        parts += [special_code(code, column) for code in column.special]
        if column.unseen_codes:
            codes = listed([number(code) for code in column.unseen_codes], "or")
            parts.append(_("code {codes} goes to the default rule", codes=codes))
    else:
        parts = [level(each, column) for each in column.levels[:_MOST_LEVELS]]
        if len(column.levels) > _MOST_LEVELS:
            parts.append(_("{n} more", n=len(column.levels) - _MOST_LEVELS))
        parts += [_("any other")] * column.pooled
    direction = {
        "up": _("; risk never falls as it rises"),
        "down": _("; risk never rises as it rises"),
        None: "",
    }
    return ", ".join(parts) + direction[column.monotone]


def card(result: Evaluation) -> Section:
    fields = {"item": Field(_("Item")), "value": Field(_("Value"))}
    table = Table.of(_("What this book is, and how to repeat it"), result.model_card, fields)
    return Section("card", _("Model card"), [table])


def method(book: RuleBook) -> Section:
    return Section("method", _("Method"), [" ".join(_how(book)), definitions(book)])


def _how(book: RuleBook) -> Iterator[str]:
    guide = book.provenance.guide
    if guide and guide.kind == "boosted":
        yield _("A boosted model was fitted on the training sample, as a guide for the rules.")
    elif guide:
        yield _(
            "The rules were taught to follow the scores of {name}.", name=guide.name or _("a model")
        )
    yield from kind_of(book).how_it_is_learned()
    yield _("Every figure was then counted by applying the finished rules to the rows.")


def definitions(book: RuleBook) -> Table:
    terms = {
        _("Coverage"): _("The share of all rows that the rule decides."),
        _("Confidence"): _("The share of those rows that had the rule's outcome."),
        _("Check"): _(
            "Worse or better if training and hold-out differ by more than chance explains (95%). "
            "About one sound rule in twenty is flagged. Too few: under 10 rows in either."
        ),
    }
    if book.has_decisions:
        terms |= {
            _("Bad rate"): _("The share that went bad, with its 95% Wilson interval."),
            _("Lift"): _("The rule's bad rate over the sample's."),
            _("Capture"): _("The rule's share of all the bad loans."),
            _("Risk"): risk_meaning(book),
            _("Gini"): _("How well risk ranks the loans: 0 is chance, 1 is perfect (2 AUC - 1)."),
            _("KS"): _("The widest gap between the shares of good and of bad loans up to a risk."),
        }
    return Table(_("Definitions"), [Field(_("Term")), Field(_("Meaning"))], list(terms.items()))
