import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats
from tables import learn, random_loans

import rulekit
from rulekit import RulekitError
from rulekit.analysis.monitoring import drift
from rulekit.analysis.monitoring.significance import SHARES, chance_of_rise, chance_of_spread
from rulekit.export.blocks import Table
from rulekit.export.pages.monitoring import monitoring_page

POPULATION = random_loans(5, 60_000)


def counted_book(**options):
    return rulekit.evaluate(learn(POPULATION[:6000], **options), test=POPULATION[6000:9000]).book


@pytest.fixture(scope="module")
def watched():
    return counted_book()


def kinds(found):
    return set(zip(found.alerts["kind"], found.alerts["subject"], strict=True))


def test_psi_worked_by_hand():
    assert drift.psi(np.array([50.0, 50, 0]), np.array([25.0, 75, 0])) == pytest.approx(
        0.274653, abs=1e-6
    )
    # The empty bin gets half a row: (1 - .9) ln(1 / .9) + (.005 - .1) ln(.005 / .1).
    assert drift.psi(np.array([90.0, 10]), np.array([100.0, 0])) == pytest.approx(
        0.295131, abs=1e-6
    )


@pytest.mark.parametrize("seed", range(20))
def test_the_spread_is_tested_as_in_scipy(seed):
    table = np.random.default_rng(seed).integers(1, 10 ** (1 + seed % 4), (2, 4))
    g_test = stats.chi2_contingency(table, lambda_="log-likelihood")
    assert chance_of_spread(*table.astype(float)) == pytest.approx(g_test.pvalue, rel=1e-6, abs=0)


@pytest.mark.parametrize("sizes", [(20, 3000), (3000, 20), (200, 200), (2000, 1200), (50, 60)])
@pytest.mark.parametrize("rate", [0.003, 0.1, 0.5, 0.95])
def test_a_rise_is_significant_no_more_often_than_its_level(sizes, rate):
    """This is exact, over every number of hits that the first sample can have of the total."""
    n_now, n_before = sizes
    n_hits = round(rate * sum(sizes))
    hits = np.arange(max(0, n_hits - n_before), min(n_hits, n_now) + 1)
    chances = stats.hypergeom(sum(sizes), n_hits, n_now).pmf(hits)
    p_values = np.array([chance_of_rise(h, n_now, n_hits - h, n_before) for h in hits])
    for level in (4.5e-3, 1e-4, 1e-5):
        assert chances[p_values < level].sum() <= 1.1 * level
    if n_hits > 300 and min(sizes) > 1000:  # and no power is wasted
        tails, is_near = chances[::-1].cumsum()[::-1], (p_values > 1e-4) & (p_values < 0.01)
        assert p_values[is_near] == pytest.approx(tails[is_near], rel=0.15)


def test_the_tests_share_one_error_rate():
    assert sum(SHARES.values()) == pytest.approx(1)


def test_figures_against_pandas(watched):
    name = next(each for each in watched.used_columns if watched.schema[each].kind == "number")
    new = POPULATION[9000:12000].assign(**{name: lambda rows: rows[name] * 1.3 + 1})
    found, decided = rulekit.monitor(watched, new), watched.apply(new)
    rules = found.rules.set_index("rule").query("rows > 0")
    assert dict(rules["hit_rate"]) == pytest.approx(
        dict(decided["rule"].value_counts(normalize=True))
    )
    assert dict(rules["bad_rate"]) == pytest.approx(
        dict((new["y"] == "bad").groupby(decided["rule"]).mean())
    )
    edges = [-np.inf, *watched.profiles[name].edges, np.inf]
    before, after = (
        pd.cut(rows[name], edges).value_counts(dropna=False, sort=False).to_numpy(float)
        for rows in (POPULATION[:6000], new)
    )
    assert found.stability.set_index("column")["psi"][name] == pytest.approx(
        drift.psi(before, after), rel=1e-4
    )
    assert rulekit.monitor(watched, POPULATION[:6000]).stability["psi"].max() < 1e-9
    pd.testing.assert_frame_equal(
        rulekit.monitor(watched, [new[:700], new[700:]]).rules, found.rules
    )


def test_planted_shifts_raise_alerts(watched):
    new, first = POPULATION[9000:12000], watched.schema[watched.tree[1].condition.column]
    number = next(each for each in watched.used_columns if watched.schema[each].kind == "number")
    assert ("psi", number) in kinds(
        rulekit.monitor(
            watched, new.assign(**{number: new[number] + 2 * new[number].std()}).drop(columns="y")
        )
    )
    spoilt = new[first.name].astype(object).mask(new.index % 4 == 0)
    assert ("blank", first.name) in kinds(
        rulekit.monitor(watched, new.assign(**{first.name: spoilt}))
    )
    spoilt = new[number].astype(object).mask(new.index % 10 == 0, "n/k")
    assert {("new", number), ("default", "")} <= kinds(
        rulekit.monitor(watched, new.assign(**{number: spoilt}))
    )
    safest = watched.apply(new)["rule"] == watched.rules[-1].id
    worse = new.assign(y=new["y"].mask(safest & (new.index % 2 == 0), "bad"))
    assert ("bad_rate", watched.rules[-1].id) in kinds(rulekit.monitor(watched, worse))


