"""A book as the rows of an indented tree, which stays legible at page width however deep it is."""

from dataclasses import dataclass

from rulekit.language import _
from rulekit.listing import clauses
from rulekit.nodes import depths, descendants
from rulekit.rules import Rule, RuleBook
from rulekit.wording import describe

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
    twigs = _tree(book)
    return [
        *twigs,
        Twig(0, _("Otherwise: {words}", words=clauses(book, book.default)[0][1]), (book.default,)),
    ]


def _tree(book: RuleBook) -> list[Twig]:
    tree, by_id = book.tree, {rule.id: rule for rule in book.rules}
    twigs = [Twig(None, _("All applicants") if book.has_decisions else _("All rows"))]
    if len(book.rules) == 1:
        return [*twigs, Twig(0, _("everyone"), book.rules)]
    depth = depths(tree)
    deepest = _deepest_that_fits(book, depth)
    parents = {child: index for index, node in enumerate(tree) for child in node.children}
    position = {0: 0}
    for index in descendants(tree, 0):
        node = tree[index]
        if node.condition and depth[index] <= deepest:
            under = descendants(tree, index) if depth[index] == deepest else [index]
            rules = tuple(by_id[name] for each in under if (name := tree[each].rule))
            words = describe(node.condition, book.schema[node.condition.column])
            position[index] = len(twigs)
            twigs.append(Twig(position[parents[index]], words, rules))
    return twigs


def _deepest_that_fits(book: RuleBook, depth: list[int]) -> int:
    def ends(limit: int) -> int:
        nodes = zip(book.tree, depth, strict=True)
        return sum(at == limit or (at < limit and not node.children) for node, at in nodes)

    return max(at for at in range(1, _MOST_DEPTH + 1) if at == 1 or ends(at) <= _MOST_LEAVES)
