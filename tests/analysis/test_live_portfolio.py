"""Portfolios whose truth is known: booked loans alone, young loans, and underwriters' choices."""

import sqlite3

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import rulekit
from rulekit import RulekitError, RulekitWarning
from rulekit.export.blocks import Table
from rulekit.export.pages.monitoring import monitoring_page

AS_OF = {"booked_on": "booked", "as_of": "2025-12-31"}
TABLES = ("summary", "rules", "stability", "quality", "approvals", "vintages", "alerts")


def applicants(seed, n_rows, times=1.0):
    """A bad loan goes bad in one of its first 12 months. `hunch` is known only to underwriters."""
    random = np.random.default_rng(seed)
    debt, tenure, hunch = random.normal(size=(3, n_rows))
    mob = random.integers(0, 24, n_rows)
    risk = 1 / (1 + np.exp(2 - 1.2 * debt + 0.6 * tenure - hunch))
    risk *= times(mob) if callable(times) else times
    bad = (random.random(n_rows) < risk).astype(float)
    columns = {"debt": debt.round(2), "tenure": tenure.round(2), "hunch": hunch, "bad": bad}
    return pd.DataFrame(columns).assign(
        amount=random.integers(1, 50, n_rows) * 100,
        mob=mob,
        booked=(np.datetime64("2025-12") - mob).astype("datetime64[D]").astype(str),
        went=np.where(bad, random.integers(1, 13, n_rows), np.nan),
        shop=np.where(debt + hunch > 0.5, "web", "branch"),
    )


def learned(**options):
    columns = ["debt", "tenure", "amount", "bad"]
    train = applicants(0, 6000)[columns]
    book = rulekit.learn(train, target="bad", bad=1, exposure="amount", **options)
    return rulekit.evaluate(book, test=applicants(1, 4000)[columns]).book


@pytest.fixture(scope="module")
def book():
    return learned(max_rules=8)


def approved(book, rows):
    return book.apply(rows)["decision"] == "approve"


def booked(book, rows):
    return rows[approved(book, rows)]


def so_far(rows, open_loans=0.0):
    """Hide the bads that are still to come. `open_loans` is the outcome of a young good loan."""
    is_open = (rows["mob"] < 12) & ~(rows["went"] <= rows["mob"])
    return rows.assign(bad=rows["bad"].mask(is_open, open_loans), went=rows["went"].mask(is_open))


def alerts(book, rows, **options):
    return set(map(tuple, rulekit.monitor(book, rows, **options).alerts.iloc[:, :3].to_numpy()))


def test_approvals_are_compared_with_what_was_expected_of_them(book):
    holdout = applicants(1, 4000)
    is_approved = approved(book, holdout)
    live = holdout.assign(bad=holdout["bad"].where(is_approved))
    found = rulekit.monitor(book, live)
    overall = found.summary.iloc[0]
    assert found.alerts.empty and not found.is_booked_only
    for name in ("bad_rate", "expected_bad_rate", "approved_bad_rate"):
        assert overall[name] == pytest.approx(live["bad"].mean())

    # Approvals that are as bad as all the applicants were are an alert.
    goods = live.index[live["bad"] == 0]
    n_more = round((holdout["bad"].mean() - live["bad"].mean()) * is_approved.sum())
    live.loc[goods[:n_more], "bad"] = 1
    assert ("all", "bad_rate", "") in alerts(book, live)

    lent = found.rules.set_index("rule")["exposure"]
    assert not any(lent[rule.id] for rule in book.rules if rule.decision != "approve")
    assert lent.sum() == overall["exposure"] == holdout["amount"][is_approved].sum()
    assert rulekit.monitor(book, live, **AS_OF).summary["exposure"][0] == lent.sum()


