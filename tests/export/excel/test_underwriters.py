"""The underwriters' edition, as it opens and as LibreOffice calculates it."""

import re
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from engines import libreoffice_all
from random_books import CARD, scoring_book
from sheets import Calculated, form_results, header_row, parts_of, type_into
from tables import learn, random_loans, two_groups

import rulekit
from rulekit._utils.language import _, use_language
from rulekit.analysis.verification.edge_cases import edge_applicants
from rulekit.export.excel import calculators, layout
from rulekit.text.wording import decision_word

pytestmark = pytest.mark.slow
FORM, POLICY, BATCH = range(3)


@pytest.fixture(scope="module")
def loans():
    random = np.random.default_rng(0)
    table = random_loans(0)
    return table.assign(
        owed=random.integers(1, 90, len(table)),
        worth=random.integers(50, 99, len(table)),
        faith=random.choice(["quaker", "jainist"], len(table)),
        cousin=random.choice(["ferdinand", "wilhelmina"], len(table)),
    )


@pytest.fixture(scope="module")
def signed(loans):
    book = learn(
        loans,
        max_rules=6,
        protected=["faith"],
        exclude=["cousin"],
        derive={"ltv": "owed / worth"},
        policy=["ltv > 1.5", "age < 22 OR home = 'rent' AND owed > 85"],
        labels={"age": "Age of applicant"},
        units={"age": "years"},
        terms={"limit": {"approve": 5000, "refer": 1000}},
        reasons={
            "ltv": {"code": "L1", "text": "Loan too large"},
            "cousin": {"code": "C9", "text": "Awkward relatives"},
        },
    )
    rules = (replace(book.rules[0], comment="Ask the auditor"), *book.rules[1:])
    return replace(book, rules=rules, signoff={"version": "3", "approved_by": "The committee"})


def written(book, path):
    rulekit.export.to_excel(book, path, audience="underwriters")
    return path


@pytest.fixture(scope="module")
def edition(signed, tmp_path_factory):
    return written(signed, tmp_path_factory.mktemp("edition") / "desk.xlsx")


@pytest.fixture(scope="module")
def shown(edition):
    workbook = openpyxl.load_workbook(edition, data_only=True)
    return {sheet.title: sheet for sheet in workbook if sheet.sheet_state == "visible"}


def text_of(sheet):
    return "\n".join(str(cell) for row in sheet.values for cell in row if cell is not None)


def fill_in(path, applicants):
    """Type the first applicant on the form, and all on Batch."""
    sheets = openpyxl.load_workbook(path, data_only=True, read_only=True).worksheets
    names = {row[6]: number for number, row in enumerate(sheets[FORM].values, 1) if row[6:]}
    form = {(row, 2): applicants[name].iloc[0] for name, row in names.items() if name}
    [headings] = sheets[BATCH].iter_rows(4, 4, values_only=True)
    batch = {
        (row, len(headings) - headings[::-1].index(name)): value
        for name in filter(None, names)
        for row, value in enumerate(applicants[name].tolist(), start=5)
    }
    type_into(path, {FORM + 1: form, BATCH + 1: batch})


def expected_answers(book, applicants):
    """Give what `apply` says, under the sheets' headings."""
    ours = book.apply(applicants, reasons=True)
    titles = {"rule": "Rule", "risk": "Risk", "score": "Score", "reason": "Reason"}
    answers = {_(title): ours[key] for key, title in titles.items() if key in ours}
    answers[_("Decision")] = ours["decision"].map(decision_word)
    answers |= {name: ours[name] for name in book.term_types}
    if book.reason_codes:
        answers |= {_("Code {n}", n=n): ours[f"reason_code_{n}"] for n in range(1, 5)}
    return {
        title: [None if pd.isna(each) or each == "" else each for each in values]
        for title, values in answers.items()
    }


