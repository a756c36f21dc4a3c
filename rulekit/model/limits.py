"""The business's hard limits: on approvals, the bad rate among them, referrals and money lent.

Each setting in `LIMIT_SETTINGS` is a bound, or bounds by segment (`as_bounds` has the
spellings). A bound is a number, or "same" for today's figure.

Decisions are arrays with a position in `DECISIONS` for each loan: `APPROVE`, `REFER` or `DECLINE`.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from rulekit._utils.bounds import OVERALL, SAME
from rulekit._utils.formatting import decimal, listed, percent
from rulekit._utils.language import _, use_language
from rulekit._utils.values import Floats, Indices, Mask, named_columns, require_columns
from rulekit.errors import RulekitError, suggestion
from rulekit.model.counts import Counts
from rulekit.model.periods import rows_by_group
from rulekit.model.tally import Ledger
from rulekit.settings import LIMIT_SETTINGS, CutoffSettings

APPROVE, REFER, DECLINE = range(3)

_TOLERANCE = 1e-10  # of a bound, since sums of the same loans in another order differ a little
_LEAST_STOPPED = 0.05  # a policy that stops fewer of a table's rows has been applied to it before


@dataclass(frozen=True)
class Loans:
    """The loans on which limits hold. A row is one loan, or a group that shares its decision.

    The arrays have shape (rows,), and are already weighted. `bads` and `known` are the weight that
    went bad and that has an outcome. `segments` has the rows of each level, by column.
    """

    weights: Floats
    bads: Floats
    known: Floats
    lent: Floats | None = None
    segments: Mapping[str, Mapping[str, Indices]] = field(default_factory=dict)

    @classmethod
    def of(cls, ledger: Ledger, table: pd.DataFrame, columns: Sequence[str]) -> Self:
        """Take a ledger's rows. `table` has the same rows, and the `columns` of the segments."""
        require_columns(columns, named_columns(table), "for a limit by segment")
        weights, outcomes = ledger.weights.astype(float), ledger.outcomes
        segments = {column: rows_by_group(table, column) for column in columns}
        bads, known = weights * (outcomes == 1), weights * (outcomes >= 0)
        return cls(weights, bads, known, ledger.sums.get("amounts"), segments)

    @classmethod
    def of_groups(cls, groups: Sequence[Counts]) -> Self:
        """Take a row for each of a book's groups of loans, such as its rules."""
        weights, bads = np.array([(each.weight, each.bads) for each in groups], float).T
        lent = np.array([sum(each.amounts or ()) for each in groups])
        return cls(weights, bads, weights, lent if any(each.amounts for each in groups) else None)

    def share(self, decisions: Indices, decision: int) -> float:
        return float(np.average(decisions == decision, weights=self.weights))

    def lack_rejects(self, today: Indices) -> bool:
        """Tell whether today's rejects are missing, but for a few that were let through."""
        return self.share(today, APPROVE) > 1 - _LEAST_STOPPED


@dataclass(frozen=True)
class Limit:
    """One bound on one figure, for everyone or for the `level` of a `column`.

    `is_today` says that the bound was given as "same".
    """

    setting: Literal["min_approval_rate", "max_bad_rate", "max_refer_rate", "min_lent"]
    bound: float
    column: str | None = None
    level: str | None = None
    is_today: bool = False

    @property
    def sign(self) -> int:
        """This is 1 if the figure must not exceed the bound, and -1 if it must reach it."""
        return 1 if self.setting.startswith("max") else -1

    def parts(self, loans: Loans) -> tuple[Floats, Floats | None]:
        """Give what each loan adds to the figure's numerator and denominator, by its decision.

        Both have shape (3, rows). Money lent is a plain sum, and has no denominator.
        """
        inside = np.ones(len(loans.weights), bool)
        if self.column is not None:
            inside[:] = False
            inside[loans.segments[self.column].get(self.level or "", [])] = True
        decision = REFER if self.setting == "max_refer_rate" else APPROVE
        counted = np.outer(np.arange(3) == decision, inside)
        if self.setting == "min_lent":
            if loans.lent is None:
                raise RulekitError("`min_lent=` needs each loan's amount: set `exposure=`.")
            return counted * loans.lent, None
        if self.setting == "max_bad_rate":
            return counted * loans.bads, counted * loans.known
        return counted * loans.weights, np.tile(inside * loans.weights, (3, 1))

    def linear_form(self, loans: Loans) -> tuple[Floats, float]:
        """Give `values` of shape (3, rows), and a `cap`.

        The limit is met if `values[decisions, range(rows)].sum() <= cap`.
        """
        above, below = self.parts(loans)
        if below is None:
            return self.sign * above, self.sign * self._lenient_bound
        return self.sign * (above - self._lenient_bound * below), 0.0

    def figure(self, loans: Loans, decisions: Indices) -> Any:
        """Give the figure for decisions of shape (rows,), or one each for (candidates, rows)."""
        above, below = self.parts(loans)
        rows = np.arange(above.shape[1])
        total = above[decisions, rows].sum(axis=-1)
        with np.errstate(invalid="ignore"):
            return total if below is None else total / below[decisions, rows].sum(axis=-1)

    def is_met(self, figure: Any) -> Any:
        """A rate among nobody is NaN, and breaks no limit."""
        return ~np.greater(self.sign * figure, self.sign * self._lenient_bound)

    @property
    def _lenient_bound(self) -> float:
        return self.bound * (1 + self.sign * _TOLERANCE)

    def shown(self, figure: float, decimals: int = 1) -> str:
        return decimal(figure, 0) if self.setting == "min_lent" else percent(figure, decimals)

    @property
    def subject(self) -> str:
        """Name the figure, as in "approval rate where term is 60 months"."""
        name = {
            "min_approval_rate": _("approval rate"),
            "max_bad_rate": _("bad rate among approvals"),
            "max_refer_rate": _("share referred"),
            "min_lent": _("amount lent"),
        }[self.setting]
        if self.column is None:
            return name
        message = _("{figure} where {column} is {level}")
        return message.format(figure=name, column=self.column, level=self.level)

    def demand(self, decimals: int = 1) -> str:
        """Word the bound, as in "at least 80.0% (as today)"."""
        words = _("at most {bound}") if self.sign > 0 else _("at least {bound}")
        words = words.format(bound=self.shown(self.bound, decimals))
        return _("{bound} (as today)", bound=words) if self.is_today else words


