"""This module works out what an edit leaves true of a book: its counts, tree and sign-off."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from rulekit._utils.language import use_language
from rulekit.book.data import content_digest
from rulekit.book.kinds import band_positions, kind_of
from rulekit.book.rebuild import rebuild_tree
from rulekit.errors import warn
from rulekit.model.conditions import Condition
from rulekit.model.counts import Sample, add_up
from rulekit.model.nodes import Tree
from rulekit.model.provenance import TreeFault
from rulekit.model.regions import Region, Space, meet
from rulekit.model.risk import Scale
from rulekit.model.schema import Column
from rulekit.model.signoff import approvals_in, without_approvals
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.edits import why_no_tree
from rulekit.text.reasons import reworded_default

# The conditions of each of a rule's sides, each with its column, whose levels and codes also
# decide whom it matches.
_Criteria = frozenset[frozenset[tuple[Condition, tuple[Column, ...]]]]


class _DecisionLogic(NamedTuple):
    """All of a book that bears on a decision. Books with equal logic decide everyone alike."""

    overrides: list[object]
    rules: Collection[object]
    bands: list[object]
    scale: Scale | None


class _Reach(NamedTuple):
    """All that determines which rows a rule counts.

    `blockers` are the criteria of the earlier rules that could stop some of those whom it matches.
    """

    criteria: _Criteria
    blockers: set[_Criteria]
    adds_points: bool


def revise(old: RuleBook, draft: RuleBook, signoff: Mapping[str, str]) -> RuleBook:
    """Complete an edited book with whatever still holds of the book that it was edited from.

    `draft` has the new schema and rules, and no counts, tree or sign-off.
    """
    old_logic, new_logic = _decision_logic(old), _decision_logic(draft)
    is_changed = old_logic != new_logic
    is_same_but_for_overrides = old_logic._replace(overrides=new_logic.overrides) == new_logic
    has_lapsed = old.signoff_lapsed
    if approvals_in(signoff) and content_digest(old) != content_digest(draft):
        # Nothing shows whether an edit came before the signature or after it.
        warn(
            "The rules in this workbook were edited, so its sign-off was dropped. Sign the fresh "
            "workbook that `rulekit check --out` writes."
        )
        signoff, has_lapsed = without_approvals(signoff), True
    if is_changed:
        with use_language(draft.lang):
            draft = replace(draft, default=reworded_default(draft))
    kept_ids = {rule.id for rule in draft.all_rules}
    deleted_ids = [rule.id for rule in old.all_rules if rule.id not in kept_ids]
    tree, tree_fault = _revised_tree(old, draft)
    edited = old.provenance.edited or is_changed or _terms_and_codes(old) != _terms_and_codes(draft)
    provenance = replace(old.provenance, edited=edited, tree_fault=tree_fault)
    if is_changed and provenance.stands_for:  # an edited brief stands for no other book's rules
        provenance = replace(provenance, stands_for={})
    revised = replace(
        draft,
        samples=carried_samples(old, draft),
        tree=tree,
        cutoffs=old.cutoffs if is_same_but_for_overrides else None,
        earlier_payoff=old.earlier_payoff if is_same_but_for_overrides else old.payoff,
        signoff=signoff,
        signature=old.signature,
        signoff_lapsed=has_lapsed,
        retired=(*old.retired, *deleted_ids),
        provenance=provenance,
    )
    if explanation := why_no_tree(revised):
        warn(explanation)
    return revised


def _terms_and_codes(book: RuleBook) -> object:
    return {rule.id: rule.terms for rule in book.all_rules}, set(book.reason_codes)


def _revised_tree(old: RuleBook, draft: RuleBook) -> tuple[Tree, TreeFault | None]:
    """Give the tree that the edited rules form, or no tree and the reason."""
    if not kind_of(draft).keeps_tree or _criteria_by_rule(old) == _criteria_by_rule(draft):
        return old.tree, old.provenance.tree_fault
    rebuilt = rebuild_tree(old, draft)
    return ((), rebuilt) if isinstance(rebuilt, TreeFault) else (rebuilt, None)


def carried_samples(old: RuleBook, new: RuleBook) -> dict[str, Sample]:
    """Return the old book's samples, with only those counts that are true of the new book."""
    before, after = _reach_by_rule(old), _reach_by_rule(new)
    # These overrides and rules provably take the same rows as before.
    unaffected_ids = {rule_id for rule_id, reach in after.items() if before.get(rule_id) == reach}
    unaffected_ids.difference_update(*kind_of(new).overlaps(new))
    return {
        name: _carry_over_sample(sample, old, new, unaffected_ids)
        for name, sample in old.samples.items()
    }


