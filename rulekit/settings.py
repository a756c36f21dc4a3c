"""Every setting is declared here: its name, type, limits, default and help.

The keyword, the command line's flag, the key in a settings file and the help all follow from a
field below. `learning.settings` checks the values together. `--help` reads this module, so it must
import no heavy library.
"""

# ruff: noqa: RUF009  # `setting` returns a dataclass field

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from rulekit._utils.bounds import as_bounds
from rulekit._utils.language import Language
from rulekit._utils.validation import Checked, Codes, Names, Text, from_percent

# The headings of --help, in order.
HELP_GROUPS = (
    OUTCOMES := "Outcomes and weights",
    COLUMNS := "Which columns to use",
    VALUES := "What a column's values mean",
    HOLDOUT := "The hold-out, and tuning",
    KIND := "The kind of book",
    TREE := "The size and shape of the tree",
    MONEY := "Cut-offs and money",
    REPORT := "Wording and the report",
    FILES := "Reading the files",
)

_SCORED = ("points", "scorecard")
_GROWN = ("tree", "list")
_BLANKS_TO_LEARN_FROM = 20

LIMIT_SETTINGS = ("min_approval_rate", "max_bad_rate", "max_refer_rate", "min_lent")


class Setting(NamedTuple):
    """What is declared about a setting, besides its name and type.

    Attributes:
        default: Its value if it is not given.
        group: Its heading in --help.
        form: How its value is typed after its flag. This is empty for a switch. It starts with COL
            if it names columns, ends in "..." if it can be repeated, and ends in "|none" if None
            lifts the limit.
        help: What it means, for both --help and `help()`.
        credit: Its default under the credit preset, if that differs.
        kinds: The kinds of book that can use it, if not all can.
        has_flag: False if only Python and a settings file can give it.
    """

    default: Any
    group: str
    form: str
    help: str
    credit: Any = None
    kinds: tuple[str, ...] = ()
    has_flag: bool = True

    @property
    def usual_value(self) -> Any:
        return self.default if self.credit is None else self.credit

    @property
    def names_columns(self) -> bool:
        return self.form.startswith("COL")

    @property
    def repeats(self) -> bool:
        return self.form.endswith("...")

    @property
    def takes_none(self) -> bool:
        return self.form.endswith("|none")


def setting(default: Any, group: str, form: str, help: str, **more: Any) -> Any:
    """Declare a dataclass field as a setting. `Setting` describes the arguments."""
    metadata = {"setting": Setting(default, group, form, help, **more)}
    if default == {}:
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


def _share_from_percent(value: Any) -> Any:
    """The number 1 would mean a count of one, so "100%" becomes the float just under it."""
    share = from_percent(value)
    return value if share is value else min(share, math.nextafter(1, 0))


def _as_limits(value: Any) -> Any:
    """Take "none" for None, which may stand for one limit or for both."""
    ends = value if isinstance(value, list | tuple) else [value]
    limits = [None if end in (None, "none", math.inf, -math.inf) else end for end in ends]
    return (None, None) if limits == [None] else list(map(from_percent, limits))


def _for_every_column(value: Any) -> Any:
    """Let one word stand for a mapping that gives it to every column."""
    return {"*": value} if isinstance(value, str) else value


Positive = Annotated[int, Checked(ge=1)]
_AboveZero = Annotated[float, Checked(gt=0)]
_CountOrShare = Annotated[float, Checked(_share_from_percent, gt=0)]
_Rate = Annotated[float, Checked(from_percent, gt=0, le=1)]
_Money = Annotated[float, Checked(from_percent, gt=0, le=1e15)]
_Labels = Text | Annotated[tuple[Text, ...], Checked(min_length=1)]
_Limits = Annotated[tuple[float | None, float | None], Checked(_as_limits)]

# The keys of these are the names of columns, or patterns in which * stands for any text.
_Directions = Annotated[
    Mapping[Text, Literal["up", "down", "auto", "none"]], Checked(_for_every_column)
]
_BlankChoices = Annotated[Mapping[Text, Literal["learn", "refer"]], Checked(_for_every_column)]

