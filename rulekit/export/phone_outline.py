"""On a phone, the report shows the book as indented text, since the diagram is too wide."""

from collections.abc import Sequence
from dataclasses import dataclass

from rulekit._utils.formatting import percent
from rulekit._utils.language import _
from rulekit.book.figures import counts_of, figures_of, rate_of
from rulekit.book.kinds import kind_of
from rulekit.model.counts import add_up, ratio
from rulekit.model.nodes import depths, descendants
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import answer, clauses, conditions_text, rate_title, sample_name
from rulekit.text.wording import counted, describe

# Beyond these limits, several rules are folded into one row.
_MAX_LEAVES = 60
_MAX_DEPTH = 20


@dataclass(frozen=True)
class OutlineRow:
    """One row of the outline: a heading, or a branch of the tree.

    `parent` is the index of the row that it is indented under, or None for the root. `rules` is
    empty if other rows are indented under it. Otherwise it has the rule that the row ends on, or
    several rules that are folded together.
    """

    parent: int | None
    text: str
    rules: tuple[Rule, ...] = ()


def outline_rows(book: RuleBook) -> list[OutlineRow]:
    """List the rows from the top down. The root is first, and parents come before children."""
    rows = [OutlineRow(None, _("All applicants") if book.has_decisions else _("All rows"))]
    if book.overrides:
        heading = _("First, the overrides: the first that applies decides")
        _add_group(rows, book, heading, book.overrides)
    tree_has_splits = len(book.tree) > 1
    if tree_has_splits:
        if book.overrides:
            rows.append(OutlineRow(0, _("Then the tree")))
        _add_tree(rows, book)
    else:
        for heading, rules in kind_of(book).outline_groups(book):
            _add_group(rows, book, heading, rules)
    _joining_word, default_text = clauses(book, book.default)[0]
    rows.append(OutlineRow(0, _("Otherwise: {words}", words=default_text), (book.default,)))
    return rows


def leaf_headings(book: RuleBook) -> list[str]:
    if not book.has_decisions:
        return [_("Rule"), _("Outcome"), _("Right"), _("Share")]
    answer_heading = _("Effect") if kind_of(book).has_score else _("Decision")
    return [_("Rule"), answer_heading, rate_title(book), _("Share")]


def leaf_cells(book: RuleBook, rules: Sequence[Rule]) -> list[str]:
    """Give the four cells of a leaf, for one rule or for several that are folded together."""
    first = rules[0]
    if len(rules) == 1:
        coverage = figures_of(book, first).coverage
        return [first.id, answer(first), percent(rate_of(book, first)), percent(coverage)]
    is_mixed = len({answer(rule) for rule in rules}) > 1
    shared_answer = _("Mixed") if is_mixed else answer(first)
    counts = [counts_of(book, rule) for rule in rules]
    share = bad_rate = None
    # A row can match several points rules, so their counts cannot be added up.
    if all(counts) and first.points is None:
        total = add_up(filter(None, counts), book.schema.target.n_counted)
        share = ratio(total.weight, book.samples[book.main_sample].total.weight)
        bad_rate = total.bad_rate if book.has_decisions else None
    return [counted(len(rules), "rule"), shared_answer, percent(bad_rate), percent(share)]


def outline_notes(book: RuleBook, rows: Sequence[OutlineRow]) -> str:
    sentences = []
    if book.tree:
        sentences.append(_("Follow the true branch at each fork."))
    sample = sample_name(book.main_sample).lower()
    sentences.append(_("Figures are from the {sample} sample.", sample=sample))
    if n_folded := sum(len(row.rules) for row in rows if len(row.rules) > 1):
        sentences.append(_("{n} deeper rules are folded into the grey boxes.", n=n_folded))
    return " ".join(sentences)


def _add_group(rows: list[OutlineRow], book: RuleBook, heading: str, rules: Sequence[Rule]) -> None:
    """Append a heading under the root, and a row for each rule under that heading."""
    parent = len(rows)
    rows.append(OutlineRow(0, heading))
    for rule in rules[:_MAX_LEAVES]:
        rows.append(OutlineRow(parent, conditions_text(book, rule), (rule,)))
    if folded := tuple(rules[_MAX_LEAVES:]):
        text = conditions_text(book, folded[0]) if len(folded) == 1 else _("The other rules")
        rows.append(OutlineRow(parent, text, folded))


def _add_tree(rows: list[OutlineRow], book: RuleBook) -> None:
    """Append the tree's branches under the last row. The deepest shown fold in all below them."""
    tree = book.tree
    rule_by_id = {rule.id: rule for rule in book.rules}
    node_depths = depths(tree)
    depth_limit = _deepest_level_that_fits(book, node_depths)
    parent_of = {child: index for index, node in enumerate(tree) for child in node.children}
    row_of_node = {0: len(rows) - 1}
    for index in descendants(tree, 0):
        condition = tree[index].condition
        if not condition or node_depths[index] > depth_limit:
            continue
        covered = descendants(tree, index) if node_depths[index] == depth_limit else [index]
        rule_ids = [tree[node_index].rule for node_index in covered]
        rules = tuple(rule_by_id[rule_id] for rule_id in rule_ids if rule_id)
        text = describe(condition, book.schema[condition.column])
        row_of_node[index] = len(rows)
        rows.append(OutlineRow(row_of_node[parent_of[index]], text, rules))


def _deepest_level_that_fits(book: RuleBook, node_depths: list[int]) -> int:
    """Find the greatest depth at which the cut tree has few enough leaves. It is at least 1."""
    for limit in range(_MAX_DEPTH, 1, -1):
        n_leaves = sum(
            depth == limit or (depth < limit and not node.children)
            for node, depth in zip(book.tree, node_depths, strict=True)
        )
        if n_leaves <= _MAX_LEAVES:
            return limit
    return 1