def test_the_approval_rate_stands_beside_that_of_training(watched):
    found = rulekit.monitor(watched, POPULATION[9000:9500]).summary.iloc[0]
    approved = watched.apply(POPULATION[:9500])["decision"] == "approve"
    assert found["expected_approval_rate"] == pytest.approx(approved[:6000].mean())
    assert found["approval_rate"] == pytest.approx(approved[9000:].mean())


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"max_rules": 5},
        {"max_rules": 150, "min_samples_leaf": 20, "max_conditions": None},
        {"kind": "points"},
    ],
)
def test_an_unchanged_population_seldom_does(options):
    book = counted_book(**options)
    starts = range(9000, 60_000, 2550)
    fresh = [POPULATION[start : start + (40, 300, 2500)[i % 3]] for i, start in enumerate(starts)]
    assert sum(len(rulekit.monitor(book, rows).alerts) > 0 for rows in fresh) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tree", "list", "points"])
def test_nor_does_it_for_a_book_with_no_holdout(kind):
    """Rules found in noise have the most flattering bad rates in training."""
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.normal(size=(24_000, 12))).add_prefix("x")
    noise["y"] = np.where(random.random(24_000) < 0.3, "bad", "good")
    books = [learn(noise[start : start + 1000], kind=kind) for start in range(0, 5000, 1000)]
    assert sum(len(rulekit.monitor(book, noise[20_000:]).alerts) > 0 for book in books) == 0


def test_a_book_with_no_holdout_still_shows_a_rule_that_went_wrong():
    book, new = learn(POPULATION[:6000]), POPULATION[9000:12000]
    safest = book.apply(new)["rule"] == book.rules[-1].id
    worse = new.assign(y=new["y"].mask(safest & (new.index % 2 == 0), "bad"))
    assert ("bad_rate", book.rules[-1].id) in kinds(rulekit.monitor(book, worse))


@pytest.mark.parametrize("has_outcomes", [True, False])
def test_each_alert_shows_in_its_month_and_on_its_rule(watched, has_outcomes):
    name = watched.tree[1].condition.column
    new = POPULATION[9000:15000].assign(
        on=np.repeat(pd.date_range("2025", periods=6, freq="MS"), 1000)
    )
    new[name] = new[name].astype(object).mask(new["on"] == "2025-03-01", "new value")
    found = rulekit.monitor(watched, new if has_outcomes else new.drop(columns="y"), by="on")
    periods = set(found.alerts["period"])
    assert periods == {"all", "2025-03"} == set(found.summary.query("alert")["period"])
    assert set(found.rules.query("alert and rule == 'DEFAULT'")["period"]) == periods

    blocks = [block for section in monitoring_page(found).sections for block in section.blocks]
    flags = {
        block.title: {row[0]: row[-1] for row in block.rows if "⚑" in str(row[-1])}
        for block in blocks
        if isinstance(block, Table)
    }
    n_alerts = (found.alerts["period"] == "2025-03").sum()
    assert flags["Each month"] == {"2025-03": f"⚑ {n_alerts} alerts"}
    assert flags["Each rule, then and now"]["DEFAULT"] == "⚑ Hit rate: All rows, 2025-03"
    assert "2025-03" in flags["Population stability index"][name]
    assert "2025-03" in flags["Blanks, new values and the default rule"][name]


@pytest.mark.slow
def test_the_command_finds_the_month_and_exits_with_one(run, watched, tmp_path):
    rulekit.save(watched, path := tmp_path / "book.json")
    new = POPULATION[9000:12000].assign(
        on=np.repeat(["2025-01-31", "2025-02-01", "2025-03-09"], 1000)
    )
    new.to_csv(tmp_path / "same.csv", index=False)
    new.assign(y=new["y"].mask(new["on"] > "2025-03", "bad")).to_csv(
        tmp_path / "worse.csv", index=False
    )
    new.drop(columns="y").to_csv(tmp_path / "new.csv", index=False)
    assert run("monitor", path, tmp_path / "same.csv", "--by", "on").status == 0
    done = run("monitor", path, tmp_path / "worse.csv", "--by", "on")
    assert done.status == 1 and done.out.startswith("Act now. Review the cut-offs")
    alerts = rulekit.monitor(watched, pd.read_csv(tmp_path / "worse.csv"), by="on").alerts
    assert alerts[["period", "kind", "subject"]].iloc[0].tolist() == ["all", "bad_rate", ""]
    assert set(alerts["period"]) == {"all", "2025-03"}
    assert "Alerts" in openpyxl.load_workbook(tmp_path / "monitoring.xlsx").sheetnames
    done = run("monitor", path, tmp_path / "new.csv", "--out", tmp_path / "page.html")
    assert done.status == 0 and "bad rates are not checked" in (tmp_path / "page.html").read_text()
    assert run("monitor", path, tmp_path / "new.csv", "--by", "when").status == 2


def test_bad_arguments(watched):
    with pytest.raises(RulekitError, match="psi_bands"):
        rulekit.monitor(watched, POPULATION[:10], psi_bands=(0.3, 0.1))
    with pytest.raises(RulekitError, match="no rows"):
        rulekit.monitor(watched, POPULATION[:0])


@pytest.mark.parametrize("outcome", ["good", "bad"])
def test_a_rule_with_few_hold_out_loans_expects_nearly_its_own_risk(watched, outcome):
    rule, test = watched.rules[0], POPULATION[6000:9000]
    is_own = watched.apply(test)["rule"] == rule.id
    few = pd.concat([test[~is_own], test[is_own][:2].assign(y=outcome)])
    found = rulekit.monitor(rulekit.evaluate(watched, test=few).book, POPULATION[9000:12_000])
    expected = found.rules.set_index("rule")["expected_bad_rate"][rule.id]
    assert expected == pytest.approx((2 * (outcome == "bad") + 10 * rule.risk) / 12)
