"""Which loans count: --where, --good, --declined and --by, against pandas on the same rows."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import rulekit
from rulekit.analysis.tuning import CrossValidator
from rulekit.io.policy_files import with_files_read

pytestmark = pytest.mark.slow

OUTCOME = ("--target", "status", "--bad", "bad")
WEB = ("--where", "channel = 'web'")


def made_up(seed, n=600):
    rng = np.random.default_rng(seed)
    debt = rng.integers(0, 1000, n)
    status = np.where(rng.random(n) < debt / 1300, "bad", "paid")
    return pd.DataFrame(
        {
            "debt": debt,
            "age": rng.integers(18, 70, n),
            "channel": rng.choice(["web", "shop", "all"], n),
            "status": np.where(rng.random(n) < 0.1, "open", status),
        }
    )


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = made_up(0)
    table.to_csv("loans.csv", index=False)
    made_up(1).to_csv("later.csv", index=False)
    made_up(2).drop(columns="status").to_csv("rejects.csv", index=False)
    return table


def learned(table, **options):
    return rulekit.learn(table, target="status", bad="bad", good="paid", **options)


def test_where_chooses_in_every_file(run, table):
    flags = (
        "--good",
        "paid",
        "--test",
        "later.csv",
        "--declined",
        "rejects.csv",
        "--by",
        "channel",
    )
    done = run("build", "loans.csv", *OUTCOME, *flags, *WEB)
    assert done.status == 0, done.err
    book = rulekit.load("out/book.json")
    loans, later, rejects = (made_up(seed).query("channel == 'web'") for seed in range(3))
    assert book.samples["test"].total.n_rows == (later["status"] != "open").sum()
    assert book.samples["test"].no_outcome == (later["status"] == "open").sum()
    share = f"{(book.apply(rejects)['decision'] == 'approve').mean():.1%} of past rejects"
    assert share in " ".join(done.out.split())
    assert share in " ".join(
        run("cutoffs", "out/book.json", "--declined", "rejects.csv").out.split()
    )

    assert run("check", "out/book.json", "--data", "loans.csv", "--out", "same").status == 0
    assert "recount" not in rulekit.load("same/book.json").samples
    run("check", "out/book.json", "--data", "loans.csv", "--where", "age > 40", "--out", "old")
    recount = rulekit.load("old/book.json").samples["recount"]
    assert recount.total.n_rows == len(table.query("age > 40 and status != 'open'"))
    assert recount.where == "age > 40"
    assert f"in {len(loans)} rows" in run("monitor", "out/book.json", "loans.csv", *WEB).out
    assert "pass --where" in run("monitor", "out/book.json", "loans.csv").err


def test_rejects_without_the_column_are_refused(run, table, tmp_path):
    (tmp_path / "policy.txt").write_text("debt > 800\n")
    table[["debt"]].to_csv("rejects.csv", index=False)
    done = run("backtest", "policy.txt", "loans.csv", *OUTCOME, *WEB, "--declined", "rejects.csv")
    assert done.status == 2 and "rejects.csv: --where applies to every file" in done.err


def test_compare_among_all_applicants(run, table, tmp_path):
    book = learned(table)
    rulekit.save(book, "book.json")
    table.assign(today="approved").to_csv("loans.csv", index=False)
    flags = ("--data", "loans.csv", "--declined", "rejects.csv", "--out", "page.html")
    done = run("compare", "today", "book.json", *flags, *WEB)
    rejects = made_up(2).query("channel == 'web'")
    n_approved = (book.apply(rejects)["decision"] == "approve").sum()
    assert f"but {n_approved} new approvals have no outcome" in done.out
    n_open = len(table.query("channel == 'web' and status == 'open'"))
    assert f"unknown for {n_open + len(rejects)} rows" in done.err
    assert "only the rows where" in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    "command", [("rank",), ("tune", "--folds", 2, "--max-rules", 2), ("mine",)]
)
def test_open_loans_are_named_or_left_out(run, table, tmp_path, command):
    arguments = (*command, "loans.csv", *OUTCOME, *(() if "rank" in command else ("--holdout", 0)))
    assert '"open", "paid" all count as good' in run(*arguments).err.replace('" and "', '", "')
    done = run(*arguments, "--good", "paid", *WEB, "--out", "page.html")
    n_open = len(table.query("channel == 'web' and status == 'open'"))
    assert f"Left out {n_open} rows" in done.err
    assert "only the rows where" in (tmp_path / "page.html").read_text("utf-8")


def test_segments_are_counted_alike_everywhere(run, table):
    table["product"] = np.resize(["auto-us-new", "auto-us-used", "all", None], len(table))
    book = learned(table, exclude=["product"])
    names = table["product"].replace("all", '"all"').fillna("(blank)")
    known = names[table["status"] != "open"].value_counts().to_dict()
    connection = duckdb.connect()
    connection.from_df(table.astype({"product": object})).create("loans")
    for rows in (table, rulekit.DatabaseTable(connection, "loans")):
        result = rulekit.evaluate(book, train=rows, by="product")
        assert result.by_month.set_index("month")["rows"].to_dict() == known
    parts = [part for _name, part in table.groupby(names)]
    summary = rulekit.monitor(book, parts, by="product").summary.set_index("period")
    assert summary["rows"].to_dict() == {"all": len(table), **names.value_counts()}
    rulekit.save(book, "book.json")
    table.to_csv("loans.csv", index=False)
    done = run("monitor", "book.json", "loans.csv", "--by", "product")
    assert "Each segment" in done.out and "month" not in done.out.lower()


def test_dates_stay_dates(table):
    book = learned(table)

    def groups(cells):
        rows = table.assign(made=np.resize(np.array(cells, object), len(table)))
        return list(rulekit.evaluate(book, train=rows, by="made").by_month["month"])

    assert groups([202502, 202501]) == ["2025-01", "2025-02"]
    assert groups([36, 120, 2001]) == ["36", "120", "2001"]
    for cells in (["2025-01-31", "2025-02-01", "soon"], [202501, 202502, 202513]):
        with pytest.raises(rulekit.RulekitError, match="is not a date"):
            groups(cells)
    with pytest.raises(rulekit.RulekitError, match="at most 100 segments"):
        groups(list(range(101)))
    with pytest.raises(rulekit.RulekitError, match='holds dates, and also "soon"'):
        rulekit.monitor(book, [table.assign(made=x) for x in ("2025-01-31", "soon")], by="made")


def test_a_fold_is_scored_as_its_book_would_decide(table):
    options = {"policy": ["age < 30"], "max_rules": 4}
    outcome = {"target": "status", "bad": "bad", "good": "paid"}
    validator = CrossValidator(table, with_files_read(outcome | options))
    fold = validator.make_folds(2, None)[0]
    book = learned(table.iloc[fold.train], **options)
    expected = rulekit.evaluate(book, test=table.iloc[fold.test]).metrics
    scores = validator.score_book(fold, {})
    for metric in ("gini", "accuracy"):
        assert scores[metric] == pytest.approx(expected[metric]["test"])
        assert scores[f"train_{metric}"] == pytest.approx(expected[metric]["train"])


def test_the_latest_loans_are_still_open(run, table):
    table["made"] = pd.date_range("2024-01-01", periods=len(table))
    table.loc[400:, "status"] = "open"
    table.loc[599, "status"] = "in grace"
    table.to_csv("loans.csv", index=False)
    done = run("build", "loans.csv", *OUTCOME, "--good", "paid", "--split-by", "made")
    assert done.status == 0, done.err
    n_known = table["status"].isin(["paid", "bad"]).sum()
    held_out = rulekit.load("out/book.json").samples["test"]
    assert held_out.total.n_rows == round(0.3 * n_known)
    assert run("check", "out/book.json", "--data", "loans.csv", "--out", "same").status == 0
    assert rulekit.load("same/book.json").samples["test"].total == held_out.total
    assert f"Left out {held_out.no_outcome} rows" in run("cutoffs", "out/book.json").err
    monitored = run("monitor", "out/book.json", "loans.csv")
    assert f"Bad rates leave out {len(table) - n_known} rows" in monitored.err
