import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, roc_curve
from tables import EXAMPLE, learn, random_loans, two_groups

import rulekit
from rulekit import RulekitError
from rulekit.analysis.evaluation.fairness import cramers_v
from rulekit.learning.sensitive import trait_of
from rulekit.model.schema import Column


def test_the_interval_is_delongs_from_every_pair(book, loans):
    rows = loans[:800]
    risk, bad = book.apply(rows)["risk"].to_numpy(), (rows["Status"] == "bad").to_numpy()
    wins = (np.sign(risk[bad][:, None] - risk[~bad]) + 1) / 2
    error = np.sqrt(sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)))
    found = rulekit.evaluate(book, test=rows).metrics.loc["test"]
    wanted = 2 * np.array(stats.norm.interval(0.95, wins.mean(), error)) - 1
    assert [found["gini_low"], found["gini_high"]] == pytest.approx(wanted)
    assert found["ks"] == pytest.approx(stats.ks_2samp(risk[bad], risk[~bad]).statistic)


@pytest.mark.slow
def test_weighted_intervals_are_as_wide_as_a_bootstraps():
    random = np.random.default_rng(0)
    table = random_loans(3, 3000).assign(w=random.choice([1, 1, 6], 3000))
    book = learn(table, weight="w")
    risk, bad, w = (
        book.apply(table)["risk"].to_numpy(),
        (table["y"] == "bad").to_numpy(),
        table["w"].to_numpy(),
    )
    draws = []
    for rows in random.integers(3000, size=(200, 3000)):
        goods, bads, _ = roc_curve(bad[rows], risk[rows], sample_weight=w[rows])
        draws.append([2 * np.trapezoid(bads, goods) - 1, (bads - goods).max()])
    result = rulekit.evaluate(book)
    found = result.metrics.loc["train"]
    widths = [found["gini_high"] - found["gini_low"], found["ks_high"] - found["ks_low"]]
    assert widths == pytest.approx(3.92 * np.std(draws, axis=0), rel=0.2)
    goods, bads, _ = roc_curve(bad, risk, sample_weight=w, drop_intermediate=False)
    assert result.curves[["goods", "bads"]].to_numpy() == pytest.approx(np.c_[goods, bads][1:])


def test_figures_by_month(book, loans):
    dates = pd.Series(pd.date_range("2024-11-15", periods=len(loans), freq="30min")).mask(
        loans.index % 50 == 0
    )
    for column in (dates, dates.dt.strftime("%d %b %Y")):
        months = rulekit.evaluate(book, test=loans.assign(on=column), by="on").by_month.set_index(
            "month"
        )
        assert list(months.index) == ["2024-11", "2024-12", "2025-01", "2025-02", "no date"]
        rows = loans[dates.dt.month == 1]
        wanted = 2 * roc_auc_score(rows["Status"] == "bad", book.apply(rows)["risk"]) - 1
        assert months.loc["2025-01", ["rows", "gini"]].tolist() == pytest.approx(
            [len(rows), wanted]
        )


@pytest.mark.slow
def test_a_planted_cut_recurs_and_noise_does_not():
    random = np.random.default_rng(1)
    table = pd.DataFrame(random.uniform(0, 100, (1500, 6)), columns=list("abcdef"))
    table["y"] = np.where(random.random(1500) < np.where(table["a"] > 40, 0.6, 0.1), "bad", "good")
    result = rulekit.evaluate(learn(table, max_rules=3), train=table, resamples=15)
    shares = result.column_stability.set_index("column")["share"]
    assert shares["a"] == 1 and shares.drop("a").max() < 0.7
    cut = result.threshold_stability.sort_values("share").iloc[-1]
    assert cut["share"] == 1 and 37 < cut["low"] <= cut["threshold"] <= cut["high"] < 43
    with pytest.raises(RulekitError, match="train"):
        rulekit.evaluate(result.book, resamples=5)


def test_rules_with_few_bads_are_marked():
    result = rulekit.evaluate(learn(random_loans(0, 2000)))
    rules = result.rules.query("sample == 'train' and rule != 'DEFAULT'")
    assert list(rules["few_bads"]) == list(rules["bads"] < 10) and rules["few_bads"].nunique() == 2


def unfair():
    """The postcode gives away the group, and carries the risk."""
    random = np.random.default_rng(2)
    group = random.choice(["a", "b", "tiny"], 3000, p=[0.6, 0.395, 0.005])
    area = np.where(random.random(3000) < np.where(group == "b", 0.8, 0.1), "east", "west")
    is_bad = random.random(3000) < np.where(area == "east", 0.5, 0.1)
    return pd.DataFrame(
        {
            "group": group,
            "area": area,
            "noise": random.random(3000),
            "y": np.where(is_bad, "bad", "good"),
        }
    )


