"""What a book keeps through every command that rewrites it, and what a pickle leaves out."""

import copy
import pickle
from dataclasses import replace

import openpyxl
import pytest
from sheets import Editor
from sklearn.neighbors import KNeighborsClassifier
from tables import learn, random_loans

import rulekit
from rulekit.io.book_json import to_json

pytestmark = pytest.mark.slow


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = random_loans(0)
    table.to_csv("loans.csv", index=False)
    return table


def test_title_gain_and_loss_survive_a_chain_of_commands(run, table, tmp_path):
    flags = ["--title", "Cars 2026", "--gain", 2, "--loss", 5, "--purpose", "Car loans"]
    flags += ["--monotone", "none"]  # the edit below goes against a trend
    run("build", "loans.csv", "--target", "y", "--bad", "bad", "--max-rules", 6, *flags)
    assert run("cutoffs", "out/book.json", "--approval-rate", "50%", "--out", "v2").status == 0
    editor = Editor(rulekit.load("v2/book.json"), tmp_path / "edited.xlsx")
    editor.find("R01")["decision"] = "Approve"
    assert run("check", editor.save(), "--data", "loans.csv", "--out", "v3").status == 0
    assert run("export", "v3/rulebook.xlsx", "--out", "v4.json").status == 0

    for folder in ("v2", "v3"):
        report = (tmp_path / folder / "report.html").read_text("utf-8")
        assert "<title>Cars 2026</title>" in report and "Car loans" in report
        assert "a good loan gains 2, and a bad one loses 5" in report
        assert openpyxl.load_workbook(f"{folder}/rulebook.xlsx")["Summary"]["A1"].value == (
            "Cars 2026"
        )
    last = rulekit.load("v4.json")
    approved = table["y"][last.apply(table)["decision"] == "approve"]
    profit = approved.map({"good": 2, "bad": -5}).sum() / len(table)
    assert last.title == "Cars 2026"
    assert rulekit.evaluate(last, test=table).metrics["profit"]["test"] == pytest.approx(profit)


def test_an_earlier_gain_chooses_no_cutoff_and_a_new_one_replaces_it(table):
    plain, priced = learn(table), learn(table, gain=1, loss=50)
    limited = [rulekit.set_cutoffs(book, max_bad_rate=0.25) for book in (plain, priced)]
    assert limited[0].cutoffs.approve == limited[1].cutoffs.approve > priced.cutoffs.approve
    assert rulekit.set_cutoffs(limited[1], gain=3, loss=4).payoff.gain == 3


def test_a_title_given_to_a_workbook_is_read_back(book, tmp_path):
    rulekit.export.to_excel(book, tmp_path / "book.xlsx", title="Cars")
    assert rulekit.load(tmp_path / "book.xlsx").title == "Cars"


@pytest.mark.parametrize("guide", ["neighbours", "boosted"])
def test_a_pickle_holds_no_guide_and_no_training_row(table, guide):
    table = table[["age", "ratio", "y"]].dropna()
    if guide == "neighbours":
        guide = KNeighborsClassifier(25).fit(table[["age", "ratio"]], table["y"])
    book = learn(table, guide=guide)
    pickled = pickle.dumps(book)
    assert b"sklearn" not in pickled and b"numpy" not in pickled
    assert sum(value.tobytes() in pickled for value in table["ratio"].to_numpy()) == 0
    assert to_json(pickle.loads(pickled)) == to_json(book)
    for in_process in (book, copy.deepcopy(book)):
        assert rulekit.evaluate(in_process, test=table).book.samples["test"].fidelity


@pytest.mark.parametrize("content", [b"Age < 21\n", b"a,b\n1,2\n", b"\x89PNG\xff\x00", b"", b"[1]"])
def test_a_file_that_never_was_a_book_is_not_called_damaged(run, tmp_path, content):
    (tmp_path / "policy.txt").write_bytes(content)
    done = run("check", tmp_path / "policy.txt")
    assert done.status == 2 and "not a rulekit book" in done.err and "damaged" not in done.err


def test_counting_the_same_rows_again_keeps_the_figures_of_the_guide(table):
    book = rulekit.evaluate(learn(table, guide="boosted"), train=table).book
    rulekit.save(book, "book.json")
    before = book.samples["train"]
    assert before.fidelity and before.boosted_gini
    assert rulekit.recount(rulekit.load("book.json"), table).samples["train"] == before
    assert not rulekit.recount(rulekit.load("book.json"), table[:300]).samples["recount"].fidelity


def test_export_spares_another_book_that_was_signed(run, book, tmp_path):
    signed = replace(book, signoff={"approved_by": "Credit committee"})
    rulekit.save(signed, tmp_path / "signed.json")
    rulekit.save(book, tmp_path / "other.json")
    refused = run("export", tmp_path / "other.json", "--out", tmp_path / "signed.json")
    assert refused.status == 2 and "signed" in refused.err
    assert rulekit.load(tmp_path / "signed.json") == signed
