"""The workbook's formulas, calculated by LibreOffice and by Gnumeric, against Python."""

import random
import re
from dataclasses import replace
from itertools import product

import numpy as np
import openpyxl
import pandas as pd
import pytest
from engines import gnumeric, libreoffice
from random_books import CARD, scoring_book
from sheets import Editor
from tables import learn, random_loans, two_groups

import rulekit
from rulekit.analysis.verification.edge_cases import edge_applicants
from rulekit.export.excel import calculators

pytestmark = pytest.mark.slow


@pytest.fixture(params=[libreoffice, gnumeric])
def program(request):
    return request.param


def assert_agree(calculated, book, applicants, with_figures=True):
    sheet, ours = calculated.table("Batch")[: len(applicants)], book.apply(applicants)
    assert sheet["Rule"].tolist() == ours["rule"].tolist()
    assert sheet["Decision"].str.lower().tolist() == ours["decision"].tolist()
    if with_figures:
        np.testing.assert_allclose(sheet["Risk"].astype(float), ours["risk"], rtol=1e-9)
        assert sheet["Reason"].tolist() == ours["reason"].tolist()
    if book.reason_codes:
        codes = book.apply(applicants, reasons=True).filter(like="reason_code_")
        assert (
            sheet.filter(like="Code ").fillna("").to_numpy().tolist() == codes.to_numpy().tolist()
        )
    for name in book.term_types:
        theirs, expected = (each[name].astype(object).fillna("") for each in (sheet, ours))
        assert theirs.tolist() == expected.tolist()
    if "score" in ours:
        np.testing.assert_array_equal(sheet["Score"].astype(float), ours["score"].astype(float))


@pytest.mark.full_batch
def test_a_thousand_applicants_before_any_edit(book, tmp_path):
    editor, applicants = Editor(book, tmp_path / "book.xlsx"), edge_applicants(book, 1000)
    editor.paste(applicants)
    editor.enter(applicants.iloc[0].to_dict())
    calculated = editor.calculate()
    assert len(applicants) == 1000 and book.apply(applicants)["rule"].nunique() == 21
    assert_agree(calculated, book, applicants)
    shown = calculated.applicant
    assert (shown["Rule"], shown["Decision"]) == ("R01", "Decline")
    assert shown["Bad rate"] == pytest.approx(book.to_frame()["bad_rate"][0])
    assert "OUT OF DATE" not in calculated.text("Rules")
    assert not calculated.table("Edit")["Status"].any()
    assert rulekit.load(calculated.path) == book


@pytest.mark.parametrize("program, n_rows", [(libreoffice, 1000), (gnumeric, 250)])
def test_applicants_after_every_kind_of_edit(book, program, n_rows, tmp_path, monkeypatch):
    monkeypatch.setattr(calculators, "BATCH_ROWS", n_rows)
    editor = Editor(book, tmp_path / "book.xlsx")
    cut = next(row["value"] for row in editor.rows if row["field"] == "Income")
    for row in editor.rows:
        if (row["field"], row["value"]) == ("Income", cut):
            row["value"] = cut + 0.5
    levels = next(row for row in editor.rows if row["test"] == "one of" and ";" in row["value"])
    levels["value"] = levels["value"].split(";")[0] + " ;"
    editor.find("R19").update(decision="refer", reason="Second look")
    editor.delete("R07")
    editor.add(rule="r20", field="age", test=">=", value=25)
    editor.add_field("Bankrupt", "category", "yes; no")
    editor.add(rule="P2", type="Override", priority=2, decision="Decline", reason="Bankrupt")
    editor.add(rule="P2", field="Bankrupt", test="equal to", value="yes", if_blank="no match")
    editor.add(
        rule="P1",
        type="policy rule",
        priority=1,
        decision="Decline",
        field="Age",
        test="under",
        value=21,
        reason="Too young",
    )
    editor.add(
        rule="P3",
        type="policy rule",
        priority=2.5,
        decision="Refer",
        field="Marital",
        test="one of",
        value="widow",
        if_blank="no match",
    )
    random.Random(0).shuffle(editor.rows)
    edited = rulekit.load(editor.save())
    applicants = edge_applicants(edited, 1000).sample(n_rows, random_state=0)
    editor.paste(applicants)
    calculated = editor.calculate(program)
    assert {"P1", "P2", "P3", "R19", "R20", "DEFAULT"} <= set(edited.apply(applicants)["rule"])
    assert_agree(calculated, edited, applicants, with_figures=False)
    batch = calculated.table("Batch")
    assert set(batch["Bad rate"]) == {"out of date"}
    assert batch["Reason"][batch["Rule"] == "R20"].str.startswith("(out of date)").all()
    assert set(batch["Reason"][batch["Rule"] == "R19"]) == {"Second look"}
    assert set(batch["Reason"][batch["Rule"] == "DEFAULT"]) == {edited.default.reason}
    assert all("OUT OF DATE" in calculated.text(name) for name in ("Summary", "Rules", "Evidence"))
    assert rulekit.load(calculated.path) == edited


