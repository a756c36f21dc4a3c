"""The search that serves large trees and lists, and what happens at the limit of a search."""

import numpy as np
import pytest
from random_books import LIMITS, PLAIN_COLUMNS, written_book

import rulekit
from rulekit.analysis.explanation import explain, searches
from rulekit.analysis.explanation.searches import choose_by_program
from rulekit.export.html import render_page
from rulekit.export.pages.explanation import explanation_page


@pytest.fixture
def costs_of_both_searches(monkeypatch):
    """Have every book searched best first, and record that cost beside the solver's."""
    recorded = []

    def cost(columns, chosen):
        if chosen is None:
            return -1
        return sum(column.costs[at] for column, at in zip(columns, chosen, strict=True))

    def search_twice(book, columns):
        chosen = searches.choose_best_first(book, columns)
        recorded.append((cost(columns, chosen), cost(columns, choose_by_program(book, columns))))
        return chosen

    monkeypatch.setattr(explain, "_MAX_RULES_FOR_SOLVER", 0)
    monkeypatch.setattr(explain, "choose_best_first", search_twice)
    return recorded


@pytest.mark.slow
def test_best_first_is_as_cheap_as_the_solver_on_random_lists(costs_of_both_searches):
    values = {
        "age": [0.5, 1.5, 4.5, None],
        "arrears": [0.5, 2.5, 4.5, None],
        "home": ["own", "rent", None],
        "town": ["north", "south", None],
    }
    for seed in range(30):
        book = written_book(seed, "list", PLAIN_COLUMNS, LIMITS, n_rules=12)
        random = np.random.default_rng(seed)
        for fixed in ([], ["age"], ["home", "arrears"]):
            applicant = {name: each[random.integers(len(each))] for name, each in values.items()}
            rulekit.explain(book, applicant, fixed=fixed)
    ours, solvers = np.transpose(costs_of_both_searches)
    assert ours == pytest.approx(solvers)
    assert (ours == -1).any() and (ours > 2).any()  # some cannot be approved, and some move far


@pytest.mark.parametrize("kind", ["tree", "list"])
@pytest.mark.slow
def test_best_first_is_as_cheap_as_the_solver_under_a_policy(kind, loans, costs_of_both_searches):
    policy = ["Age < 23 OR Amount > 2000"]
    book = rulekit.learn(loans, target="Status", bad="bad", kind=kind, policy=policy)
    for position in range(0, len(loans), 150):
        rulekit.explain(book, loans.iloc[position])
    ours, solvers = np.transpose(costs_of_both_searches)
    assert len(ours) > 5 and ours == pytest.approx(solvers)


@pytest.mark.parametrize("search", ["solver", "best first"])
def test_a_search_that_gives_up_says_so_and_keeps_the_reasons(search, book, loans, monkeypatch):
    applicant = loans[book.apply(loans)["decision"] == "decline"].iloc[0]
    whole = rulekit.explain(book, applicant)
    assert len(whole.changes) and not whole.search_gave_up
    if search == "solver":
        monkeypatch.setattr(searches, "MAX_TERMS", 10)
    else:
        monkeypatch.setattr(explain, "_MAX_RULES_FOR_SOLVER", 0)
        monkeypatch.setattr(searches, "MAX_REGIONS", 1)

    with pytest.warns(rulekit.RulekitWarning, match="reached its limit"):
        found = rulekit.explain(book, applicant)
    assert found.search_gave_up and found.changes.empty and found.approved_by is None
    assert (found.rule, found.reasons) == (whole.rule, whole.reasons)
    page = render_page(explanation_page(found)).decode()
    assert "reached its limit" in page and "No change" not in page
