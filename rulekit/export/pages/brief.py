"""The policy in brief, with which the report, the workbook and the terminal lead."""

from rulekit._utils.language import _
from rulekit.analysis.brief import brief_of, is_shorter
from rulekit.book.figures import figures_of, later_sample
from rulekit.errors import RulekitError
from rulekit.export.blocks import Field, Figure, Section, Table
from rulekit.export.pages.common import field_of
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import answer, clauses, conditions_text, hit_policy, sample_name
from rulekit.text.loan_terms import terms_text
from rulekit.text.wording import counted

_MOST_RULES = 100  # the brief of a larger book would itself run to pages


def brief_section(book: RuleBook) -> Section:
    """Give the section in the current language. It is empty if the book cannot be shortened."""
    brief = _brief_to_show(book)
    return Section("brief", _("In brief"), [brief_table(brief)] if brief else [], leads=True)


def _brief_to_show(book: RuleBook) -> RuleBook | None:
    if book.provenance.stands_for:
        return book
    if len(book.rules) > _MOST_RULES:
        return None
    try:
        brief = brief_of(book)
    except RulekitError:
        return None
    return brief if is_shorter(brief, book) else None


def brief_table(brief: RuleBook) -> Table:
    """Tabulate a brief's rules, with their figures and the rules that each stands for."""
    stands_for, later = brief.provenance.stands_for or {}, later_sample(brief)
    answers = field_of("decision") if brief.has_decisions else Field(_("Outcome"))
    fields = [field_of("rule"), answers, field_of("when")]
    if brief.term_types:
        fields.append(Field(_("Terms")))
    figures = _figure_fields(brief, later)
    rows = [
        [
            rule.id,
            rule.decision or Figure(answer(rule), "text"),
            _when(brief, rule),
            *([terms_text(rule)] if brief.term_types else []),
            *(getattr(figures_of(brief, rule, sample), name) for sample, name in figures),
            _(", ").join(stands_for.get(rule.id, ())),
        ]
        for rule in brief.all_rules
    ]
    title = _(
        "The decisions of {full}, in {rules} with {conditions}",
        full=counted(sum(map(len, stands_for.values())), "rule"),
        rules=counted(len(brief.rules), "rule"),
        conditions=counted(sum(len(rule.conditions) for rule in brief.rules), "condition"),
    )
    note = _(
        "A rule's figures are those of the full rules that it stands for, which give each "
        "applicant's risk and reasons."
    )
    fields += [*figures.values(), Field(_("Stands for"))]
    return Table(title, fields, rows, f"{hit_policy(brief)} {note}")


def _when(brief: RuleBook, rule: Rule) -> str:
    return conditions_text(brief, rule) or clauses(brief, rule)[0][1]


def _figure_fields(brief: RuleBook, later: str | None) -> dict[tuple[str | None, str], Field]:
    """Give the figures to show, by their sample and name. None is the main sample."""
    fields: dict[tuple[str | None, str], Field] = {}
    fields[None, "coverage"] = Field(_("Coverage"), "percent")
    if not brief.schema.target.is_observed:
        return fields
    rate = "bad_rate" if brief.has_decisions else "confidence"
    fields[None, "confidence"] = Field(_("Confidence"), "percent")
    if brief.has_decisions:
        fields[None, rate] = field_of(rate)
    if later:
        figure = fields[None, rate].title.lower()
        title = _("{sample} {figure}", sample=sample_name(later), figure=figure)
        fields[later, rate] = Field(title, "percent")
    return fields
