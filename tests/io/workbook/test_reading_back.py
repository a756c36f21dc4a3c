import random
import zipfile

import openpyxl
import pandas as pd
import pytest
from random_books import scoring_book, written_book
from sheets import Editor
from tables import AWKWARD_PAIRS, learn, two_groups

import rulekit
from rulekit import RulekitError, RulekitWarning, export
from rulekit.io.workbook import cells

pytestmark = pytest.mark.slow


@pytest.fixture
def editor(book, tmp_path):
    return Editor(book, tmp_path / "book.xlsx")


def counted(book):
    return set(book.to_frame().dropna(subset="coverage")["rule"])


@pytest.mark.parametrize("seed", range(18))
def test_random_books_come_back_equal_in_any_order(seed, tmp_path):
    book = scoring_book(seed) if seed < 12 else written_book(seed, "tree")
    editor = Editor(book, tmp_path / "book.xlsx")
    assert rulekit.load(editor.path) == book
    random.Random(seed).shuffle(editor.rows)
    editor.rows.insert(3, {})
    assert rulekit.load(editor.save()) == book


@pytest.mark.parametrize(
    "pair", [*AWKWARD_PAIRS, ("a\x01", "b\r\nc"), (0.1 + 0.2, 0.3000000000000001)]
)
def test_awkward_values_come_back(pair, tmp_path):
    book = learn(two_groups(*pair))
    export.to_excel(book, tmp_path / "book.xlsx")
    assert rulekit.load(tmp_path / "book.xlsx") == book


def test_a_new_decision_keeps_the_counts_and_rewords_the_reason(editor, book):
    editor.find("R20").update(decision="decline", comment="As agreed")
    edited = rulekit.load(editor.save())
    rule = edited.rules[-1]
    assert (rule.id, rule.decision, rule.risk, rule.comment) == (
        "R20",
        "decline",
        book.rules[-1].risk,
        "As agreed",
    )
    assert "Lower risk" not in rule.reason
    assert edited.samples == book.samples and edited.tree == book.tree and edited.cutoffs is None


def test_a_moved_limit_outdates_only_the_rules_that_it_touches(editor, book):
    row = next(row for row in editor.rows if row["test"] == "at most")
    row["value"] -= 0.25
    edited = rulekit.load(editor.save())
    rule = next(each for each in edited.rules if each.id == row["rule"])
    assert counted(book) - counted(edited) == {rule.id, "DEFAULT"}
    assert rule.risk == book.default.risk and str(row["value"]) in rule.reason
    assert rulekit.evaluate(edited).metrics["gini"].isna().all()


def test_an_override_outdates_the_rules_whose_rows_it_can_take(editor, book):
    editor.add(
        rule="P1",
        type="policy rule",
        priority=1,
        decision="Decline",
        field="Records",
        test="one of",
        value="yes",
    )
    edited = rulekit.load(editor.save())
    frame = book.to_frame()
    assert counted(edited) == set(frame["rule"][frame["conditions"].str.contains("Records is no")])


def test_a_blank_cannot_slip_past_an_override(editor, book, loans):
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
    safe = loans[book.apply(loans)["rule"] == "R20"].iloc[[0, 0, 0]].assign(Age=[20, None, 21])
    decided = rulekit.load(editor.save()).apply(safe)
    assert decided["rule"].tolist() == ["P1", "DEFAULT", "R20"]
    assert decided["risk"].iloc[0] == book.default.risk  # until P1 is counted
    assert decided["note"].tolist() == ["", "Age is blank.", ""]


def test_all_mistakes_are_named_with_their_cells(editor):
    number, levels = (
        next(row for row in editor.rows if row["test"] == each) for each in ("over", "one of")
    )
    number["value"], levels["value"] = "1O0", "yess"
    editor.find("R03")["decision"] = "Declin"
    orphan = editor.add(rule="R77", field="Age", test="under", value=21)
    with pytest.raises(RulekitError, match="4 mistakes") as refusal:
        rulekit.load(editor.save())
    for expected in (
        f'{editor.address(number, "value")}: "1O0" is not a number',
        f'{editor.address(levels, "value")}: "yess" is not a level',
        f'{editor.address(editor.find("R03"), "decision")}: "Declin" is not a decision. Did you '
        'mean "Decline"',
        f"{editor.address(orphan, 'rule')}: R77 has no row",
    ):
        assert expected in str(refusal.value)


