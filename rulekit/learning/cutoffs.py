"""Decisions set by a policy: every possible cut-off, and the one that the policy chooses."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.formatting import percent
from rulekit._utils.validation import validated
from rulekit.counts import Counts, Sample, add_up
from rulekit.errors import RulekitError, warn
from rulekit.io.revision import APPROVAL_FIELDS, carried_samples
from rulekit.model.book import is_current
from rulekit.model.kinds import kind_of
from rulekit.model.kinds.points import scale_of
from rulekit.risk import Cutoffs, Policy
from rulekit.rules import Rule, RuleBook
from rulekit.text.reasons import in_words_of

_FAR_FROM_TARGET = 0.02


def set_cutoffs(
    book: RuleBook,
    *,
    approval_rate: float | str | None = None,
    max_bad_rate: float | str | None = None,
    refer_rate: float | str | None = None,
    gain: float | None = None,
    loss: float | None = None,
) -> RuleBook:
    """The same rules with new decisions, chosen on the book's training counts.

    It approves the share nearest to `approval_rate`, or else what earns most with `gain` on a good
    loan and `loss` on a bad one, or else as many as it can. The bad rate among approvals stays
    within `max_bad_rate`. It then refers the share nearest to `refer_rate`, and declines the rest.
    If the book was learned with `exposure`, gain and loss are shares of that column.
    """
    given: dict[str, Any] = {
        "approval_rate": approval_rate,
        "max_bad_rate": max_bad_rate,
        "refer_rate": refer_rate,
        "gain": gain,
        "loss": loss,
    }
    return with_policy(book, validated(Policy, given))


def with_policy(book: RuleBook, policy: Policy) -> RuleBook:
    sample = book.samples.get(book.main_sample)
    if policy == Policy():
        raise RulekitError("Give approval_rate, max_bad_rate, refer_rate, or gain and loss.")
    if not book.has_decisions:
        raise RulekitError("Cut-offs need a bad label: set bad.")
    if not book.has_bad_rates and (policy.max_bad_rate or policy.gain):
        raise RulekitError(
            "max_bad_rate, gain and loss need a book that was learned with a target."
        )
    if sample is None or not is_current(book, sample) or book.awaiting_risk:
        raise RulekitError("Count the edited rules first, with `rulekit check --data`.")
    table = strategy(book, sample, policy)
    if table.empty:
        raise RulekitError("No counted row reaches the rules, so there is no cut-off to choose.")
    before = book.cutoffs or Cutoffs.starting_values(book.default.risk or 0)
    approve = _approve_up_to(table, policy, before)
    decline = _decline_from(book, sample, table, approve, policy, before)
    return _decided_by(book, Cutoffs(approve, decline, policy=policy))


def strategy(book: RuleBook, sample: Sample, policy: Policy | None) -> pd.DataFrame:
    """For each risk, what approving all up to it would give. Overrides keep their decisions."""
    at_risk: dict[float, list[Counts]] = {}
    for risk, counts in kind_of(book).risk_groups(book, sample):
        if counts.weight:
            at_risk.setdefault(risk, []).append(counts)
    fixed = [sample.by_rule[each.id] for each in book.overrides if each.decision == "approve"]
    records = []
    for risk in sorted(at_risk):
        fixed = [approved := add_up([*fixed, *at_risk[risk]])]
        record = {"risk": risk, "approval_rate": approved.weight / sample.total.weight}
        record["approved_bad_rate"] = approved.bad_rate
        if kind_of(book).has_score:
            record["score"] = round(scale_of(book).score_at(risk))
        if policy and policy.gain:
            record["profit"] = profit(book, approved, policy) / sample.total.weight
        records.append(record)
    return pd.DataFrame(records)


def profit(book: RuleBook, approved: Counts, policy: Policy) -> float:
    """NaN if the rows lacked the book's column of exposure."""
    if not approved.weight:
        return 0.0
    good, bad = (approved.amounts if book.schema.exposure else approved.mass) or (math.nan,) * 2
    return good * (policy.gain or 0) - bad * (policy.loss or 0)


