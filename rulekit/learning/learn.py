"""This module has the public `learn`, which describes every setting. `stages` does the work."""

import warnings
from pathlib import Path
from typing import Any, Unpack

from rulekit.database.tables import as_remote
from rulekit.errors import RulekitWarning, warn
from rulekit.io.tables import Styles, read_table
from rulekit.io.tables.styles import remembered_styles
from rulekit.learning.idle_settings import warn_of_idle_settings
from rulekit.learning.in_engine.learn import learn_in_engine
from rulekit.learning.keywords import LearnOptions, show_settings
from rulekit.learning.notes import data_notes
from rulekit.learning.preparing import prepare
from rulekit.learning.settings import Settings
from rulekit.learning.stages import learn_prepared
from rulekit.scoring.rule_book import RuleBook


@show_settings
def learn(
    table: Any,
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
        Past loans, one to a row, in pandas. A `DatabaseTable` or a Spark DataFrame stays where it
        is, and its engine counts the rows.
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
        Columns that the rules must not use, and whose groups are compared for fairness. Those that
        look like sex, marital status, race, religion or nationality are, without this.
    fixed
        Columns that an applicant cannot change, which `explain` leaves alone.
    keep
        Columns to use although they look like identifiers, free text, dates or protected traits.
    top
        Use only the best columns: a count, a share under 1, or "20%".
    categorical
        Numeric columns that hold codes, and text columns whose evident order is not to be kept.
    numeric
        Columns of numbers that are stored as text, such as "01" and "02", or in which the likes of
        -9 and 99 are quantities and no codes.
    open
        Categories that take a new level as "any other", though training does not show that new
        levels are normal.
    closed
        Categories in which a new level is referred, though training shows that they are normal.
    ordered
        The levels of a category in their order, as {column: [levels]}. Bands and grades, such as
        "0-100" or "A1", are put in order without this.
    special
        Numbers or words that are no quantities, as {column: [-9, "New"]}. "*" is every column.
        Evident codes, such as -9 or 999, are found without this.
    accepted_range
        The numbers that the rules decide, as {column: (lowest, highest)}; others are referred.
        None lifts a limit, and "*" is every column. By default it is training's range, with room.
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
    group
        The column that names the customer, whose rows stay on one side of every split. By default
        it is a customer id that is recognised. "none" takes each row for a customer.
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
        The least rows in a rule, or a share if under 1. None is 1% of the rows, but at least 20.
        In a table of under 400 rows it is 5%.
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
    styles = {} if source is None else _styles_of_file(source, settings)
    if remote := as_remote(table):
        book = learn_in_engine(table, remote, settings)
    else:
        book = learn_prepared(prepare(table, settings, styles))
    for note in data_notes(book):
        if note.warns:
            warn(note.text)
    return book


def _styles_of_file(path: str | Path, settings: Settings) -> Styles:
    """Give what `read_table` saw of a file, with the options that it was given then."""
    if remembered_styles(path) is None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RulekitWarning)  # the table is the user's to judge
            read_table(
                path,
                categorical=[*settings.categorical, *settings.ordered],
                numeric=settings.numeric,
                exclude=[name for name in settings.kept_out if name not in settings.derive],
                special=settings.special,
            )
    return remembered_styles(path) or {}
