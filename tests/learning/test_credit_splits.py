"""The credit preset cuts at round numbers, and doubts blanks."""

import numpy as np
import pandas as pd
import pytest
from tables import learn

from rulekit.induction.features import find_round_edges

pytestmark = pytest.mark.filterwarnings("ignore::rulekit.RulekitWarning")


def loans_of(groups):
    """Each group is a value of x, its number of loans, and its number of bads."""
    rows = [
        (x, "bad" if row < n_bads else "good") for x, size, n_bads in groups for row in range(size)
    ]
    return pd.DataFrame(rows, columns=["x", "y"])


def step_after(last_safe, values, bads_above):
    return loans_of((x, 20, 2 if x <= last_safe else bads_above) for x in values)


def first_cut(loans, **options):
    return learn(loans, max_rules=2, **options).tree[1].condition.high


# Cutting at 110 misplaces 40 loans. The likelihood-ratio statistics are 0.9 and 82.
@pytest.mark.parametrize("bads_above, cut", [(4, 110), (18, 112)])
def test_a_cut_is_round_unless_a_finer_one_is_better_beyond_chance(bads_above, cut):
    loans = step_after(112, range(82, 142), bads_above)
    assert first_cut(loans) == cut
    assert first_cut(loans, max_bins=None) == 112.5


@pytest.mark.parametrize("are_counts, cut", [(False, 110), (True, 112)])
def test_large_weights_are_no_evidence_for_a_finer_cut_unless_they_are_counts(are_counts, cut):
    loans = step_after(112, range(82, 142), 4).assign(w=100)
    assert first_cut(loans, weight="w", weights_are_counts=are_counts) == cut


def test_a_narrow_column_can_be_cut_though_it_has_no_round_number():
    assert first_cut(step_after(713, range(711, 719), 5)) == 713


def test_the_round_edges_of_amounts_have_two_digits_at_most():
    amounts = np.random.default_rng(0).lognormal(7, 0.5, 5000).round()
    edges, is_round = find_round_edges(amounts, None, 64)
    assert {500, 1000, 1200, 1500, 2000} <= set(edges[is_round])
    assert all(len(f"{edge:.0f}".rstrip("0")) <= 2 for edge in edges[is_round])
    assert not is_round.all()


@pytest.mark.parametrize("safe, risky", [(1, 2), (2, 1), ("own", "rent")])
@pytest.mark.parametrize(
    "n_blanks, n_bads, is_with_safe",
    # About 20% of all loans go bad. The blanks' 95% intervals end at 26% and at 14%.
    [(30, 3, False), (300, 30, True)],
)
def test_blanks_join_the_safe_only_if_they_are_safe_beyond_chance(
    safe, risky, n_blanks, n_bads, is_with_safe
):
    loans = loans_of([(safe, 1000, 100), (risky, 1000, 300), (None, n_blanks, n_bads)])
    rules = learn(loans, max_rules=2).apply(pd.DataFrame({"x": [None, safe, risky]}))["rule"]
    assert rules[1] != rules[2]
    assert rules[0] == rules[1 if is_with_safe else 2]


def test_bad_blanks_cannot_make_the_best_values_look_like_the_riskier_branch():
    loans = loans_of([("own", 100, 5), ("rent", 2000, 300), (None, 200, 150)])
    rules = learn(loans, max_rules=2).apply(pd.DataFrame({"x": [None, "own"]}))["rule"]
    assert rules[0] != rules[1]
