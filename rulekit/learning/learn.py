"""`learn` takes a table through its stages, in order, to a finished book.

1. `settings` checks the options, and `preparing` finds the outcome and the usable columns.
   With a written `policy`, only the rows that pass it go on.
2. `fitting` codes the columns as integers, and `guides` scores the rows if there is a guide.
3. `induction` searches, and `flatten`, `lists`, `points` or `scorecard` makes rules of that.
4. The book gets its provenance, and `cutoffs` sets its decisions if there is a target for them.
5. `shaping` takes again any steps by which an analyst shaped the tree.
6. `loan_terms` gives the rules their limits, rates and the like, and `reason_codes` gives the
   book its codes.
"""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Unpack, assert_never

import pandas as pd

from rulekit._utils.values import Floats, fold
from rulekit.counts import TRAIN
from rulekit.errors import RulekitError, RulekitWarning, warn
from rulekit.io.tables import ReadOptions, Styles, read_with_styles
from rulekit.learning import fitting
from rulekit.learning.bins import keep_top
from rulekit.learning.column_figures import likely_codes, with_column_figures
from rulekit.learning.cutoffs import with_policy
from rulekit.learning.flatten import flatten
from rulekit.learning.guides import Guide, resolve_guide
from rulekit.learning.idle_settings import warn_of_idle_settings
from rulekit.learning.keywords import LearnOptions, show_settings
from rulekit.learning.leaks import suspicious_columns
from rulekit.learning.lists import list_book
from rulekit.learning.loan_terms import with_schedule
from rulekit.learning.notes import data_notes
from rulekit.learning.points import points_book
from rulekit.learning.preparing import Prepared, prepare
from rulekit.learning.reason_codes import with_reasons
from rulekit.learning.scorecard import scorecard_book
from rulekit.learning.settings import Settings
from rulekit.learning.shaping.replay import replay
from rulekit.provenance import Provenance, fingerprint
from rulekit.rules import Rule, RuleBook
from rulekit.scoring.counting import count_decisions
from rulekit.scoring.deciding import decide
from rulekit.text.reasons import in_words_of


