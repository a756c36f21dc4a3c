"""A rule's check, and the checklist of approvals that a committee should look at."""

import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import rulekit
from rulekit.export.pages.report import report_page
from rulekit.export.pages.rule_rows import risk_note
from rulekit.model.provenance import Trend
from rulekit.model.risk import Cutoffs

PLAIN = {"target": "y", "bad": 1, "guide": "none", "monotone": "none"}


def loans(**groups):
    """Each group is a level of "grade", with its numbers of bad loans and of all loans."""
    rows = [
        (grade, int(row < bads)) for grade, (bads, size) in groups.items() for row in range(size)
    ]
    return pd.DataFrame(rows, columns=["grade", "y"])


TRAIN = loans(a=(20, 400), b=(140, 400), c=(160, 200))


@pytest.fixture(scope="module")
def graded():
    book = rulekit.learn(TRAIN, **PLAIN)
    assert [rule.decision for rule in book.rules] == ["decline", "refer", "approve"]
    return replace(book, cutoffs=Cutoffs(approve=0.28, decline=0.54))


def checks(book, test):
    rules = rulekit.evaluate(book, samples={"test": test}).rules
    return rules[rules["sample"] == "test"].set_index("rule")["check"].to_dict()


def items(result, issue):
    return list(result.checklist[result.checklist["issue"] == issue].itertuples())


@pytest.mark.parametrize(
    ("bads", "size"), [(5, 14), (14, 38), (4, 38), (9, 38), (25, 38), (160, 400), (33, 38), (0, 10)]
)
def test_a_check_compares_the_interval_with_the_cut_offs_of_the_decision(graded, bads, size):
    low, high = binomtest(bads, size).proportion_ci(method="wilson")
    found = checks(graded, loans(a=(bads, size), b=(bads, size), c=(bads, size)))
    for rule, (least, most) in {"R03": (0, 0.28), "R02": (0.28, 0.54), "R01": (0.54, 1)}.items():
        assert (found[rule] == "holds") == (least <= low + 1e-12 and high <= most)
        assert (found[rule] == "fails") == (high < least or low > most)
    assert found["DEFAULT"] is None


@pytest.mark.parametrize("held_out", [(5, 14), (14, 38), (0, 9), (9, 9), (0, 0)])
def test_a_few_doubtful_loans_prove_nothing_in_any_output(graded, held_out):
    result = rulekit.evaluate(graded, test=loans(a=held_out, b=(160, 400), c=(80, 100)))
    assert result.rules["check"].dropna().tolist() == ["holds", "holds", "not proven"]
    assert re.search(r"R03 .*\n.*THEN approve.*\n.*\(not proven\)", str(result.book))
    assert [item.rules for item in items(result, "not proven")] == [("R03",)]
    headline = report_page(result).headlines[-1]
    assert str(headline.figure) == "2 of 3"
    assert headline.context == "1 not proven in the hold-out; approvals that hold: 0 of 1"


def test_a_failing_approval_comes_first_with_its_figures(graded):
    result = rulekit.evaluate(graded, test=loans(a=(50, 100), b=(160, 400)))
    first = result.checklist.iloc[0]
    assert (first["issue"], first["rules"]) == ("fails", ("R03",))
    assert "over the cut-off of 28.0% in R03 (50% of 100 loans)" in first["text"]


def test_uneven_weights_leave_too_few_loans_to_prove_a_rule():
    book = rulekit.learn(TRAIN.assign(w=1.0), weight="w", **PLAIN)
    test = loans(a=(0, 40))
    assert checks(book, test.assign(w=1.5))["R03"] == "holds"
    assert checks(book, test.assign(w=[100.5] + [1.5] * 39))["R03"] == "not proven"


def test_a_policy_rule_need_only_stop_loans_too_risky_to_approve():
    book = rulekit.learn(TRAIN, policy=["grade = 'b'"], **PLAIN)
    book = replace(book, cutoffs=Cutoffs(approve=0.28, decline=0.54))
    assert checks(book, loans(b=(160, 400)))["P1"] == "holds"
    assert checks(book, loans(b=(40, 400)))["P1"] == "fails"


