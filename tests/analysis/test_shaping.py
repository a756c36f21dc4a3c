"""The tree editor, against pandas, against `evaluate`, and on seeded runs of random steps."""

import copy
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from tables import learn, random_loans

import rulekit
from rulekit import RulekitError, TreeEditor, export
from rulekit.io.book_json import from_json, to_json
from rulekit.model.nodes import descendants

OUTCOME = {"target": "Status", "bad": "bad"}


@pytest.fixture(scope="module")
def train(loans):
    return loans[:3000]


@pytest.fixture(scope="module")
def later(loans):
    return loans[3000:]


@pytest.fixture(scope="module")
def learned(train):
    return rulekit.learn(train, max_rules=8, exposure="Amount", exclude="Marital", **OUTCOME)


@pytest.fixture(scope="module")
def untouched(learned, train, later):
    return TreeEditor(learned, train=train, test=later)


@pytest.fixture
def editor(untouched):
    return copy.copy(untouched)


def whens(book):
    return sorted(book.to_frame()["when"][:-1])


def test_a_tree_built_from_an_empty_root_is_counted_as_pandas_counts(editor, train, later):
    editor.prune(0)
    assert whens(editor.book) == [""]
    editor.split(0, "Records", groups=[["yes"]])
    change = editor.split(2, "age", at=[45, 25])
    assert change.text == "Where Records = 'no': split on Age at 25 | 45."
    frame = editor.book.to_frame("test").set_index("when")
    middle = later[(later["Records"] == "no") & (later["Age"] > 25) & (later["Age"] <= 45)]
    row = frame.loc["Records = 'no' AND Age > 25 AND Age <= 45"]
    assert row["coverage"] == pytest.approx(len(middle) / len(later))
    assert row["bad_rate"] == pytest.approx((middle["Status"] == "bad").mean())
    assert row["exposure"] == middle["Amount"].sum()
    approved = train[editor.book.apply(train)["decision"] == "approve"]
    after = change.figures.set_index(["sample", "book"]).loc["train", "after"]
    assert after["approval_rate"] == pytest.approx(len(approved) / len(train))
    assert after["approved_exposure"] == approved["Amount"].sum()


@pytest.mark.slow
def test_the_best_split_and_growth_are_the_learners(train):
    for max_rules in (2, 6):
        book = rulekit.learn(train, max_rules=max_rules, monotone="none", **OUTCOME)
        editor = TreeEditor(book, train=train)
        editor.prune(0)
        editor.grow(0, max_rules=max_rules)
        assert whens(editor.book) == whens(book)
        assert [rule.risk for rule in editor.book.rules] == [rule.risk for rule in book.rules]
    best = editor.candidates(0).iloc[0]
    worked = rulekit.explain_split(book).iloc[0]
    assert (best["column"], best["gain"]) == (worked.name, worked["gain"])
    editor.split(0)
    assert whens(editor.book) == whens(rulekit.learn(train, max_rules=2, **OUTCOME))


def test_a_move_keeps_ids_and_what_a_person_set(editor):
    editor.split(0, "Seniority", at=2)
    editor.split(1, "Records")
    first = editor.book.tree[2].rule
    editor.decide(first, "approve", reason="Agreed in committee")
    ids = {rule.id for rule in editor.book.rules}
    editor.move(0, at=4)
    moved = {rule.id: rule for rule in editor.book.rules}
    assert set(moved) == ids
    assert (moved[first].decision, moved[first].reason) == ("approve", "Agreed in committee")
    assert {rule.conditions[0].high for rule in moved.values()} == {4, np.inf}


def test_a_move_drops_the_branch_that_nobody_can_reach_and_leaves_no_gap(editor):
    editor.split(0, "Age", at=50)
    editor.split(1, "Age", at=[30, 40])
    editor.move(0, at=35)
    assert whens(editor.book) == ["Age <= 30", "Age > 30 AND Age <= 35", "Age > 35"]
    editor.move(0, at=60)
    assert whens(editor.book) == ["Age <= 30", "Age > 30 AND Age <= 60", "Age > 60"]


