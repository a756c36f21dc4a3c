"""This module compares two books, or a book and today's decisions, on the same applicants."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from rulekit._utils.language import Language, _
from rulekit._utils.notebook import ShownInNotebook
from rulekit._utils.values import (
    Floats,
    Indices,
    Texts,
    as_column_of,
    as_labels,
    as_pandas,
    fold,
    named_columns,
    require_columns,
    spell,
)
from rulekit._utils.weights import weighted_by
from rulekit.analysis.changes import describe_changes
from rulekit.analysis.decided import has_limits, lending_by_rule, read_ledger
from rulekit.analysis.metrics import gini_of_scores
from rulekit.analysis.recount import recount
from rulekit.errors import RulekitError, quoted
from rulekit.model.counts import Counts, add_up, ratio
from rulekit.model.risk import DECISION_WORDS, DECISIONS
from rulekit.model.schema import Schema
from rulekit.model.tally import with_known_outcome
from rulekit.rules import Rule
from rulekit.scoring.deciding import decide
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.loan_terms import terms_text
from rulekit.text.wording import counted

_APPROVE, _REFER, _DECLINE, _NO_DECISION = range(4)  # the first three are positions in DECISIONS
_ANY, _NOT_APPROVE = (_APPROVE, _REFER, _DECLINE), (_REFER, _DECLINE)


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
    lang: Language = "en"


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
        raise RulekitError(
            "`new=` must be a RuleBook, such as a result's `.book`. Today's decisions go first."
        )
    edits = list(describe_changes(old, new)) if isinstance(old, RuleBook) else []
    changes = pd.DataFrame(edits, columns=["rule", "change"])
    if data is None:
        if not isinstance(old, RuleBook):
            raise RulekitError("To compare a book with a column of decisions, give `data=` too.")
        return Comparison(changes, lang=new.lang)
    data = as_pandas(data)
    books = [book for book in (old, new) if isinstance(book, RuleBook)]
    if not all(book.has_decisions for book in books):
        raise RulekitError(
            "A book with no bad label makes no decisions, so only its rules can be compared. "
            "Leave out `data=`."
        )
    after = _Side.of_book(_fill_in_risks(new, data), data)
    if isinstance(old, RuleBook):
        before = _Side.of_book(_fill_in_risks(old, data), data)
    else:
        before = _Side(_read_decisions(data, old, approved=approved, referred=referred))
    loans = _ComparedLoans(new.schema, data, before, after)
    summary = {"old": loans.summarise(before), "new": loans.summarise(after)}
    if any(map(has_limits, books)):
        summary["old"] |= loans.lending(before)
        summary["new"] |= loans.lending(after)
    swap_set = {
        "newly approved": loans.measure(old=_NOT_APPROVE, new=[_APPROVE]),
        "no longer approved": loans.measure(old=[_APPROVE], new=_NOT_APPROVE),
    }
    swaps = {
        (DECISIONS[was], DECISIONS[now]): loans.measure(old=[was], new=[now])
        for was, now in itertools.product(_ANY, _ANY)
    }
    return Comparison(
        changes=changes,
        summary=pd.DataFrame(summary).T,
        swaps=pd.DataFrame(swaps).T.rename_axis(["old", "new"]).query("rows > 0").reset_index(),
        swap_set=pd.DataFrame(swap_set).T,
        applicants=loans.moved(has_terms=any(book.term_types for book in books)),
        warnings=list(loans.warnings([rule for book in books for rule in book.awaiting_risk])),
        weighted_by=weighted_by(new.schema) if new.schema.weight in named_columns(data) else None,
        lang=new.lang,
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

    `decisions` are positions in DECISIONS, or _NO_DECISION. A column of today's decisions has no
    `book`, `decider` or `risks`, and a book has no `risks` while any of its rules awaits one.
    """

    decisions: Indices
    risks: Floats | None = None
    book: RuleBook | None = None
    decider: Indices | None = None

    @classmethod
    def of_book(cls, book: RuleBook, data: pd.DataFrame) -> Self:
        decided = decide(book.plan, data)
        positions = np.array([DECISIONS.index(rule.decision or "refer") for rule in book.deciders])
        risks = None if book.awaiting_risk else decided.risk
        return cls(positions[decided.decider], risks, book, decided.decider)

    def of_each_rule(self, words: Callable[[Rule], str]) -> Texts:
        assert self.book and self.decider is not None
        return np.array([words(rule) for rule in self.book.deciders], object)[self.decider]


