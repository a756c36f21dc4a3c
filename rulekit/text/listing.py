"""A book as if-then text."""

from rulekit._utils.formatting import percent, percent_range, times
from rulekit._utils.language import _
from rulekit.counts import RECOUNT, TEST, TRAIN
from rulekit.model.book import Book, Rule
from rulekit.model.figures import (
    Figures,
    check_of,
    counts_of,
    figures_of,
    later_sample,
    leading_rate,
)
from rulekit.model.kinds import kind_of
from rulekit.text.wording import counted, decision_word, describe_all, outcome_words


def sample_name(name: str) -> str:
    return {TRAIN: _("Training"), TEST: _("Hold-out"), RECOUNT: _("Recount")}.get(name, name)


def row_noun(book: Book) -> str:
    return "loan" if book.has_decisions else "row"


def rows_title(book: Book) -> str:
    return _("Loans") if book.has_decisions else _("Rows")


def rate_title(book: Book) -> str:
    titles = {"bad_rate": _("Bad rate"), "confidence": _("Confidence"), "risk": _("Risk")}
    return titles[leading_rate(book)]


def hit_policy(book: Book) -> str:
    """How the rules combine, in a sentence or two."""
    words = kind_of(book).hit_policy(book)
    return f"{_('Overrides are tried first, in order.')} {words}" if book.overrides else words


def risk_meaning(book: Book) -> str:
    guide = book.provenance.guide
    if not book.has_bad_rates and guide and (guide.kind, guide.high) == ("model", "risky"):
        return _("Risk is the guide's mean chance of going bad. No outcome has tested it.")
    if not book.has_bad_rates:
        return _(
            "Risk is no chance of going bad here, but a rank: the mean percentile of the guide's "
            "scores, from the safest up."
        )
    if kind_of(book).has_score:
        return _("Risk is the estimate that the score stands for, not an observed rate.")
    if guide:
        return _(
            "Risk is an estimate, not an observed rate: the bad rate smoothed towards the guide's."
        )
    return _(
        "Risk is an estimate: the bad rate, smoothed so that a small rule leans on its wider group."
    )


def clauses(book: Book, rule: Rule) -> list[tuple[str, str]]:
    """A rule's conditions as (joining word, condition in words)."""
    if rule is book.default:
        return [(_("IF"), _("a value is blank, new or unreadable, and no rule can decide"))]
    if rule in book.bands:
        return [(_("IF"), band_words(book, book.bands.index(rule)))]
    words = describe_all(rule.conditions, book.schema)
    joined = [(_("AND") if index else _("IF"), each) for index, each in enumerate(words)]
    is_alone = len(book.deciders) == 2 or kind_of(book).has_score
    return joined or [(_("FOR"), _("everyone") if is_alone else _("everyone else"))]


def conditions_text(book: Book, rule: Rule) -> str:
    if rule is book.default:
        return ""
    return f" {_('AND')} ".join(words for _join, words in clauses(book, rule))


def band_words(book: Book, index: int) -> str:
    low = book.bands[index].from_score
    high = book.bands[index + 1].from_score if index + 1 < len(book.bands) else None
    if high is None:
        return (
            _("the score is anything") if low is None else _("the score is at least {low}", low=low)
        )
    if low is None:
        return _("the score is under {high}", high=high)
    return _("the score is from {low} to {high}", low=low, high=high - 1)


def answer(rule: Rule) -> str:
    """A rule's decision, its points or its outcome."""
    if rule.points is not None:
        return _("{points} points", points=f"{rule.points:+}")
    return decision_word(rule.decision) if rule.decision else str(rule.outcome)


def book_text(book: Book) -> str:
    target = book.schema.target
    heading = _("{rules} for {target}", rules=counted(len(book.rules), "rule"), target=target.name)
    heading += f" = {target.bad}" * book.has_bad_rates
    if book.main_sample in book.samples:
        total = book.samples[book.main_sample].total
        rows, rate = counted(total.n_rows, row_noun(book)), percent(total.bad_rate)
        heading += _(", counted on {rows}", rows=rows)
        heading += _(" of which {rate} went bad", rate=rate) * book.has_bad_rates
        if book.schema.weight:
            heading += _(' (rates are weighted by "{column}")', column=book.schema.weight)
    if not kind_of(book).rules_are_exclusive or book.overrides:
        heading += f"\n{hit_policy(book)}"
    if book.provenance.guide:
        heading += f"\n{risk_meaning(book)}"
    return "\n\n".join([heading, *(rule_text(book, rule) for rule in book.all_rules)])


def rule_text(book: Book, rule: Rule) -> str:
    figures = figures_of(book, rule)
    width = (13 if kind_of(book).has_score else 9) * book.has_decisions
    lead = f"{rule.id:<8} {answer(rule) * book.has_decisions:<{width}}"
    lines = [f"{join} {words}" for join, words in clauses(book, rule)]
    if not book.has_decisions or (
        book.has_bad_rates and rule is not book.default and not kind_of(book).has_score
    ):
        lines.append(f"{_('THEN')} {outcome_words(rule.outcome, book.schema.target)}")
        if figures.rows > 0:
            lines[-1] += _(", confidence {share}", share=percent(figures.confidence, 0))
    evidence = " · ".join(_evidence(book, rule, figures))
    return lead + f"\n{' ' * len(lead)}".join(lines) + f"\n{'':<9}{evidence}"


def _evidence(book: Book, rule: Rule, figures: Figures) -> list[str]:
    if counts_of(book, rule) is None:
        return [_("not counted since the last edit")]
    parts = [f"{counted(figures.rows, row_noun(book))} ({percent(figures.coverage)})"]
    if figures.rows and book.has_bad_rates:
        interval = percent_range(figures.bad_rate_low, figures.bad_rate_high)
        parts.append(
            _("{rate} went bad ({interval})", rate=percent(figures.bad_rate), interval=interval)
        )
        parts.append(_("{lift} the portfolio", lift=times(figures.lift)))
    if (name := later_sample(book)) and (check := check_of(book, rule, name)):
        later = figures_of(book, rule, name)
        rate = percent(later.bad_rate if book.has_decisions else later.confidence)
        shown = (
            _("{rate} of {rows}", rate=rate, rows=f"{later.rows:,}") if later.rows else _("none")
        )
        flag = {
            "worse": _(" (worse than in training)"),
            "better": _(" (better than in training)"),
            "too few": _(" (too few to judge)"),
        }
        parts.append(f"{sample_name(name).lower()} {shown}{flag.get(check, '')}")
    return parts