def test_with_no_decisions_a_rule_keeps_its_outcome_and_must_beat_the_best_rival():
    def table(*counts):
        return pd.DataFrame({"x": 1, "y": np.repeat(["p", "q", "r"], counts)})

    book = rulekit.learn(pd.concat([table(90, 5, 5), table(5, 90, 5).assign(x=2)]), target="y")
    [rule] = [rule.id for rule in book.rules if rule.outcome == "p"]
    assert "THEN p, confidence 90%" in str(book)
    expected = {(180, 110, 110): "holds", (50, 45, 5): "not proven", (20, 10, 70): "fails"}
    assert {counts: checks(book, table(*counts))[rule] for counts in expected} == expected
    assert rulekit.evaluate(book).checklist.empty


def test_a_rule_is_worded_by_its_decision_with_its_risk_first(graded):
    assert f"THEN refer, expected bad rate {graded.rules[1].risk:.1%}" in str(graded)
    assert "confidence" not in str(graded)
    assert {"coverage", "confidence"} <= set(graded.to_frame())


@pytest.mark.slow
def test_the_terminal_and_the_report_lead_with_the_brief(run, tmp_path):
    marked_loans().to_csv(tmp_path / "loans.csv", index=False)
    done = run(
        "build", tmp_path / "loans.csv", "--target", "y", "--bad", 1, "--out", tmp_path / "a"
    )
    assert done.out.startswith("The decisions of") and "THEN approve" in done.out
    ids = re.findall(r'<section id="(\w+)"', (tmp_path / "a/report.html").read_text("utf-8"))
    assert ids[:3] == ["summary", "brief", "rules"]


def test_with_no_hold_out_nothing_is_proven_and_nothing_is_passed_over_in_silence(graded):
    assert rulekit.evaluate(graded).checklist["issue"].tolist() == ["not proven", "not checked"]
    assert rulekit.evaluate(graded, train=TRAIN, samples={"test": TRAIN}).checklist.empty


def marked_loans(seed=0, size=3000):
    """Risk follows income, except that a few loans with over two marks mostly go bad."""
    random = np.random.default_rng(seed)
    income = random.integers(10, 100, size).astype(float)
    marks = random.choice([0, 1, 2, 4, 10, np.nan], size, p=[0.6, 0.18, 0.1, 0.01, 0.01, 0.1])
    bad = random.random(size) < np.where(marks > 2, 0.9, np.where(income < 40, 0.5, 0.05))
    noise = random.normal(size=size).round(2)
    return pd.DataFrame({"income": income, "bad marks": marks, "noise": noise, "y": bad * 1})


def bad_share(table):
    return f"{table['y'].mean():.0%} of {len(table):,} loans"


SMALL = PLAIN | {"max_rules": 2, "first_split": "income"}


@pytest.mark.slow
def test_a_pasted_policy_rule_declines_the_extreme_and_nobody_else(run, tmp_path):
    table = marked_loans()
    table.to_csv(tmp_path / "loans.csv", index=False)
    build = ["build", tmp_path / "loans.csv", "--target", "y", "--bad", 1, "--max-rules", 2]
    done = run(*build, "--guide", "none", "--out", tmp_path / "a")
    [pasted] = re.findall(r"to decline them:\n(.*)", done.out)
    (tmp_path / "policy.txt").write_text(pasted)
    again = run(
        *build, "--guide", "none", "--policy", tmp_path / "policy.txt", "--out", tmp_path / "b"
    )
    assert "to decline them" not in again.out
    page = html.unescape((tmp_path / "a/report.html").read_text("utf-8"))
    assert re.findall("<code>(.*?)</code>", page) == [pasted.strip()]
    before, after = (rulekit.load(tmp_path / name / "book.json").apply(table) for name in "ab")
    is_extreme = table["bad marks"] > 2
    assert "approve" in set(before["decision"][is_extreme])
    assert (after["rule"] == "P1").equals(is_extreme) and "DEFAULT" not in set(after["rule"])


