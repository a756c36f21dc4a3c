"""`evaluate` applies a book to tables with known outcomes, and counts what each rule does."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from rulekit._utils.progress import step
from rulekit._utils.values import as_pandas, named_columns, require_columns, spell
from rulekit.analysis.decided import DecidedTable, KnownLoans, has_limits, lending_by_rule
from rulekit.analysis.evaluation.checklist import find_extremes
from rulekit.analysis.evaluation.directions import find_wrong_ways
from rulekit.analysis.evaluation.fairness import assess_fairness, low_ratios
from rulekit.analysis.evaluation.fidelity import measure_fidelity, round_for_storage
from rulekit.analysis.evaluation.rejects import assess_rejects
from rulekit.analysis.evaluation.result import Evaluation, Months
from rulekit.analysis.evaluation.stability import Scorer, measure_stability
from rulekit.analysis.holdout import refuse_overlap
from rulekit.analysis.metrics import gini_of_scores
from rulekit.book.figures import has_chosen_guide
from rulekit.database.counting import remote_samples
from rulekit.database.tables import Remote, as_remote
from rulekit.errors import RulekitError, warn
from rulekit.learning.boosting import Booster
from rulekit.learning.cutoffs import count_segments, limits_of
from rulekit.learning.guides import ColumnScores, Guide, ModelScores
from rulekit.model.ages import Ages
from rulekit.model.counts import RECOUNT, TEST, TRAIN, Sample
from rulekit.model.periods import united_groups
from rulekit.model.provenance import GuideRecord
from rulekit.model.tally import ALL
from rulekit.scoring.counting import sample_of
from rulekit.scoring.outcomes import check_outcome_columns, no_outcomes_error
from rulekit.scoring.rule_book import RuleBook, require_book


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
    declined: pd.DataFrame | None = None,
) -> Evaluation:
    """Apply a book to tables that have its outcome column, and count what each rule does.

    `test` is the hold-out, which is refused if many of its rows are in `train`. `samples` names any
    further tables. Counts that the book already holds are kept for the samples not given. No
    decision or risk changes. Each table is a pandas or Spark DataFrame or a `DatabaseTable`. The
    last two are counted where they are, which rules out `guide`, `boosted`, `protected` and
    `resamples`.

    Fidelity to a guide that you chose is measured too; after `load`, pass its model as `guide`.
    `boosted` fits a boosted model on `train`, to show what readability costs. `by` names a
    column of dates or segments, for figures by each month or segment. `protected` names columns
    to report fairness on, besides those given to `learn`.
    `resamples` learns the book that many times again, from `train`.
    `declined` has past rejects, for the approval rate among all applicants.
    """
    require_book(book)
    named = {name: table for name, table in ((TRAIN, train), (TEST, test)) if table is not None}
    for name, table in (samples or {}).items():
        if str(name) in named:
            raise RulekitError(f'The sample "{name}" is given twice. Give each its own name.')
        named[str(name)] = table
    ages = Ages.of(book.provenance.settings)
    tables = {name: ages.as_learned(as_pandas(table)) for name, table in named.items()}
    if train is not None and test is not None:
        refuse_overlap(book, tables[TRAIN], tables[TEST])
    protected = [protected] if isinstance(protected, str) else list(protected)
    return evaluate_tables(book, tables, guide, boosted, by, protected, resamples, declined)


def evaluate_tables(
    book: RuleBook,
    tables: Mapping[str, Any],
    guide: Any = None,
    boosted: bool = False,
    by: str | None = None,
    protected: Sequence[str] = (),
    resamples: int | None = None,
    declined: pd.DataFrame | None = None,
) -> Evaluation:
    """Do as `evaluate` does, for samples that are known to be mature and not to overlap."""
    train = tables.get(TRAIN)
    remotes = {name: remote for name, table in tables.items() if (remote := as_remote(table))}
    if remotes and (guide is not None or boosted or protected or resamples is not None):
        raise RulekitError(
            "`guide=`, `boosted=`, `protected=` and `resamples=` need the rows themselves. Pass a "
            "pandas DataFrame, such as one from draw_sample."
        )
    book_guide = _find_guide(book, guide)
    guide_scorer = book_guide.scores if book_guide else None
    benchmark = guide_scorer if book_guide and book_guide.record.kind == "boosted" else None
    if guide is None and not has_chosen_guide(book):
        book_guide, benchmark = None, benchmark if boosted else None
    if boosted and not benchmark:
        benchmark = _fit_booster(book, train).risks
    if protected and not (tables and book.has_decisions):
        raise RulekitError(
            "`protected=` needs a book with a bad label, and loans as `train=` or `test=`."
        )

    counted = dict(book.samples)
    monthly: dict[tuple[str, str], Sample] = {}
    in_memory, lending, segments = {}, {}, {}
    for name, table in tables.items():
        if name in remotes:
            by_month = _count_remote_table(book, name, remotes[name], by)
            counted[name] = by_month.pop(ALL)
        else:
            require_columns(protected, named_columns(table), "for `protected=`")
            in_memory[name] = loans = DecidedTable.of_sample(book, name, table)
            counted[name] = _count_and_compare(loans, book_guide, benchmark)
            if name in (TRAIN, RECOUNT) and book.has_bad_rates:
                counted[name] = replace(counted[name], extremes=find_extremes(loans))
            if has_limits(book) and book.has_bad_rates and counted[name].total.amounts:
                known = loans.ledger.outcomes >= 0
                decider = loans.decisions.decider[known]
                lending[name] = lending_by_rule(book, decider, loans.ledger.take(known))
            present = {None, *book.schema.series_of(table.iloc[:0])}
            if limits := [limit for limit in limits_of(book) if limit.column in present]:
                segments[name] = count_segments(book, limits, table)
            tallies = loans.tallies(by) if by else {}
            by_month = {month: sample_of(book, tally) for month, tally in tallies.items()}
        monthly |= {(month, name): each for month, each in by_month.items() if each.total.weight}

    groups = assess_fairness(book, list(in_memory.values()), protected)
    flagged = low_ratios(book, groups)
    counted = {name: replace(each, low_ratios=flagged) for name, each in counted.items()}
    first = {name: counted[name] for name in (TRAIN, TEST) if name in counted}
    counted_book, stability = replace(book, samples=first | counted), None
    if resamples is not None:
        stability = measure_stability(book, train, resamples, guide_scorer)
    wrong_ways = []
    if TRAIN in in_memory and book.has_bad_rates:
        wrong_ways = find_wrong_ways(in_memory[TRAIN], in_memory.get(TEST))
    return Evaluation(
        counted_book,
        months=Months(by, _sort_by_group(monthly, by)) if by else None,
        resampled=stability,
        groups=groups,
        declined=None if declined is None else assess_rejects(counted_book, as_pandas(declined)),
        lending=lending or None,
        segments=segments or None,
        wrong_ways=tuple(wrong_ways),
    )


def _sort_by_group(counts: dict[tuple[str, str], Sample], by: str) -> dict[tuple[str, str], Sample]:
    """Sort by month or segment alone, so that the samples keep their order within each."""
    names = united_groups((group for group, _sample in counts), by)
    order = list(names)
    keys = sorted(counts, key=lambda key: order.index(key[0]))
    return {(names[group], sample): counts[group, sample] for group, sample in keys}


def _count_remote_table(
    book: RuleBook, name: str, remote: Remote, by: str | None
) -> dict[str, Sample]:
    """Give one sample of all the table's rows, and one for each month."""
    check_outcome_columns(book, name, remote.columns)
    if book.provenance.settings.get("protected"):
        warn(f'The "{name}" sample is not in memory, so it has no part in the fairness figures.')
    by_period = remote_samples(book, remote, by)
    if not by_period[ALL].total.n_rows:
        raise no_outcomes_error(book, name)
    return by_period


