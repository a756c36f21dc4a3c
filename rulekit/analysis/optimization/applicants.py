"""This module holds a table of applicants in the form on which edited policies are tried."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, Indices, Mask, named_columns
from rulekit.analysis.decided import read_ledger
from rulekit.analysis.optimization.drafts import Draft, RuleReader
from rulekit.errors import RulekitError
from rulekit.induction.retuning import PASSES, Editable, Policy, decisions_of, first_answers
from rulekit.learning.customers import customers_in
from rulekit.learning.settings import Settings
from rulekit.model.counts import ratio
from rulekit.model.limits import APPROVE, REFER, Loans, segment_columns

FEWEST_TO_LOOSEN = 20  # loans with an outcome, among those that a rule stops
_OPEN_MARGIN = 1.25  # on the share of approvals that lack an outcome, as open loans do


class Applicants:
    """Past loans, and after the first `n_past` rows any rejects.

    `assumed_chances` gives rejects' chances of bad. With it, `loans` has outcomes for the rows
    that have none because today's policy stops them, and `is_assumed` marks those.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        n_past: int,
        reader: RuleReader,
        settings: Settings,
        assumed_chances: Callable[[pd.DataFrame], Floats] | None,
    ) -> None:
        self.table = table
        self.read_by(reader)
        self.ledger = read_ledger(reader.schema, table)
        self.customers = customers_in(named_columns(table), settings.group_column)
        self.stops = [reader.answers(rule, self.matcher) for rule in settings.policy]
        self.today = first_answers(self.stops, len(table))
        self.loans = loans = Loans.of(self.ledger, table, segment_columns(settings))
        booked = (self.today == APPROVE) & (np.arange(len(table)) < n_past)
        self._known_share = ratio(loans.known @ booked, loans.weights @ booked) or 1.0
        self.is_assumed: Mask = np.zeros(len(table), bool)
        if assumed_chances:
            self._assume(assumed_chances)
        lacking = self.ledger.lacks_amount
        if (settings.payoff or settings.min_lent) and lacking is not None and lacking.any():
            raise RulekitError(
                f'"{settings.exposure}" has no amount in {lacking.sum():,} rows. Profit and '
                "`min_lent=` need one for every applicant."
            )

    def read_by(self, reader: RuleReader) -> None:
        """Read the columns that the rules of this `reader` test."""
        self.reader, self.matcher = reader, reader.matcher(self.table)

    def _assume(self, chances_of: Callable[[pd.DataFrame], Floats]) -> None:
        self.is_assumed = (self.ledger.outcomes < 0) & (self.today != APPROVE)
        if self.is_assumed.any():
            # Open loans are in no bad rate, so as large a share of the rejects is not.
            known = self.loans.weights * self.is_assumed * np.nan_to_num(self._known_share, nan=1)
            chances = np.zeros(len(known))
            chances[self.is_assumed] = chances_of(self.table[self.is_assumed])
            loans = self.loans
            self.loans = replace(
                loans, known=loans.known + known, bads=loans.bads + known * chances
            )

    @cached_property
    def holds_only_booked(self) -> bool:
        return bool(
            self.stops and self.loans.lack_rejects(self.today) and not self.is_assumed.any()
        )

    def may_loosen(self, position: int) -> bool:
        """Tell whether outcomes show what looser terms for one of today's rules would let in."""
        answers = self.stops[position]
        if (answers == APPROVE).any():  # it would let in those whom the later rules stop
            return all(map(self.may_loosen, range(position + 1, len(self.stops))))
        known = self.loans.known if self.reader.schema.weights_are_counts else self.loans.known > 0
        n_known = known[answers != PASSES].sum()
        return bool(n_known >= FEWEST_TO_LOOSEN) and not self.holds_only_booked

    def blind_approvals(self) -> Floats:
        """Give values whose sum over the approvals is above 0 if the new ones lack outcomes."""
        loans, open_odds = self.loans, np.nan_to_num(1 / self._known_share - 1)
        unknown = loans.weights - loans.known
        return np.where(self.today == APPROVE, 0, unknown - _OPEN_MARGIN * open_odds * loans.known)

    def editable(self, drafts: Sequence[Draft], rows: Indices | None = None) -> list[Editable]:
        matcher = self.matcher if rows is None else self.matcher.take(rows)
        return [draft.on(self.reader, matcher) for draft in drafts]

    def decisions(self, rules: Sequence[Editable], policy: Policy) -> Indices:
        return decisions_of(rules, policy, len(self.table))

    def totals(self, decisions: Indices) -> dict[str, float]:
        """Add up the approvals, with the bads that are only assumed apart."""
        loans, is_approved = self.loans, decisions == APPROVE
        seen = is_approved & ~self.is_assumed
        totals = {
            "approvals": loans.weights @ is_approved,
            "referrals": loans.weights @ (decisions == REFER),
            "bads": loans.bads @ seen,
        }
        if self.is_assumed.any():
            totals["assumed_bads"] = loans.bads @ (is_approved & self.is_assumed)
        if loans.lent is not None:
            totals["exposure"] = loans.lent @ is_approved
            totals["bad_exposure"] = loans.lent @ (is_approved & (self.ledger.outcomes == 1))
        return totals

    def rates(self, decisions: Indices) -> dict[str, float]:
        loans, is_approved = self.loans, decisions == APPROVE
        return {
            "approval_rate": loans.share(decisions, APPROVE),
            "bad_rate": ratio(loans.bads @ is_approved, loans.known @ is_approved),
        }
