"""Learns a decision matrix: a tree book with a rule for each cell of two or three banded columns.

Blanks have their own band. Unless `blanks="learn"` is set, the book does not learn them, so those
cells refer whatever the cut-offs are: see `Rule.is_held`.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulekit._utils.values import Floats
from rulekit.book.kinds import kind_of
from rulekit.errors import RulekitError, keyword
from rulekit.induction.criteria import total_entropy
from rulekit.induction.features import BLANK
from rulekit.learning.coding import code_cells, decode_condition
from rulekit.learning.flatten import default_rule
from rulekit.learning.notes import left_out_words
from rulekit.learning.preparing import Prepared
from rulekit.model.conditions import Condition
from rulekit.model.counts import TRAIN, Counts, Sample, add_up
from rulekit.model.nodes import Node, Tree, linked
from rulekit.model.provenance import Provenance
from rulekit.model.risk import Cutoffs, prior_weight
from rulekit.model.risk_estimates import enforce_monotonic, portfolio_rate
from rulekit.model.schema import Column
from rulekit.rules import DEFAULT_ID, Rule, Side, as_effects, rule_ids
from rulekit.scoring.counting import count_decisions
from rulekit.scoring.deciding import decide
from rulekit.scoring.rule_book import RuleBook
from rulekit.settings import TreeSettings

# Bands that are found. A category may have two more, so that grades A to G stay apart.
_MOST_BANDS, _MORE_FOR_LEVELS, _MOST_SEGMENTS = 5, 2, 4
_LOANS_PER_CELL = 40  # on average; a smaller table gets fewer bands
_FINE_BINS = 16  # so few that each edge can be a very round number
# Bands that are given.
_MOST_GIVEN_BANDS, _MOST_CELLS = 30, 600
# How far a cell's log-odds are expected to lie from those that its row and column predict.
_CELL_SPREAD = 0.25

Axes = Sequence[Sequence[Condition]]  # the bands of any segments, the rows and the columns


def matrix_book(prepared: Prepared) -> RuleBook:
    """Give the matrix with the starting cut-offs. Its reasons and its counts are still to come."""
    prepared = _with_blanks_settled(prepared)
    axes, schema = _axes(prepared), prepared.schema
    cells = list(itertools.product(*axes))
    draft = _counted_draft(prepared, cells)
    sample = draft.samples[TRAIN]
    counts = [sample.by_rule[rule.id] for rule in draft.rules]
    portfolio = portfolio_rate(sample.total, None)
    shape = tuple(map(len, axes))
    risks = enforce_monotonic(
        _borrowed_risks(counts, shape, sample.total),
        cells,
        schema,
        counts=counts,
        total=sample.total,
        within_intervals=True,
    )
    sizes = np.array([each.weight for each in counts]) + prior_weight(sample.total)
    effects = _effects(np.reshape(risks, shape), sizes.reshape(shape))

    riskiest_first = sorted(range(len(cells)), key=lambda index: -risks[index])
    id_of_cell = dict(zip(riskiest_first, rule_ids(len(cells)), strict=True))
    rules = []
    for index, rule_id in id_of_cell.items():
        rule = draft.rules[index]
        shifts = dict(zip((band.column for band in rule.conditions), effects[index], strict=True))
        if rule.is_held(schema):  # it is referred for the blank alone
            shifts = {band.column: float(band.is_only_blanks) for band in rule.conditions}
        rules.append(replace(rule, id=rule_id, risk=risks[index], effects=as_effects(shifts)))
    by_rule = {rule_id: counts[index] for index, rule_id in id_of_cell.items()}
    book = replace(
        draft,
        rules=tuple(rules),
        default=default_rule(schema, sample.total, portfolio),
        samples={TRAIN: Sample(sample.total, by_rule | {DEFAULT_ID: sample.by_rule[DEFAULT_ID]})},
        tree=_tree(cells, counts, id_of_cell),
    )
    return kind_of(book).with_cutoffs(book, Cutoffs.starting_values(portfolio))


def _with_blanks_settled(prepared: Prepared) -> Prepared:
    settings = prepared.settings
    for name in settings.matrix_axes:
        if why := prepared.left_out.get(name):
            raise RulekitError(
                f'"{name}" cannot be an axis of the matrix: {left_out_words()[why]}.'
                + (f" To use it, set {keyword('keep', [name])}." if why == "protected" else "")
            )

    def settled(column: Column) -> Column:
        is_referred = column.name in settings.matrix_axes and not settings.learns_blanks(
            column.name
        )
        return replace(column, knows_blanks=False) if is_referred else column

    return replace(prepared, schema=prepared.schema.with_each(settled))


def _axes(prepared: Prepared) -> Axes:
    rows, columns, *by = (prepared.schema[name] for name in prepared.settings.matrix_axes)
    # A whole grid of referrals would say nothing, so the default rule takes a blank segment.
    axes = [_bands(prepared, each, _MOST_SEGMENTS, has_blank=each.knows_blanks) for each in by]
    loans_per_grid = prepared.loans_by_outcome.sum() / math.prod(map(len, axes))
    most = int(np.clip(math.sqrt(loans_per_grid / _LOANS_PER_CELL), 2, _MOST_BANDS))
    for column in (rows, columns):
        more = _MORE_FOR_LEVELS if column.kind == "category" else 0
        axes.append(_bands(prepared, column, most + more, has_blank=True))
    sizes = list(map(len, axes))
    if max(sizes) > _MOST_GIVEN_BANDS or math.prod(sizes) > _MOST_CELLS:
        raise RulekitError(
            f"A matrix has at most {_MOST_GIVEN_BANDS} bands on an axis and {_MOST_CELLS} cells, "
            f"and this one has {' by '.join(map(str, sizes))}. Give fewer bands in `bins=`."
        )
    return axes


def _bands(prepared: Prepared, column: Column, most: int, *, has_blank: bool) -> list[Condition]:
    """Give a column's bands: those of `bins`, or else `most`, then its codes and its blanks."""
    cells, weights = column.read(prepared.series[column.name]), prepared.row_weights
    feature = code_cells(column, cells, weights, TreeSettings(max_bins=_FINE_BINS))
    places = feature.codes.astype(np.intp) * 2 + prepared.outcomes
    counts = np.bincount(places, weights, 2 * feature.n_codes).reshape(-1, 2).astype(float)
    groups = [[code] for code in range(feature.first_bin, feature.n_codes)]
    if feature.kind == "levels":
        groups.sort(key=lambda group: _bad_rate(counts[group[0]]))
    if column.name not in prepared.settings.bins:
        floor = prepared.settings.leaf_floor(counts.sum())
        groups = _merged(groups, counts, most, floor, feature.monotone)
    groups += [[code] for code in range(BLANK + 1, feature.first_bin)]
    if sum(counts[group].any() for group in groups) < 2:
        raise RulekitError(
            f'"{column.name}" cannot be an axis of the matrix, since its loans are all in one '
            "band. Check `bins=` and any `policy=`."
        )
    column = replace(column, knows_blanks=has_blank)
    return [
        decode_condition(np.isin(np.arange(feature.n_codes), group), column, feature)
        for group in groups + [[BLANK]] * has_blank
    ]


