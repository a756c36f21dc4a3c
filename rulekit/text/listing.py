"""This module writes a book as if-then text, and words the titles that all outputs share."""

import textwrap

from rich.cells import cell_len

from rulekit._utils.formatting import decimal, percent, percent_range, times
from rulekit._utils.language import _
from rulekit._utils.weights import weighted_by
from rulekit.book.data import Book
from rulekit.book.figures import (
    CardBin,
    CardColumn,
    Check,
    Figures,
    card_columns,
    check_of,
    column_heading,
    counts_of,
    figures_of,
    has_chosen_guide,
    later_sample,
    leading_rate,
)
from rulekit.book.kinds import kind_of
from rulekit.model.counts import RECOUNT, TEST, TRAIN, Counts
from rulekit.rules import Rule
from rulekit.text.loan_terms import terms_text
from rulekit.text.wording import counted, decision_word, describe_all, predicate

# The widths, in characters, of the columns before a rule's conditions.
_ID_WIDTH = 8
_DECISION_WIDTH = 9
_POINTS_WIDTH = 13

_LETTERS_OF_BIN = 36  # a longer description runs on to further lines
_FIGURE_WIDTH = 9


def sample_name(name: str) -> str:
    """Return the title of a standard sample. Any other keeps the name that the user gave it."""
    return {TRAIN: _("Training"), TEST: _("Hold-out"), RECOUNT: _("Recount")}.get(name, name)


def row_noun(book: Book) -> str:
    """Return the noun for one row, in the untranslated form that `counted` takes."""
    return "loan" if book.has_decisions else "row"


def rows_title(book: Book) -> str:
    return _("Loans") if book.has_decisions else _("Rows")


def with_weighting_note(text: str, column: str | None) -> str:
    """Add to a text what the weights in this column bear on, if there is one."""
    note = _('Rates, shares and amounts are weighted by "{column}". Numbers of loans are not.')
    return f"{text} {note.format(column=column) if column else ''}".strip()


def size_and_bad_rate(book: Book, total: Counts) -> str:
    """Word a sample, as in "900 loans of which 12% went bad"."""
    size, rate = counted(total.n_rows, row_noun(book)), percent(total.bad_rate)
    column = weighted_by(book.schema)
    if not book.has_bad_rates:
        return size + (_(' (rates are weighted by "{column}")', column=column) if column else "")
    if column:
        return size + _('. Weighted by "{column}", {rate} went bad', column=column, rate=rate)
    return size + _(" of which {rate} went bad", rate=rate)


def rate_title(book: Book) -> str:
    titles = {"bad_rate": _("Bad rate"), "confidence": _("Confidence"), "risk": _("Risk")}
    return titles[leading_rate(book)]


def risk_title(book: Book) -> str:
    """Name a rule's `risk`. Where no outcome is known, it may be only a rank."""
    return _("Expected bad rate") if book.has_bad_rates else _("Risk")


def check_words(check: Check | None) -> str:
    words = {"holds": _("Holds"), "fails": _("Fails"), "not proven": _("Not proven")}
    return words[check] if check else ""


def hit_policy(book: Book) -> str:
    """Explain how the book's rules combine, in a sentence or two."""
    words = kind_of(book).hit_policy(book)
    return f"{_('Policy rules are tried first, in order.')} {words}" if book.overrides else words


def risk_meaning(book: Book) -> str:
    """Explain what the risk figure means in this book."""
    guide = book.provenance.guide
    if not book.has_bad_rates and guide and (guide.kind, guide.high) == ("model", "risky"):
        return _("Risk is the guide's mean chance of going bad. No outcome has tested it.")
    if not book.has_bad_rates:
        return _(
            "Risk is no chance of going bad here, but a rank: the mean percentile of the guide's "
            "scores, from the safest up."
        )
    if kind_of(book).has_score:
        return _("The expected bad rate, or risk, is the estimate that the score stands for.")
    if guide:
        return _(
            "The expected bad rate, or risk, is a rule's own bad rate, smoothed towards that "
            "which the guiding model predicts."
        )
    return _(
        "The expected bad rate, or risk, is a rule's own bad rate, smoothed so that a small rule "
        "leans on its wider group."
    )


def lapse_notice() -> str:
    return _("An earlier sign-off has lapsed, because the book was changed after it was signed.")


