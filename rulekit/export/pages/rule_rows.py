"""Each rule as the report and the workbook show it."""

from dataclasses import dataclass

from rulekit.counts import TEST, TRAIN
from rulekit.export.palette import risk_tint
from rulekit.figures import Check, Figures, check_of, figures_of
from rulekit.language import _
from rulekit.listing import clauses
from rulekit.rules import Rule, RuleBook


@dataclass(frozen=True)
class RuleRow:
    rule: Rule
    clauses: list[tuple[str, str]]
    train: Figures
    test: Figures
    check: Check | None
    tint: str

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
    return [
        RuleRow(
            rule,
            clauses(book, rule),
            figures_of(book, rule, TRAIN),
            figures_of(book, rule, TEST),
            check_of(book, rule),
            risk_tint(book, rule),
        )
        for rule in book.all_rules
    ]
