"""This module compares two books, or a book and today's decisions, on the same applicants."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from rulekit._utils.language import Language, _
from rulekit._utils.notebook import ShownInNotebook
from rulekit._utils.validation import Checked, Names, validated
from rulekit._utils.values import (
    Floats,
    Indices,
    Mask,
    as_column_of,
    as_labels,
    as_pandas,
    fold,
    named_columns,
    require_columns,
    spell,
)
from rulekit._utils.weights import read_weights, weighted_by
from rulekit.analysis.changes import describe_changes
from rulekit.analysis.decided import has_limits, lending_by_rule, read_ledger
from rulekit.analysis.evaluation.fairness import MIN_APPROVAL_RATIO, assign_groups, compare_groups
from rulekit.analysis.evaluation.rejects import EDGE_SHARE, reject_chances, with_odds_times
from rulekit.analysis.holdout import refuse_overlap
from rulekit.analysis.metrics import gini_of_scores
from rulekit.analysis.recount import find_original_split, recount
from rulekit.analysis.swap_effect import BOTH, SWAP_IN, SWAP_OUT, Swapped
from rulekit.errors import RulekitError, quoted
from rulekit.learning.sensitive import protected_columns
from rulekit.model.counts import Counts, add_up, ratio
from rulekit.model.limits import APPROVE, DECLINE, REFER
from rulekit.model.periods import rows_by_group
from rulekit.model.risk import DECISION_OF_WORD, DECISIONS, CutoffTarget, Payoff
from rulekit.model.tally import with_known_outcome
from rulekit.rules import severities
from rulekit.scoring.deciding import decide
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import conditions_text
from rulekit.text.loan_terms import terms_text
from rulekit.text.wording import counted

RejectOdds = Annotated[float, Checked(gt=0, le=1000)]

_NO_DECISION = len(DECISIONS)
_WITHDRAWN_WORDS = ("withdrawn", "cancelled", "canceled", "expired", "pending", "撤回", "取消")
_SWAPS = {SWAP_IN: "newly approved", SWAP_OUT: "no longer approved"}


@dataclass(frozen=True)
class Assumed:
    """What follows if rejects have `odds` times the odds of similar accepted loans.

    `swap_ins` has the figures of the new approvals that have no outcome, and `effect` counts them
    in. The change stops paying at the odds `break_even`: in profit if there is a gain and a loss,
    and else in the bad rate among approvals. That is 0 if it never pays, and inf if it always does.
    """

    odds: float
    swap_ins: pd.Series
    effect: pd.DataFrame
    break_even: float


@dataclass(frozen=True)
class Comparison(ShownInNotebook):
    """The result of `compare`. `changes` lists the edits, and the other tables say whom they move.

    The others are None if no data was given. A bad rate is of the rows with a `known` outcome, and
    only `assumed` has figures that were not observed. With the new book's `exposure`, the tables
    are in money too.

    - `summary` has a row each for old and new, and says what any limits would lend and lose.
    - `effect` has a row for each measure: its `old` and `new` figure, and the `change` with its 95%
      interval from `low` to `high`.
    - `swaps` has a row for each pair of old and new decisions, and `swap_set` one each for the
      newly approved and the no longer approved. `expected_loss` has the loss of those two: as
      recorded, or else the share `loss_share` of the amount gone bad.
    - `by_segment` splits the swap set by the column `by`. `by_rule` splits it by the old rule that
      had stopped the newly approved, and the new rule that stops the no longer approved.
    - `fairness` has each protected group's approval rate, and its ratio to the highest.
    - `applicants` has those whose decision or terms change. If the weights are counts, it says how
      many `loans` each of its rows is.
    - `has_training_loans` says whether the new book was made from any of the loans, if known.
    """

    changes: pd.DataFrame
    summary: pd.DataFrame | None = None
    swaps: pd.DataFrame | None = None
    swap_set: pd.DataFrame | None = None
    applicants: pd.DataFrame | None = None
    warnings: Sequence[str] = ()
    weighted_by: str | None = None
    lang: Language = "en"
    effect: pd.DataFrame | None = None
    expected_loss: pd.Series | None = None
    loss_share: float = 1.0
    by: str | None = None
    by_segment: pd.DataFrame | None = None
    by_rule: pd.DataFrame | None = None
    fairness: pd.DataFrame | None = None
    assumed: Assumed | None = None
    has_training_loans: bool | None = None


@dataclass(frozen=True, kw_only=True)
class _Options(CutoffTarget):
    reject_odds: RejectOdds | None = None
    protected: Names = ()


def compare(
    old: RuleBook | str | Path | pd.Series,
    new: RuleBook,
    *,
    data: pd.DataFrame | None = None,
    approved: Sequence[object] = (),
    referred: Sequence[object] = (),
    by: str | None = None,
    protected: Sequence[str] = (),
    gain: float | None = None,
    loss: float | None = None,
    declined: pd.DataFrame | None = None,
    reject_odds: float | None = None,
    train: pd.DataFrame | None = None,
) -> Comparison:
    """List what changed between two books and, with `data`, who is decided differently.

    `old` may be a policy file, or today's decisions: the name of a column, or one for each row.
    Unless their labels are words like approve and decline, list the `approved` and `referred` ones;
    any other that is no such word then counts as declined.

    `by` is a column of segments or dates. `protected` adds to the books' protected columns, and
    `gain` and `loss` replace the new book's. The past rejects in `declined` join the applicants.
    With `reject_odds`, a new approval that has no outcome is assumed to have that many times the
    odds of similar loans. If `data` is a hold-out, give the training loans as `train`: the two are
    checked for overlap, and the similar loans are then those of training.
    """
    if not isinstance(new, RuleBook):
        raise RulekitError(
            "`new=` must be a RuleBook, such as a result's `.book`. Today's decisions go first."
        )
    given = {"gain": gain, "loss": loss, "reject_odds": reject_odds, "protected": protected or None}
    given = {name: value for name, value in given.items() if value is not None}
    options = validated(_Options, given)
    edits = list(describe_changes(old, new)) if isinstance(old, RuleBook) else []
    changes = pd.DataFrame(edits, columns=["rule", "change"])
    if data is None:
        if not isinstance(old, RuleBook):
            raise RulekitError("To compare a book with a column of decisions, give `data=` too.")
        for name, value in (given | {"by": by, "declined": declined, "train": train}).items():
            if value is not None:
                raise RulekitError(f"`{name}=` needs `data=`.")
        return Comparison(changes, lang=new.lang)
    data, train = as_pandas(data), as_pandas(train)
    books = [book for book in (old, new) if isinstance(book, RuleBook)]
    if not all(book.has_decisions for book in books):
        raise RulekitError(
            "A book with no bad label makes no decisions, so only its rules can be compared. "
            "Leave out `data=`."
        )
    refuse_overlap(new, train, data)
    require_columns(options.protected, named_columns(data), "for `protected=`")
    table = data if declined is None else with_rejects(data, as_pandas(declined), books)
    sides = [_Side.of_book(book, table) for book in books]
    if not isinstance(old, RuleBook):
        today = _read_decisions(data, old, approved, referred)
        sides.insert(0, _Side(np.append(today, np.full(len(table) - len(data), DECLINE))))
    loans = _ComparedLoans(new, table, len(data), sides, options.payoff or new.payoff)
    lends = any(map(has_limits, books))
    summary = {name: loans.summary(side, lends) for name, side in loans.sides.items()}
    swap_set = loans.swap_set()
    traits = [*options.protected, *(name for book in books for name in protected_columns(book))]
    assumed = None
    if options.reject_odds:
        assumed = loans.assume(options.reject_odds, books, data if train is None else train, traits)
    uncounted = [rule for book in books for rule in book.awaiting_risk]
    has_training_loans = None if train is None else False
    if train is None and loans.n_known and find_original_split(new, data):
        has_training_loans = True
    return Comparison(
        changes=changes,
        summary=pd.DataFrame(summary).T,
        swaps=loans.swaps(),
        swap_set=swap_set.drop(columns="expected_loss", errors="ignore"),
        applicants=loans.moved(has_terms=any(book.term_types for book in books)),
        warnings=list(loans.warnings(uncounted, traits, assumes=assumed is not None)),
        weighted_by=weighted_by(new.schema) if new.schema.weight in named_columns(data) else None,
        lang=new.lang,
        effect=loans.swapped.effect(),
        expected_loss=swap_set.get("expected_loss"),
        loss_share=loans.swapped.loss_share,
        by=by,
        by_segment=loans.by_segment(by) if by else None,
        by_rule=loans.by_rule(),
        fairness=loans.fairness(traits),
        assumed=assumed,
        has_training_loans=has_training_loans,
    )


def with_rejects(
    data: pd.DataFrame, declined: pd.DataFrame, books: Sequence[RuleBook]
) -> pd.DataFrame:
    """Put the rejects under the loans, with no outcome. One with no weight counts as one loan."""
    schema = books[-1].schema
    loans, rejects = (pd.DataFrame(named_columns(each), copy=False) for each in (data, declined))
    for book in books:
        require_columns(book.used_columns, loans.columns, "in `data=`")
        require_columns(book.used_columns, rejects.columns, "in `declined=`")
    rejects = rejects.drop(columns=schema.target.name, errors="ignore")
    if schema.weight in rejects and schema.weight not in loans:
        loans[schema.weight] = 1.0
    elif schema.weight in loans and schema.weight not in rejects:
        are_shares = not schema.weights_are_counts
        weights = read_weights(loans[schema.weight])
        rejects[schema.weight] = min(weights.mean(), 1) if are_shares else 1
    if rejects.index.isin(loans.index).any():
        rejects.index = pd.Index([f"declined {label}" for label in rejects.index])
    return pd.concat([loans, rejects])


class _Side(NamedTuple):
    """What the old or the new side says of each row. Every array has shape (n_rows,).

    `decisions` are positions in DECISIONS, or _NO_DECISION. A column of today's decisions has no
    more than those.
    """

    decisions: Indices
    book: RuleBook | None = None
    decider: Indices = np.zeros(0, np.intp)
    risks: Floats = np.zeros(0)

    @classmethod
    def of_book(cls, book: RuleBook, data: pd.DataFrame) -> Self:
        """An edited rule takes its risk from the data, if that has outcomes, for Gini needs one."""
        if book.awaiting_risk and (read_ledger(book.schema, data).outcomes >= 0).any():
            book = recount(book, data)
        decided = decide(book.plan, data)
        return cls(severities(book.deciders)[decided.decider], book, decided.decider, decided.risk)

    def take(self, rows: Mask) -> Self:
        if self.book is None:
            return type(self)(self.decisions[rows])
        return type(self)(self.decisions[rows], self.book, self.decider[rows], self.risks[rows])


class _ComparedLoans:
    """The applicants who have a decision on both sides. Rows from `n_past` on are past rejects."""

    def __init__(
        self,
        book: RuleBook,
        data: pd.DataFrame,
        n_past: int,
        sides: Sequence[_Side],
        payoff: Payoff | None,
    ) -> None:
        included, everyone = sides[0].decisions != _NO_DECISION, read_ledger(book.schema, data)
        if not included.any():
            raise RulekitError("The data has no rows to compare on.")
        self._book, self._data, self._ledger = book, data[included], everyone.take(included)
        self._n_past, self._n_left_out = included[:n_past].sum(), everyone.count(~included).n_rows
        self._old, self._new = old, new = [side.take(included) for side in sides]
        self.sides = {"old": old, "new": new}
        self._total = total = self._ledger.count()
        self.n_known = with_known_outcome(total).n_rows
        self._groups = SWAP_OUT * (old.decisions == APPROVE) + SWAP_IN * (new.decisions == APPROVE)
        if book.schema.exposure and total.amounts is None:
            payoff = None  # its gain and loss are shares of amounts that these rows lack
        loss_share = payoff.loss if payoff else 1.0
        if total.amounts and total.losses:
            loss_share = ratio(total.losses[-1], total.amounts[-1])
        self.swapped = Swapped(self._ledger, self._groups, payoff, loss_share)

    def _figures(self, counts: Counts) -> dict[str, float]:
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

    def _swap_figures(self, counts: Counts) -> dict[str, float]:
        figures = self._figures(counts)
        if "exposure" in figures:
            lost = figures["bad_exposure"] * self.swapped.loss_share
            figures["expected_loss"] = figures.get("loss", lost)
        return figures

    def summary(self, side: _Side, with_lending: bool) -> dict[str, float]:
        """`with_lending` adds what the approvals lend and lose within the side's limits."""
        ledger, book = self._ledger, side.book
        approved, referred, declined = map(self._figures, ledger.count_each(side.decisions, 3))
        figures = {
            "approval_rate": approved["share"],
            "refer_rate": referred["share"],
            "decline_rate": declined["share"],
            "approved_bad_rate": approved["bad_rate"],
            "approved_unknown": approved["rows"] - approved["known"],
            "gini": math.nan,
        }
        if book and not book.awaiting_risk:
            figures["gini"] = gini_of_scores(side.risks, ledger.outcomes, ledger.weights)
        if with_lending and self._total.amounts:
            limited = lending_by_rule(book, side.decider, ledger) if book else None
            for name in ("exposure", "bad_exposure", "loss") if self.n_known else ["exposure"]:
                if name in approved:
                    key = f"limited_{name}"
                    figures[key] = approved[name] if limited is None else limited[key].sum()
        return figures

    def swaps(self) -> pd.DataFrame:
        counts = self._ledger.count_each(self._old.decisions * 3 + self._new.decisions, 9)
        pairs = pd.MultiIndex.from_product([DECISIONS, DECISIONS], names=["old", "new"])
        table = pd.DataFrame(map(self._figures, counts), pairs, dtype=float)
        return table.query("rows > 0").reset_index()

    def swap_set(self) -> pd.DataFrame:
        counts = self._ledger.count_each(self._groups, 4)
        return pd.DataFrame({name: self._swap_figures(counts[at]) for at, name in _SWAPS.items()}).T

    def by_segment(self, by: str) -> pd.DataFrame:
        records = []
        for segment, rows in rows_by_group(self._data, by).items():
            counts = self._ledger.take(rows).count_each(self._groups[rows], 4)
            total = add_up(counts)
            record: dict[str, Any] = {"segment": segment, "rows": total.n_rows}
            for side, swap, group in (("old", "out", SWAP_OUT), ("new", "in", SWAP_IN)):
                approvals = add_up([counts[BOTH], counts[group]])
                record[f"{side}_approval_rate"] = ratio(approvals.weight, total.weight)
                record[f"{side}_bad_rate"] = with_known_outcome(approvals).bad_rate
                figures = self._swap_figures(counts[group])
                record |= {f"{swap}_{name}": value for name, value in figures.items()}
            records.append(record)
        return pd.DataFrame(records)

    def by_rule(self) -> pd.DataFrame:
        records = []
        for side, group in ((self._old, SWAP_IN), (self._new, SWAP_OUT)):
            if side.book:
                rows, rules = self._groups == group, side.book.deciders
                by_rule = self._ledger.take(rows).count_each(side.decider[rows], len(rules))
                for rule, counts in zip(rules, by_rule, strict=True):
                    when = conditions_text(side.book, rule) or rule.reason
                    record = {"swap": _SWAPS[group], "rule": rule.id, "when": when}
                    records.append(record | self._swap_figures(counts))
        table = pd.DataFrame(records).query("rows > 0")
        return table.sort_values(["swap", "share"], ascending=[True, False], ignore_index=True)

    def fairness(self, protected: Sequence[str]) -> pd.DataFrame | None:
        book, columns, tables = self._book, self._book.schema.series_of(self._data), []
        for name in filter(columns.__contains__, dict.fromkeys(protected)):
            members, _positions = assign_groups(book, name, columns[name], self._ledger.weights)
            table = pd.DataFrame({"column": name, "group": list(members)})
            for prefix, side in self.sides.items():
                rates = compare_groups(book, side.decisions == APPROVE, self._ledger, members)
                table["rows"] = rates["rows"]
                table = table.join(rates[["approval_rate", "ratio"]].add_prefix(f"{prefix}_"))
            tables.append(table.assign(flagged=table["new_ratio"] < MIN_APPROVAL_RATIO))
        return pd.concat(tables, ignore_index=True) if tables else None

    def assume(
        self, odds: float, books: list[RuleBook], similar: pd.DataFrame, protected: list[str]
    ) -> Assumed | None:
        """Estimate the swap-ins that have no outcome, from the `similar` loans."""
        swapped, ledger, schema = self.swapped, self._ledger, self._book.schema
        rows = np.flatnonzero((self._groups == SWAP_IN) & (ledger.outcomes < 0))
        if not len(rows):
            return None
        if ledger.lacks_amount is not None and ledger.lacks_amount[rows].all():
            raise RulekitError(
                f'`reject_odds=` needs the amount of each reject, in "{schema.exposure}".'
            )
        risks = reject_chances(books, similar, self._data.iloc[rows], protected=protected)
        chances = with_odds_times(risks, odds)
        alone = swapped.assuming(rows, chances).ledger
        is_assumed = np.append(rows, np.arange(len(ledger.outcomes), len(alone.outcomes)))
        swap_ins = self._swap_figures(alone.count(is_assumed))
        swap_ins |= {"rows": ledger.count(rows).n_rows, "known": 0}
        # Loans that are still open are in no bad rate, so the rejects weigh as much less.
        booked = ledger.count(np.flatnonzero(self._old.decisions[: self._n_past] == APPROVE))
        scale = ratio(with_known_outcome(booked).weight, booked.weight) if booked.weight else 1
        # Rejects lie at or past the edge of the loans, so their risk rests on the few loans there.
        n_similar = with_known_outcome(read_ledger(schema, similar).count()).effective_size
        effect = swapped.assuming(rows, chances, scale, EDGE_SHARE * n_similar).effect()
        effect = effect.drop(["approval_rate", "exposure"], errors="ignore")  # nothing is assumed
        return Assumed(odds, pd.Series(swap_ins), effect, swapped.break_even(rows, risks, scale))

    def moved(self, has_terms: bool) -> pd.DataFrame:
        """List the applicants whose decision or terms change."""
        columns: dict[str, np.ndarray] = {}
        for name, (decisions, book, decider, _risks) in self.sides.items():
            if book:
                columns[f"{name}_rule"] = np.array([r.id for r in book.deciders], object)[decider]
            columns[f"{name}_decision"] = np.array(DECISIONS, object)[decisions]
            if book and has_terms:
                terms = np.array([terms_text(rule) for rule in book.deciders], object)
                columns[f"{name}_terms"] = terms[decider]
        if self._book.schema.weights_are_counts and self._total.weights:
            columns["loans"] = self._ledger.weights
        is_moved = self._old.decisions != self._new.decisions
        if "old_terms" in columns:
            is_moved |= columns["old_terms"] != columns["new_terms"]
        moved = {name: values[is_moved] for name, values in columns.items()}
        return pd.DataFrame(moved, self._data.index[is_moved])

    def warnings(
        self, uncounted_ids: list[str], protected: list[str], assumes: bool
    ) -> Iterator[str]:
        """Say which rows the figures leave out, and which risks were taken from this data."""
        if uncounted_ids and self.n_known:
            message = _("For Gini, the edited rules {rules} took their risks from this data.")
            yield message.format(rules=", ".join(uncounted_ids))
        if self._n_left_out:
            yield _("Left out {rows} with no old decision.", rows=counted(self._n_left_out, "row"))
        if absent := sorted(set(protected).difference(self._book.schema.series_of(self._data))):
            yield _("The data lacks {columns}, so fairness leaves it out.", columns=quoted(absent))
        lacking = self._ledger.lacks_amount
        if lacking is not None and (n_rows := self._ledger.count(lacking).n_rows):
            yield _("The amounts leave out {rows} with none.", rows=counted(n_rows, "row"))
        if not self.n_known:
            message = _('No row has an outcome in "{target}", so no bad rate or Gini is given.')
            yield message.format(target=self._book.schema.target.name)
        elif (n_unknown := self._total.rows[0]) and not assumes:
            yield _(
                "The outcome is unknown for {rows}, {newly} of them newly approved. Bad rates "
                "and Gini leave them out, and nothing is assumed of them.",
                rows=counted(n_unknown, "row"),
                newly=f"{self._ledger.count(self._groups == SWAP_IN).rows[0]:,}",
            )


