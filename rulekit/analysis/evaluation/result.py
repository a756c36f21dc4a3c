"""An `Evaluation` is the result of `evaluate`. It derives its tables from a book's counts."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass, field, replace

import numpy as np
import pandas as pd

from rulekit._utils.language import language_named, use_language
from rulekit._utils.notebook import ShownInNotebook
from rulekit.analysis.evaluation.cautions import collect_notes, model_card_items
from rulekit.analysis.evaluation.checklist import checklist_items
from rulekit.analysis.evaluation.directions import WrongWay, direction_notes
from rulekit.analysis.evaluation.fairness import Fairness
from rulekit.analysis.evaluation.fidelity import fidelity_by_rule_table, fidelity_table
from rulekit.analysis.evaluation.limits import limit_notes
from rulekit.analysis.evaluation.rejects import Rejects
from rulekit.analysis.evaluation.stability import Stability
from rulekit.analysis.metrics import (
    OPTIONAL_METRICS,
    Metrics,
    compute_metrics,
    confusion_matrix,
    counts_by_decision,
    decile_edges,
    risk_distribution,
)
from rulekit.analysis.ranking import Ranking
from rulekit.analysis.tuning import Tuning
from rulekit.book.figures import check_of, figures_of, has_few_bads, later_sample
from rulekit.book.kinds import kind_of, scale_of
from rulekit.book.rebuild import has_edited_nodes
from rulekit.errors import RulekitError
from rulekit.learning.cutoffs import Segments, strategy
from rulekit.learning.notes import Note
from rulekit.model.counts import TRAIN, Counts, Sample, add_up, ratio
from rulekit.model.nodes import importances
from rulekit.model.periods import are_segments
from rulekit.model.schema import Decision
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.reasons import in_words_of


@dataclass(frozen=True)
class Months:
    """The counts in each month or segment of `column`. The keys are (that, the sample's name)."""

    column: str
    samples: Mapping[tuple[str, str], Sample]

    @property
    def are_segments(self) -> bool:
        return are_segments(group for group, _sample in self.samples)


@dataclass(frozen=True, repr=False)
class Evaluation(ShownInNotebook):
    """The figures of `book`, which holds the counts of each sample. Tables are DataFrames.

    The other fields hold what counts cannot give. `months`, `resampled`, `groups` and `declined`
    come from `evaluate`'s `by`, `resamples`, `protected` and `declined`. `rulekit build` adds
    `ranking` and `tuning`. `lending` has each sample's part of `limits`. `wrong_ways` are the
    splits that `notes` flags for their direction. `segments` has each sample's counts in the
    segments that have limits.
    """

    book: RuleBook
    _: KW_ONLY
    ranking: Ranking | None = None
    tuning: Tuning | None = None
    months: Months | None = None
    resampled: Stability | None = None
    groups: Fairness | None = None
    declined: Rejects | None = None
    lending: Mapping[str, pd.DataFrame] | None = field(default=None, compare=False)
    wrong_ways: tuple[WrongWay, ...] = ()
    segments: Mapping[str, Segments] | None = None

    @property
    def metrics(self) -> pd.DataFrame:
        """Each sample's rows, bad rate, Gini and KS with intervals, accuracy and decision rates."""
        records = {name: asdict(metrics) for name, metrics in self.measured.items()}
        frame = pd.DataFrame.from_dict(records, orient="index").rename_axis("sample")
        unused = [name for name in OPTIONAL_METRICS if name in frame and frame[name].isna().all()]
        frame = frame.drop(columns=unused)
        return frame if self.book.has_decisions else frame.filter(["rows", "accuracy"])

    @property
    def rules(self) -> pd.DataFrame:
        """`RuleBook.to_frame` for each sample, with each rule's `check` after training."""
        book, frames = self.book, {}
        for name in book.samples or [TRAIN]:
            checks = [check_of(book, rule, name) for rule in book.all_rules]
            frames[name] = book.to_frame(name).assign(check=pd.Series(checks, dtype=object))
            if book.has_bad_rates:
                frames[name]["few_bads"] = [has_few_bads(book, rule) for rule in book.all_rules]
        return _stacked(frames)

    @property
    def confusion(self) -> pd.DataFrame:
        """Each sample's confusion matrix. Rows are the rules' outcomes, and columns the actual."""
        outcomes = list(self.book.schema.target.outcomes)
        samples = self.current if self.book.schema.target.is_observed else {}
        matrices = [confusion_matrix(self.book, sample) for sample in samples.values()]
        index = pd.MultiIndex.from_product([list(samples), outcomes], names=["sample", "predicted"])
        columns = pd.Index(outcomes, name="actual")
        return pd.DataFrame(np.reshape(matrices, (-1, len(outcomes))), index, columns)

    @property
    def strategy(self) -> pd.DataFrame:
        """What approving everyone up to each possible cut-off would give, in each sample."""
        book, frames = self.book, {}
        for name, sample in self.current.items() if book.has_decisions else ():
            if len(frame := strategy(book, sample, book.payoff)):
                gap = frame["approval_rate"] - compute_metrics(book, sample).approval_rate
                frames[name] = frame.assign(chosen=(gap.abs() < 1e-12) & bool(book.cutoffs))
        return _stacked(frames, "risk", "approval_rate", "approved_bad_rate", "chosen")

    @property
    def curves(self) -> pd.DataFrame:
        """Each sample's cumulative shares of loans, goods and bads, from the highest risk down.

        Bads against goods is the ROC curve, and bads against loans is the gains curve.
        """
        frames = {}
        for name, sample in self.current.items() if self.book.has_bad_rates else ():
            risks, weights, _squares = risk_distribution(self.book, sample)
            sums = pd.DataFrame(weights[::-1], columns=["goods", "bads"])
            sums.insert(0, "loans", sums.sum(axis=1))
            frames[name] = (sums.cumsum() / sums.sum()).assign(risk=risks[::-1])[["risk", *sums]]
        return _stacked(frames, "risk", "loans", "goods", "bads")

    @property
    def by_month(self) -> pd.DataFrame:
        """The `metrics` for each month or segment, as `month`, in each sample. It needs `by`."""
        samples = self.months.samples if self.months else {}
        records = []
        money: dict[str, float] = {}
        for (month, name), sample in samples.items():
            record = {"month": month, "sample": name, "bads": sample.total.rows[-1]}
            approved = counts_by_decision(self.book, sample)["approve"]
            amounts = sample.total.money() | approved.money("approved_")
            money |= amounts
            records.append(record | asdict(compute_metrics(self.book, sample)) | amounts)
        columns = ["month", "sample"]
        if self.book.has_bad_rates:
            columns.append("bads")
        return pd.DataFrame(records, columns=[*columns, *self.metrics.columns, *money])

    @property
    def column_stability(self) -> pd.DataFrame:
        """The `share` of resampled books that use each column. It is empty without `resamples`."""
        return self.resampled.columns if self.resampled else pd.DataFrame()

    @property
    def threshold_stability(self) -> pd.DataFrame:
        """The `share` of resampled books with a cut near each threshold, and where those fall."""
        return self.resampled.thresholds if self.resampled else pd.DataFrame()

    @property
    def fairness(self) -> pd.DataFrame:
        """The approval and error rates of each protected group, over all the rows given."""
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
    def rejects(self) -> pd.DataFrame:
        """Each rule's past loans and past rejects. The table is empty without `declined`."""
        return self.declined.by_rule if self.declined else pd.DataFrame()

    @property
    def limits(self) -> pd.DataFrame:
        """What each approving rule lent and lost, and would have within its term `limit`.

        It is empty unless the book has that term and an `exposure`, and the rows were in memory.
        """
        return _stacked(self.lending) if self.lending else pd.DataFrame()

    @property
    def model_card(self) -> pd.DataFrame:
        """The book's purpose, data, settings, exclusions, version, limits and sign-off, as text."""
        with use_language(self.book.lang):
            return pd.DataFrame(model_card_items(self.book), columns=["item", "value"])

    @property
    def waterfall(self) -> pd.DataFrame:
        """What each rule adds to those before it, and the running totals, in each sample."""
        records = []
        for name, sample in self.current.items():
            total, so_far = sample.total, sample.total.emptied()
            for rule in self.book.deciders[:-1]:  # the last is the default rule
                counts = sample.by_rule[rule.id]
                so_far = add_up([so_far, counts])
                # Rounding turns what is left of no rows into exactly zero.
                remaining = ratio(total.bads - so_far.bads, round(total.weight - so_far.weight, 9))
                own = (name, rule.id, rule.decision, counts.bad_rate, counts.weight / total.weight)
                running = (so_far.weight / total.weight, ratio(so_far.bads, total.bads), remaining)
                records.append((*own, *running))
        columns = ["sample", "rule", "decision", "bad_rate", "coverage"]
        columns += ["cumulative_coverage", "cumulative_capture", "remaining_bad_rate"]
        return pd.DataFrame(records, columns=columns)

    @property
    def calibration(self) -> pd.DataFrame:
        """The scores, mean risk and bad rate of up to ten groups of rising risk, in each sample."""
        return _calibration_table(self.book, self.current if self.book.has_decisions else {})

    @property
    def fidelity(self) -> pd.DataFrame:
        """Each sample's rank correlation and agreement with the guide, and the guide's Gini."""
        return fidelity_table(self.book)

    @property
    def fidelity_by_rule(self) -> pd.DataFrame:
        """The guide's mean score, and what it would decide, for each rule in each sample."""
        return fidelity_by_rule_table(self.book)

    @property
    def importance(self) -> pd.Series:
        """Each column's share of the gain, or of the spread of points, largest first."""
        book = self.book
        if book.tree and not has_edited_nodes(book.tree):
            by_column = importances(book.tree, "gain")
        else:
            by_column = _importances_from_rules(book)
        shares = pd.Series(by_column, dtype=float, name="importance")
        return shares.sort_values(ascending=False, kind="stable")

    @property
    def checklist(self) -> pd.DataFrame:
        """The approvals to look at before signing: the `issue`, `rules`, `text` and any `policy`.

        An issue is "fails", "not proven", "blank" or "extreme", or "not checked" if the training
        loans were not searched for extremes. `policy` is a rule that declines the extreme.
        An approval that "holds" is listed only if its bad rate in training is over the cut-off.
        """
        with use_language(self.book.lang):
            records = [asdict(item) for item in checklist_items(self.book)]
        return pd.DataFrame(records, columns=["issue", "rules", "text", "policy"])

    @property
    def warnings(self) -> list[str]:
        """What a committee should be told before it relies on the figures."""
        return [note.text for note in self.notes if note.serious]

    @property
    def notes(self) -> list[Note]:
        """The warnings, and the lesser notes about the training data."""
        with use_language(self.book.lang):
            notes = collect_notes(self.book, self.measured)
            notes += limit_notes(self.book, self.segments or {})
            notes += direction_notes(self.wrong_ways, self.book.schema)
            return [*notes, *self.declined.notes()] if self.declined else notes

    @property
    def measured(self) -> dict[str, Metrics]:
        """The figures behind `metrics`, as one object for each sample."""
        samples = self.book.samples
        return {name: compute_metrics(self.book, sample) for name, sample in samples.items()}

    @property
    def current(self) -> dict[str, Sample]:
        """The samples in which every rule has been counted. An edit can outdate a sample."""
        return self.book.current_samples

    @property
    def judged_on(self) -> str | None:
        """The sample that gives the headline figures, which is the hold-out if there is one."""
        preferred = (later_sample(self.book), self.book.main_sample, *self.current)
        return next((name for name in preferred if name in self.current), None)

    def by_decision(self, sample: str) -> dict[Decision, Counts]:
        return counts_by_decision(self.book, self.book.samples[sample])

    def __repr__(self) -> str:
        return self.metrics.to_string(float_format="{:.3f}".format)


def with_title(result: Evaluation, title: str | None) -> Evaluation:
    """Store `title` in the book, so that it is saved with it. None keeps the book's own."""
    return result if title is None else replace(result, book=replace(result.book, title=title))


def as_evaluation(source: RuleBook | Evaluation, lang: str | None = None) -> Evaluation:
    """Give a book or an evaluation as an evaluation, translated into `lang` if that is given."""
    if not isinstance(source, RuleBook | Evaluation):
        raise RulekitError(f"Expected a RuleBook or an Evaluation, got {type(source).__name__}.")
    evaluation = Evaluation(source) if isinstance(source, RuleBook) else source
    if lang is None:
        return evaluation
    return replace(evaluation, book=in_words_of(evaluation.book, language_named(lang)))


def _stacked(frames: Mapping[str, pd.DataFrame], *columns_if_none: str) -> pd.DataFrame:
    """Put the samples' tables one under another, with the `sample` as the first column."""
    if not frames:
        return pd.DataFrame(columns=["sample", *columns_if_none])
    return pd.concat(frames, names=["sample"]).reset_index(0).reset_index(drop=True)


def _calibration_table(book: RuleBook, samples: dict[str, Sample]) -> pd.DataFrame:
    """Compare the stated risk with the bad rate, in up to ten groups of rising risk.

    Every sample is cut at the deciles of the first, so that their groups can be compared.
    """
    kind = kind_of(book)
    records, edges = [], None
    for name, sample in samples.items():
        groups = sorted(kind.risk_groups(book, sample), key=lambda pair: pair[0])
        if not (by_risk := [(risk, counts) for risk, counts in groups if counts.weight]):
            continue
        risks, weights = np.array([(risk, counts.weight) for risk, counts in by_risk]).T
        if edges is None:
            edges = decile_edges(risks, weights)
        group_of_risk = np.searchsorted(edges, risks)
        for group in np.unique(group_of_risk).tolist():
            members = np.flatnonzero(group_of_risk == group)
            counts = add_up(by_risk[index][1] for index in members)
            record: dict[str, object] = {"sample": name, "group": group + 1}
            if kind.has_score:  # the highest risk has the lowest score
                record["from_score"] = round(scale_of(book).score_at(risks[members[-1]]))
                record["to_score"] = round(scale_of(book).score_at(risks[members[0]]))
            record |= {
                "rows": counts.n_rows,
                "share": counts.weight / sample.total.weight,
                "risk": np.average(risks[members], weights=weights[members]),
                "bad_rate": counts.bad_rate,
            }
            record["bad_rate_low"], record["bad_rate_high"] = counts.interval
            records.append(record)
    return pd.DataFrame(records)


def _importances_from_rules(book: RuleBook) -> dict[str, float]:
    """Give each column's share of the importance in a book that has no tree, or an edited one.

    Each rule's importance is divided equally among the columns that it tests.
    """
    by_column: dict[str, float] = defaultdict(float)
    for rule in book.rules if book.has_decisions else ():
        if math.isnan(importance := _rule_importance(book, rule)):
            return {}  # an edited rule has no counts yet, and shares without it would mislead
        for condition in rule.conditions if importance > 0 else ():
            by_column[condition.column] += importance / len(rule.conditions)
    total = sum(by_column.values())
    return {name: importance / total for name, importance in by_column.items()}


def _rule_importance(book: RuleBook, rule: Rule) -> float:
    """Give the standard deviation of the points that a rule adds, or else its information gain.

    The gain is the rule's coverage times the KL divergence of its risk from the portfolio's.
    """
    coverage = figures_of(book, rule).coverage
    if rule.points is not None:
        return abs(rule.points) * math.sqrt(max(coverage * (1 - coverage), 0))
    risk, portfolio_risk = rule.risk or 0.0, book.default.risk or 0.5
    pairs = ((risk, portfolio_risk), (1 - risk, 1 - portfolio_risk))
    return coverage * sum(p * math.log2(p / q) for p, q in pairs if p and q)