@pytest.mark.parametrize("kind", ["tree", "points"])
def test_gini_is_set_beside_that_of_the_same_loans_in_development(kind):
    book = learned(kind=kind, max_rules=8)
    then, now = (booked(book, applicants(seed, 4000)) for seed in (1, 2))
    ginis = [2 * roc_auc_score(rows["bad"], book.apply(rows)["risk"]) - 1 for rows in (then, now)]
    same, later = (rulekit.monitor(book, rows).summary.iloc[0] for rows in (then, now))
    assert (same["expected_gini"], later["gini"]) == pytest.approx(ginis)
    assert later["expected_gini"] == pytest.approx(ginis[0], abs=0.03)


def test_underwriters_choices_neither_raise_an_alert_nor_hide_one(book):
    for times, is_worse in ((1.0, False), (1.5, True)):
        rows = applicants(3, 8000, times)
        loans = rows[approved(book, rows) | (rows["hunch"] < -0.3)]
        found = alerts(book, loans, by="booked")
        assert ("all", "bad_rate", "") in found if is_worse else not found


def test_a_table_of_booked_loans_is_no_shift_but_a_broken_column_is(book):
    rows = applicants(4, 20_000)
    loans = booked(book, rows)
    for table in (loans, loans.drop(columns="bad")):
        found = rulekit.monitor(book, table, by="booked")
        assert found.is_booked_only and found.alerts.empty
    assert "booked loans" in monitoring_page(found).warnings[0]
    assert set(found.stability.query("period == 'all' and kind == 'column'")["status"]) == {
        "not judged"
    }
    assert not alerts(book, rows.assign(booked=rows["booked"].where(approved(book, rows))), **AS_OF)
    assert ("all", "psi", "debt") in alerts(book, rows.assign(debt=-0.5))
    # The declined are here, with no outcome, so it is a shift if they are few.
    safer = rows.assign(debt=rows["debt"] - 1)
    safer["bad"] = safer["bad"].where(approved(book, safer))
    assert ("all", "psi", "rules") in alerts(book, safer)


def test_a_very_large_table_does_not_alarm_on_the_luck_of_the_holdout(book):
    assert not alerts(book, applicants(5, 300_000))


@pytest.mark.parametrize("open_loans", [0.0, np.nan])
@pytest.mark.parametrize(
    "options",
    [
        {"by": "booked"},
        {"months_on_book": "mob"},
        {"months_on_book": "mob", "mature": 12},
        AS_OF | {"months_to_bad": "went"},
    ],
)
def test_immaturity_neither_raises_an_alert_nor_hides_one(book, options, open_loans):
    same, worse = (so_far(booked(book, applicants(6, 20_000, t)), open_loans) for t in (1, 1.35))
    assert not alerts(book, same, **options)
    assert ("all", "bad_rate", "") in alerts(book, worse, **options)


def test_young_loans_count_neither_as_good_nor_as_bad(book):
    loans = so_far(booked(book, applicants(7, 6000)))
    overall = rulekit.monitor(book, loans, **AS_OF, mature=12).summary.iloc[0]
    assert overall["bad_rate"] == pytest.approx(loans["bad"][loans["mob"] >= 12].mean())
    assert overall["young"] == (loans["mob"] < 12).sum()
    awful = so_far(booked(book, applicants(7, 12_000, 4)).query("5 < mob < 12"))
    assert ("all", "bad_rate", "") in alerts(book, awful, **AS_OF, mature=12)


def test_a_young_cohort_is_judged_by_earlier_ones_at_its_age(book):
    loans = so_far(booked(book, applicants(8, 60_000, lambda mob: np.where(mob == 4, 2.5, 1))))
    found = rulekit.monitor(book, loans, **AS_OF, mature=12, months_to_bad="went")
    assert ("2025-08", "vintage") in zip(found.alerts["period"], found.alerts["kind"], strict=True)
    assert set(found.alerts["period"]) <= {"2025-08", "all"}
    cohort = found.approvals.set_index("period").loc["2025-08"]
    earlier = (loans["went"] <= 4)[loans["mob"] > 4].mean()
    assert cohort["expected_bad_rate"] == pytest.approx(earlier, rel=0.05)
    curve = found.vintages.query("cohort == '2025-03'")["bad_rate"]
    went = loans["went"][loans["mob"] == 9]
    assert list(curve) == pytest.approx([(went <= age).mean() for age in range(10)])


