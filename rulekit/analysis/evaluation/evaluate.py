"""`evaluate`: a book applied to tables with known outcomes, and counted."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from rulekit._utils.language import use_language
from rulekit._utils.progress import step
from rulekit._utils.values import Floats, Indices, named_columns, require_columns, spell
from rulekit._utils.weights import DRAWN_WEIGHT, read_weights
from rulekit.analysis.evaluation import fidelity
from rulekit.analysis.evaluation.fairness import Applicants, Fairness, assess
from rulekit.analysis.evaluation.result import Evaluation, Months
from rulekit.analysis.evaluation.stability import resample
from rulekit.analysis.measures import metrics
from rulekit.analysis.measures.periods import rows_by_month
from rulekit.analysis.measures.remote import remote_samples
from rulekit.analysis.measures.tally import ALL
from rulekit.counts import TEST, TRAIN, Sample
from rulekit.errors import RulekitError, warn
from rulekit.io.database.tables import Remote, as_remote
from rulekit.learning.boosting import Booster
from rulekit.learning.guides import ColumnScores, Guide, ModelScores
from rulekit.provenance import GuideRecord
from rulekit.rules import RuleBook
from rulekit.scoring.counting import count_decisions
from rulekit.scoring.deciding import Decisions, decide


def evaluate(
    book: RuleBook,
    *,
    train: Any = None,
    test: Any = None,
    samples: Mapping[str, Any] | None = None,
    guide: Any = None,
    boosted: bool = False,
    by: str | None = None,
    protected: str | Iterable[str] = (),
    resamples: int | None = None,
) -> Evaluation:
    """Apply a book to tables that have its outcome column, and count what each rule does.

    `test` is the hold-out, and `samples` names any further tables. Counts that the book already
    holds are kept for the samples not given. No decision or risk changes. Each table is a pandas
    or Spark DataFrame or a `DatabaseTable`. The last two are counted where they are, which rules
    out `guide`, `boosted`, `protected` and `resamples`.

    A guided book's fidelity is measured too; after `load`, pass its model again as `guide`.
    `boosted` fits a boosted model on `train`, to show what readability costs. `by` names a
    date column, for figures by month. `protected` names columns to report fairness on, besides
    those given to `learn`. `resamples` learns the book that many times again, from `train`.
    """
    given = {name: rows for name, rows in {TRAIN: train, TEST: test}.items() if rows is not None}
    for name, table in (samples or {}).items():
        if str(name) in given:
            raise RulekitError(f'The sample "{name}" is given twice.')
        given[str(name)] = table
    protected = [protected] if isinstance(protected, str) else list(protected)
    remotes = {name: remote for name, table in given.items() if (remote := as_remote(table))}
    if remotes and (guide is not None or boosted or protected or resamples is not None):
        raise RulekitError(
            "guide, boosted, protected and resamples need the rows themselves. Pass a pandas "
            "DataFrame, such as one from draw_sample."
        )
    follows = _guide_of(book, guide)
    ceiling = follows.scores if follows and follows.record.kind == "boosted" else None
    if boosted and not ceiling:
        ceiling = _boosted(book, train).risks
    if protected and not (given and book.has_decisions):
        raise RulekitError("protected needs a book with a bad label, and rows as train or test.")
    counted, months, applicants = {**book.samples}, dict[tuple[str, str], Sample](), []
    for name, table in given.items():
        if name in remotes:
            by_period = _counted_remotely(book, name, remotes[name], by)
            counted[name] = by_period.pop(ALL)
            months |= {(month, name): s for month, s in by_period.items() if s.total.weight}
            continue
        require_columns(protected, named_columns(table), "for protected")
        rows = _Rows.of(book, name, table)
        counted[name] = _with_guides(book, rows, follows, ceiling)
        applicants.append(rows)
        for month, members in rows_by_month(table, by).items() if by else ():
            if (sample := rows.counted(book, members)).total.weight:
                months[month, name] = sample
    in_order = sorted(counted, key=lambda name: (name != TRAIN, name != TEST))
    protected = list(dict.fromkeys([*book.provenance.settings.get("protected", ()), *protected]))
    return Evaluation(
        replace(book, samples={name: counted[name] for name in in_order}),
        months=Months(by, dict(sorted(months.items(), key=lambda each: each[0][0])))
        if by
        else None,
        resampled=None
        if resamples is None
        else resample(book, train, resamples, follows.scores if follows else None),
        groups=_fairness(book, applicants, protected) if protected and applicants else None,
    )


def _counted_remotely(
    book: RuleBook, name: str, remote: Remote, by: str | None
) -> dict[str, Sample]:
    _check_columns(book, name, remote.columns)
    if book.provenance.settings.get("protected"):
        warn(f'The "{name}" sample is not in memory, so it has no part in the fairness figures.')
    by_period = remote_samples(book, remote, by)
    if not by_period:
        raise _no_outcomes(book, name)
    return by_period


@dataclass(frozen=True)
class _Rows:
    table: pd.DataFrame
    decided: Decisions
    outcomes: Indices
    weights: Floats | None
    exposure: Floats | None

    @classmethod
    def of(cls, book: RuleBook, name: str, table: pd.DataFrame) -> Self:
        outcomes, weights = read_outcomes(book, name, table)
        columns, known, exposure = named_columns(table), outcomes >= 0, None
        if book.schema.exposure in columns:
            exposure = np.zeros(len(table))
            exposure[known] = read_weights(columns[book.schema.exposure][known], "exposure")
        return cls(table, decide(book.plan, table), outcomes, weights, exposure)

    def counted(self, book: RuleBook, rows: Indices | slice = slice(None)) -> Sample:
        weights, exposure = (e if e is None else e[rows] for e in (self.weights, self.exposure))
        return count_decisions(
            book, self.decided.take(rows), self.outcomes[rows], weights, exposure
        )


def _fairness(book: RuleBook, parts: list[_Rows], protected: list[str]) -> Fairness:
    """On all the rows together, since small groups need every one."""
    step("Comparing groups")
    tables = [pd.DataFrame(named_columns(each.table), copy=False) for each in parts]
    table = pd.concat(tables, join="inner", ignore_index=True)
    weights = [np.ones(len(p.table)) if p.weights is None else p.weights for p in parts]
    outcomes = np.concatenate([each.outcomes for each in parts])
    with use_language(book.lang):
        return assess(
            book,
            Applicants(table, decide(book.plan, table), outcomes, np.concatenate(weights)),
            protected,
        )


def _guide_of(book: RuleBook, model: Any) -> Guide | None:
    origin, target = book.provenance, book.schema.target
    if model is not None:
        if not (hasattr(model, "predict_proba") and book.has_decisions):
            raise RulekitError(
                "guide must be a fitted model with predict_proba, for a book with a bad label."
            )
        others = [
            target.name,
            book.schema.weight or "",
            *origin.settings.get("exclude", ()),
            *origin.settings.get("protected", ()),
        ]
        record = (
            origin.guide if origin.guide and origin.guide.kind == "model" else GuideRecord("model")
        )
        return Guide(record, ModelScores(model, spell(target.bad), others))
    if origin.guide and origin.guide.kind == "column":
        return Guide(origin.guide, ColumnScores(origin.guide.name))
    return origin.live_guide if isinstance(origin.live_guide, Guide) else None


def _boosted(book: RuleBook, train: pd.DataFrame | None) -> Booster:
    if train is None or not (book.has_decisions and book.schema.target.is_observed):
        raise RulekitError(
            "boosted needs the training rows as train, and outcomes with a bad label."
        )
    step("Fitting the boosted model")
    outcomes, weights = read_outcomes(book, TRAIN, train)
    known, seed = outcomes >= 0, book.provenance.settings.get("seed", 0)
    require_columns((each.name for each in book.schema.columns), named_columns(train), "in train")
    return Booster(
        book.schema,
        train[known],
        outcomes[known],
        None if weights is None else weights[known],
        seed,
    )


def _with_guides(
    book: RuleBook,
    rows: _Rows,
    guide: Guide | None,
    ceiling: Callable[[pd.DataFrame], Floats] | None,
) -> Sample:
    table, decided, outcomes, weights = rows.table, rows.decided, rows.outcomes, rows.weights
    sample, columns = rows.counted(book), named_columns(table)
    has_inputs, scores = all(each.name in columns for each in book.schema.columns), None
    if (
        guide
        and guide.scores
        and (guide.record.name in columns if guide.record.kind == "column" else has_inputs)
    ):
        scores = guide.scores(table)
        followed = fidelity.measure_fidelity(
            book, decided, scores, guide.record.high, outcomes, weights
        )
        sample = replace(sample, fidelity=followed)
    if ceiling and has_inputs:
        known = outcomes >= 0
        risks = (
            scores if guide and ceiling is guide.scores and scores is not None else ceiling(table)
        )
        gini = metrics.gini_of_scores(
            risks[known], outcomes[known], None if weights is None else weights[known]
        )
        sample = replace(sample, boosted_gini=fidelity.stored(gini))
    return sample


def read_outcomes(book: RuleBook, name: str, table: pd.DataFrame) -> tuple[Indices, Floats | None]:
    """Each row's outcome, or -1, and any weights. `name` is the sample's, for messages."""
    schema, columns = book.schema, named_columns(table)
    _check_columns(book, name, columns)
    outcomes: Indices = np.zeros(len(table), np.intp)
    if schema.target.is_observed:
        outcomes = schema.target.read(columns[schema.target.name])
    known, weights = outcomes >= 0, None
    if not known.any():
        raise _no_outcomes(book, name)
    if schema.weight is not None and schema.weight in columns:
        weights = np.zeros(len(table))
        weights[known] = read_weights(columns[schema.weight][known])
    return outcomes, weights


def _check_columns(book: RuleBook, name: str, columns: Collection[str]) -> None:
    schema = book.schema
    if schema.target.is_observed:
        require_columns([schema.target.name], columns, f'with the outcomes of the "{name}" sample')
    if schema.weight not in (None, DRAWN_WEIGHT, *columns):
        warn(f'The "{name}" sample has no column "{schema.weight}", so its rows count equally.')


def _no_outcomes(book: RuleBook, name: str) -> RulekitError:
    return RulekitError(
        f'No row of the "{name}" sample has an outcome in "{book.schema.target.name}".'
    )