# By the name of a column or the id of a rule: its "code" and "text", and those of each of `FAULTS`.
Reasons = dict[str, dict[str, Any]]
FAULTS: tuple[Literal["low", "high", "blank"], ...] = ("low", "high", "blank")

RULE_HEADINGS = ("id", "when", "decision", "reason", "code", "if_blank")
COLUMN_SETTINGS = "column_settings"  # in a table of policy rules, the heading of cells of TOML


@dataclass(frozen=True)
class WrittenRule:
    """One policy rule as it was written. `place` says where, for messages."""

    when: str
    id: str = ""
    decision: Literal["approve", "refer", "decline"] = "decline"
    reason: str = ""
    if_blank: Literal["refer", "pass"] = "refer"
    code: str = ""
    place: str = field(default="", compare=False)

    def as_record(self) -> dict[str, str]:
        return {name: getattr(self, name) for name in RULE_HEADINGS if getattr(self, name)}


@dataclass(frozen=True, kw_only=True)
class CutoffSettings:
    """The business goals that cut-offs are chosen to meet."""

    approval_rate: _Rate | None = setting(
        None, MONEY, "SHARE", "The share of applicants to approve, such as 70%."
    )
    max_bad_rate: Annotated[Any, Checked(partial(as_bounds, "max_bad_rate"))] = setting(
        None, MONEY, "LIMIT...", "The highest bad rate to allow among approvals."
    )
    refer_rate: Annotated[float, Checked(from_percent, ge=0, lt=1)] | None = setting(
        None, MONEY, "SHARE", "The share of applicants to refer; 0 for none."
    )
    gain: _Money | None = setting(
        None, MONEY, "X", "What a good loan earns. With `loss=`, approve for the most profit."
    )
    loss: _Money | None = setting(None, MONEY, "X", "What a bad loan costs.")
    min_approval_rate: Annotated[Any, Checked(partial(as_bounds, "min_approval_rate"))] = setting(
        None,
        MONEY,
        "LIMIT...",
        'The lowest approval rate to allow. Any limit may be "same", as today, or be for segments, '
        'as in "term=same" or "term:60 months=50%".',
    )
    max_refer_rate: Annotated[Any, Checked(partial(as_bounds, "max_refer_rate"))] = setting(
        None, MONEY, "LIMIT...", "The highest share of applicants to refer."
    )
    min_lent: Annotated[Any, Checked(partial(as_bounds, "min_lent"))] = setting(
        None, MONEY, "LIMIT...", "The least money to approve, in all, of the training loans."
    )