def test_every_kind_of_book_decides_as_apply_does(signed, loans, tmp_path, monkeypatch):
    monkeypatch.setattr(calculators, "BATCH_ROWS", 80)
    grid = {"rows": "age", "columns": "home", "policy": ["owed > 85"], "approval_rate": 0.6}
    unused_code = [code for code in signed.reason_codes if code.column == "cousin"]
    books = {
        "signed": signed,
        "no_code_in_use": replace(signed, signoff={}, reason_codes=tuple(unused_code)),
        "matrix": rulekit.matrix(loans, target="y", bad="bad", lang="zh", **grid),
        "chinese": learn(loans, kind="points", max_rules=5, lang="zh", policy=["owed / worth > 1"]),
        **{str(seed): scoring_book(seed) for seed in (1, 5, 6, 102, 201, CARD)},
    }
    assert {book.kind for book in books.values()} == {"tree", "list", "points", "scorecard"}
    cases = {name: edge_applicants(book, 80)[:80] for name, book in books.items()}
    paths = [written(book, tmp_path / f"{name}.xlsx") for name, book in books.items()]
    for path in paths:
        fill_in(path, cases[path.stem])
    for path in libreoffice_all(paths):
        book, applicants, calculated = books[path.stem], cases[path.stem], Calculated(path)
        form, batch = (calculated.rows(calculated.workbook.sheetnames[n]) for n in (FORM, BATCH))
        with use_language(book.lang):
            expected = expected_answers(book, applicants)
        for title, values in expected.items():
            theirs = [row[batch[3].index(title)] for row in batch[4:]][: len(applicants)]
            assert theirs == pytest.approx(values), (path.stem, title)
            assert form_results(form[2:12])[title] == pytest.approx(values[0]), (path.stem, title)


def test_the_form_shows_a_derived_value_a_codes_text_and_a_value_out_of_range(signed, tmp_path):
    path = written(signed, tmp_path / "desk.xlsx")
    applicant = edge_applicants(signed)[:1].assign(owed=88, worth=55, age=4000)
    fill_in(path, applicant)
    rows = Calculated(libreoffice_all([path])[0]).rows("Applicant")
    assert [form_results(rows)[key] for key in ("Rule", "Decision", "ltv")] == [
        "P1",
        "Decline",
        1.6,
    ]
    assert ("Code 1", "L1", "Loan too large") in [row[2:5] for row in rows]
    notes = {row[0]: row[5] for row in rows if row[5] and row[6]}
    assert notes == {"Age of applicant (age)": "outside the accepted range"}


def test_a_book_without_decisions_and_one_without_conditions(tmp_path):
    table = pd.DataFrame({"x": [1, 2, 3] * 10, "y": ["a", "b", "c"] * 10})
    fill_in(path := written(learn(table, bad=None), tmp_path / "classes.xlsx"), table[:3])
    calculated = Calculated(libreoffice_all([path])[0])
    assert calculated.table("Batch")["Outcome"][:3].tolist() == ["a", "b", "c"]
    with pytest.raises(rulekit.RulekitError, match="tests no column"):
        written(learn(two_groups(1, 2), min_samples_leaf=6), tmp_path / "one_rule.xlsx")


def test_it_opens_on_a_form_of_the_used_fields(signed, shown):
    assert list(shown) == ["Applicant", "Policy", "Batch", "Reason codes"]
    form = shown["Applicant"]
    assert (
        form.parent.active is form and "Version 3. Approved by The committee." in form["A2"].value
    )
    rows = {row[6].value: row for row in form.iter_rows(header_row(form, "Field") + 1)}
    assert list(rows) == list(signed.used_columns)
    low, high = signed.schema["age"].accepted_range
    assert rows["age"][2].value == f"{low:g} years to {high:g} years"
    [dropdown] = (
        each for each in form.data_validations.dataValidation if rows["home"][1].coordinate in each
    )
    [(sheet, cells)] = form.parent.defined_names[dropdown.formula1].destinations
    offered = [cell.value for [cell] in form.parent[sheet][cells.replace("$", "")]]
    assert offered == list(signed.schema["home"].levels)


def test_only_the_inputs_can_be_typed_in(signed, shown):
    assert all(sheet.protection.sheet for sheet in shown.values())
    assert shown["Applicant"].parent.security.lockStructure
    unlocked = {
        name: [cell for row in sheet for cell in row if not cell.protection.locked]
        for name, sheet in shown.items()
    }
    assert [cell.offset(column=5).value for cell in unlocked["Applicant"]] == [*signed.used_columns]
    assert not unlocked["Policy"] and not unlocked["Reason codes"]
    assert [cell.value for cell in unlocked["Batch"] if cell.value] == [*signed.used_columns]
    columns = shown["Batch"].column_dimensions
    assert not any(columns[cell.column_letter].protection.locked for cell in unlocked["Batch"])
    assert not any(column.hidden for column in columns.values())  # nobody could unfold them


