"""`learn`: screen the columns, grow the tree, and flatten it into a book."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats
from rulekit.counts import TRAIN, count_groups
from rulekit.errors import RulekitError, warn
from rulekit.learning import fitting
from rulekit.learning.bins import keep_top
from rulekit.learning.cutoffs import with_policy
from rulekit.learning.flatten import default_rule, flatten
from rulekit.learning.guides import resolve_guide
from rulekit.learning.lists import list_book
from rulekit.learning.notes import data_notes
from rulekit.learning.points import points_book
from rulekit.learning.preparing import Prepared, prepare
from rulekit.learning.risk_estimates import portfolio_rate
from rulekit.learning.screening import (
    likely_codes,
    sample_quantities,
    suspicious_columns,
    typical_range,
)
from rulekit.learning.settings import Settings
from rulekit.profiles import profile_columns
from rulekit.provenance import Provenance, fingerprint
from rulekit.rules import RuleBook
from rulekit.scoring.counting import count_decisions
from rulekit.scoring.deciding import decide
from rulekit.text.reasons import in_words_of


def learn(
    table: pd.DataFrame, *, target: str | None = None, bad: object = None, **options: Any
) -> RuleBook:
    """Learn a short rule book from every row of `table` that has an outcome.

    >>> import pandas as pd
    >>> loans = pd.DataFrame({"debt": [1, 1, 1, 9, 9], "status": [0, 0, 0, 1, 1]})
    >>> [rule.decision for rule in learn(loans, target="status", bad=1).rules]
    ['decline', 'approve']

    `bad` is the label of a bad loan; without it, rules predict the majority class and make no
    decisions. The commonest options are `exclude`, `max_rules` (20), `max_conditions` (5),
    `kind` ("tree", "list" or "points"), `guide`, `min_samples_leaf`, `special` and `monotone`.
    docs/settings.md lists them all. A RulekitWarning tells of each thing that was left out.
    """
    book = learn_prepared(prepare(table, Settings.of({"target": target, "bad": bad, **options})))
    for note in data_notes(book):
        if note.warns:
            warn(note.text)
    return book


def code_prepared(prepared: Prepared) -> fitting.CodedTable:
    schema, settings = prepared.schema, prepared.settings
    outcomes = schema.target.outcomes
    coded = fitting.code_table(
        schema.columns,
        prepared.series.__getitem__,
        prepared.outcomes,
        len(outcomes),
        prepared.row_weights,
        settings,
    )
    if settings.class_weight is None:
        return coded
    by_class = fitting.class_weights_for(settings.class_weight, outcomes, coded.data)
    return fitting.with_class_weights(coded, by_class)


def learn_prepared(prepared: Prepared) -> RuleBook:
    prepared = keep_top(prepared)
    coded = code_prepared(prepared)
    guide, chances = resolve_guide(prepared) if prepared.settings.is_guided else (None, None)
    book = grow_book(prepared, coded, chances)
    numbers = [column for column in coded.columns if column.kind == "number"]
    glances = {
        c.name: sample_quantities(c, prepared.series[c.name])
        for c in numbers
        if c.name in book.used_columns
    }
    columns = tuple(
        replace(each, typical=typical_range(glances[each.name])) if each.name in glances else each
        for each in coded.columns
    )
    provenance = Provenance(
        prepared.settings.as_record(),
        fingerprint(columns, prepared.series, prepared.outcomes, prepared.weights),
        tuple(column.name for column in columns),
        prepared.left_out,
        suspicious_columns(coded, prepared.settings) if prepared.schema.target.is_observed else (),
        {name: codes for name, values in glances.items() if (codes := likely_codes(values))},
        guide=guide.record if guide else None,
        live_guide=guide,
    )
    train = replace(book.samples[TRAIN], no_outcome=prepared.no_outcome)
    schema = replace(book.schema, columns=columns)
    settings = prepared.settings
    book = replace(
        book,
        schema=schema,
        samples={TRAIN: train},
        provenance=provenance,
        profiles=profile_columns(schema, book.used_columns, prepared.series, prepared.weights),
        signoff={"purpose": settings.purpose} if settings.purpose else {},
    )
    return in_words_of(
        with_policy(book, settings.policy) if settings.policy else book, settings.lang
    )


def grow_book(prepared: Prepared, coded: fitting.CodedTable, chances: Floats | None) -> RuleBook:
    """The rules and their counts, with no provenance. `chances` are a guide's, by row."""
    settings, outcomes, weights = prepared.settings, prepared.outcomes, prepared.weights
    schema = replace(prepared.schema, columns=coded.columns)
    if settings.first_split in prepared.left_out:
        raise RulekitError(f'first_split names "{settings.first_split}", which has only one value.')
    whole = float(len(outcomes) if prepared.row_weights is None else prepared.row_weights.sum())
    if chances is not None:
        coded = fitting.with_soft_labels(
            coded, chances if weights is None else chances[weights > 0], settings
        )
    if settings.kind == "points":
        (total,) = count_groups(
            np.zeros_like(outcomes), 1, outcomes, schema.target.n_counted, weights
        )
        default = default_rule(schema, total, portfolio_rate(total, chances, weights))
        book = points_book(coded, schema, settings, default, settings.leaf_floor(whole) / whole)
    else:
        tree = fitting.fit_tree(coded, settings, settings.first_split, settings.seed)
        book = flatten(
            tree,
            schema,
            prepared.table,
            outcomes=outcomes,
            weights=weights,
            provenance=Provenance(),
            chances=chances,
        )
        if settings.kind == "list":
            book = list_book(book, prepared, chances)
        elif settings.exposure is None:
            return book
    train = count_decisions(
        book, decide(book.plan, prepared.table), outcomes, weights, prepared.exposure
    )
    return replace(book, samples={TRAIN: train})