@dataclass(frozen=True, kw_only=True)
class TreeSettings:
    """How a tree is grown and pruned. The defaults are textbook C4.5.

    The methods turn limits that may be shares into weights, given the `total` weight of the
    training rows.
    """

    criterion: Literal["gain_ratio", "gain", "gini"] = setting(
        "gain_ratio", TREE, "NAME", "Split by gain_ratio (C4.5), gain (ID3) or gini (CART)."
    )
    categorical_split: Literal["multiway", "binary"] = setting(
        "multiway",
        TREE,
        "NAME",
        "Whether a category splits into two groups of levels, or into a branch for each level.",
        credit="binary",
        has_flag=False,
    )
    missing: Literal["fractional", "branch"] = setting(
        "fractional",
        TREE,
        "NAME",
        "Whether blanks take one learned branch, or go down every branch in shares.",
        credit="branch",
        has_flag=False,
    )
    max_bins: Annotated[int, Checked(ge=2, le=10_000)] | None = setting(
        None,
        TREE,
        "N|none",
        "About how many round thresholds are tried in a numeric column. None tries every midpoint.",
        credit=64,
        has_flag=False,
    )
    max_depth: Positive | None = setting(
        None, TREE, "N|none", "The most splits in a path.", kinds=_GROWN
    )
    max_leaf_nodes: Positive | None = setting(
        None, TREE, "N", "scikit-learn's name for `max_rules=`.", credit=20, has_flag=False
    )
    max_conditions: Positive | None = setting(
        None, TREE, "N|none", "The most columns in a rule; a points rule has up to 3.", credit=5
    )
    min_samples_leaf: _AboveZero = 2  # `LearnSettings` declares it, with another default
    min_samples_split: _AboveZero | None = setting(
        None, TREE, "N|none", "The fewest rows to split, or a share if under 1.", kinds=_GROWN
    )
    min_gain: Annotated[float, Checked(ge=0)] = setting(
        0.0, TREE, "X", "The least information gain of a split, in bits.", kinds=_GROWN
    )
    min_gain_ratio: Annotated[float, Checked(ge=0)] = setting(
        0.0, TREE, "X", "The least gain ratio of a split.", kinds=_GROWN
    )
    overgrow: Positive = setting(
        1,
        TREE,
        "N",
        "Grow this many times `max_rules=` leaves, and then keep the best subtree.",
        credit=4,
        has_flag=False,
    )
    pruning: Literal["collapse", "error", "holdout"] | None = setting(
        None, TREE, "NAME|none", "Cut the tree back by collapse, error or holdout.", kinds=_GROWN
    )
    confidence_factor: Annotated[float, Checked(gt=0, le=0.5)] = setting(
        0.25, TREE, "X", 'For "error" pruning: smaller values prune more.', has_flag=False
    )
    subtree_raising: bool = setting(
        True, TREE, "", 'For "error" pruning: a child may replace its parent.', has_flag=False
    )
    pruning_share: Annotated[float, Checked(gt=0, lt=1)] = setting(
        1 / 3, TREE, "SHARE", 'For "holdout" pruning: the share of rows set aside.', has_flag=False
    )

    def leaf_floor(self, total: float) -> float:
        """Return the least weight that a leaf may have."""
        return _as_weight(self.min_samples_leaf, total)

    def split_floor(self, total: float) -> float:
        """Return the least weight that a node needs in order to be split."""
        return _as_weight(self.min_samples_split or 0, total)

    def blanks_floor(self, total: float) -> float:
        """Return how many blanks a column needs in training for the tree to learn where they go."""
        return min(_BLANKS_TO_LEARN_FROM, self.leaf_floor(total))


def _as_weight(count_or_share: float, total: float) -> float:
    return count_or_share * total if count_or_share < 1 else count_or_share


