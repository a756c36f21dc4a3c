"""The main report is put together here: its finding, its headline figures and its sections."""

import math
from collections import Counter

from rulekit._utils.formatting import decimal, listed, percent
from rulekit._utils.language import _, use_language
from rulekit._utils.weights import weighted_by
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.analysis.splits import WorkedTree
from rulekit.book.figures import check_of, later_sample
from rulekit.book.kinds import kind_of
from rulekit.export.blocks import Field, Figure, Headline, Page, Section, Table
from rulekit.export.pages.background import data_section, method_section, model_card_section
from rulekit.export.pages.cutoffs import cutoffs_note, cutoffs_section
from rulekit.export.pages.evidence import evidence_section, metric_figure
from rulekit.export.pages.fairness import fairness_section
from rulekit.export.pages.fidelity import fidelity_section
from rulekit.export.pages.money import judged_money, money_finding, money_headlines, money_section
from rulekit.export.pages.ranking import ranking_blocks, splits_section
from rulekit.export.pages.reason_codes import reason_codes_section
from rulekit.export.pages.rejects import rejects_section
from rulekit.export.pages.scorecard import scorecard_section
from rulekit.export.pages.tuning import tuning_blocks
from rulekit.export.pages.validation import validation_section
from rulekit.model.counts import TEST
from rulekit.model.risk import DECISIONS
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import row_noun, sample_name, with_weighting_note
from rulekit.text.wording import counted


def report_page(result: Evaluation, title: str | None = None) -> Page:
    """Give what both the report and the workbook show, in the book's language."""
    with use_language(result.book.lang):
        return _report_page(result, title)


def _report_page(result: Evaluation, title: str | None) -> Page:
    book = result.book
    sections = [
        scorecard_section(book),
        evidence_section(result),
        money_section(result),
        rejects_section(result.declined),
        cutoffs_section(result),
        reason_codes_section(book),
        validation_section(result),
        fairness_section(result),
        fidelity_section(result),
    ]
    if result.tuning:
        sections.append(Section("tuning", _("Tuning"), tuning_blocks(result.tuning)))
    if result.ranking:
        sections.append(Section("ranking", _("Ranking"), ranking_blocks(result.ranking)))
    if book.tree:
        sections.append(splits_section(WorkedTree.of(book)))
    sections += [data_section(result), model_card_section(result), method_section(book)]
    finding = _finding(result)
    if money := money_finding(result):
        finding = f"{money} {finding}"
    if agreement := _guide_agreement(result):
        finding += f" {agreement}"
    return Page(
        title=title or book.title or _("Rule book for {target}", target=book.schema.target.name),
        subtitle=_subtitle(book),
        finding=finding,
        headlines=[*money_headlines(judged_money(result)), *_headlines(result)],
        warnings=result.warnings,
        sections=[section for section in sections if section.blocks],
    )


def decisions_table(result: Evaluation) -> Table | None:
    """Tabulate the share and the bad rate of each decision, in the main and the later sample."""
    book = result.book
    if not book.has_decisions:
        return None
    fields = [
        Field(_("Decision"), "decision"),
        Field(_("Bands") if kind_of(book).has_score else _("Rules"), "count"),
    ]
    n_rules = Counter(rule.decision for rule in book.deciders[:-1])  # the last is the default
    rows: list[list[object]] = [[decision, n_rules[decision]] for decision in DECISIONS]
    for sample in result.current:
        if sample not in (book.main_sample, later_sample(book)):
            continue
        fields.append(Field(_("{sample} share", sample=sample_name(sample)), "percent"))
        fields.append(Field(_("{sample} bad rate", sample=sample_name(sample)), "percent"))
        for row, counts in zip(rows, result.by_decision(sample).values(), strict=True):
            row += [counts.weight / book.samples[sample].total.weight, counts.bad_rate]
    note = with_weighting_note(cutoffs_note(book), weighted_by(book.schema))
    return Table(_("What the rules decide"), fields, rows, note)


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
        bad = listed([str(label) for label in (target.bad, *target.also_bad)], "or")
        parts.append(_("Bad means {target} is {bad}", target=target.name, bad=bad))
    if column := weighted_by(book.schema):
        parts.append(_("Rates are weighted by {column}", column=column))
    return " · ".join(parts)


