import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris, make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator
from tables import CASES, random_loans

import rulekit
from rulekit import C45Classifier, RulekitError
from rulekit.model.nodes import depths


@pytest.fixture(scope="module")
def tennis():
    table = rulekit.read_table(CASES / "tennis_gbk.csv")
    return table.iloc[:, :-1], table.iloc[:, -1]


def fitted(seed=0, **settings):
    table = random_loans(seed)
    return C45Classifier(**settings).fit(table.drop(columns=["y", "town"]), table["y"])


def leaves(tree):
    return [node for node in tree.nodes_ if not node.children]


@pytest.mark.parametrize("criterion", ["gain_ratio", "gain"])
def test_play_tennis_tree(tennis, criterion):
    tree = C45Classifier(criterion=criterion).fit(*tennis)
    splits = {
        min(node.condition.levels) if node.condition else None: node.winner.column
        for node in tree.nodes_
        if node.children
    }
    assert splits == {None: "天气", "晴": "湿度", "雨": "风力"}
    assert (tree.get_n_leaves(), tree.get_depth(), tree.score(*tennis)) == (5, 2, 1)


def test_play_tennis_worked_values(tennis):
    worked = rulekit.explain_split(C45Classifier().fit(*tennis))
    expected = [
        [0.2467, 1.5774, 0.1564],
        [0.1518, 1, 0.1518],
        [0.0481, 0.9852, 0.0488],
        [0.0292, 1.5567, 0.0188],
    ]
    assert list(worked.index) == ["天气", "湿度", "风力", "温度"]
    np.testing.assert_allclose(worked.iloc[:, :3], expected, atol=1e-4)
    assert worked["verdict"].str.contains("Won").tolist() == [True, False, False, False]
    assert "below the average" in worked["verdict"]["风力"]


def test_importances_weigh_each_ratio_by_its_rows(tennis):
    tree = C45Classifier().fit(*tennis)
    earned = {"天气": 14 * 0.1564, "湿度": 5, "风力": 5, "温度": 0}
    expected = [earned[name] / sum(earned.values()) for name in tennis[0]]
    np.testing.assert_allclose(tree.feature_importances_, expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{}, {"max_bins": 16, "missing": "branch", "pruning": "error"}]
)
def test_scikit_learns_own_checks(settings):
    results = check_estimator(C45Classifier(**settings), on_skip=None)
    assert sum(each["status"] == "passed" for each in results) > 40


def test_pipeline_search_pickle_and_sparse():
    X, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), C45Classifier())
    search = GridSearchCV(pipeline, {"c45classifier__max_depth": [1, 3]}).fit(X, y)
    assert search.best_params_ == {"c45classifier__max_depth": 3}
    assert (pickle.loads(pickle.dumps(search)).predict(X) == search.predict(X)).all()
    assert C45Classifier().fit(sparse.csr_array(X), y).nodes_ == C45Classifier().fit(X, y).nodes_


@pytest.mark.parametrize(("ours", "theirs"), [("gini", "gini"), ("gain", "entropy")])
def test_cart_is_scikit_learns_tree(ours, theirs):
    X, y = make_classification(3000, n_informative=6, flip_y=0.2, random_state=0)
    limits = {"max_leaf_nodes": 20, "min_samples_leaf": 40}
    tree = C45Classifier(criterion=ours, categorical_split="binary", **limits).fit(X, y)
    peer = DecisionTreeClassifier(criterion=theirs, random_state=0, **limits).fit(X, y)
    np.testing.assert_allclose(tree.predict_proba(X), peer.predict_proba(X))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("missing", ["fractional", "branch"])
def test_enough_bins_give_the_exact_tree(seed, missing):
    exact, binned = (fitted(seed, max_bins=n, missing=missing, max_depth=4) for n in (None, 2000))
    for first, second in zip(exact.nodes_, binned.nodes_, strict=True):
        assert first.weights == pytest.approx(second.weights)


