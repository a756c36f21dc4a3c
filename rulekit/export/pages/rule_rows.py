"""Each rule as the report and the workbook show it."""

from dataclasses import dataclass

from rulekit._utils.formatting import percent_range
from rulekit._utils.language import _
from rulekit.export.palette import risk_tint
from rulekit.model.figures import Check, Figures, check_of, figures_of, later_sample
from rulekit.rules import Rule, RuleBook
from rulekit.text.listing import answer, clauses, row_noun
from rulekit.text.wording import counted


@dataclass(frozen=True)
class RuleRow:
    rule: Rule
    clauses: list[tuple[str, str]]
    train: Figures
    test: Figures
    check: Check | None
    tint: str
    noun: str

    @property
    def answer(self) -> str:
        return answer(self.rule)

    def size(self, figures: Figures) -> str:
        return counted(figures.rows, self.noun) if figures.rows >= 0 else _("not counted")

    def interval(self, figures: Figures) -> str:
        return percent_range(figures.bad_rate_low, figures.bad_rate_high)

    @property
    def check_words(self) -> str:
        return {
            "holds": _("Holds"),
            "worse": _("Worse"),
            "better": _("Better"),
            "too few": _("Too few"),
            None: "",
        }[self.check]


def rule_rows(book: RuleBook) -> list[RuleRow]:
    later = later_sample(book)
    return [
        RuleRow(
            rule,
            clauses(book, rule),
            figures_of(book, rule),
            figures_of(book, rule, later) if later else Figures(),
            check_of(book, rule, later),
            risk_tint(book, rule),
            row_noun(book),
        )
        for rule in book.all_rules
    ]
