"""Limits are read, resolved, put in linear form and explained, and cut-offs keep to them."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import rulekit
from rulekit._utils.validation import validated
from rulekit.errors import RulekitError
from rulekit.export.pages.cutoffs import limits_table
from rulekit.io.book_json import from_json, to_json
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


OUTCOME = {"target": "bad", "bad": 1, "exposure": "lent", "weight": "weight", "guide": "none"}
POLICY = ["debt > 95", {"when": "debt < 4", "decision": "approve"}]


def past_loans(seed=0, n_rows=1500):
    """Today's policy is a poor one. Long loans are riskier, and some incomes are blank."""
    random = np.random.default_rng(seed)
    score, debt, income = random.integers(0, 100, (3, n_rows))
    term = random.choice([36, 60], n_rows)
    risk = 1 / (1 + np.exp((score - debt / 2 + income / 3 - term / 2 + 15) / 18))
    return pd.DataFrame(
        {
            "score": score,
            "debt": debt,
            "income": np.where(random.random(n_rows) < 0.03, np.nan, income),
            "term": term,
            "lent": random.integers(1, 50, n_rows) * term,
            "weight": random.uniform(0.5, 2, n_rows),
            "now": np.select([debt > 70, debt > 58], ["Rejected", "review"], "accept"),
            "bad": (random.random(n_rows) < risk).astype(int),
        }
    )


LOANS = past_loans()
TODAY = LOANS["now"].map({"Rejected": "decline", "review": "refer", "accept": "approve"})


def figure(setting, decisions, term=None, loans=LOANS):
    rows = loans.assign(decision=decisions)
    return by_pandas(setting, rows[rows.term == term] if term else rows)


@pytest.fixture(scope="module", params=["tree", "list", "points", "scorecard"])
def learned(request):
    options = OUTCOME | {
        "kind": request.param,
        "policy": POLICY,
        "blanks": "refer",
        "max_rules": 14,
    }
    if request.param in ("points", "scorecard"):
        del options["guide"]
    return rulekit.learn(LOANS, today="now", **options)


def every_choice(book):
    """Give the decisions of each cut-off for approval, with the rest of the rules declining."""
    decided = book.apply(LOANS)
    is_fixed = decided["rule"].isin([rule.id for rule in (*book.overrides, book.default)])
    for risk in np.unique(decided["risk"][~is_fixed]):
        yield decided["decision"].where(
            is_fixed, np.where(decided["risk"] <= risk, "approve", "decline")
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "term", "best"),
    [
        ("min_approval_rate", None, 0),
        ("min_approval_rate", 60, 0),
        ("min_lent", None, 0),
        ("min_lent", 36, 0),
        ("max_bad_rate", None, -1),
        ("max_bad_rate", 60, -1),
    ],
)
def test_cutoffs_are_the_best_that_keep_a_limit(learned, setting, term, best):
    choices = list(every_choice(learned))
    figures = np.array([figure(setting, each, term) for each in choices])
    bound = np.quantile(figures, 0.6) * 1.0001
    keeps = figures <= bound if best else figures >= bound
    given = {setting: {"term": {term: bound}} if term else bound}
    book = rulekit.set_cutoffs(learned, max_refer_rate=0.08, data=LOANS, **given)
    decisions = book.apply(LOANS)["decision"]
    assert (decisions == "approve").equals(choices[np.flatnonzero(keeps)[best]] == "approve")
    assert figure("max_refer_rate", decisions) <= 0.08
    assert from_json(to_json(book)) == book


@pytest.mark.slow
def test_a_target_stays_within_the_limits(learned):
    book = rulekit.set_cutoffs(
        learned,
        approval_rate=0.1,
        min_approval_rate="same",
        refer_rate=0.5,
        max_refer_rate={"term": 0.2},
        data=LOANS,
    )
    before, after = (each.apply(LOANS) for each in (learned, book))
    assert (after["decision"] == "approve").equals(before["decision"] == "approve")
    is_declined = (after["decision"] == "decline") & (after["rule"] != "P1")
    is_next = is_declined & (after["risk"] == after["risk"][is_declined].min())
    for decisions, is_kept in (
        (after["decision"], True),
        (after["decision"].mask(is_next, "refer"), False),
    ):
        highest = max(figure("max_refer_rate", decisions, term) for term in (36, 60))
        assert (highest <= 0.2) == is_kept


def test_same_means_todays_column_also_after_shaping():
    limits = {"min_approval_rate": ["same", "term=same"], "max_refer_rate": "same"}
    book = rulekit.learn(LOANS, today="now", min_lent="same", **limits, **OUTCOME)
    assert "now" not in [column.name for column in book.schema.columns]
    editor = rulekit.TreeEditor(from_json(to_json(book)), train=LOANS)
    assert "cannot be met" not in " ".join(editor.prune(0).flags)
    editor.split(0, "score", at=list(range(10, 100, 10)))
    assert editor.book.cutoffs.limits == book.cutoffs.limits
    for each in (book, editor.book):
        decisions = each.apply(LOANS)["decision"]
        assert figure("min_approval_rate", decisions) < 0.85
        assert figure("max_refer_rate", decisions) <= figure("max_refer_rate", TODAY)
        assert figure("min_lent", decisions) >= figure("min_lent", TODAY)
        for term in (36, 60):
            today = figure("min_approval_rate", TODAY, term)
            assert figure("min_approval_rate", decisions, term) >= today
    again = rulekit.learn(LOANS, **editor.book.provenance.settings)
    assert (again.rules, again.cutoffs) == (editor.book.rules, editor.book.cutoffs)

    later = past_loans(seed=1, n_rows=500)
    rows = limits_table(rulekit.evaluate(book, train=LOANS, test=later)).rows
    [row] = [row for row in rows if row[0] == "Approval rate where term is 60"]
    assert row[1] == f"at least {figure('min_approval_rate', TODAY, 60):.1%} (as today)"
    held_out = figure("min_approval_rate", book.apply(later)["decision"], 60, later)
    assert row[3].startswith(f"{held_out:.1%}")