def test_the_policy_prints_on_one_page(signed, edition, shown):
    text = text_of(shown["Policy"])
    for words in ("ltv is over 1.5", "ltv = owed / worth", "limit 5000", "Version: 3", "DEFAULT"):
        assert words in text
    assert "%" not in text
    [pdf] = libreoffice_all([edition], "pdf")
    assert len(re.findall(rb"/Type\s*/Page\b", pdf.read_bytes())) == len(shown)


def test_no_part_of_the_file_has_what_deciding_does_not_need(signed, edition, tmp_path):
    def all_text(path):
        return b" ".join(parts_of(path).values()).decode(errors="ignore")

    rulekit.export.to_excel(signed, tmp_path / "full.xlsx")
    text, full_text = all_text(edition), all_text(tmp_path / "full.xlsx")
    rate = signed.to_frame().set_index("rule")["bad_rate"]["R02"]
    for secret in (
        "faith",
        "cousin",
        "wilhelmina",
        "Awkward",
        "auditor",
        f">{rate:.16g}<",
        "rulekit workbook",
    ):
        assert secret in full_text and secret not in text
    assert not re.search("quaker|jainist", text)


def test_it_is_not_read_back_and_never_replaces_the_analysts_workbook(signed, edition, tmp_path):
    with pytest.raises(rulekit.RulekitError, match="underwriters' edition holds too little"):
        rulekit.load(edition)
    rulekit.export.to_excel(signed, tmp_path / "book.xlsx")
    with pytest.raises(rulekit.RulekitError, match="this is a rule book's workbook"):
        written(signed, tmp_path / "book.xlsx")


def test_what_has_no_edition_is_refused(signed, tmp_path, monkeypatch):
    path = tmp_path / "desk.xlsx"
    with pytest.raises(rulekit.RulekitError, match='`audience=` is "analysts" or "underwriters"'):
        rulekit.export.to_excel(signed, path, audience="auditors")
    with pytest.raises(rulekit.RulekitError, match="Expected a RuleBook"):
        written(two_groups(1, 2), path)
    twin = replace(signed.rules[0], id="R99")
    overlapping = replace(signed, rules=(*signed.rules, twin), signoff={}, samples={}, tree=())
    with pytest.raises(rulekit.RulekitError, match="cannot decide everyone"):
        written(overlapping, path)
    monkeypatch.setattr(layout, "MOST_LIVE_RULES", 3)
    with pytest.raises(rulekit.RulekitError, match="decides by at most"):
        written(signed, path)
    assert not path.exists()


def test_the_command(run, tmp_path):
    rulekit.save(learn(two_groups(1, 2)), book := tmp_path / "book.json")
    done = run("export", book, "--for", "underwriters", "--out", tmp_path / "desk.xlsx")
    assert done.status == 0, done.err
    form = openpyxl.load_workbook(tmp_path / "desk.xlsx", read_only=True).active
    assert form["A2"].value.startswith("Not yet approved.")
    done = run("export", book, "--for", "underwriters", "--out", tmp_path / "desk.html")
    assert done.status == 2 and "--for is for an --out that ends in .xlsx" in done.err


def test_notes_name_a_ratios_parts_and_a_number_typed_as_a_percentage(loans, tmp_path, monkeypatch):
    monkeypatch.setattr(calculators, "BATCH_ROWS", 3)
    settings = {"derive": {"ltv": "owed / worth"}, "units": {"owed": "%"}}
    book = learn(loans, max_rules=2, policy=["owed > 40", "ltv > 0.5"], **settings)
    cases = loans.dropna().head(3).assign(owed=[0.45, 45, 20], worth=[60, 60, 9000])
    path = written(book, tmp_path / "desk.xlsx")
    fill_in(path, cases)
    calculated = Calculated(*libreoffice_all([path]))
    heading, *rows = calculated.rows("Batch")[3:7]
    assert [row[heading.index("Note")] for row in rows] == [
        "owed is under 1: type 45% as 45",
        None,
        "ltv cannot be calculated: check owed and worth",
    ]
    assert [row[0] for row in rows] == list(book.apply(cases)["rule"])
    assert str(calculated.rows("Applicant")).count("type 45% as 45") == 2
