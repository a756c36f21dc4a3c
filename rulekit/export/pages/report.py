"""The main report is put together here: its finding, its headline figures and its sections."""

import math
from collections import Counter

from rulekit._utils.formatting import decimal, listed, percent
from rulekit._utils.language import _, use_language
from rulekit._utils.weights import weighted_by
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.analysis.splits import WorkedTree
from rulekit.book.figures import (
    CardColumn,
    Check,
    card_columns,
    check_of,
    column_heading,
    figures_of,
    later_sample,
)
from rulekit.book.grid import matrix_axes
from rulekit.book.kinds import kind_of
from rulekit.export.blocks import Block, Field, Figure, Headline, Page, Section, Table, sections_of
from rulekit.export.pages.background import closing_sections, direction_blocks
from rulekit.export.pages.brief import brief_section
from rulekit.export.pages.common import field_of, money_headlines, rejects_section, usual
from rulekit.export.pages.cutoffs import cutoffs_note, cutoffs_section
from rulekit.export.pages.evidence import evidence_blocks
from rulekit.export.pages.fairness import fairness_blocks
from rulekit.export.pages.matrix import matrix_section
from rulekit.export.pages.money import judged_money, money_blocks, money_finding
from rulekit.export.pages.ranking import ranking_blocks, splits_blocks
from rulekit.export.pages.regression import regression_blocks
from rulekit.export.pages.tuning import tuning_blocks
from rulekit.export.pages.validation import fidelity_blocks, validation_blocks
from rulekit.model.counts import TEST
from rulekit.model.risk import DECISIONS
from rulekit.scoring.code_uses import CodeUse, code_uses, when_words
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import bin_words, hit_policy, row_noun, sample_name, with_weighting_note
from rulekit.text.wording import counted


def report_page(result: Evaluation) -> Page:
    """Give what both the report and the workbook show, in the book's language."""
    book = result.book
    with use_language(book.lang):
        sentences = [money_finding(result), _finding(result), _guide_agreement(result)]
        return Page(
            title=book.title or _("Rule book for {target}", target=book.schema.target.name),
            subtitle=_subtitle(book),
            finding=" ".join(filter(None, sentences)),
            headlines=[*money_headlines(judged_money(result)), *_headlines(result)],
            warnings=result.warnings,
            sections=_sections(result),
        )


def _sections(result: Evaluation) -> list[Section]:
    book = result.book
    matrix = matrix_section(book)
    splits = splits_blocks(WorkedTree.of(book)) if book.tree and not matrix_axes(book) else []
    return sections_of(
        matrix if matrix.blocks else brief_section(book),
        Section("scorecard", _("Scorecard"), _scorecard_blocks(book), leads=True),
        Section("evidence", _("Evidence"), list(evidence_blocks(result))),
        Section("directions", _("Directions"), list(direction_blocks(book))),
        Section("money", _("Money"), list(money_blocks(result))),
        rejects_section(result.declined),
        cutoffs_section(result),
        Section("reasons", _("Reason codes"), _reason_code_blocks(book)),
        Section("validation", _("Validation"), list(validation_blocks(result))),
        Section("regression", _("Regression"), list(regression_blocks(book))),
        Section("fairness", _("Fairness"), list(fairness_blocks(result))),
        Section("fidelity", _("Fidelity"), list(fidelity_blocks(result))),
        Section("tuning", _("Tuning"), tuning_blocks(result.tuning) if result.tuning else []),
        Section("ranking", _("Ranking"), ranking_blocks(result.ranking) if result.ranking else []),
        Section("splits", _("Splits"), splits, on_paper=False, is_printed=False),
        *closing_sections(result),
    )


