"""The report closes with these sections: the data, the model card and the method."""

from collections import Counter
from collections.abc import Iterator

from rulekit._utils.formatting import listed, number, percent
from rulekit._utils.language import _
from rulekit._utils.weights import weighted_by
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.book.figures import FEWEST_TO_PROVE
from rulekit.book.grid import matrix_axes
from rulekit.book.kinds import kind_of
from rulekit.export.blocks import Block, Bullets, Field, Section, Table
from rulekit.model.schema import Column
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import risk_meaning, risk_title, with_weighting_note
from rulekit.text.wording import accepted_words, formula_text, level, special_code

_MAX_LEVELS = 12
_LEAST_WHOLE_RATE = 0.1  # a lower bad rate is shown with a decimal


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


def direction_blocks(book: RuleBook) -> Iterator[Block]:
    """Tabulate the constrained columns with their evidence. Those in no rule are folded away."""
    fields = [
        Field(_("Column")),
        Field(_("As its value rises")),
        Field(_("Trend (z)"), "decimal", 1),
        Field(_("Bad rate, from its lowest values to its highest")),
    ]
    used: list[list[object]] = []
    unused: list[list[object]] = []
    for column in book.schema.columns:
        if column.monotone:
            rows = used if column.name in book.tested_columns else unused
            way = _("risk never falls") if column.monotone == "up" else _("risk never rises")
            rows.append([column.title, way, *_direction_evidence(book, column)])
    note = _(
        "z is a rank test on the training loans, in standard errors. The bad rates are of up to "
        "eight bands of about equal size, without blanks and special codes."
    )
    if used:
        yield Table(_("The rules may move risk only one way in these columns"), fields, used, note)
    if unused:
        yield Table(_("Columns with a direction, but in no rule"), fields, unused, folded=True)


def _direction_evidence(book: RuleBook, column: Column) -> tuple[float | None, str]:
    trend = book.provenance.trends.get(column.name)
    if trend:
        decimals = 0 if min(trend.rates) >= _LEAST_WHOLE_RATE else 1
        return trend.z, " → ".join(percent(rate, decimals) for rate in trend.rates)
    if column.formula:
        return None, _("The direction was given, or follows from its parts.")
    return None, _("The direction was given.")


def _data_blocks(result: Evaluation) -> Iterator[Block]:
    book = result.book
    lines = [note.text for note in result.notes if not note.serious]  # cautions lead the page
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
            _("as each rule says")
            if column.knows_blanks or column.name in matrix_axes(book)[:2]
            else _("the default rule, if needed"),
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
    """Say which values a column takes."""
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
    return ", ".join(parts)


def _method_sentences(book: RuleBook) -> Iterator[str]:
    if book.provenance.stands_for is not None:
        yield _(
            "These rules state the decisions of a longer book in brief. Their first figures are "
            "sums of that book's, in which a loan with an unknown value stays with the default "
            "rule."
        )
        return
    guide = book.provenance.guide
    if guide and guide.kind == "boosted":
        yield _("A boosted model was fitted on the training sample, as a guide for the rules.")
    elif guide:
        yield _(
            "The rules were taught to follow the scores of {name}.", name=guide.name or _("a model")
        )
    yield from kind_of(book).how_it_is_learned(book)
    yield _("Every figure was then counted by applying the finished rules to the rows.")


def _check_meaning(book: RuleBook) -> str:
    meaning = _(
        "Holds: in the hold-out, the rule's outcome is commoner than any other, beyond chance "
        "(95%). Fails: another is."
    )
    if book.has_decisions:
        meaning = _(
            "Holds: the 95% interval of the hold-out's bad rate lies within the cut-offs of the "
            "rule's decision. Fails: it lies outside them. A policy rule that stops loans need "
            "only find them too risky to approve."
        )
    rest = _("Any other rule is not proven, as is one with under {n} rows.", n=FEWEST_TO_PROVE)
    return f"{meaning} {rest}"


def _definitions_table(book: RuleBook) -> Table:
    terms = {
        _("Coverage"): _("The share of all rows that the rule decides."),
        _("Confidence"): _("The share of those rows that had the rule's outcome."),
        _("Check"): _check_meaning(book),
    }
    if book.has_decisions:
        terms |= {
            _("Confidence"): _(
                "The share of its loans that stayed good if the rule approves, and that went bad "
                "if it refers or declines."
            ),
            _("Bad rate"): _("The share that went bad, with its 95% Wilson interval."),
            _("Lift"): _("The rule's bad rate over the sample's."),
            _("Capture"): _("The rule's share of all the bad loans."),
            risk_title(book): risk_meaning(book),
            _("Gini"): _("How well risk ranks the loans: 0 is chance, 1 is perfect (2 AUC - 1)."),
            _("KS"): _("The widest gap between the shares of good and of bad loans up to a risk."),
        }
    return Table(_("Definitions"), [Field(_("Term")), Field(_("Meaning"))], list(terms.items()))
