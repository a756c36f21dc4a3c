"""A table of counts gives the figures of the expanded table, and plain weights give its rates."""

import html
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import rulekit

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::rulekit.RulekitWarning")]

OUTCOME = {"target": "y", "bad": "bad"}
COLUMNS = {"special": {"arrears": [-8, -9]}, "derive": {"ltv": "amount / price"}}
COUNTS = {"weight": "n", "weights_are_counts": True}
MONEY = {"exposure": "amount", "loss_rate": 0.4}
BANDS = {"approval_rate": 0.6, "refer_rate": 0.2}
COMMANDS = """
    rank {loans} --bins * --out study
    build {loans} {book} --pruning holdout --resamples 2 --declined rejects.csv --out old
    check old/book.json --data loans.csv
    build {loans} {book} --policy policy.txt --test later.csv --out new
    cutoffs new/book.json --declined rejects.csv
    splits new/book.json
    compare old/book.json new/book.json --data later.csv --declined rejects.csv
    monitor new/book.json later.csv --by month --out study
"""


def counted_loans(seed, n_rows=150):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "income": random.choice([np.nan, *range(50, 400, 25)], n_rows),
            "price": random.integers(5, 30, n_rows) * 100,
            "amount": random.integers(2, 20, n_rows) * 100,
            "arrears": random.choice([0, 0, 1, 2, -8, -9], n_rows),
            "age": random.integers(18, 70, n_rows),
            "month": random.choice(["2024-01-01", "2024-02-01"], n_rows),
        }
    )
    log_odds = table.eval("amount / price - 2") + 2 * (table["arrears"] == -8)
    table["y"] = np.where(random.logistic(size=n_rows) < log_odds, "bad", "good")
    table["n"] = random.integers(0, 9, n_rows) + 6 * (table["y"] == "good") * (table["age"] > 40)
    return table.assign(y=table["y"].mask(table.index % 25 == 0))


def expanded(table):
    return table.loc[table.index.repeat(table["n"])].drop(columns="n").reset_index(drop=True)


def shown_lines(path):
    """Give what a reader sees of a page, a sheet or a picture, but for the book's provenance."""
    if path.suffix == ".xlsx":
        sheets = [each for each in openpyxl.load_workbook(path) if each.sheet_state == "visible"]
        rows = (row for sheet in sheets for row in sheet.values)
        lines = [" ".join(f"{c:.7g}" if isinstance(c, float) else str(c) for c in r) for r in rows]
    else:
        page = re.sub(r"<(script|style).*?</\1>", "", path.read_text("utf-8"), flags=re.DOTALL)
        parts = re.split(r"</(?:tr|p|li|text)>", page)
        lines = [html.unescape(re.sub("<.*?>", " ", part, flags=re.DOTALL)) for part in parts]
    return [line for line in lines if not re.search("SHA-256|preset =", line)]


def test_every_command_and_page_shows_counts_as_the_expanded_table(run, tmp_path, monkeypatch):
    def outputs(folder, form, flags):
        (tmp_path / folder).mkdir()
        monkeypatch.chdir(tmp_path / folder)
        for seed, name in enumerate(["loans", "later", "rejects"]):
            form(counted_loans(seed)).to_csv(f"{name}.csv", index=False)
        Path("policy.txt").write_text("ltv > 2.5")
        commands = COMMANDS.format(
            loans="loans.csv --target y --bad bad --special arrears=-8,-9 --derive ltv=amount/price"
            + flags,
            book="--protected age --exposure amount --loss-rate 40% --by month --max-rules 6 "
            "--approval-rate 60% --refer-rate 20%",
        )
        shown = {}
        for index, command in enumerate(commands.strip().splitlines()):
            status, out, err = run(*command.split())
            assert status != 2, err
            shown[index] = (status, out, err)
        pages = [path for path in Path().glob("*/*") if path.suffix in (".html", ".xlsx", ".svg")]
        assert len(pages) == 10
        return shown | {path: shown_lines(path) for path in pages}

    by_row = outputs("counts", lambda table: table, " --weight n --weights-are-counts")
    for name, shown in outputs("expanded", expanded, "").items():
        assert by_row[name] == shown, name


@pytest.fixture(scope="module")
def cube():
    """80 rows that stand for 40,000 loans."""
    cells = pd.MultiIndex.from_product([range(5), range(4), ["a", "b"]], names=["x", "z", "home"])
    table = cells.to_frame(index=False)
    bads = 30 + 25 * table["x"] + 300 * ((table["z"] == 3) & (table["home"] == "a"))
    return pd.concat([table.assign(y="bad", n=bads), table.assign(y="good", n=1000 - bads)])


@pytest.mark.parametrize(
    "options",
    [{"kind": "points", "max_rules": 5}, {"kind": "scorecard"}, {"kind": "list", "top": 2}],
    ids=str,
)
def test_a_few_counted_rows_teach_what_their_loans_do(cube, options):
    loans = expanded(cube.reset_index())[["x", "z", "home", "y"]]
    books = [
        rulekit.learn(cube, **OUTCOME, **COUNTS, **options),
        rulekit.learn(loans, **OUTCOME, **options),
    ]
    by_row, by_loan = (book.apply(loans)["risk"] for book in books)
    assert by_row.to_numpy() == pytest.approx(by_loan.to_numpy(), abs=0.015)
    assert books[0].samples["train"].total.n_rows == 40_000