def test_a_segment_is_compared_with_its_own_past(book):
    rows = applicants(9, 20_000)
    assert not alerts(book, rows, by="shop") and not alerts(book, rows, by="shop", **AS_OF)
    is_late = (rows["shop"] == "branch") & (rows["mob"] < 12)
    worse = rows.assign(bad=rows["bad"].mask(is_late & (rows.index % 25 == 0), 1))
    found = alerts(book, worse, by="shop", **AS_OF)
    assert ("branch", "bad_rate", "") in found and "web" not in {each[0] for each in found}
    moved = rows.assign(tenure=rows["tenure"] + is_late)
    assert ("branch", "psi", "tenure") in alerts(book, moved, by="shop", **AS_OF)


def test_parts_a_database_and_a_file_give_the_same(book, run, tmp_path):
    loans = so_far(applicants(10, 3000, 1.5))
    options = {"by": "shop", "booked_on": "booked", "months_on_book": "mob"}
    options |= {"months_to_bad": "went", "mature": 12}
    connection = sqlite3.connect(":memory:")
    loans.to_sql("loans", connection)
    loans.to_csv(tmp_path / "loans.csv", index=False)
    rulekit.save(book, tmp_path / "book.json")
    whole = rulekit.monitor(book, loans, **options)
    for other in (
        rulekit.monitor(book, [loans[:5], loans[5:]], **options),
        rulekit.monitor(book, rulekit.DatabaseTable(connection, "loans"), **options),
        rulekit.workflow.monitor(tmp_path / "book.json", tmp_path / "loans.csv", **options),
    ):
        for name in TABLES:
            pd.testing.assert_frame_equal(getattr(other, name), getattr(whole, name))
    connection.close()
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    done = run("monitor", tmp_path / "book.json", tmp_path / "loans.csv", *flags)
    assert done.status == 1 and "Each cohort" in done.out and "Each segment" in done.out


def test_ages_that_cannot_be_right_are_refused(book):
    rows = applicants(11, 500)
    by_month = rows.loc[rows.index.repeat(rows["mob"] + 1)]
    by_month = by_month.assign(mob=by_month.groupby(level=0).cumcount().to_numpy())
    for table, options, words in (
        (by_month, {"booked_on": "booked", "months_on_book": "mob"}, "one row for each loan"),
        (rows, {"mature": 12}, "needs each loan's age"),
        (rows, {"months_to_bad": "went"}, "needs each loan's age"),
        (rows, {"months_on_book": "mob", "mature": 0}, "number of months"),
        (rows, {"months_on_book": "shop"}, "number of months"),
        (rows, {"months_on_book": "amount"}, "number of months"),
        (rows, {"as_of": "2025-12-31"}, "goes with"),
        (rows, AS_OF | {"as_of": "2025-06-30"}, "dates after"),
        (rows, AS_OF | {"as_of": "soon"}, "not a date"),
        (rows, AS_OF | {"booked_on": "shop"}, "column of dates"),
        (rows.assign(went=np.nan), AS_OF | {"months_to_bad": "went"}, "is blank for"),
    ):
        with pytest.raises(RulekitError, match=words):
            rulekit.monitor(book, table, **options)


def test_the_page_has_a_line_for_each_cause_and_prints_what_is_flagged(book, tmp_path):
    rows = applicants(12, 24_000)
    rows["debt"] -= 1.5
    rows["bad"] = rows["bad"].where(approved(book, rows))
    rows.rename(columns={"debt": "DEBT"}).to_csv(tmp_path / "new.csv", index=False)
    rulekit.save(book, tmp_path / "book.json")
    with pytest.warns(RulekitWarning, match="DEBT"):
        found = rulekit.workflow.monitor(tmp_path / "book.json", tmp_path / "new.csv", by="booked")
    page = monitoring_page(found)
    assert page.finding.startswith("Act now.") and "DEBT" in page.warnings[0]
    assert all("2024-01 to 2025-12" in tile.context for tile in page.headlines)
    lines = page.sections[0].blocks[0].lines
    assert (found.alerts["kind"] == "psi").sum() > 40 and sum("PSI" in x for x in lines) == 1
    tables = [b for s in page.sections for b in s.blocks if isinstance(b, Table) and b.folded]
    for table in (each for each in tables if "in detail" in each.title):
        flagged = {index for index, row in enumerate(table.rows) if "⚑" in str(row)}
        assert flagged and table.printed_rows == flagged


