import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from live_trial import TRIAL, book_approving, live_records
from pandas.testing import assert_frame_equal

import rulekit
from rulekit import RulekitError
from rulekit.analysis.monitoring.challenger import Mean, arm_means, changes, verdict_of
from rulekit.export.results import page_of
from rulekit.io.tables import limits
from rulekit.model.risk import Payoff


@pytest.fixture(scope="module")
def books():
    return book_approving(0.4), book_approving(0.85)


@pytest.fixture(scope="module")
def live(books):
    return live_records(*books)


def trial(books, live, **options):
    return rulekit.monitor(books[0], live, challenger=books[1], **TRIAL | options)


def paying(books, gain, loss):
    return replace(books[0], earlier_payoff=Payoff(gain, loss)), books[1]


def test_figures_against_pandas_with_young_loans(books, live):
    found = trial(paying(books, 0.2, 0.5), live, months_on_book="mob", mature=12).challenge
    variances, sizes = 0, []
    for arm, (_label, rows) in zip(found.arms.index, live.groupby("arm"), strict=True):
        is_booked, mature = rows["final"] == "Approved", rows[rows["mob"] >= 12]
        is_bad, rate = mature["y"] == "bad", is_booked.mean()
        assert found.arms.loc[arm].tolist() == [len(rows), is_booked.sum(), len(mature)]
        profit = mature["amount"] * np.where(is_bad, -0.5, 0.2)
        figures = [rate, is_bad.mean(), (rows["amount"] * is_booked).mean()]
        figures += [rate * (mature["amount"] * is_bad).mean(), rate * profit.mean()]
        assert found.effect[arm].tolist() == pytest.approx(figures)
        variances += rate**2 * profit.var() / len(mature)
        variances += profit.mean() ** 2 * is_booked.var() / len(rows)
        sizes.append(len(mature))
    time = 1 / (1 / sizes[0] + 1 / sizes[1]) / 200
    margin = math.sqrt(variances * (1 + 1 / time) * math.log((1 + time) / 0.05**2))
    change, _low, high = found.effect.loc["profit", "change":]
    assert margin * 0.999 < high - change < margin * 1.25  # the quieter arm's variance is raised


def test_each_arm_is_judged_by_its_own_book(books, live):
    found = trial(books, live)
    assert found.alerts.empty and found.challenge.verdict == "trade-off"
    assert found.overrides["override_rate"].max() < 0.1
    alone = rulekit.monitor(books[0], live[live["arm"] == "A"], actual="final")
    assert_frame_equal(found.rules, alone.rules)
    as_one = rulekit.monitor(books[0], live, actual="final", system="system")
    assert "deployment" in set(as_one.alerts["kind"])


def test_profit_decides_if_it_is_known(books):
    live = live_records(*books, n_rows=30_000)
    assert trial(paying(books, 1, 0.2), live).challenge.verdict == "better"
    assert trial(paying(books, 0.05, 1), live).challenge.verdict == "worse"


@pytest.mark.parametrize(
    ("approvals", "bad_rate", "verdict"),
    [
        ((0.02, 0.04), (-0.004, 0.004), "better"),
        ((0.02, 0.04), (-0.004, 0.02), "open"),
        ((-0.06, -0.04), (-0.03, 0.004), "open"),
        ((-0.06, -0.04), (-0.03, -0.01), "trade-off"),
        ((-0.01, 0.01), (0.01, 0.03), "worse"),
        ((-0.01, 0.01), (-0.004, 0.004), "same"),
        ((0.02, 0.04), (math.nan, math.nan), "open"),
    ],
)
def test_verdicts(approvals, bad_rate, verdict):
    assert (
        verdict_of({"approval_rate": (0.7, *approvals), "approved_bad_rate": (0.1, *bad_rate)})
        == verdict
    )


def test_the_loans_needed_give_a_verdict_and_fewer_do_not(books, live):
    small = live[:300]
    found = trial(books, small).challenge
    assert found.verdict == "open"
    growth = 1 + found.loans_needed / found.arms["outcomes"].sum()
    counted = [book_approving(rate, weight="w", weights_are_counts=True) for rate in (0.4, 0.85)]
    for factor, is_open in ((0.85, True), (1.15, False)):
        grown = trial(counted, small.assign(w=growth * factor)).challenge
        assert (verdict_of(grown.effect.T.to_dict("list")) == "open") == is_open


