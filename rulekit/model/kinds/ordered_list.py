"""In a list book the rules are tried in order, and the first that matches decides."""

from dataclasses import replace

from rulekit._utils.language import _
from rulekit.model.book import Book, Rule
from rulekit.model.kinds.base import OneRuleDecides
from rulekit.model.kinds.tree import TreeKind
from rulekit.model.steps import FirstMatch


class ListKind(OneRuleDecides):
    rules_are_ordered = True
    rules_are_exclusive = False
    keeps_tree = False

    def compile_rules(self, book: Book) -> FirstMatch:
        """An unknown rule stops an applicant, who might have been declined by it."""
        in_order = FirstMatch.in_order(book.rules, book)
        # Whoever the last rule cannot judge gets the default anyway, and needs no step for it.
        steps = [
            step for step in in_order.steps if step.is_match or step.rule is not book.rules[-1]
        ]
        return replace(in_order, steps=tuple(steps))

    def hit_policy(self, book: Book) -> str:
        return _("The first rule that applies decides.")

    def outline_groups(self, book: Book) -> list[tuple[str, tuple[Rule, ...]]]:
        return [(_("In this order: the first rule that applies decides"), book.rules)]

    def how_it_is_learned(self) -> list[str]:
        simplified = _(
            "Conditions and rules that did not earn their place were dropped, and the rest put "
            "in order."
        )
        return [*TreeKind().how_it_is_learned(), simplified]
