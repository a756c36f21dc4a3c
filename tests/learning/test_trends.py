"""The default book is monotone in each clear trend, is guided where that helps, and is honest."""

import sqlite3

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, mannwhitneyu, norm
from tables import learn, random_loans

import rulekit
from rulekit.io.book_json import to_json
from rulekit.model.counts import Counts
from rulekit.model.risk_estimates import kept_within_intervals

SEVERITY = {"approve": 0, "refer": 1, "decline": 2}


def trending_loans(n_rows=4000, seed=0):
    """Risk rises with debt and term, falls with income and grade, and is lowest in middle age."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "debt_card": random.integers(1, 50, n_rows),
            "debt_car": random.integers(1, 50, n_rows),
            "term": random.choice([12, 24, 36, 48], n_rows),
            "income": random.integers(20, 200, n_rows),
            "age": random.integers(18, 70, n_rows),
            "noise": random.integers(0, 100, n_rows),
            "grade": random.choice(list("ABCDE"), n_rows),
            "home": random.choice(["own", "rent"], n_rows),
        }
    )
    log_odds = (table.debt_card + table.debt_car + table.term) / 25 - table.income / 60
    log_odds += ((table.age - 48) / 18) ** 2 - table.grade.map("ABCDE".index) / 4 - 2.5
    is_bad = random.random(n_rows) < 1 / (1 + np.exp(-log_odds))
    return table.assign(y=np.where(is_bad, "bad", "good"))


def directions(book):
    return {column.name: column.monotone for column in book.schema.columns if column.monotone}


def worsenings(book, table, wanted):
    """Count the times that one step to a better value gets an applicant a worse answer."""
    count = 0
    for name, direction in wanted.items():
        values = sorted(table[name].dropna().unique(), reverse=direction == "down")
        values = values[:: len(values) // 25 + 1]
        answers = book.apply(pd.concat([table.head(150).assign(**{name: each}) for each in values]))
        answers = answers.mask(answers["rule"] == "DEFAULT")
        for figure in (answers["decision"].astype(object).map(SEVERITY), answers["risk"]):
            count += (np.diff(figure.to_numpy(float).reshape(len(values), -1), axis=0) < 0).sum()
    return count


EVIDENT = {"debt_card": "up", "debt_car": "up", "term": "up", "income": "down", "grade": "down"}


def test_clear_trends_are_constraints_but_a_u_shape_and_noise_are_not():
    table = trending_loans()
    book = learn(table)
    assert directions(book) == EVIDENT
    assert {name: trend.direction for name, trend in book.provenance.trends.items()} == EVIDENT
    # Age passes the rank test, so only its shape keeps it out.
    assert mannwhitneyu(table.age[table.y == "bad"], table.age[table.y == "good"]).pvalue < 1e-6


def test_the_evidence_is_the_rank_test_and_the_bad_rates():
    table = trending_loans()
    trend, is_bad = learn(table).provenance.trends["term"], table.y == "bad"
    test = mannwhitneyu(table.term[is_bad], table.term[~is_bad])
    assert trend.z == pytest.approx(norm.isf(test.pvalue / 2), abs=0.06)
    assert trend.rates == pytest.approx(is_bad.groupby(table.term).mean().tolist(), abs=1e-4)


def test_blanks_and_codes_have_no_part_in_a_trend():
    table = trending_loans()
    is_coded = (table.y == "bad") & (table.index % 2 == 0)
    table["income"] = table.income.mask(is_coded, 999)
    table["noise"] = table.noise.mask(is_coded)
    assert directions(learn(table, special={"income": 999})) == EVIDENT


def test_large_weights_are_no_evidence_unless_they_are_counts():
    table = trending_loans(60).assign(w=1000)
    assert directions(learn(table, weight="w")) == directions(learn(table.drop(columns="w")))
    counted = learn(table, weight="w", weights_are_counts=True)
    assert counted.provenance.trends.keys() > directions(learn(table, weight="w")).keys()


@pytest.mark.parametrize(
    ("monotone", "expected"),
    [
        ("none", {}),
        ("auto", EVIDENT),
        ({"term": "down", "age": "up"}, EVIDENT | {"term": "down", "age": "up"}),
        ({"debt_*": "none"}, {"term": "up", "income": "down", "grade": "down"}),
        ({"*": "none", "debt_car": "down", "debt*": "up"}, {"debt_card": "up", "debt_car": "down"}),
        ({"*": "none", "*ome": "down"}, {"income": "down"}),  # home has no order
    ],
    ids=str,
)
def test_names_overrule_patterns_and_both_overrule_trends(monotone, expected):
    assert directions(learn(trending_loans(), monotone=monotone)) == expected


def test_a_pattern_that_matches_nothing_is_refused():
    with pytest.raises(rulekit.RulekitError, match=r'"dept_\*", which matches no column'):
        learn(trending_loans(200), monotone={"dept_*": "up"})


def test_the_textbook_preset_has_neither_directions_nor_a_guide(default_guide):
    book = learn(trending_loans(), preset="textbook", max_rules=10)
    assert directions(book) == {} and book.provenance.guide is None


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tree", "list", "points", "scorecard"])
def test_no_better_value_worsens_an_answer(kind, default_guide):
    table = trending_loans(1500)
    assert worsenings(learn(table, kind=kind), table, EVIDENT) == 0


def test_without_constraints_some_better_value_does():
    table = trending_loans(1500)
    assert worsenings(learn(table, monotone="none"), table, EVIDENT) > 0


@pytest.mark.parametrize(
    ("formula", "freed"),
    [
        ("(debt_card + debt_car) / income", ()),
        ("debt_card / (debt_card + income)", ()),
        ("debt_card * debt_car / term / income", ("term",)),
    ],
)
def test_a_derived_column_gets_round_no_direction(formula, freed):
    table = trending_loans()
    book = learn(table, derive={"burden": formula})
    kept = {name: direction for name, direction in EVIDENT.items() if name not in freed}
    assert "burden" in book.tested_columns
    assert directions(book) == kept | {"burden": "up"}
    assert set(book.provenance.trends) == {*kept, "burden"}
    assert worsenings(book, table, kept) == 0


def test_a_derived_column_follows_a_named_part_or_is_refused():
    table, derive = trending_loans(), {"ratio": "noise / 7"}
    assert directions(learn(table, derive=derive, monotone={"noise": "down"}))["ratio"] == "down"
    with pytest.raises(rulekit.RulekitError, match='"ratio" is derived from "noise"'):
        learn(table, derive=derive, monotone={"noise": "down", "ratio": "up"})


def test_a_written_rule_may_go_against_a_trend_but_not_against_a_named_direction():
    def problems(**options):
        book = learn(trending_loans(), policy=["income > 190"], **options)
        return set(rulekit.check(book)["problem"])

    assert "monotone" not in problems()
    assert "monotone" in problems(monotone={"income": "down"})


@pytest.mark.parametrize("seed", range(4))
def test_each_risk_is_in_the_interval_of_its_own_loans(seed):
    table = random_loans(seed).assign(y=lambda t: t.y.mask(t.age > 66, "bad"))
    book = learn(table, monotone="none", min_samples_leaf=5)
    by_rule = (table.y == "bad").groupby(book.apply(table)["rule"].to_numpy())
    for rule in book.rules:
        is_bad = by_rule.get_group(rule.id)
        low, high = binomtest(int(is_bad.sum()), len(is_bad)).proportion_ci(method="wilson")
        assert low <= rule.risk <= high


def test_an_order_keeps_a_risk_from_its_interval_only_where_it_must():
    ten, twelve, fifty = Counts((900, 100)), Counts((88, 12)), Counts((500, 500))
    second_is_riskier = {0: set(), 1: {0}}
    first, second = kept_within_intervals([0.3, 0.3], [twelve, ten], second_is_riskier)
    assert first == second == pytest.approx(0.120, abs=1e-3)  # the top of the narrower interval
    assert kept_within_intervals([0.3, 0.3], [fifty, ten], second_is_riskier) == [0.3, 0.3]


@pytest.mark.parametrize("risk", [lambda t: 0.2, lambda t: np.where(t.income < 60, 0.6, 0.1)])
def test_the_default_guide_invents_no_rules(risk, default_guide):
    table = trending_loans()
    is_bad = np.random.default_rng(1).random(len(table)) < risk(table)
    table["y"] = np.where(is_bad, "bad", "good")
    book = learn(table)
    assert book.rules == learn(table, guide="none").rules and len(book.rules) <= 10


@pytest.mark.slow
def test_the_default_guide_sharpens_a_short_table_and_leaves_a_long_one(default_guide):
    train, test = trending_loans(2000), trending_loans(40_000, seed=1)
    guided, plain = learn(train), learn(train, guide="none")
    assert guided.provenance.guide.kind == "boosted" and plain.provenance.guide is None
    ginis = [
        rulekit.evaluate(book, test=test).metrics.loc["test", "gini"] for book in (guided, plain)
    ]
    assert ginis[0] > ginis[1]
    assert learn(test).provenance.guide is None


@pytest.mark.slow
@pytest.mark.parametrize("weights", [{}, {"weight": "w"}], ids=str)
def test_shuffled_rows_and_a_database_give_the_same_default_book(weights, default_guide):
    table = trending_loans(1500)
    table["income"] = table.income.mask(table.index % 9 == 0)
    if weights:
        table["w"] = 1 + table.index % 3
    book = learn(table, **weights)
    assert book.provenance.guide
    connection = sqlite3.connect(":memory:")
    table.to_sql("loans", connection, index=False)
    for same in (table[::-1], rulekit.DatabaseTable(connection, "loans")):
        other = learn(same, **weights)
        assert (other.rules, other.provenance.trends) == (book.rules, book.provenance.trends)
    connection.close()


@pytest.mark.parametrize("kind", ["tree", "scorecard"])
def test_an_excluded_column_stays_in_the_database(kind, default_guide):
    table = trending_loans(300).assign(remark="a secret", sex="a secret", salary=123456)
    connection = sqlite3.connect(":memory:")
    table.to_sql("loans", connection, index=False)
    fetched = set()
    connection.row_factory = lambda _cursor, row: fetched.update(row) or row
    options = {"kind": kind, "exclude": ["remark", "salary"], "protected": "sex", "max_rules": 4}
    book = learn(rulekit.DatabaseTable(connection, "loans"), **options)
    connection.close()
    assert "rent" in fetched and not fetched & {"a secret", 123456}
    assert book.rules == learn(table, **options).rules


def test_the_recorded_settings_give_the_book_again():
    table = trending_loans()
    book = learn(table, monotone={"debt_*": "none"})
    assert to_json(rulekit.learn(table, **book.provenance.settings)) == to_json(book)


def test_the_flag_takes_a_word_or_pairs(run, tmp_path):
    trending_loans(800).to_csv(path := tmp_path / "loans.csv", index=False)
    flags = ("--monotone", "none", "--monotone", "debt_*=up", "--guide", "none")
    assert (
        run("build", path, "--target", "y", "--bad", "bad", *flags, "--out", tmp_path).status == 0
    )
    assert directions(rulekit.load(tmp_path / "book.json")) == {"debt_card": "up", "debt_car": "up"}
