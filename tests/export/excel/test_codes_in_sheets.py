"""Reason codes are edited in the workbook, read back, and given as Python gives them."""

from dataclasses import replace

import pytest
from engines import gnumeric, libreoffice
from random_books import with_random_codes
from sheets import Editor, calculate_all, header_row, put
from tables import learn, random_loans

import rulekit
from rulekit import RulekitError
from rulekit.analysis.verification.edge_cases import edge_applicants
from rulekit.export.excel import calculators
from rulekit.io.workbook.lines import shared_cuts
from rulekit.model.conditions import Interval, Levels
from rulekit.model.reason_codes import ReasonCode

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::rulekit.RulekitWarning")]
INCOME = ReasonCode(column="income", when="low", code="007", text="Income too low")


def code_rows(editor):
    sheet = editor.workbook["Fields"]
    return list(sheet.iter_rows(header_row(sheet, "Code") + 1, header_row(sheet, "Fields") - 1))


def add_code(editor, code, field=None, when=None, rule=None):
    row = next(row for row in code_rows(editor) if row[0].value is None)
    for cell, value in zip(row, (code, field, when, None, rule), strict=False):
        put(cell, value)
    return row[0].row


@pytest.mark.parametrize(
    ("kind", "program"),
    [("tree", libreoffice), ("list", gnumeric), ("points", libreoffice), ("scorecard", gnumeric)],
)
def test_codes_follow_edits_to_the_rules_and_the_table(kind, program, loans, tmp_path, monkeypatch):
    monkeypatch.setattr(calculators, "BATCH_ROWS", 250)
    book = rulekit.learn(loans, target="Status", bad="bad", kind=kind, max_rules=12)
    book = with_random_codes(book, 3)
    editor = Editor(book, tmp_path / "book.xlsx")
    first_limit = next(row for row in editor.rows if isinstance(row["value"], int | float))
    if shared_cuts(book):
        editor.cut("=cut_1").value += 0.5
    else:
        first_limit["value"] += 0.5
    code_rows(editor)[0][0].value = "NEW"
    add_code(editor, "KO", rule="p2")
    adverse = [row for row in editor.rows if row["decision"] == "Decline"]
    adverse[0]["reason"] = "Typed by hand"
    if kind != "scorecard":
        editor.add(rule="R02", field="Time", test="at least", value=12)
        editor.add(rule="R02", field="Expenses", test="under", value=150)
    # The safest rule has no fault of its own.
    [row for row in editor.rows if row.get("decision") == "Approve"][-1]["decision"] = "Refer"
    override = {"type": "policy rule", "decision": "Decline"}
    editor.add(rule="P1", priority=1, field="Age", test="under", value=21, **override)
    editor.add(rule="P1", or_group=2, field="Price", test="over", value=2500)
    editor.add(rule="P2", priority=2, field="Time", test="equal to", value=6, **override)
    edited = rulekit.load(editor.save())
    applicants = edge_applicants(edited, 400).sample(250, random_state=0)
    ours = edited.apply(applicants, reasons=True).filter(like="reason_code_")
    editor.paste(applicants)
    longest = (ours != "").sum(axis=1).to_numpy().argmax()
    editor.enter(applicants.iloc[longest].to_dict())
    calculated = editor.calculate(program)
    theirs = calculated.table("Batch").filter(like="Code ").fillna("")
    assert theirs.to_numpy().tolist() == ours.to_numpy().tolist()
    assert len(ours.drop_duplicates()) > 8
    shown = [calculated.applicant[f"Code {place}"] or "" for place in (1, 2, 3, 4)]
    assert shown == ours.iloc[longest].tolist()
    assert rulekit.load(calculated.path) == edited