def test_same_is_refused_if_todays_rejects_have_no_outcome():
    is_booked = TODAY == "approve"
    is_seen = is_booked | (np.arange(len(LOANS)) % 3 == 0)
    blanked = (LOANS.assign(bad=LOANS["bad"].where(each)) for each in (is_booked, is_seen))
    for table in (LOANS[is_booked], *blanked):
        with pytest.raises(RulekitError, match="would leave out today's rejects"):
            rulekit.learn(table, today="now", min_approval_rate="same", max_rules=4, **OUTCOME)


def test_shaping_that_breaks_a_limit_is_flagged_and_not_built():
    book = rulekit.learn(LOANS, min_approval_rate=0.5, **OUTCOME)
    editor = rulekit.TreeEditor(book, train=LOANS)
    editor.prune(0)
    editor.decide(0, "decline")
    assert any("A limit is broken" in each for each in rulekit.evaluate(editor.book).warnings)
    with pytest.raises(RulekitError):
        rulekit.learn(LOANS, **editor.book.provenance.settings)


def test_a_missed_target_is_said():
    table = pd.DataFrame({"x": np.repeat([1, 2, 3], [700, 116, 184])})
    table["y"] = np.arange(1000) % 10 < table["x"] ** 2
    with pytest.warns(rulekit.RulekitWarning, match=r"refer rate is 10\.0%.* 11\.6%"):
        rulekit.learn(table, target="y", bad=True, approval_rate=0.7, refer_rate=0.1, guide="none")


@pytest.mark.slow
def test_limits_hold_in_a_database():
    connection = duckdb.connect()
    connection.from_df(LOANS).create("loans")
    table, lent = rulekit.DatabaseTable(connection, "loans"), figure("min_lent", TODAY)
    book = rulekit.learn(table, exclude="now", min_lent=lent, max_refer_rate=0.02, **OUTCOME)
    decisions = book.apply(LOANS)["decision"]
    assert lent <= figure("min_lent", decisions) < 1.25 * lent
    assert figure("max_refer_rate", decisions) <= 0.02


def test_refusals():
    book = rulekit.learn(LOANS, exclude="now", max_rules=4, **OUTCOME)
    for given, message in (
        ({"min_approval_rate": "term=same"}, "needs the book's loans: give them as `data=`"),
        ({"min_lent": "term=same", "data": LOANS[1:]}, "must be the loans that the book"),
        ({"min_lent": "term:48=5", "data": LOANS}, 'names "48", which no loan has'),
        ({"min_lent": "trem=5", "data": LOANS}, 'Did you mean "term"'),
        ({"min_approval_rate": 0.95, "max_bad_rate": 0.1}, "cannot be met together"),
    ):
        with pytest.raises(RulekitError, match=message):
            rulekit.set_cutoffs(book, **given)
    connection = duckdb.connect()
    connection.from_df(LOANS).create("loans")
    for table, given, message in (
        (LOANS, {"min_lent": "same"}, "name it with `today=`"),
        (LOANS, {"min_lent": 5, "exposure": None}, "set `exposure=`"),
        (LOANS, {"min_lent": "same", "today": "term"}, "must hold approve, refer or decline"),
        (rulekit.DatabaseTable(connection, "loans"), {"min_lent": "term=5"}, "in memory"),
    ):
        with pytest.raises(RulekitError, match=message):
            rulekit.learn(table, max_rules=4, **OUTCOME | given)


@pytest.mark.slow
def test_the_command_line_and_the_saved_files(run, tmp_path):
    data, first, second, third = (tmp_path / name for name in ("loans.csv", "a", "b", "c"))
    LOANS.to_csv(data, index=False)
    limits = ("--min-approval-rate", "same", "--min-approval-rate", "term:60=55%")
    columns = ("--target", "bad", "--bad", "1", "--today", "now", "--exclude", "term")
    done = run("build", data, *columns, *limits, "--out", first)
    assert "Approval rate where term is 60  at least 55.0%" in done.out
    run("build", "--config", first / "settings.toml", "--out", second)
    assert (first / "book.json").read_bytes() == (second / "book.json").read_bytes()
    book = rulekit.load(first / "book.json")
    assert rulekit.load(first / "rulebook.xlsx").cutoffs == book.cutoffs

    limit = ("--min-approval-rate", "term=80%")
    done = run("cutoffs", first / "book.json", *limit, "--data", data, "--out", third)
    [row] = [line for line in done.out.splitlines() if "where term is 60" in line]
    assert row.count("%") == 3
    assert [each.level for each in rulekit.load(third / "book.json").cutoffs.limits] == ["36", "60"]
