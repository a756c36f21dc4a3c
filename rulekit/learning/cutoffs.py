"""Sets a book's decisions to meet a target, by listing every cut-off and choosing one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.formatting import percent
from rulekit._utils.language import use_language
from rulekit._utils.values import (
    Floats,
    Indices,
    Mask,
    as_labels,
    fold,
    named_columns,
    require_columns,
)
from rulekit.book.data import is_current
from rulekit.book.kinds import kind_of, scale_of
from rulekit.errors import RulekitError, quoted, warn
from rulekit.learning.loan_terms import with_terms_carried
from rulekit.learning.revision import carried_samples
from rulekit.model.counts import Counts, Sample, add_up
from rulekit.model.limits import (
    APPROVE,
    DECLINE,
    REFER,
    Limit,
    Loans,
    meets,
    needs_today,
    require_met,
    resolve_limits,
    segment_columns,
)
from rulekit.model.periods import rows_by_group
from rulekit.model.risk import DECISION_OF_WORD, Cutoffs, CutoffTarget, Payoff
from rulekit.rules import Rule, severities
from rulekit.scoring.counting import decision_parts, sample_of
from rulekit.scoring.deciding import decide
from rulekit.scoring.outcomes import sample_ledger
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.reasons import in_words_of, reworded

# A target may be missed in silence by a tenth of itself, kept within these two margins.
_FAR_FROM_TARGET = (0.002, 0.01)

Segments = Mapping[tuple[str | None, str | None], Sample]  # by column and level


def with_cutoffs(
    book: RuleBook,
    target: CutoffTarget,
    table: pd.DataFrame | None = None,
    today: str | None = None,
) -> RuleBook:
    """Set the decisions for a target. `table` has the loans of the book's main sample.

    It is needed only for limits by segment, and for the column `today`. Without that column,
    today's decisions are the book's own.
    """
    sample = book.samples.get(book.main_sample)
    if target == CutoffTarget():
        raise RulekitError(
            "Give a target for the cut-offs: `approval_rate=`, `refer_rate=`, `gain=` and `loss=`, "
            "or a limit such as `max_bad_rate=`."
        )
    if not book.has_decisions:
        raise RulekitError("Cut-offs need a bad label. Learn the book with `bad=`.")
    if book.provenance.stands_for is not None and "matrix_rows" in book.provenance.settings:
        raise RulekitError(
            "Cut-offs on a matrix's brief could approve blanks. Set them on the matrix itself."
        )
    if not book.has_bad_rates and (target.max_bad_rate or target.gain):
        raise RulekitError(
            "`max_bad_rate=`, `gain=` and `loss=` need a book that was learned with a target."
        )
    if sample is None or not is_current(book, sample) or book.awaiting_risk:
        raise RulekitError(
            "Count the edited rules first, with `rulekit check --data` or `rulekit.recount`."
        )
    current = book.cutoffs or Cutoffs.starting_values(book.default.risk or 0)
    limits = _resolved(book, target, table, today)
    segments = count_segments(book, limits, table)
    cutoffs = _choose(book, replace(current, policy=target, limits=limits), segments, pinned=())
    book = replace(book, earlier_payoff=None if target.payoff else book.payoff)
    draft = with_terms_carried(book, kind_of(book).with_cutoffs(book, cutoffs))
    if (draft.rules, draft.bands) != (book.rules, book.bands):
        _warn_of_replaced_edits(book, draft)
    return in_words_of(replace(draft, samples=carried_samples(book, draft)), book.lang)


def with_cutoffs_chosen_again(
    book: RuleBook, table: pd.DataFrame | None = None, *, is_draft: bool = False
) -> RuleBook:
    """Meet the book's target again, after shaping. A decision that was set by hand stays.

    A later step may mend a draft, so one that cannot meet its target is not refused.
    """
    if not (book.cutoffs and book.cutoffs.policy):
        return book
    pinned = [rule for rule in book.rules if rule.pinned]
    # The choice must not depend on the trees that came between the first one and this.
    decline = Cutoffs.starting_values(book.default.risk or 0).decline
    current = replace(book.cutoffs, decline=decline, limits=limits_of(book))
    segments = count_segments(book, current.limits, table)
    try:
        cutoffs = _choose(book, current, segments, pinned)
    except RulekitError as error:
        if not is_draft:
            raise
        warn(f"{error} So the cut-offs approve no rule.")
        cutoffs = replace(current, approve=0.0, chosen_on=book.main_sample)

    def settled(old: Rule, new: Rule) -> Rule:
        if old.pinned or old.decision == new.decision:
            return old
        return reworded(replace(new, effects=new.effects or ()), book.schema, book.default.risk)

    decided = kind_of(book).with_cutoffs(book, cutoffs)
    with use_language(book.lang):
        draft = replace(decided, rules=tuple(map(settled, book.rules, decided.rules)))
    draft = with_terms_carried(book, draft)
    return replace(draft, samples=carried_samples(book, draft))


def limits_of(book: RuleBook) -> tuple[Limit, ...]:
    """Give the limits that the book's cut-offs were chosen within."""
    cutoffs = book.cutoffs
    if cutoffs is None or cutoffs.policy is None:
        return ()
    if not cutoffs.limits and isinstance(highest := cutoffs.policy.max_bad_rate, float):
        return (Limit("max_bad_rate", highest),)  # an older book has only its target
    return cutoffs.limits


