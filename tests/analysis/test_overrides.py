import numpy as np
import pandas as pd
import pytest
from live_trial import book_approving, live_records
from scipy import stats

import rulekit
from rulekit import RulekitError
from rulekit.analysis.monitoring.significance import FALSE_ALARM_RATE, SHARES
from rulekit.export.results import page_of


@pytest.fixture(scope="module")
def book():
    return book_approving(0.6)


@pytest.fixture(scope="module")
def live(book):
    return live_records(book)


def largest(live, said):
    return live["rule"][live["system"] == said].mode()[0]


def alerts_of(found, kind):
    return found.alerts[found.alerts["kind"] == kind]


def test_figures_against_pandas(book, live):
    found = rulekit.monitor(book, live, actual="final")
    assert found.alerts.empty
    expected = {rule: each.bad_rate for rule, each in book.samples["test"].by_rule.items()}
    assert set(found.overrides["rule"]) == {"all", *live["rule"]}
    for row in found.overrides.itertuples():
        rows = live[
            (live["system"] == row.said) & ((live["rule"] == row.rule) | (row.rule == "all"))
        ]
        booked, n_declined = rows[rows["final"] == "Approved"], (rows["final"] == "Rejected").sum()
        assert (row.rows, row.approve, row.decline) == (len(rows), len(booked), n_declined)
        assert row.open == (rows["final"].fillna("Withdrawn") == "Withdrawn").sum()
        overturned = {"approve": n_declined, "decline": len(booked), "refer": np.nan}[row.said]
        rates = [overturned / (len(booked) + n_declined), (booked["y"] == "bad").mean()]
        assert [row.override_rate, row.bad_rate] == pytest.approx(rates, nan_ok=True)
        assert row.expected_bad_rate == pytest.approx(booked["rule"].map(expected).mean())
    assert found.summary["exposure"][0] == live["amount"][live["final"] == "Approved"].sum()


@pytest.mark.parametrize(("said", "final"), [("approve", "Rejected"), ("decline", "Approved")])
def test_a_rule_is_named_exactly_when_the_binomial_test_says_so(book, live, said, final):
    rule = largest(live, said)
    own = live.index[(live["rule"] == rule) & live["final"].isin(["Approved", "Rejected"])]
    n_tests = live["rule"][live["system"] != "refer"].nunique()
    least = (
        int(stats.binom.isf(FALSE_ALARM_RATE * SHARES["overrides"] / n_tests, len(own), 0.2)) + 1
    )
    for n_overturned, named in ((least - 1, []), (least, [rule])):
        changed = live.copy()
        changed.loc[own, "final"] = said
        changed.loc[own[:n_overturned], "final"] = final
        found = rulekit.monitor(book, changed, actual="final")
        assert alerts_of(found, "overrides")["subject"].tolist() == named


def test_referrals_are_never_overrides(book, live):
    for final in ("Approved", "Rejected"):
        changed = live.assign(final=live["final"].mask(live["system"] == "refer", final))
        assert alerts_of(rulekit.monitor(book, changed, actual="final"), "overrides").empty


def test_booked_loans_alone_give_no_override_rate(book, live):
    found = rulekit.monitor(book, live[live["final"] == "Approved"], actual="final")
    assert found.overrides["override_rate"].isna().all() and found.alerts.empty
    assert found.overrides["bad_rate"].notna().all()


def test_an_outcome_recorded_as_declined_is_left_out_and_told(book, live):
    rows = live.index[live["final"] == "Rejected"][:7]
    odd = live.assign(y=live["y"].mask(live.index.isin(rows), "bad"))
    usual, found = (rulekit.monitor(book, each, actual="final") for each in (live, odd))
    pd.testing.assert_series_equal(found.overrides["bad_rate"], usual.overrides["bad_rate"])
    assert "recorded as declined, which they leave out: 7." in repr(page_of(found))


