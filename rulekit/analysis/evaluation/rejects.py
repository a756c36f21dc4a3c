"""Past rejects have no outcome. A book is applied to them here, and their risk is estimated.

An estimate always rests on an assumption that the user states, and is never taken for an outcome.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rulekit._utils.formatting import listed
from rulekit._utils.language import _
from rulekit._utils.values import Floats, Indices, Numbers, named_columns
from rulekit._utils.weights import read_weights, weighted_by
from rulekit.analysis.decided import KnownLoans
from rulekit.book.data import is_current
from rulekit.errors import RulekitError
from rulekit.learning.coding import MONOTONE_SIGNS
from rulekit.learning.notes import Note
from rulekit.learning.preparing import as_row_weights
from rulekit.learning.screening import reason_to_leave_out
from rulekit.learning.sensitive import protected_columns, trait_of
from rulekit.learning.trends import find_trend, mean_weights
from rulekit.model.counts import TEST, TRAIN, add_up
from rulekit.model.schema import Column
from rulekit.model.tally import count_groups
from rulekit.scoring.deciding import decide
from rulekit.scoring.rule_book import RuleBook

EDGE_SHARE = 0.02  # the share of loans at each end of a column, too few for a model to follow
_TREND_BINS = 16
_SUREST = 1e-6  # no multiple of the odds would move a risk of exactly 0 or 1


@dataclass(frozen=True)
class Rejects:
    """`by_rule` sets each deciding rule's past `loans` beside its `rejects`.

    `share_of_rejects` is the rule's share of all the rejects, and `rejected` is the share of its
    own applicants who were rejected. An approval is `unproven` if that is over half.
    """

    by_rule: pd.DataFrame
    is_weighted: bool = False

    def approval_rate(self, *groups: str) -> float:
        """Give the share approved among "loans", "rejects" or, with both, all applicants."""
        sizes = self.by_rule[list(groups)].sum(axis=1)
        return float(sizes[self.by_rule["decision"] == "approve"].sum() / sizes.sum())

    def notes(self) -> Iterator[Note]:
        if ids := self.by_rule["rule"][self.by_rule["unproven"]].tolist():
            message = _(
                "Most of those whom {rules} would approve were rejected in the past, so the bad "
                "rate there is unproven.",
                rules=listed(ids),
            )
            yield Note(message, serious=True)


def assess_rejects(book: RuleBook, declined: pd.DataFrame) -> Rejects:
    """The loans are those of the book's main sample and its hold-out. Weights count in both."""
    names = dict.fromkeys([book.main_sample, TEST])
    samples = [book.samples[name] for name in names if name in book.samples]
    if not book.has_decisions or not samples or not all(is_current(book, each) for each in samples):
        raise RulekitError("`declined=` needs a book with a bad label, counted on its past loans.")
    columns = named_columns(declined)
    if not len(declined):
        raise RulekitError("The table of past rejects has no rows.")
    weights = read_weights(columns[book.schema.weight]) if book.schema.weight in columns else None
    rejects = np.bincount(decide(book.plan, declined).decider, weights, len(book.deciders))
    # Beside rejects that weigh one each, weights that are shares are scaled up to average one.
    total = add_up(each.total for each in samples)
    scale = max(total.n_rows / total.weight, 1) if weights is None else 1
    by_rule = [sum(each.by_rule[rule.id].weight for each in samples) for rule in book.deciders]
    decided = [(rule.id, rule.decision) for rule in book.deciders]
    table = pd.DataFrame(decided, columns=["rule", "decision"])
    table["loans"], table["rejects"] = [scale * weight for weight in by_rule], rejects
    table["share_of_rejects"] = rejects / rejects.sum()
    table["rejected"] = table["rejects"] / (table["loans"] + table["rejects"])
    table["unproven"] = (table["decision"] == "approve") & (table["rejects"] > table["loans"])
    return Rejects(table, is_weighted=bool(weighted_by(book.schema)))