@pytest.mark.parametrize(
    ("limit", "holds"),
    [
        ({"max_depth": 2}, lambda tree: tree.get_depth() == 2),
        ({"max_leaf_nodes": 7}, lambda tree: tree.get_n_leaves() == 7),
        ({"max_conditions": 1}, lambda tree: np.count_nonzero(tree.feature_importances_) == 1),
        ({"min_samples_leaf": 0.1}, lambda tree: min(n.weight for n in leaves(tree)) >= 60),
        (
            {"min_samples_split": 150},
            lambda t: min(n.weight for n in t.nodes_ if n.children) >= 150,
        ),
        ({"min_gain": 0.03}, lambda t: min(n.winner.gain for n in t.nodes_ if n.children) >= 0.03),
        (
            {"min_gain_ratio": 0.02},
            lambda t: min(n.winner.gain_ratio for n in t.nodes_ if n.children) >= 0.02,
        ),
    ],
)
def test_each_limit_holds_and_is_recorded(limit, holds):
    tree = fitted(categorical_split="binary", **limit)
    assert holds(tree)
    assert all(leaf.stop for leaf in leaves(tree))
    assert next(iter(limit)) in {leaf.stop for leaf in leaves(tree)}


def test_a_weight_is_that_many_rows():
    table = random_loans(1, 200).drop(columns="town")
    times = np.random.default_rng(1).integers(0, 4, len(table))
    repeated = table.loc[table.index.repeat(times)]
    first = C45Classifier().fit(table.drop(columns="y"), table["y"], sample_weight=times)
    second = C45Classifier().fit(repeated.drop(columns="y"), repeated["y"])
    np.testing.assert_allclose(first.predict_proba(table), second.predict_proba(table))


def test_pruning_on_held_out_rows_removes_noise_and_keeps_signal():
    random = np.random.default_rng(0)
    X = random.random((1500, 4))
    y = (X[:, 0] > 0.5) ^ (random.random(1500) < 0.15)
    grown, pruned = (
        C45Classifier(criterion="gain", pruning=p).fit(X, y) for p in (None, "holdout")
    )
    assert pruned.get_n_leaves() < grown.get_n_leaves() / 5
    new = random.random((2000, 4))
    assert pruned.score(new, new[:, 0] > 0.5) > 0.97 > grown.score(new, new[:, 0] > 0.5)


@pytest.mark.slow
def test_a_very_deep_tree_needs_no_recursion():
    x = np.arange(1500)
    X = pd.DataFrame({"x": x})
    tree = C45Classifier(criterion="gain", min_samples_leaf=1).fit(X, x % 2)
    assert max(depths(tree.nodes_)) >= 1400
    assert pickle.loads(pickle.dumps(tree)).score(X, x % 2) == 1
    book = rulekit.RuleBook.from_tree(tree, X, x % 2, bad=1)
    assert book.apply(X)["rule"].nunique() == 1500


def test_a_wrong_setting_is_named():
    with pytest.raises(RulekitError, match=r"criterion.*'gain_ratio', 'gain' or 'gini'"):
        fitted(criterion="entropy")


@pytest.mark.parametrize(
    "categorical",
    [
        [False, False, True],
        np.array([False, False, True]),
        pd.Series({"c": True, "a": False, "b": False}),
        pd.Index(["c"]),
        np.array(["c"]),
        np.array([2]),
        {"c"},
        "c",
        2,
    ],
)
def test_categorical_is_a_mask_names_or_positions(categorical):
    X = pd.DataFrame({"a": [1, 2, 3, 4], "b": [5, 6, 7, 8], "c": [1, 1, 2, 2]})
    tree = C45Classifier(categorical=categorical).fit(X, [0, 0, 1, 1])
    assert [column.kind for column in tree.columns_] == ["number", "number", "category"]


@pytest.mark.parametrize("categorical", [[False, True], [True, 1, 2], True, [0.5], [7]])
def test_a_categorical_that_fits_no_columns_is_refused(categorical):
    with pytest.raises(ValueError, match="categorical"):
        C45Classifier(categorical=categorical).fit(np.eye(3), [0, 0, 1])
