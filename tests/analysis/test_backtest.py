"""Back-tests against plain pandas, and mining on planted and shuffled outcomes."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rulekit
from rulekit import RulekitError

POLICY = [
    "Age < 21",
    "Records = 'yes' AND Seniority < 2",
    "Amount / Price > 95% OR Job = 'partime'",
    "Age > 99",
    "Records = 'yes' AND Seniority < 1",
]
OUTCOME = {"target": "Status", "bad": "bad"}


@pytest.fixture(scope="module")
def known(loans):
    return loans.dropna(subset="Job").reset_index(drop=True)


def masks_of(loans):
    has_record = loans["Records"] == "yes"
    return [
        loans["Age"] < 21,
        has_record & (loans["Seniority"] < 2),
        (loans["Amount"] / loans["Price"] > 0.95) | (loans["Job"] == "partime"),
        loans["Age"] > 99,
        has_record & (loans["Seniority"] < 1),
    ]


def test_each_figure_equals_that_of_pandas(known):
    tested = rulekit.backtest(POLICY, known, exposure="Amount", **OUTCOME)
    masks, is_bad, amounts = np.array(masks_of(known)), known["Status"] == "bad", known["Amount"]
    for position, (mask, row) in enumerate(zip(masks, tested.rules.itertuples(), strict=True)):
        alone = mask & (masks.sum(axis=0) == 1)
        assert (row.hits, row.unique_hits) == (mask.sum(), alone.sum())
        assert row.sequential_hits == (mask & ~masks[:position].any(axis=0)).sum()
        assert (row.exposure, row.bad_exposure) == (
            amounts[mask].sum(),
            amounts[mask & is_bad].sum(),
        )
        assert (row.approvals_if_dropped, row.bads_if_dropped) == (alone.sum(), is_bad[alone].sum())
        assert row.bad_exposure_if_dropped == amounts[alone & is_bad].sum()
        if mask.any():
            assert row.lift == pytest.approx(is_bad[mask].mean() / is_bad.mean())
            wilson = stats.binomtest(row.bads, row.hits).proportion_ci(method="wilson")
            assert (row.bad_rate_low, row.bad_rate_high) == pytest.approx(tuple(wilson))
    assert tested.rules["verdict"].tolist()[1:] == ["", "", "dead", "redundant"]
    assert (tested.overlap.to_numpy() == masks.astype(int) @ masks.T).all()
    assert ((tested.book.apply(known)["decision"] == "approve") == ~masks.any(axis=0)).all()
    assert tested.summary["approved_exposure"][0] == amounts[~masks.any(axis=0)].sum()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_dropping_a_rule_does_what_was_foretold(loans, seed):
    random = np.random.default_rng(seed)
    conditions = random.permutation([*POLICY[:3], "Income > 200", "Assets < 1000 OR Home = 'rent'"])
    policy = [
        {"when": when, "id": f"K{n}", "decision": random.choice(["approve", "refer", "decline"])}
        for n, when in enumerate(conditions.tolist())
    ]

    def n_approved(rules):
        book = rulekit.backtest(rules, loans, **OUTCOME).book
        return (book.apply(loans)["decision"] == "approve").sum()

    changes = [n_approved(policy[:n] + policy[n + 1 :]) - n_approved(policy) for n in range(5)]
    assert rulekit.backtest(policy, loans).rules["approvals_if_dropped"].tolist() == changes


def test_a_blank_refers_unless_the_rule_lets_it_pass():
    table = pd.DataFrame({"a": [1, 9, None, 9], "b": [1, 1, 1, 0], "y": ["bad", *["good"] * 3]})
    for if_blank, decision in (("refer", "refer"), ("pass", "approve")):
        policy = [{"when": "NOT a / b > 5", "if_blank": if_blank}]
        book = rulekit.backtest(policy, table, target="y", bad="bad").book
        assert book.apply(table)["decision"].tolist() == ["decline", "approve", decision, decision]
        assert book.apply(table.assign(a="n/a"))["decision"].eq("refer").all()


def test_sweeps_groups_and_a_hold_out(known):
    train, test = known[:3000], known[3000:]
    tested = rulekit.backtest(POLICY[:1], train, test=test, by="Home", **OUTCOME)
    assert tested.rules["test_hits"][0] == (test["Age"] < 21).sum()
    assert len(tested.sweeps) > 5 and 21 in set(tested.sweeps["threshold"])
    for point in tested.sweeps.itertuples():
        assert point.hits == (train["Age"] < point.threshold).sum()
    by_home = (train["Age"] < 21).groupby(train["Home"]).sum()
    assert tested.groups.set_index("group")["hits"][by_home.index].equals(by_home.rename("hits"))


def test_loans_with_no_outcome_yet_are_hits_but_in_no_rate():
    table = pd.DataFrame({"a": [1] * 4 + [9] * 4, "y": ["Lost", "Paid", "Current", None] * 2})
    tested = rulekit.backtest(["a > 5"], table, target="y", bad="Lost", good="Paid")
    assert (tested.rules["hits"][0], tested.rules["bad_rate"][0]) == (4, 0.5)
    assert tested.summary["no_outcome"][0] == tested.book.samples["train"].no_outcome == 4


def test_with_no_outcomes_there_are_hits_alone(known):
    tested = rulekit.backtest(POLICY, known.drop(columns="Status"))
    assert tested.rules["hits"].tolist() == [mask.sum() for mask in masks_of(known)]
    assert "bad_rate" not in tested.rules
    with pytest.raises(RulekitError, match="needs outcomes"):
        tested.book  # noqa: B018


def planted_loans(seed, n_rows=6000):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({name: random.integers(0, 100, n_rows) for name in "abcde"})
    table["kind"] = random.choice(list("uvwxyz"), n_rows)
    first, second = (
        (table["a"] > 80) & (table["b"] <= 20),
        (table["kind"] == "u") & (table["c"] > 70),
    )
    is_bad = random.random(n_rows) < np.select([first, second], [0.8, 0.5], 0.05)
    return table.assign(y=np.where(is_bad, "bad", "good")), first, second


@pytest.mark.slow
def test_mining_finds_what_was_planted_and_adds_to_a_policy():
    table, first, second = planted_loans(0)
    found = rulekit.mine(table, target="y", bad="bad", test=planted_loans(1)[0])
    book = rulekit.backtest(found, table, target="y", bad="bad").book
    is_declined = book.apply(table)["decision"] == "decline"
    assert is_declined[first].mean() > 0.9 and is_declined[second].mean() > 0.8
    assert is_declined[~first & ~second].mean() < 0.02 and found["test_lift"][0] > 5
    more = rulekit.mine(table, target="y", bad="bad", policy=["a > 80 AND b <= 20"])
    assert all("kind = 'u'" in when for when in more["when"]) and len(more)
    safe = rulekit.mine(table, target="y", bad="bad", side="safe")
    assert safe["decision"][0] == "approve" and safe["lift"][0] < 0.6


@pytest.mark.slow
def test_mining_finds_almost_nothing_in_shuffled_outcomes():
    n_found = 0
    for seed in range(10):
        table = planted_loans(seed, 1500)[0]
        table["y"] = np.random.default_rng(seed).permutation(table["y"])
        n_found += len(rulekit.mine(table, target="y", bad="bad"))
    assert n_found <= 1


@pytest.mark.slow
def test_a_mined_rule_does_not_refer_the_blanks_that_it_leaves():
    random = np.random.default_rng(0)
    joint = np.where(random.random(3000) < 0.7, np.nan, random.integers(100, size=3000))
    table = pd.DataFrame(
        {"joint": joint, "y": random.random(3000) < np.where(joint > 60, 0.8, 0.1)}
    )
    found = rulekit.mine(table, target="y", bad=True)
    pasted = rulekit.backtest(found, table).rules
    assert pasted["hits"][0] > 100
    assert not pasted["unknown"].any()


def loans_with_blank_incomes():
    """Loans go bad where there is a record and a low income, which must be known."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "income": np.where(random.random(6000) < 0.3, np.nan, random.integers(1, 100, 6000)),
            "record": random.choice(["yes", "no"], 6000),
        }
    )
    is_risky = (table["income"] <= 30) & (table["record"] == "yes")
    return table.assign(y=random.random(6000) < np.where(is_risky, 0.9, 0.05))