def test_mining_and_tuning_count_loans(cube):
    cube = cube.assign(n=cube["n"] // 10).reset_index(drop=True)
    mined = rulekit.mine(cube, **OUTCOME, **COUNTS)
    assert_frame_equal(mined, rulekit.mine(expanded(cube), **OUTCOME), check_dtype=False)
    assert "z > 2" in mined["when"][0]

    limits = {"folds": 2, "max_rules": 3, "max_depth": 3, "min_gain": 0, **OUTCOME}
    tuned, by_loan = rulekit.tune(cube, **COUNTS, **limits), rulekit.tune(expanded(cube), **limits)
    assert_frame_equal(tuned.results, by_loan.results)
    assert_frame_equal(tuned.learning_curve, by_loan.learning_curve)


def test_loans_too_many_to_copy_are_still_all_counted(cube, run, tmp_path):
    cube.assign(n=cube["n"] * 10**5 + 1).to_csv(tmp_path / "cube.csv", index=False)
    flags = ["--target", "y", "--bad", "bad", "--weight", "n", "--weights-are-counts"]
    assert run("build", tmp_path / "cube.csv", *flags, "--out", tmp_path).status == 0
    train, test = (each.total for each in rulekit.load(tmp_path / "book.json").samples.values())
    assert train.n_rows + test.n_rows == 4 * 10**9 + 80
    assert test.n_rows == pytest.approx(0.3 * 4e9, rel=0.001)


def test_the_editor_counts_loans():
    table = counted_loans(0)
    editors = [
        rulekit.TreeEditor(rulekit.learn(rows, **OUTCOME, **COLUMNS, **MONEY, **more), train=rows)
        for rows, more in ((table, COUNTS), (expanded(table), {}))
    ]
    for editor in editors:
        editor.split(0, "arrears")
    assert_frame_equal(*(editor.nodes() for editor in editors))
    assert_frame_equal(*(editor.distribution(0, "ltv") for editor in editors))


@pytest.mark.parametrize("kind", ["tree", "scorecard"])
def test_plain_weights_enter_every_rate(kind):
    table, later = counted_loans(0), counted_loans(1)
    options = OUTCOME | COLUMNS | MONEY | BANDS | {"protected": "month", "kind": kind}
    book = rulekit.learn(table, weight="n", policy=["ltv > 2.5"], **options)
    stricter = rulekit.set_cutoffs(book, approval_rate=0.3)

    def tables(rows):
        result = rulekit.evaluate(book, test=rows, by="month", declined=rows)
        watched = rulekit.monitor(book, rows, by="month")
        compared = rulekit.compare(book, stricter, data=rows)
        names = ("metrics", "rules", "confusion", "strategy", "curves", "calibration", "by_month")
        found = [getattr(result, name) for name in (*names, "rejects", "waterfall")]
        found += [result.fairness[["approval_rate"]], watched.summary, watched.rules, watched.bins]
        return [*found, compared.summary, compared.swaps, compared.swap_set]

    of_size = re.compile("rows|bads$|outcomes|known|_low|_high|check|alert|few")
    for weighted, by_loan in zip(tables(later), tables(expanded(later)), strict=True):
        rates = [name for name in weighted.columns if not of_size.search(name)]
        if "gini" in rates and "month" in rates:  # a month of few rows is given none
            rates = [name for name in rates if name not in ("gini", "ks")]
        assert_frame_equal(weighted[rates], by_loan[rates], check_dtype=False)

    loans = expanded(later).dropna(subset="y")
    answers, is_bad = book.apply(loans), loans["y"] == "bad"
    is_approved = answers["decision"] == "approve"
    metrics = rulekit.evaluate(book, test=later).metrics.loc["test"]
    assert metrics["approval_rate"] == pytest.approx(is_approved.mean())
    assert metrics["approved_bad_rate"] == pytest.approx(is_bad[is_approved].mean())
    assert metrics["gini"] == pytest.approx(2 * roc_auc_score(is_bad, answers["risk"]) - 1)


def test_weighted_output_says_so_and_sets_no_rate_beside_a_count(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = counted_loans(0)
    table.assign(today=np.where(table["age"] > 30, "accept", "reject")).to_csv("a.csv", index=False)
    loans = "a.csv --target y --bad bad --weight n"
    for command in (
        f"build {loans} --out .",
        f"rank {loans}",
        f"tune {loans} --folds 2 --max-rules 2",
        "cutoffs book.json",
        "compare today book.json --data a.csv",
        "monitor book.json a.csv",
    ):
        out = run(*command.split()).out
        assert 'weighted by "n"' in out, command
        assert not re.search(r"\d (loans|rows|applicants)[^.·\n]*%|% of \d", out), command
    assert 'On the hold-out sample, weighted by "n"' in " ".join(shown_lines(Path("report.html")))


def test_rejects_stand_beside_loans_whose_weights_are_shares():
    table = counted_loans(0).dropna(subset="y")
    book = rulekit.learn(table.assign(n=1 / len(table)), **OUTCOME, weight="n")
    rejects = rulekit.evaluate(book, declined=table.drop(columns="n")).rejects
    assert rejects["loans"].tolist() == pytest.approx(rejects["rejects"].tolist())