def _resolved(
    book: RuleBook, target: CutoffTarget, table: pd.DataFrame | None, today: str | None
) -> tuple[Limit, ...]:
    columns = segment_columns(target)
    if not (columns or today):
        return resolve_limits(target, *by_decider(book, book.samples[book.main_sample]))
    if table is None:
        raise RulekitError("A limit by segment needs the book's loans: give them as `data=`.")
    ledger = sample_ledger(book, book.main_sample, table)
    is_known = ledger.outcomes >= 0
    known = pd.DataFrame(book.schema.series_of(table[is_known]), copy=False)
    loans = Loans.of(ledger.take(is_known), known, columns)
    if not (today and needs_today(target)):
        return resolve_limits(target, loans, decisions_on(book, known))
    decisions = _read_today(named_columns(table)[today], is_known)
    n_unseen = np.count_nonzero(decisions[~is_known] > APPROVE)
    decisions = decisions[is_known]
    if loans.lack_rejects(decisions) or n_unseen > np.count_nonzero(decisions > APPROVE):
        approved = percent(loans.share(decisions, APPROVE))
        raise RulekitError(
            f'Limits count only the loans with an outcome, and "{today}" approves {approved} of '
            'those, so "same" would leave out today\'s rejects. Give the limit as a number, or '
            "improve today's rules with `rulekit optimize`, which counts the rejects."
        )
    return resolve_limits(target, loans, decisions)


def _read_today(column: pd.Series, is_needed: Mask) -> Indices:
    labels = as_labels(column)
    by_label = [DECISION_OF_WORD.get(fold(each), -1) for each in labels.spellings]
    decisions = np.array([*by_label, -1])[labels.codes]
    if (is_unread := is_needed & (decisions < 0)).any():
        raise RulekitError(
            f'For `today=`, "{column.name}" must hold approve, refer or decline for every loan. '
            f"It has {quoted(column[is_unread].astype(object).fillna('').unique())}."
        )
    return np.asarray(decisions)


def decisions_on(book: RuleBook, table: pd.DataFrame) -> Indices:
    return np.asarray(severities(book.deciders)[decide(book.plan, table).decider])


def by_decider(book: RuleBook, sample: Sample) -> tuple[Loans, Indices]:
    """Give the loans of each rule that decides, with its decision."""
    groups = [sample.by_rule[rule.id] for rule in book.deciders]
    return Loans.of_groups(groups), severities(book.deciders)


def count_segments(book: RuleBook, limits: Sequence[Limit], table: pd.DataFrame | None) -> Segments:
    """Count the book in each level of the columns that the limits name."""
    columns = dict.fromkeys(limit.column for limit in limits if limit.column)
    if not columns or table is None:
        return {}
    table = pd.DataFrame(book.schema.series_of(table), copy=False)
    require_columns(columns, table.columns, "for a limit by segment")
    ledger = sample_ledger(book, book.main_sample, table)
    parts = decision_parts(book, decide(book.plan, table))
    return {
        (column, level): sample_of(book, ledger.tally(parts, rows))
        for column in columns
        for level, rows in rows_by_group(table, column).items()
    }


def _choose(
    book: RuleBook, current: Cutoffs, segments: Segments, pinned: Sequence[Rule]
) -> Cutoffs:
    """Choose for the target and the limits of `current`, whose cut-offs stay if they may."""
    kind, sample = kind_of(book), book.samples[book.main_sample]
    target, limits = current.policy or CutoffTarget(), current.limits
    pinned = _with_held(book, pinned)
    table = strategy(book, sample, target.payoff, pinned)
    if table.empty:
        raise RulekitError("No counted row reaches the rules, so there is no cut-off to choose.")
    risks, samples = table["risk"].to_numpy(), {(None, None): sample, **segments}

    def figures(limits: Sequence[Limit], approved: Any, referred: Any) -> Floats:
        found = np.full((np.size(referred), len(limits)), math.nan)
        for column, limit in zip(found.T, limits, strict=True):
            if counted := samples.get((limit.column, limit.level)):
                column[:] = _figure_at(book, counted, pinned, limit, approved, referred)
        return found

    # Referring no rule suits every limit, so the approvals can be chosen first.
    allowed = require_met(limits, figures(limits, risks, risks))
    approve = _highest_approved_risk(table[allowed], target, current)
    referred = np.append(approve, risks[risks > approve])  # the highest risk that is referred
    n_choices = len(referred)
    referred = referred[meets(limits, figures(limits, approve, referred)).all(axis=1)]
    if target.refer_rate is not None:
        shares = figures([Limit("max_refer_rate", 1)], approve, referred)[:, 0]
        best = _nearest(shares, "refer rate", target.refer_rate)
        decline = kind.next_risk_above(book, float(referred[best]))
    elif current.decline <= approve:
        decline = kind.next_risk_above(book, approve)
    elif len(referred) < n_choices:
        decline = min(current.decline, kind.next_risk_above(book, float(referred[-1])))
    else:
        decline = current.decline
    return Cutoffs(approve, decline, policy=target, chosen_on=book.main_sample, limits=limits)