def test_an_extreme_has_the_counts_that_pandas_gives_and_outlasts_saving_and_cut_offs(tmp_path):
    table = marked_loans()
    result = rulekit.evaluate(rulekit.learn(table, **SMALL), train=table)
    [item] = items(result, "extreme")
    marked = table[table["bad marks"] > 2]
    approved = marked[result.book.apply(marked)["decision"] == "approve"]
    assert f"In training, {bad_share(marked)} like that went bad" in item.text
    assert f"and {bad_share(approved)} that the book approves." in item.text
    rulekit.save(rulekit.set_cutoffs(result.book, max_bad_rate=0.1), tmp_path / "book.json")
    [kept] = items(rulekit.evaluate(rulekit.load(tmp_path / "book.json")), "extreme")
    assert kept.text == item.text


def test_an_extreme_is_not_raised_if_its_approved_loans_are_safe():
    table = marked_loans(size=12000)
    table.loc[(table["bad marks"] > 2) & (table["income"] >= 40), "y"] = 0
    risky = marked_loans(1, 200).assign(income=20, y=1, **{"bad marks": 10})
    table = pd.concat([table, risky], ignore_index=True)
    assert table["y"][table["bad marks"] > 2].mean() > 0.6
    assert not items(rulekit.evaluate(rulekit.learn(table, **SMALL), train=table), "extreme")


def test_the_end_of_ordered_levels_is_an_extreme_too():
    table = marked_loans().dropna()
    table["bad marks"] = table["bad marks"].map({0: "A", 1: "B", 2: "C", 4: "D", 10: "E"})
    options = SMALL | {"ordered": {"bad marks": list("ABCDE")}}
    [item] = items(rulekit.evaluate(rulekit.learn(table, **options), train=table), "extreme")
    book = rulekit.learn(table, policy=[item.policy], **options)
    assert (book.apply(table)["rule"] == "P1").equals(table["bad marks"].isin(["D", "E"]))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tree", "list", "points", "scorecard"])
@pytest.mark.parametrize("blank_rate", [0.01, 0.9])
def test_a_blank_is_named_exactly_when_it_can_be_approved(kind, blank_rate):
    table = marked_loans(size=1500)[["income", "y"]]
    blanks = pd.DataFrame({"income": np.nan, "y": (np.arange(300) < 300 * blank_rate) * 1})
    book = rulekit.learn(pd.concat([table, blanks]), target="y", bad=1, kind=kind, max_rules=4)
    answer = book.decide({"income": None})
    assert (answer["decision"] == "approve") == (blank_rate < 0.5)
    named = [item.rules for item in items(rulekit.evaluate(book), "blank")]
    assert named == ([(answer["rule"],)] if blank_rate < 0.5 else [])


def test_a_blank_that_a_policy_rule_stops_is_not_named():
    table = pd.concat([marked_loans(), marked_loans(1, 300).assign(income=np.nan, y=0)])
    book = rulekit.learn(table, **SMALL)
    assert items(rulekit.evaluate(book), "blank")
    [stop] = rulekit.learn(table, policy=["income IS NULL"], **SMALL).overrides
    assert not items(rulekit.evaluate(replace(book, overrides=(stop,), samples={})), "blank")


@pytest.mark.slow
def test_a_default_report_has_the_trends_and_only_a_chosen_guide_has_fidelity(default_guide):
    table = marked_loans(size=1000)

    def sections(**options):
        book = rulekit.learn(table, target="y", bad=1, max_rules=4, **options)
        assert book.provenance.guide
        result = rulekit.evaluate(book, train=table)
        return result, {section.id: section.blocks for section in report_page(result).sections}

    result, default = sections(monotone={"noise": "up", "income": "auto"})
    assert "fidelity" not in default and result.book.samples["train"].fidelity is None
    rows = {row[0]: row[1:] for block in default["directions"] for row in block.rows}
    trend = result.book.provenance.trends["income"]
    assert rows["income"][:2] == ["risk never rises", trend.z]
    assert rows["income"][2].startswith(f"{trend.rates[0]:.1%} → ")
    assert rows["noise"][:2] == ["risk never falls", None]
    assert "fidelity" in sections(guide="boosted")[1]