@pytest.mark.parametrize(
    "seed, program",
    [
        *product([1, 3, 5, 6, 8, 100, 102, 200, 201, CARD], [libreoffice]),
        *product([1, 5, 100, 200], [gnumeric]),
    ],
)
def test_random_books_of_each_kind(seed, program, tmp_path, monkeypatch):
    book = scoring_book(seed)
    applicants = edge_applicants(book, 300)
    monkeypatch.setattr(calculators, "BATCH_ROWS", len(applicants))
    editor = Editor(book, tmp_path / "book.xlsx")
    editor.paste(applicants)
    calculated = editor.calculate(program)
    assert_agree(calculated, book, applicants)
    assert not calculated.table("Edit")["Status"].any()
    assert rulekit.load(calculated.path) == book


def test_typed_values_and_bad_input(program, tmp_path):
    table = two_groups(True, False).assign(
        n=[1, 1, 1, 1, 9, 9, 1, 1, 1, 1], y=["good"] * 4 + ["bad"] * 6
    )
    editor = Editor(learn(pd.concat([table] * 3)), tmp_path / "book.xlsx")
    editor.paste(pd.DataFrame({"x": [True, False, "True", True, None], "N ": [1, 1, 1, "one", 1]}))
    editor.enter({"x": True, "n": "1O"})
    calculated = editor.calculate(program)
    assert calculated.table("Batch")["Decision"][:6].fillna("").tolist() == [
        "Approve",
        "Decline",
        "Approve",
        "check input",
        "Refer",
        "",
    ]
    assert (calculated.applicant["Decision"], calculated.applicant["Reason"]) == (
        "check input",
        "n must be a number",
    )


def test_a_book_without_decisions_and_an_overlap(program, tmp_path):
    table = pd.DataFrame({"x": [1, 2, 3] * 10, "y": ["a", "A", "c"] * 10})
    book = learn(table, bad=None, accepted_range={"x": (0, 9)})
    editor = Editor(book, tmp_path / "book.xlsx")
    editor.add(rule="R9", type="rule", outcome="c", field="x", test="over", value=5)
    editor.paste(pd.DataFrame({"x": [1, 2, 3, 6]}))
    assert editor.calculate(program).table("Batch")["Outcome"][:4].tolist() == [
        "a",
        "A",
        "c",
        "check rules",
    ]


def test_a_value_in_two_bins_or_in_none_gets_no_score(program, tmp_path):
    book = learn(random_loans(0), kind="scorecard")
    editor = Editor(book, tmp_path / "book.xlsx")
    assert editor.workbook.sheetnames[:3] == ["Summary", "Scorecard", "Rules"]
    first = next(row for row in editor.rows if row["test"] == "at most")
    second = next(r for r in editor.rows if r["test"] == "at most" and r["field"] != first["field"])
    cuts = {row["field"]: float(row["value"]) for row in (first, second)}
    first["value"] -= 0.5
    second["value"] += 0.5
    applicants = pd.concat([random_loans(0).dropna()[:1]] * 3, ignore_index=True)
    applicants[first["field"]] = cuts[first["field"]] + np.array([-1, 0, -1])
    applicants[second["field"]] = cuts[second["field"]] + np.array([0, 0, 0.25])
    editor.paste(applicants)
    decisions = editor.calculate(program).table("Batch")["Decision"]
    assert (decisions[:3] == "check rules").tolist() == [False, True, True]


