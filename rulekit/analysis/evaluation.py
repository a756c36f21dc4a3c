"""A book counted on tables with known outcomes, and the figures that follow."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rulekit.analysis import breakdowns, fidelity, metrics
from rulekit.analysis.checks import findings
from rulekit.analysis.metrics import Metrics
from rulekit.counts import TEST, TRAIN, Counts, Sample, add_up, rates_differ
from rulekit.deciding import count_decided, decide
from rulekit.describing import read_weights
from rulekit.errors import RulekitError, warn
from rulekit.figures import check_of, is_current, later_sample
from rulekit.language import _
from rulekit.learning.boosting import Booster
from rulekit.learning.guides import ColumnScores, Guide, ModelScores
from rulekit.nodes import importances
from rulekit.notes import Note, data_notes
from rulekit.progress import step
from rulekit.provenance import GuideRecord
from rulekit.risk import Decision
from rulekit.rules import RuleBook
from rulekit.values import Floats, Indices, named_columns, require_columns, spell
from rulekit.wording import decimal, listed, percent

if TYPE_CHECKING:
    from rulekit.analysis.ranking import Ranking
    from rulekit.analysis.tuning import Tuning

_WIDE_GAP = 0.10
_MOST_FAULTS = 5


@dataclass(frozen=True)
class Evaluation:
    """The figures of `book`, which holds the counts of each sample. Tables are DataFrames."""

    book: RuleBook
    ranking: "Ranking | None" = field(default=None, kw_only=True)
    tuning: "Tuning | None" = field(default=None, kw_only=True)

    @property
    def metrics(self) -> pd.DataFrame:
        """By sample: rows, bad rate, Gini, KS, accuracy, and the share of each decision."""
        records = {name: asdict(each) for name, each in self.measured.items()}
        frame = pd.DataFrame.from_dict(records, orient="index").rename_axis("sample")
        if frame.get("boosted_gini") is not None and frame["boosted_gini"].isna().all():
            del frame["boosted_gini"]
        return frame if self.book.has_decisions else frame.filter(["rows", "accuracy"])

    @property
    def rules(self) -> pd.DataFrame:
        """`RuleBook.to_frame` for each sample, with a `check` of each rule against training."""
        frames = []
        for name in self.book.samples or [TRAIN]:
            frame = self.book.to_frame(name)
            frame.insert(0, "sample", name)
            checks = [check_of(self.book, rule, name) for rule in self.book.all_rules]
            frames.append(frame.assign(check=pd.Series(checks, dtype=object)))
        return pd.concat(frames, ignore_index=True)

    @property
    def confusion(self) -> pd.DataFrame:
        """By sample and the rule's outcome, a column for each actual outcome."""
        outcomes = list(self.book.schema.target.outcomes)
        samples = self.current if self.book.schema.target.is_observed else {}
        matrices = [metrics.confusion(self.book, each) for each in samples.values()]
        return pd.DataFrame(
            np.reshape(matrices, (-1, len(outcomes))),
            pd.MultiIndex.from_product([list(samples), outcomes], names=["sample", "predicted"]),
            pd.Index(outcomes, name="actual"),
        )

    @property
    def strategy(self) -> pd.DataFrame:
        """By sample and every possible cut-off: what approving all up to that risk would give."""
        records = []
        for name, sample in self.current.items() if self.book.has_bad_rates else ():
            # Overrides and the default rule keep their decisions at any cut-off.
            fixed = (each for each in self.book.overrides if each.decision == "approve")
            approved = add_up(sample.by_rule[each.id] for each in fixed).mass
            risks, masses = metrics.pool_by_risk(metrics.own_groups(self.book, sample))
            for risk, (goods, bads) in zip(risks, np.cumsum(masses, 0) + approved, strict=True):
                share = (goods + bads) / sample.total.weight
                records.append((name, risk, share, bads / (goods + bads)))
        return pd.DataFrame(
            records, columns=["sample", "risk", "approval_rate", "approved_bad_rate"]
        )

    @property
    def waterfall(self) -> pd.DataFrame:
        """By sample, down the rules in order: what each adds, and the totals so far."""
        return breakdowns.waterfall(self.book, self.current)

    @property
    def calibration(self) -> pd.DataFrame:
        """By sample, up to ten groups of rising risk: their scores, mean risk and bad rate."""
        return breakdowns.calibration(self.book, self.current if self.book.has_decisions else {})

    @property
    def fidelity(self) -> pd.DataFrame:
        """By sample: rank correlation with the guide, agreement of decisions, and its Gini."""
        return fidelity.overall(self.book)

    @property
    def fidelity_by_rule(self) -> pd.DataFrame:
        """By sample and rule: the guide's mean score, and what it would decide."""
        return fidelity.by_rule(self.book)

    @property
    def importance(self) -> pd.Series:
        """Each column's share of the gain, or of the spread of points, largest first."""
        book = self.book
        earned = importances(book.tree, "gain") if book.tree else breakdowns.rule_importances(book)
        shares = pd.Series(earned, dtype=float, name="importance")
        return shares.sort_values(ascending=False, kind="stable")

    @property
    def warnings(self) -> list[str]:
        """What a committee should be told before it relies on the figures."""
        return [note.text for note in self.notes if note.serious]

    @property
    def notes(self) -> list[Note]:
        faults = findings(self.book) if self.book.provenance.edited else []
        messages = list(dict.fromkeys(each.message for each in faults))[:_MOST_FAULTS]
        flawed = [Note(each, warns=False, serious=True) for each in messages]
        return [*flawed, *self._holdout_notes(), *data_notes(self.book)]

    @property
    def measured(self) -> dict[str, Metrics]:
        return {name: metrics.measure(self.book, each) for name, each in self.book.samples.items()}

    @property
    def current(self) -> dict[str, Sample]:
        """The samples in which every rule has been counted."""
        every = self.book.samples.items()
        return {name: each for name, each in every if is_current(self.book, each)}

    @property
    def judged_on(self) -> str | None:
        """The sample that gives the headline figures: the hold-out if there is one."""
        names = (later_sample(self.book), self.book.main_sample, *self.current)
        return next((name for name in names if name in self.current), None)

    def by_decision(self, sample: str) -> dict[Decision, Counts]:
        return metrics.by_decision(self.book, self.book.samples[sample])

    def __str__(self) -> str:
        return self.metrics.to_string(float_format="{:.3f}".format)

    def _repr_html_(self) -> str:
        return self.metrics.to_html(float_format="{:.3f}".format)

    def _holdout_notes(self) -> Iterator[Note]:
        measured = self.measured
        if TRAIN not in measured or TEST not in measured:
            return
        before, after = (self.book.samples[name].total for name in (TRAIN, TEST))
        has_moved = abs(after.bad_rate - before.bad_rate) > _WIDE_GAP * before.bad_rate
        if self.book.has_decisions and has_moved and rates_differ(before, after):
            yield Note(
                f"The bad rate as a whole is {percent(after.bad_rate)} in the hold-out, against "
                f"{percent(before.bad_rate)} in training, so rules may be flagged for that alone. "
                "Recent loans may not have had time to go bad.",
                serious=True,
            )
        gaps = []
        for name, label in metric_names().items():
            train, test = getattr(measured[TRAIN], name), getattr(measured[TEST], name)
            if abs(train - test) > _WIDE_GAP + 1e-9 and name != "boosted_gini":
                gaps.append(
                    f"{label} ({show_metric(name, train)} against {show_metric(name, test)})"
                )
        if gaps:
            yield Note(
                f"Training and hold-out differ by over ten points in {listed(gaps)}. The rules may "
                "fit noise, or the two samples may be unalike.",
                serious=True,
            )