def reject_chances(
    books: Sequence[RuleBook],
    loans: pd.DataFrame,
    rejects: pd.DataFrame,
    odds: float = 1,
    protected: Collection[str] = (),
) -> Floats:
    """Give each reject's chance of bad, if it has `odds` times the odds of similar `loans`.

    Loans are similar in the columns that the books test or were learned from, since other columns
    may tell of the outcome. The last book says how to read outcomes and weights. A boosted model is
    flat past the last loans, so there a column's trend is carried on, if it leads to more risk.
    """
    book = books[-1]
    loans, outcomes, weights = known = KnownLoans.of(book, TRAIN, loans)
    if outcomes.min() == outcomes.max():
        raise RulekitError("`reject_odds=` needs both good and bad loans to compare rejects with.")
    loan_weights = mean_weights(outcomes, weights, book.schema.weights_are_counts)
    columns, seen, unseen = [], {}, {}
    for column, of_loans, of_rejects in _shared_inputs(books, loans, rejects, protected):
        if column.kind == "category":
            of_rejects = _with_riskiest_for_new(of_loans, of_rejects, outcomes, weights)
        elif not column.monotone:
            bins = pd.qcut(_quantities(column, of_loans).rank(), _TREND_BINS, duplicates="drop")
            groups = bins.cat.codes.to_numpy() + 1  # the first group has the blanks and codes
            _blanks, *counts = count_groups(groups, _TREND_BINS + 1, outcomes, 2, weights)
            trend = find_trend(np.array([each.mass for each in counts]).T, loan_weights)
            column = replace(column, monotone=trend.direction if trend else None)
        columns.append(column)
        seen[column.name], unseen[column.name] = of_loans, of_rejects
    before, after = pd.DataFrame(seen, range(len(loans))), pd.DataFrame(unseen, range(len(rejects)))
    schema = replace(book.schema, columns=tuple(columns), spare=())
    nearest, further = _back_to_the_edge(columns, before, after, outcomes, weights)
    risks = known.booster(book, schema, before).risks(nearest)
    return with_odds_times(risks, odds * np.exp(further))


def with_odds_times(risks: Floats, multiple: float | Floats) -> Floats:
    risks = risks.clip(_SUREST, 1 - _SUREST)
    return risks * multiple / (1 - risks + risks * multiple)


def _shared_inputs(
    books: Sequence[RuleBook], loans: pd.DataFrame, rejects: pd.DataFrame, barred: Collection[str]
) -> Iterator[tuple[Column, pd.Series, pd.Series]]:
    """Give each usable column with its cells in both tables, as numbers or as levels."""
    barred = {*barred, *(name for book in books for name in protected_columns(book))}
    taken = set()
    for book in reversed(books):
        schema = book.schema.with_each(lambda column: column.unlimited)
        tables = schema.series_of(loans), schema.series_of(rejects)
        for name in (*(column.name for column in schema.columns), *book.tested_columns):
            parts, column = schema.with_parts(name), replace(schema[name], formula=None)
            is_barred = any(
                part.name in barred or trait_of(part) not in (None, _("age")) for part in parts
            )
            if is_barred or name in taken or any(name not in table for table in tables):
                continue
            taken.add(name)
            of_loans, of_rejects = (_cells(schema[name], table[name]) for table in tables)
            if of_rejects.notna().any() and not reason_to_leave_out(column, of_loans, None):
                yield replace(column, words=()), of_loans, of_rejects


def _cells(column: Column, series: pd.Series) -> pd.Series:
    cells = column.read(series)
    if isinstance(cells, Numbers):
        return pd.Series(cells.values)
    return pd.Series(np.array([*cells.spellings, None], object)[cells.codes], dtype=object)


def _quantities(column: Column, cells: pd.Series) -> pd.Series:
    return cells.mask(cells.isin(column.special))


def _with_riskiest_for_new(
    seen: pd.Series, unseen: pd.Series, outcomes: Indices, weights: Floats | None
) -> pd.Series:
    """Take a level that no loan has for the level that is most surely risky."""
    codes, levels = pd.factorize(seen, use_na_sentinel=False)
    counts = count_groups(codes, len(levels), outcomes, 2, weights)
    riskiest = levels[int(np.nanargmax([each.interval[0] for each in counts]))]
    return unseen.where(unseen.isin(seen), riskiest)


def _back_to_the_edge(
    columns: Sequence[Column],
    loans: pd.DataFrame,
    rejects: pd.DataFrame,
    outcomes: Indices,
    weights: Floats | None,
) -> tuple[pd.DataFrame, Floats]:
    """Move rejects back to the edge of the loans, and give the log-odds that this takes off them.

    Each trend goes on at its slope in a logistic regression, for as far again as the loans span.
    """
    from sklearn.linear_model import LogisticRegression

    nearest = rejects.copy()
    places, beyond = [], []  # from 0 at the safe edge of the loans to 1 at their risky edge
    for column in columns:
        if column.kind == "number" and (sign := MONOTONE_SIGNS[column.monotone]):
            seen, unseen = (sign * _quantities(column, t[column.name]) for t in (loans, rejects))
            safe, risky = seen.quantile([EDGE_SHARE, 1 - EDGE_SHARE])
            if math.isfinite(span := risky - safe) and span > 0:
                places.append(((seen.fillna(seen.median()) - safe) / span).clip(0, 1))
                beyond.append(((unseen - risky) / span).clip(0, 1).fillna(0))
                nearest.loc[unseen.notna(), column.name] = sign * unseen.clip(safe, risky)
    if not places:
        return nearest, np.zeros(len(rejects))
    fit = LogisticRegression().fit(np.column_stack(places), outcomes, as_row_weights(weights))
    return nearest, np.column_stack(beyond) @ fit.coef_[0].clip(0)