def _criteria(book: RuleBook, rule: Rule) -> _Criteria:
    return frozenset(
        frozenset((condition, book.schema.with_parts(condition.column)) for condition in side)
        for side in rule.sides
    )


def _criteria_by_rule(book: RuleBook) -> dict[str, _Criteria]:
    return {rule.id: _criteria(book, rule) for rule in book.rules}


def _decision_logic(book: RuleBook) -> _DecisionLogic:
    def logic_of(rule: Rule) -> object:
        return rule.id, _criteria(book, rule), rule.outcome, rule.decision, rule.points

    rules = [logic_of(rule) for rule in book.rules]
    return _DecisionLogic(
        overrides=[logic_of(rule) for rule in book.overrides],
        rules=rules if kind_of(book).rules_are_ordered else frozenset(rules),
        bands=[(logic_of(band), band.from_score) for band in book.bands],
        scale=book.scale,
    )


def _reach_by_rule(book: RuleBook) -> dict[str, _Reach]:
    rules = (*book.overrides, *book.rules)
    space = Space(book.schema, book.all_conditions)
    # An ordered rule stops every applicant for whom it is true or unknown.
    stops = [
        (_criteria(book, rule), [space.open_region(side) for side in rule.sides])
        for rule in kind_of(book).ordered_rules(book)
    ]
    reaches = {}
    for position, rule in enumerate(rules):
        if rule.points is not None:  # it counts all its matches, whatever comes before it
            reaches[rule.id] = _Reach(_criteria(book, rule), set(), adds_points=True)
            continue
        blockers = set()
        for side in rule.sides:
            region = space.region(side)
            tested = {condition.column for condition in side}
            for criteria, stopped in stops[:position]:
                if any(_has_cells_in(space, meet(region, each), tested) for each in stopped):
                    blockers.add(criteria)
        reaches[rule.id] = _Reach(_criteria(book, rule), blockers, adds_points=False)
    return reaches


def _has_cells_in(space: Space, region: Region, columns: set[str]) -> bool:
    """Tell whether a region is non-empty in each of the columns that a rule tests.

    Other columns do not count, since there the rule allows an unknown value, which is never false
    for an earlier rule.
    """
    return all(
        bits for bits, axis in zip(region, space.axes, strict=True) if axis.column.name in columns
    )


def _carry_over_sample(
    sample: Sample, old: RuleBook, new: RuleBook, unaffected_ids: set[str]
) -> Sample:
    if _decision_logic(old) != _decision_logic(new):
        sample = replace(sample, fidelity=None, low_ratios=())
    by_rule = {
        rule_id: counts for rule_id, counts in sample.by_rule.items() if rule_id in unaffected_ids
    }
    # The counts of the default, the scores and the bands depend on every rule.
    all_counts_hold = (
        old.default.id in sample.by_rule
        and _scoring_terms(old) == _scoring_terms(new)
        and len(unaffected_ids) == len(new.overrides) + len(new.rules)
    )
    if not all_counts_hold:
        return replace(sample, by_rule=by_rule, by_score=(), overridden=(), extremes=None)
    if old.bands == new.bands:
        return sample

    # Only the bands changed, and they can be counted again from the rows of each score.
    by_rule[new.default.id] = sample.by_rule[old.default.id]
    positions = band_positions(new.bands, [score for score, _counts in sample.by_score])
    for index, band in enumerate(new.bands):
        by_rule[band.id] = add_up(
            counts
            for (_score, counts), position in zip(sample.by_score, positions, strict=True)
            if position == index
        )
    return replace(sample, by_rule=by_rule, extremes=None)


def _scoring_terms(book: RuleBook) -> tuple[object, ...]:
    """Gather what the counts by score and by risk depend on, besides whom each rule matches."""
    override_ids = {rule.id for rule in book.overrides}
    return override_ids, {(rule.id, rule.points, rule.risk) for rule in book.rules}, book.scale
