"""This module counts a book's rules again after an edit, and measures the edited rules anew."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from rulekit._utils.values import as_pandas
from rulekit._utils.weights import one_row_per_loan
from rulekit.analysis.decided import KnownLoans
from rulekit.analysis.evaluation.evaluate import evaluate_tables
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.analysis.holdout import Holdout, hold_out, refuse_overlap
from rulekit.book.kinds import kind_of
from rulekit.book.rebuild import has_edited_nodes, with_counted_weights
from rulekit.learning.lists import effects_along_path, effects_given_others
from rulekit.learning.shaping.loans import Loans
from rulekit.model.ages import Ages
from rulekit.model.counts import RECOUNT, TEST, TRAIN, Sample
from rulekit.model.profiles import profile_columns
from rulekit.model.provenance import fingerprint
from rulekit.model.risk import path_risk
from rulekit.model.risk_estimates import bounded_risk
from rulekit.rules import Rule
from rulekit.scoring.matching import where_each_is_true
from rulekit.scoring.rule_book import RuleBook, require_book
from rulekit.text.reasons import in_words_of


def recount(book: RuleBook, table: pd.DataFrame, *, test: pd.DataFrame | None = None) -> RuleBook:
    """Count every rule on past loans, and give a risk and reasons to those that were edited.

    The table from which the book was built is recognised, and split into training and hold-out as
    before. Any other becomes the sample "recount". No decision changes.
    """
    require_book(book)
    ages = Ages.of(book.provenance.settings)
    test = None if test is None else ages.as_learned(as_pandas(test))
    return recounted(book, ages.as_learned(as_pandas(table)), test).book


def recounted(
    book: RuleBook,
    table: pd.DataFrame,
    test: pd.DataFrame | None,
    by: str | None = None,
    where: str | None = None,
) -> Evaluation:
    """Do as `recount` does, and return the whole evaluation, whose `book` has the new counts.

    `where` is any condition that chose the rows, which the new counts record.
    """
    original = find_original_split(book, table)
    refuse_overlap(book, original.train if original else table, test)
    name, rows = (TRAIN, original.train) if original else (RECOUNT, table)
    later = original.test if original and test is None else test
    tables = {name: rows} | ({} if later is None else {TEST: later})

    updated = replace(book, samples=book.current_samples)
    if book.has_bad_rates:
        updated = _with_fresh_risks(updated, _ids_to_measure(book), name, rows)
    if book.provenance.edited and book.has_bad_rates:
        updated = _with_fresh_effects(updated, book.awaiting_risk, KnownLoans.of(book, name, rows))
    if book.cutoffs and book.cutoffs.chosen_on == name == RECOUNT:
        # These rows take the name of those on which the cut-offs were chosen.
        updated = replace(updated, cutoffs=replace(book.cutoffs, chosen_on=None))
    evaluation = evaluate_tables(in_words_of(updated, book.lang), tables, by=by)

    samples = dict(evaluation.book.samples)
    if original:
        samples[TRAIN] = _with_guide_figures(samples[TRAIN], book.samples.get(TRAIN))
    if original and original.recipe and test is None:  # the hold-out is the book's own too
        holdout = _with_guide_figures(samples[TEST], book.samples.get(TEST))
        samples[TEST] = replace(holdout, origin=original.recipe.origin)
    if where:
        samples |= {key: replace(samples[key], where=where) for key in tables}
    updated = replace(evaluation.book, samples=samples)
    if updated.main_sample == name:  # `monitor` needs profiles of the same rows as the counts
        known = KnownLoans.of(book, name, rows)
        series = book.schema.series_of(known.table)
        profiles = profile_columns(book.schema, book.tested_columns, series, known.weights)
        updated = replace(updated, profiles=profiles)
        updated = _with_fresh_tree(updated, name)
    return replace(evaluation, book=updated)


def _with_fresh_tree(book: RuleBook, sample: str) -> RuleBook:
    """Weigh the nodes of an edited tree on the sample that was just counted."""
    if not (has_edited_nodes(book.tree) and book.schema.target.is_observed):
        return book
    tree = with_counted_weights(book.tree, book.samples[sample])
    if sample != TRAIN:  # the candidates' gains are of the training rows, and not of these
        tree = tuple(replace(node, candidates=()) for node in tree)
    return replace(book, tree=tree)


def _with_guide_figures(sample: Sample, earlier: Sample | None) -> Sample:
    """Keep what a model once gave for the same rows, since a saved book no longer has the model.

    An edit that outdates the fidelity has removed it from `earlier` already.
    """
    if earlier is None or earlier.total != sample.total:
        return sample
    return replace(
        sample,
        fidelity=sample.fidelity or earlier.fidelity,
        boosted_gini=earlier.boosted_gini if sample.boosted_gini is None else sample.boosted_gini,
    )


def _ids_to_measure(book: RuleBook) -> set[str]:
    """An edit to an earlier policy rule changes whom a later one decides, and so its risk too."""
    counted = {rule_id for sample in book.samples.values() for rule_id in sample.by_rule}
    return {*book.awaiting_risk, *(rule.id for rule in book.overrides if rule.id not in counted)}


def _with_fresh_risks(book: RuleBook, ids: set[str], sample: str, table: pd.DataFrame) -> RuleBook:
    """Give each of these rules the smoothed bad rate of the loans that it decides.

    A tree's rule is smoothed as down its path: from the loans that pass the policy, through those
    that meet its first condition, its first two and so on.
    """
    if not ids:
        return book
    loans = Loans(book, sample, table, book.schema)
    counted = loans.sample(book)
    passing = loans.counts(loans.at_root)

    def measured(rule: Rule) -> Rule:
        if rule.id not in ids:
            return rule
        if rule in book.overrides:
            return replace(rule, risk=bounded_risk(counted.total, counted.by_rule[rule.id]))
        path = [passing if passing.weight else counted.total]
        if kind_of(book).keeps_tree:
            depths = range(1, len(rule.conditions))
            path += [loans.counts(loans.where(rule.conditions[:depth])) for depth in depths]
        return replace(rule, risk=path_risk([*path, counted.by_rule[rule.id]]))

    return _with_each_rule(book, measured)


def _with_fresh_effects(book: RuleBook, edited_ids: Sequence[str], rows: KnownLoans) -> RuleBook:
    """Measure again how far each condition of an edited rule moves the bad rate.

    A change to one condition changes the effects of the others, and reasons are worded from them.
    """
    weights = np.ones(len(rows.table)) if rows.weights is None else rows.weights
    is_bad = rows.outcomes.astype(float)
    measure = effects_along_path if kind_of(book).keeps_tree else effects_given_others

    def refreshed(rule: Rule) -> Rule:
        if rule.effects is None or rule.points is not None or rule.alternatives:
            return rule  # its reason needs no effects
        columns = [condition.column for condition in rule.conditions]
        if rule.id not in edited_ids and dict(rule.effects).keys() == set(columns):
            return rule
        is_true = where_each_is_true(rule.conditions, book.schema, rows.table)
        return replace(rule, effects=measure(columns, is_true, is_bad, weights))

    return _with_each_rule(book, refreshed)


def _with_each_rule(book: RuleBook, change: Callable[[Rule], Rule]) -> RuleBook:
    overrides, rules = (tuple(map(change, each)) for each in (book.overrides, book.rules))
    return replace(book, overrides=overrides, rules=rules)


def find_original_split(book: RuleBook, table: pd.DataFrame) -> Holdout | None:
    """Split the table as when the book was built, or return None if it is another table.

    The book may have been learned on all the rows, or on those left by its hold-out. The
    fingerprint of its training rows tells which.
    """
    provenance, recipe, target = book.provenance, book.provenance.holdout, book.schema.target
    needed = {*provenance.columns, target.name, book.schema.weight}
    if recipe:
        needed |= {recipe.by, recipe.group}
    if TRAIN not in book.samples or not needed <= {None, *book.schema.series_of(table)}:
        return None
    splits = [Holdout(table)]
    if recipe and (recipe.by is None or table[recipe.by].nunique() > 1):
        loans = one_row_per_loan(table, book.schema)
        name = target.name if target.is_observed else None
        split = hold_out(
            loans, name, recipe.share, recipe.seed, recipe.by, target.undecided, recipe.group
        )
        splits.append(split)
    for split in splits:
        known, outcomes, weights = KnownLoans.of(book, TRAIN, split.train)
        inputs, series = (
            [book.schema[name] for name in provenance.columns],
            book.schema.series_of(known),
        )
        if fingerprint(inputs, series, outcomes, weights) == provenance.fingerprint:
            return split
    return None