def test_monthly_looks_keep_their_error_rate_where_ordinary_intervals_do_not():
    random, n_trials = np.random.default_rng(0), 200
    counts = random.multinomial(500, [0.3, 0.63, 0.07], (n_trials, 2, 24)).cumsum(axis=2)
    groups = {"outcome": np.array([-1, 0, 1]), "is_booked": np.array([False, True, True])}
    n_false = 0
    for looks in counts.swapaxes(1, 2):
        arms = (
            [arm_means(groups | {"weights": n, "squares": n}, None) for n in at] for at in looks
        )
        n_false += any(row[3] * row[4] > 0 for each in arms for row in changes(*each).values())
    booked = counts[..., 1:].sum(axis=-1)
    rates = counts[..., 2] / booked
    errors = np.sqrt((rates * (1 - rates) / booked).sum(axis=1))
    n_ordinary = (abs(rates[:, 0] - rates[:, 1]) > 1.96 * errors).any(axis=1).sum()
    assert n_false <= 0.05 * n_trials and n_ordinary > 0.15 * n_trials


def test_a_few_loans_get_no_interval():
    rows = changes({"bad_rate": Mean(0.1, 0.09, 5000)}, {"bad_rate": Mean(1, 0, 3)})
    assert np.isnan(rows["bad_rate"][3:]).all()


def test_arms_that_are_not_alike_get_an_alert_and_no_verdict(books, live):
    is_risky = books[0].apply(live)["decision"] != "approve"
    in_part = (live["arm"] == "B") & (live.index % 3 > 0)
    for rows in (is_risky, live["mob"] > 12):
        found = trial(books, live[~(in_part & rows)], months_on_book="mob")
        assert found.challenge.verdict == "unlike"
        assert "arms" in set(found.alerts["kind"])


def test_arms_are_matched_by_name_or_refused(books, live):
    named = live.assign(arm=live["arm"].map({"A": "control", "B": "Challenger"}))
    found = trial(books, named, challenger_label=None)
    assert_frame_equal(found.challenge.effect, trial(books, live).challenge.effect)
    assert trial(books, live.assign(y=live["truth"])).challenge  # outcomes for all prove no swap
    no_amounts = replace(books[1], schema=replace(books[1].schema, exposure=None))
    for table, options, message in (
        (live, {"challenger_label": None}, "Say which"),
        (live, {"challenger_label": "C"}, "Say which"),
        (live, {"arm": None}, "go together"),
        (live.assign(arm=live["arm"].mask(live.index == 3)), {}, "two labels and no blanks"),
        (live.assign(arm=live["arm"].mask(live.index == 3, "C")), {}, "two labels"),
        (live.assign(arm="B"), {}, "two labels"),
        (live[live["final"] == "Approved"], {}, "every applicant"),
        (live, {"challenger_label": "A"}, "other arm's book"),
        (live, {"challenger_label": "A", "system": None, "actual": None}, "other arm's book"),
    ):
        with pytest.raises(RulekitError, match=message):
            trial(books, table, **options)
    with pytest.raises(RulekitError, match="same target"):
        trial((books[0], no_amounts), live)


def test_weights_that_are_counts_equal_repeated_rows(live):
    counted = [book_approving(rate, weight="w", weights_are_counts=True) for rate in (0.4, 0.85)]
    weights = live.index % 3 + 1
    short, long = live.assign(w=weights), live.loc[live.index.repeat(weights)].assign(w=1)
    here, there = trial(counted, short), trial(counted, long)
    assert_frame_equal(here.challenge.effect, there.challenge.effect)
    assert_frame_equal(here.overrides, there.overrides)


def test_a_file_in_parts_and_the_command(run, books, live, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(limits, "PART_BYTES", 100_000)
    rulekit.save(books[0], "old.json"), rulekit.save(books[1], "new.json")
    live = live.sort_values("arm")  # so that most parts hold one arm
    live.to_csv("live.csv", index=False)
    whole = trial(books, pd.read_csv("live.csv"))
    parts = rulekit.workflow.monitor("old.json", "live.csv", challenger="new.json", **TRIAL)
    assert_frame_equal(parts.overrides, whole.overrides)
    assert_frame_equal(parts.challenge.effect, whole.challenge.effect)
    flags = ("--challenger", "new.json", "--arm", "arm", "--challenger-label", "B")
    done = run("monitor", "old.json", "live.csv", *flags, "--out", "page.html")
    assert done.status == 0 and "The challenger is a trade-off" in done.out


def test_a_challenger_that_is_worse_is_an_alert(books):
    live = live_records(*books, n_rows=30_000)
    assert trial(paying(books, 1, 0.2), live).alerts.empty
    found = trial(paying(books, 0.05, 1), live)
    assert found.alerts["kind"].tolist() == ["challenger"]
    page = page_of(found)
    assert page.finding.startswith("Act now. Stop") and "champion's arm" in page.warnings[0]


@pytest.mark.parametrize("actual", ["final", None])
def test_a_date_of_application_shows_no_loan(books, live, actual):
    dated = live.assign(mob=live.index % 24)
    here, there = (trial(books, dated, actual=actual, months_on_book=c) for c in ("mob", None))
    assert here.challenge.arms["booked"].equals(there.challenge.arms["booked"])
    assert here.summary["exposure"][0] == there.summary["exposure"][0]