def _read_decisions(data: pd.DataFrame, old: Any, approved: Any, referred: Any) -> Indices:
    """Give each row's decision, or _NO_DECISION. `old` is a column's name, or each row's label."""
    if isinstance(old, str):
        require_columns([old], named_columns(data), "with today's decisions")
        old = named_columns(data)[old]
    elif np.ndim(old) == 1:
        old = as_column_of(data, old, "old", "decisions")
    else:
        raise RulekitError(
            "`old=` must be a RuleBook, the name of a column of decisions, or one decision for "
            f"each row. It is a {type(old).__name__}."
        )
    cells = as_labels(old)
    decisions = read_labels(cells.spellings, old.name or "old", approved, referred)
    return np.array([*decisions, _NO_DECISION])[cells.codes]  # a blank's code is -1


def read_labels(
    spellings: Sequence[str], column: object, approved: Any, referred: Any, **others: Any
) -> list[int]:
    """Give the decision that each of a column's labels stands for.

    A label that is not listed must be a usual word for a decision, unless `approved` lists any:
    then the rest count as declined. With `others`, the lists `rejected` and `withdrawn`, nothing
    is guessed, and a label may stand for _NO_DECISION.
    """
    labels = [fold(spelling) for spelling in spellings]
    meanings = dict.fromkeys(_WITHDRAWN_WORDS if others else (), _NO_DECISION)
    meanings |= DECISION_OF_WORD
    lists = {_NO_DECISION: others.get("withdrawn"), DECLINE: others.get("rejected")}
    for decision, given in (lists | {REFER: referred, APPROVE: approved}).items():
        listed = [] if given is None else _fold_labels(given)
        if absent := [label for label in listed if label not in labels]:
            raise RulekitError(
                f'Column "{column}" never holds {quoted(absent)}. It has {quoted(spellings)}.'
            )
        meanings |= dict.fromkeys(listed, decision)
    if not labels or (set(labels) - set(meanings) and (others or not _fold_labels(approved))):
        raise RulekitError(
            f'Column "{column}" holds {quoted(spellings) or "nothing"}. Say which labels mean '
            "approval with `approved=`, and any that mean referral with `referred=`."
            + (" List declines in `rejected=`, and the rest in `withdrawn=`." if others else "")
        )
    return [meanings.get(label, DECLINE) for label in labels]


def _fold_labels(given: Any) -> list[str]:
    """Normalise the spelling of some labels, or of a single one that came without a list."""
    return [fold(spell(label)) for label in ([given] if np.isscalar(given) else given)]