def _merged(
    groups: list[list[int]], counts: Floats, most: int, floor: float, direction: int
) -> list[list[int]]:
    """Join the neighbours that differ least, until there are `most` and none is under `floor`.

    `counts` has the goods and the bads of each code. A group with no loans joins the riskier side.
    Neighbours that go against the `direction` do not differ, since they would share one risk.
    """

    def cost(left: Floats, right: Floats) -> tuple[bool, float, float]:
        lost = float(total_entropy(left + right) - total_entropy(left) - total_entropy(right))
        if direction * (_bad_rate(right) - _bad_rate(left)) < 0:
            lost = 0.0
        return min(left.sum(), right.sum()) >= floor, lost, -_bad_rate(left + right)

    while len(groups) > 2:
        totals = [counts[group].sum(axis=0) for group in groups]
        costs = list(itertools.starmap(cost, itertools.pairwise(totals)))
        at = costs.index(min(costs))
        are_all_large = costs[at][0]
        if are_all_large and len(groups) <= most:
            break
        groups = [*groups[:at], groups[at] + groups[at + 1], *groups[at + 2 :]]
    return groups


def _bad_rate(counts: Floats) -> float:
    return float(counts[1] / counts.sum()) if counts.any() else 1.0


def _counted_draft(prepared: Prepared, cells: Sequence[Side]) -> RuleBook:
    """Count the cells by applying them, as a book in which every rule refers."""
    schema, outcome = prepared.schema, prepared.schema.target.outcome_of("refer")
    rules = [Rule(f"R{index}", cell, outcome, "refer", 0.0) for index, cell in enumerate(cells)]
    default = Rule(DEFAULT_ID, (), outcome, "refer", 0.0)
    provenance = Provenance(settings=prepared.settings.as_record())
    draft = RuleBook(schema, tuple(rules), default, provenance=provenance)
    decisions = decide(draft.plan, prepared.table)
    sample = count_decisions(draft, decisions, prepared.outcomes, prepared.weights)
    return replace(draft, samples={TRAIN: sample})


