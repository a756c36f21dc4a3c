"""This module proposes rules to add to a policy, by `rule_search` on a guide's chances of bad."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from rulekit._utils.values import Floats, Indices, Mask
from rulekit.analysis.optimization.applicants import Applicants
from rulekit.analysis.optimization.search import Aim
from rulekit.induction.rule_lists import find_knockouts, list_menu
from rulekit.learning.boosting import Booster
from rulekit.learning.coding import decode_rule, for_lists
from rulekit.learning.leaks import suspicious_columns
from rulekit.learning.made_up_rows import ENOUGH_ROWS, with_made_up_rows
from rulekit.learning.preparing import Prepared
from rulekit.learning.stages import rows_to_learn_from
from rulekit.model.limits import APPROVE, DECLINE, Limit, approval_floor
from rulekit.text.written import when_text

_MOST_ROWS = 3 * ENOUGH_ROWS  # chances hold no noise, so a sample of them serves
_GUIDE_WEIGHT = 0.5  # beside a row's own outcome, since today's rules may know what it does not
_SHARES_TO_ADD = (0.05, 0.15)  # of today's approvals, for which new rules are proposed
_SPARE_RULES = 2  # since the best proposal may only do what a moved threshold can
_RULES_FALL_SHORT = 1.2  # they must decline about this many times as many as the guide would


class Proposer:
    """Learns from all the `prepared` loans, whether or not today's policy would stop them.

    They were prepared from these `rows` of the applicants.
    """

    def __init__(self, prepared: Prepared, rows: Indices) -> None:
        self._prepared, coded = rows_to_learn_from(replace(prepared, policy=()))
        self._guide = Booster.of(self._prepared)
        self._chances = self._guide.risks(self._prepared.table)[prepared.coded_rows]
        self._rows = rows[prepared.kept][prepared.coded_rows]
        data = replace(for_lists(coded).data, soft_labels=self._chances)
        self._coded = replace(coded, data=data)

    @property
    def suspicious(self) -> Sequence[str]:
        return suspicious_columns(self._prepared, self._coded)

    def expected_bads(self, past: Applicants) -> Floats:
        """Put the guide's chances, which hold less noise, in place of the outcomes."""
        bads, rows = past.loans.bads.copy(), self._rows
        trust = _GUIDE_WEIGHT if self._prepared.settings.policy else 1
        bads[rows] += trust * (self._chances * past.loans.known[rows] - bads[rows])
        return bads

    def proposals(
        self, past: Applicants, limits: Sequence[Limit], aim: Aim, max_rules: int
    ) -> list[str]:
        """Write rules that may be added. The search will choose among them, and adjust them."""
        among = past.today[self._rows] == APPROVE
        if not among.any():
            return []
        shares, costs = [self._share_to_decline(past, limits, aim, among)], []
        if self._prepared.settings.policy:
            shares = [*_SHARES_TO_ADD, *(each for each in shares if each > max(_SHARES_TO_ADD))]
            max_rules += _SPARE_RULES
        else:
            for limit in limits:
                values, cap = limit.linear_form(past.loans)
                cost, room = values[DECLINE] - values[APPROVE], cap - values[APPROVE].sum()
                is_share = limit.setting == "min_approval_rate" and limit.column is None
                if room > 0 and cost.min() >= 0 and cost.any() and not is_share:
                    costs.append(cost[self._rows] * len(cost) / len(among) / room)
        by_row = np.reshape(costs, (-1, len(among)))
        found = (self._rules(among, share, by_row, max_rules) for share in shares if share > 0)
        return list(dict.fromkeys(itertools.chain(*found)))

    def _share_to_decline(
        self, past: Applicants, limits: Sequence[Limit], aim: Aim, among: Mask
    ) -> float:
        """Estimate how many of today's approvals the aim would have declined."""
        most = 1 - approval_floor(limits) / past.loans.share(past.today, APPROVE)
        if aim == "approved_bad_rate":
            return most
        order = np.flatnonzero(among)[np.argsort(self._chances[among])]
        chances, weights = self._chances[order], self._coded.data.row_weights[order]
        if payoff := self._prepared.settings.payoff:
            is_over = chances > payoff.gain / (payoff.gain + payoff.loss)
            return min(most, float(np.average(is_over, weights=weights)))
        ceilings = [each.bound for each in limits if each.setting == "max_bad_rate"]
        is_over = (weights * (chances - min(ceilings, default=1))).cumsum() > 0
        return min(most, _RULES_FALL_SHORT * float(np.average(is_over, weights=weights)))

    def _rules(self, among: Mask, share: float, costs: Floats, max_rules: int) -> Iterator[str]:
        """Write rules that decline the riskiest `share` of the rows `among` these."""
        settings, coded, n_real = self._prepared.settings, self._coded, len(self._rows)
        menu = list_menu(coded.data) if coded.columns else None
        if menu is None or not menu.features:
            return
        data, rows = coded.data, np.arange(n_real)
        if among.all():  # nothing says whom of the made-up applicants a policy would stop
            data = with_made_up_rows(coded, self._prepared, self._guide.risks)
        if n_real > _MOST_ROWS or not among.all():
            random = np.random.default_rng(settings.seed)
            rows = np.sort(random.permutation(rows[among])[:_MOST_ROWS])
            data = data.subset(rows)
        found = find_knockouts(
            data,
            menu,
            costs[:, rows] * among.sum() / len(rows),
            share=share,
            min_share=settings.leaf_floor(total := self._prepared.total_weight) / total,
            max_rules=max_rules,
            max_conditions=settings.max_conditions or 1,
            seed=settings.seed,
        )
        for rule in found:
            yield when_text([decode_rule(coded, menu.by_feature(rule))], self._prepared.schema)
