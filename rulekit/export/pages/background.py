"""The report closes with these sections: the data, the model card and the method."""

from collections import Counter
from collections.abc import Iterator

from rulekit._utils.formatting import listed, number
from rulekit._utils.language import _
from rulekit._utils.weights import weighted_by
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.book.kinds import kind_of
from rulekit.export.blocks import Block, Bullets, Field, Section, Table
from rulekit.model.schema import Column
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import risk_meaning, with_weighting_note
from rulekit.text.wording import accepted_words, formula_text, level, special_code

_MAX_LEVELS = 12


def closing_sections(result: Evaluation) -> list[Section]:
    book = result.book
    card_fields = {"item": Field(_("Item")), "value": Field(_("Value"))}
    card = Table.of(_("What this book is, and how to repeat it"), result.model_card, card_fields)
    method = " ".join(_method_sentences(book))
    return [
        Section("data", _("Data"), list(_data_blocks(result))),
        Section("card", _("Model card"), [card]),
        Section("method", _("Method"), [method, _definitions_table(book)]),
    ]


def _data_blocks(result: Evaluation) -> Iterator[Block]:
    book = result.book
    lines = [note.text for note in result.notes]
    if column := weighted_by(book.schema):
        lines.insert(0, with_weighting_note("", column))
    columns = book.schema.columns
    if unused := [column.title for column in columns if column.name not in book.columns_in_use]:
        lines.append(_("Available, but in no rule: {columns}.", columns=", ".join(unused)))
    if lines:
        yield Bullets(_("Notes"), lines)
    if book.used_columns:
        yield _fields_table(book)


def _fields_table(book: RuleBook) -> Table:
    """Tabulate the columns that the rules use."""
    columns = [book.schema[name] for name in book.columns_in_use]
    n_uses = Counter(
        condition.column for rule in book.all_rules for condition in rule.all_conditions
    )
    rows = [
        [
            f"{column.label} ({column.name})" if column.label else column.name,
            _describe_values(column),
            _("as each rule says") if column.knows_blanks else _("the default rule, if needed"),
            n_uses[column.name],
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


def _describe_values(column: Column) -> str:
    """Say which values a column takes, and name any monotone constraint on it."""
    if column.kind == "number":
        parts = [_("a number, in {unit}", unit=column.unit) if column.unit else _("a number")]
        if column.formula and column.name != formula_text(column.formula):
            parts.append(_("calculated as {formula}", formula=formula_text(column.formula)))
        if accepted := accepted_words(column):
            parts.append(_("accepted if {range}", range=accepted))
        parts += [special_code(code, column) for code in column.special]
        if column.unseen_codes:
            codes = listed([number(code) for code in column.unseen_codes], "or")
            parts.append(_("code {codes} goes to the default rule", codes=codes))
    else:
        parts = [level(value, column) for value in column.levels[:_MAX_LEVELS]]
        if len(column.levels) > _MAX_LEVELS:
            parts.append(_("{n} more", n=len(column.levels) - _MAX_LEVELS))
        if column.pooled:
            parts.append(_("any other"))
        elif column.rare_levels:
            parts.append(_("{n} rare ones", n=number(len(column.rare_levels))))
    direction = {
        "up": _("; risk never falls as it rises"),
        "down": _("; risk never rises as it rises"),
        None: "",
    }
    return ", ".join(parts) + direction[column.monotone]


def _method_sentences(book: RuleBook) -> Iterator[str]:
    guide = book.provenance.guide
    if guide and guide.kind == "boosted":
        yield _("A boosted model was fitted on the training sample, as a guide for the rules.")
    elif guide:
        yield _(
            "The rules were taught to follow the scores of {name}.", name=guide.name or _("a model")
        )
    yield from kind_of(book).how_it_is_learned()
    yield _("Every figure was then counted by applying the finished rules to the rows.")


def _definitions_table(book: RuleBook) -> Table:
    terms = {
        _("Coverage"): _("The share of all rows that the rule decides."),
        _("Confidence"): _("The share of those rows that had the rule's outcome."),
        _("Check"): _(
            "Worse or better if training and hold-out differ by more than chance explains (95%). "
            "Weaker: a rule that is there to catch bad loans has a lower bad rate. About one sound "
            "rule in twenty is flagged. Too few: under 10 rows in either."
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
