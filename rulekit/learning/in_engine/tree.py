"""A tree is grown here on every row of a table in an engine, and flattened into a book."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sqlglot import exp

from rulekit._utils.values import Floats, Labels, Mask
from rulekit.database.counting import group_by_sql
from rulekit.database.tables import Remote
from rulekit.induction.binning import find_bin_edges
from rulekit.induction.build import grow_to_size
from rulekit.induction.counted_growth import CountedGrower, Histograms, Region
from rulekit.induction.features import BLANK, Feature, TrainingSet
from rulekit.induction.pruning import Pruner
from rulekit.learning import fitting
from rulekit.learning.flatten import counted_tree_book
from rulekit.learning.in_engine.codings import (
    BinnedNumber,
    CodedRows,
    Coding,
    double,
    level_codes,
    looked_up,
)
from rulekit.learning.in_engine.histograms import count_regions
from rulekit.learning.in_engine.marginals import Marginal, derived_value, steady
from rulekit.learning.in_engine.rows import RowQuery, Written
from rulekit.learning.in_engine.survey import Survey
from rulekit.model.conditions import Condition
from rulekit.model.counts import Counts
from rulekit.model.nodes import Tree
from rulekit.model.predicates import true_tests
from rulekit.model.provenance import Provenance
from rulekit.model.schema import Column, Schema
from rulekit.rules import RuleCounts
from rulekit.scoring.plan import Input
from rulekit.scoring.rule_book import RuleBook
from rulekit.scoring.sql.deciding import read_columns
from rulekit.scoring.sql.inputs import passes_all, read_level, read_number
from rulekit.scoring.sql.stages import case

_GUIDE_BINS = 256


class EngineTree:
    """`chances` are a guide column's, one for each of the sample's rows that pass the policy.

    The risks lean on them, and the splits follow their soft `labels`.
    """

    def __init__(
        self,
        remote: Remote,
        written: Written,
        survey: Survey,
        chances: Floats | None,
        labels: Floats | None,
    ) -> None:
        self._remote, self._written, self._survey, self._chances = remote, written, survey, chances
        self._labels = labels
        self._schema, self._settings = survey.stand_in.schema, survey.stand_in.settings

    def book(self) -> RuleBook:
        """Give the book of the rows that pass the policy, counted on those."""
        tree, schema = self._grow()
        return counted_tree_book(
            tree, schema, lambda rules: self._count_rules(schema, rules), Provenance()
        )

    def _grow(self) -> tuple[Tree, Schema]:
        settings, schema = self._settings, self._schema
        query = self._written.start_query(self._remote)
        features, codings = zip(*(self._code(query, each) for each in schema.columns), strict=True)
        n_classes = len(schema.target.outcomes)
        rows = self._rows(query, list(codings))

        def count(regions: Sequence[Region]) -> list[Histograms]:
            counted = count_regions(rows, n_classes, regions)
            return [[each / self._survey.row_weight for each in node] for node in counted]

        [root] = count([()])
        coded = self._coded_table(features, root)
        grower = CountedGrower(coded.data, settings, root, count)
        forced = fitting.feature_named(coded, settings.first_split)
        grown = grow_to_size(grower, coded.data, settings.max_leaf_nodes, settings.overgrow, forced)
        if settings.pruning:
            Pruner(coded.data, settings).collapse(grown)
        tree = fitting.checked_tree(grown, coded, settings.first_split)
        return tree, replace(schema, columns=coded.columns)

    def _coded_table(self, features: Sequence[Feature], root: Histograms) -> fitting.CodedTable:
        """Describe the features for the search. The root's histograms say which know blanks."""
        settings, labels = self._settings, self._schema.target.outcomes
        class_totals = root[0].sum(axis=1)
        placed = []
        for column, feature, counts in zip(self._schema.columns, features, root, strict=True):
            n_blanks = counts[:, BLANK].sum()
            if column.kind == "category":  # there, a refused level has the code of a blank too
                marginal = passing_rows(self._survey.marginals[column.name])
                is_blank = column.read(marginal.cells).blank
                n_blanks = marginal.weights[is_blank].sum() / self._survey.row_weight
            total = class_totals.sum()
            placed.append(fitting.with_blanks_settled(column, feature, n_blanks, total, settings))
        data = TrainingSet([each for _column, each in placed], np.zeros(0, np.intp), len(labels))
        coded = fitting.CodedTable(tuple(column for column, _feature in placed), data)
        if settings.class_weight is not None:
            coded = fitting.with_class_weights(coded, settings.class_weight, labels, class_totals)
        if self._labels is not None:
            weights = self._guide_scores.weights
            coded = fitting.following(coded, self._labels, weights, settings)
        return coded

    def _code(self, query: RowQuery, column: Column) -> tuple[Feature, Coding]:
        """Find a column's bins from its marginal, as in memory, and write them in SQL."""
        stages, dialect, name = query.stages, self._remote.dialect, column.name
        marginal = passing_rows(self._survey.marginals[name])
        cells = column.read(marginal.cells)
        feature = fitting.code_cells(column, cells, marginal.weights, self._settings.max_bins)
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

    def _rows(self, query: RowQuery, codings: list[Coding]) -> CodedRows:
        write = self._remote.dialect.write
        return CodedRows(
            self._remote,
            query.stages,
            codings,
            counts=f"{write(query.outcome)} IS NOT NULL AND {write(query.passes)} = 1",
            outcome=write(query.outcome),
            weight=write(query.weight) if self._schema.weight else None,
            chance=None if self._labels is None else self._chance(query, self._labels),
        )

    @property
    def _guide_scores(self) -> Marginal:
        return passing_rows(self._survey.sampled[self._settings.guide])

    def _chance(self, query: RowQuery, chances: Floats) -> str:
        """Write a row's chance of going bad: the mean of those with about the same score."""
        dialect, scores = self._remote.dialect, self._guide_scores.cells.to_numpy(float)
        edges = find_bin_edges(scores, None, _GUIDE_BINS)
        bins = np.searchsorted(edges, scores)
        means = np.bincount(bins, chances) / np.bincount(bins)
        score = dialect.write(read_number(query.stages, self._settings.guide).value)
        written_edges = [double(dialect, edge) for edge in edges]
        return looked_up(score, written_edges, [double(dialect, mean) for mean in means])

    def _count_rules(self, schema: Schema, rules: list[tuple[Condition, ...]]) -> RuleCounts:
        """Count the rules by applying them. Whoever none of them takes is counted last."""
        query = self._written.start_query(self._remote)
        stages, dialect = query.stages, self._remote.dialect
        tested = dict.fromkeys(condition.column for rule in rules for condition in rule)
        needed = [schema[name] for name in (*schema.supplied_columns(tested), *tested)]
        cells = read_columns(
            stages, schema, {each.name: Input(each, each.levels) for each in needed}
        )
        matches = [passes_all(stages, true_tests(rule, schema), cells) for rule in rules]
        positions = map(dialect.literal, range(len(rules)))
        rule = case(zip(matches, positions, strict=True), dialect.literal(len(rules)))
        weight = dialect.write(query.weight)
        sums = {"weight": weight, "squares": f"{weight} * {weight}"}
        chance = "0" if self._chances is None else self._chance(query, self._chances)
        sums["expected"] = f"{weight} * {chance}"
        keys = {"rule": rule, "outcome": query.outcome, "passes": query.passes}
        summed = {name: exp.Var(this=value) for name, value in sums.items()}
        with self._remote.sql_name() as table:
            groups = self._remote.fetch(group_by_sql(stages, table, keys, summed))
        loans = groups["weight" if schema.weights_are_counts else "rows"]
        no_outcome = round(loans[groups["outcome"].isna()].sum())
        groups = groups[groups["outcome"].notna() & (groups["passes"] == 1)]

        def by_rule(name: str) -> Floats:
            table = np.zeros((len(rules) + 1, schema.target.n_counted))
            cells = groups["rule"].to_numpy(np.intp), groups["outcome"].to_numpy(np.intp)
            table[cells] = steady(groups[name].to_numpy(float))
            return table

        counts = []
        for rows, weights, squares in zip(
            *map(by_rule, ("rows", "weight", "squares")), strict=True
        ):
            has_squares = schema.weight and not schema.weights_are_counts
            counts.append(
                Counts(
                    tuple(map(int, rows)),
                    weights=tuple(weights.tolist()) if schema.weight else None,
                    squares=tuple(squares.tolist()) if has_squares else None,
                )
            )
        expected = None if self._chances is None else by_rule("expected").sum(axis=1)
        return RuleCounts(counts, no_outcome, expected_bads=expected)


def passing_rows(marginal: Marginal) -> Marginal:
    is_learned_from: Mask = marginal.passes & (marginal.weights > 0)
    return marginal.take(is_learned_from)
