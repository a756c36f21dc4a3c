"""Limits are read, resolved, put in linear form and explained."""

import numpy as np
import pandas as pd
import pytest

from rulekit._utils.validation import validated
from rulekit.errors import RulekitError
from rulekit.model.limits import Limit, Loans, figures_of, meets, require_met, resolve_limits
from rulekit.model.tally import Ledger
from rulekit.settings import LIMIT_SETTINGS, CutoffSettings


def settings(**given):
    return validated(CutoffSettings, given)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (["80%"], 0.8),
        ({"overall": "same"}, "same"),
        ("term=same", {"term": "same"}),
        ({"term": {60.0: "60%"}}, {"term": {"60": 0.6}}),
        (
            [0.8, "term=same", "term:>=60: long=60%"],
            {"overall": 0.8, "term": {"*": "same", ">=60: long": 0.6}},
        ),
    ],
)
def test_spellings(given, meant):
    assert settings(min_approval_rate=given).min_approval_rate == meant
    assert settings(min_approval_rate=meant).min_approval_rate == meant


@pytest.mark.parametrize("given", [80, True, "today", {"term": {}}, ["10%", "20%"], float("nan")])
def test_a_wrong_bound_is_refused(given):
    with pytest.raises(RulekitError, match="`max_refer_rate=`"):
        settings(max_refer_rate=given)


def by_pandas(setting, rows):
    """`rows` has each loan's decision, weight, amount lent, and whether it went bad."""
    approved = rows[rows.decision == "approve"]
    known = approved[approved.bad >= 0]
    return {
        "min_approval_rate": approved.weight.sum() / rows.weight.sum(),
        "max_bad_rate": (known.weight * known.bad).sum() / (known.weight.sum() or np.nan),
        "max_refer_rate": rows.weight[rows.decision == "refer"].sum() / rows.weight.sum(),
        "min_lent": (approved.lent * approved.weight).sum(),
    }[setting]


def test_figures_and_linear_forms_agree_with_pandas():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"term": random.choice(["a", "b"], 60), "bad": random.integers(-1, 2, 60)})
    table["weight"], table["lent"] = weights, lent = random.uniform(1, 9, (2, 60))
    ledger = Ledger(table["bad"].to_numpy(), 2, {"weights": weights, "amounts": lent * weights})
    loans, candidates = Loans.of(ledger, table, ["term"]), random.integers(3, size=(12, 60))
    asked = settings(**dict.fromkeys(LIMIT_SETTINGS, ("same", "term=same")))
    limits = resolve_limits(asked, loans, today=candidates[0])

    def expected_figure(limit, decisions):
        rows = table.assign(decision=np.array(["approve", "refer", "decline"])[decisions])
        return by_pandas(limit.setting, rows[rows.term == limit.level] if limit.column else rows)

    figures = figures_of(limits, loans, candidates)
    expected = [[expected_figure(limit, each) for limit in limits] for each in candidates]
    assert figures == pytest.approx(np.array(expected))
    assert [limit.bound for limit in limits] == pytest.approx(expected[0])
    met = meets(limits, figures)
    assert met.shape == (12, 12)
    assert met[0].all()
    assert 0.2 < met.mean() < 0.8
    for limit, is_met in zip(limits, met.T, strict=True):
        values, cap = limit.linear_form(loans)
        assert list(values[candidates, range(60)].sum(axis=1) <= cap) == list(is_met)


def test_a_conflict_names_only_its_limits_and_what_is_attainable():
    limits = [Limit("min_lent", 5), Limit("min_approval_rate", 0.8), Limit("max_bad_rate", 0.2)]
    figures = np.array([[10, 0.7, 0.19], [20, 0.82, 0.213], [30, 0.9, 0.25]])
    assert list(require_met(limits[:2], figures[:, :2])) == [False, True, True]
    with pytest.raises(RulekitError) as caught:
        require_met(limits, figures)
    assert str(caught.value) == (
        "`min_approval_rate=` and `max_bad_rate=` cannot be met together. With the bad rate among "
        "approvals at most 20.0%, the highest possible approval rate is 70.0%, but it must be at "
        "least 80.0%. With the approval rate at least 80.0%, the lowest possible bad rate among "
        "approvals is 21.3%, but it must be at most 20.0%."
    )