def clauses(book: Book, rule: Rule) -> list[tuple[str, str]]:
    """Word a rule's conditions as pairs, such as ("IF", "Debt is over 900") and ("AND", ...)."""
    if rule is book.default:
        if kind_of(book).has_gap(book):
            words = _("no rule covers the values, or one is blank, new, unreadable or out of range")
            return [(_("IF"), words)]
        return [(_("IF"), _("a value that is needed is blank, new, unreadable or out of range"))]
    if rule in book.bands:
        return [(_("IF"), _band_range(book, book.bands.index(rule)))]
    if not rule.conditions:
        is_only_rule = len(book.deciders) == 2  # the other is the default
        if is_only_rule or kind_of(book).has_score:
            return [(_("FOR"), _("everyone"))]
        return [(_("FOR"), _("everyone else"))]
    pairs: list[tuple[str, str]] = []
    for side in rule.sides:
        first, *others = describe_all(side, book.schema)
        pairs.append((_("OR IF") if pairs else _("IF"), first))
        pairs += [(_("AND"), condition) for condition in others]
    return pairs


def conditions_text(book: Book, rule: Rule) -> str:
    """Word a rule's conditions on one line, with no leading IF. The default rule has none."""
    if rule is book.default:
        return ""
    if not rule.conditions:
        return clauses(book, rule)[0][1]
    sides = []
    for side in rule.sides:
        parts = describe_all(side, book.schema)
        if len(parts) > 1:  # "A is 1, or blank AND B is 2" could be read in two ways
            parts = [f"({part})" if _(", or ") in part else part for part in parts]
        text = f" {_('AND')} ".join(parts)
        sides.append(f"({text})" if len(parts) > 1 and rule.alternatives else text)
    return f" {_('OR')} ".join(sides)


def _band_range(book: Book, index: int) -> str:
    """Word the range of scores that the band at `index` decides."""
    low = book.bands[index].from_score
    high = book.bands[index + 1].from_score if index + 1 < len(book.bands) else None
    if high is None:
        if low is None:
            return _("the score is anything")
        return _("the score is at least {low}", low=low)
    if low is None:
        return _("the score is under {high}", high=high)
    return _("the score is from {low} to {high}", low=low, high=high - 1)


def answer(rule: Rule) -> str:
    """Word what a rule gives: its points, its decision, or else its outcome."""
    if rule.points is not None:
        return _("{points} points", points=f"{rule.points:+}")
    return decision_word(rule.decision) if rule.decision else str(rule.outcome)


def book_text(book: Book) -> str:
    """Write the whole book as it is printed: a heading, and then a paragraph for each rule."""
    heading = [summary_line(book)]
    if not kind_of(book).rules_are_exclusive or book.overrides:
        heading.append(hit_policy(book))
    if has_chosen_guide(book):
        heading.append(risk_meaning(book))
    if book.signoff_lapsed:
        heading.append(lapse_notice())
    return "\n\n".join(["\n".join(heading), *_paragraphs(book)])


def _paragraphs(book: Book) -> list[str]:
    """Write a paragraph for each rule, except that a scorecard's bins have one for each column."""
    if not kind_of(book).has_bins:
        return [rule_text(book, rule) for rule in book.all_rules]
    before = (*book.overrides, *(rule for rule in book.rules if not rule.conditions))
    return [
        *(rule_text(book, rule) for rule in before),
        *_card_paragraphs(book),
        *(rule_text(book, rule) for rule in (*book.bands, book.default)),
    ]


def summary_line(book: Book) -> str:
    """Say how many rules there are, what they predict, and on what rows they were counted."""
    target = book.schema.target
    line = _("{rules} for {target}", rules=counted(len(book.rules), "rule"), target=target.name)
    if book.has_bad_rates:
        line += f" = {target.bad}"
    if book.main_sample not in book.samples:
        return line
    total = book.samples[book.main_sample].total
    return line + _(", counted on {rows}", rows=size_and_bad_rate(book, total))


def rule_text(book: Book, rule: Rule) -> str:
    """Write one rule: its id and answer, a line for each condition, and a line of figures."""
    figures = figures_of(book, rule)
    has_score = kind_of(book).has_score
    lines = [f"{keyword} {condition}" for keyword, condition in clauses(book, rule)]
    if then := _conclusion(book, rule, figures):
        lines.append(f"{_('THEN')} {then}")
    if rule.terms:
        lines.append(f"{_('GIVE')} {terms_text(rule)}")

    prefix = rule.id.ljust(_ID_WIDTH) + " "
    if book.has_decisions:
        prefix += answer(rule).ljust(_POINTS_WIDTH if has_score else _DECISION_WIDTH)
    indented_break = "\n" + " " * len(prefix)
    evidence = " " * (_ID_WIDTH + 1) + " · ".join(_evidence(book, rule, figures))
    return prefix + indented_break.join(lines) + "\n" + evidence


