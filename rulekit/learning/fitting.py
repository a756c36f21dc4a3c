"""Between tables and induction: columns go in as codes, and the tree comes out as conditions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rulekit._utils.threads import map_columns
from rulekit._utils.values import Floats, Indices, Labels, Numbers, spell
from rulekit.conditions import Condition, Interval, Levels
from rulekit.errors import RulekitError
from rulekit.learning.induction.binning import binned_feature, exact_feature, round_edges
from rulekit.learning.induction.criteria import TIE, ranking_impurity
from rulekit.learning.induction.features import BLANK, Feature, TrainingSet
from rulekit.learning.induction.growth import Branch
from rulekit.learning.induction.induce import induce
from rulekit.learning.induction.settings import TreeSettings
from rulekit.learning.induction.splits import UNPLACED, Split
from rulekit.nodes import Candidate, Node, Tree
from rulekit.schema import Column

_GUIDED_ROWS = 20_000
_DECIMALS = 6  # gains are kept to the precision at which they tie


@dataclass(frozen=True)
class CodedTable:
    """Training rows ready for induction. `columns` say which of them know blanks."""

    columns: tuple[Column, ...]
    data: TrainingSet


def code_table(
    columns: Sequence[Column],
    fetch: Callable[[str], pd.Series],
    classes: Indices,
    n_classes: int,
    weights: Floats | None,
    settings: TreeSettings,
) -> CodedTable:
    """Rows of class -1 or of weight 0 are left out. `fetch` gives a column by its name."""
    usable = classes >= 0 if weights is None else (classes >= 0) & (weights > 0)
    if not usable.any():
        raise RulekitError("No row has both an outcome and a weight above zero.")
    kept = slice(None) if usable.all() else np.flatnonzero(usable)
    classes = classes[kept].astype(np.min_scalar_type(n_classes))
    weights = None if weights is None else weights[kept]
    blanks_floor = settings.blanks_floor(len(classes) if weights is None else weights.sum())

    def code(column: Column) -> tuple[Column, Feature]:
        cells = column.read(fetch(column.name)).take(kept)
        if isinstance(cells, Numbers):
            feature = _number_feature(column, cells, weights, settings.max_bins)
        else:
            feature = _level_feature(column, cells)
        blank = feature.codes == BLANK
        blanks = np.count_nonzero(blank) if weights is None else weights[blank].sum()
        knows_blanks = bool(blanks > 0 and blanks >= blanks_floor - TIE)
        return replace(column, knows_blanks=knows_blanks), replace(
            feature,
            places_blanks=knows_blanks and settings.missing == "branch",
            monotone={"up": 1, "down": -1, None: 0}[column.monotone],
        )

    coded = map_columns(code, columns, len(classes) * len(columns))
    data = TrainingSet([feature for _, feature in coded], classes, n_classes, weights)
    return CodedTable(tuple(column for column, _ in coded), data)


def with_class_weights(table: CodedTable, class_weights: Floats) -> CodedTable:
    """Scaled to leave the total weight as it is, so that only their ratios matter."""
    mass = table.data.mass(table.data.all_rows())
    if not (
        np.isfinite(class_weights).all() and (class_weights >= 0).all() and mass @ class_weights
    ):
        raise RulekitError("Class weights must be numbers from zero up, and not all zero.")
    scaled = class_weights * mass.sum() / (mass @ class_weights)
    return replace(table, data=replace(table.data, class_weights=scaled))


def with_chances(table: CodedTable, chances: Floats, settings: TreeSettings) -> CodedTable:
    """A guide's chances hold no noise, so a sample of the rows serves, weighted up to the whole."""
    data = replace(table.data, chances=chances)
    if len(chances) > _GUIDED_ROWS:
        # Risky rows are few and tell the most, so they are drawn more often.
        shares = np.sqrt(chances * (1 - chances))
        shares = np.minimum(shares * _GUIDED_ROWS / shares.sum(), 1)
        drawn = np.flatnonzero(np.diff(np.floor(np.cumsum(shares)), prepend=0))
        data = data.subset(drawn)
        data = replace(
            data, weights=(1.0 if data.weights is None else data.weights) / shares[drawn]
        )
    if settings.criterion == "gain_ratio" and data.chances is not None:
        data = replace(data, impurity=ranking_impurity(data.chances, data.weights))
    return replace(table, data=data)


