"""Takes a table through the stages of learning, in order, to a finished book.

1. `settings` checks the options, and `preparing` finds the outcome and the usable columns.
   With a written `policy`, or any that `blank_rules` adds, only the rows that pass it go on.
2. `coding` codes the columns as integers, `trends` gives them their directions, and `guides`
   scores the rows if there is a guide.
3. `rulekit.tree` learns a tree, and `rulekit.rules` makes rules of it. `lists` and `score_books`
   make the other kinds of book, and `matrix` makes a grid.
4. The book gets its provenance, and `cutoffs` sets its decisions if there is a target for them.
5. `shaping` takes again any steps by which an analyst shaped the tree.
6. `loan_terms` gives the rules their limits, rates and the like, and `reason_codes` gives the
   book its codes.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, fold
from rulekit.book.kinds import kind_of
from rulekit.errors import RulekitError
from rulekit.learning.bins import keep_top
from rulekit.learning.blank_rules import policy_for, with_blanks_referred, without_blank_rules
from rulekit.learning.coding import code_table, with_class_weights, with_soft_labels
from rulekit.learning.column_settings import with_column_figures
from rulekit.learning.cutoffs import with_cutoffs
from rulekit.learning.flatten import tree_book
from rulekit.learning.guides import Guide, guided_settings, labels_to_follow, resolve_guide
from rulekit.learning.leaks import suspicious_columns
from rulekit.learning.lists import list_book
from rulekit.learning.loan_terms import with_schedule
from rulekit.learning.matrix import matrix_book
from rulekit.learning.pooling import loans_by_level, without_rare_text
from rulekit.learning.preparing import Prepared
from rulekit.learning.reason_codes import with_reasons
from rulekit.learning.score_books import points_book, scorecard_book
from rulekit.learning.settings import Settings
from rulekit.learning.shaping.shaper import replay
from rulekit.learning.trends import trends_in_memory, with_directions
from rulekit.learning.written_rules import with_policy_risks
from rulekit.model.counts import TRAIN
from rulekit.model.limits import needs_today
from rulekit.model.nodes import Tree
from rulekit.model.provenance import Provenance, fingerprint
from rulekit.model.risk import Cutoffs
from rulekit.rules import Rule
from rulekit.scoring.counting import count_decisions
from rulekit.scoring.deciding import decide
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.reasons import in_words_of
from rulekit.tree import CodedTable, learn_tree


def learn_prepared(prepared: Prepared) -> RuleBook:
    require_today(prepared.settings)
    book = unfinished_book(with_blanks_referred(prepared, unfinished_book))
    return finished(book, prepared.settings, prepared.source)


def require_today(settings: Settings) -> None:
    if needs_today(settings) and not settings.today:
        raise RulekitError(
            'A limit of "same" needs the column with today\'s decisions: name it with `today=`.'
        )


def unfinished_book(prepared: Prepared) -> RuleBook:
    passing, coded = rows_to_learn_from(prepared)
    guide = chances = None
    if guided := guided_settings(prepared, passing, coded):
        passing = replace(passing, settings=guided)
        guide, chances = resolve_guide(passing)
    book = behind_policy(grow_book(passing, coded, chances, guide), prepared)
    return with_provenance(book, prepared, passing, coded, guide)


def rows_to_learn_from(prepared: Prepared) -> tuple[Prepared, CodedTable]:
    """Give the rows that pass the policy, and their codes. Each column has its direction."""
    passing = keep_top(prepared.passing())
    coded = code_prepared(passing)
    trends = trends_in_memory(coded, passing)
    coded, trends = with_directions(coded, trends, passing.schema, passing.settings)
    schema = replace(passing.schema, columns=coded.columns)  # coding found which know blanks
    return replace(passing, schema=schema, trends=trends), coded


def finished(book: RuleBook, settings: Settings, table: pd.DataFrame) -> RuleBook:
    """Take a counted book through the last stages. Shaping and some limits need `table`."""
    if settings.cutoff_target:
        book = with_cutoffs(book, settings.cutoff_target, table, settings.today)
    book = in_words_of(book, settings.lang)
    if settings.shaping:
        book = replay(book, table, settings.shaping)
    book = with_schedule(book, settings.terms)
    return with_reasons(book, settings.reasons, settings.policy, columns=table.columns)


def behind_policy(book: RuleBook, prepared: Prepared) -> RuleBook:
    """Put any written rules before a book grown on those who pass them, and count on all rows."""
    policy = policy_for(book, prepared)
    written = without_blank_rules(prepared)
    if book.cutoffs and written.policy != prepared.policy:
        # Referring blanks must not move the cut-offs, though the rules were learned without them.
        book = kind_of(book).with_cutoffs(book, _starting_cutoffs(written.passing()))
    return _counted(with_overrides(book, policy), prepared) if policy else book


def _starting_cutoffs(prepared: Prepared) -> Cutoffs:
    bad = prepared.outcomes if prepared.schema.target.is_observed else resolve_guide(prepared)[1]
    assert bad is not None
    return Cutoffs.starting_values(float(np.average(bad, weights=prepared.weights)))


def code_prepared(prepared: Prepared) -> CodedTable:
    schema, settings = prepared.schema, prepared.settings
    labels = schema.target.outcomes
    coded = code_table(
        schema.columns,
        prepared.series.__getitem__,
        classes=prepared.outcomes,
        n_classes=len(labels),
        weights=prepared.row_weights,
        settings=settings,
        weights_are_counts=schema.weights_are_counts,
    )
    if settings.pruning == "holdout" and (customers := prepared.customers) is not None:
        coded = replace(coded, data=replace(coded.data, groups=customers[prepared.coded_rows]))
    return with_class_weights(coded, settings.class_weight, labels)


def require_usable_first_split(prepared: Prepared) -> None:
    name = prepared.settings.first_split
    if name in prepared.left_out:
        raise RulekitError(f'`first_split=` names "{name}", which has only one value.')


def grow_book(
    prepared: Prepared, coded: CodedTable, chances: Floats | None, guide: Guide | None = None
) -> RuleBook:
    """Learn the rules and count them. `chances` are the guide's, one for each row."""
    settings = prepared.settings
    require_usable_first_split(prepared)
    if settings.matrix_axes:
        book = matrix_book(prepared)
    elif settings.kind == "scorecard" and chances is not None:
        book = scorecard_book(prepared, coded, chances[prepared.coded_rows])
    elif settings.kind == "points":
        book = points_book(prepared, _following(chances, prepared, coded), chances)
    else:
        # A list only starts from its tree.
        tree = grow_tree(prepared, coded, chances, looks_ahead=settings.kind == "tree")
        book = book_of_tree(tree, prepared, chances)
        if settings.kind == "list":
            book = list_book(book, prepared, coded, chances, guide)
        elif settings.exposure is None:  # a tree's book has counted all but the money
            return book
    return _counted(book, prepared)