def test_a_small_policy_rule_has_a_risk_that_its_own_loans_bear_out():
    book = rulekit.learn(pd.concat([TRAIN, loans(d=(6, 6))]), policy=["grade = 'd'"], **PLAIN)
    low, _high = binomtest(6, 6).proportion_ci(method="wilson")
    assert low <= book.overrides[0].risk < low + 0.01


def test_the_report_names_a_risk_that_lies_outside_its_rules_interval(graded):
    assert "lies outside" not in risk_note(graded)
    decline, *others = graded.rules
    moved = replace(graded, rules=(replace(decline, risk=0.9), *others))  # 160 of 200 went bad
    assert risk_note(moved).endswith("the rule's own bad rate in R01.")


def test_approved_blanks_are_counted_and_the_risky_come_first_in_the_brief_too(tmp_path):
    no_income = marked_loans(1, 300).assign(income=np.nan, y=0, **{"bad marks": 0})
    table = pd.concat([marked_loans(), no_income])
    table.loc[table["bad marks"].isna(), "y"] = 0
    book = rulekit.learn(table, **PLAIN)
    table.loc[table["income"].isna(), "y"] = np.sign(np.arange(300) % 4)  # three in four go bad
    rulekit.save(rulekit.evaluate(book, train=table).book, tmp_path / "book.json")
    book = rulekit.load(tmp_path / "book.json")
    approved = table[(book.apply(table)["decision"] == "approve").to_numpy()]
    for each in (book, rulekit.simplify(book)):
        risky, other = items(rulekit.evaluate(each), "blank")
        assert f"blank income ({bad_share(approved[approved['income'].isna()])})" in risky.text
        assert '`blanks={"income": "refer"}`' in risky.text
        assert f"bad marks ({bad_share(approved[approved['bad marks'].isna()])})" in other.text


@pytest.mark.parametrize(("direction", "n_items"), [("up", 1), ("down", 0)])
def test_no_policy_rule_is_proposed_at_the_safe_end_of_a_trend(direction, n_items):
    table = marked_loans()
    book = rulekit.learn(table, **SMALL)
    trends = {"bad marks": Trend(direction, 5.0, (0.1, 0.2))}
    book = replace(book, provenance=replace(book.provenance, trends=trends))
    assert len(items(rulekit.evaluate(book, train=table), "extreme")) == n_items


@pytest.mark.parametrize("held_out", [(0, 400), (1, 20), (90, 100)])
def test_an_approval_over_the_cut_off_in_training_is_named_whatever_its_check(graded, held_out):
    book = replace(graded, cutoffs=Cutoffs(approve=0.04, decline=0.54))
    first = rulekit.evaluate(book, test=loans(a=held_out, b=(160, 400))).checklist["text"][0]
    assert first.endswith("In training, the bad rate is over the cut-off in R03 (5% of 400 loans).")


def test_a_direction_against_a_clear_trend_is_kept_and_warned_of():
    def learned(direction):
        book = rulekit.learn(marked_loans(), **PLAIN | {"monotone": {"income": direction}})
        assert book.schema["income"].monotone == direction
        return " ".join(note.text for note in rulekit.evaluate(book).notes if note.warns)

    assert '"income" goes against a clear trend (z = -' in learned("up")
    assert "clear trend" not in learned("down")
    with pytest.raises(rulekit.RulekitError, match='case matters, as in "income"'):
        rulekit.learn(marked_loans(), **PLAIN | {"monotone": {"INC*": "up"}})


@pytest.mark.slow
def test_a_saved_brief_says_how_it_differs_from_the_full_book(run, tmp_path):
    rulekit.save(rulekit.learn(marked_loans(), **PLAIN), tmp_path / "book.json")
    done = run("simplify", tmp_path / "book.json", "--out", tmp_path / "brief")
    page = (tmp_path / "brief/report.html").read_text("utf-8")
    assert "could not have mattered" in done.out
    assert "could not have mattered" in page and "checks are of merged rules" in page