def _conclusion(book: Book, rule: Rule, figures: Figures) -> str:
    """Word what follows THEN: the decision and its risk or, with no decisions, the outcome."""
    if not book.has_decisions:
        confidence = _(", confidence {share}", share=percent(figures.confidence, 0))
        return str(rule.outcome) + (confidence if figures.rows > 0 else "")
    if rule is book.default or rule.risk is None:
        return ""
    decision = answer(rule).lower()
    if rule.id in book.awaiting_risk:
        return decision
    return decision + _(", ") + f"{risk_title(book).lower()} {percent(rule.risk)}"


def _evidence(book: Book, rule: Rule, figures: Figures) -> list[str]:
    """Word the figures that stand under a rule, one phrase for each."""
    if counts_of(book, rule) is None:
        return [_("not counted since the last edit")]
    size, share = counted(figures.rows, row_noun(book)), percent(figures.coverage)
    phrases = [f"{size} ({share})"]
    if weighted_by(book.schema):
        phrases = [size, _("by weight: {share} of all", share=share)]
    if figures.rows and book.has_bad_rates:
        interval = percent_range(figures.bad_rate_low, figures.bad_rate_high)
        phrases.append(
            _("{rate} went bad ({interval})", rate=percent(figures.bad_rate), interval=interval)
        )
        phrases.append(_("{lift} the portfolio", lift=times(figures.lift)))
    sample = later_sample(book)
    if sample and book.schema.target.is_observed and counts_of(book, rule, sample):
        phrases.append(_later_evidence(book, rule, sample))
    if full_rules := (book.provenance.stands_for or {}).get(rule.id):
        phrases.append(_("stands for {rules}", rules=_(", ").join(full_rules)))
    return phrases


def _later_evidence(book: Book, rule: Rule, sample: str) -> str:
    """Word how a rule did on a later sample, as in "hold-out 71% of 90 (holds)"."""
    figures = figures_of(book, rule, sample)
    if figures.rows:
        rate = figures.bad_rate if book.has_decisions else figures.confidence
        result = _("{rate} of {rows}", rate=percent(rate), rows=f"{figures.rows:,}")
        if weighted_by(book.schema):
            result = percent(rate)
    else:
        result = _("none")
    words = f"{sample_name(sample).lower()} {result}"
    check = check_words(check_of(book, rule, sample)).lower()
    return f"{words} ({check})" if check else words


def bin_words(column: CardColumn, card_bin: CardBin) -> str:
    """Word a bin without its column, as in "over 2 and at most 5"."""
    return predicate(card_bin.rule.conditions[0], column.column)


def _card_paragraphs(book: Book) -> list[str]:
    """Write each column, with the bad rates of a later sample too if there is one."""
    later = later_sample(book)
    headings = [_("Points"), _("Loans"), _("Share"), _("Bad rate"), _("WoE")]
    if later:
        headings.append(sample_name(later))
    id_width = max(cell_len(rule.id) for rule in book.rules) + 2
    paragraphs = []
    for column in card_columns(book):
        lines = [column_heading(column), _line("", id_width, "", headings)]
        for each in column.bins:
            figures = each.figures
            cells = [f"{each.rule.points:+}", decimal(figures.rows, 0), percent(figures.coverage)]
            cells += [percent(figures.bad_rate), decimal(each.woe, 3)]
            if later:
                cells.append(percent(figures_of(book, each.rule, later).bad_rate))
            first, *others = textwrap.wrap(bin_words(column, each), _LETTERS_OF_BIN)
            lines.append(_line(each.rule.id, id_width, first, cells))
            lines += [" " * (id_width + 2) + words for words in others]
        paragraphs.append("\n".join(lines))
    return paragraphs


def _line(rule_id: str, id_width: int, words: str, cells: list[str]) -> str:
    left = rule_id + _padding(rule_id, id_width) + words + _padding(words, _LETTERS_OF_BIN)
    return left + "".join(" " + _padding(cell, _FIGURE_WIDTH - 1) + cell for cell in cells)


def _padding(text: str, width: int) -> str:
    """Count in the cells of a terminal, where a Chinese character takes two."""
    return " " * (width - cell_len(text))