def _following(chances: Floats | None, prepared: Prepared, coded: CodedTable) -> CodedTable:
    if chances is None:
        return coded
    soft_labels = labels_to_follow(chances, prepared)[prepared.coded_rows]
    return with_soft_labels(coded, soft_labels, prepared.settings)


def grow_tree(
    prepared: Prepared, coded: CodedTable, chances: Floats | None, *, looks_ahead: bool
) -> Tree:
    settings, table = prepared.settings, _following(chances, prepared, coded)
    return learn_tree(table, settings, settings.first_split, settings.seed, looks_ahead=looks_ahead)


def book_of_tree(tree: Tree, prepared: Prepared, chances: Floats | None) -> RuleBook:
    return tree_book(
        tree,
        prepared.schema,
        prepared.table,
        outcomes=prepared.outcomes,
        weights=prepared.weights,
        provenance=Provenance(),
        chances=chances,
        within_intervals=prepared.settings.preset == "credit",
    )


def with_overrides(book: RuleBook, policy: tuple[Rule, ...]) -> RuleBook:
    learned_ids = {fold(rule.id) for rule in book.all_rules}
    for rule in policy:
        if fold(rule.id) in learned_ids:
            raise RulekitError(
                f"The policy's id {rule.id} is a learned rule's too. Give the policy rule another."
            )
    return replace(book, overrides=policy, samples={})


def _counted(book: RuleBook, prepared: Prepared) -> RuleBook:
    decisions = decide(book.plan, prepared.table)
    train = count_decisions(book, decisions, prepared.outcomes, prepared.weights, prepared.money)
    return with_policy_risks(replace(book, samples={TRAIN: train}))


def with_provenance(
    book: RuleBook,
    prepared: Prepared,
    passing: Prepared,
    coded: CodedTable,
    guide: Guide | None,
) -> RuleBook:
    """Record where the book came from. `passing` has the rows of `prepared` that were `coded`."""
    settings, columns = prepared.settings, coded.columns
    provenance = Provenance(
        settings=replace(settings, shaping=()).as_record(),  # each step records itself
        fingerprint=fingerprint(columns, prepared.series, prepared.outcomes, prepared.weights),
        columns=tuple(column.name for column in columns),
        left_out=passing.left_out,
        suspicious=suspicious_columns(passing, coded) if book.schema.target.is_observed else (),
        likely_codes=prepared.evident_codes,
        trends=passing.trends,
        guide=guide.record if guide else None,
        live_guide=guide,
        regression=book.provenance.regression,
    )
    used = book.columns_in_use
    unused = {name: cells for name, cells in prepared.series.items() if name not in used}
    book = without_rare_text(book, loans_by_level(book.schema, unused, prepared.weights))
    return replace(
        with_column_figures(book, prepared.series, prepared.weights),
        samples={TRAIN: replace(book.samples[TRAIN], no_outcome=prepared.no_outcome)},
        provenance=provenance,
        signoff={"purpose": settings.purpose} if settings.purpose else {},
    )