def test_blanks_go_where_they_are_sent(editor, train):
    def rules_of_blanks():
        rules = editor.book.apply(train[train["Income"].isna()])["rule"]
        return editor.book.to_frame().set_index("rule")["when"][rules.unique()].tolist()

    editor.split(0, "Income", at=100)  # blanks are risky, like low incomes
    assert rules_of_blanks() == ["Income <= 100 OR Income IS NULL"]
    editor.move(0, blanks=1)
    assert rules_of_blanks() == ["Income > 100 OR Income IS NULL"]
    editor.split(0, "Income", at=100, blanks="own")
    assert rules_of_blanks() == ["Income IS NULL"]
    editor.move(0, blanks=0)
    assert len(editor.book.rules) == 2


@pytest.mark.slow
def test_a_broken_limit_is_taken_and_flagged(train, tmp_path):
    book = rulekit.learn(train, max_rules=1, monotone={"Seniority": "up"}, **OUTCOME)
    editor = TreeEditor(book, train=train)
    [flag] = editor.split(0, "Seniority", at=2).flags
    assert 'against the monotone direction of "Seniority"' in flag
    change = editor.split(0, "Age", at=65)
    n_old = (train["Age"] > 65).sum()
    assert change.flags[0].endswith(
        f"has {n_old} training loans, and min_samples_leaf asks for 30."
    )
    export.to_html(editor.book, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert change.flags[0] in page
    assert "At the root: split on Age at 65." in page
    assert "hold-out in view" not in page


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda e: e.split(99, "Age"), "no node 99"),
        (lambda e: e.split("R77", "Age"), "No leaf"),
        (lambda e: e.split(0, "Agee"), 'Did you mean "Age"'),
        (lambda e: e.split(0, "Marital"), "left out of learning"),
        (lambda e: e.split(0, "Age", at=200), "No training loan"),
        (lambda e: e.split(0, "Age", at=[30, 30]), "twice"),
        (lambda e: e.split(0, "Age", at=float("nan")), "finite"),
        (lambda e: e.split(0, "Age", at=[]), "two branches"),
        (lambda e: e.split(0, "Home", groups=[["rent"], [], []]), "only one group may be empty"),
        (lambda e: e.split(0, "Age", groups=[[30]]), "is a number"),
        (lambda e: e.split(0, "Home", at=1), "is a category"),
        (lambda e: e.split(0, "Home", groups=[["rnt"]]), 'Did you mean "rent"'),
        (lambda e: e.split(0, "Home", groups=[["rent"], ["rent", "owner"]]), "two groups"),
        (lambda e: e.split(0, "Age", at=30, blanks=2), "branches are 0 to 1"),
        (lambda e: e.split(0, at=30), "Name the column"),
        (lambda e: e.move("R01", at=1), "no cut to move"),
        (lambda e: e.move(0), "Say what to move"),
        (lambda e: e.prune("R01"), "nothing to prune"),
        (lambda e: e.grow("R01", max_rules=1), "max_rules"),
        (lambda e: e.decide(0, "approve"), "Only a leaf"),
        (lambda e: e.decide("R01", "maybe"), "decision"),
        (lambda e: e.move(0, groups=[["yes"]]), "change nothing"),
        (lambda e: e.undo(), "no step"),
    ],
)
def test_a_senseless_step_is_refused_and_changes_nothing(editor, step, message):
    before = editor.book
    with pytest.raises(RulekitError, match=message):
        step(editor)
    assert editor.book is before
    assert editor.steps == []


@pytest.mark.slow
def test_only_a_tree_with_bad_rates_can_be_shaped(train):
    with pytest.raises(RulekitError, match="Only a tree"):
        TreeEditor(rulekit.learn(train, kind="list", max_rules=3, **OUTCOME), train=train)
    with pytest.raises(RulekitError, match="bad label"):
        TreeEditor(rulekit.learn(train, target="Status", max_rules=3), train=train)


def test_the_distribution_adds_up_to_the_node(editor, train):
    editor.split(0, "Income", at=117)
    table = editor.distribution(0, "Income")
    assert table["rows"].sum() == len(train)
    assert 117 in table["high"].tolist()
    assert table.groupby("branch")["rows"].sum().tolist() == editor.nodes()["rows"][1:].tolist()
    homes = editor.distribution(2, "Home").set_index("level")["bad_rate"].drop("", errors="ignore")
    rich = train[train["Income"] > 117]
    expected = (rich["Status"] == "bad").groupby(rich["Home"]).mean()
    assert homes.to_dict() == pytest.approx(expected.to_dict())