class _ComparedLoans:
    """The applicants who have a decision on both sides, counted by that pair of decisions."""

    def __init__(self, schema: Schema, data: pd.DataFrame, before: _Side, after: _Side) -> None:
        self._schema, self._index, self._before, self._after = schema, data.index, before, after
        self._included = before.decisions != _NO_DECISION
        if not self._included.any():
            raise RulekitError("The data has no rows to compare on.")
        self._ledger = read_ledger(schema, data)
        pairs = list(itertools.product((*_ANY, _NO_DECISION), _ANY))
        pair_of_row = before.decisions * len(_ANY) + after.decisions
        counts = self._ledger.count_each(pair_of_row, len(pairs))
        self._by_pair = dict(zip(pairs, counts, strict=True))
        self._total = self._count()
        self._n_known = with_known_outcome(self._total).n_rows

    def _count(self, old: Sequence[int] = _ANY, new: Sequence[int] = _ANY) -> Counts:
        return add_up(self._by_pair[pair] for pair in itertools.product(old, new))

    def measure(self, old: Sequence[int] = _ANY, new: Sequence[int] = _ANY) -> dict[str, float]:
        """Give the figures of those who had one of the `old` decisions, and get a `new` one."""
        counts = self._count(old, new)
        known = with_known_outcome(counts)
        figures = {
            "rows": counts.n_rows,
            "share": ratio(counts.weight, self._total.weight),
            "known": known.n_rows,
            "bad_rate": known.bad_rate,
            **counts.money(),
        }
        if counts.n_rows and not known.n_rows:
            figures |= {name: math.nan for name in ("bad_exposure", "loss") if name in figures}
        return figures

    def summarise(self, side: _Side) -> dict[str, float]:
        approved, referred, declined = (
            self.measure(old=[each]) if side is self._before else self.measure(new=[each])
            for each in _ANY
        )
        gini, ledger = math.nan, self._ledger
        if side.risks is not None and self._n_known:
            known = self._included & (ledger.outcomes >= 0)
            gini = gini_of_scores(side.risks[known], ledger.outcomes[known], ledger.weights[known])
        return {
            "approval_rate": approved["share"],
            "refer_rate": referred["share"],
            "decline_rate": declined["share"],
            "approved_bad_rate": approved["bad_rate"],
            "approved_unknown": approved["rows"] - approved["known"],
            "gini": gini,
        }

    def lending(self, side: _Side) -> dict[str, float]:
        """Give what a side's approvals lend and lose within its limits, if amounts are known."""
        if self._total.amounts is None:
            return {}
        if side.book and side.decider is not None:
            rows = self._included
            by_rule = lending_by_rule(side.book, side.decider[rows], self._ledger.take(rows))
            totals = {str(name): by_rule[name].sum() for name in by_rule.filter(like="limited_")}
        else:
            approved = self.measure(old=[_APPROVE])
            names = [name for name in ("exposure", "bad_exposure", "loss") if name in approved]
            totals = {f"limited_{name}": approved[name] for name in names}
        return totals if self._n_known else {"limited_exposure": totals["limited_exposure"]}

    def moved(self, has_terms: bool) -> pd.DataFrame:
        """List the applicants whose decision or terms change."""
        before, after = self._before, self._after
        is_moved = before.decisions != after.decisions
        if has_terms and before.book:
            is_moved |= before.of_each_rule(terms_text) != after.of_each_rule(terms_text)
        is_moved &= self._included
        columns: dict[str, np.ndarray] = {}
        for name, side in (("old", before), ("new", after)):
            if side.book:
                columns[f"{name}_rule"] = side.of_each_rule(lambda rule: rule.id)[is_moved]
            columns[f"{name}_decision"] = np.array(DECISIONS, object)[side.decisions[is_moved]]
            if side.book and has_terms:
                columns[f"{name}_terms"] = side.of_each_rule(terms_text)[is_moved]
        if self._schema.weights_are_counts and self._total.weights:
            columns["loans"] = self._ledger.weights[is_moved]
        return pd.DataFrame(columns, self._index[is_moved])

    def warnings(self, uncounted_ids: list[str]) -> Iterator[str]:
        """Say which rows the figures leave out, and which risks were taken from this data."""
        if uncounted_ids and self._n_known:
            message = _("For Gini, the edited rules {rules} took their risks from this data.")
            yield message.format(rules=", ".join(uncounted_ids))
        if n_left_out := self._count(old=[_NO_DECISION]).n_rows:
            yield _("Left out {rows} with no old decision.", rows=counted(n_left_out, "row"))
        lacking = self._ledger.lacks_amount
        if lacking is not None and (n_rows := self._ledger.count(lacking & self._included).n_rows):
            yield _("The amounts leave out {rows} with none.", rows=counted(n_rows, "row"))
        if not self._n_known:
            message = _('No row has an outcome in "{target}", so no bad rate or Gini is given.')
            yield message.format(target=self._schema.target.name)
        elif n_unknown := self._total.rows[0]:
            yield _(
                "The outcome is unknown for {rows}, {newly} of them newly approved. Bad rates "
                "and Gini leave them out, and nothing is assumed of them.",
                rows=counted(n_unknown, "row"),
                newly=f"{self._count(_NOT_APPROVE, [_APPROVE]).rows[0]:,}",
            )


def _read_decisions(
    data: pd.DataFrame, old: Any, *, approved: Sequence[object], referred: Sequence[object]
) -> Indices:
    """Give each row's decision as _APPROVE, _REFER or _DECLINE, or _NO_DECISION for a blank.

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
            "`old=` must be a RuleBook, the name of a column of decisions, or one decision for "
            f"each row. It is a {type(old).__name__}."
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
            "approval with `approved=`, and any that mean referral with `referred=`."
        )
    return np.array([*decisions, _NO_DECISION])[cells.codes]  # a blank's code is -1


def _fold_labels(given: Sequence[object]) -> list[str]:
    """Normalise the spelling of some labels, or of a single one that came without a list."""
    labels = [given] if np.isscalar(given) else given
    return [fold(spell(label)) for label in labels]


def _decision_of(label: str, approved: list[str], referred: list[str]) -> int | None:
    if label in approved or (label in DECISION_WORDS[_APPROVE] and label not in referred):
        return _APPROVE
    if label in referred or label in DECISION_WORDS[_REFER]:
        return _REFER
    return _DECLINE if approved or label in DECISION_WORDS[_DECLINE] else None
