"""Takes a table in an engine through the stages of learning, and grows its tree on every row."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sqlglot import exp

from rulekit._utils.progress import step
from rulekit._utils.values import Floats, Labels, fold
from rulekit._utils.weights import DRAWN_WEIGHT
from rulekit.database.counting import GroupedLoans, remote_samples
from rulekit.database.sampling import add_hash_functions, draw_sample
from rulekit.database.tables import Remote
from rulekit.errors import RulekitError, warn
from rulekit.induction.features import BLANK, Feature, find_bin_edges
from rulekit.induction.growth import CountedGrower, Histograms, Region
from rulekit.induction.pruning import Pruner
from rulekit.induction.rows import TrainingSet
from rulekit.learning.coding import (
    code_cells,
    with_blanks_settled,
    with_class_weights,
    with_soft_labels,
)
from rulekit.learning.cutoffs import with_cutoffs_chosen_again
from rulekit.learning.flatten import counted_tree_book
from rulekit.learning.guides import labels_to_follow, may_need_guide, resolve_guide
from rulekit.learning.in_engine.histogram_queries import (
    BinnedNumber,
    CodedRows,
    Coding,
    count_regions,
    double,
    level_codes,
    looked_up,
)
from rulekit.learning.in_engine.row_queries import RowQuery, derived_value, steady
from rulekit.learning.in_engine.survey import Survey, blank_like, survey_table
from rulekit.learning.preparing import Prepared, prepare
from rulekit.learning.settings import Settings
from rulekit.learning.stages import (
    code_prepared,
    finished,
    learn_prepared,
    require_usable_first_split,
    with_overrides,
    with_provenance,
)
from rulekit.learning.trends import mean_weights, trends_of, with_directions
from rulekit.learning.written_rules import columns_to_read, with_policy_risks
from rulekit.model.counts import TRAIN
from rulekit.model.limits import needs_today, segment_columns
from rulekit.model.predicates import true_tests
from rulekit.model.profiles import Profile, profile_columns
from rulekit.model.provenance import Provenance, Trend
from rulekit.model.schema import Column, Schema
from rulekit.model.tally import ALL, with_known_outcome
from rulekit.rules import RuleCounts, Side
from rulekit.scoring.plan import Input
from rulekit.scoring.rule_book import RuleBook
from rulekit.scoring.sql.inputs import passes_all, read_columns, read_level, read_number
from rulekit.scoring.sql.stages import case
from rulekit.tree import CodedTable, chance_gain, grow, prune, to_nodes

_SAMPLE_ROWS = 200_000
_GUIDE_BINS = 256


def learn_in_engine(table: Any, remote: Remote, given: Settings) -> RuleBook:
    """`remote` is the interface to `table`, which is as the user gave it."""
    if given.today or needs_today(given) or segment_columns(given):
        raise RulekitError(
            '`today=`, and limits by segment or of "same", need the loans in memory. Give each '
            "limit as one number, or learn from a table that draw_sample fetches."
        )
    if given.mature:
        raise RulekitError("`mature=` needs the loans in memory. Leave young ones out with a view.")
    if needs_rows := _what_needs_rows(given):
        return _learn_from_sample(table, remote, given, needs_rows)
    add_hash_functions(table, remote)
    step("Describing the columns where they are")
    survey = survey_table(remote, given)
    stand_in, settings = survey.stand_in, survey.stand_in.settings
    if not stand_in.schema.columns:
        raise RulekitError("The table has no column to learn from.")
    if may_need_guide(settings, survey.n_loans):
        # The guide needs the rows themselves, and these are few enough to fetch.
        book = _learn_from_sample(table, remote, given)
        _warn_of_spellings(book)
        return book
    require_usable_first_split(stand_in)
    passing = _passing_stand_in(survey)
    guide = chances = labels = None
    if settings.is_guided:
        guide_rows = _guide_rows(survey)
        guide, chances = resolve_guide(guide_rows)
        labels = labels_to_follow(chances, guide_rows)

    book, trends = _EngineTree(survey, chances, labels).book()
    passing = replace(passing, trends=trends)
    _warn_of_spellings(book)
    if stand_in.policy:
        book = with_overrides(book, stand_in.policy)
    if stand_in.policy or settings.exposure:
        book = _counted(book, remote)
    counts = book.samples
    book = with_provenance(
        _with_profiles(book, survey), stand_in, passing, code_prepared(passing), guide
    )
    return finished(replace(book, samples=counts), settings, pd.DataFrame(columns=remote.columns))


def _what_needs_rows(settings: Settings) -> str | None:
    """Name any setting for which counts by node, column and bin are too little."""
    needs_rows = {
        f'`kind="{settings.kind}"`': settings.kind != "tree",
        "a guide that is not a column": settings.is_guided and not settings.guide_column,
        "`max_bins=None`": settings.max_bins is None,
        '`missing="fractional"`': settings.missing == "fractional",
        f'`pruning="{settings.pruning}"`': settings.pruning in ("error", "holdout"),
        '`blanks="refer"`': "refer" in settings.blanks.values(),
        "a matrix": bool(settings.matrix_axes),
        "`top=`": settings.top is not None,
        "`shaping=`": bool(settings.shaping),
    }
    return next((name for name, is_set in needs_rows.items() if is_set), None)


def _learn_from_sample(table: Any, remote: Remote, settings: Settings, cause: str = "") -> RuleBook:
    """Learn from a seeded sample, and then count the rules, and set any cut-offs, on every row.

    A short table is drawn whole. The user is told of the sample if a setting is its `cause`.
    """
    if settings.target is None:
        raise RulekitError(f"For {cause}, rows are drawn by their outcome. Set `target=`.")
    if np.ndim(settings.guide):
        raise RulekitError("An engine's rows have no order. Put the guide's scores in a column.")
    step("Drawing a sample")
    read = columns_to_read(remote.columns, settings, learns=True)
    needed = {*read, *settings.not_inputs, settings.exposure, settings.group_column}
    withheld = {name: blank_like(name, remote) for name in remote.columns if name not in needed}
    sample = draw_sample(
        table,
        settings.target,
        rows=_SAMPLE_ROWS,
        seed=settings.seed,
        weight=settings.weight,
        exclude=withheld,
    )
    sample = sample.assign(**withheld)[
        [*remote.columns, *sample.columns.difference(remote.columns)]
    ]
    weight = settings.weight
    if weight is None and (sample[DRAWN_WEIGHT] == 1).all():
        sample = sample.drop(columns=DRAWN_WEIGHT)
    elif weight is None:
        weight = DRAWN_WEIGHT
    if cause:
        warn(
            f"For {cause}, the rows themselves are needed. So {len(sample):,} were drawn, with the "
            f"seed {settings.seed}, to learn from. The rules were then counted on every row."
        )
    book = learn_prepared(prepare(sample, replace(settings, weight=weight)))
    recorded = dict(book.provenance.settings)
    if settings.weight is None:
        recorded.pop("weight", None)
    book = replace(
        book,
        schema=replace(book.schema, weight=settings.weight),
        provenance=replace(book.provenance, settings=recorded),
    )
    book = _counted(book, remote)
    return with_cutoffs_chosen_again(book)


def _warn_of_spellings(book: RuleBook) -> None:
    """Reading a file merges levels that differ only in case or spaces, but an engine does not."""
    for name in book.tested_columns:
        level_by_folded: dict[str, str] = {}
        for level in book.schema[name].levels:
            if (other := level_by_folded.setdefault(fold(level), level)) != level:
                warn(
                    f'"{name}" has both "{other}" and "{level}", which the rules may treat '
                    "differently. If they mean the same, spell them alike in a view or in the data."
                )
                break


def _counted(book: RuleBook, remote: Remote) -> RuleBook:
    train = remote_samples(book, remote, by=None)[ALL]
    return with_policy_risks(replace(book, samples={TRAIN: train}))


def _passing_stand_in(survey: Survey) -> Prepared:
    """Give the made-up rows that pass the policy, with a leaf size that suits their number."""
    stand_in = survey.stand_in
    passes = next(iter(survey.sampled.values())).passes
    leaf_share = stand_in.settings.leaf_floor(survey.total_weight) / survey.total_weight
    leaf_rows = max(leaf_share * len(passes), 1)
    settings = replace(stand_in.settings, min_samples_leaf=leaf_rows)
    return replace(stand_in.only(passes), settings=settings)


def _guide_rows(survey: Survey) -> Prepared:
    """Give the guide's scores, with the outcomes and weights on which they are calibrated."""
    stand_in = survey.stand_in
    scores = survey.guide_scores
    return replace(
        stand_in,
        source=scores.cells.to_frame(),
        kept=np.ones(len(scores.cells), bool),
        outcomes=scores.outcomes,
        weights=scores.weights if stand_in.schema.weight else None,
    )