@pytest.mark.slow
@pytest.mark.parametrize(("record", "is_needed"), [("yes", False), ("no", True)])
def test_a_mined_rule_says_nothing_of_the_blanks_that_the_policy_stops(record, is_needed):
    table, policy = loans_with_blank_incomes(), [f"record = '{record}' AND income < 3"]
    when = rulekit.mine(table, target="y", bad=True, policy=policy)["when"][0]
    assert "income <= 30" in when and "record = 'yes'" in when
    assert ("income IS NOT NULL" in when) == is_needed
    in_full = "record = 'yes' AND income <= 30 AND income IS NOT NULL"
    books = (
        rulekit.backtest([*policy, each], table, target="y", bad=True).book
        for each in (when, in_full)
    )
    mined, expected = (book.apply(table)["decision"] for book in books)
    assert mined.equals(expected)


@pytest.mark.slow
def test_a_mined_rule_says_nothing_of_a_blank_that_its_ratio_rules_out():
    table = loans_with_blank_incomes().drop(columns="record")
    random = np.random.default_rng(1)
    table["debt"] = random.integers(1, 100, len(table))
    is_risky = (table["debt"] / table["income"] > 1) & (table["income"] > 40)
    table["y"] = random.random(len(table)) < np.where(is_risky, 0.9, 0.05)
    derive = {"burden": "debt / income"}
    found = rulekit.mine(table, target="y", bad=True, derive=derive, exclude="debt")
    assert "income > 40" in found["when"][0] and "burden IS NOT NULL" in found["when"][0]
    assert "income IS NOT NULL" not in found["when"][0]
    assert not rulekit.backtest(found[:1], table, derive=derive).rules["unknown"][0]