@pytest.mark.parametrize("program", [libreoffice, gnumeric])
def test_a_condition_is_edited_only_if_it_accepts_other_values(program, tmp_path, monkeypatch):
    """A condition that lowered the risk gives no code, until an edit leaves it unmeasured."""
    over_30 = Interval("age", low=30, blank=False)
    homes = Levels("home", frozenset({"own", "rent"}), blank=False)
    edits = [
        (over_30, {"test": "at least", "value": 25}, False),
        (over_30, {"test": "at least", "value": 30}, False),
        (over_30, {"test": "is not blank"}, False),
        (over_30, {"test": "over", "value": 31}, True),
        (over_30, {"test": "under", "value": 90}, True),
        (replace(over_30, low_closed=True), {"test": "over", "value": 30}, True),
        (replace(over_30, blank=True), {"test": "over", "value": 25}, True),
        (homes, {"test": "one of", "value": "rent; own"}, False),
        (homes, {"test": "is not blank"}, False),
        (homes, {"test": "one of", "value": "own"}, True),
        (homes, {"test": "none of", "value": "rent"}, True),
    ]
    if program is gnumeric:  # It takes any edit to levels as a change.
        edits = [each for each in edits if each[0] != homes or each[2]]
    monkeypatch.setattr(calculators, "BATCH_ROWS", len(edits))
    book = learn(random_loans(0), kind="list", max_rules=3)
    rules = [
        replace(
            book.default,
            id=f"K{number}",
            decision="decline",
            conditions=(Interval("income", low=number + 50, high=number + 51), condition),
            effects=(("income", 0.2), (condition.column, -0.1)),
        )
        for number, (condition, _, _) in enumerate(edits)
    ]
    book = replace(book, rules=(*rules, book.rules[-1]), reason_codes=(INCOME,), samples={})
    editor = Editor(book, tmp_path / "book.xlsx")
    for rule, (condition, cells, _) in zip(rules, edits, strict=True):
        editor.add(rule=rule.id, field=condition.column, **cells)
    applicants = random_loans(0)[: len(edits)].assign(age=40, home="own")
    applicants["income"] = range(51, 51 + len(edits))
    ours = rulekit.load(editor.save()).apply(applicants, reasons=True).filter(like="reason_code_")
    assert (ours.iloc[:, 1] != "").tolist() == [changes for _, _, changes in edits]
    editor.paste(applicants)
    theirs = editor.calculate(program).table("Batch").filter(like="Code ").fillna("")
    assert theirs.to_numpy().tolist() == ours.to_numpy().tolist()


def test_a_book_gets_its_first_codes_in_the_workbook(tmp_path):
    editor = Editor(learn(random_loans(0), max_rules=4), tmp_path / "book.xlsx")
    add_code(editor, "007", field="INCOME", when="Low")
    add_code(editor, "Z", rule="DEFAULT")
    calculated = editor.calculate()
    assert "OUT OF DATE" in calculated.text("Rules")
    codes = (replace(INCOME, text=""), ReasonCode(rule="DEFAULT", code="Z"))
    assert rulekit.load(calculated.path).reason_codes == codes


def test_a_wrong_code_stops_the_reader_and_the_calculators(tmp_path):
    book = replace(learn(random_loans(0), max_rules=4), reason_codes=(INCOME,))
    faults = {
        '"shoe" is not a field': {"field": "shoe"},
        '"R77" is not a rule': {"rule": "R77"},
        "either a column or a rule": {},
        "is no number": {"field": "home", "when": "low"},
        "two reason codes": {"field": "income", "when": "low"},
    }
    editors = [Editor(book, tmp_path / f"{number}.xlsx") for number in range(len(faults))]
    for editor, (message, cells) in zip(editors, faults.items(), strict=True):
        row = add_code(editor, "A1", **cells)
        editor.enter({"age": 30})
        with pytest.raises(RulekitError, match=rf"a mistake:\n  Fields![A-E]{row}: .*{message}"):
            rulekit.load(editor.save())
    assert [each.applicant["Decision"] for each in calculate_all(editors)] == ["check rules"] * 5
