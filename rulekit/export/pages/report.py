"""The report's finding, its four figures, and the order of its sections."""

import math

from rulekit._utils.formatting import decimal, listed, percent
from rulekit._utils.language import _
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.analysis.selection.splits import WorkedTree
from rulekit.counts import TEST
from rulekit.export.blocks import Field, Figure, Headline, Page, Section, Table
from rulekit.export.pages import background, cutoffs, evidence, fairness, validation
from rulekit.export.pages.kinds import fidelity_section
from rulekit.export.pages.ranking import ranking_blocks, splits_section
from rulekit.export.pages.tuning import tuning_blocks
from rulekit.model.figures import check_of, later_sample
from rulekit.model.kinds import kind_of
from rulekit.risk import DECISIONS
from rulekit.rules import RuleBook
from rulekit.text.listing import row_noun, sample_name
from rulekit.text.wording import counted


def report_page(result: Evaluation, title: str | None) -> Page:
    book = result.book
    sections = [
        evidence.section(result),
        cutoffs.section(result),
        validation.section(result),
        fairness.section(result),
        fidelity_section(result),
    ]
    if result.tuning:
        sections.append(Section("tuning", _("Tuning"), tuning_blocks(result.tuning)))
    if result.ranking:
        sections.append(Section("ranking", _("Ranking"), ranking_blocks(result.ranking)))
    if book.tree:
        sections.append(splits_section(WorkedTree.of(book)))
    sections += [background.data(result), background.card(result), background.method(book)]
    return Page(
        title or _("Rule book for {target}", target=book.schema.target.name),
        _subtitle(book),
        " ".join(filter(None, [_finding(result), _following(result)])),
        _headlines(result),
        result.warnings,
        [section for section in sections if section.blocks],
    )


def decisions_table(result: Evaluation) -> Table | None:
    """What each decision takes, in training and in the hold-out."""
    book = result.book
    if not book.has_decisions:
        return None
    fields = [
        Field(_("Decision"), "decision"),
        Field(_("Bands") if kind_of(book).has_score else _("Rules"), "count"),
    ]
    rows: list[list[object]] = [
        [each, sum(rule.decision == each for rule in book.deciders[:-1])] for each in DECISIONS
    ]
    for name in (n for n in result.current if n in (book.main_sample, later_sample(book))):
        fields.append(Field(_("{sample} share", sample=sample_name(name)), "percent"))
        fields.append(Field(_("{sample} bad rate", sample=sample_name(name)), "percent"))
        for row, counts in zip(rows, result.by_decision(name).values(), strict=True):
            row += [counts.weight / book.samples[name].total.weight, counts.bad_rate]
    return Table(_("What the rules decide"), fields, rows, cutoffs.cutoffs_note(book))


def _subtitle(book: RuleBook) -> str:
    parts = [counted(len(book.rules), "rule")]
    if book.overrides:
        parts.append(counted(len(book.overrides), "override"))
    if version := book.signoff.get("version"):
        parts.append(_("Version {version}", version=version))
    for name, sample in book.samples.items():
        parts.append(f"{sample_name(name)}: {counted(sample.total.n_rows, row_noun(book))}")
    if book.has_bad_rates:
        target = book.schema.target
        bad = listed([str(each) for each in (target.bad, *target.also_bad)], "or")
        parts.append(_("Bad means {target} is {bad}", target=target.name, bad=bad))
    if book.schema.weight:
        parts.append(_("Rates are weighted by {column}", column=book.schema.weight))
    return " · ".join(parts)


def _finding(result: Evaluation) -> str:
    book, name = result.book, result.judged_on
    if name is None:
        return _("These rules have not been counted on past loans since they were last changed.")
    found = result.measured[name]
    rows = counted(found.rows, row_noun(book))
    if name == TEST:
        where = _("On {rows} kept out of learning", rows=rows)
    else:
        where = _(
            "On the {rows} of the {sample} sample", rows=rows, sample=sample_name(name).lower()
        )
    if not book.has_decisions:
        message = _("{where}, the rules give the right outcome for {accuracy}.")
    elif not book.has_bad_rates:
        message = _(
            "{where}, the rules approve {approved}. No outcomes are known, so nothing shows how "
            "those loans fare."
        )
    elif not found.approval_rate:
        message = _("{where}, the rules approve nobody. The bad rate is {overall}.")
    else:
        message = _(
            "{where}, the rules approve {approved}. Of those, {bad} went bad, against {overall} "
            "overall."
        )
    return message.format(
        where=where,
        accuracy=percent(found.accuracy),
        approved=percent(found.approval_rate),
        bad=percent(found.approved_bad_rate),
        overall=percent(found.bad_rate),
    )


def _following(result: Evaluation) -> str:
    """A book that explains a user's own model is judged by how well it follows that."""
    guide, name = result.book.provenance.guide, result.judged_on or ""
    if not guide or guide.kind == "boosted" or name not in result.fidelity.index:
        return ""
    return _(
        "They give the same decision as {guide} for {share}.",
        guide=guide.name or _("the guide"),
        share=percent(result.fidelity["agreement"][name]),
    )


def _headlines(result: Evaluation) -> list[Headline]:
    book, name = result.book, result.judged_on
    if name is None:
        return []
    found, train = result.measured[name], result.measured.get(book.main_sample)

    def headline(label: str, field: str) -> Headline:
        value, before = getattr(found, field), getattr(train, field, None)
        is_gini = field == "gini"
        context = _("{sample} only: no hold-out", sample=sample_name(name).lower())
        if name != book.main_sample:
            shown = decimal(before, 3) if is_gini else percent(before)
            context = (
                _("; ")
                .join([sample_name(name), f"{sample_name(book.main_sample)} {shown}"])
                .lower()
            )
        if is_gini and not math.isnan(found.boosted_gini):
            context += _("; a boosted model {figure}", figure=decimal(found.boosted_gini, 3))
        figure = Figure(value, "decimal", 3) if is_gini else Figure(value, "percent")
        return Headline(label, figure, context)

    if not book.has_decisions:
        return [headline(_("Accuracy"), "accuracy"), _holding(book)]
    if not book.has_bad_rates:
        followed = result.fidelity.reindex([name]).iloc[0]
        return [
            headline(_("Approval rate"), "approval_rate"),
            Headline(
                _("Same decision"), Figure(followed["agreement"], "percent"), _("as the guide")
            ),
            Headline(
                _("Rank correlation"),
                Figure(followed["correlation"], "decimal", 3),
                _("with the guide"),
            ),
            _holding(book),
        ]
    return [
        headline(_("Approval rate"), "approval_rate"),
        headline(_("Bad rate among approvals"), "approved_bad_rate"),
        headline(_("Gini"), "gini"),
        _holding(book),
    ]


def _holding(book: RuleBook) -> Headline:
    later = later_sample(book)
    checks = [check_of(book, rule, later) for rule in (*book.overrides, *book.rules)]
    if not later or not any(checks):
        on = _("on {columns}", columns=counted(len(book.used_columns), "column"))
        return Headline(_("Rules"), Figure(len(book.rules), "count"), on)
    others = {
        _("{n} worse"): checks.count("worse"),
        _("{n} better"): checks.count("better"),
        _("{n} too small to judge"): checks.count("too few"),
    }
    context = ", ".join(words.format(n=n) for words, n in others.items() if n)
    context = _("{flags} in the {sample}", flags=context, sample=sample_name(later).lower()).strip()
    held = _("{held} of {all}", held=checks.count("holds"), all=len(checks))
    return Headline(_("Rules that hold up"), Figure(held, "text"), context)
