"""A back-test's figures with weights and referrals, and mined rules that are tested again."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import rulekit
from rulekit.export.pages.backtest import backtest_page

OUTCOME = {"target": "y", "bad": "bad"}
FLAGS = ("--target", "y", "--bad", "bad")
COLUMNS = {"special": {"score": [-9]}, "derive": {"ltv": "amount / price"}}
POLICY = ["score < 620", {"when": "score < 640", "decision": "refer"}, "ltv > 0.9"]


def past_loans(n_rows=1500):
    """A low score or a high ratio is risky. The code -9 is safe, and some prices are blank."""
    random = np.random.default_rng(0)
    score = np.where(random.random(n_rows) < 0.1, -9, random.integers(560, 800, n_rows))
    amount, price = random.integers(20, 100, n_rows), random.integers(70, 140, n_rows)
    is_risky = ((score > 0) & (score < 620)) | (amount / price > 0.9)
    return pd.DataFrame(
        {
            "score": score,
            "amount": amount,
            "price": np.where(random.random(n_rows) < 0.05, np.nan, price),
            "region": random.choice(["north", "south"], n_rows),
            "w": random.integers(1, 11, n_rows),
            "y": np.where(random.random(n_rows) < np.where(is_risky, 0.7, 0.05), "bad", "good"),
        }
    )


def decisions_of(loans, dropped=None):
    is_scored, ltv = loans["score"] > 0, (loans["amount"] / loans["price"]).round(9)
    steps = [
        (0, is_scored & (loans["score"] < 620), "decline"),
        (1, is_scored & (loans["score"] < 640), "refer"),
        (2, ltv > 0.9, "decline"),
        (2, ltv.isna(), "refer"),
    ]
    _rules, masks, answers = zip(*(step for step in steps if step[0] != dropped), strict=True)
    return pd.Series(np.select(masks, answers, "approve"), loans.index)


@pytest.mark.slow
@pytest.mark.parametrize("are_counts", [False, True])
@pytest.mark.parametrize("engine", ["pandas", "duckdb"])
def test_weighted_figures_are_those_of_the_expanded_rows(engine, are_counts):
    table = past_loans()
    expanded = table.loc[table.index.repeat(table["w"])].reset_index(drop=True)
    if engine == "duckdb":
        connection = duckdb.connect()
        connection.from_df(table).create("loans")
        table = rulekit.DatabaseTable(connection, "loans")
    options = {"exposure": "amount", "by": "region", **OUTCOME, **COLUMNS}
    tested = rulekit.backtest(POLICY, table, weight="w", weights_are_counts=are_counts, **options)
    plain = rulekit.backtest(POLICY, expanded, **options)
    # Weights that are not counts give wider intervals.
    sized = [] if are_counts else ["bad_rate_low", "bad_rate_high", "effective_hits"]
    for name in ("rules", "summary", "overlap", "groups"):
        pair = (
            getattr(each, name).drop(columns=sized, errors="ignore") for each in (tested, plain)
        )
        assert_frame_equal(*pair, check_dtype=False)
    for point in tested.sweeps.query("rule == 'P1'").itertuples():
        assert point.hits == expanded["score"].between(0, point.threshold, "left").sum()

    decisions, is_bad = decisions_of(expanded), expanded["y"] == "bad"
    summary, numbers = tested.summary.iloc[0], decisions.value_counts()
    for decision, name in (("approve", "approved"), ("refer", "referred"), ("decline", "declined")):
        assert summary[name] == numbers[decision]
        assert summary[f"{name}_bad_rate"] == pytest.approx(is_bad[decisions == decision].mean())
    for position, row in enumerate(tested.rules.itertuples()):
        without = decisions_of(expanded, dropped=position)
        changes = without.value_counts().sub(numbers, fill_value=0)[["approve", "refer", "decline"]]
        assert [row.approvals_if_dropped, row.referrals_if_dropped, row.declines_if_dropped] == [
            *changes
        ]
        assert (
            row.bads_if_dropped == is_bad[(without == "approve") & (decisions != "approve")].sum()
        )
    assert tested.rules["approval_rate"].iloc[-1] == pytest.approx((decisions == "approve").mean())
    page = backtest_page(tested)
    assert 'weighted by "w"' in page.finding
    assert f"{numbers['approve']:,} of {len(expanded):,}" in [
        each.context for each in page.headlines
    ]


def test_a_rule_is_redundant_only_if_no_decision_would_change():
    policy = [*POLICY[:2], "score < 600"]
    tested = rulekit.backtest(policy, past_loans(), **OUTCOME, **COLUMNS)
    assert tested.rules["verdict"].tolist() == ["", "", "redundant"]


def test_a_rule_that_points_the_wrong_way_is_said_to():
    policy = ["score > 700 AND ltv < 0.5", {"when": "score < 620", "decision": "approve"}]
    tested = rulekit.backtest(policy, past_loans(), **OUTCOME, **COLUMNS)
    assert tested.rules["verdict"].tolist() == ["backwards"] * 2
    first, second = backtest_page(tested).warnings[:2]
    assert first.startswith("P1 declines good loans") and second.startswith("P2 approves risky")


def test_the_rules_of_a_back_test_are_a_policy_with_their_columns_settings(tmp_path):
    table = past_loans().assign(branch=lambda loans: loans["w"] % 3)
    table["years"] = np.where(table["w"] == 1, "New", table["w"].astype(str))
    policy = [*POLICY, "branch >= 1", "years < 3"]
    special = {"score": [-9], "years": ["New"]}
    options = COLUMNS | {"special": special, "ordered": {"branch": [0, 1, 2]}}
    earlier = rulekit.backtest(policy, table, **OUTCOME, **options)
    earlier.rules.to_csv(tmp_path / "policy.csv", index=False)
    (tmp_path / "policy.toml").write_text(earlier.to_toml(), "utf-8")
    for again in (earlier.rules, tmp_path / "policy.csv", tmp_path / "policy.toml"):
        assert_frame_equal(rulekit.backtest(again, table, **OUTCOME).rules, earlier.rules)
    with pytest.raises(rulekit.RulekitError, match='"ltv" has one formula'):
        rulekit.backtest(earlier.rules, table, derive={"ltv": "price / amount"})


@pytest.mark.slow
@pytest.mark.parametrize(("side", "lang"), [("risky", "en"), ("safe", "zh")])
def test_what_mine_writes_decides_as_it_said(side, lang, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = past_loans().drop(columns="w").replace({"score": {-9: 123}})  # no evident code
    table.to_csv("loans.csv", index=False)
    columns = ("--special", "score=123", "--derive", "ltv=amount / price", "--exclude", "price")
    flags = ("--side", side, "--lang", lang, "--holdout", 0, "--out", "out")
    done = run("mine", "loans.csv", *FLAGS, *columns, *flags)
    (tmp_path / "pasted.toml").write_text(done.out[done.out.index("\n# ") :], "utf-8")
    options = {"special": {"score": [123]}, "derive": COLUMNS["derive"], "exclude": "price"}
    found = rulekit.mine(table, side=side, **OUTCOME, **options)
    assert found["when"].str.contains("ltv").any() and found["when"].str.contains("score").any()
    for policy in ("out/mined.toml", "out/mined.xlsx", "pasted.toml", found):
        again = rulekit.backtest(policy, table, **OUTCOME).rules
        assert_frame_equal(again[found.columns], found)
    assert run("build", "loans.csv", *FLAGS, "--policy", "out/mined.toml").status == 0
    book = rulekit.load("out/book.json")
    assert book.schema["score"].special == (123,)
    assert {rule.decision for rule in book.overrides} == {
        "approve" if side == "safe" else "decline"
    }


@pytest.mark.slow
def test_mining_gives_what_each_rule_adds_and_stops_when_that_is_nothing(loans):
    train, test = loans[:3000], loans[3000:]
    options = {"target": "Status", "bad": "bad"}
    policy = ["Income < 40"]  # which refers the blanks
    found = rulekit.mine(train, test=test, policy=policy, max_rules=40, **options)
    rules = [*policy, *found[["when"]].to_dict("records")]
    book = rulekit.backtest(rules, train, **options).book
    for prefix, table in (("", train), ("test_", test)):
        given, is_bad = book.apply(table)["rule"], table["Status"] == "bad"
        for position, rule in enumerate(book.overrides[1:]):
            row = found.iloc[position]
            assert row[f"{prefix}added_hits"] == (given == rule.id).sum()
            assert row[f"{prefix}added_bad_rate"] == pytest.approx(is_bad[given == rule.id].mean())
        assert found[f"{prefix}approval_rate"].iloc[-1] == pytest.approx((given == "PASS").mean())
    passing = train[train["Income"] >= 40]
    assert found["added_bad_rate"].min() > (passing["Status"] == "bad").mean()


def test_a_back_test_names_a_rule_on_a_protected_trait(run, tmp_path):
    pd.DataFrame({"gender": ["F", "M"] * 20, "x": range(40)}).to_csv(
        tmp_path / "a.csv", index=False
    )
    (tmp_path / "p.txt").write_text("x > 30\ngender = 'F'\n")
    done = run("backtest", tmp_path / "p.txt", tmp_path / "a.csv")
    assert '"gender" looks like sex, and is used by P2.' in done.out + done.err
