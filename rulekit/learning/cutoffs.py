"""Sets a book's decisions to meet a target, by listing every cut-off and choosing one."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.formatting import percent
from rulekit._utils.language import use_language
from rulekit._utils.validation import validated
from rulekit.book.data import is_current
from rulekit.book.kinds import kind_of, scale_of
from rulekit.errors import RulekitError, warn
from rulekit.learning.loan_terms import with_terms_carried
from rulekit.learning.revision import carried_samples
from rulekit.model.counts import Counts, Sample, add_up
from rulekit.model.risk import Cutoffs, CutoffTarget, Payoff
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook, require_book
from rulekit.text.reasons import in_words_of, reworded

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
    """Give the same rules with new decisions, chosen on the book's training counts.

    It approves the share nearest to `approval_rate`, or else what earns most with `gain` on a good
    loan and `loss` on a bad one, or else as many as it can. The bad rate among approvals stays
    within `max_bad_rate`. It then refers the share nearest to `refer_rate`, and declines the rest.
    If the book was learned with `exposure`, gain and loss are shares of that column. A gain and
    loss that were given before still give the book's profits, but choose no cut-off.
    """
    require_book(book)
    given: dict[str, Any] = {
        "approval_rate": approval_rate,
        "max_bad_rate": max_bad_rate,
        "refer_rate": refer_rate,
        "gain": gain,
        "loss": loss,
    }
    book = with_cutoffs(book, validated(CutoffTarget, given))
    return replace(book, provenance=book.provenance.after_setting("cut-offs"))


def with_cutoffs(book: RuleBook, target: CutoffTarget) -> RuleBook:
    sample = book.samples.get(book.main_sample)
    if target == CutoffTarget():
        raise RulekitError(
            "Give a target for the cut-offs: `approval_rate=`, `max_bad_rate=`, `refer_rate=`, "
            "or `gain=` and `loss=`."
        )
    if not book.has_decisions:
        raise RulekitError("Cut-offs need a bad label. Learn the book with `bad=`.")
    if not book.has_bad_rates and (target.max_bad_rate or target.gain):
        raise RulekitError(
            "`max_bad_rate=`, `gain=` and `loss=` need a book that was learned with a target."
        )
    if sample is None or not is_current(book, sample) or book.awaiting_risk:
        raise RulekitError(
            "Count the edited rules first, with `rulekit check --data` or `rulekit.recount`."
        )
    current = book.cutoffs or Cutoffs.starting_values(book.default.risk or 0)
    cutoffs = _choose(book, target, current, pinned=())
    book = replace(book, earlier_payoff=None if target.payoff else book.payoff)
    draft = with_terms_carried(book, kind_of(book).with_cutoffs(book, cutoffs))
    if (draft.rules, draft.bands) != (book.rules, book.bands):
        _warn_of_replaced_edits(book, draft)
    return in_words_of(replace(draft, samples=carried_samples(book, draft)), book.lang)


def with_cutoffs_chosen_again(book: RuleBook) -> RuleBook:
    """Meet the book's target again, after shaping. A decision that was set by hand stays."""
    if not (book.cutoffs and (target := book.cutoffs.policy)):
        return book
    pinned = [rule for rule in book.rules if rule.pinned]
    # The choice must not depend on the trees that came between the first one and this.
    decline = Cutoffs.starting_values(book.default.risk or 0).decline
    try:
        cutoffs = _choose(book, target, Cutoffs(book.cutoffs.approve, decline), pinned)
    except RulekitError as error:
        warn(f"{error} So the cut-offs approve no rule.")
        cutoffs = Cutoffs(0.0, decline, policy=target, chosen_on=book.main_sample)

    def settled(old: Rule, new: Rule) -> Rule:
        if old.pinned or old.decision == new.decision:
            return old
        return reworded(replace(new, effects=new.effects or ()), book.schema, book.default.risk)

    decided = kind_of(book).with_cutoffs(book, cutoffs)
    with use_language(book.lang):
        draft = replace(decided, rules=tuple(map(settled, book.rules, decided.rules)))
    draft = with_terms_carried(book, draft)
    return replace(draft, samples=carried_samples(book, draft))


def _choose(
    book: RuleBook, target: CutoffTarget, current: Cutoffs, pinned: Sequence[Rule]
) -> Cutoffs:
    sample = book.samples[book.main_sample]
    table = strategy(book, sample, target.payoff, pinned)
    if table.empty:
        raise RulekitError("No counted row reaches the rules, so there is no cut-off to choose.")
    approve = _highest_approved_risk(table, target, current)
    if target.refer_rate is not None:
        fixed = (*book.overrides, *pinned, book.default)
        highest_referred = _highest_referred_risk(fixed, sample, table, approve, target.refer_rate)
        decline = kind_of(book).next_risk_above(book, highest_referred)
    elif current.decline > approve:
        decline = current.decline
    else:
        decline = kind_of(book).next_risk_above(book, approve)
    return Cutoffs(approve, decline, policy=target, chosen_on=book.main_sample)


