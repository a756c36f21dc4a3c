"""The search for rules against brute force, and the falling lists that it makes."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from tables import learn, random_book, random_loans

import rulekit
from rulekit.induction.features import Feature
from rulekit.induction.menu import Menu, MenuSums
from rulekit.induction.rows import TrainingSet
from rulekit.induction.rule_lists import Ranking
from rulekit.induction.rule_search import Goal, RuleSearch

N_ROWS = 300


def small_problem(seed, n_bins):
    """Give three features, a menu, the rows that meet each condition, and the outcomes."""
    random = np.random.default_rng(seed)
    codes = random.integers(1, n_bins + 1, (3, N_ROWS))
    chances = random.random((n_bins + 1,) * 3)[tuple(codes)]
    is_bad = (random.random(N_ROWS) < chances**2).astype(np.intp)
    features = [Feature("ordered", each, n_bins) for each in codes]
    menu = Menu.of(TrainingSet(features, is_bad, 2), is_bad[None], is_whole=True)
    meets = np.array([menu.accepts(n)[codes[feature]] for n, feature in enumerate(menu.feature_of)])
    return features, menu, meets, is_bad


def every_list(n_conditions):
    """Yield each list of up to two rules, of up to two conditions."""
    rules = [each for n in (1, 2) for each in itertools.combinations(range(n_conditions), n)]
    for n_rules in range(3):
        yield from itertools.permutations(rules, n_rules)


def places(rules, meets):
    matches = [meets[list(rule)].all(axis=0) for rule in rules]
    return np.argmax([*matches, np.ones(N_ROWS, bool)], axis=0)


def test_a_menu_adds_up_all_its_conditions_at_once():
    features, menu, meets, _ = small_problem(0, n_bins=6)
    rows, values = np.arange(0, N_ROWS, 3), np.random.default_rng(0).normal(size=(N_ROWS // 3, 2))
    assert len(meets) == 3 * 5 * 2
    np.testing.assert_allclose(MenuSums(menu, features)(rows, values), meets[:, rows] @ values)


def test_a_ranking_is_worth_its_gini():
    _, _, meets, is_bad = small_problem(0, n_bins=4)
    place = places([(0, 7), (13,), (4,)], meets)
    sums = np.array([[np.bincount(place)], [np.bincount(place, is_bad)]])
    worth = Ranking(np.empty(0), price=1, min_size=0).worth(sums)
    assert worth == pytest.approx([2 * roc_auc_score(is_bad, -place) - 1])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_capped", [False, True], ids=["Gini", "bads under a cap"])
def test_the_search_finds_what_brute_force_does(seed, is_capped):
    features, menu, meets, is_bad = small_problem(seed, n_bins=3)
    ones, least, cap = np.ones(N_ROWS), 20, 100
    if is_capped:
        goal = Goal(np.array([ones, ones, is_bad]), 0.5, least, [cap])
    else:
        goal = Ranking(np.array([ones, ones, is_bad]), 0.005, least)

    def score(rules):
        place = places(rules, meets)
        loans, bads = (np.bincount(place, each, len(rules) + 1) for each in (ones, is_bad))
        if loans.min() < least or (is_capped and loans[:-1].sum() > cap):
            return -np.inf
        pairs = np.outer(bads, loans - bads)
        gini = (np.triu(pairs).sum() - np.tril(pairs).sum()) / pairs.sum()
        return (bads[:-1].sum() if is_capped else gini) - goal.price * sum(map(len, rules))

    found = RuleSearch(features, menu, 2).improve(goal, [], max_rules=2, n_steps=300, seed=0)
    assert score(found) == pytest.approx(max(map(score, every_list(len(meets)))))


def test_limits_that_no_list_can_keep_give_no_rules():
    features, menu, _, is_bad = small_problem(0, n_bins=3)
    goal = Goal(np.array([np.ones(N_ROWS), np.ones(N_ROWS), is_bad]), 0.5, min_size=50, caps=[40])
    search = RuleSearch(features, menu, 2)
    assert search.improve(goal, [(0,), (5,)], max_rules=2, n_steps=20, seed=0) == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_risk_falls_down_a_list_and_no_better_value_raises_it(seed):
    book = random_book(seed, kind="list", monotone={"income": "down", "age": "up", "ratio": "up"})
    risks = [rule.risk for rule in book.rules]
    assert len(risks) > 3 and risks == sorted(risks, reverse=True)
    assert max(len(rule.conditions) for rule in book.rules) <= 3

    table = random_loans(seed).dropna()[:100]
    for name, sign in (("income", -1), ("age", 1), ("ratio", 1)):
        values = sorted(table[name].quantile(np.linspace(0, 1, 15)).round(), reverse=sign < 0)
        tried = book.apply(table.drop(columns=name).merge(pd.Series(values, name=name), "cross"))
        known = tried["risk"].where(tried["rule"] != "DEFAULT").to_numpy().reshape(len(table), -1)
        assert np.isfinite(known).mean() > 0.5 and not (np.diff(known) < 0).any()


@pytest.mark.slow
@pytest.mark.parametrize("max_bins", [64, None])
def test_a_planted_list_is_found(max_bins):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(0, 10, (4000, 4)), columns=["a", "b", "c", "noise"])
    planted = [(table["a"] > 6) & (table["b"] <= 3), table["c"] > 5]
    chance = np.select(planted, [0.8, 0.35], 0.05)
    table["y"] = np.where(random.random(4000) < chance, "bad", "good")
    book = learn(table, kind="list", max_rules=3, max_bins=max_bins)
    assert (book.apply(table)["rule"] == np.select(planted, ["R01", "R02"], "R03")).all()
    # The rules are open at their risky ends, and only real loans are counted.
    assert book.apply(table[:1].assign(a=12, b=0))["rule"].tolist() == ["R01"]
    assert book.to_frame()["rows"].sum() == len(table)


@pytest.mark.slow
def test_blanks_that_are_not_known_to_be_safe_go_with_the_risky_values():
    random = np.random.default_rng(0)
    x = random.integers(0, 10, 2000).astype(float)
    is_bad = random.random(2000) < np.where(x > 6, 0.6, 0.1)
    x[:40], is_bad[:40] = np.nan, np.arange(40) < 7
    table = pd.DataFrame({"x": x, "y": np.where(is_bad, "bad", "good")})
    assert set(learn(table, kind="list").apply(table[:40])["rule"]) == {"R01"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_shuffled_outcomes_give_almost_no_list_and_no_mined_rule(loans, seed):
    table = loans.assign(Status=np.random.default_rng(seed).permutation(loans["Status"]))
    assert len(rulekit.learn(table, target="Status", bad="bad", kind="list").rules) <= 3
    assert rulekit.mine(table, target="Status", bad="bad").empty
