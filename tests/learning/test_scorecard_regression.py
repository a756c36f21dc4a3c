"""A scorecard's coefficients, intervals, correlations and VIF.

The expected values are from statsmodels 0.15: `GLM` on each column's WoE, with `cov_type="HC0"`
for sampling weights, `DescrStatsW.corrcoef`, and the R squared of `WLS`.
"""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sheets import Editor
from tables import learn

import rulekit
from rulekit import RulekitError
from rulekit.export.pages.regression import regression_blocks
from rulekit.model.provenance import FittedColumn

COLUMNS = ["arrears", "job", "home"]
GROUPS = [  # with their numbers of good and of bad loans
    ("no", "fixed", "own", 300, 20),
    ("no", "temp", "own", 80, 15),
    ("yes", "fixed", "own", 40, 15),
    ("yes", "temp", "own", 15, 15),
    ("no", "fixed", "rent", 120, 25),
    ("no", "temp", "rent", 90, 40),
    ("yes", "fixed", "rent", 35, 30),
    ("yes", "temp", "rent", 30, 70),
]
LOANS = pd.DataFrame(
    [(*values, y) for *values, goods, bads in GROUPS for y in ["good"] * goods + ["bad"] * bads],
    columns=[*COLUMNS, "y"],
)
# coefficient, std_error, low, high and vif, and then the correlations
PLAIN = [
    [0.8677, 0.0946, 0.6824, 1.0531, 1.0720, 1, 0.1767, 0.2315],
    [0.7221, 0.1372, 0.4531, 0.9910, 1.1013, 0.1767, 1, 0.2807],
    [0.6764, 0.1305, 0.4207, 0.9322, 1.1273, 0.2315, 0.2807, 1],
]
WEIGHTED = [
    [0.8687, 0.1038, 0.6651, 1.0722, 1.0362, 1, 0.1068, 0.1750],
    [0.7309, 0.1534, 0.4302, 1.0315, 1.0695, 0.1068, 1, 0.2466],
    [0.6660, 0.1441, 0.3835, 0.9484, 1.0907, 0.1750, 0.2466, 1],
]


def card(table, **options):
    return learn(table, kind="scorecard", **options)


def assert_figures(book, expected):
    figures = book.to_coefficients().join(book.to_correlations()[COLUMNS])
    np.testing.assert_allclose(figures.loc[COLUMNS], expected, atol=3e-4)


@pytest.fixture(scope="module")
def book():
    return card(LOANS)


def test_the_figures_match_statsmodels(book):
    assert list(book.to_coefficients()) == ["coefficient", "std_error", "low", "high", "vif"]
    assert_figures(book, PLAIN)


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1, 1e-4])
def test_sampling_weights_give_robust_errors_whatever_their_unit(unit):
    weights = np.where(LOANS["y"] == "good", 5, 1) * (1 + np.arange(len(LOANS)) % 3)
    book = card(LOANS.assign(w=unit * weights), weight="w")
    assert_figures(book, WEIGHTED)
    assert "robust" in list(regression_blocks(book))[1].note


@pytest.mark.slow
def test_counts_give_the_figures_of_the_loans_that_they_stand_for():
    counted = LOANS.value_counts().reset_index()
    assert_figures(card(counted, weight="count", weights_are_counts=True), PLAIN)


@pytest.mark.slow
def test_loans_that_the_policy_stops_are_not_fitted():
    stopped = LOANS.head(200).assign(age=17, y="bad")
    book = card(pd.concat([LOANS.assign(age=30), stopped]), policy=["age < 18"])
    assert_figures(book, PLAIN)
    assert "were not fitted" in next(regression_blocks(book))


def test_the_printed_points_follow_from_the_printed_figures(book):
    bins = book.to_card().join(book.to_coefficients(), on="column")
    assert "x 28.85, rounded" in next(regression_blocks(book))
    assert list(bins["points"]) == list(round(bins["woe"] * bins["coefficient"] * 20 / math.log(2)))


@pytest.mark.slow
def test_a_column_that_would_get_no_points_is_not_in_the_regression():
    riskier = pd.concat([LOANS, LOANS[LOANS["y"] == "bad"][::2]])
    table = pd.concat([LOANS.assign(phone="yes"), riskier.assign(phone="no")])
    assert "phone" in card(table).used_columns
    coarse = card(table, scale_double=1)
    assert set(coarse.to_coefficients().index) == set(coarse.used_columns) == set(COLUMNS)


@pytest.mark.slow
def test_a_column_alone_has_a_coefficient_of_one():
    book = card(LOANS[["home", "y"]])
    [[coefficient, vif]] = book.to_coefficients()[["coefficient", "vif"]].to_numpy()
    assert (coefficient, vif) == pytest.approx((1, 1), abs=1e-3)
    assert len(list(regression_blocks(book))) == 2  # there is no table of correlations


def test_a_book_with_no_regression_says_so():
    tree = learn(LOANS)
    assert not list(regression_blocks(tree))
    for method in (tree.to_coefficients, tree.to_correlations):
        with pytest.raises(RulekitError, match="no regression on record"):
            method()


def test_a_wide_card_shows_each_pair_once(book):
    n_columns = 23
    pairs = [[100 * max(i, j) + min(i, j) for j in range(n_columns)] for i in range(n_columns)]
    fitted = tuple(FittedColumn(f"x{i}", 1, 1, 1, tuple(row)) for i, row in enumerate(pairs))
    wide = replace(book, provenance=replace(book.provenance, regression=fitted))
    _, coefficients, *tables = regression_blocks(wide)
    assert coefficients.note.startswith("The interval includes 0 for x0, x1")
    shown = [
        (int(row[0].value.split(".")[0]) - 1, int(field.title) - 1, cell.value)
        for table in tables
        for row in table.cells
        for field, cell in zip(table.fields[1:], row[1:], strict=True)
        if cell.value != ""
    ]
    expected = [(i, j, pairs[i][j]) for i in range(n_columns) for j in range(i)]
    assert sorted(each for each in shown if each[0] != each[1]) == expected
    with pytest.raises(RulekitError, match="one correlation for each"):
        replace(book, provenance=replace(book.provenance, regression=fitted[1:]))


def test_the_workbook_keeps_the_figures_and_an_edit_is_declared(book, tmp_path):
    editor = Editor(book, tmp_path / "card.xlsx")
    editor.delete("R06")
    edited = rulekit.load(editor.save())
    assert_figures(edited, PLAIN)
    assert "edited since" in next(regression_blocks(edited))
    assert "edited since" not in next(regression_blocks(book))