def fit_tree(
    table: CodedTable, settings: TreeSettings, first_split: str | None = None, seed: int = 0
) -> Tree:
    names = [column.name for column in table.columns]
    forced = None if first_split is None else names.index(first_split)
    top = induce(table.data, settings, forced, seed)
    if first_split and not (top.contest.entries and _is_forced(top)):
        raise RulekitError(
            f'The first split cannot be on "{first_split}": it has no split that meets the '
            "limits on size and direction, or pruning removed it. Relax those, or drop first_split."
        )
    return freeze(top, table)


def _is_forced(top: Branch) -> bool:
    return any(entry.verdict == "forced" for entry in top.contest.entries)


def freeze(top: Branch, table: CodedTable) -> Tree:
    position = {branch: index for index, branch in enumerate(top.walk())}
    leading: dict[Branch, Condition] = {}
    nodes = []
    for branch in position:
        if branch.children and branch.contest.split:
            conditions = split_conditions(branch.contest.split, table)
            leading.update(zip(branch.children, conditions, strict=True))
        candidates = tuple(
            Candidate(
                table.columns[entry.feature].name,
                round(entry.gain, _DECIMALS),
                round(float(entry.split_information), _DECIMALS),
                entry.verdict,
            )
            for entry in branch.contest.entries
        )
        children = tuple(position[child] for child in branch.children)
        weights = tuple(branch.mass.tolist())
        stop = branch.contest.stop
        nodes.append(Node(weights, leading.get(branch), children, stop, candidates=candidates))
    return tuple(nodes)


def split_conditions(split: Split, table: CodedTable) -> list[Condition]:
    """The condition of each branch. A value that the node never saw meets none of them."""
    column = table.columns[split.feature]
    branch_of = split.table.tolist()
    if column.kind == "category" and split.cut is not None:
        branch_of += [int(code > split.cut) for code in range(1, len(column.levels) + 1)]
    taken: list[set[int]] = [set() for _ in range(split.n_branches)]
    for index, branch in enumerate(branch_of[1:]):
        if branch != UNPLACED:
            taken[branch].add(index)
    conditions: list[Condition] = []
    for branch, indices in enumerate(taken):
        blank = None if branch_of[BLANK] == UNPLACED else branch_of[BLANK] == branch
        if column.kind == "number":
            low, high = (split.threshold, np.inf) if branch else (-np.inf, split.threshold)
            codes = frozenset(column.special[index] for index in indices)
            conditions.append(Interval(column.name, low, high, codes=codes, blank=blank))
        else:
            takes_pool = len(column.levels) in indices
            listed = set(range(len(column.levels))) - indices if takes_pool else indices
            levels = frozenset(column.levels[index] for index in listed)
            conditions.append(Levels(column.name, levels, takes_pool, blank))
    return conditions


def _number_feature(
    column: Column, cells: Numbers, weights: Floats | None, max_bins: int | None
) -> Feature:
    if cells.text is not None:
        raise RulekitError(f'Column "{column.name}" must hold numbers, but holds text too.')
    if max_bins is None:
        return exact_feature(cells.values, column.special)
    edges = round_edges(cells.values, weights, max_bins, column.special)
    return binned_feature(cells.values, edges, column.special)


def _level_feature(column: Column, cells: Labels) -> Feature:
    code_of = {level: code for code, level in enumerate(column.levels, start=1)}
    n_bins = len(column.levels) + column.pooled
    unlisted = n_bins if column.pooled else BLANK
    recoded = [code_of.get(each, unlisted) for each in cells.spellings] + [BLANK]
    codes = np.array(recoded, np.min_scalar_type(n_bins))[cells.codes]
    return Feature("ordered" if column.ordered else "levels", codes, n_bins)


def class_weights_for(setting: object, labels: Sequence[object], data: TrainingSet) -> Floats:
    """One weight per class, from "balanced" or from a mapping of labels to weights."""
    if isinstance(setting, str) and setting == "balanced":
        mass = data.mass(data.all_rows())
        return np.divide(1, mass, out=np.ones(len(mass)), where=mass > 0)
    if not isinstance(setting, dict):
        raise RulekitError(f'class_weight is {setting!r}: give "balanced" or a weight per label.')
    given = {spell(label): weight for label, weight in setting.items()}
    known = [spell(label) for label in labels]
    if strange := [label for label in given if label not in known]:
        raise RulekitError(
            f'class_weight names "{strange[0]}", which is not one of the classes: '
            f"{', '.join(known)}."
        )
    return np.array([given.get(label, 1.0) for label in known], float)