def _with_profiles(book: RuleBook, survey: Survey) -> RuleBook:
    """Each column has weights of its own in the survey, so they are profiled one by one."""
    profiles: dict[str, Profile] = {}
    for name in book.tested_columns:
        marginal = survey.sampled[name]
        weights = marginal.weights if book.schema.weight else None
        profiles |= profile_columns(book.schema, [name], {name: marginal.cells}, weights)
    return replace(book, profiles=profiles)


class _EngineTree:
    """`chances` are a guide column's, one for each of the sample's rows that pass the policy.

    The risks lean on them, and the splits follow their soft `labels`.
    """

    def __init__(self, survey: Survey, chances: Floats | None, labels: Floats | None) -> None:
        self._survey, self._chances, self._labels = survey, chances, labels
        self._remote = survey.written.remote
        self._schema, self._settings = survey.stand_in.schema, survey.stand_in.settings

    def book(self) -> tuple[RuleBook, dict[str, Trend]]:
        """Give the book of the rows that pass the policy, counted on those, and their trends."""
        settings, schema, write = self._settings, self._schema, self._remote.dialect.write
        query = self._survey.written.start_query()
        features, codings = zip(*(self._code(query, each) for each in schema.columns), strict=True)
        rows = CodedRows(
            self._remote,
            query.stages,
            list(codings),
            counts=f"{write(query.outcome)} IS NOT NULL AND {write(query.passes)} = 1",
            outcome=write(query.outcome),
            weight=write(query.weight) if schema.weight else None,
            chance=None if self._labels is None else self._chance(query, self._labels),
        )

        def count(regions: Sequence[Region]) -> list[Histograms]:
            counted = count_regions(rows, len(schema.target.outcomes), regions)
            return [[each / self._survey.row_weight for each in node] for node in counted]

        [histograms] = count([()])
        coded = self._coded_table(features, histograms)
        coded, trends = with_directions(coded, self._trends(coded, histograms), schema, settings)
        grower = CountedGrower(coded.data, settings, histograms)
        first_split = coded.feature_named(settings.first_split)
        least_gain = chance_gain(coded.data, settings)
        while True:
            root = grow(grower, grower.top, settings.max_leaf_nodes, first_split, least_gain)
            if not grower.wants:
                break
            grower.count_wants(count)
        prune(root, Pruner(coded.data, settings), grower.top.rows)
        tree = to_nodes(root, coded.columns, settings.first_split)
        schema = replace(schema, columns=coded.columns)
        count_rules, is_credit = partial(self._count_rules, schema), settings.preset == "credit"
        return counted_tree_book(tree, schema, count_rules, Provenance(), is_credit), trends

    def _trends(self, coded: CodedTable, root: Histograms) -> dict[str, Trend]:
        if self._schema.target.bad is None or not self._schema.target.is_observed:
            return {}
        sample = self._survey.sampled[coded.columns[0].name].passing()
        weights = sample.weights / self._survey.row_weight
        loan_weights = mean_weights(sample.outcomes, weights, self._schema.weights_are_counts)
        return trends_of(coded, root, loan_weights, self._settings)

    def _coded_table(self, features: Sequence[Feature], root: Histograms) -> CodedTable:
        """Describe the features for the search. The root's histograms say which know blanks."""
        settings, labels = self._settings, self._schema.target.outcomes
        survey, class_totals = self._survey, root[0].sum(axis=1)
        loans_per_weight = survey.loans_per_weight
        placed = []
        for column, feature, counts in zip(self._schema.columns, features, root, strict=True):
            blanks, totals = counts[:, BLANK], class_totals
            # A refused level has the code of a blank too, and a guide's counts are not outcomes.
            if column.kind == "category" or self._labels is not None:
                marginal = survey.marginals[column.name].passing()
                weights = marginal.weights / survey.row_weight
                is_blank = column.read(marginal.cells).blank
                blanks, totals = (
                    np.bincount(marginal.outcomes, each, len(labels)).astype(float)
                    for each in (weights * is_blank, weights)
                )
            placed.append(
                with_blanks_settled(column, feature, blanks, totals, loans_per_weight, settings)
            )
        data = TrainingSet(
            [each for _column, each in placed],
            np.zeros(0, np.intp),
            len(labels),
            loans_per_weight=loans_per_weight,
        )
        coded = CodedTable(tuple(column for column, _feature in placed), data)
        coded = with_class_weights(coded, settings.class_weight, labels, class_totals)
        if self._labels is not None:
            coded = with_soft_labels(
                coded, self._labels, settings, self._survey.guide_scores.weights
            )
        return coded

    def _code(self, query: RowQuery, column: Column) -> tuple[Feature, Coding]:
        """Find a column's bins from its marginal, as in memory, and write them in SQL."""
        stages, dialect, name = query.stages, self._remote.dialect, column.name
        marginal = self._survey.marginals[name].passing()
        cells = column.read(marginal.cells)
        feature = code_cells(column, cells, marginal.weights, self._settings)
        if isinstance(cells, Labels):
            # These are the cells as the engine holds them, before any is respelt or screened.
            stored = Column(name, "category").read(marginal.cells)
            assert isinstance(stored, Labels)
            pairs = zip(stored.codes.tolist(), feature.codes.tolist(), strict=True)
            code_of = {stored.spellings[index]: code for index, code in pairs if index >= 0}
            level = read_level(stages, name, stored.spellings).value
            other = feature.n_codes - 1 if column.has_other else BLANK
            return feature, level_codes(stages, level, code_of, other, feature.n_codes)
        assert feature.values is not None
        if column.formula:
            value = derived_value(query, name)
        else:
            value = read_number(stages, name, column.words).value
        special = [double(dialect, code) for code in column.special]
        edges = [double(dialect, edge) for edge in feature.values]
        return feature, BinnedNumber(dialect.write(value), special, edges)

    def _chance(self, query: RowQuery, chances: Floats) -> str:
        """Write a row's chance of going bad: the mean of those with about the same score."""
        dialect, scores = self._remote.dialect, self._survey.guide_scores.cells.to_numpy(float)
        edges = find_bin_edges(scores, None, _GUIDE_BINS)
        bins = np.searchsorted(edges, scores)
        means = np.bincount(bins, chances) / np.bincount(bins)
        score = dialect.write(read_number(query.stages, self._settings.guide).value)
        written_edges = [double(dialect, edge) for edge in edges]
        return looked_up(score, written_edges, [double(dialect, mean) for mean in means])

    def _count_rules(self, schema: Schema, rules: list[Side]) -> RuleCounts:
        """Count the rules by applying them. Whoever none of them takes is counted last."""
        query = self._survey.written.start_query()
        stages, dialect = query.stages, self._remote.dialect
        tested = dict.fromkeys(condition.column for rule in rules for condition in rule)
        needed = [schema[name] for name in (*schema.supplied_columns(tested), *tested)]
        cells = read_columns(
            stages, schema, {each.name: Input(each, each.levels) for each in needed}
        )
        matches = [passes_all(stages, true_tests(rule, schema), cells) for rule in rules]
        positions = map(dialect.literal, range(len(rules)))
        rule = case(zip(matches, positions, strict=True), dialect.literal(len(rules)))
        sums = {}
        if self._chances is not None:
            chance = self._chance(query, self._chances)
            sums["expected"] = exp.Var(this=f"{dialect.write(query.weight)} * {chance}")
        no_money = replace(schema, exposure=None, loss_column=None, loss_rate=None)
        keys = {"rule": rule, "passes": query.passes}
        loans = GroupedLoans(self._remote, no_money, stages, "known", keys=keys, sums=sums)

        totals = {name: steady(each) for name, each in loans.ledger.sums.items()}
        ledger, n_groups = replace(loans.ledger, sums=totals), len(rules) + 1
        no_outcome = totals["weights" if schema.weights_are_counts else "rows"][ledger.outcomes < 0]
        is_counted = (ledger.outcomes >= 0) & (loans.frame["passes"].to_numpy() == 1)
        groups = loans.frame[is_counted]
        rule_of_group = groups["rule"].to_numpy(np.intp)
        counts = ledger.take(is_counted).count_each(rule_of_group, n_groups)
        expected = None
        if sums:
            by_group = steady(groups["expected"].to_numpy(float))
            expected = np.bincount(rule_of_group, by_group, n_groups).astype(float)
        return RuleCounts(list(map(with_known_outcome, counts)), round(no_outcome.sum()), expected)
