"""The learner in `tree.py`, as a scikit-learn classifier."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from rulekit._utils.validation import validated
from rulekit._utils.values import Floats, Indices, as_pandas, named_columns, require_columns
from rulekit._utils.weights import read_weights
from rulekit.book.column_styles import ColumnStyle
from rulekit.errors import RulekitError
from rulekit.learning.coding import code_table, with_class_weights
from rulekit.learning.column_settings import with_accepted_range, with_style
from rulekit.learning.flatten import tree_book
from rulekit.learning.infer_schema import infer_column, infer_target
from rulekit.learning.pooling import loans_by_level, without_rare_text
from rulekit.learning.settings import warn_of_idle_settings
from rulekit.model.conditions import is_true
from rulekit.model.nodes import Node, depths, importances
from rulekit.model.profiles import profile_columns
from rulekit.model.provenance import Provenance, fingerprint
from rulekit.model.schema import Column, Schema
from rulekit.scoring.rule_book import RuleBook
from rulekit.settings import TreeSettings
from rulekit.text.wording import describe
from rulekit.tree import learn_tree


@dataclass(kw_only=True, eq=False, repr=False)
class C45Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A C4.5 decision tree for numbers, categories and blanks, with no encoding needed.

    >>> import pandas as pd
    >>> X = pd.DataFrame({"home": ["own", "own", "rent", "rent"]})
    >>> C45Classifier().fit(X, ["good", "good", "bad", "bad"]).get_n_leaves()
    2

    Parameters
    ----------
    criterion : "gain_ratio", "gain" or "gini"
        C4.5's rule; or the plain best gain, as in ID3; or the fall in Gini impurity, as in CART.
    categorical_split : "multiway" or "binary"
        One branch per level, or two groups of levels.
    missing : "fractional" or "branch"
        A blank goes down every branch in shares, or takes one learned branch.
    max_bins : int or None
        None tries every boundary and cuts at midpoints. A number tries about that many round,
        equal-frequency cuts, which is far faster.
    max_depth, max_leaf_nodes, max_conditions : int or None
        The most splits in a path, leaves in the tree, and distinct columns in a path.
    min_samples_leaf, min_samples_split : float
        The least weight of a branch, and of a node that is split. Under 1, a share of all rows.
    min_gain, min_gain_ratio : float
        What a split must reach.
    overgrow : int
        Grow this many times `max_leaf_nodes` leaves, then keep the subtree that gains the most.
    pruning : None, "collapse", "error" or "holdout"
        Remove subtrees that correct no training row; then also those with too high an estimated
        error, as J48 does; or those that do not help on `pruning_share` of the rows, set aside.
    confidence_factor : float
        For "error": smaller values prune more.
    subtree_raising : bool
        For "error": whether a node's heaviest child may replace it.
    categorical : the numeric columns that hold codes, as names, positions or a boolean mask.
    first_split : the name or position of the column on which the root must split.
    class_weight : None, "balanced" or a mapping from label to weight.
    random_state : seeds the rows that "holdout" sets aside.

    Attributes
    ----------
    nodes_ : the tree, root first. Each leaf's `stop` says why it was not split.
    columns_ : the kind and levels of each column.
    """

    criterion: str = "gain_ratio"
    categorical_split: str = "multiway"
    missing: str = "fractional"
    max_bins: int | None = None
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    max_conditions: int | None = None
    min_samples_leaf: float = 2
    min_samples_split: float | None = None
    min_gain: float = 0.0
    min_gain_ratio: float = 0.0
    overgrow: int = 1
    pruning: str | None = None
    confidence_factor: float = 0.25
    subtree_raising: bool = True
    pruning_share: float = 1 / 3
    categorical: Collection[Any] | None = None
    first_split: str | int | None = None
    class_weight: str | Mapping[Any, float] | None = None
    random_state: Any = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Rows with a blank class are left out. A row of weight 6 is exactly six rows."""
        settings = validated(
            TreeSettings, {each.name: getattr(self, each.name) for each in fields(TreeSettings)}
        )
        defaults = vars(TreeSettings())
        chosen = {name: value for name, value in vars(settings).items() if value != defaults[name]}
        warn_of_idle_settings(settings, chosen)
        X, y = as_pandas(X), as_pandas(y)
        names, n_rows, fetch = _column_reader(X)
        if y is None:
            raise RulekitError("C45Classifier requires y to be passed, but the target y is None.")
        classes, labels = _encode_classes(y)
        weights = None
        if sample_weight is not None:
            given = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
            weights = read_weights(pd.Series(given, name="sample_weight"))
        check_consistent_length(range(n_rows), classes, weights)
        codes = _categorical_names(self.categorical, names)
        columns = [_infer_column(name, fetch(name), name in codes) for name in names]
        table = code_table(columns, fetch, classes, len(labels), weights, settings)
        if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
            n_declared = len(y.dtype.categories)
            table = replace(table, data=replace(table.data, declared_classes=n_declared))
        table = with_class_weights(table, self.class_weight, list(labels))
        first = self.first_split
        first = None if first is None else _column_name(first, names, "for `first_split=`")
        seed = check_random_state(self.random_state).randint(2**31)
        self.nodes_ = learn_tree(table, settings, first, seed)
        self.columns_, self.classes_, self.n_features_in_ = table.columns, labels, len(names)
        self._class_weights = table.data.class_weighted(np.ones(len(labels)))
        self._by_name = isinstance(X, pd.DataFrame)
        self.__dict__.pop("feature_names_in_", None)
        if self._by_name and all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_ = np.array(names, object)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """A blank or a level with no branch of its own blends the branches by their weights."""
        check_is_fitted(self)
        table = self._used_table(X)
        n_rows, columns = len(table), {column.name: column for column in self.columns_}
        cells = {name: columns[name].read(table[name]) for name in self._used_names()}
        probabilities = np.zeros((n_rows, len(self.classes_)))
        root = self.nodes_[0]
        # Each entry has a node, its nearest ancestor with training rows, the rows that reach the
        # node, and how much of each row does.
        stack = [(root, root, np.arange(n_rows), np.ones(n_rows))]
        while stack:
            node, answering, rows, shares = stack.pop()
            answering = node if node.weight else answering
            if not node.children:
                probabilities[rows] += np.outer(shares, self._distribution(answering))
                continue
            children = [self.nodes_[child] for child in node.children]
            conditions = [child.condition for child in children if child.condition]
            name = conditions[0].column
            node_cells = cells[name].take(rows)
            met = [is_true(condition, columns[name], node_cells) for condition in conditions]
            unplaced = ~np.any(met, axis=0)
            total = sum(child.weight for child in children)
            for child, meets in zip(children, met, strict=True):
                share = child.weight / total if total else 1 / len(children)
                onward = shares * (meets + unplaced * share)
                if len(reaching := np.flatnonzero(onward)):
                    stack.append((child, answering, rows[reaching], onward[reaching]))
        return probabilities

    def predict(self, X: Any) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def get_n_leaves(self) -> int:
        """Empty branches count, as in J48."""
        check_is_fitted(self)
        return sum(not node.children for node in self.nodes_)

    def get_depth(self) -> int:
        check_is_fitted(self)
        return max(depths(self.nodes_))

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the row-weighted sum of the criterion over the splits."""
        check_is_fitted(self)
        shares = importances(
            self.nodes_, "gain_ratio" if self.criterion == "gain_ratio" else "gain"
        )
        return np.array([shares.get(column.name, 0.0) for column in self.columns_])

    def to_text(self) -> str:
        """Write the tree as an indented outline, with each leaf's class and (weight/errors)."""
        check_is_fitted(self)
        columns = {column.name: column for column in self.columns_}
        lines = []
        for node, depth in zip(self.nodes_, depths(self.nodes_), strict=True):
            line = "all rows"
            if node.condition:
                line = "|   " * depth + describe(node.condition, columns[node.condition.column])
            if not node.children and node.weight:
                best = int(self._distribution(node).argmax())
                errors = node.weight - node.weights[best]
                line += f": {self.classes_[best]} ({node.weight:.6g}/{errors:.6g})"
            if not node.weight:
                line += ": no rows"
            lines.append(line)
        return "\n".join(lines)

    def _to_book(self, X: Any, y: Any, bad: object, sample_weight: Any) -> RuleBook:
        """Do the work of `RuleBook.from_tree`."""
        table, y = self._used_table(X), as_pandas(y)
        labels = (y if isinstance(y, pd.Series) else pd.Series(np.ravel(y))).reset_index(drop=True)
        weights = None
        if sample_weight is not None:
            weights = read_weights(pd.Series(np.asarray(sample_weight), name="sample_weight"))
        if len(labels) != len(table) or (weights is not None and len(weights) != len(table)):
            raise RulekitError(f"X has {len(table):,} rows, so y and any weights must have too.")

        classes = pd.Series(self.classes_)
        target = infer_target("y" if labels.name is None else str(labels.name), classes, bad)
        columns = (
            with_accepted_range(with_style(column, cells, ColumnStyle()), cells)
            if (cells := table.get(column.name)) is not None
            else column
            for column in self.columns_
        )
        schema, outcomes = Schema(tuple(columns), target), target.read(labels)
        # With a bad label, several classes may add up to one outcome.
        outcome_of_class = np.eye(len(target.outcomes))[target.read(classes)]
        nodes = tuple(
            replace(node, weights=tuple((node.weights @ outcome_of_class).tolist()))
            for node in self.nodes_
        )
        used = [column for column in schema.columns if column.name in table]
        provenance = Provenance(
            settings={
                name: value
                for name, value in self.get_params().items()
                if isinstance(value, str | int | float)
            },
            fingerprint=fingerprint(used, named_columns(table), outcomes, weights),
            columns=tuple(column.name for column in used),
        )
        book = tree_book(
            nodes, schema, table, outcomes=outcomes, weights=weights, provenance=provenance
        )
        profiles = profile_columns(schema, book.used_columns, named_columns(table), weights)
        _n_rows, fetch = self._fetcher(X)
        is_named = self._by_name and isinstance(X, pd.DataFrame)  # then X may lack unused columns
        texts = {
            each.name: pd.Series() if is_named and each.name not in X else fetch(each.name)
            for each in self.columns_
            if each.kind == "category"
        }
        book = without_rare_text(book, loans_by_level(schema, texts, weights))
        return replace(book, profiles=profiles)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _distribution(self, node: Node) -> Floats:
        """Give a node's class probabilities, with the class weights unless they zero them all."""
        weights: Floats = np.array(node.weights)
        weighted: Floats = weights * self._class_weights
        if not weighted.any():
            return weights / node.weight
        return weighted / float(weighted.sum())

    def _fetcher(self, X: Any) -> tuple[int, Callable[[str], pd.Series]]:
        """Fetch X's columns under the tree's names. Without names on both, go by position."""
        X = as_pandas(X)
        names, n_rows, fetch = _column_reader(X, least_rows=0)
        if self._by_name and isinstance(X, pd.DataFrame):
            require_columns(self._used_names(), names, "in X, and the tree needs it")
            return n_rows, fetch
        if len(names) != self.n_features_in_:
            raise RulekitError(
                f"X has {len(names)} features, but C45Classifier is expecting "
                f"{self.n_features_in_} features as input."
            )
        given = {column.name: name for column, name in zip(self.columns_, names, strict=True)}
        return n_rows, lambda name: fetch(given[name])

    def _used_names(self) -> list[str]:
        return list(dict.fromkeys(node.condition.column for node in self.nodes_ if node.condition))

    def _used_table(self, X: Any) -> pd.DataFrame:
        n_rows, fetch = self._fetcher(X)
        used = {name: fetch(name).reset_index(drop=True) for name in self._used_names()}
        return pd.DataFrame(used, index=range(n_rows), copy=False)


