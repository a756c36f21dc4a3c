"""In a tree book the rules are the paths of a tree, so exactly one of them matches."""

from rulekit._utils.language import _
from rulekit.errors import RulekitError
from rulekit.model.book import Book, Rule
from rulekit.model.kinds.base import OneRuleDecides
from rulekit.model.steps import CompiledRule, FirstMatch


class TreeKind(OneRuleDecides):
    rules_are_ordered = False
    rules_are_exclusive = True
    keeps_tree = True

    def compile_rules(self, book: Book) -> FirstMatch:
        """An applicant for whom no rule is true passes no step, and so gets the default."""
        if overlap := next(self.overlaps(book), None):
            raise RulekitError(
                f"Rules {' and '.join(overlap)} overlap, so some applicants would get two "
                "answers. `rulekit check` shows who. Change one of the rules."
            )
        compiled = tuple(CompiledRule.of(rule, book) for rule in book.rules)
        steps = tuple(step for rule in compiled for step in rule.match_steps())
        return FirstMatch(book.rules, steps, suspects=(compiled,), exclusive=True)

    def hit_policy(self, book: Book) -> str:
        return _("Exactly one rule applies.")

    def outline_groups(self, book: Book) -> list[tuple[str, tuple[Rule, ...]]]:
        return [(_("The one rule that applies decides"), book.rules)]

    def how_it_is_learned(self) -> list[str]:
        return [
            _(
                "A C4.5 decision tree was grown on the training sample, and each of its paths "
                "became a rule."
            )
        ]