def decisions_table(result: Evaluation) -> Table | None:
    """Tabulate the share and the bad rate of each decision, in the main and the later sample."""
    book = result.book
    if not book.has_decisions:
        return None
    deciders = _("Bands") if kind_of(book).has_score else _("Rules")
    fields = [field_of("decision"), Field(deciders, "count")]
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
        parts.append(counted(len(book.overrides), "policy rule"))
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

    def headline(metric: str) -> Headline:
        """Show a metric of the judged sample, with the main sample's for comparison."""
        field = field_of(metric)
        if sample == book.main_sample:
            context = _("{sample} only: no hold-out", sample=sample_name(sample).lower())
        else:
            main_value = getattr(measured.get(book.main_sample), metric, None)
            main_text = f"{sample_name(book.main_sample)} {field.figure(main_value)}"
            context = _("; ").join([sample_name(sample), main_text]).lower()
        boosted_gini = measured[sample].boosted_gini
        if metric == "gini" and not math.isnan(boosted_gini):
            context += _("; a boosted model {figure}", figure=decimal(boosted_gini, 3))
        return field.headline(getattr(measured[sample], metric), context)

    if not book.has_decisions:
        headlines = [headline("accuracy")]
    elif not book.has_bad_rates:
        headlines = [headline("approval_rate"), *_fidelity_headlines(result, sample)]
    else:
        headlines = [headline("approval_rate"), headline("approved_bad_rate"), headline("gini")]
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
    """Say how many rules hold in the later sample or, without one, how many there are."""
    later = later_sample(book)
    checks = Counter(filter(None, (check_of(book, rule, later) for rule in book.deciders)))
    if not later or not checks:
        context = _("on {columns}", columns=counted(len(book.used_columns), "column"))
        return Headline(_("Rules"), Figure(len(book.rules), "count"), context)
    words: dict[Check, str] = {"fails": _("{n} failed"), "not proven": _("{n} not proven")}
    flags = [text.format(n=checks[check]) for check, text in words.items() if checks[check]]
    context = _(
        "{flags} in the {sample}", flags=", ".join(flags), sample=sample_name(later).lower()
    )
    approvals = [check_of(book, rule, later) for rule in book.rules if rule.decision == "approve"]
    if flags and approvals:
        message = _("; approvals that hold: {held} of {all}")
        context += message.format(held=approvals.count("holds"), all=len(approvals))
    tally = _("{held} of {all}", held=checks["holds"], all=checks.total())
    label = _("Bands that hold") if book.bands else _("Rules that hold")
    if book.bands and book.overrides:
        label = _("Rules and bands that hold")
    return Headline(label, Figure(tally, "text"), context.strip())


def _scorecard_blocks(book: RuleBook) -> list[Block]:
    if not kind_of(book).has_bins:
        return []
    tables = [_bins_table(book, column) for column in card_columns(book)]
    return [hit_policy(book), *tables, _scorecard_notes(book)]


def _bins_table(book: RuleBook, column: CardColumn) -> Table:
    later = later_sample(book)
    fields = [field_of("rule"), Field(_("Bin")), Field(_("Points"), "exact")]
    fields += [*usual("loans", "share", "bad_rate").values(), Field(_("WoE"), "decimal", 3)]
    if later:
        fields.append(Field(_("{sample} bad rate", sample=sample_name(later)), "percent"))
    rows = []
    for each in column.bins:
        rule, figures = each.rule, each.figures
        row: list[object] = [rule.id, bin_words(column, each), rule.points]
        row += [figures.rows, figures.coverage, figures.bad_rate, each.woe]
        if later:
            row.append(figures_of(book, rule, later).bad_rate)
        rows.append(row)
    return Table(column_heading(column), fields, rows)


def _scorecard_notes(book: RuleBook) -> str:
    sentences = [
        _("Figures are from the {sample} sample.", sample=sample_name(book.main_sample).lower()),
        _(
            "WoE is ln(share of goods / share of bads), so it is positive in a bin that is safer "
            "than the portfolio. IV adds up WoE times the difference of those shares. A blank that "
            "has no bin is referred."
        ),
    ]
    if book.overrides:
        sentences.append(
            _("The figures include the loans that a policy rule stops, which set no points.")
        )
    return " ".join(sentences)


def _reason_code_blocks(book: RuleBook) -> list[Block]:
    rows = [
        [use.code, _code_text(use), _code_subject(book, use), listed(use.rule_ids)]
        for use in code_uses(book)
    ]
    fields = [Field(_("Code")), Field(_("Text")), Field(_("Given for")), Field(_("Rules"))]
    title = _("Whoever is not approved gets one to four of these codes")
    note = _("Check that each text is true of all that its code is given for.")
    return [Table(title, fields, rows, note)] if rows else []


def _code_text(use: CodeUse) -> str:
    if use.given is None:
        return _("(no code was given, so the name stands in)")
    return use.given.text or _("(worded from the rule)")


def _code_subject(book: RuleBook, use: CodeUse) -> str:
    if not use.column:
        return _("the whole rule")
    title = book.schema[use.column].title
    if use.whens == ["any"]:
        return title
    return f"{title} ({', '.join(map(when_words, use.whens))})"