@pytest.mark.parametrize(
    ("key", "typed"), [("field", "Amount / Price"), ("value", "0.5 * income"), ("value", "Age")]
)
def test_a_typed_formula_is_told_how_to_derive_a_column(editor, key, typed):
    next(row for row in editor.rows if row["test"] == "over")[key] = typed
    with pytest.raises(RulekitError, match=r"cannot be added in the workbook.*`derive="):
        rulekit.load(editor.save())


def test_an_edit_on_the_printout_is_not_ignored(editor):
    editor.workbook["Rules"]["B5"] = "Approve"
    with pytest.raises(RulekitError, match=r'Rules!A5: .*make the change on "Edit"'):
        rulekit.load(editor.save())


def test_inserted_columns_and_uncalculated_formulas(editor, book):
    editor.sheet.insert_cols(3)
    editor.sheet.insert_rows(2)
    editor.workbook.save(editor.path)
    assert rulekit.load(editor.path) == book
    editor.sheet.cell(editor.top + 2, 4).value = "=5+5"
    editor.workbook.save(editor.path)
    with pytest.raises(RulekitError, match="never been calculated"):
        rulekit.load(editor.path)


def test_a_deleted_id_is_never_used_again(editor, tmp_path):
    editor.delete("R05")
    again = Editor(rulekit.load(editor.save()), tmp_path / "again.xlsx")
    again.add(rule="R05", type="rule", decision="Refer", field="Age", test="over", value=99)
    with pytest.raises(RulekitError, match="was a deleted rule's"):
        rulekit.load(again.save())


def test_a_deleted_rules_applicants_are_not_told_that_a_value_is_at_fault(editor, book, loans):
    editor.delete("R05")
    theirs = loans[book.apply(loans)["rule"] == "R05"]
    edited = rulekit.load(editor.save())
    for each in (edited, rulekit.recount(edited, loans)):
        told = each.apply(theirs, reasons=True)
        assert set(told["reason"]) == {"No rule decides this case."}
        assert {*told["note"], *told["reason_1"]} == {"No rule covers this combination of values."}
        assert "IF no rule covers the values" in str(each)


def test_a_signoff_travels_and_lapses(editor, tmp_path):
    for label, cell in editor.workbook["Sign-off"].iter_rows(4, max_col=2):
        cell.value = {
            "Version": 2,
            "Approved by": "Credit committee",
            "Date of approval": pd.Timestamp("2026-01-31"),
        }.get(label.value)
    signed = rulekit.load(editor.save())
    assert signed.signoff == {
        "version": "2",
        "approved_by": "Credit committee",
        "approved_on": "2026-01-31",
    }
    again = Editor(signed, tmp_path / "again.xlsx")
    assert rulekit.load(again.path) == signed
    again.find("R01")["decision"] = "Approve"
    with pytest.warns(RulekitWarning, match="sign-off was dropped"):
        assert rulekit.load(again.save()).signoff == {"version": "2"}


def test_other_files_are_refused(editor, tmp_path, monkeypatch):
    openpyxl.Workbook().save(tmp_path / "plain.xlsx")
    (tmp_path / "cut.xlsx").write_bytes(editor.path.read_bytes()[:5000])
    with zipfile.ZipFile(tmp_path / "other.xlsx", "w") as archive:
        archive.writestr("a.txt", "a")
    editor.workbook["rulekit"]["A1"] = "rulekit workbook 4"
    editor.save()
    for name, message in {
        "plain": "not a rule book's",
        "cut": "not a whole",
        "other": "not a whole",
        "absent": "cannot be read",
        "book": "Upgrade",
    }.items():
        with pytest.raises(RulekitError, match=message):
            rulekit.load(tmp_path / f"{name}.xlsx")
    monkeypatch.setattr(cells, "MOST_UNPACKED_BYTES", 1000)
    with pytest.raises(RulekitError, match="too large"):
        rulekit.load(editor.path)