def _approve_up_to(table: pd.DataFrame, policy: Policy, before: Cutoffs) -> float:
    allowed = table
    if policy.max_bad_rate is not None:
        allowed = table[table["approved_bad_rate"] <= policy.max_bad_rate + 1e-12]
        if allowed.empty:
            raise RulekitError(
                f"No cut-off keeps the bad rate among approvals within max_bad_rate, "
                f"{percent(policy.max_bad_rate)}. The lowest possible is "
                f"{percent(table['approved_bad_rate'].min())}."
            )
    if policy.approval_rate is not None:
        best = int((allowed["approval_rate"] - policy.approval_rate).abs().round(12).argmin())
        _warn_if_far("approval_rate", policy.approval_rate, allowed["approval_rate"].iloc[best])
    elif policy.gain is not None:
        if not allowed["profit"].max() > 0:
            raise RulekitError("No cut-off makes a profit with this gain and loss.")
        best = int(allowed["profit"].argmax())
    elif policy.max_bad_rate is not None:
        best = -1
    else:
        return before.approve
    return float(allowed["risk"].iloc[best])


def _decline_from(
    book: RuleBook,
    sample: Sample,
    table: pd.DataFrame,
    approve: float,
    policy: Policy,
    before: Cutoffs,
) -> float:
    risks, shares = table["risk"].to_numpy(), table["approval_rate"].to_numpy()
    n_approved = int(np.count_nonzero(risks <= approve))
    last_kept = approve
    if policy.refer_rate is None and before.decline > approve:
        return before.decline
    if policy.refer_rate is not None:

        def share_of(rules: tuple[Rule, ...], decision: str) -> float:
            weights = (sample.by_rule[r.id].weight for r in rules if r.decision == decision)
            return sum(weights) / sample.total.weight

        start = shares[n_approved - 1] if n_approved else share_of(book.overrides, "approve")
        referred = np.append(0, shares[n_approved:] - start)
        referred += share_of((*book.overrides, book.default), "refer")
        n_referred = int(np.abs(referred - policy.refer_rate).round(12).argmin())
        _warn_if_far("refer_rate", policy.refer_rate, referred[n_referred])
        last_kept = risks[n_approved + n_referred - 1] if n_referred else approve
    return kind_of(book).next_risk_above(book, last_kept)


def _warn_if_far(name: str, wanted: float, reached: float) -> None:
    if abs(wanted - reached) > _FAR_FROM_TARGET:
        warn(
            f"{name} is {percent(wanted)}, and the nearest that the policy and the rules allow is "
            f"{percent(reached)}. A rule's applicants all get one decision."
        )


def _decided_by(book: RuleBook, cutoffs: Cutoffs) -> RuleBook:
    draft = kind_of(book).with_cutoffs(book, cutoffs)
    signoff = dict(book.signoff)
    if (draft.rules, draft.bands) != (book.rules, book.bands):
        if signoff.keys() & set(APPROVAL_FIELDS):
            warn("The decisions changed, so the book's sign-off was dropped.")
        signoff = {name: value for name, value in signoff.items() if name not in APPROVAL_FIELDS}
        if book.provenance.edited and book.cutoffs is None:
            _warn_of_undone_edits(book, draft)
        stale = [
            a.id
            for a, b in zip(book.rules, draft.rules, strict=True)
            if a != b and a.effects is None
        ]
        if stale:
            warn(f"The decision of {', '.join(stale)} changed. Check the reason written for it.")
    return in_words_of(
        replace(draft, samples=carried_samples(book, draft), signoff=signoff), book.lang
    )


def _warn_of_undone_edits(book: RuleBook, draft: RuleBook) -> None:
    pairs = zip(book.rules, draft.rules, strict=True)
    moved = [f"{a.id} from {a.decision} to {b.decision}" for a, b in pairs if a != b]
    warn(
        "The book was edited by hand, and cut-offs replace any decision that was set so. They "
        f"moved {', '.join(moved) or 'the bands'}. An override keeps its decision."
    )