def random_step(editor, table, random):
    book = editor.book
    node = int(random.integers(len(book.tree)))
    action = random.choice(["split", "best", "move", "move", "prune", "grow", "decide"])
    column = book.schema.columns[random.integers(len(book.schema.columns))]
    if action == "move" and book.tree[node].children:
        column = book.schema[book.tree[node + 1].condition.column]
    if column.kind == "number":
        values = book.schema.series_of(table)[column.name].dropna()
        options = {"at": sorted(set(random.choice(values, random.choice([1, 1, 2])).tolist()))}
    else:
        levels = random.permutation(column.levels).tolist()
        options = {"groups": [levels[:1], levels[1:2], levels[2:4]][: random.integers(1, 4)]}
    options["blanks"] = [None, None, None, 0, 1, "own"][random.integers(6)]
    take = {
        "split": lambda: editor.split(node, column.name, **options),
        "best": lambda: editor.split(node),
        "move": lambda: editor.move(node, **options),
        "prune": lambda: editor.prune(node),
        "grow": lambda: editor.grow(node, max_rules=5),
        "decide": lambda: editor.decide(node, random.choice(["approve", "refer"])),
    }
    take[action]()
    return node


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_random_steps_keep_the_book_whole_and_can_be_replayed(seed):
    random = np.random.default_rng(seed)
    train, later = random_loans(seed, 900), random_loans(seed + 50, 300)
    options = {"special": {"arrears": [-7, -9]}, "max_rules": 10}
    if seed % 2:
        options |= {"policy": ["age < 22"], "derive": {"per_year": "income / age"}, "weight": "w"}
        train, later = (each.assign(w=random.uniform(0, 2, len(each))) for each in (train, later))
    if seed % 3 == 0:
        options |= {"guide": "boosted", "approval_rate": 0.6}
    editor = TreeEditor(learn(train, **options), train=train, test=later)
    history, used_ids = [to_json(editor.book)], {rule.id for rule in editor.book.rules}
    while len(editor.steps) < 12:
        before = editor.book
        try:
            node = random_step(editor, train, random)
        except RulekitError:
            assert editor.book is before
            continue
        book = editor.book
        under = {before.tree[index].rule for index in descendants(before.tree, node)}
        others = {rule for rule in before.rules if rule.id not in under}
        if "approval_rate" in options:  # its cut-offs are chosen again
            kept = {(rule.id, rule.conditions, rule.risk) for rule in book.rules}
            assert {(rule.id, rule.conditions, rule.risk) for rule in others} <= kept
            others = {rule for rule in others if rule.pinned}
        assert others <= set(book.rules)
        new_ids = {rule.id for rule in book.rules} - {rule.id for rule in before.rules}
        assert not new_ids & used_ids
        used_ids |= new_ids
        assert not {"gap", "overlap"} & set(rulekit.check(book)["problem"])
        history.append(to_json(book))

    book = editor.book
    counted = rulekit.evaluate(from_json(to_json(book)), train=train, test=later).book
    for name, sample in book.samples.items():
        assert sample.by_rule == counted.samples[name].by_rule
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        replayed = learn(train, **options, shaping=editor.steps)
    replayed = rulekit.evaluate(from_json(to_json(replayed)), test=later).book
    assert to_json(replayed) == history[-1]
    for earlier in reversed(history[:-1]):
        editor.undo()
        assert to_json(editor.book) == earlier
    editor.redo()
    assert to_json(editor.book) == history[1]


@pytest.mark.slow
def test_steps_are_taken_on_new_rows_whose_tree_differs(editor, later):
    deepest = editor.nodes().sort_values("depth").iloc[-1]
    editor.decide(deepest["rule"], "refer", reason="Under review")
    with pytest.warns(rulekit.RulekitWarning, match="names a node that this tree lacks"):
        book = rulekit.learn(later, max_rules=8, shaping=editor.steps, **OUTCOME)
    applicants = later[editor.book.apply(later)["rule"] == deepest["rule"]]
    assert set(book.apply(applicants)["reason"]) == {"Under review"}
    assert (book.apply(later)["reason"] == "Under review").sum() == len(applicants) > 0