@pytest.mark.parametrize("kind", ["tree", "points"])
def test_fairness_against_a_group_by(kind):
    table = unfair()
    book = learn(table, protected="group", kind=kind, max_rules=4)
    assert "group" not in book.used_columns
    result, decided = (
        rulekit.evaluate(book, train=table[:2000], test=table[2000:]),
        book.apply(table),
    )
    approved, good = decided["decision"] == "approve", table["y"] == "good"
    rates, found = approved.groupby(table["group"]).mean(), result.fairness.set_index("group")
    assert found.loc["b", "ratio"] == pytest.approx(rates["b"] / rates["a"])
    assert found.loc["b", "goods_refused"] == pytest.approx(
        1 - approved[good & (table["group"] == "b")].mean()
    )
    assert list(found["flagged"]) == [False, True, False] and list(found["too_small"]) == [
        False,
        False,
        True,
    ]
    means = (decided["score"] if kind == "points" else approved).groupby(table["group"]).mean()
    assert result.fairness_by_rule["gap"].sum() == pytest.approx(means["a"] - means["b"])
    assert list(result.proxies.query("flagged")["proxy"]) == ["area"]
    assert any("under 0.8" in each for each in result.warnings)


def test_a_saved_book_keeps_its_fairness_caution_until_its_decisions_change(tmp_path):
    def cautions(book):
        return [each for each in rulekit.evaluate(book).warnings if "under 0.8" in each]

    table = unfair()
    result = rulekit.evaluate(learn(table, protected="group", max_rules=4), train=table)
    rulekit.save(result.book, tmp_path / "book.json")
    saved = rulekit.load(tmp_path / "book.json")
    rates = (saved.apply(table)["decision"] == "approve").groupby(table["group"]).mean()
    [caution] = cautions(saved)
    assert caution in result.warnings and f"b ({rates['b'] / rates['a']:.2f})" in caution
    assert cautions(rulekit.recount(saved, table.drop(columns="group"))) == [caution]
    assert not cautions(rulekit.set_cutoffs(saved, approval_rate=1))


def test_cramers_v_tends_to_scipys():
    counts = np.array([[300, 100, 50], [100, 250, 90]])
    assert cramers_v(counts.astype(float), 1e9) == pytest.approx(
        stats.contingency.association(counts)
    )


@pytest.mark.parametrize(
    ("name", "trait"),
    [
        ("AGE", "age"),
        ("applicantAge", "age"),
        ("SEX_cd", "sex"),
        ("MaritalStatus", "marital status"),
        ("性别", "sex"),
        ("CLAGE", None),
        ("Mortgage", None),
        ("AgeOfVehicle", None),
        ("trace", None),
        ("Essex", None),
    ],
)
def test_sensitive_names(name, trait):
    assert trait_of(Column(name, "number")) == trait


@pytest.mark.slow
def test_the_report_has_the_evidence_or_says_why_not(run, tmp_path):
    done = run(
        "build",
        EXAMPLE,
        "--target",
        "Status",
        "--bad",
        "bad",
        "--protected",
        "Marital",
        "--protected",
        "Age",
        "--purpose",
        "Car loans",
        "--resamples",
        2,
        "--out",
        tmp_path,
    )
    assert done.status == 0 and "Approval and errors by Age" in done.out
    page = (tmp_path / "report.html").read_text()
    for words in (
        "Car loans",
        "only for past approvals",
        "No date column",
        "Which thresholds recur",
        "divorced",
    ):
        assert words in page
    assert "complian" not in page.lower()
    run("export", tmp_path / "book.json", "--out", tmp_path / "later.html")
    assert "its groups are not compared" in (tmp_path / "later.html").read_text()
    run("check", tmp_path / "book.json", "--data", EXAMPLE, "--out", tmp_path / "again")
    assert "Approval and errors by Marital" in (tmp_path / "again/report.html").read_text()
    assert (tmp_path / "again/book.json").read_bytes() == (tmp_path / "book.json").read_bytes()


@pytest.mark.parametrize("name, is_named", [("STATE_OF_BIRTH", True), ("age", False)])
def test_a_sensitive_column_other_than_age_is_named_on_the_first_page(name, is_named):
    result = rulekit.evaluate(learn(two_groups(1, 2).rename(columns={"x": name}), keep=[name]))
    assert any(f'"{name}" looks like' in each for each in result.warnings) == is_named


@pytest.mark.slow
def test_resampling_leaves_out_terms_and_codes_that_name_rules(loans):
    book = rulekit.learn(loans, target="Status", bad="bad", max_rules=3)
    editor = rulekit.TreeEditor(book, train=loans)
    new_id = editor.split("R03").rules[0]
    book = rulekit.set_terms(editor.book, {"limit": {new_id: 500}})
    book = rulekit.set_reasons(book, {new_id: "A1"})
    assert not rulekit.evaluate(book, train=loans, resamples=2).column_stability.empty


def test_a_model_given_again_is_read_by_every_bad_label():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"a": random.normal(size=2000), "b": random.normal(size=2000)})
    noisy = table + random.normal(size=table.shape) / 2
    labels = np.select([noisy["a"] > 1, noisy["b"] > 1], ["lost", "late"], "paid")
    model = LogisticRegression().fit(table, labels)
    table["y"] = labels
    book = rulekit.learn(table, target="y", bad=["lost", "late"], guide=model, max_rules=4)
    chances = model.predict_proba(table[["a", "b"]])[:, model.classes_ != "paid"].sum(axis=1)
    fidelity = rulekit.evaluate(book, train=table, guide=model).book.samples["train"].fidelity
    assert fidelity.gini == pytest.approx(2 * roc_auc_score(labels != "paid", chances) - 1, 1e-3)
