"""A book as the rows of an indented tree, which stays legible at page width however deep it is."""

from collections.abc import Sequence
from dataclasses import dataclass

from rulekit._utils.language import _
from rulekit.model.kinds import kind_of
from rulekit.nodes import depths, descendants
from rulekit.rules import Rule, RuleBook
from rulekit.text.listing import clauses, conditions_text
from rulekit.text.wording import describe

_MOST_LEAVES = 60
_MOST_DEPTH = 20


@dataclass(frozen=True)
class Twig:
    """One branch. It ends on no rule, on one, or on several that are folded together."""

    parent: int | None
    words: str
    rules: tuple[Rule, ...] = ()


def outline(book: RuleBook) -> list[Twig]:
    """Parents come before their children, and the first twig is the root."""
    twigs = [Twig(None, _("All applicants") if book.has_decisions else _("All rows"))]

    def group(title: str, rules: Sequence[Rule]) -> None:
        twigs.append(Twig(0, title))
        parent, shown = len(twigs) - 1, rules[:_MOST_LEAVES]
        twigs.extend(Twig(parent, conditions_text(book, rule), (rule,)) for rule in shown)
        if rest := tuple(rules[_MOST_LEAVES:]):
            words = conditions_text(book, rest[0]) if len(rest) == 1 else _("The other rules")
            twigs.append(Twig(parent, words, rest))

    if book.overrides:
        group(_("First, the overrides: the first that applies decides"), book.overrides)
    if len(book.tree) < 2:
        for title, rules in kind_of(book).outline_groups(book):
            group(title, rules)
    else:
        if book.overrides:
            twigs.append(Twig(0, _("Then the tree")))
        _add_tree(book, twigs)
    otherwise = _("Otherwise: {words}", words=clauses(book, book.default)[0][1])
    return [*twigs, Twig(0, otherwise, (book.default,))]


def _add_tree(book: RuleBook, twigs: list[Twig]) -> None:
    tree, by_id = book.tree, {rule.id: rule for rule in book.rules}
    depth = depths(tree)
    deepest = _deepest_that_fits(book, depth)
    parents = {child: index for index, node in enumerate(tree) for child in node.children}
    position = {0: len(twigs) - 1}
    for index in descendants(tree, 0):
        node = tree[index]
        if node.condition and depth[index] <= deepest:
            under = descendants(tree, index) if depth[index] == deepest else [index]
            rules = tuple(by_id[name] for each in under if (name := tree[each].rule))
            words = describe(node.condition, book.schema[node.condition.column])
            position[index] = len(twigs)
            twigs.append(Twig(position[parents[index]], words, rules))


def _deepest_that_fits(book: RuleBook, depth: list[int]) -> int:
    def ends(limit: int) -> int:
        nodes = zip(book.tree, depth, strict=True)
        return sum(at == limit or (at < limit and not node.children) for node, at in nodes)

    return max(at for at in range(1, _MOST_DEPTH + 1) if at == 1 or ends(at) <= _MOST_LEAVES)