def test_a_shaped_book_survives_its_workbook_and_says_what_was_done(editor, tmp_path):
    editor.split("R08", "Age", at=[30, 50])
    editor.decide("R01", "approve")
    export.to_excel(editor.book, tmp_path / "book.xlsx")
    assert rulekit.load(tmp_path / "book.xlsx") == editor.book
    export.to_html(editor.book, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "with the hold-out in view" in page
    assert "The exceptions, decided by hand, are R01." in page
    assert "its decision was set by hand" in page


@pytest.mark.slow
def test_steps_typed_in_a_settings_file_are_taken_and_kept(loans, run, tmp_path):
    loans.to_csv(tmp_path / "loans.csv", index=False)
    (tmp_path / "own.toml").write_text(
        'data = "loans.csv"\ntarget = "Status"\nbad = "bad"\nmax_rules = 1\n'
        '[[shaping]]\naction = "split"\ncolumn = "Income"\nat = 100\n'
        '[[shaping]]\naction = "split"\nnode = ["Income <= 100"]\ncolumn = "Records"\n'
    )
    assert run("build", "--config", tmp_path / "own.toml", "--out", tmp_path / "a").status == 0
    assert (
        run("build", "--config", tmp_path / "a/settings.toml", "--out", tmp_path / "b").status == 0
    )
    assert len(rulekit.load(tmp_path / "a/book.json").rules) == 3
    assert (tmp_path / "a/book.json").read_bytes() == (tmp_path / "b/book.json").read_bytes()


def test_other_training_rows_get_a_warning(learned, later):
    with pytest.warns(rulekit.RulekitWarning, match="not the table"):
        editor = TreeEditor(learned, train=pd.concat([later, later]))
    assert editor.nodes()["rows"][0] <= 2 * len(later) == editor.book.samples["train"].total.n_rows


def decision_for(editor, **values):
    applicant = pd.DataFrame([values]).reindex(columns=editor.book.used_columns)
    return editor.book.apply(applicant)["decision"].iloc[0]


def test_a_decision_that_was_set_outlasts_a_move_even_if_the_cutoffs_gave_the_same(editor):
    editor.prune(0)
    editor.split(0, "Amount", at=300)
    assert decision_for(editor, Amount=100) == "refer"
    editor.move(0, at=1000)
    assert decision_for(editor, Amount=100) == "approve"
    editor.undo()
    editor.decide("#1", "Refer")
    editor.move(0, at=1000)
    assert decision_for(editor, Amount=100) == "refer"
    assert from_json(to_json(editor.book)) == editor.book


def test_naming_the_other_side_of_a_split_does_not_swap_its_rules(editor):
    editor.prune(0)
    editor.split(0, "Home", groups=[["owner", "parents"]])
    editor.decide(1, "refer"), editor.decide(2, "decline")
    editor.move(0, groups=[["rent", "other", "ignore"]])
    decisions = [decision_for(editor, Home=home) for home in ("owner", "priv", "rent")]
    assert decisions == ["refer", "refer", "decline"]
    editor.move(0, groups=[["owner", "parents", "priv", "rent", "other"]])
    assert [decision_for(editor, Home=home) for home in ("rent", "ignore")] == ["refer", "decline"]


def test_what_a_step_does_unasked_is_flagged(editor):
    editor.prune(0)
    change = editor.split(0, "Job", groups=[["fixed"], ["partime"]])
    assert change.flags == (
        "No group names freelance, others, so the riskiest branch takes them too: that of partime.",
    )
    [rule] = editor.decide(1, "decline").rules
    assert editor.split(1, "Age", at=40).flags == (
        f"{rule} is gone, and with it the decision that was set for it (Decline).",
    )


def test_undo_gives_the_figures_from_the_book_that_it_leaves(editor):
    done, undone = editor.prune(0), editor.undo()
    assert undone.text == "Undone: At the root: pruned."
    done, undone = (each.figures.set_index(["book", "sample"]) for each in (done, undone))
    pd.testing.assert_frame_equal(undone.loc["after"], done.loc["before"])


def test_a_cut_is_a_number_as_the_column_holds_it(editor):
    with pytest.raises(RulekitError, match="valid number"):
        editor.split(0, "Age", at="35%")


def approved_share(book, table):
    return (book.apply(table)["decision"] == "approve").mean()


def nearest_share(book, table, target, pinned=()):
    """Approve the rules in order of risk, after the `pinned` ones, and stop nearest the target."""
    answers = book.apply(table)
    is_pinned = answers["rule"].isin(pinned)
    free = answers[~is_pinned & (answers["rule"] != "DEFAULT")]
    shares = (free.groupby("risk").size().cumsum() + is_pinned.sum()) / len(table)
    return shares[(shares - target).abs().idxmin()]


@pytest.mark.slow
def test_an_approval_rate_is_met_again_after_each_step(train):
    options = {"approval_rate": 0.75, "exclude": "Marital", **OUTCOME}
    editor = TreeEditor(rulekit.learn(train, **options), train=train)
    change = editor.split(0, "Income", at=[60, 80, 100, 140])
    assert approved_share(editor.book, train) == nearest_share(editor.book, train, 0.75)
    editor.grow(len(editor.book.tree) - 1, max_rules=5)
    assert approved_share(editor.book, train) == nearest_share(editor.book, train, 0.75)

    declining = [rule.id for rule in editor.book.rules if rule.decision == "decline"]
    largest = editor.book.to_frame().set_index("rule")["rows"][declining].idxmax()
    change = editor.decide(largest, "approve")
    share = nearest_share(editor.book, train, 0.75, pinned=[largest])
    assert approved_share(editor.book, train) == share
    assert next(rule for rule in editor.book.rules if rule.id == largest).decision == "approve"
    assert any("cut-offs were chosen again" in flag for flag in change.flags)
    assert rulekit.learn(train, shaping=editor.steps, **options).rules == editor.book.rules

    [flag] = [flag for flag in editor.prune(0).flags if "approval rate" in flag]
    assert flag.startswith("The target approval rate is 75.0%") and "100.0%" in flag


def test_a_bad_rate_limit_holds_after_each_step(train):
    book = rulekit.learn(train, max_bad_rate=0.15, exclude="Marital", **OUTCOME)
    editor = TreeEditor(book, train=train)
    assert "the cut-offs approve no rule" in editor.prune(0).flags[0]
    assert approved_share(editor.book, train) == 0
    assert from_json(to_json(editor.book)) == editor.book
    editor.split(0, "Seniority", at=[2, 5, 10])
    approved = train[editor.book.apply(train)["decision"] == "approve"]
    assert approved.equals(train[train["Seniority"] > 10])
    assert (approved["Status"] == "bad").mean() <= 0.15
    assert (train["Status"] == "bad")[train["Seniority"] > 5].mean() > 0.15


def test_a_written_reason_goes_with_its_decision(editor):
    safest = editor.book.rules[-1]
    for decision, reason in (("approve", None), ("decline", "")):
        editor.decide(safest.id, "decline", reason="Too many loans of this kind")
        editor.decide(safest.id, decision, reason=reason)
        assert editor.book.rules[-1].effects == safest.effects
    editor.decide(safest.id, "approve")
    assert editor.book.rules[-1].reason == safest.reason
    editor.decide(safest.id, "approve", reason="Agreed")
    with pytest.raises(RulekitError, match="change nothing"):
        editor.decide(safest.id, "approve")


def test_what_a_person_wrote_in_the_workbook_is_not_dropped_in_silence(editor, train):
    editor.split(0, "Amount", at=300)
    small = editor.book.tree[1].rule
    written = {"reason": "Small loans are checked", "effects": None, "comment": "Ask fraud"}
    rules = [replace(rule, **written) if rule.id == small else rule for rule in editor.book.rules]
    editor = TreeEditor(replace(editor.book, rules=tuple(rules)), train=train)
    dropped = f"What was written for {small} is dropped: "
    assert editor.move(0, at=1000).flags == (f'{dropped}"Small loans are checked"',)
    answer = editor.book.apply(pd.DataFrame({"Amount": [100]})).iloc[0]
    assert answer["decision"] == "approve" and answer["reason"].startswith("Lower risk: Amount")
    assert editor.prune(0).flags == (f'{dropped}"Ask fraud"',)


def test_a_move_names_the_rules_that_it_drops(editor):
    editor.split(0, "Age", at=50)
    editor.split(1, "Age", at=[30, 40])
    middle, last = (editor.book.tree[index].rule for index in (3, 4))
    flag = editor.move(0, at=25).flags[0]
    assert flag.startswith("No applicant can now reach") and middle in flag and last in flag
