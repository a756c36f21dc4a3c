"""This module compares two books, or a book and today's decisions, on the same applicants."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from rulekit._utils.language import _
from rulekit._utils.notebook import ShownInNotebook
from rulekit._utils.values import (
    Floats,
    Indices,
    Mask,
    Texts,
    as_column_of,
    as_labels,
    as_pandas,
    fold,
    named_columns,
    require_columns,
    spell,
)
from rulekit._utils.weights import count_loans, read_weights, weighted_by
from rulekit.analysis.changes import describe_changes
from rulekit.analysis.decided import has_limits, lending_by_rule
from rulekit.analysis.metrics import gini_of_scores
from rulekit.analysis.recount import recount
from rulekit.errors import RulekitError, quoted
from rulekit.model.counts import count_groups, ratio
from rulekit.model.risk import DECISIONS
from rulekit.model.tally import N_TALLIED_OUTCOMES
from rulekit.rules import Rule
from rulekit.scoring.deciding import decide
from rulekit.scoring.money import read_money
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.loan_terms import terms_text
from rulekit.text.wording import counted


@dataclass(frozen=True)
class Comparison(ShownInNotebook):
    """The result of `compare`. `changes` lists the edits, and the other tables say whom they move.

    `swaps` has a row for each pair of old and new decisions, and `swap_set` one each for the newly
    approved and the no longer approved. A bad rate is of the rows with a `known` outcome.
    `summary` has a row each for old and new, and `applicants` has those whose decision or terms
    change. With the new book's `exposure`, the swaps are in money too, and `summary` says what
    any limits would lend and lose. These four are None if no data was given.
    If the weights are counts, `applicants` says how many `loans` each of its rows is.
    """

    changes: pd.DataFrame
    summary: pd.DataFrame | None = None
    swaps: pd.DataFrame | None = None
    swap_set: pd.DataFrame | None = None
    applicants: pd.DataFrame | None = None
    warnings: Sequence[str] = ()
    weighted_by: str | None = None


def compare(
    old: RuleBook | str | pd.Series,
    new: RuleBook,
    *,
    data: pd.DataFrame | None = None,
    approved: Sequence[object] = (),
    referred: Sequence[object] = (),
) -> Comparison:
    """List what changed between two books and, with `data`, who is decided differently.

    `old` may be today's decisions: the name of a column, or one for each row. Unless their labels
    are words like approve and decline, list the `approved` and `referred` ones; any other that
    is no such word then counts as declined.
    """
    if not isinstance(new, RuleBook):
        raise RulekitError("new must be a RuleBook. Today's decisions go first, as old.")
    edits = list(describe_changes(old, new)) if isinstance(old, RuleBook) else []
    changes = pd.DataFrame(edits, columns=["rule", "change"])
    if data is None:
        if not isinstance(old, RuleBook):
            raise RulekitError("To compare with a column of decisions, give the data too.")
        return Comparison(changes)
    data = as_pandas(data)
    books = [book for book in (old, new) if isinstance(book, RuleBook)]
    if not all(book.has_decisions for book in books):
        raise RulekitError("Only books with a bad label make decisions to compare on data.")
    uncounted_ids = [rule_id for book in books for rule_id in book.awaiting_risk]
    if isinstance(old, RuleBook):
        old = _fill_in_risks(old, data)
    new = _fill_in_risks(new, data)

    after = _Side.from_book(new, data)
    if isinstance(old, RuleBook):
        before = _Side.from_book(old, data)
    else:
        before = _Side(read_decisions(data, old, approved=approved, referred=referred))
    population = _Population(new, data, included=before.decisions != NO_DECISION)
    was_approved, is_approved = before.decisions == APPROVE, after.decisions == APPROVE
    newly_approved = is_approved & ~was_approved
    summary = {"old": population.summarise(before), "new": population.summarise(after)}
    if any(map(has_limits, books)):
        summary["old"] |= population.lending(before)
        summary["new"] |= population.lending(after)
    swap_set = {
        "newly approved": population.measure(newly_approved),
        "no longer approved": population.measure(was_approved & ~is_approved),
    }
    is_moved = before.decisions != after.decisions
    has_terms = any(book.term_types for book in books)
    if has_terms and before.book:
        is_moved |= before.terms != after.terms
    is_moved &= population.included
    applicants = before.columns("old", is_moved, has_terms)
    applicants |= after.columns("new", is_moved, has_terms)
    return Comparison(
        changes=changes,
        summary=pd.DataFrame(summary).T,
        swaps=_swaps_table(population, before, after),
        swap_set=pd.DataFrame(swap_set).T,
        applicants=pd.DataFrame(applicants | population.sizes(is_moved), data.index[is_moved]),
        warnings=population.warnings(newly_approved, uncounted_ids),
        weighted_by=weighted_by(new.schema) if new.schema.weight in named_columns(data) else None,
    )


def _fill_in_risks(book: RuleBook, data: pd.DataFrame) -> RuleBook:
    """Give each edited rule a risk from the data, if that has outcomes, because Gini needs one."""
    target = book.schema.target
    outcomes = named_columns(data).get(target.name)
    can_count = book.has_bad_rates and outcomes is not None and (target.read(outcomes) >= 0).any()
    return recount(book, data) if book.awaiting_risk and can_count else book


@dataclass(frozen=True)
class _Side:
    """What the old or the new side says of each row. Every array has shape (n_rows,).

    `decisions` are positions in DECISIONS, or NO_DECISION. A column of today's decisions has no
    `book`, `decider` or `risks`, and a book has no `risks` while any of its rules awaits one.
    """

    decisions: Indices
    risks: Floats | None = None
    book: RuleBook | None = None
    decider: Indices | None = None

    @classmethod
    def from_book(cls, book: RuleBook, data: pd.DataFrame) -> Self:
        decisions = decide(book.plan, data)
        positions = np.array([DECISIONS.index(rule.decision or "refer") for rule in book.deciders])
        return cls(
            decisions=positions[decisions.decider],
            risks=None if book.awaiting_risk else decisions.risk,
            book=book,
            decider=decisions.decider,
        )

    @property
    def terms(self) -> Texts:
        return self._of_each_rule(terms_text)

    def columns(self, prefix: str, rows: Mask, has_terms: bool) -> dict[str, Texts]:
        """Give this side's columns of `Comparison.applicants`."""
        columns = {}
        if self.book:
            columns[f"{prefix}_rule"] = self._of_each_rule(lambda rule: rule.id)[rows]
        columns[f"{prefix}_decision"] = np.array(DECISIONS, object)[self.decisions[rows]]
        if self.book and has_terms:
            columns[f"{prefix}_terms"] = self.terms[rows]
        return columns

    def _of_each_rule(self, words: Callable[[Rule], str]) -> Texts:
        assert self.book and self.decider is not None
        return np.array([words(rule) for rule in self.book.deciders], object)[self.decider]