def _column_reader(
    X: Any, least_rows: int = 1
) -> tuple[list[str], int, Callable[[str], pd.Series]]:
    """Give X's column names, its number of rows, and a function that fetches one column."""
    if isinstance(X, pd.DataFrame):
        if len(X) < least_rows or (least_rows and not len(X.columns)):
            raise RulekitError(f"X has {len(X)} rows and {len(X.columns)} columns: it is empty.")
        columns = named_columns(X)
        return list(columns), len(X), columns.__getitem__
    if isinstance(X, list | tuple):
        X = np.array(X, object)  # numpy would turn the numbers in a row with text into text
    matrix = check_array(X, accept_sparse="csc", dtype=None, ensure_all_finite=False)
    position = {f"x{index}": index for index in range(matrix.shape[1])}

    def fetch(name: str) -> pd.Series:
        values = matrix[:, [position[name]]]
        return pd.Series((values.toarray() if sparse.issparse(values) else values)[:, 0], name=name)

    return list(position), matrix.shape[0], fetch


def _infer_column(name: str, series: pd.Series, categorical: bool) -> Column:
    if series.dtype.kind in "mM" and not categorical:
        raise RulekitError(
            f'Column "{name}" holds dates or times. Drop it, or turn it into a number.'
        )
    return infer_column(name, series, categorical)


