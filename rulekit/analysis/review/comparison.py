"""Two books, or a book and today's decisions, side by side on the same applicants."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rulekit._utils.language import _
from rulekit._utils.values import (
    Floats,
    Indices,
    Mask,
    Texts,
    as_labels,
    fold,
    named_columns,
    require_columns,
    spell,
)
from rulekit._utils.weights import read_weights
from rulekit.analysis.measures.metrics import gini_of_scores
from rulekit.analysis.review.changes import changes
from rulekit.analysis.review.recount import recount
from rulekit.counts import ratio
from rulekit.errors import RulekitError, quoted
from rulekit.risk import DECISIONS
from rulekit.rules import RuleBook
from rulekit.scoring.deciding import decide
from rulekit.text.wording import counted

_USUAL_WORDS = (
    ("approve", "approved", "accept", "accepted", "通过", "批准"),
    ("refer", "referred", "review", "转人工", "复核"),
    ("decline", "declined", "reject", "rejected", "refuse", "refused", "deny", "denied", "拒绝"),
)


@dataclass(frozen=True)
class Comparison:
    """`changes` lists the edits. With data, the other tables say whom they move.

    `swaps` has a row for each pair of old and new decisions, and `swap_set` one each for the newly
    approved and the no longer approved. A bad rate is of the rows with a `known` outcome.
    `summary` has a row each for old and new, and `applicants` has those whose decision changes.
    """

    changes: pd.DataFrame
    summary: pd.DataFrame | None = None
    swaps: pd.DataFrame | None = None
    swap_set: pd.DataFrame | None = None
    applicants: pd.DataFrame | None = None
    warnings: Sequence[str] = ()


def compare(
    old: RuleBook | str,
    new: RuleBook,
    *,
    data: pd.DataFrame | None = None,
    approved: Sequence[object] = (),
    referred: Sequence[object] = (),
) -> Comparison:
    """What changed and, with `data`, who is decided differently.

    `old` may name a column of today's decisions. Unless its labels are words like approve and
    decline, list the `approved` and `referred` ones; all others then count as declined.
    """
    listed = list(changes(old, new)) if isinstance(old, RuleBook) else []
    table = pd.DataFrame(listed, columns=["rule", "change"])
    if data is None:
        if not isinstance(old, RuleBook):
            raise RulekitError(f'To compare with the column "{old}", give the data that holds it.')
        return Comparison(table)
    if not all(each.has_decisions for each in (old, new) if isinstance(each, RuleBook)):
        raise RulekitError("Only books with a bad label make decisions to compare on data.")
    uncounted = [
        name for each in (old, new) if isinstance(each, RuleBook) for name in each.awaiting_risk
    ]
    old, new = old if isinstance(old, str) else _counted(old, data), _counted(new, data)
    after = _Side.of(new, data)
    before = (
        _Side.of(old, data) if isinstance(old, RuleBook) else _today(data, old, approved, referred)
    )
    rows = _Rows(new, data, before.decisions >= 0)
    was, now = before.decisions == 0, after.decisions == 0
    swaps = {
        (DECISIONS[a], DECISIONS[b]): rows.figures((before.decisions == a) & (after.decisions == b))
        for a in range(3)
        for b in range(3)
    }
    moved = {"newly approved": now & ~was, "no longer approved": was & ~now}
    differs = (before.decisions != after.decisions) & rows.included
    sides = {"old": before, "new": after}
    applicants = pd.DataFrame(
        {
            f"{name}_{field}": values[differs]
            for name, side in sides.items()
            for field, values in side.words.items()
        },
        data.index[differs],
    )
    return Comparison(
        table,
        pd.DataFrame({name: rows.summary(side) for name, side in sides.items()}).T,
        pd.DataFrame(swaps).T.rename_axis(["old", "new"]).query("rows > 0").reset_index(),
        pd.DataFrame({name: rows.figures(among) for name, among in moved.items()}).T,
        applicants,
        rows.warnings(moved["newly approved"], uncounted),
    )


def _counted(book: RuleBook, data: pd.DataFrame) -> RuleBook:
    """Gini needs a risk for each edited rule."""
    outcome = named_columns(data).get(book.schema.target.name)
    can_count = (
        book.has_bad_rates and outcome is not None and (book.schema.target.read(outcome) >= 0).any()
    )
    return recount(book, data) if book.awaiting_risk and can_count else book


@dataclass(frozen=True)
class _Side:
    """`decisions` index DECISIONS, with -1 for none."""

    decisions: Indices
    risks: Floats | None = None
    rules: Texts | None = None

    @classmethod
    def of(cls, book: RuleBook, data: pd.DataFrame) -> "_Side":
        decided = decide(book.plan, data)
        severity = np.array([DECISIONS.index(rule.decision or "refer") for rule in book.deciders])
        ids = np.array([rule.id for rule in book.deciders], object)
        return cls(
            severity[decided.decider],
            None if book.awaiting_risk else decided.risk,
            ids[decided.decider],
        )

    @property
    def words(self) -> dict[str, Texts]:
        decisions = {"decision": np.array(DECISIONS, object)[self.decisions]}
        return decisions if self.rules is None else {"rule": self.rules, **decisions}


def _today(
    data: pd.DataFrame, name: str, approved: Sequence[object], referred: Sequence[object]
) -> _Side:
    columns = named_columns(data)
    require_columns([name], columns, "with today's decisions")
    cells = as_labels(columns[name])
    given = [
        [fold(spell(each)) for each in ([x] if np.isscalar(x) else x)] for x in (approved, referred)
    ]
    found = [fold(each) for each in cells.spellings]
    if strange := [each for labels in given for each in labels if each not in found]:
        raise RulekitError(
            f'Column "{name}" never holds {quoted(strange)}. It has {quoted(cells.spellings)}.'
        )
    vocabulary: Sequence[Sequence[str]] = (
        [*given, found]
        if given[0]
        else [_USUAL_WORDS[0], [*_USUAL_WORDS[1], *given[1]], _USUAL_WORDS[2]]
    )
    meanings = [
        next((i for i, words in enumerate(vocabulary) if each in words), None) for each in found
    ]
    if None in meanings or not found:
        raise RulekitError(
            f'Column "{name}" holds {quoted(cells.spellings) or "nothing"}. Say which labels mean '
            "approval with --approved, and any that mean referral with --referred."
        )
    return _Side(np.array([*meanings, -1])[cells.codes])


class _Rows:
    """The applicants who have both decisions, with whatever outcomes are known."""

    def __init__(self, book: RuleBook, data: pd.DataFrame, included: Mask) -> None:
        columns, schema = named_columns(data), book.schema
        if not included.any():
            raise RulekitError("The data has no rows to compare on.")
        self.included, self._target = included, schema.target.name
        has_outcomes = self._target in columns and schema.target.is_observed
        self._outcomes = (
            schema.target.read(columns[self._target]) if has_outcomes else np.full(len(data), -1)
        )
        self._known = included & (self._outcomes >= 0)
        weight = columns.get(schema.weight) if schema.weight else None
        self._weights = (np.ones(len(data)) if weight is None else read_weights(weight)) * included

    def figures(self, among: Mask) -> dict[str, float]:
        known, weights = among & self._known, self._weights
        return {
            "rows": int((among & self.included).sum()),
            "share": ratio(weights[among].sum(), weights.sum()),
            "known": int(known.sum()),
            "bad_rate": ratio(float(weights[known] @ self._outcomes[known]), weights[known].sum()),
        }

    def summary(self, side: _Side) -> dict[str, float]:
        approved, referred, declined = (self.figures(side.decisions == each) for each in range(3))
        known, gini = self._known, math.nan
        if side.risks is not None and known.any():
            gini = gini_of_scores(side.risks[known], self._outcomes[known], self._weights[known])
        return {
            "approval_rate": approved["share"],
            "refer_rate": referred["share"],
            "decline_rate": declined["share"],
            "approved_bad_rate": approved["bad_rate"],
            "approved_unknown": approved["rows"] - approved["known"],
            "gini": gini,
        }

    def warnings(self, newly_approved: Mask, uncounted: list[str]) -> list[str]:
        found = []
        if uncounted and self._known.any():
            found.append(
                _(
                    "For Gini, the edited rules {rules} took their risks from this data.",
                    rules=", ".join(uncounted),
                )
            )
        if lacking := int((~self.included).sum()):
            found.append(_("Left out {rows} with no old decision.", rows=counted(lacking, "row")))
        unknown = self.included & ~self._known
        if not self._known.any():
            found.append(
                _(
                    'No row has an outcome in "{target}", so no bad rate or Gini is given.',
                    target=self._target,
                )
            )
        elif unknown.any():
            found.append(
                _(
                    "The outcome is unknown for {rows}, {newly} of them newly approved. Bad rates "
                    "and Gini leave them out, and nothing is assumed of them.",
                    rows=counted(int(unknown.sum()), "row"),
                    newly=f"{int((unknown & newly_approved).sum()):,}",
                )
            )
        return found