@show_settings
def learn(
    table: pd.DataFrame,
    *,
    target: str | None = None,
    bad: object = None,
    source: str | Path | None = None,
    **options: Unpack[LearnOptions],
) -> RuleBook:
    """Learn a short rule book from every row of `table` that has an outcome.

    >>> import pandas as pd
    >>> loans = pd.DataFrame({"debt": [1, 1, 1, 9, 9], "status": [0, 0, 0, 1, 1]})
    >>> [rule.decision for rule in learn(loans, target="status", bad=1).rules]
    ['decline', 'approve']

    A RulekitWarning tells of each thing that was left out. The defaults shown are those of the
    "credit" preset, and None lifts a limit.

    Parameters
    ----------
    table
        Past loans, one to a row.
    target
        The outcome column. Rows where it is blank are left out.
    bad
        The label of a bad loan, or a list of them. Without it, rules predict the majority class
        and make no decisions.
    source
        The file that `read_table` read the table from. The book then keeps what a DataFrame
        cannot hold: percent and currency signs, decimal marks, other spellings, and labels.
    good
        The label of a good loan, or a list of them. Rows with any other label have no outcome yet.
        Without it, every label that is not bad is good.
    policy
        Written rules, which are tried first: a list of conditions, or the path of a file of them.
        The other rules are learned on the rows that pass these.
    derive
        Columns to calculate from others, as {name: formula}, such as {"ltv": "Amount / Price"}.
    exclude
        Columns that the rules must not use.
    protected
        Columns that the rules must not use, and whose groups are compared for fairness.
    fixed
        Columns that an applicant cannot change, which `explain` leaves alone.
    keep
        Columns to use although they look like identifiers or free text.
    top
        Use only the best columns: a count, a share under 1, or "20%".
    categorical
        Numeric columns that hold codes, and text columns whose evident order is not to be kept.
    numeric
        Columns of numbers that are stored as text, such as "01" and "02".
    open
        Categories that take a new level as "any other", though training does not show that new
        levels are normal.
    closed
        Categories in which a new level is referred, though training shows that they are normal.
    ordered
        The levels of a category in their order, as {column: [levels]}. Bands and grades, such as
        "0-100" or "A1", are put in order without this.
    special
        Codes that are no quantities, as {column: [codes]}. "*" is every numeric column.
    monotone
        The way that risk may go as a column rises, as {column: "up" or "down"}.
    bins
        The only places where a column may be cut, as {column: [cuts]} for a number, or
        {column: [[levels], [levels]]} for a category. A value on a cut goes with those below it.
    labels
        The words to show for a column, as {column: words}.
    units
        The unit to show with a column's numbers, as {column: unit}.
    value_labels
        The words to show for levels and codes, as {column: {value: words}}. "*" is every column.
    weight
        The column of row weights.
    weights_are_counts
        Whether a row stands for that many loans, which narrows the intervals.
    class_weight
        "balanced", or {label: weight}. It bears on the splits, and on no figure.
    lang
        The language of the rules, the reasons and the pages.
    purpose
        What the book is for, as its model card should say.
    seed
        The seed of every random choice.
    kind
        How the rules combine: exactly one matches, the first match wins, or points add up.
        A scorecard adds the points of one bin in each column.
    guide
        What the rules should follow in place of the outcomes: "boosted", a column of scores, a
        fitted model, or one score for each row.
    guide_high
        What a high score of the guide means, where there are no outcomes to show it.
    min_lift
        For a list: keep only knock-out rules, each with at least this lift.
    max_declined
        For a list: keep only knock-out rules, which decline at most this share of rows in all.
    scale_score
        For points: the score at which the odds are `scale_odds`.
    scale_odds
        For points: the number of good loans to one bad at `scale_score`.
    scale_double
        For points: the number of points that double the odds.
    approval_rate
        Approve the share of applicants that is nearest to this.
    max_bad_rate
        Keep the bad rate among approvals within this.
    refer_rate
        Refer the share of applicants that is nearest to this.
    gain
        What a good loan earns. With `loss`, the book approves for the most profit.
    loss
        What a bad loan costs.
    exposure
        The column with each loan's amount, of which `gain` and `loss` are then shares.
    loss_column
        The column with the amount that each bad loan lost. No rule may use it.
    loss_rate
        The share of its `exposure` that a bad loan lost, if there is no such column.
    reasons
        Codes for letters, as {column or rule: {"code": ..., "text": ...}}, or the path of a file
        of them. `set_reasons` says more.
    terms
        What the rules give with their decisions, as {term: {whom: value}}. `set_terms` says more.
    preset
        What fills in the limits that are not given. "textbook" is plain C4.5, with no limits.
    max_rules
        The most rules in the book. For a scorecard it is the most bins in all, 60 by default.
    max_leaf_nodes
        scikit-learn's name for `max_rules`.
    max_conditions
        The most columns in one rule. A points rule has at most 3.
    max_depth
        The most splits in a path.
    min_samples_leaf
        The least rows in a rule, or a share if under 1. None is 1% of the rows, and at least 20
        rows or 5%.
    min_samples_split
        The least rows in a node that is split, or a share if under 1.
    min_gain
        The least information gain of a split, in bits.
    min_gain_ratio
        The least gain ratio of a split.
    criterion
        What chooses a split: the gain ratio as in C4.5, the gain as in ID3, or Gini as in CART.
    categorical_split
        Whether a category splits into two groups of levels, or into a branch for each level.
    missing
        Whether blanks take one learned branch, or go down every branch in shares.
    max_bins
        About how many round cuts are tried in a numeric column. None tries every midpoint.
    overgrow
        Grow this many times `max_rules` leaves, and then keep the best subtree.
    first_split
        The column on which the root must split.
    shaping
        Steps to take on the learned tree, as a `TreeEditor` recorded them.
    pruning
        How the grown tree is cut back. `C45Classifier` describes the three ways.
    confidence_factor
        For "error" pruning: smaller values prune more.
    subtree_raising
        For "error" pruning: whether a node's heaviest child may replace it.
    pruning_share
        For "holdout" pruning: the share of rows that is set aside.
    """
    settings = Settings.of({"target": target, "bad": bad, **options})
    warn_of_idle_settings(settings, options)
    styles = {} if source is None else _styles_of_file(source)
    book = learn_prepared(prepare(table, settings, styles))
    for note in data_notes(book):
        if note.warns:
            warn(note.text)
    return book


def _styles_of_file(path: str | Path) -> Styles:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RulekitWarning)  # `read_table` has given the same ones
        _table, styles = read_with_styles(path, ReadOptions())
    return styles