@dataclass(frozen=True, kw_only=True)
class LearnSettings(TreeSettings):
    """The other settings of `learn`, in the order in which book.json records them.

    Those typed Any need heavy libraries to be checked, so `learning.settings` gives their types.
    """

    target: Text | None = setting(None, OUTCOMES, "COL", "The column with each loan's outcome.")
    bad: _Labels | None = setting(None, OUTCOMES, "LABEL...", "The outcome's label for a bad loan.")
    good: _Labels | None = setting(
        None, OUTCOMES, "LABEL...", "The label for a good loan. Others then have no outcome yet."
    )
    mature: int | None = setting(
        None, OUTCOMES, "MONTHS", "The age from which a loan's outcome is settled, and counts."
    )
    months_on_book: Text | None = setting(None, OUTCOMES, "COL", "Each loan's age now, in months.")
    booked_on: Text | None = setting(None, OUTCOMES, "COL", "The date on which each loan was made.")
    as_of: Annotated[str, Checked(str)] | None = setting(
        None, OUTCOMES, "DATE", "The date of the outcomes, which gives ages with `booked_on=`."
    )
    policy: tuple[WrittenRule, ...] = setting(
        (),
        KIND,
        "FILE",
        "Your own rules, to try first: a file, a condition, or in Python a list.",
    )
    derive: Mapping[Text, str] = setting(
        {}, COLUMNS, "NAME=FORMULA...", "Columns to calculate, such as ltv from Amount / Price."
    )
    kind: Literal["tree", "list", "points", "scorecard"] = setting(
        "tree", KIND, "KIND", "The kind of book: tree, list, points or scorecard."
    )
    guide: Any = setting(
        None,
        KIND,
        "auto|none|boosted|COL",
        'What to learn from in place of the outcomes: a "boosted" model or a column of scores. '
        '"auto" takes the boosted model where it helps. Python may also give a fitted model, or a '
        "score for each row.",
        credit="auto",
    )
    guide_high: Literal["risky", "safe"] | None = setting(
        None, KIND, "safe|risky", "What a high score of the guide means, if no outcomes show it."
    )
    min_lift: Annotated[float, Checked(gt=1)] | None = setting(
        None, KIND, "X", "Make a list of knock-outs, each with at least this lift.", kinds=("list",)
    )
    max_declined: Annotated[float, Checked(_share_from_percent, gt=0, lt=1)] | None = setting(
        None, KIND, "SHARE", "Make a list of knock-outs that decline at most this.", kinds=("list",)
    )
    scale_score: Annotated[float, Checked(ge=-1e5, le=1e5)] = setting(
        600, KIND, "N", "The score at which the odds are `scale_odds=`.", kinds=_SCORED
    )
    scale_odds: Annotated[float, Checked(gt=0, le=1e6)] = setting(
        50, KIND, "X", "The number of good loans to one bad at that score.", kinds=_SCORED
    )
    scale_double: Annotated[float, Checked(ge=1, le=1000)] = setting(
        20, KIND, "N", "The number of points that double the odds.", kinds=_SCORED
    )
    matrix_rows: Text | None = setting(
        None, KIND, "COL", "Make a decision matrix, whose rows are bands of this column."
    )
    matrix_columns: Text | None = setting(
        None, KIND, "COL", "The column whose bands run across the matrix."
    )
    matrix_by: Text | None = setting(
        None, KIND, "COL", "A column of segments, each with its own matrix."
    )
    preset: Literal["credit", "textbook"] = setting(
        "credit", TREE, "NAME", "The default limits: credit, or textbook for plain C4.5 with none."
    )
    max_rules: Positive | None = setting(
        None, TREE, "N|none", "The most rules. A scorecard counts bins, and has 60.", credit=20
    )
    exclude: Names = setting((), COLUMNS, "COL...", "Columns that the rules must not use.")
    keep: Names = setting(
        (),
        COLUMNS,
        "COL...",
        "Use these though they look like ids, dates or protected traits.",
    )
    protected: Names = setting(
        (), COLUMNS, "COL...", "Columns to keep out of the rules, and to check for fairness."
    )
    fixed: Names = setting((), REPORT, "COL...", "Columns that an applicant cannot change.")
    exposure: Text | None = setting(
        None, MONEY, "COL", "The column with each loan's amount. Gain and loss are shares of it."
    )
    today: Text | None = setting(
        None, MONEY, "COL", 'The column with today\'s decision on each loan, for a limit of "same".'
    )
    loss_column: Text | None = setting(
        None, MONEY, "COL", "The column with the amount that a bad loan lost. No rule may use it."
    )
    loss_rate: _Rate | None = setting(
        None, MONEY, "SHARE", "The share of its amount that a bad loan lost, if no column has it."
    )
    lang: Language = setting("en", REPORT, "en|zh", "The language of the rules and the pages.")
    purpose: str | None = setting(None, REPORT, "TEXT", "What the book is for, on its model card.")
    top: _CountOrShare | None = setting(
        None, COLUMNS, "N", "Use only the best columns: a count, or a share such as 20%."
    )
    categorical: Names = setting((), VALUES, "COL...", "Columns of codes, with no size or order.")
    numeric: Names = setting(
        (), VALUES, "COL...", "Columns of numbers that look like codes, such as 01 or -9."
    )
    open: Names = setting((), VALUES, "COL...", 'Categories that take a new level as "any other".')
    closed: Names = setting((), VALUES, "COL...", "Categories in which a new level is referred.")
    ordered: Mapping[Text, Names] = setting(
        {}, VALUES, "COL=A,B...", "The levels of a category, in their order."
    )
    special: Mapping[Text, Codes] = setting(
        {}, VALUES, "COL=A,B...", "Codes or words among numbers, such as -9. * is every column."
    )
    accepted_range: Mapping[Text, _Limits] = setting(
        {},
        VALUES,
        "COL=LOW,HIGH...",
        "Refer any number outside this range. None lifts a limit, and * is every column.",
    )
    monotone: _Directions = setting(
        {},
        TREE,
        "COL=up|down|none...",
        "Risk may go only up, or only down, as the column rises. Other columns follow any clear "
        'trend ("auto"), unless this is "none". A name may be a pattern, such as PAY_*.',
        credit="auto",
    )
    blanks: _BlankChoices = setting(
        {},
        VALUES,
        "COL=refer|learn...",
        'Never approve on a blank in this column. "refer" alone says so of every column.',
    )
    bins: Any = setting(
        {}, VALUES, "COL=A,B...", "A number's only cuts, or a category's groups of levels (A|B,C)."
    )
    labels: Mapping[Text, str] = setting(
        {}, REPORT, "COL=WORDS...", "The words to show for a column."
    )
    units: Mapping[Text, str] = setting(
        {}, REPORT, "COL=UNIT...", "The unit of a column's numbers."
    )
    value_labels: Mapping[Text, Mapping[Text, str]] = setting(
        {},
        REPORT,
        "COL...",
        "The words to show for levels and codes, as {column: {value: words}}. * is every column.",
        has_flag=False,
    )
    first_split: Text | None = setting(
        None, TREE, "COL", "The column that must split first.", kinds=_GROWN
    )
    group: Text | None = setting(
        None, HOLDOUT, "COL", 'The customer\'s id, whose rows stay together; or "none".'
    )
    weight: Text | None = setting(None, OUTCOMES, "COL", "The column of row weights.")
    weights_are_counts: bool = setting(
        False, OUTCOMES, "", "Each row stands for as many loans as its weight."
    )
    class_weight: Literal["balanced"] | Mapping[Text, _AboveZero] | None = setting(
        None,
        OUTCOMES,
        "LABEL=X...",
        'Each label\'s weight, or "balanced". It steers the splits, and enters no figure.',
        kinds=_GROWN,
    )
    seed: Annotated[int, Checked(ge=0, lt=2**32)] = setting(
        0, HOLDOUT, "N", "The seed of every random choice."
    )
    reasons: Reasons = setting({}, REPORT, "FILE", "Reason codes for letters to applicants.")
    terms: Any = setting(
        {}, MONEY, "TABLE", "Limits, rates or grades, as `set_terms` takes them.", has_flag=False
    )
    shaping: Any = setting(
        (), TREE, "STEPS", "Steps that a `TreeEditor` recorded.", kinds=("tree",), has_flag=False
    )
    min_samples_leaf: _CountOrShare | None = setting(  # type: ignore[assignment]
        None,
        TREE,
        "N",
        "The fewest rows in a rule, or a share if under 1. By default it is 1% of the rows but at "
        "least 20, or 5% of a table of under 400.",
    )