def _with_held(book: RuleBook, pinned: Sequence[Rule]) -> list[Rule]:
    return [rule for rule in book.rules if rule.is_held(book.schema) or rule in pinned]


def _figure_at(
    book: RuleBook,
    sample: Sample,
    pinned: Sequence[Rule],
    limit: Limit,
    approved: Any,
    referred: Any,
) -> Any:
    """Give a limit's figure if risks up to `approved` are approved, and up to `referred` referred.

    Either may be an array. `sample` has only the loans of the limit's segment.
    """
    fixed = (*book.overrides, *pinned, book.default)
    by_risk = _counts_by_risk(book, sample, pinned)
    loans = Loans.of_groups([*(sample.by_rule[rule.id] for rule in fixed), *by_risk.values()])
    n_approved, n_passed = (np.searchsorted([*by_risk], at, "right") for at in (approved, referred))

    def total(values: Floats) -> Any:
        of_fixed = values[severities(fixed), range(len(fixed))].sum()
        up_to = np.pad(values[:, len(fixed) :].cumsum(axis=1), [(0, 0), (1, 0)])
        of_referred = up_to[REFER, n_passed] - up_to[REFER, n_approved]
        of_declined = up_to[DECLINE, -1] - up_to[DECLINE, n_passed]
        return of_fixed + up_to[APPROVE, n_approved] + of_referred + of_declined

    above, below = replace(limit, column=None).parts(loans)
    with np.errstate(invalid="ignore"):
        return total(above) if below is None else total(above) / total(below)


def _counts_by_risk(book: RuleBook, sample: Sample, pinned: Sequence[Rule]) -> dict[float, Counts]:
    """Count the loans that cut-offs decide, in rising order of risk."""
    by_risk: dict[float, list[Counts]] = {}
    unpinned = {**sample.by_rule, **{rule.id: sample.total.emptied() for rule in pinned}}
    for risk, counts in kind_of(book).risk_groups(book, replace(sample, by_rule=unpinned)):
        if counts.weight:
            by_risk.setdefault(risk, []).append(counts)
    return {risk: add_up(by_risk[risk]) for risk in sorted(by_risk)}


def strategy(
    book: RuleBook, sample: Sample, payoff: Payoff | None, pinned: Sequence[Rule] = ()
) -> pd.DataFrame:
    """Tabulate, for each risk, what approving all up to it would give.

    Overrides, held rules and the `pinned` rules keep their decisions.
    """
    pinned = _with_held(book, pinned)
    fixed = (*book.overrides, *pinned)
    so_far = [sample.by_rule[rule.id] for rule in fixed if rule.decision == "approve"]
    records = []
    for risk, counts in _counts_by_risk(book, sample, pinned).items():
        approved = add_up([*so_far, counts])
        so_far = [approved]
        record = {
            "risk": risk,
            "approval_rate": approved.weight / sample.total.weight,
            "approved_bad_rate": approved.bad_rate,
        }
        if kind_of(book).has_score:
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


def _highest_approved_risk(allowed: pd.DataFrame, target: CutoffTarget, current: Cutoffs) -> float:
    if target.approval_rate is not None:
        best = _nearest(allowed["approval_rate"].to_numpy(), "approval rate", target.approval_rate)
    elif target.gain is not None:
        if not allowed["profit"].max() > 0:
            raise RulekitError("No cut-off makes a profit with this gain and loss.")
        best = int(allowed["profit"].argmax())
    elif target.max_bad_rate is not None:
        best = len(allowed) - 1
    elif target.min_approval_rate is not None or target.min_lent is not None:
        best = 0
    else:
        return current.approve
    return float(allowed["risk"].iloc[best])


def _nearest(shares: np.ndarray, rate: str, wanted: float) -> int:
    """Give the position of the share nearest to the wanted one, and warn if it is far off."""
    # Rounding lets the first of two equally near shares win.
    best = int(np.abs(shares - wanted).round(12).argmin())
    if abs(wanted - shares[best]) > np.clip(wanted / 10, *_FAR_FROM_TARGET):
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