def strategy(
    book: RuleBook, sample: Sample, payoff: Payoff | None, pinned: Sequence[Rule] = ()
) -> pd.DataFrame:
    """Tabulate, for each risk, what approving all up to it would give.

    Overrides and the `pinned` rules keep their decisions.
    """
    kind = kind_of(book)
    by_risk: dict[float, list[Counts]] = {}
    unpinned = {**sample.by_rule, **{rule.id: sample.total.emptied() for rule in pinned}}
    for risk, counts in kind.risk_groups(book, replace(sample, by_rule=unpinned)):
        if counts.weight:
            by_risk.setdefault(risk, []).append(counts)
    fixed = (*book.overrides, *pinned)
    so_far = [sample.by_rule[rule.id] for rule in fixed if rule.decision == "approve"]
    records = []
    for risk in sorted(by_risk):
        approved = add_up([*so_far, *by_risk[risk]])
        so_far = [approved]
        record = {
            "risk": risk,
            "approval_rate": approved.weight / sample.total.weight,
            "approved_bad_rate": approved.bad_rate,
        }
        if kind.has_score:
            record["score"] = round(scale_of(book).score_at(risk))
        if payoff:
            record["profit"] = profit(book, approved, payoff) / sample.total.weight
        records.append(record | approved.money("approved_"))
    return pd.DataFrame(records)


def profit(book: RuleBook, approved: Counts, payoff: Payoff) -> float:
    """Give what the approved rows earn, or NaN if they lacked the book's column of exposure."""
    if not approved.weight:
        return 0.0
    sizes = approved.amounts if book.schema.exposure else approved.mass
    if not sizes:
        return math.nan
    good, bad = sizes
    return good * payoff.gain - bad * payoff.loss


def _highest_approved_risk(table: pd.DataFrame, target: CutoffTarget, current: Cutoffs) -> float:
    allowed = table
    if target.max_bad_rate is not None:
        allowed = table[table["approved_bad_rate"] <= target.max_bad_rate + 1e-12]
        if allowed.empty:
            raise RulekitError(
                f"No cut-off keeps the bad rate among approvals within `max_bad_rate=`, "
                f"{percent(target.max_bad_rate)}. The lowest possible is "
                f"{percent(table['approved_bad_rate'].min())}."
            )
    if target.approval_rate is not None:
        best = _nearest(allowed["approval_rate"].to_numpy(), "approval rate", target.approval_rate)
    elif target.gain is not None:
        if not allowed["profit"].max() > 0:
            raise RulekitError("No cut-off makes a profit with this gain and loss.")
        best = int(allowed["profit"].argmax())
    elif target.max_bad_rate is not None:
        best = len(allowed) - 1
    else:
        return current.approve
    return float(allowed["risk"].iloc[best])


def _highest_referred_risk(
    fixed: Sequence[Rule], sample: Sample, table: pd.DataFrame, approve: float, refer_rate: float
) -> float:
    """The `fixed` rules refer some rows already, and those count towards the rate."""

    def share_of(decision: str) -> float:
        weights = (sample.by_rule[rule.id].weight for rule in fixed if rule.decision == decision)
        return sum(weights) / sample.total.weight

    risks, shares = table["risk"].to_numpy(), table["approval_rate"].to_numpy()
    n_approved = int(np.count_nonzero(risks <= approve))
    approved = shares[n_approved - 1] if n_approved else share_of("approve")
    # The share that is referred if none, one, two and so on of the next risks are.
    referred = np.append(0, shares[n_approved:] - approved)
    referred += share_of("refer")
    n_referred = _nearest(referred, "refer rate", refer_rate)
    return float(risks[n_approved + n_referred - 1]) if n_referred else approve


def _nearest(shares: np.ndarray, rate: str, wanted: float) -> int:
    """Give the position of the share nearest to the wanted one, and warn if it is far off."""
    # Rounding lets the first of two equally near shares win.
    best = int(np.abs(shares - wanted).round(12).argmin())
    if abs(wanted - shares[best]) > _FAR_FROM_TARGET:
        warn(
            f"The target {rate} is {percent(wanted)}, but the nearest that the rules and any "
            f"limit allow is {percent(shares[best])}, since all who meet a rule get one decision."
        )
    return best


def _warn_of_replaced_edits(book: RuleBook, draft: RuleBook) -> None:
    pairs = zip(book.rules, draft.rules, strict=True)
    changed = [(old, new) for old, new in pairs if old.decision != new.decision]
    was_pinned = any(old.pinned for old, _new in changed)
    if was_pinned or (book.provenance.edited and book.cutoffs is None):
        moves = [f"{old.id} from {old.decision} to {new.decision}" for old, new in changed]
        warn(
            "The book was edited by hand, and cut-offs replace any decision that was set so. They "
            f"moved {', '.join(moves) or 'the bands'}. A policy rule keeps its decision."
        )
    if with_own_reason := [old.id for old, _new in changed if old.effects is None]:
        ids = ", ".join(with_own_reason)
        warn(f"The decision of {ids} changed. Check the reason written for it.")
