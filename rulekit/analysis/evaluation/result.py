"""A book counted on tables with known outcomes, and the figures that follow."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rulekit._utils.language import language_named, use_language
from rulekit.analysis.evaluation import breakdowns, fidelity
from rulekit.analysis.evaluation.cautions import notes_of
from rulekit.analysis.evaluation.model_card import card_items
from rulekit.analysis.measures import metrics
from rulekit.analysis.measures.metrics import Metrics
from rulekit.counts import TRAIN, Counts, Sample
from rulekit.errors import RulekitError
from rulekit.learning.cutoffs import strategy
from rulekit.learning.notes import Note
from rulekit.model.book import is_current
from rulekit.model.figures import check_of, has_few_bads, later_sample
from rulekit.nodes import importances
from rulekit.rules import RuleBook
from rulekit.schema import Decision
from rulekit.text.reasons import in_words_of

if TYPE_CHECKING:
    from rulekit.analysis.evaluation.fairness import Fairness
    from rulekit.analysis.evaluation.stability import Stability
    from rulekit.analysis.selection.ranking import Ranking
    from rulekit.analysis.selection.tuning import Tuning


@dataclass(frozen=True)
class Months:
    """Each sample's counts in each month of a date column."""

    column: str
    samples: Mapping[tuple[str, str], Sample]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The figures of `book`, which holds the counts of each sample. Tables are DataFrames."""

    book: RuleBook
    ranking: "Ranking | None" = field(default=None, kw_only=True)
    tuning: "Tuning | None" = field(default=None, kw_only=True)
    months: "Months | None" = field(default=None, kw_only=True)
    resampled: "Stability | None" = field(default=None, kw_only=True)
    groups: "Fairness | None" = field(default=None, kw_only=True)

    @property
    def metrics(self) -> pd.DataFrame:
        """By sample: rows, bad rate, Gini and KS with intervals, accuracy, and the decisions."""
        records = {name: asdict(each) for name, each in self.measured.items()}
        frame = pd.DataFrame.from_dict(records, orient="index").rename_axis("sample")
        frame = frame.drop(
            columns=[n for n in ("boosted_gini", "profit") if n in frame and frame[n].isna().all()]
        )
        return frame if self.book.has_decisions else frame.filter(["rows", "accuracy"])

    @property
    def rules(self) -> pd.DataFrame:
        """`RuleBook.to_frame` for each sample, with a `check` of each rule against training."""
        frames = []
        for name in self.book.samples or [TRAIN]:
            frame = self.book.to_frame(name)
            frame.insert(0, "sample", name)
            checks = [check_of(self.book, rule, name) for rule in self.book.all_rules]
            frame["check"] = pd.Series(checks, dtype=object)
            if self.book.has_bad_rates:
                frame["few_bads"] = [has_few_bads(self.book, rule) for rule in self.book.all_rules]
            frames.append(frame)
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
        book, frames = self.book, []
        for name, sample in self.current.items() if book.has_decisions else ():
            frame = strategy(book, sample, book.cutoffs.policy if book.cutoffs else None)
            if len(frame):
                frame.insert(0, "sample", name)
                gap = frame["approval_rate"] - metrics.measure(book, sample).approval_rate
                frames.append(frame.assign(chosen=(gap.abs() < 1e-12) & bool(book.cutoffs)))
        columns = ["sample", "risk", "approval_rate", "approved_bad_rate", "chosen"]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=columns)

    @property
    def curves(self) -> pd.DataFrame:
        """By sample, from the riskiest down: the shares of loans, goods and bads so far.

        Bads against goods is the ROC curve, and bads against loans is the gains curve.
        """
        return breakdowns.curves(self.book, self.current if self.book.has_bad_rates else {})

    @property
    def by_month(self) -> pd.DataFrame:
        """`metrics` for each month of each sample. Empty without `by`."""
        every = self.months.samples.items() if self.months else ()
        records = [
            {
                "month": month,
                "sample": name,
                "bads": each.total.rows[-1],
                **asdict(metrics.measure(self.book, each)),
            }
            for (month, name), each in every
        ]
        columns = ["month", "sample", *["bads"] * self.book.has_bad_rates, *self.metrics.columns]
        return pd.DataFrame(records, columns=columns)

    @property
    def column_stability(self) -> pd.DataFrame:
        """The `share` of resampled books that use each column. Empty without `resamples`."""
        return self.resampled.columns if self.resampled else pd.DataFrame()

    @property
    def threshold_stability(self) -> pd.DataFrame:
        """The `share` of resampled books with a cut near each threshold, and where those fall."""
        return self.resampled.thresholds if self.resampled else pd.DataFrame()

    @property
    def fairness(self) -> pd.DataFrame:
        """By protected column and group, over all the rows given: approval and error rates."""
        return self.groups.groups if self.groups else pd.DataFrame(columns=["column", "flagged"])

    @property
    def fairness_by_rule(self) -> pd.DataFrame:
        """What each rule adds to a group's `gap` from the best-treated, in approvals or points."""
        return self.groups.by_rule if self.groups else pd.DataFrame()

    @property
    def proxies(self) -> pd.DataFrame:
        """How strongly each column stands in for a protected one, from 0 to 1."""
        return self.groups.proxies if self.groups else pd.DataFrame()

    @property
    def model_card(self) -> pd.DataFrame:
        """Purpose, data, settings, exclusions, version, limits and sign-off, in words."""
        with use_language(self.book.lang):
            return pd.DataFrame(card_items(self.book), columns=["item", "value"])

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
        with use_language(self.book.lang):
            return notes_of(self)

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

    def __repr__(self) -> str:
        return self.metrics.to_string(float_format="{:.3f}".format)

    def _repr_html_(self) -> str:
        return self.metrics.to_html(float_format="{:.3f}".format)


def as_evaluation(source: RuleBook | Evaluation, lang: str | None = None) -> Evaluation:
    if not isinstance(source, RuleBook | Evaluation):
        raise RulekitError(f"Expected a RuleBook or an Evaluation, got {type(source).__name__}.")
    result = Evaluation(source) if isinstance(source, RuleBook) else source
    if lang is None:
        return result
    return replace(result, book=in_words_of(result.book, language_named(lang)))