def test_a_faulty_deployment_comes_first_and_is_no_override(book, live):
    rule = largest(live, "decline")
    is_wrong = live["rule"] == rule
    faulty = live.assign(
        system=live["system"].mask(is_wrong, "approve"),
        final=live["final"].mask(is_wrong, "Approved"),
    )
    found = rulekit.monitor(book, faulty, actual="final", system="system")
    assert found.alerts[["kind", "subject"]].iloc[0].tolist() == ["deployment", rule]
    assert f"{is_wrong.sum():,}" in found.alerts["message"][0]
    assert alerts_of(found, "overrides").empty
    assert len(alerts_of(rulekit.monitor(book, faulty, actual="final"), "overrides")) == 1


def test_one_difference_is_enough_and_a_blank_is_none(book, live):
    system = live["system"].mask(live.index % 9 == 0)
    assert rulekit.monitor(book, live.assign(system=system), system="system").alerts.empty
    system[(system == "decline").idxmax()] = "refer"
    found = rulekit.monitor(book, live.assign(system=system), system="system")
    assert found.alerts["kind"].tolist() == ["deployment"] and "approve" not in found.overrides


def test_labels_of_the_lenders_own(book, live):
    coded = live.assign(final=live["final"].map({"Approved": 1, "Rejected": 2, "Withdrawn": 9}))
    with pytest.raises(RulekitError, match=r'"1", "2", "9".*`approved=`.*`withdrawn=`'):
        rulekit.monitor(book, coded, actual="final")
    with pytest.raises(RulekitError, match='never holds "7"'):
        rulekit.monitor(book, coded, actual="final", approved=[7])
    found = rulekit.monitor(book, coded, actual="final", approved=1, rejected=2, withdrawn=[9])
    assert found.overrides.equals(rulekit.monitor(book, live, actual="final").overrides)
    on_hold = live.assign(final=live["final"].replace("Withdrawn", "On hold"))
    with pytest.raises(RulekitError, match=r'"On hold".*`rejected=`'):
        rulekit.monitor(book, on_hold, actual="final", approved="Approved")


@pytest.mark.parametrize(
    "keyword", ["approved", "referred", "rejected", "withdrawn", "challenger_label"]
)
def test_a_label_without_its_column_is_refused(book, live, keyword):
    with pytest.raises(RulekitError, match=f"`{keyword}=`"):
        rulekit.monitor(book, live, **{keyword: 0})


def test_recorded_declines_show_that_a_loss_of_declines_is_real(book, live):
    few = live[(live["system"] == "approve") | (live.index % 20 == 0)].drop(columns="y")
    assert "If they are all the applicants" in page_of(rulekit.monitor(book, few)).finding
    found = rulekit.monitor(book, few, actual="final")
    assert not found.is_booked_only and "rules" in set(alerts_of(found, "psi")["subject"])


def test_a_faulty_deployment_names_every_rule(book, live):
    found = rulekit.monitor(book, live.assign(system="approve"), system="system")
    assert all(rule in repr(found) for rule in set(live["rule"][live["system"] != "approve"]))


def test_a_file_written_by_score_agrees_with_its_book(run, book, live, tmp_path):
    rulekit.save(book, path := tmp_path / "book.json")
    live.drop(columns="rule").to_csv(tmp_path / "new.csv", index=False)
    assert run("score", path, tmp_path / "new.csv", "--out", tmp_path / "scored.csv").status == 0
    done = run("monitor", path, tmp_path / "scored.csv", "--system", "decision")
    assert done.status == 0 and "recorded decisions are the book's" in done.out


def test_the_page_leads_with_the_flagged_rules_and_folds_the_rest(book, live):
    rule = largest(live, "decline")
    overturned = live.assign(final=live["final"].mask(live["rule"] == rule, "Approved"))
    found = rulekit.monitor(book, overturned, actual="final")
    [section] = [each for each in page_of(found).sections if each.id == "overrides"]
    leading, rest = section.blocks
    assert {row[0] for row in leading.rows} == {"All rules", rule}
    assert rest.folded and len(leading.rows) + len(rest.rows) == len(found.overrides)
