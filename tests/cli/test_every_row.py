"""`score` answers every row of a file, whatever the row looks like."""

import io

import openpyxl
import pandas as pd
import pytest
from tables import learn, two_groups

import rulekit


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rulekit.save(learn(two_groups(1, 2)), "book.json")


def decisions(done):
    return pd.read_csv(io.StringIO(done.out))["decision"].tolist()


@pytest.mark.parametrize("last", ["Ann Marie de la Cruz y Soto,,", "Total,,9", "End of the file"])
def test_what_looks_like_a_total_or_a_footnote_is_referred(run, tmp_path, last):
    (tmp_path / "new.csv").write_text(f"name,x,z\nGood,1,4\nAverage,1,\n,,\nPoor,2,5\n{last}\n")
    expected = ["approve", "approve", "refer", "decline", "refer"]
    assert decisions(run("score", "book.json", "new.csv")) == expected


@pytest.mark.parametrize("values", [(1, 2), ("a", "b"), ("a", "b", *(f"c{n}" for n in range(40)))])
def test_a_line_without_cells_is_not_approved_as_blank(run, tmp_path, values):
    good, bad, *rare = values
    table = pd.DataFrame({"x": [good] * 50 + [None] * 50 + rare + [bad] * 50})
    table["y"] = ["good"] * (100 + len(rare)) + ["bad"] * 50
    rulekit.save(learn(table), "book.json")
    (tmp_path / "new.csv").write_text(f"name,x\nAnn,\nOlder applications\nBob,{bad}\n")
    assert decisions(run("score", "book.json", "new.csv")) == ["approve", "refer", "decline"]


def test_a_file_with_no_header(run, tmp_path):
    two_groups(1, 2).to_csv("old.csv", header=False, index=False)
    assert "--header-row 0" in run("build", "old.csv", "--target", "y").err
    rulekit.save(learn(two_groups(1, 2).rename(columns={"x": "column 1"})), "book.json")
    scored = run("score", "book.json", "old.csv", "--header-row", "0")
    assert decisions(scored) == ["approve"] * 6 + ["decline"] * 4


def test_a_scored_workbook_keeps_its_numbers_and_their_formats(run):
    workbook = openpyxl.Workbook()
    workbook.active.append(["x", "dti", "postcode"])
    workbook.active.append([1, 0.85, 1001])
    workbook.active.append([2, 0.5, 90210])
    workbook.active["B2"].number_format, workbook.active["C2"].number_format = "0%", "00000"
    workbook.save("new.xlsx")
    assert "\n1,85%,01001," in run("score", "book.json", "new.xlsx").out
    run("score", "book.json", "new.xlsx", "--out", "scored.xlsx")
    cells = openpyxl.load_workbook("scored.xlsx").active["B2:C2"][0]
    assert [(cell.value, cell.number_format) for cell in cells] == [(0.85, "0%"), (1001, "00000")]
    run("score", "book.json", "new.xlsx", "--out", "scored.parquet")
    assert pd.read_parquet("scored.parquet")["postcode"].tolist() == ["01001", "90210"]