def test_each_mistake_that_python_refuses_stops_the_calculators(program, tmp_path):
    editor = Editor(learn(random_loans(0), max_rules=3), tmp_path / "book.xlsx")
    override = {
        "type": "policy rule",
        "decision": "Decline",
        "field": "age",
        "test": "under",
        "value": 21,
    }
    faults = [
        {"value": "21 years"},
        {"field": "shoe"},
        {"test": "roughly"},
        {"test": "one of"},
        {"value": None},
        {"field": "home", "test": "one of", "value": "own; Rent"},
        {"if_blank": "maybe"},
        {"decision": "Perhaps"},
        {"type": None},
        {"priority": "first"},
        {"priority": None},
        {"rule": "DEFAULT"},
        {"rule": None},
        {"or_codes": -9},
        {"field": None, "test": None, "value": None},
        {"type": None, "decision": None, "priority": None},
    ]
    for index, fault in enumerate(faults):
        editor.add(**{"rule": f"P{index}", "priority": index} | override | fault)
    editor.enter({"age": 30})
    calculated = editor.calculate(program)
    flagged = calculated.table("Edit")["Status"].fillna("").str.startswith("⚠")
    with pytest.raises(rulekit.RulekitError) as refusal:
        rulekit.load(calculated.path)
    refused = {int(row) for row in re.findall(r"(?m)^  Edit![A-Z](\d+)", str(refusal.value))}
    assert refused == set(flagged.index[flagged] + editor.top + 1)
    assert len(refused) == len(faults)
    assert calculated.applicant["Decision"] == "check rules"


@pytest.mark.parametrize("seed", [5, 8, 201])
def test_formulas_stay_within_excels_limits(seed, tmp_path):
    rulekit.export.to_excel(scoring_book(seed), tmp_path / "book.xlsx")
    workbook = openpyxl.load_workbook(tmp_path / "book.xlsx", read_only=True)
    cells = (cell for sheet in workbook for row in sheet.iter_rows(max_row=12) for cell in row)
    formulas = [getattr(cell.value, "text", cell.value) for cell in cells if cell.data_type == "f"]
    formulas += [name.value for name in workbook.defined_names.values()]
    assert len(formulas) > 100
    for formula in formulas:
        literal = r'"(?:[^"]|"")*"'
        depths = np.cumsum([(c == "(") - (c == ")") for c in re.sub(literal, "", formula)])
        assert len(formula) <= 8192 and depths.max() <= 64
        assert max(map(len, re.findall(literal, formula)), default=0) <= 257


def test_another_spelling_counts_as_itself_once_it_is_listed_as_a_level(program, tmp_path):
    north = rulekit.Rule("P1", (rulekit.Levels("town", frozenset(["north"])),), "bad", "decline")
    book = replace(scoring_book(3), overrides=(replace(north, reason="North"),))
    applicants = edge_applicants(book)[:3].assign(town=["NORTH", "north", "North"])
    assert (book.apply(applicants)["rule"] == "P1").tolist() == [True, True, False]
    editor = Editor(book, tmp_path / "book.xlsx")
    row = next(row for row in editor.workbook["Fields"].iter_rows() if row[0].value == "town")
    next(cell for cell in row if cell.value == "north; south").value += "; NORTH"
    editor.paste(applicants)
    edited = rulekit.load(editor.save())
    assert (edited.apply(applicants)["rule"] == "P1").tolist() == [False, True, False]
    assert_agree(editor.calculate(program), edited, applicants, with_figures=False)


@pytest.mark.parametrize("n_rules", [1, 2])
def test_the_smallest_books(n_rules, program, tmp_path):
    table = two_groups(1, 2)
    book = learn(table, **({"min_samples_leaf": 6} if n_rules == 1 else {}))
    editor = Editor(book, tmp_path / "book.xlsx")
    editor.paste(table[["x"]][3:8])
    calculated = editor.calculate(program)
    assert len(book.rules) == n_rules and "OUT OF DATE" not in calculated.text("Rules")
    assert_agree(calculated, book, table[3:8])


def test_the_decisions_colours_come_in_a_fixed_order(tmp_path):
    rulekit.export.to_excel(learn(two_groups(1, 2)), tmp_path / "book.xlsx")
    (coloured,) = openpyxl.load_workbook(tmp_path / "book.xlsx")["Batch"].conditional_formatting
    shown = [rule.formula[0].split('"')[1] for rule in coloured.rules]
    assert shown == ["Approve", "Decline", "Refer"]