def _borrowed_risks(counts: Sequence[Counts], shape: tuple[int, ...], total: Counts) -> list[float]:
    """Smooth each cell's bad rate towards what its row, its column and its segment predict.

    The prediction is a logistic regression on the bands. It counts for as many loans as would
    measure a cell's log-odds to within `_CELL_SPREAD`: 100 loans at a bad rate of 20%.
    """
    from sklearn.linear_model import LogisticRegression

    goods, bads = np.array([each.mass for each in counts]).T * total.effective_size / total.weight
    positions = np.unravel_index(np.arange(len(counts)), shape)
    bands = np.hstack([np.eye(n_bands)[at] for n_bands, at in zip(shape, positions, strict=True)])
    if not (goods.any() and bads.any()):
        raise RulekitError("The cells need both good and bad loans. Check `accepted_range=`.")
    model = LogisticRegression(solver="newton-cholesky", tol=1e-10)
    model.fit(np.vstack([bands, bands]), np.repeat([0, 1], len(counts)), np.append(goods, bads))
    predicted = model.predict_proba(bands)[:, 1]
    prior = 1 / (_CELL_SPREAD**2 * predicted * (1 - predicted))
    risks: list[float] = ((bads + prior * predicted) / (goods + bads + prior)).tolist()
    return risks


def _effects(risks: Floats, sizes: Floats) -> list[list[float]]:
    """Give, for each cell and axis, how far its risk is above the mean along that axis."""
    shifts = [risks - np.average(risks, axis, sizes, keepdims=True) for axis in range(risks.ndim)]
    effects: list[list[float]] = np.stack(shifts, axis=-1).reshape(risks.size, -1).tolist()
    return effects


def _tree(cells: Sequence[Side], counts: Sequence[Counts], id_of_cell: dict[int, str]) -> Tree:
    """Split on each axis in turn. A node is known by the bands that lead to it."""
    cells_under: dict[Side, list[int]] = {}
    for index, cell in enumerate(cells):
        for depth in range(len(cell) + 1):
            cells_under.setdefault(cell[:depth], []).append(index)
    nodes = []
    for path, under in cells_under.items():
        weights = tuple(map(float, add_up(counts[index] for index in under).mass))
        node = Node(weights, path[-1] if path else None, stop=None if any(weights) else "empty")
        if len(under) == 1:
            node = replace(node, rule=id_of_cell[under[0]], stop=node.stop or "max_conditions")
        nodes.append(node)
    position = {path: index for index, path in enumerate(cells_under)}
    return linked(nodes, [position[path[:-1]] if path else None for path in cells_under])
