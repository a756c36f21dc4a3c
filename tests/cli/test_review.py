"""The loop: build, edit, check, compare, score."""

import numpy as np
import pandas as pd
import pytest
from sheets import Editor
from sklearn.metrics import roc_auc_score
from tables import learn, random_loans

import rulekit

pytestmark = pytest.mark.slow

YOUNG = {
    "rule": "P1",
    "type": "policy rule",
    "priority": 1,
    "decision": "Decline",
    "field": "age",
    "test": "under",
    "value": 25,
    "reason": "Too young",
}


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = random_loans(0).assign(day=[f"2025-{1 + row // 60:02}-15" for row in range(600)])
    table.to_csv("loans.csv", index=False)
    return table


def built(run, tmp_path, *flags):
    run("build", "loans.csv", "--target", "y", "--bad", "bad", "--max-rules", 6, *flags)
    return Editor(rulekit.load("out/book.json"), tmp_path / "out/rulebook.xlsx")


@pytest.mark.parametrize("flags", [[], ["--split-by", "day", "--exclude", "age"]])
def test_check_counts_the_original_samples_again(run, table, tmp_path, flags):
    editor = built(run, tmp_path, *flags)
    editor.add(**YOUNG)
    editor.save()
    assert run("check", "out/rulebook.xlsx", "--data", "loans.csv", "--out", "new").status == 0
    old, new = rulekit.load("out/book.json"), rulekit.load("new/rulebook.xlsx")
    assert {n: s.total for n, s in new.samples.items()} == {
        n: s.total for n, s in old.samples.items()
    }
    assert sum(s.by_rule["P1"].n_rows for s in new.samples.values()) == (table["age"] < 25).sum()
    assert new.rules == old.rules
    assert "The gates are written rules" in (tmp_path / "new/tree.svg").read_text()


def test_other_rows_are_never_called_a_holdout(run, table, tmp_path):
    editor = built(run, tmp_path)
    row = next(row for row in editor.rows if row["test"] == "at most")
    row["value"] -= 0.3
    editor.save()
    table[::-1].to_csv("sorted.csv", index=False)
    done = run("check", "out/rulebook.xlsx", "--data", "sorted.csv", "--out", "new")
    assert done.status == 1 and "Gap: " in done.out and "For example: " in done.out
    new = rulekit.load("new/book.json")
    assert list(new.samples) == ["recount"] and not new.tree
    counted = new.to_frame().set_index("rule").loc[row["rule"]]
    assert abs(counted["risk"] - counted["bad_rate"]) < 0.1 and counted["risk"] != new.default.risk
    assert "No rule covers some applicants" in (tmp_path / "new/report.html").read_text("utf-8")
    assert "kept out of learning" not in (tmp_path / "new/report.html").read_text("utf-8")


def test_overlapping_rules_are_refused_for_scoring(run, table, tmp_path):
    editor = built(run, tmp_path)
    editor.add(**YOUNG | {"type": "rule"})
    editor.save()
    assert "Overlap: " in run("check", "out/rulebook.xlsx").out
    assert run("score", "out/rulebook.xlsx", "loans.csv").status == 2


def test_an_edited_workbook_is_not_overwritten(run, table, tmp_path):
    editor = built(run, tmp_path)
    again = ["build", "--config", "out/settings.toml"]
    assert run(*again).status == 0
    editor.add(**YOUNG)
    editor.save()
    assert "--force" in run(*again).err
    assert rulekit.load(editor.path).overrides
    assert run(*again, "--force").status == 0


def test_compare_tells_the_changes_and_the_swap_set(run, table, tmp_path):
    editor = built(run, tmp_path)
    editor.add(**YOUNG)
    editor.find("R01")["decision"] = "Approve"
    old, new = rulekit.load("out/book.json"), rulekit.load(editor.save())
    done = run("compare", "out/book.json", editor.path, "--data", "loans.csv", "--out", "swap")
    assert "New policy rule: if age is under 25 then decline." in done.out
    assert f"Changed from {old.rules[0].decision} to approve." in done.out
    written = {path.name for path in (tmp_path / "swap").glob("[!.]*")}
    assert written == {"comparison.html", "comparison.xlsx", "comparison_applicants.csv"}
    found, bad = rulekit.compare(old, new, data=table), table["y"] == "bad"
    was, now = (book.apply(table)["decision"] == "approve" for book in (old, new))
    assert found.swap_set["rows"].tolist() == [(now & ~was).sum(), (was & ~now).sum()]
    assert found.swap_set["bad_rate"].tolist() == pytest.approx(
        [bad[now & ~was].mean(), bad[was & ~now].mean()]
    )
    counted = rulekit.recount(new, table)  # which gives the new policy rule its own risk
    gini = 2 * roc_auc_score(bad, counted.apply(table)["risk"]) - 1
    assert found.summary["gini"]["new"] == pytest.approx(gini)
    assert rulekit.evaluate(counted, test=table).metrics["gini"]["test"] == pytest.approx(gini)


def test_books_learned_apart_are_not_matched_by_id(table):
    changes = rulekit.compare(learn(table, max_rules=4), learn(table, max_rules=5)).changes[
        "change"
    ]
    assert changes.str.startswith("New:").sum() - changes.str.startswith("Deleted:").sum() == 1


def test_no_outcome_is_invented_for_past_declines(run, table):
    book = learn(table)
    rulekit.save(book, "book.json")
    today = np.where(table["age"] > 30, "Accepted", "Rejected")
    past = table.assign(today=today, y=table["y"].where(today == "Accepted"))
    gained = rulekit.compare("today", book, data=past).swap_set.loc["newly approved"]
    assert gained["rows"] > 0 and gained["known"] == 0 and pd.isna(gained["bad_rate"])
    past.assign(today=(today == "Accepted").astype(int)).to_csv("past.csv", index=False)
    assert "--approved" in run("compare", "today", "book.json", "--data", "past.csv").err
    done = run("compare", "today", "book.json", "--data", "past.csv", "--approved", 1)
    assert f"but {gained['rows']:.0f} new approvals have no outcome, and its bad rate" in done.out
    assert "nothing is assumed" in done.err


def test_a_checked_change_of_terms_is_not_built_over(run, table, tmp_path):
    editor = built(run, tmp_path)
    editor.name_term("new_term_1", "limit")
    editor.find("R06")["new_term_1"] = 500
    run("check", editor.save(), "--out", "checked")
    again = run("build", "loans.csv", "--target", "y", "--bad", "bad", "--out", "checked")
    assert again.status == 2 and "someone edited" in again.err
    assert rulekit.load("checked/book.json").rules[-1].terms == {"limit": 500}
