import pandas as pd
import pytest
from tables import EXAMPLE

import rulekit

OUTCOME = ("--target", "status", "--bad", "bad")


@pytest.fixture(autouse=True)
def policy_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "policy.txt").write_text("Age < 21\nAmount / Price > 99% OR Job = 'partime'\n")


@pytest.mark.slow
def test_backtest_writes_a_page_and_a_book_that_scores(run, loans, tmp_path):
    flags = ("--exposure", "Amount", "--by", "Home", "--where", "Time >= 36", "--out", "out")
    done = run("backtest", "policy.txt", EXAMPLE, *OUTCOME, *flags)
    chosen = loans[loans["Time"] >= 36]
    assert done.status == 0 and f"{chosen['Amount'][chosen['Age'] < 21].sum():,}" in done.out
    assert "only the rows where Time &gt;= 36" in (tmp_path / "out/backtest.html").read_text(
        "utf-8"
    )
    assert run("score", "out/book.json", EXAMPLE, "--out", "scored.csv").status == 0
    scored = pd.read_csv("scored.csv")
    assert ((scored["rule"] == "P1") == (scored["Age"] < 21)).all()
    assert run("export", "out/book.json", "--out", "report.html").status == 0
    assert run("monitor", "out/book.json", EXAMPLE).status in (0, 1)
    assert run("backtest", "policy.txt", EXAMPLE, *OUTCOME, *flags).status == 0


@pytest.mark.parametrize(
    "command", [("backtest", "policy.txt"), ("build", "--policy", "policy.txt")]
)
@pytest.mark.slow
def test_a_policys_book_remembers_the_spellings_of_a_wide_column(run, tmp_path, command):
    towns = [f"TOWN {number}" for number in range(40) for _ in range(30)]
    towns += ["Town 1"] * 5 + ["Town 2"] * 5 + ["HAMLET", "HAMLET", "Hamlet"]
    loans = pd.DataFrame({"town": towns, "status": (["bad", "good", "good"] * 500)[: len(towns)]})
    loans.to_csv("loans.csv", index=False)
    (tmp_path / "policy.txt").write_text("town IN ('TOWN 1', 'HAMLET')")
    flags = ("--holdout", 0) if command[0] == "build" else ()
    assert run(*command, "loans.csv", *OUTCOME, *flags, "--out", "out").status == 0
    assert run("score", "out/book.json", "loans.csv", "--out", "scored.csv").status == 0
    rules = rulekit.load("out/book.json").apply(loans)["rule"]
    assert list(rules) == list(pd.read_csv("scored.csv")["rule"])
    assert set(loans["town"][rules == "P1"]) == {"TOWN 1", "Town 1", "HAMLET", "Hamlet"}


@pytest.mark.slow
def test_tables_by_segment_say_when_they_leave_rules_out(run, tmp_path):
    (tmp_path / "policy.txt").write_text("".join(f"Age < {age}\n" for age in range(20, 36)))
    assert (
        "The first 15 rules are shown." in run("backtest", "policy.txt", EXAMPLE, "--by", "Job").out
    )


def test_a_fault_names_its_line(run, tmp_path):
    (tmp_path / "policy.txt").write_text("Age < 21\n\nIncme < 5\n")
    done = run("backtest", "policy.txt", EXAMPLE)
    assert (
        done.status == 2
        and 'policy.txt, line 3, character 1: there is no column "Incme"' in done.err
    )


@pytest.mark.slow
def test_build_around_a_policy_can_be_repeated(run, tmp_path):
    flags = (
        "--policy",
        "policy.txt",
        "--derive",
        "spare=Income - Expenses",
        "--where",
        "Time > 12",
    )
    assert run("build", EXAMPLE, *OUTCOME, *flags, "--max-rules", 6).status == 0
    book = (tmp_path / "out/book.json").read_bytes()
    assert [rule.id for rule in rulekit.load("out/book.json").overrides] == ["P1", "P2"]
    assert "built from only the rows where Time &gt; 12" in (
        tmp_path / "out/report.html"
    ).read_text("utf-8")
    assert run("backtest", "policy.txt", EXAMPLE, *OUTCOME, "--out", "out").status == 0
    assert (tmp_path / "out/book.json").read_bytes() == book
    assert run("build", "--config", "out/settings.toml", "--out", "out").status == 0
    assert (tmp_path / "out/book.json").read_bytes() == book