def segment_columns(settings: CutoffSettings) -> list[str]:
    named = (column for _name, column, _bounds in _given(settings) if column is not None)
    return list(dict.fromkeys(named))


def needs_today(settings: CutoffSettings) -> bool:
    return any(SAME in bounds.values() for _name, _column, bounds in _given(settings))


def _given(settings: CutoffSettings) -> Iterator[tuple[Any, str | None, Mapping[str, Any]]]:
    """Give each setting's name with a column, or None, and its bounds by level. * is any other."""
    for name in LIMIT_SETTINGS:
        value = getattr(settings, name)
        for column, bounds in (value if isinstance(value, Mapping) else {OVERALL: value}).items():
            if bounds is not None:
                by_level = bounds if isinstance(bounds, Mapping) else {"*": bounds}
                yield name, None if column == OVERALL else column, by_level


def resolve_limits(
    settings: CutoffSettings, loans: Loans, today: Indices | None = None
) -> tuple[Limit, ...]:
    """List the limits that the settings ask for. "same" needs `today`, each loan's decision now."""
    limits = []
    for name, column, bounds in _given(settings):
        levels: list[Any] = [None] if column is None else list(loans.segments[column])
        for level in sorted(bounds.keys() - {"*", *levels}):
            message = f'`{name}=` names "{level}", which no loan has in "{column}".'
            raise RulekitError(f"{message} {suggestion(level, levels)}")
        for level in levels:
            bound = given = bounds.get(level, bounds.get("*", np.nan))
            if given == SAME:
                if today is None:
                    raise RulekitError(f'`{name}="same"` needs today\'s decisions.')
                bound = Limit(name, 0, column, level).figure(loans, today)
            if not np.isnan(bound):  # a segment that is wholly declined today has no bad rate
                limits.append(Limit(name, float(bound), column, level, given == SAME))
    return tuple(limits)


def figures_of(limits: Sequence[Limit], loans: Loans, candidates: Iterable[Indices]) -> Floats:
    """Give each candidate's figure for each limit, in the shape (candidates, limits)."""
    decisions = np.array(list(candidates))
    figures = [limit.figure(loans, decisions) for limit in limits]
    return np.reshape(figures, (len(limits), len(decisions))).T


def meets(limits: Sequence[Limit], figures: Floats) -> Mask:
    """Mark the limits that each candidate meets. Both have the shape (candidates, limits)."""
    met = [limit.is_met(column) for limit, column in zip(limits, figures.T, strict=True)]
    return np.array(met, bool).reshape(figures.T.shape).T


def approval_floor(limits: Sequence[Limit]) -> float:
    """Give the highest floor on everyone's approval rate, or 0."""
    floors = (each for each in limits if each.setting == "min_approval_rate" and not each.column)
    return max((each.bound for each in floors), default=0)


def require_met(limits: Sequence[Limit], figures: Floats, keywords: Mapping[str, str] = {}) -> Mask:
    """Mark the candidates that meet every limit. If none does, say why, in a RulekitError.

    The error names limits that conflict, none of them needlessly. For each, it gives the best
    figure among the candidates that meet the others. `keywords` has any setting's other name.
    """
    met = meets(limits, figures)
    if (allowed := np.asarray(met.all(axis=1))).any():
        return allowed
    conflict = list(range(len(limits)))
    for position in conflict[::-1]:
        others = [each for each in conflict if each != position]
        if not met[:, others].all(axis=1).any():
            conflict = others
    settings = dict.fromkeys(limits[each].setting for each in conflict)
    names = [f"`{keywords.get(setting, setting)}=`" for setting in settings]
    with use_language("en"):
        sentences = [f"{listed(names)} cannot {'be met together' if names[1:] else 'be met'}."]
        for position in conflict:
            others = [each for each in conflict if each != position]
            possible = figures[met[:, others].all(axis=1), position]
            sentences.append(_attainable(limits[position], [limits[i] for i in others], possible))
    raise RulekitError(" ".join(sentences))


def _attainable(limit: Limit, others: Sequence[Limit], possible: Floats) -> str:
    best, extreme = (possible.min(), "lowest") if limit.sign > 0 else (possible.max(), "highest")
    decimals = next(
        (n for n in (1, 2, 3) if limit.shown(best, n) != limit.shown(limit.bound, n)), 4
    )
    held = listed([f"the {other.subject} {other.demand()}" for other in others])
    return (
        f"{f'With {held}, the' if held else 'The'} {extreme} possible {limit.subject} is "
        f"{limit.shown(best, decimals)}, but it must be {limit.demand(decimals)}."
    )