class _Population:
    """The applicants who have a decision on both sides, with whatever outcomes are known.

    Every mask has one entry for each row of the data, whether or not it is `included`.
    """

    def __init__(self, book: RuleBook, data: pd.DataFrame, included: Mask) -> None:
        columns, schema = named_columns(data), book.schema
        if not included.any():
            raise RulekitError("The data has no rows to compare on.")
        self.included = included
        self._target_name = schema.target.name
        if self._target_name in columns and schema.target.is_observed:
            self._outcomes = schema.target.read(columns[self._target_name])
        else:
            self._outcomes = np.full(len(data), -1)
        self._has_outcome = included & (self._outcomes >= 0)
        weight_column = columns.get(schema.weight) if schema.weight else None
        weights = np.ones(len(data)) if weight_column is None else read_weights(weight_column)
        self._weights = weights * included
        self._counts = weights if schema.weights_are_counts and weight_column is not None else None
        self._money = read_money(schema, columns, is_bad=self._outcomes == 1, required=None)

    def count(self, rows: Mask) -> int:
        return count_loans(rows, self._counts, are_counts=True)

    def sizes(self, rows: Mask) -> dict[str, Floats]:
        """Give the column `loans` of these rows, if a row can be several."""
        return {} if self._counts is None else {"loans": self._counts[rows]}

    def measure(self, group: Mask) -> dict[str, float]:
        """Give a group's size and weighted share, and the bad rate of its known outcomes."""
        known, weights = group & self._has_outcome, self._weights
        figures = {
            "rows": self.count(group & self.included),
            "share": ratio(weights[group].sum(), weights.sum()),
            "known": self.count(known),
            "bad_rate": ratio(float(weights[known] @ self._outcomes[known]), weights[known].sum()),
        }
        if self._money is not None:
            _others, counts = count_groups(
                group,
                2,
                self._outcomes + 1,
                n_outcomes=N_TALLIED_OUTCOMES,
                weights=weights,
                money=self._money,
            )
            figures |= counts.money()
            if group.any() and not known.any():
                figures |= {name: math.nan for name in ("bad_exposure", "loss") if name in figures}
        return figures

    def summarise(self, side: _Side) -> dict[str, float]:
        approved = self.measure(side.decisions == APPROVE)
        known, gini = self._has_outcome, math.nan
        if side.risks is not None and known.any():
            gini = gini_of_scores(side.risks[known], self._outcomes[known], self._weights[known])
        return {
            "approval_rate": approved["share"],
            "refer_rate": self.measure(side.decisions == REFER)["share"],
            "decline_rate": self.measure(side.decisions == DECLINE)["share"],
            "approved_bad_rate": approved["bad_rate"],
            "approved_unknown": approved["rows"] - approved["known"],
            "gini": gini,
        }

    def lending(self, side: _Side) -> dict[str, float]:
        """Give what a side's approvals lend and lose within its limits, if amounts are known."""
        if self._money is None:
            return {}
        if side.book and side.decider is not None:
            is_bad = self._outcomes == 1
            by_rule = lending_by_rule(
                side.book, side.decider, self._money, is_bad=is_bad, weights=self._weights
            )
            totals = {str(name): by_rule[name].sum() for name in by_rule.filter(like="limited_")}
        else:
            approved = self.measure(side.decisions == APPROVE)
            names = [name for name in ("exposure", "bad_exposure", "loss") if name in approved]
            totals = {f"limited_{name}": approved[name] for name in names}
        if self._has_outcome.any():
            return totals
        return {"limited_exposure": totals.get("limited_exposure", 0.0)}

    def warnings(self, newly_approved: Mask, uncounted_ids: list[str]) -> list[str]:
        """Say which rows the figures leave out, and which risks were taken from this data."""
        messages = []
        if uncounted_ids and self._has_outcome.any():
            messages.append(
                _(
                    "For Gini, the edited rules {rules} took their risks from this data.",
                    rules=", ".join(uncounted_ids),
                )
            )
        if n_left_out := self.count(~self.included):
            messages.append(
                _("Left out {rows} with no old decision.", rows=counted(n_left_out, "row"))
            )
        if self._money and (n_missing := self.count(self._money.is_missing & self.included)):
            rows = counted(n_missing, "row")
            messages.append(_("The amounts leave out {rows} with none.", rows=rows))
        unknown = self.included & ~self._has_outcome
        if not self._has_outcome.any():
            messages.append(
                _(
                    'No row has an outcome in "{target}", so no bad rate or Gini is given.',
                    target=self._target_name,
                )
            )
        elif unknown.any():
            messages.append(
                _(
                    "The outcome is unknown for {rows}, {newly} of them newly approved. Bad rates "
                    "and Gini leave them out, and nothing is assumed of them.",
                    rows=counted(self.count(unknown), "row"),
                    newly=f"{self.count(unknown & newly_approved):,}",
                )
            )
        return messages


