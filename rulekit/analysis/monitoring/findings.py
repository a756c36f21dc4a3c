"""The tables of a `Monitoring`, from which its alerts and its page are made."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from rulekit.analysis.monitoring.challenger import Challenge
from rulekit.model.ages import Ages
from rulekit.scoring.rule_book import RuleBook


@dataclass(frozen=True, repr=False)
class Findings:
    """Tables that compare the new rows with the book's own counts.

    `summary`, `stability`, `rules` and `quality` have a `period`: "all", then each month, and then
    each segment. `summary` says which in `grouping`. `stability` has the PSI of the rules, of any
    score and of each used column. `rules` has hit rates and bad rates, `quality` the rates of
    blanks, new values and the default rule, and `bins` the shares behind each column's PSI.
    Expected bad rates are those of the sample named `reference`, for the same mix of rules.

    `approvals` has the further tests of the approvals' bad rate, by `kind`: the "young" and the
    "older" loans, each "segment" against its own past, and each "cohort", and the young "cohorts"
    together, against earlier ones. `vintages` has each cohort's bad rate by age.

    A row of `summary` has `alert` if its period has any. A row of `rules` has it if the rule's
    `bad_rate_alert` or `hit_rate_alert` is set. Both have money too, if the book and the rows have
    an `exposure`. It leaves out the `rows_without_amount`. `unit_faults` says, by column, why one
    seems to be in other units than in training. `warnings` are those of reading a file.
    """

    book: RuleBook
    psi_bands: tuple[float, float]
    reference: str
    ages: Ages
    summary: pd.DataFrame
    stability: pd.DataFrame
    rules: pd.DataFrame
    quality: pd.DataFrame
    bins: pd.DataFrame
    approvals: pd.DataFrame
    vintages: pd.DataFrame
    is_booked_only: bool
    rows_without_amount: int
    unit_faults: Mapping[str, str]
    weighted_by: str | None
    warnings: tuple[str, ...] = ()
    overrides: pd.DataFrame | None = None  # how what the system `said` ended, by arm and rule
    challenge: Challenge | None = None  # with one, the tables above are of the champion's arm