def _find_guide(book: RuleBook, model: Any) -> Guide | None:
    """Give the guide to compare the book with: the caller's `model`, or else the book's own."""
    record, live_guide = book.provenance.guide, book.provenance.live_guide
    if model is None:
        if record and record.kind == "column":
            return Guide(record, ColumnScores(record.name))
        return live_guide if isinstance(live_guide, Guide) else None
    if not (hasattr(model, "predict_proba") and book.has_decisions):
        raise RulekitError(
            "`guide=` must be a fitted model with predict_proba, for a book with a bad label."
        )
    settings, target = book.provenance.settings, book.schema.target
    not_inputs = [target.name, book.schema.weight or "", book.schema.loss_column or ""]
    not_inputs.append(settings.get("today", ""))
    not_inputs += [*settings.get("exclude", ()), *settings.get("protected", ())]
    if record is None or record.kind != "model":
        record = GuideRecord("model")
    bad_labels = tuple(spell(label) for label in (target.bad, *target.also_bad))
    return Guide(record, ModelScores(model, bad_labels, not_inputs))


def _fit_booster(book: RuleBook, train: pd.DataFrame | None) -> Booster:
    if train is None or not book.has_bad_rates:
        raise RulekitError(
            "`boosted=` needs the training loans as `train=`, and outcomes with a bad label."
        )
    step("Fitting the boosted model")
    loans = KnownLoans.of(book, TRAIN, train)
    inputs = [column.name for column in book.schema.columns]
    require_columns(inputs, book.schema.series_of(train), "in train")
    return loans.booster(book, book.schema, loans.table)


def _count_and_compare(
    loans: DecidedTable, guide: Guide | None, benchmark: Scorer | None
) -> Sample:
    """Count a table, and add the fidelity to the guide and the Gini of the boosted `benchmark`.

    Each of the two is left out if the table lacks the columns that its model reads.
    """
    book, ledger = loans.book, loans.ledger
    sample, columns = sample_of(book, loans.tallies()[ALL]), book.schema.series_of(loans.table)
    has_inputs = all(column.name in columns for column in book.schema.columns)
    risks = None
    if guide and guide.scores:
        can_score = guide.record.name in columns if guide.record.kind == "column" else has_inputs
        if can_score:
            scores = guide.scores(loans.table)
            sample = replace(sample, fidelity=measure_fidelity(loans, scores, guide.record.high))
            if benchmark is guide.scores:  # then the table is scored only once
                risks = scores
    if benchmark and has_inputs:
        if risks is None:
            risks = benchmark(loans.table)
        gini = gini_of_scores(risks, ledger.outcomes, ledger.weights)
        sample = replace(sample, boosted_gini=round_for_storage(gini))
    return sample
