"""A book as if-then text."""

from typing import TYPE_CHECKING

from rulekit.counts import TEST, TRAIN
from rulekit.figures import Figures, check_of, counts_of, figures_of
from rulekit.language import _
from rulekit.wording import counted, describe_all, outcome_words, percent, percent_range, times

if TYPE_CHECKING:
    from rulekit.rules import Rule, RuleBook

DEFAULT_WORDS = "a value that the rules need is blank, new or unreadable"
_FLAGS = {
    "worse": " (worse than in training)",
    "better": " (better than in training)",
    "too few": " (too few to judge)",
}


def book_text(book: "RuleBook") -> str:
    target = book.schema.target
    heading = f"{counted(len(book.rules), 'rule')} for {target.name}"
    if book.has_decisions:
        heading += f" = {target.bad}"
    if TRAIN in book.samples:
        total = book.samples[TRAIN].total
        heading += f", counted on {counted(total.n_rows, row_noun(book))}"
        heading += f" of which {percent(total.bad_rate)} went bad" * book.has_decisions
    return "\n\n".join([heading, *(rule_text(book, rule) for rule in book.all_rules)])


def row_noun(book: "RuleBook") -> str:
    return "loan" if book.has_decisions else "row"


def rows_title(book: "RuleBook") -> str:
    return _("Loans") if book.has_decisions else _("Rows")


def clauses(book: "RuleBook", rule: "Rule") -> list[tuple[str, str]]:
    """A rule's conditions as (joining word, condition in words)."""
    if rule is book.default:
        return [("IF", DEFAULT_WORDS)]
    words = describe_all(rule.conditions, book.schema)
    joined = [("AND" if index else "IF", each) for index, each in enumerate(words)]
    return joined or [("FOR", "everyone")]


def rule_text(book: "RuleBook", rule: "Rule") -> str:
    figures = figures_of(book, rule)
    lead = f"{rule.id:<8} {(rule.decision or '').capitalize():<{9 * book.has_decisions}}"
    lines = [f"{join} {words}" for join, words in clauses(book, rule)]
    if not (rule is book.default and book.has_decisions):
        lines.append(f"THEN {outcome_words(rule.outcome, book.schema.target)}")
    if figures.rows > 0 and rule is not book.default:
        lines[-1] += f", confidence {percent(figures.confidence, 0)}"
    evidence = " · ".join(_evidence(book, rule, figures))
    return lead + f"\n{' ' * len(lead)}".join(lines) + f"\n{'':<9}{evidence}"


def _evidence(book: "RuleBook", rule: "Rule", figures: Figures) -> list[str]:
    if counts_of(book, rule) is None:
        return ["not counted yet"]
    parts = [f"{counted(figures.rows, row_noun(book))} ({percent(figures.coverage)})"]
    if figures.rows and book.has_decisions:
        interval = percent_range(figures.bad_rate_low, figures.bad_rate_high)
        parts.append(f"{percent(figures.bad_rate)} went bad ({interval})")
        parts.append(f"{times(figures.lift)} the portfolio")
    if check := check_of(book, rule):
        later = figures_of(book, rule, TEST)
        rate = percent(later.bad_rate if book.has_decisions else later.confidence)
        shown = f"{rate} of {later.rows:,}" if later.rows else "none"
        parts.append(f"hold-out {shown}{_FLAGS.get(check, '')}")
    return parts
