"""Takes a table in an engine through the stages of learning, and grows its tree on every row."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.progress import step
from rulekit._utils.values import Floats, Labels, as_labels, as_numbers, fold
from rulekit._utils.weights import DRAWN_WEIGHT
from rulekit.database.counting import GroupedLoans, remote_samples
from rulekit.database.sampling import add_hash_functions, draw_sample
from rulekit.database.tables import Remote
from rulekit.errors import RulekitError, warn
from rulekit.induction.features import BLANK, Feature, find_bin_edges
from rulekit.induction.growth import CountedGrower, Histograms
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
from rulekit.learning.in_engine.coded_rows import (
    BinnedNumber,
    CodedRows,
    Coding,
    double,
    level_codes,
    looked_up,
)
from rulekit.learning.in_engine.row_queries import RowQuery, WrittenInEngine, steady
from rulekit.learning.in_engine.survey import Survey, blank_like, fetch_totals, survey_table
from rulekit.learning.preparing import prepare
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
from rulekit.model.nodes import Tree
from rulekit.model.predicates import true_tests
from rulekit.model.provenance import Provenance, Trend
from rulekit.model.schema import UNKNOWN_NUMBER, Column, Schema
from rulekit.model.tally import ALL, with_known_outcome
from rulekit.rules import RuleCounts, Side
from rulekit.scoring.plan import Input
from rulekit.scoring.rule_book import RuleBook
from rulekit.scoring.sql.inputs import passes_all, read_columns, read_level, read_number
from rulekit.scoring.sql.stages import case
from rulekit.tree import CodedTable, chance_gain, grow, learn_tree, prune, to_nodes

_SAMPLE_ROWS = 200_000
_GUIDE_BINS = 256
# Up to these limits the rows are fetched as codes, which mostly take a byte each.
_MOST_ROWS_HELD, _MOST_CELLS_HELD = 2_000_000, 40_000_000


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
    written = WrittenInEngine(remote, given)
    n_rows, weight = fetch_totals(written)
    if may_need_guide(given, weight if given.weights_are_counts else n_rows):
        # The guide needs the rows themselves, and these are few enough to fetch.
        return _with_spellings_checked(_learn_from_sample(table, remote, given))
    survey = survey_table(written, given, n_rows, weight)
    sample, passing, settings = survey.sample, survey.passing, survey.sample.settings
    require_usable_first_split(sample)
    guide, chances = resolve_guide(passing) if settings.is_guided else (None, None)

    book, trends = _EngineTree(survey, chances).book()
    if sample.policy:
        book = with_overrides(book, sample.policy)
    if sample.policy or settings.exposure:
        book = _counted(book, remote)
    passing, counts = replace(passing, trends=trends), book.samples
    book = with_provenance(book, sample, passing, code_prepared(passing), guide)
    book = _with_spellings_checked(replace(book, samples=counts))
    return finished(book, settings, pd.DataFrame(columns=remote.columns))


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
    is_drawn = settings.weight is None and (sample[DRAWN_WEIGHT] != 1).any()
    weight = DRAWN_WEIGHT if is_drawn else settings.weight
    sample = sample.assign(**withheld)[[*remote.columns, *([DRAWN_WEIGHT] if is_drawn else [])]]
    if cause:
        warn(
            f"For {cause}, the rows themselves are needed. So {len(sample):,} were drawn, with the "
            f"seed {settings.seed}, to learn from. The rules were then counted on every row."
        )
    book = learn_prepared(prepare(sample, replace(settings, weight=weight)))
    recorded = dict(book.provenance.settings)
    if is_drawn:
        recorded.pop("weight", None)
    book = replace(
        book,
        schema=replace(book.schema, weight=settings.weight),
        provenance=replace(book.provenance, settings=recorded),
    )
    return with_cutoffs_chosen_again(_counted(book, remote))


def _with_spellings_checked(book: RuleBook) -> RuleBook:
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
    return book


def _counted(book: RuleBook, remote: Remote) -> RuleBook:
    train = remote_samples(book, remote, by=None)[ALL]
    return with_policy_risks(replace(book, samples={TRAIN: train}))


def _histogram(data: TrainingSet, feature: Feature) -> Floats:
    codes, n_codes = feature.codes, feature.n_codes
    if data.soft_labels is not None:
        by_class = data.counts_by_row(data.all_rows())
        return np.array([np.bincount(codes, weights, n_codes) for weights in by_class], float)
    cells = data.classes.astype(np.intp) * n_codes + codes
    counts = np.bincount(cells, data.weights, data.n_classes * n_codes)
    return counts.reshape(-1, n_codes).astype(float)


class _EngineTree:
    """`chances` are a guide column's, one for each of the sample's rows that pass the policy.

    The risks lean on them, and the splits follow the soft labels that are made from them.
    """

    def __init__(self, survey: Survey, chances: Floats | None) -> None:
        self._survey, self._chances, self._remote = survey, chances, survey.written.remote
        self._labels = None if chances is None else labels_to_follow(chances, survey.passing)
        self._schema, self._settings = survey.sample.schema, survey.sample.settings

    def book(self) -> tuple[RuleBook, dict[str, Trend]]:
        """Give the book of the rows that pass the policy, counted on those, and their trends."""
        survey, settings, schema = self._survey, self._settings, self._schema
        query = survey.written.start_query()
        features, codings = zip(*(self._code(query, each) for each in schema.columns), strict=True)
        chance = None if self._labels is None else self._chance(query, self._labels)
        rows = CodedRows(self._remote, query, codings, schema, survey.row_weight, chance)
        is_held = survey.n_rows <= min(_MOST_ROWS_HELD, _MOST_CELLS_HELD / len(features))
        if is_held:
            data = rows.fetch(features)
            histograms = [_histogram(data, each) for each in data.features]
        else:
            data = TrainingSet(list(features), np.zeros(0, np.intp), rows.n_classes)
            [histograms] = rows.count([()])
        coded = self._coded_table(data, histograms)
        coded, trends = with_directions(coded, self._trends(coded, histograms), schema, settings)
        if is_held:
            tree = learn_tree(coded, settings, settings.first_split, looks_ahead=False)
        else:
            tree = self._tree_by_levels(coded, rows, histograms)
        schema = replace(schema, columns=coded.columns)
        count_rules, is_credit = partial(self._count_rules, schema), settings.preset == "credit"
        return counted_tree_book(tree, schema, count_rules, Provenance(), is_credit), trends

    def _tree_by_levels(self, coded: CodedTable, rows: CodedRows, root: Histograms) -> Tree:
        """Do as `learn_tree` does, with one scan for each level of the tree."""
        settings = self._settings
        grower = CountedGrower(coded.data, settings, root)
        first_split = coded.feature_named(settings.first_split)
        least_gain = chance_gain(coded.data, settings)
        while True:
            top = grow(grower, grower.top, settings.max_leaf_nodes, first_split, least_gain)
            if not grower.wants:
                break
            grower.count_wants(rows.count)
        prune(top, Pruner(coded.data, settings), grower.top.rows)
        return to_nodes(top, coded.columns, settings.first_split)

    def _trends(self, coded: CodedTable, root: Histograms) -> dict[str, Trend]:
        schema, sample = self._schema, self._survey.passing
        if schema.target.bad is None or not schema.target.is_observed:
            return {}
        weights = None if sample.weights is None else sample.weights / self._survey.row_weight
        loan_weights = mean_weights(sample.outcomes, weights, schema.weights_are_counts)
        return trends_of(coded, root, loan_weights, self._settings)

    def _coded_table(self, data: TrainingSet, root: Histograms) -> CodedTable:
        """Describe the features for the search. The root's histograms say which know blanks."""
        survey, settings, schema = self._survey, self._settings, self._schema
        class_totals, weights = root[0].sum(axis=1), survey.passing.weights
        per_weight = 1.0
        if weights is not None and not schema.weights_are_counts:
            per_weight = float(survey.row_weight / weights[weights > 0].mean())
        columns, features = [], []
        for column, feature, counts in zip(schema.columns, data.features, root, strict=True):
            blanks, totals = counts[:, BLANK], class_totals
            # A refused level has the code of a blank too, and a guide's counts are not outcomes.
            if column.kind == "category" or self._labels is not None:
                marginal = survey.marginals[column.name]
                outcomes = marginal["outcome"].to_numpy(np.intp)
                sizes = marginal["weight"].to_numpy(float) / survey.row_weight
                blanks, totals = (
                    np.bincount(outcomes, each, data.n_classes).astype(float)
                    for each in (sizes * column.read(marginal["cell"]).blank, sizes)
                )
            settled = with_blanks_settled(column, feature, blanks, totals, per_weight, settings)
            columns.append(settled[0])
            features.append(settled[1])
        data = replace(data, features=features, loans_per_weight=per_weight)
        if self._labels is not None:
            sample = code_prepared(survey.passing)
            guided = with_soft_labels(sample, self._labels[survey.passing.coded_rows], settings)
            labels = self._labels if data.soft_labels is None else data.soft_labels
            data = replace(data, soft_labels=labels, impurity=guided.data.impurity)
        coded = CodedTable(tuple(columns), data)
        return with_class_weights(
            coded, settings.class_weight, schema.target.outcomes, class_totals
        )

    def _code(self, query: RowQuery, column: Column) -> tuple[Feature, Coding]:
        """Find a column's bins from its marginal, as in memory, and write them in SQL."""
        stages, dialect, name = query.stages, self._remote.dialect, column.name
        marginal = self._survey.marginals[name]
        cells = column.read(marginal["cell"])
        feature = code_cells(column, cells, marginal["weight"].to_numpy(float), self._settings)
        if isinstance(cells, Labels):
            # These are the cells as the engine holds them, before any is respelt or screened.
            stored = as_labels(marginal["cell"])
            pairs = zip(stored.codes.tolist(), feature.codes.tolist(), strict=True)
            code_of = {stored.spellings[index]: code for index, code in pairs if index >= 0}
            level = read_level(stages, name, stored.spellings).value
            other = feature.n_codes - 1 if column.has_other else BLANK
            return feature, level_codes(stages, level, code_of, other, feature.n_codes)
        assert feature.values is not None
        if column.formula:  # for learning, a derived value that is unknown counts as a blank
            value = f"NULLIF({query.cells[name].value}, {dialect.literal(UNKNOWN_NUMBER)})"
        else:
            value = read_number(stages, name, column.words).value
        special = [double(dialect, code) for code in column.special]
        edges = [double(dialect, edge) for edge in feature.values]
        return feature, BinnedNumber(value, special, edges)

    def _chance(self, query: RowQuery, chances: Floats) -> str:
        """Write a row's chance of going bad: the mean of those with about the same score."""
        dialect = self._remote.dialect
        scores = as_numbers(self._survey.passing.series[self._settings.guide]).values
        edges = find_bin_edges(scores, None, _GUIDE_BINS)
        bins = np.searchsorted(edges, scores)
        means = np.bincount(bins, chances) / np.bincount(bins)
        score = read_number(query.stages, self._settings.guide).value
        written_edges = [double(dialect, edge) for edge in edges]
        return looked_up(score, written_edges, [double(dialect, mean) for mean in means])

    def _count_rules(self, schema: Schema, rules: list[Side]) -> RuleCounts:
        """Count the rules by applying them. Whoever none of them takes is counted last."""
        query = self._survey.written.start_query()
        stages = query.stages
        tested = dict.fromkeys(condition.column for rule in rules for condition in rule)
        needed = [schema[name] for name in (*schema.supplied_columns(tested), *tested)]
        cells = read_columns(
            stages, schema, {each.name: Input(each, each.levels) for each in needed}
        )
        matches = [passes_all(stages, true_tests(rule, schema), cells) for rule in rules]
        rule = case([(match, index) for index, match in enumerate(matches)], len(rules))
        sums = {}
        if self._chances is not None:
            sums["expected"] = f"{query.weight} * {self._chance(query, self._chances)}"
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