@dataclass(frozen=True, kw_only=True)
class JobSettings:
    """The settings of a whole job, such as `build`, that `learn` lacks."""

    test: Any = setting(None, HOLDOUT, "FILE", "Other loans, to use as the hold-out.")
    declined: Any = setting(None, OUTCOMES, "FILE", "Past rejects, who have no outcome.")
    holdout: Annotated[float, Checked(from_percent, ge=0, lt=1)] = setting(
        0.3, HOLDOUT, "SHARE", "The share of loans to keep back for testing, or 0."
    )
    split_by: str | None = setting(
        None, HOLDOUT, "COL", "Keep back the latest loans by this date, not random ones."
    )
    by: str | None = setting(
        None, REPORT, "COL", "A column of dates or segments, to give figures for each."
    )
    where: str | None = setting(
        None, OUTCOMES, "CONDITION", 'Use only the loans that meet a condition, as "Age > 21".'
    )
    resamples: Annotated[int, Checked(ge=2, le=1000)] | None = setting(
        None, REPORT, "N", "Learn again from this many resamples, to see which splits recur."
    )
    boosted: bool = setting(False, REPORT, "", "Show a boosted model's Gini beside the book's.")
    in_engine: bool = setting(False, FILES, "", "Leave Parquet on disk, and count it in DuckDB.")
    tune: bool = setting(False, HOLDOUT, "", "Choose the tree's limits by cross-validation.")
    folds: int = setting(5, HOLDOUT, "N", "The number of folds in the cross-validation.")
    grid: Mapping[str, list[Any]] = setting(
        {}, HOLDOUT, "LIMIT=A,B...", "The values to try for a limit, such as max_rules=5,10."
    )
    title: str | None = setting(None, REPORT, "TEXT", "The heading of the report and the workbook.")
    template: Path | None = setting(None, REPORT, "DIR", "A folder of templates to replace ours.")