@pytest.mark.parametrize("ages", [{"months_on_book": "mob"}, AS_OF])
def test_learning_leaves_young_loans_out(ages, tmp_path):
    rows = so_far(applicants(13, 2000))[["debt", "bad", "mob", "booked"]]
    options = {"target": "bad", "bad": 1, "guide": "none", "max_rules": 4}
    by_hand = rulekit.learn(rows[rows["mob"] >= 12][["debt", "bad"]], **options)
    rows = rows[["debt", "bad", *(ages[name] for name in ages if name != "as_of")]]
    rows.to_csv(tmp_path / "loans.csv", index=False)
    with pytest.warns(RulekitWarning, match="under 12 months old"):
        book = rulekit.learn(rows, mature=12, **ages, **options)
        built = rulekit.build(tmp_path / "loans.csv", mature=12, **ages, **options).book
    assert book.rules == by_hand.rules and [each.name for each in book.schema.columns] == ["debt"]
    n_mature = by_hand.samples["train"].total.n_rows
    assert sum(sample.total.n_rows for sample in built.samples.values()) == n_mature
    rulekit.save(built, tmp_path / "book.json")
    with pytest.warns(RulekitWarning, match="under 12 months old"):
        checked = rulekit.workflow.check(tmp_path / "book.json", data=tmp_path / "loans.csv")
    assert checked.book.samples["test"].total == built.samples["test"].total
    with pytest.raises(RulekitError, match="No loan is 30 months old"):
        rulekit.learn(rows, mature=30, **ages, **options)


def test_a_book_of_mature_loans_is_evaluated_on_mature_loans():
    train, test = (so_far(applicants(seed, 2000))[["debt", "bad", "mob"]] for seed in (13, 14))
    mature = test["bad"][test["mob"] >= 12]
    with pytest.warns(RulekitWarning, match="under 12 months old"):
        book = rulekit.learn(train, target="bad", bad=1, months_on_book="mob", mature=12)
        tested, counted = rulekit.evaluate(book, test=test).book, rulekit.recount(book, test)
    for total in (tested.samples["test"].total, counted.samples["recount"].total):
        assert (total.n_rows, total.bad_rate) == pytest.approx((len(mature), mature.mean()))
    with pytest.warns(RulekitWarning, match="young ones here are counted too"):
        rulekit.evaluate(book, test=test.drop(columns="mob"))


def test_a_build_says_once_that_its_hold_out_has_no_ages():
    train, test = (so_far(applicants(seed, 2000))[["debt", "bad", "mob"]] for seed in (13, 14))
    options = {"target": "bad", "bad": 1, "months_on_book": "mob", "mature": 12}
    with pytest.warns(RulekitWarning) as caught:
        rulekit.build(train, test=test.drop(columns="mob"), **options)
    assert sum("young ones here" in str(each.message) for each in caught) == 1


def test_an_alert_that_undated_open_loans_could_explain_says_so(book):
    for times, may_be_young in ((1, True), (2, False)):
        loans = so_far(booked(book, applicants(6, 20_000, times)), np.nan)
        message = rulekit.monitor(book, loans).alerts["message"][0]
        assert ("young good loans" in message) == may_be_young


def test_declines_without_outcomes_are_applicants_though_referrals_are_booked(book):
    rows = applicants(15, 20_000)
    is_declined = book.apply(rows)["decision"] == "decline"
    few = rows.assign(bad=rows["bad"].mask(is_declined))[~is_declined | (rows.index % 20 == 0)]
    assert not rulekit.monitor(book, few).is_booked_only
