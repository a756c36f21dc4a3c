"""Finds the limits that an analyst's shaping broke, and the side effects of a step."""

from collections.abc import Iterator
from typing import NamedTuple

from rulekit._utils.formatting import decimal, listed
from rulekit._utils.language import _
from rulekit.book.data import Book, is_current
from rulekit.book.shaping import ShapingStep
from rulekit.induction.criteria import TOLERANCE
from rulekit.learning.shaping.branches import unnamed_levels
from rulekit.learning.shaping.loans import tree_settings
from rulekit.model.counts import TRAIN
from rulekit.model.nodes import branch_conditions, depths, descendants
from rulekit.model.risk_estimates import rules_in_order
from rulekit.rules import Rule
from rulekit.text.wording import decision_word

_MOST_NAMED = 8


class Flag(NamedTuple):
    rules: tuple[str, ...]
    text: str


def broken_limits(book: Book) -> list[Flag]:
    """List the limits of the book's own settings that its rules break, in the current language."""
    return [*_size_flags(book), *_monotone_flags(book)]


def side_effects(before: Book, after: Book, node: int, step: ShapingStep) -> Iterator[str]:
    """Tell of what a step at this node did that the analyst may not have meant."""
    kept = {rule.id: rule for rule in after.rules}
    gone = [rule.id for rule in before.rules if rule.id not in kept]
    if gone and step.action == "move":
        yield _("No applicant can now reach {rules}, which the move drops.", rules=listed(gone))
    under = {before.tree[index].rule for index in descendants(before.tree, node)}
    for old in before.rules:
        new = kept.get(old.id)
        yield from _lost_hand_work(old, new, is_asked=step.action == "decide" and old.id in under)
        if new and new.decision != old.decision and old.id not in under:
            yield _(
                "The cut-offs were chosen again, so {rule} goes from {before} to {after}.",
                rule=old.id,
                before=decision_word(old.decision or ""),
                after=decision_word(new.decision or ""),
            )
    branches = branch_conditions(after.tree, node)
    if branches and branches[0].column == step.column:
        unnamed, named = unnamed_levels(step, branches, after.schema[branches[0].column])
        if unnamed:
            yield _(
                "No group names {unnamed}, so the riskiest branch takes them too: that of {named}.",
                unnamed=_first_few(unnamed),
                named=_first_few(named),
            )


def _lost_hand_work(old: Rule, new: Rule | None, is_asked: bool) -> Iterator[str]:
    if old.pinned and not new:
        yield _(
            "{rule} is gone, and with it the decision that was set for it ({decision}).",
            rule=old.id,
            decision=decision_word(old.decision or ""),
        )
    lost = [] if new else [old.comment]
    if old.effects is None and not is_asked and not (new and new.effects is None):
        lost.append(old.reason)
    for text in filter(None, lost):
        yield _('What was written for {rule} is dropped: "{text}"', rule=old.id, text=text)


def _first_few(levels: list[str]) -> str:
    return ", ".join(levels[:_MOST_NAMED]) + ("…" if len(levels) > _MOST_NAMED else "")


def _size_flags(book: Book) -> Iterator[Flag]:
    settings, sample = tree_settings(book), book.samples.get(TRAIN)
    if sample and is_current(book, sample):
        # Weights that average under one are shares, which the learner scales up.
        scale = max(sample.total.n_rows / sample.total.weight, 1)
        sizes = {rule.id: sample.by_rule[rule.id].weight * scale for rule in book.rules}
        floor = settings.leaf_floor(sum(sizes.values()))
        message = _("{rule} has {n} training loans, and min_samples_leaf asks for {least}.")
        for rule_id, size in sizes.items():
            if size < floor - TOLERANCE:
                text = message.format(rule=rule_id, n=decimal(size, 0), least=decimal(floor, 0))
                yield Flag((rule_id,), text)
    depth_of = {node.rule: depth for node, depth in zip(book.tree, depths(book.tree), strict=True)}
    long = _("{rule} has {n} conditions, and max_conditions allows {most}.")
    deep = _("{rule} is {n} splits deep, and max_depth allows {most}.")
    for rule in book.rules:
        for message, n, most in (
            (long, len(rule.conditions), settings.max_conditions),
            (deep, depth_of.get(rule.id, 0), settings.max_depth),
        ):
            if most and n > most:
                yield Flag((rule.id,), message.format(rule=rule.id, n=n, most=most))


def _monotone_flags(book: Book) -> Iterator[Flag]:
    if not any(column.monotone for column in book.schema.columns):
        return
    conditions = [rule.conditions for rule in book.rules]
    for column, safer_index, riskier_index in rules_in_order(conditions, book.schema):
        safer, riskier = book.rules[safer_index], book.rules[riskier_index]
        ranks = [safer.severity, riskier.severity]
        if (safer.risk or 0) > (riskier.risk or 0) or ranks[0] > ranks[1]:
            text = _(
                '{worse} fares worse than {better}, against the monotone direction of "{column}".',
                worse=safer.id,
                better=riskier.id,
                column=column.name,
            )
            yield Flag((safer.id, riskier.id), text)