def _declared(declaring_class: Any) -> dict[str, Setting]:
    return {each.name: each.metadata["setting"] for each in fields(declaring_class)}


CUTOFF_SETTINGS = _declared(CutoffSettings)
LEARN_SETTINGS = CUTOFF_SETTINGS | _declared(LearnSettings)
JOB_SETTINGS = _declared(JobSettings)
# `read_table` takes these, and checks them.
READ_SETTINGS = {
    "sheet": Setting(None, FILES, "SHEET", "The sheet to read, by name or number."),
    "encoding": Setting(None, FILES, "NAME", "The file's encoding, if it is detected wrongly."),
    "delimiter": Setting(None, FILES, "CHAR", "The file's separator, if it is detected wrongly."),
    "decimal": Setting(None, FILES, "CHAR", 'The decimal mark, "." or ",".'),
    "header_row": Setting(None, FILES, "ROW", "The row of column names, from 1; 0 for none."),
    "date_order": Setting(None, FILES, "dmy|mdy", "How to read a date such as 01/02/2025."),
    "trust_units": Setting(False, FILES, "", "Go on though a column's units look wrong."),
}
SETTINGS = LEARN_SETTINGS | JOB_SETTINGS | READ_SETTINGS

# The settings of `learn` that the other functions use.
_OF_LOANS = (
    *("target", "bad", "good", "policy", "derive", "categorical", "numeric", "ordered", "special"),
    *("weight", "weights_are_counts", "loss_column"),
)
_OF_SEARCH = ("exclude", "protected", "keep", "open", "closed", "bins", "group")
BACKTEST_SETTINGS = (*_OF_LOANS, "exposure", "loss_rate", "accepted_range", "lang")
MINING_SETTINGS = (
    *(*_OF_LOANS, *_OF_SEARCH, "exposure", "loss_rate"),
    *("top", "max_rules", "max_conditions", "seed", "lang"),
)
OPTIMIZING_SETTINGS = (
    *(*MINING_SETTINGS, "monotone", "min_samples_leaf", "accepted_range"),
    *("approval_rate", "gain", "loss", *LIMIT_SETTINGS),
)
RANKING_SETTINGS = (
    *(*_OF_LOANS, *_OF_SEARCH, "labels", "units", "value_labels"),
    # These bear on which columns are kept, which levels are pooled, and the search for leaks.
    *("guide", "monotone", "first_split", "preset", "min_samples_leaf", "max_bins", "missing"),
)

MATRIX_AXES = ("matrix_rows", "matrix_columns", "matrix_by")
# The others are about growing a tree, or about another kind of book.
MATRIX_SETTINGS = (
    *("policy", "monotone", "min_samples_leaf", "shaping"),
    *(
        name
        for name, each in LEARN_SETTINGS.items()
        if each.group not in (KIND, TREE) and name not in ("top", "class_weight")
    ),
)

# The settings of each job on a file of past loans. It ignores any others in a settings file.
_OF_ANY_JOB = ("where", *(name for name in READ_SETTINGS if name != "trust_units"))
_OF_HOLDOUT = ("holdout", "split_by", "test")
SETTINGS_OF_JOBS = {
    "build": tuple(SETTINGS),
    "tune": (*LEARN_SETTINGS, *_OF_ANY_JOB, *_OF_HOLDOUT, "by", "tune", "folds", "grid"),
    "mine": (*MINING_SETTINGS, *_OF_ANY_JOB, *_OF_HOLDOUT),
    "optimize": (*OPTIMIZING_SETTINGS, *_OF_ANY_JOB, *_OF_HOLDOUT, "declined", "by"),
    "rank": (*RANKING_SETTINGS, *_OF_ANY_JOB),
    "backtest": (*BACKTEST_SETTINGS, *_OF_ANY_JOB, "test", "declined", "by"),
}