def _categorical_names(categorical: Any, names: list[str]) -> set[str]:
    if categorical is None:
        return set()
    entries: list[Any] = [categorical] if np.isscalar(categorical) else list(categorical)
    if not any(isinstance(entry, bool | np.bool_) for entry in entries):
        return {_column_name(entry, names, "for `categorical=`") for entry in entries}
    if len(entries) != len(names) or not all(isinstance(each, bool | np.bool_) for each in entries):
        raise RulekitError(
            f"As a mask, `categorical=` needs True or False for each of X's {len(names)} columns."
        )
    if isinstance(categorical, pd.Series) and set(map(str, categorical.index)) == set(names):
        names = list(map(str, categorical.index))  # a Series says which column each flag is for
    return {name for name, is_code in zip(names, entries, strict=True) if is_code}


def _column_name(column: str | int, names: list[str], purpose: str) -> str:
    """A setting may give a column by its name or by its position."""
    is_position = isinstance(column, int | np.integer) and not isinstance(column, bool)
    if is_position and str(column) not in names and 0 <= int(column) < len(names):
        return names[int(column)]
    require_columns([str(column)], names, purpose)
    return str(column)


def _encode_classes(y: Any) -> tuple[Indices, NDArray[Any]]:
    """Give each row's position among the sorted labels, or -1 for a blank, and those labels."""
    if isinstance(y, list | tuple) and pd.isna(np.array(y, object)).any():
        y = np.array(y, object)  # numpy would turn a NaN among text into "nan"
    values = y.to_numpy(object) if isinstance(y, pd.Series) else column_or_1d(y, warn=True)
    known = ~pd.isna(values)
    if values.dtype.kind in "OU":
        known[known] = values[known] != ""
    present = values[known]
    if present.dtype == object and not any(isinstance(each, str) for each in set(present)):
        present = np.array(present.tolist())
    if not len(present):
        raise RulekitError(
            "Input y contains NaN or blanks in every row: there is nothing to learn."
        )
    check_classification_targets(present)
    labels, inverse = np.unique(present, return_inverse=True)
    classes = np.full(len(values), -1)
    classes[known] = inverse
    return classes, labels
