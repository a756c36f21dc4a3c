import io

import openpyxl
import pandas as pd
import pytest
from tables import EXAMPLE, learn, two_groups

import rulekit


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rulekit.save(learn(two_groups(1, 2)), "book.json")


def test_scoring_a_file_is_applying_the_book(run, book, loans):
    rulekit.save(book, "book.json")
    scored = pd.read_csv(io.StringIO(run("score", "book.json", EXAMPLE).out))
    assert (
        scored[["rule", "decision", "risk"]].values.tolist()
        == book.apply(loans).iloc[:, :3].values.tolist()
    )


def test_the_users_cells_and_manner_are_kept(run, tmp_path):
    lines = ["id;X ;memo", "007;1,00;=SUM(A1)", "008;two;NA", '009;;"a;b"']
    (tmp_path / "new.csv").write_text("\n".join(lines))
    done = run("score", "book.json", "new.csv")
    for given, scored in zip(lines, done.out.splitlines(), strict=True):
        assert scored.startswith(given + ";")
    assert ";approve;0,0307692;" in done.out
    assert "2 rows of 3 went to the default rule" in done.err


def test_added_text_is_never_a_formula(run):
    table = two_groups(1, 2).rename(columns={"x": "=x"})
    rulekit.save(learn(table), "book.json")
    table.assign(**{"=x": None}).to_csv("new.csv", index=False)
    assert "'=x is blank" in run("score", "book.json", "new.csv").out
    run("score", "book.json", "new.csv", "--out", "scored.xlsx")
    assert {
        cell.data_type for row in openpyxl.load_workbook("scored.xlsx").active for cell in row
    } == {"s", "n"}


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.csv.gz", "a.xlsx", "a.parquet"])
def test_each_kind_of_output_reads_back(run, name):
    two_groups(1, 2).to_csv("new.csv", index=False)
    assert run("score", "book.json", "new.csv", "--out", name).status == 0
    assert rulekit.read_table(name)["decision"].tolist() == ["approve"] * 6 + ["decline"] * 4


def test_a_column_that_differs_from_an_answer_in_letter_case_stays(run):
    two_groups(1, 2).assign(REASON="car").to_csv("new.csv", index=False)
    assert run("score", "book.json", "new.csv").out.startswith("x,y,REASON,rule,")


def test_no_column_or_input_is_overwritten(run):
    two_groups(1, 2).assign(decision="old").to_csv("new.csv", index=False)
    refused = run("score", "book.json", "new.csv")
    assert refused.status == 2 and "--prefix" in refused.err
    assert run("score", "book.json", "new.csv", "--prefix", "new_").out.startswith(
        "x,y,decision,new_rule,"
    )
    assert (
        "would replace this input" in run("score", "book.json", "new.csv", "--out", "new.csv").err
    )


@pytest.mark.slow
def test_export_follows_the_extension(run, tmp_path):
    assert run("export", "book.json", "--out", "tree.pdf").status == 0
    assert (tmp_path / "tree.pdf").read_bytes().startswith(b"%PDF")
    assert ".html" in run("export", "book.json", "--out", "book.doc").err
    (tmp_path / "book.json").write_text('{"format": "rulekit-book", ')
    damaged = run("export", "book.json", "--out", "tree.pdf")
    assert damaged.status == 2 and "damaged" in damaged.err


def test_other_units_do_not_pass_in_silence(run):
    table = pd.DataFrame({"x": [*range(10, 50)] * 3}).assign(
        y=lambda t: (t["x"] > 40).map({True: "bad", False: "good"})
    )
    rulekit.save(learn(table), "book.json")
    table.assign(x=table["x"].astype(str) + "%").to_csv("signs.csv", index=False)
    table.assign(x=table["x"] / 100).to_csv("shares.csv", index=False)
    refused = run("score", "book.json", "signs.csv")
    assert refused.status == 2 and "Remove the signs" in refused.err
    refused = run("score", "book.json", "shares.csv")
    assert refused.status == 2 and "seems to be in other units" in refused.err
    rulekit.save(learn(table.assign(x=table["x"] / 100)), "book.json")
    assert "approve 93, decline 27" in run("score", "book.json", "signs.csv").err


def test_a_bare_dash_is_blank_and_said_to_be(run, tmp_path):
    (tmp_path / "new.csv").write_text("id,x\n1,-\n2,1\n")
    assert "If a dash means zero" in run("score", "book.json", "new.csv").err