@pytest.mark.slow
def test_open_loans_are_neither_good_nor_bad(run):
    statuses = ["Paid"] * 40 + ["Current"] * 30 + ["Lost"] * 30
    pd.DataFrame({"x": [1] * 40 + [9] * 60, "y": statuses}).to_csv("loans.csv", index=False)
    done = run(
        "build", "loans.csv", "--target", "y", "--bad", "Lost", "--good", "Paid", "--holdout", 0
    )
    assert "Left out 30 rows with no outcome" in done.err
    assert rulekit.load("out/book.json").to_frame()["bad_rate"][0] == 1


@pytest.mark.slow
def test_mine_prints_rules_that_can_be_pasted(run, loans, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    done = run(
        "mine", EXAMPLE, *OUTCOME, "--policy", "policy.txt", "--max-rules", 3, "--out", "m.xlsx"
    )
    assert done.status == 0 and "3 rules would add" in done.out
    pasted = done.out.split("\n\n")[-1]
    assert [line.rpartition("# ")[2] for line in pasted.splitlines()[1:]] == ["M1", "M2", "M3"]
    (tmp_path / "pasted.txt").write_text(pasted)
    from_text, from_sheet = (
        rulekit.backtest(path, loans).rules for path in ("pasted.txt", "m.xlsx")
    )
    assert list(from_text["when"]) == list(from_sheet["when"])


@pytest.mark.slow
def test_safe_rules_are_not_offered_for_a_text_policy_which_declines(run):
    done = run("mine", EXAMPLE, *OUTCOME, "--side", "safe", "--max-rules", 1)
    assert 'decision = "approve"' in done.out and "to paste" not in done.out


@pytest.mark.slow
def test_mine_refuses_a_test_file_of_training_rows(run, loans):
    loans[:3000].to_csv("train.csv", index=False)
    loans[:1000].to_csv("old.csv", index=False)
    loans[3000:].to_csv("new.csv", index=False)
    mine = ("mine", "train.csv", *OUTCOME, "--policy", "policy.txt", "--max-rules", 3)
    refused = run(*mine, "--test", "old.csv")
    assert refused.status == 2 and "100% of its rows are also in the training" in refused.err
    assert run(*mine, "--test", "new.csv").status == 0


@pytest.mark.slow
def test_past_rejects_count_among_applicants_and_in_no_bad_rate(run, tmp_path):
    loans = pd.DataFrame({"x": [1] * 60 + [9] * 40, "y": ["good"] * 60 + ["bad"] * 40})
    rejects = pd.DataFrame({"id": range(100), "x": [2] * 70 + [9] * 30})
    loans.to_csv("loans.csv", index=False)
    rejects.to_csv("rejects.csv", index=False)
    (tmp_path / "policy.txt").write_text("x > 5")
    flags = ("--target", "y", "--bad", "bad", "--declined", "rejects.csv")
    for command in (("build", "loans.csv"), ("backtest", "policy.txt", "loans.csv")):
        done = run(*command, *flags)
        assert "65.0% of all applicants would be approved: 60.0% of past loans" in done.out
        assert "so the bad rate there is unproven" in done.err
    book = rulekit.load("out/book.json")
    assert book.to_frame()["bad_rate"][:2].tolist() == [1, 0]
    table = rulekit.evaluate(book, declined=rejects.tail(80)).rejects
    assert table["share_of_rejects"].tolist() == [0.375, 0.625, 0] and not table["unproven"].any()