def learn_prepared(prepared: Prepared) -> RuleBook:
    passing = keep_top(prepared.passing())
    settings = passing.settings
    coded = code_prepared(passing)
    guide, chances = resolve_guide(passing) if settings.is_guided else (None, None)
    book = behind_policy(grow_book(passing, coded, chances), prepared)
    book = _with_provenance(book, prepared, passing, coded, guide)
    if settings.cutoff_target:
        book = with_policy(book, settings.cutoff_target)
    book = in_words_of(book, settings.lang)
    if settings.shaping:
        book = replay(book, prepared.source, settings.shaping)
    book = with_schedule(book, settings.terms)
    return with_reasons(book, settings.reasons, settings.policy, columns=prepared.source.columns)


def behind_policy(book: RuleBook, prepared: Prepared) -> RuleBook:
    """Put any written rules before a book grown on those who pass them, and count on all rows."""
    return _counted(_with_overrides(book, prepared.policy), prepared) if prepared.policy else book


def code_prepared(prepared: Prepared) -> fitting.CodedTable:
    schema, settings = prepared.schema, prepared.settings
    labels = schema.target.outcomes
    coded = fitting.code_table(
        schema.columns,
        prepared.series.__getitem__,
        classes=prepared.outcomes,
        n_classes=len(labels),
        weights=prepared.row_weights,
        settings=settings,
    )
    if settings.class_weight is None:
        return coded
    class_weights = fitting.class_weights_for(settings.class_weight, labels, coded.data)
    return fitting.with_class_weights(coded, class_weights)


def grow_book(prepared: Prepared, coded: fitting.CodedTable, chances: Floats | None) -> RuleBook:
    """Learn the rules and count them. `chances` are a guide's, one for each row."""
    settings = prepared.settings
    if settings.first_split in prepared.left_out:
        raise RulekitError(f'first_split names "{settings.first_split}", which has only one value.')
    # Coding has found which columns know blanks.
    prepared = replace(prepared, schema=replace(prepared.schema, columns=coded.columns))
    observed, soft_labels = coded, None
    if chances is not None:
        # Rows of weight 0 were not coded.
        soft_labels = chances if prepared.weights is None else chances[prepared.weights > 0]
        coded = fitting.with_soft_labels(coded, soft_labels, settings)
    match settings.kind:
        case "tree":
            book = _tree_book(prepared, coded, chances)
            # Flattening has counted all but the money.
            return _counted(book, prepared) if settings.exposure is not None else book
        case "list":
            tree_book = _tree_book(prepared, coded, chances)
            return _counted(list_book(tree_book, prepared, chances), prepared)
        case "points":
            return _counted(points_book(prepared, coded, chances), prepared)
        case "scorecard":
            assert soft_labels is not None
            return _counted(scorecard_book(prepared, observed, soft_labels), prepared)
        case _:
            assert_never(settings.kind)


def _tree_book(prepared: Prepared, coded: fitting.CodedTable, chances: Floats | None) -> RuleBook:
    settings = prepared.settings
    return flatten(
        fitting.fit_tree(coded, settings, settings.first_split, settings.seed),
        prepared.schema,
        prepared.table,
        outcomes=prepared.outcomes,
        weights=prepared.weights,
        provenance=Provenance(),
        chances=chances,
    )


def _with_overrides(book: RuleBook, policy: tuple[Rule, ...]) -> RuleBook:
    learned_ids = {fold(rule.id) for rule in book.all_rules}
    for rule in policy:
        if fold(rule.id) in learned_ids:
            raise RulekitError(
                f"The policy's id {rule.id} is a learned rule's too. Choose another."
            )
    return replace(book, overrides=policy, samples={})


def _counted(book: RuleBook, prepared: Prepared) -> RuleBook:
    decisions = decide(book.plan, prepared.table)
    train = count_decisions(book, decisions, prepared.outcomes, prepared.weights, prepared.money)
    return replace(book, samples={TRAIN: train})


def _with_provenance(
    book: RuleBook,
    prepared: Prepared,
    passing: Prepared,
    coded: fitting.CodedTable,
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
        likely_codes=likely_codes(book, prepared.series),
        guide=guide.record if guide else None,
        live_guide=guide,
    )
    return replace(
        with_column_figures(book, prepared.series, prepared.weights),
        samples={TRAIN: replace(book.samples[TRAIN], no_outcome=prepared.no_outcome)},
        provenance=provenance,
        signoff={"purpose": settings.purpose} if settings.purpose else {},
    )
