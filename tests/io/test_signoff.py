"""An approval holds for the content that was signed, and for no other."""

import copy
import dataclasses
import json
import pickle
from dataclasses import replace

import openpyxl
import pytest
from sheets import Editor
from tables import learn, random_loans, two_groups

import rulekit
from rulekit import RulekitWarning, export
from rulekit.book.data import content_digest
from rulekit.io.book_json import from_json, to_json
from rulekit.model.schema import Column
from rulekit.model.signoff import digest

SIGNOFF = {"version": "2", "approved_by": "The committee", "approved_on": "2026-01-31"}


@pytest.fixture
def signed(book):
    return replace(book, signoff=SIGNOFF)


def first_rule(book, **changes):
    return {"rules": (replace(book.rules[0], **changes), *book.rules[1:])}


def first_column(book, **changes):
    columns = (replace(book.schema.columns[0], **changes), *book.schema.columns[1:])
    return {"schema": replace(book.schema, columns=columns)}


def lapsed(book, **changes):
    with pytest.warns(RulekitWarning, match="sign-off was dropped"):
        changed = replace(book, **changes)
    assert changed.signoff == {"version": "2"} and changed.signoff_lapsed
    return changed


@pytest.mark.parametrize(
    "change",
    [
        lambda book: first_rule(book, decision="approve", outcome="good"),
        lambda book: first_rule(book, risk=0.5),
        lambda book: first_rule(book, reason="Another reason"),
        lambda book: first_rule(book, conditions=book.rules[0].conditions[1:]),
        lambda book: first_column(book, special=(99,)),
        lambda book: {"overrides": (replace(book.rules[0], id="P1", risk=None),)},
        lambda book: first_rule(book, risk=0.5) | {"signoff": {**book.signoff}},
    ],
)
def test_any_change_of_content_ends_an_approval(signed, change):
    lapsed(signed, **change(signed))


def test_it_does_not_pass_to_another_book(signed):
    lapsed(learn(two_groups(1, 2)), signoff=signed.signoff)


def test_every_field_of_a_column_is_content():
    column = Column("x", "number")
    changed = [replace(column, **{each.name: "?"}) for each in dataclasses.fields(column)]
    assert len({digest(each) for each in (column, *changed)}) == len(changed) + 1


def test_the_digest_is_as_saved_books_hold_it():
    text = '{"kind": "number", "name": "x", "special": [9, 0.5]}'
    assert digest(Column("x", "number", special=(9.0, 0.5))) == digest(json.loads(text))
    assert digest([]) == "4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945"


@pytest.mark.parametrize("kind", ["tree", "list", "points"])
def test_counting_saving_and_translating_keep_it(kind, tmp_path):
    table = random_loans(2)
    signed = replace(learn(table, kind=kind), signoff=SIGNOFF)
    export.to_excel(signed, tmp_path / "zh.xlsx", lang="zh")
    for kept in (
        rulekit.evaluate(signed, test=table[:200]).book,
        rulekit.recount(signed, table[200:]),
        replace(signed, **first_rule(signed, comment="Seen")),
        from_json(to_json(signed)),
        pickle.loads(pickle.dumps(signed)),
        copy.deepcopy(signed),
        rulekit.load(tmp_path / "zh.xlsx"),
    ):
        assert kept.signoff == SIGNOFF and kept.signature.content == content_digest(kept)
    with pytest.warns(RulekitWarning, match="sign-off was dropped"):
        assert rulekit.set_cutoffs(signed, approval_rate=0.95).signoff_lapsed


def test_it_cannot_be_changed_in_place(book):
    given = dict(SIGNOFF)
    signed = replace(book, signoff=given)
    given["approved_by"] = "Someone else"
    for fields in (signed.signoff, book.signoff, pickle.loads(pickle.dumps(signed)).signoff):
        with pytest.raises(TypeError, match="replace"):
            fields["approved_by"] = "Someone else"
        with pytest.raises(TypeError):
            fields.update(given)
    assert json.loads(json.dumps(signed.signoff)) == SIGNOFF


def test_every_form_says_that_it_lapsed_until_it_is_signed_again(signed, tmp_path):
    changed = lapsed(signed, **first_rule(signed, decision="approve", outcome="good"))
    changed = from_json(to_json(changed))
    texts = [str(changed), export.to_sql(changed), rulekit.evaluate(changed).warnings[-9:]]
    for name in ("html", "pmml", "dmn"):
        getattr(export, f"to_{name}")(changed, tmp_path / f"book.{name}")
        texts.append((tmp_path / f"book.{name}").read_text("utf-8"))
    export.to_excel(changed, tmp_path / "book.xlsx")
    workbook = openpyxl.load_workbook(tmp_path / "book.xlsx")
    texts += [list(workbook[name].values) for name in ("Summary", "Sign-off")]
    for text in map(str, texts):
        assert "sign-off has lapsed" in text and "The committee" not in text
    again = export.to_sql(replace(changed, signoff=SIGNOFF))
    assert 'Approved by: "The committee"' in again and "lapsed" not in again


def test_an_edit_of_the_saved_file_ends_it(signed):
    document = json.loads(to_json(signed))
    document["rules"][0].update(decision="approve", outcome="good")
    with pytest.warns(RulekitWarning, match="sign-off was dropped"):
        assert "approved_by" not in from_json(json.dumps(document)).signoff


def test_a_new_reason_in_the_workbook_ends_it(signed, tmp_path):
    editor = Editor(signed, tmp_path / "book.xlsx")
    editor.find("R01")["reason"] = "Too little income"
    with pytest.warns(RulekitWarning, match="sign-off was dropped"):
        assert rulekit.load(editor.save()).signoff_lapsed


def test_an_approval_of_format_1_holds_until_the_book_changes(signed):
    document = json.loads(to_json(signed)) | {"format_version": 1}
    del document["signature"]
    unpickled = object.__new__(rulekit.RuleBook)
    state = {name: value for name, value in vars(signed).items() if "sign" not in name}
    unpickled.__setstate__(state | {"signoff": dict(SIGNOFF)})
    for old in (from_json(json.dumps(document)), unpickled):
        assert 'Approved by: "The committee"' in export.to_sql(old)
        lapsed(old, **first_rule(old, risk=0.5))