def _finding(result: Evaluation) -> str:
    """Sum up in a sentence or two how the book does on the sample that it is judged on."""
    book, sample = result.book, result.judged_on
    if sample is None:
        return _("These rules have not been counted on past loans since they were last changed.")
    metrics = result.measured[sample]
    rows = counted(metrics.rows, row_noun(book))
    if column := weighted_by(book.schema):
        name = sample_name(sample).lower()
        where = _('On the {sample} sample, weighted by "{column}"', sample=name, column=column)
    elif sample == TEST:
        where = _("On {rows} kept out of learning", rows=rows)
    else:
        where = _(
            "On the {rows} of the {sample} sample", rows=rows, sample=sample_name(sample).lower()
        )
    if not book.has_decisions:
        message = _("{where}, the rules give the right outcome for {accuracy}.")
    elif not book.has_bad_rates:
        message = _(
            "{where}, the rules approve {approved}. No outcomes are known, so nothing shows how "
            "those loans fare."
        )
    elif not metrics.approval_rate:
        message = _("{where}, the rules approve nobody. The bad rate is {overall}.")
    else:
        message = _(
            "{where}, the rules approve {approved}. Of those, {bad} went bad, against {overall} "
            "overall."
        )
    return message.format(
        where=where,
        accuracy=percent(metrics.accuracy),
        approved=percent(metrics.approval_rate),
        bad=percent(metrics.approved_bad_rate),
        overall=percent(metrics.bad_rate),
    )


def _guide_agreement(result: Evaluation) -> str:
    """Say how well the book follows the user's own model, if it was learned to explain one."""
    guide, sample = result.book.provenance.guide, result.judged_on or ""
    if not guide or guide.kind == "boosted" or sample not in result.fidelity.index:
        return ""
    return _(
        "They give the same decision as {guide} for {share}.",
        guide=guide.name or _("the guide"),
        share=percent(result.fidelity["agreement"][sample]),
    )


def _headlines(result: Evaluation) -> list[Headline]:
    book, sample = result.book, result.judged_on
    if sample is None:
        return []
    measured = result.measured

    def metric_headline(label: str, metric: str) -> Headline:
        """Show a metric of the judged sample, with the main sample's for comparison."""
        if sample == book.main_sample:
            context = _("{sample} only: no hold-out", sample=sample_name(sample).lower())
        else:
            main_value = getattr(measured.get(book.main_sample), metric, None)
            main_text = f"{sample_name(book.main_sample)} {metric_figure(metric, main_value)}"
            context = _("; ").join([sample_name(sample), main_text]).lower()
        boosted_gini = measured[sample].boosted_gini
        if metric == "gini" and not math.isnan(boosted_gini):
            context += _("; a boosted model {figure}", figure=decimal(boosted_gini, 3))
        return Headline(label, metric_figure(metric, getattr(measured[sample], metric)), context)

    if not book.has_decisions:
        headlines = [metric_headline(_("Accuracy"), "accuracy")]
    elif not book.has_bad_rates:
        headlines = [
            metric_headline(_("Approval rate"), "approval_rate"),
            *_fidelity_headlines(result, sample),
        ]
    else:
        headlines = [
            metric_headline(_("Approval rate"), "approval_rate"),
            metric_headline(_("Bad rate among approvals"), "approved_bad_rate"),
            metric_headline(_("Gini"), "gini"),
        ]
    return [*headlines, _rules_headline(book)]


def _fidelity_headlines(result: Evaluation, sample: str) -> list[Headline]:
    fidelity = result.fidelity.reindex([sample]).iloc[0]  # all NaN if the sample is absent
    agreement = Figure(fidelity["agreement"], "percent")
    correlation = Figure(fidelity["correlation"], "decimal", 3)
    return [
        Headline(_("Same decision"), agreement, _("as the guide")),
        Headline(_("Rank correlation"), correlation, _("with the guide")),
    ]


def _rules_headline(book: RuleBook) -> Headline:
    """Say how many rules hold up in the later sample or, without one, how many there are."""
    later = later_sample(book)
    checks = [check_of(book, rule, later) for rule in (*book.overrides, *book.rules, *book.bands)]
    if not later or not any(checks):
        context = _("on {columns}", columns=counted(len(book.used_columns), "column"))
        return Headline(_("Rules"), Figure(len(book.rules), "count"), context)
    flags = []
    if n_worse := checks.count("worse"):
        flags.append(_("{n} worse", n=n_worse))
    if n_weaker := checks.count("weaker"):
        flags.append(_("{n} weaker", n=n_weaker))
    if n_better := checks.count("better"):
        flags.append(_("{n} better", n=n_better))
    if n_too_small := checks.count("too few"):
        flags.append(_("{n} too small to judge", n=n_too_small))
    context = _(
        "{flags} in the {sample}", flags=", ".join(flags), sample=sample_name(later).lower()
    )
    tally = _("{held} of {all}", held=checks.count("holds"), all=len(checks))
    label = _("Rules and bands that hold up") if book.bands else _("Rules that hold up")
    return Headline(label, Figure(tally, "text"), context.strip())