def test_a_rule_whose_hits_have_no_outcome_gets_no_verdict():
    """A rule that was already in force has only rejects among its hits."""
    table = pd.DataFrame({"age": [19, 20, 30, 40], "y": [None, None, "bad", "good"]})
    tested = rulekit.backtest(["age < 21", "age > 35"], table, target="y", bad="bad")
    assert tested.rules["verdict"].tolist() == ["", "no better"]


@pytest.mark.parametrize("engine", ["pandas", "duckdb"])
def test_a_sweep_gives_what_the_whole_policy_would_with_that_threshold(engine):
    random = np.random.default_rng(0)
    loans = pd.DataFrame(random.integers(0, 12, (600, 4)), columns=list("abcd"))
    loans = loans.mask(random.random(loans.shape) < 0.05)
    loans["lent"], loans["w"] = random.integers(1, 99, 600), random.uniform(1, 3, 600)
    loans["y"] = random.choice(["bad", "good"], 600)
    table = loans
    if engine == "duckdb":
        connection = duckdb.connect()
        connection.from_df(loans).create("loans")
        table = rulekit.DatabaseTable(connection, "loans")
    policy = [
        {"when": "a > 9", "decision": "approve"},
        "b < 3 AND c >= 6 OR d > 10",
        {"when": "c < 2", "decision": "refer"},
        "a <= 1",
    ]
    options = {"target": "y", "bad": "bad", "exposure": "lent", "weight": "w"}
    sweeps = rulekit.backtest(policy, table, **options).sweeps
    assert sweeps.groupby(["rule", "column"]).ngroups == 6

    a, b, c, d = (loans[name].astype("Float64") for name in "abcd")  # whose logic has an unknown
    today = {"P1a": 9, "P2b": 3, "P2c": 6, "P2d": 10, "P3c": 2, "P4a": 1}
    for point in sweeps.itertuples():
        at = today | {point.rule + point.column: point.threshold}
        rules = [
            (a > at["P1a"], "approve"),
            ((b < at["P2b"]) & (c >= at["P2c"]) | (d > at["P2d"]), "decline"),
            (c < at["P3c"], "refer"),
            (a <= at["P4a"], "decline"),
        ]
        decisions = pd.Series("approve", loans.index)
        for answers, decision in rules[::-1]:
            decisions = decisions.mask(answers.fillna(False), decision).mask(
                answers.isna(), "refer"
            )
        weights = loans["w"] * (decisions == "approve")
        expected = {
            "hits": loans["w"][rules[int(point.rule[1]) - 1][0].fillna(False)].sum(),
            "approval_rate": weights.sum() / loans["w"].sum(),
            "referred": loans["w"][decisions == "refer"].sum(),
            "approved_bad_rate": weights[loans["y"] == "bad"].sum() / weights.sum(),
            "approved_exposure": weights @ loans["lent"],
        }
        assert {name: getattr(point, name) for name in expected} == pytest.approx(expected)


def test_a_sweep_states_no_bad_rate_for_past_rejects():
    loans = pd.DataFrame({"score": np.arange(1000) % 10, "debt": np.arange(1000) // 100})
    loans["y"] = np.where(np.arange(1000) % 7, "good", "bad")
    rejects = loans.assign(y=loans["y"].where(loans["score"] >= 3))
    sweep = rulekit.backtest(["score < 5"], rejects, target="y", bad="bad").sweeps
    assert list(sweep["approved_bad_rate"].isna()) == list(sweep["threshold"] < 3)
    assert sweep.set_index("threshold")["approval_rate"][2] == 0.8

    booked = loans.query("not (score < 5 and debt > 6)")
    sweeps = rulekit.backtest(["score < 5 AND debt > 6"], booked, target="y", bad="bad").sweeps
    is_looser = np.where(
        sweeps["column"] == "score", sweeps["threshold"] < 5, sweeps["threshold"] > 6
    )
    assert is_looser.any()
    assert list(sweeps["approved_bad_rate"].isna()) == list(is_looser)
