"""The notes that tell a reader what they should know about the data behind a book."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rulekit._utils.formatting import listed, percent
from rulekit._utils.language import _
from rulekit._utils.values import name_words
from rulekit.book.data import is_current
from rulekit.book.figures import figures_of
from rulekit.book.kinds import kind_of
from rulekit.book.shaping import shaping_steps
from rulekit.errors import keyword, quoted
from rulekit.learning.infer_schema import codes_message
from rulekit.learning.sensitive import age_cautions, trait_of
from rulekit.learning.shaping.flags import broken_limits
from rulekit.model.counts import TRAIN
from rulekit.model.provenance import LeftOut
from rulekit.model.schema import Schema, Target
from rulekit.rules import Rule
from rulekit.scoring.code_uses import code_cautions
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import lapse_notice, risk_meaning, sample_name
from rulekit.text.loan_terms import term_cautions
from rulekit.text.wording import counted, level

_CODE_NAME = re.compile(r"\b(code|type|marital status|zip|postcode)$|[代编]码$|类型$")


def left_out_words() -> dict[LeftOut, str]:
    return {
        "excluded": _("excluded on request"),
        "protected": _("protected"),
        "identifier": _("an identifier"),
        "date": _("a date"),
        "free_text": _("free text"),
        "constant": _("the same in every row"),
        "rare_levels": _("no level is common enough"),
        "weak": _("not among the best columns"),
    }


def still_left_out(book: RuleBook) -> dict[str, LeftOut]:
    """Give the columns that learning left out, less those that a rule written by hand uses."""
    used = book.used_columns
    return {name: why for name, why in book.provenance.left_out.items() if name not in used}


@dataclass(frozen=True)
class Note:
    """A note `warns` of what the user did not ask for. A `serious` one goes on the first page."""

    text: str
    warns: bool = True
    serious: bool = False


def data_notes(book: RuleBook) -> Iterator[Note]:
    if book.signoff_lapsed:
        yield Note(lapse_notice(), serious=True)
    for caution in (*term_cautions(book), *code_cautions(book)):
        yield Note(caution, serious=True)
    for name in book.provenance.suspicious:
        yield Note(leak_caution(name), serious=True)
    if any(not is_current(book, sample) for sample in book.samples.values()):
        message = _(
            "Some figures are missing, because the rules were edited after they were counted. "
            "`rulekit check --data` counts them again."
        )
        yield Note(message, serious=True)
    elif book.provenance.edited:
        message = _(
            "The rules were edited by hand. If the edits drew on the hold-out, its figures look "
            "better than they will be in use."
        )
        yield Note(message, warns=False)
    yield from _shaping_notes(book)
    if book.provenance.stands_for is not None:
        checks = _("Its checks are of merged rules: the full book's report checks each one.")
        yield Note(f"{brief_caution()} {checks}", warns=False, serious=True)
    if book.provenance.where:
        message = _("The book was built from only the rows where {condition}.")
        yield Note(message.format(condition=book.provenance.where), warns=False, serious=True)
    if not book.used_columns:
        yield Note(_("No split met the limits, so one rule covers everyone."), serious=True)
    yield from outcome_notes(book)
    yield from _risk_notes(book)
    yield from _direction_notes(book)
    for name, words in sensitive_uses(book).items():
        # Lenders may often use age, so that alone is kept off the first page.
        yield Note(words, serious=trait_of(book.schema[name]) != _("age"))
    for caution in age_cautions(book):
        yield Note(caution, serious=True)
    yield from _column_notes(book)
    yield from _order_notes(book)


def leak_caution(name: str) -> str:
    return _(
        '"{column}" predicts the outcome suspiciously well. If it was not known when the '
        "decision was made, exclude it.",
        column=name,
    )


def brief_caution() -> str:
    return _(
        "Where the full book refers an applicant for an out-of-range or unreadable value, this "
        "brief decides if the value could not have mattered."
    )


def _direction_notes(book: RuleBook) -> Iterator[Note]:
    for column in book.schema.columns:
        trend = book.provenance.trends.get(column.name)
        if trend and column.monotone and trend.direction != column.monotone:
            message = _(
                'The direction given to "{column}" goes against a clear trend (z = {z}): from its '
                "lowest values to its highest, the bad rate goes from {first} to {last}.",
                column=column.name,
                z=f"{trend.z:.1f}",
                first=percent(trend.rates[0]),
                last=percent(trend.rates[-1]),
            )
            yield Note(message, serious=True)


def _shaping_notes(book: RuleBook) -> Iterator[Note]:
    steps = [step for step in shaping_steps(book) if step.action != "cutoffs"]
    if not steps:
        return
    if any(step.holdout_in_view for step in steps):
        message = _(
            "The tree was shaped by hand with the hold-out in view, so the hold-out's figures may "
            "look better than they will be in use. The model card lists the steps."
        )
        yield Note(message, warns=False, serious=True)
    else:
        yield Note(_("The tree was shaped by hand. The model card lists the steps."), warns=False)
    for flag in broken_limits(book):
        yield Note(flag.text)


def sensitive_uses(book: RuleBook) -> dict[str, str]:
    """Give a caution for each column that bears on decisions and looks like a protected trait."""
    return cautions_on_traits(book.schema, book.all_rules) if book.has_decisions else {}


def cautions_on_traits(schema: Schema, rules: Sequence[Rule]) -> dict[str, str]:
    cautions = {}
    for column in schema.all_columns:
        name = column.name
        if (trait := trait_of(column)) and (ids := _rules_using(schema, rules, name)):
            cautions[name] = _(
                '"{column}" looks like {trait}, and is used by {rules}. Check that you may '
                "decide on it.",
                column=name,
                trait=trait,
                rules=listed(ids),
            )
    return cautions


def _rules_using(schema: Schema, rules: Sequence[Rule], column: str) -> list[str]:
    return [
        rule.id
        for rule in rules
        if column in schema.supplied_columns(each.column for each in rule.all_conditions)
    ]


def _column_notes(book: RuleBook) -> Iterator[Note]:
    special = {column.name for column in book.schema.all_columns if column.special}
    if codes := {
        name: each for name, each in book.provenance.likely_codes.items() if name in special
    }:
        yield Note(codes_message(codes), warns=False)  # the warning came when they were found
    for name in book.used_columns:
        profile = book.profiles.get(name)
        if profile and profile.edges and profile.is_whole and _CODE_NAME.search(name_words(name)):
            message = _('"{column}" is cut as a quantity. If its numbers are codes, set {setting}.')
            yield Note(message.format(column=name, setting=keyword("categorical", [name])))
    for name in book.used_columns:
        if kept_out := book.provenance.left_out.get(name):
            message = _(
                '"{column}" was kept out of learning ({why}), but is used by {rules}.',
                column=name,
                why=left_out_words()[kept_out],
                rules=listed(_rules_using(book.schema, book.all_rules, name)),
            )
            yield Note(message, warns=False, serious=kept_out == "protected")
    left_out = still_left_out(book)
    for reason, words in left_out_words().items():
        if names := [name for name, why in left_out.items() if why == reason]:
            message = _("Left out {columns}: {why}.", columns=quoted(names), why=words)
            if reason in ("identifier", "free_text", "date"):
                advice = _("To learn from such a column anyway, set {setting}.")
                message += " " + advice.format(setting=keyword("keep", names[:1]))
            yield Note(message, warns=reason not in ("excluded", "protected", "weak"))
    used = [book.schema[name] for name in book.used_columns]
    if closed := [column.name for column in used if column.screened and not column.pooled]:
        message = _(
            'Pooled the rare levels of {columns} as "any other". An applicant with a new level '
            "is referred, and so is one whose rare level may be personal data. To have the book "
            "list and accept every level that was in training, set {setting}."
        )
        yield Note(message.format(columns=quoted(closed), setting=keyword("closed", closed[:1])))
    if pooled := [column.name for column in used if column.pooled]:
        message = _('Pooled the rare levels of {columns} as "any other", which takes new ones too.')
        yield Note(message.format(columns=quoted(pooled)))


def _order_notes(book: RuleBook) -> Iterator[Note]:
    orders = []
    for column in book.schema.columns:
        if column.order_inferred and (ranked := column.ranked_levels):
            first, last = level(ranked[0], column), level(ranked[-1], column)
            span = _("from {first} to {last}", first=first, last=last)
            if column.outside_order:
                outside = listed([f'"{each}"' for each in column.outside_order])
                span = _("{range}, with {levels} outside the order", range=span, levels=outside)
            orders.append(f'"{column.name}" ({span})')
    if orders:
        message = _(
            "Kept the levels of {columns} in order, so a rule joins only neighbouring levels. If "
            "a column has no order, set `categorical=` for it. To give another order, set "
            "`ordered=`."
        )
        yield Note(message.format(columns=listed(orders)))


def _risk_notes(book: RuleBook) -> Iterator[Note]:
    """Point out each rule whose own loans clearly contradict the decision that its risk gave it."""
    if not book.cutoffs or kind_of(book).has_score:
        return
    messages = {
        "approve": _("{rule} approves although {rate} of its loans went bad: {cause}."),
        "refer": _("{rule} refers although {rate} of its loans went bad: {cause}."),
        "decline": _("{rule} declines although {rate} of its loans went bad: {cause}."),
    }
    for rule in book.rules:
        figures = figures_of(book, rule)
        if rule.decision == "approve":
            is_contradicted = figures.bad_rate_low > book.cutoffs.approve
        else:
            is_contradicted = figures.bad_rate_high < book.cutoffs.approve
        if is_contradicted and not rule.is_held(book.schema):
            text = messages[rule.decision or "refer"].format(
                rule=rule.id, rate=percent(figures.bad_rate), cause=_why_risk_differs(book, rule)
            )
            yield Note(text, serious=rule.decision == "approve")


def _why_risk_differs(book: RuleBook, rule: Rule) -> str:
    if rule.pinned:
        return _("its decision was set by hand")
    pooled_with = [other.id for other in book.rules if other.risk == rule.risk and other != rule]
    if pooled_with and any(column.monotone for column in book.schema.columns):
        return _(
            "a monotone constraint makes it share the risk of {rules}", rules=listed(pooled_with)
        )
    return _("it leans on the wider group that it came from")


def label_notes(target: Target) -> Iterator[Note]:
    """Say which labels are merged into good, and which have no outcome yet."""
    if target.bad is not None and len(good := target.good_labels) > 1:
        bad = quoted([target.bad, *target.also_bad])
        yield Note(
            _("Bad means only {bad}, so {good} all count as good.", bad=bad, good=quoted(good)),
            serious=True,
        )
    if target.undecided:
        message = _("Loans that are {labels} have no outcome yet, and are in no figure.")
        yield Note(message.format(labels=quoted(target.undecided)), warns=False)


def outcome_notes(book: RuleBook) -> Iterator[Note]:
    target = book.schema.target
    if not target.is_observed:
        yield Note(risk_meaning(book), warns=False, serious=True)
    yield from label_notes(target)
    for name, sample in book.samples.items():
        if sample.where:
            message = _("The {sample} sample has only the rows where {condition}.")
            text = message.format(sample=sample_name(name).lower(), condition=sample.where)
            yield Note(text, serious=True)
        if sample.no_outcome:
            message = _('Left out {rows} of the {sample} sample with no outcome in "{target}".')
            if name == TRAIN:
                message = _('Left out {rows} with no outcome in "{target}".')
            rows = counted(sample.no_outcome, "row")
            yield Note(
                message.format(rows=rows, sample=sample_name(name).lower(), target=target.name)
            )