def as_evaluation(source: RuleBook | Evaluation) -> Evaluation:
    if not isinstance(source, RuleBook | Evaluation):
        raise RulekitError(f"Expected a RuleBook or an Evaluation, got {type(source).__name__}.")
    return Evaluation(source) if isinstance(source, RuleBook) else source


def metric_names() -> dict[str, str]:
    return {
        "bad_rate": _("Bad rate"),
        "gini": _("Gini"),
        "boosted_gini": _("Gini of a boosted model"),
        "ks": _("KS"),
        "accuracy": _("Accuracy"),
        "approval_rate": _("Approval rate"),
        "approved_bad_rate": _("Bad rate among approvals"),
    }


def show_metric(name: str, value: float) -> str:
    return decimal(value, 3) if name in ("gini", "boosted_gini", "ks") else percent(value)


def evaluate(
    book: RuleBook,
    *,
    train: pd.DataFrame | None = None,
    test: pd.DataFrame | None = None,
    samples: Mapping[str, pd.DataFrame] | None = None,
    guide: Any = None,
    boosted: bool = False,
) -> Evaluation:
    """Apply a book to tables that have its outcome column, and count what each rule does.

    `test` is the hold-out, and `samples` names any further tables. Counts that the book already
    holds are kept for the samples not given. No decision or risk changes.

    A guided book's fidelity is measured too; after `load`, pass its model again as `guide`.
    `boosted` fits a boosted model on `train`, to show what readability costs.
    """
    given = {name: rows for name, rows in {TRAIN: train, TEST: test}.items() if rows is not None}
    for name, rows in (samples or {}).items():
        if str(name) in given:
            raise RulekitError(f'The sample "{name}" is given twice.')
        given[str(name)] = rows
    follows = _guide_of(book, guide)
    ceiling = follows.scores if follows and follows.record.kind == "boosted" else None
    if boosted and not ceiling:
        ceiling = _boosted(book, train).risks
    counted = {**book.samples}
    for name, rows in given.items():
        counted[name] = _count(book, name, rows, follows, ceiling)
    in_order = sorted(counted, key=lambda name: (name != TRAIN, name != TEST))
    return Evaluation(replace(book, samples={name: counted[name] for name in in_order}))


def _guide_of(book: RuleBook, model: Any) -> Guide | None:
    origin, target = book.provenance, book.schema.target
    if model is not None:
        if not (hasattr(model, "predict_proba") and book.has_decisions):
            raise RulekitError(
                "guide must be a fitted model with predict_proba, for a book with a bad label."
            )
        others = [target.name, book.schema.weight or "", *origin.settings.get("exclude", ())]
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


def _count(
    book: RuleBook,
    name: str,
    table: pd.DataFrame,
    guide: Guide | None,
    ceiling: Callable[[pd.DataFrame], Floats] | None,
) -> Sample:
    outcomes, weights = read_outcomes(book, name, table)
    decided, columns = decide(book, table), named_columns(table)
    sample = count_decided(book, decided, outcomes, weights)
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
    outcomes: Indices = np.zeros(len(table), np.intp)
    if schema.target.is_observed:
        require_columns([schema.target.name], columns, f'with the outcomes of the "{name}" sample')
        outcomes = schema.target.read(columns[schema.target.name])
    known, weights = outcomes >= 0, None
    if not known.any():
        raise RulekitError(
            f'No row of the "{name}" sample has an outcome in "{schema.target.name}".'
        )
    if schema.weight is not None and schema.weight in columns:
        weights = np.zeros(len(table))
        weights[known] = read_weights(columns[schema.weight][known])
    elif schema.weight is not None:
        warn(f'The "{name}" sample has no column "{schema.weight}", so its rows count equally.')
    return outcomes, weights