def _swaps_table(population: _Population, before: _Side, after: _Side) -> pd.DataFrame:
    """Measure each pair of an old and a new decision that any applicant has."""
    swaps = {}
    for old, new in itertools.product((APPROVE, REFER, DECLINE), repeat=2):
        group = (before.decisions == old) & (after.decisions == new)
        swaps[DECISIONS[old], DECISIONS[new]] = population.measure(group)
    return pd.DataFrame(swaps).T.rename_axis(["old", "new"]).query("rows > 0").reset_index()


APPROVE, REFER, DECLINE = range(3)  # positions in rulekit.risk.DECISIONS
NO_DECISION = -1

_APPROVE_WORDS = ("approve", "approved", "accept", "accepted", "通过", "批准")
_REFER_WORDS = ("refer", "referred", "review", "转人工", "复核")
_DECLINE_WORDS = (
    "decline",
    "declined",
    "reject",
    "rejected",
    "refuse",
    "refused",
    "deny",
    "denied",
    "拒绝",
)


def read_decisions(
    data: pd.DataFrame, old: Any, *, approved: Sequence[object], referred: Sequence[object]
) -> Indices:
    """Give each row's decision as APPROVE, REFER or DECLINE, or NO_DECISION for a blank.

    `old` is the name of a column, or one label for each row. A label that is not listed must be a
    usual word for a decision, unless `approved` lists any: then the rest count as declined.
    """
    columns = named_columns(data)
    if isinstance(old, str):
        require_columns([old], columns, "with today's decisions")
        column = columns[old]
    elif np.ndim(old) == 1:
        column = as_column_of(data, old, "old", "decisions")
    else:
        raise RulekitError(
            "old must be a RuleBook, the name of a column of decisions, or one decision for each "
            f"row. It is a {type(old).__name__}."
        )
    name, cells = column.name or "old", as_labels(column)
    labels = [fold(spelling) for spelling in cells.spellings]
    approved_labels, referred_labels = _fold_labels(approved), _fold_labels(referred)
    if absent := [label for label in (*approved_labels, *referred_labels) if label not in labels]:
        raise RulekitError(
            f'Column "{name}" never holds {quoted(absent)}. It has {quoted(cells.spellings)}.'
        )
    decisions = [_decision_of(label, approved_labels, referred_labels) for label in labels]
    if None in decisions or not labels:
        raise RulekitError(
            f'Column "{name}" holds {quoted(cells.spellings) or "nothing"}. Say which labels mean '
            "approval with --approved, and any that mean referral with --referred."
        )
    return np.array([*decisions, NO_DECISION])[cells.codes]  # a blank's code is -1


def _fold_labels(given: Sequence[object]) -> list[str]:
    """Normalise the spelling of some labels, or of a single one that came without a list."""
    labels = [given] if np.isscalar(given) else given
    return [fold(spell(label)) for label in labels]


def _decision_of(label: str, approved: list[str], referred: list[str]) -> int | None:
    if label in approved or (label in _APPROVE_WORDS and label not in referred):
        return APPROVE
    if label in referred or label in _REFER_WORDS:
        return REFER
    return DECLINE if approved or label in _DECLINE_WORDS else None
