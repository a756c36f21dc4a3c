"""This module chooses the edits: the fewest that best serve the aim within the limits.

`Proposer` writes rules that may be added. For each number of changes, `Retuner` finds the best
policy. One is preferred to a simpler one only if the real outcomes of those who swap show a gain
beyond chance.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np

from rulekit._utils.progress import track
from rulekit._utils.values import Floats, Indices, Mask
from rulekit.analysis.optimization.drafts import Applicants, Draft
from rulekit.errors import RulekitError
from rulekit.induction.retuning import (
    DISTANCE,
    N_ADDED,
    N_CHANGES,
    Merit,
    Policy,
    Retuner,
    replaced,
)
from rulekit.induction.rule_lists import find_knockouts, list_menu
from rulekit.learning.boosting import Booster
from rulekit.learning.coding import decode_rule, for_lists
from rulekit.learning.leaks import suspicious_columns
from rulekit.learning.made_up_rows import ENOUGH_ROWS, with_made_up_rows
from rulekit.learning.preparing import Prepared
from rulekit.learning.settings import Settings
from rulekit.learning.stages import rows_to_learn_from
from rulekit.model.counts import ratio
from rulekit.model.limits import APPROVE, DECLINE, Limit, approval_floor, figures_of, require_met
from rulekit.text.written import when_text

Aim = Literal["approved_bad_rate", "approval_rate", "profit"]  # as `Comparison.effect` names them

Terms = Callable[[Floats], tuple[Floats, Floats]]  # from sums, the worth and each limit's excess

_APPROVED, _KNOWN, _BADS, _PROFIT, _BLIND = range(5)  # the sums, which those of the limits follow
_LIMITS = slice(_BLIND + 1, N_CHANGES)

# An edit must gain this share of the portfolio's bad rate, of everyone, or of all gains and losses.
_EDIT_PRICE = 0.002
_RULE_PRICE = 0.0005  # where there is no policy to disturb
_STEP_PRICE = 0.02  # for each round number that a threshold moves, in prices of an edit
_PENALTY = 100  # for a broken limit, where the aim is about 1
_STIFFNESS = 20  # of the charge on the square of the excess, while a limit may be broken
_TINY = 1e-12

# A gain is beyond chance if its z squared reaches a margin, plus what the search finds in pure
# noise for each edit to a rule, and for each condition of a new rule.
_MARGIN, _NOISE_OF_EDIT, _NOISE_OF_CONDITION = 6, 2.5, 5
_Z_OVER_SIMPLER = 2
_MOST_ROWS = 3 * ENOUGH_ROWS  # chances hold no noise, so a sample of them serves
_GUIDE_WEIGHT = 0.5  # beside a row's own outcome, since today's rules may know what it does not
_SHARES_TO_ADD = (0.05, 0.15)  # of today's approvals, for which new rules are proposed
_SPARE_RULES = 2  # since the best proposal may only do what a moved threshold can
_RULES_FALL_SHORT = 1.2  # they must decline about this many times as many as the guide would


@dataclass
class Search:
    """`expected` has each row's expected bads. The search starts on the `sample` of the rows."""

    applicants: Applicants
    drafts: Sequence[Draft]
    limits: Sequence[Limit]
    aim: Aim
    settings: Settings
    expected: Floats
    sample: Indices | None
    max_changes: int
    max_added: int

    def __post_init__(self) -> None:
        self.rules = self.applicants.editable(self.drafts)
        self.today: Policy = tuple(rule.today for rule in self.rules)
        self._is_fresh, self.payoff = not self.applicants.stops, self.settings.payoff

    def best(self) -> Policy:
        """Give the chosen policy, or raise an error that says which limits cannot be met."""
        ladder = self._ladder(self._terms)
        # The first rule to be added tends to shut out the others, so each is also tried first.
        new = [(at, rule) for at, rule in enumerate(self.rules) if rule.is_new]
        starts = [replaced(self.today, at, rule.written) for at, rule in new]
        if self._is_fresh:
            starts = [tuple(rule.written for rule in self.rules)]
        ladder += [self._climbed(start, self._terms, self.max_changes) for start in starts]
        ladder = self._best_by_changes(ladder, self._terms)
        if not ladder:
            return self._nearest_to_limits()
        chosen = self._simplest_proven(ladder)
        if self.sample is not None and chosen != self.today:
            n_changes = self._on_sample.sums(chosen)[N_CHANGES]
            on_all = Retuner(self.rules, self._values)
            chosen = on_all.climb(chosen, self._merit(self._terms, n_changes))
            if on_all.sums(chosen)[_BLIND] > _TINY:
                chosen = self.today
        loans = self.applicants.loans
        for policy in (chosen, self.today):
            if all(
                each.is_met(each.figure(loans, self._decisions(policy))) for each in self.limits
            ):
                return policy
        return self._nearest_to_limits()

    def _nearest_to_limits(self) -> Policy:
        """Aim at each limit in turn while the others are kept, to show how far it can be met."""

        def terms(position: int, sums: Floats) -> tuple[Floats, Floats]:
            excess = sums[..., _LIMITS]
            return -_STIFFNESS * excess[..., position], np.delete(excess, position, -1)

        tried = [self.today]
        for position in range(len(self.limits)):
            tried.append(self._climbed(self.today, partial(terms, position), self.max_changes))
        try:
            return tried[int(self.require_met(map(self._decisions, tried)).argmax())]
        except RulekitError as error:
            more = "`max_changes=` or `max_added=`"
            if self._is_fresh:
                more = "`max_rules=`, or a looser target,"
            advice = f"That is the best that the search found. A higher {more} may reach further."
            raise RulekitError(f"{error} {advice}") from error

    def require_met(self, candidates: Iterable[Indices]) -> Mask:
        figures = figures_of(self.limits, self.applicants.loans, candidates)
        is_target = self.settings.approval_rate and not self.settings.min_approval_rate
        keywords = {"min_approval_rate": "approval_rate"} if is_target else {}
        return require_met(self.limits, figures, keywords)

    def frontier(self, approval_rate: float) -> list[Policy]:
        """Give the lowest bad rate at this approval rate, for each number of changes.

        The overall limits on approvals, bads and money give way, and the others hold.
        """
        kept = [each.column or each.setting == "max_refer_rate" for each in self.limits]

        def terms(sums: Floats) -> tuple[Floats, Floats]:
            shortfall = approval_rate - sums[..., _APPROVED, None]
            excess = np.concatenate([sums[..., _LIMITS] * np.array(kept, bool), shortfall], axis=-1)
            return -_bad_rate(sums) / self._portfolio, excess

        best = self._best_by_changes(self._ladder(terms), terms)
        return [each for each in best if each != self.today]

    def _ladder(self, terms: Terms) -> list[Policy]:
        """Give today's policy, and then the best with at most one change, two, and so on."""
        ladder = [self.today]
        for n_changes in track(range(1, self.max_changes + 1), "Trying edits"):
            ladder.append(self._climbed(ladder[-1], terms, n_changes))
            if ladder[-3:] == [ladder[-1]] * 3:  # not even a pair of edits helps
                break
        return ladder

    def _climbed(self, start: Policy, terms: Terms, n_changes: int) -> Policy:
        """Also go by way of policies that break a limit a little, as three edits at once must."""
        retuner, merit = self._on_sample, self._merit(terms, n_changes)
        detour = retuner.climb(start, self._merit(terms, n_changes, is_strict=False))
        ends = [retuner.climb(each, merit) for each in dict.fromkeys([start, detour])]
        return max(ends, key=lambda each: float(merit(retuner.sums(each))))

    def _best_by_changes(self, policies: Sequence[Policy], terms: Terms) -> list[Policy]:
        """Keep those within the limits that beat all with no more changes, from the fewest up."""
        sums, merit = self._on_sample.sums, self._merit(terms, self.max_changes)
        kept, highest = [], -_PENALTY / 2
        in_order = sorted(policies, key=lambda each: (sums(each)[N_CHANGES], -merit(sums(each))))
        for policy in in_order:
            if (worth := float(merit(sums(policy)))) > highest:
                kept.append(policy)
                highest = worth
        return kept

    def _decisions(self, policy: Policy) -> Indices:
        return self.applicants.decisions(self.rules, policy)

    @cached_property
    def _portfolio(self) -> float:
        return ratio(self.applicants.loans.bads.sum(), self.applicants.loans.known.sum())

    @cached_property
    def _stakes(self) -> Floats:
        """What each row's outcome counts for: its weight, and for profit its amount too."""
        loans = self.applicants.loans
        if self.payoff is None or loans.lent is None:
            return np.ones(len(loans.weights))
        return np.asarray(loans.lent / loans.weights.clip(_TINY))

    @cached_property
    def _values(self) -> Floats:
        """Give what each row adds to each sum under each decision. A limit is met at 0 or less."""
        applicants, loans, expected = self.applicants, self.applicants.loans, self.expected
        values = np.zeros((3, len(expected), _BLIND + 1 + len(self.limits)))
        profit = np.zeros(len(expected))
        if payoff := self.payoff:
            earned = self._stakes * (loans.known - expected) * payoff.gain
            lost = self._stakes * expected * payoff.loss
            profit = (earned - lost) / (earned + lost).sum()
        counted = [loans.weights, loans.known, expected, profit, applicants.blind_approvals()]
        values[APPROVE, :, : _BLIND + 1] = np.transpose(counted) / loans.weights.sum()
        values[APPROVE, :, _PROFIT] = profit
        for position, limit in enumerate(self.limits, _BLIND + 1):
            by_row, cap = limit.linear_form(loans)
            scale = max(np.ptp(by_row, axis=0).sum(), _TINY)
            values[..., position] = (by_row - cap / len(expected)) / scale
        return values

    @cached_property
    def _on_sample(self) -> Retuner:
        """Only what edits change is estimated from the sample, so today's sums stay exact."""
        rows, today = self.sample, self.applicants.today
        if rows is None:
            return Retuner(self.rules, self._values)
        present = self._values[today, np.arange(len(today))]
        shifts = (self._values[:, rows] - present[rows]) * len(today) / len(rows)
        rules = self.applicants.editable(self.drafts, rows)
        return Retuner(rules, shifts + present.sum(0) / len(rows))

    def _terms(self, sums: Floats) -> tuple[Floats, Floats]:
        if self.aim == "approved_bad_rate":
            return -_bad_rate(sums) / self._portfolio, sums[..., _LIMITS]
        return sums[..., _PROFIT if self.payoff else _APPROVED], sums[..., _LIMITS]

    def _merit(self, terms: Terms, n_changes: float, is_strict: bool = True) -> Merit:
        price = _RULE_PRICE if self._is_fresh else _EDIT_PRICE

        def of(sums: Floats) -> Floats:
            worth, excess = terms(sums)
            over = (excess - _TINY).clip(0) @ np.ones(excess.shape[-1])
            penalty = _PENALTY * ((over > 0) + _PENALTY * over)
            if not is_strict:
                penalty = _STIFFNESS * over**2
            cost = price * (sums[..., N_CHANGES] + _STEP_PRICE * sums[..., DISTANCE])
            is_allowed = sums[..., N_CHANGES] <= n_changes
            is_allowed &= sums[..., N_ADDED] <= self.max_added
            is_allowed &= (sums[..., _BLIND] <= _TINY) & (sums[..., _KNOWN] > _TINY)
            return np.where(is_allowed, worth - cost - penalty, -np.inf)

        return of

    def _simplest_proven(self, ladder: Sequence[Policy]) -> Policy:
        """Start from the fewest changes that keep the limits, and take each step that is proven."""
        chosen = simplest = ladder[0]
        for policy in ladder[1:]:
            is_proven = self._z_score(simplest, policy) >= self._z_needed(simplest, policy)
            if is_proven and (self._is_fresh or self._z_score(chosen, policy) >= _Z_OVER_SIMPLER):
                chosen = policy
        return chosen

    def _z_needed(self, old: Policy, new: Policy) -> float:
        squared: float = _MARGIN
        for draft, was, now in zip(self.drafts, old, new, strict=True):
            if was is None and now is not None:
                rule, _thresholds = self.applicants.reader.read(draft.rule)
                squared += _NOISE_OF_CONDITION * len(rule.all_conditions)
            elif was is not None:
                squared += _NOISE_OF_EDIT * (1 if now is None else np.not_equal(was, now).sum())
        return math.sqrt(squared)

    @cached_property
    def _loan_weights(self) -> list[float]:
        """Give the usual weight of a good loan and of a bad one, which a sample may set apart."""
        ledger = self.applicants.ledger
        outcomes = (ledger.outcomes == 0, ledger.outcomes == 1)
        return [ratio(ledger.squares @ rows, ledger.weights @ rows) for rows in outcomes]

    def _z_score(self, old: Policy, new: Policy) -> float:
        """Measure the swaps' gain by their outcomes, in standard errors.

        A loan is at par if it breaks even, or has the approvals' bad rate. Where the aim is to
        approve more, the new approvals need only be better than as many picked at random.
        """
        applicants, loans = self.applicants, self.applicants.loans
        was, now = (self._decisions(each) == APPROVE for each in (old, new))
        swaps = now.astype(float) - was
        if not loans.known @ np.abs(swaps):
            return 0
        if self.payoff:
            par = self.payoff.gain / (self.payoff.gain + self.payoff.loss)
        else:
            drawn_from = ~was if self.aim == "approval_rate" and loans.known @ swaps > 0 else was
            par = ratio(loans.bads @ drawn_from, loans.known @ drawn_from)
        stakes = swaps * self._stakes
        gains = stakes * (par * loans.known - loans.bads)
        rates = self._portfolio, ratio(loans.bads @ np.abs(swaps), loans.known @ np.abs(swaps))
        good, bad = self._loan_weights
        by_weight = max(p * (1 - p) * (p * good + (1 - p) * bad) for p in rates)
        variance = by_weight * (stakes**2 @ loans.known)
        if applicants.customers is not None and not applicants.reader.schema.weights_are_counts:
            variance = max(variance, (np.bincount(applicants.customers, gains) ** 2).sum())
        return float(gains.sum() / math.sqrt(variance)) if variance else 0


def _bad_rate(sums: Floats) -> Floats:
    return np.asarray(sums[..., _BADS] / sums[..., _KNOWN].clip(_TINY))


class Proposer:
    """Proposes rules to add to a policy, by `rule_search` on a guide's chances of bad.

    It learns from all the `prepared` loans, which are these `rows` of the applicants, whether or
    not today's policy would stop them.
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
