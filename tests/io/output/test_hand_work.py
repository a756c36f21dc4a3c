"""What people add to a workbook or a settings file is kept or named, and so are checked edits."""

import random
import shutil
import tomllib
from pathlib import Path

import openpyxl
import pytest
from engines import libreoffice
from openpyxl.chart import BarChart
from openpyxl.comments import Comment
from openpyxl.styles import PatternFill
from sheets import Editor, header_row
from tables import ROOT, learn, random_loans

import rulekit
from rulekit import RulekitError, RulekitWarning, export
from rulekit.io.output.changes import find_change
from rulekit.io.workbook.additions import find_additions

RELEASED = ROOT / "tests" / "releases" / "format_1"
BUILD = ["build", "loans.csv", "--target", "y", "--bad", "bad", "--max-rules", 4]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = random_loans(0)
    table.to_csv("loans.csv", index=False)
    return table


def add_everything(path):
    workbook = openpyxl.load_workbook(path)
    workbook.create_sheet("Minutes")["A1"] = "Agreed"
    edit = workbook["Edit"]
    top = header_row(edit, "Rule")
    edit.cell(top, 20, "Owner")
    edit.cell(top + 1, 20, "Kim")
    workbook["Rules"]["B5"].comment = Comment("Too strict?", "Kim")
    workbook["Summary"]["K3"] = "=1+1"
    workbook["Batch"]["J6"] = 35
    workbook["Applicant"]["B15"] = 35
    workbook["Sign-off"]["D5"] = "See the minutes"
    workbook.save(path)
    return [
        'the sheet "Minutes"',
        'the column "Owner" on "Edit"',
        'notes on "Rules" at B5',
        '"Summary" at K3',
        '"Batch" at J6',
        '"Applicant" at B15',
        '"Sign-off" at D5',
    ]


@pytest.mark.parametrize("is_released", [False, True])
def test_each_addition_is_named_and_never_replaced(run, table, is_released):
    path = Path("rulebook.xlsx")
    if is_released:
        shutil.copy(RELEASED / "outputs" / "built" / "rulebook.xlsx", path)
    else:
        export.to_excel(learn(table, max_rules=4), path)
    names = add_everything(path)
    before = path.read_bytes()
    assert len(find_additions(path)) == len(names)

    done = run("check", path, "--out", "v2")
    assert done.status == 0 and all(name in done.err for name in names)
    refused = run("check", path, "--out", ".")
    assert refused.status == 2 and all(name in refused.err for name in names)
    assert run("export", "v2/book.json", "--out", path).status == 2
    book = rulekit.load(path)
    with pytest.raises(RulekitError, match="Minutes"):
        export.to_excel(book, path)
    with pytest.warns(RulekitWarning, match="Minutes"):
        export.to_excel(book, "other.xlsx")
    assert path.read_bytes() == before


def test_any_one_change_to_a_printout_is_found(table):
    export.to_excel(learn(table, max_rules=4), "book.xlsx")
    chance = random.Random(0)
    for action in ("type", "copy", "clear", "colour", "chart", "delete"):
        workbook = openpyxl.load_workbook("book.xlsx")
        sheet = workbook[chance.choice(["Summary", "Evidence"])]
        cells = [cell for row in sheet.rows for cell in row if cell.value and cell.data_type != "f"]
        cell = chance.choice(cells)
        match action:
            case "type":
                cell.value = chance.random()
            case "copy":
                sheet.cell(chance.randint(1, 50), 40, cell.value)
            case "clear":
                cell.value = None
            case "colour":
                cell.fill = PatternFill("solid", start_color="FFFF00")
            case "chart":
                sheet.add_chart(BarChart(), "K2")
            case "delete":
                workbook.remove(sheet)
        workbook.save("changed.xlsx")
        (found,) = find_additions(Path("changed.xlsx"))
        assert ("charts" if action == "chart" else sheet.title) in found


@pytest.mark.parametrize("kind", ["tree", "points", "released"])
def test_a_workbook_that_was_only_opened_and_saved_is_unchanged(table, tmp_path, kind):
    path = tmp_path / "book.xlsx"
    if kind == "released":
        shutil.copy(RELEASED / "chinese.xlsx", path)
    else:
        export.to_excel(rulekit.evaluate(learn(table, kind=kind), test=table), path)
    assert find_change(libreoffice(path)) is None


def edited(name, base, decision):
    editor = Editor(rulekit.load(base), Path(name))
    editor.find("R01")["decision"] = decision
    return editor


def test_one_checked_version_does_not_replace_another(run):
    run(*BUILD)
    first = edited("A.xlsx", "out/book.json", "Approve")
    second = edited("B.xlsx", "out/book.json", "Approve")
    second.find("R02")["comment"] = "From B"
    done = run("check", first.save(), "--data", "loans.csv", "--out", "v2")
    assert done.status == 0 and "what else" not in done.err
    for command in (["check", second.save()], ["check", "out/book.json"], BUILD):
        assert "--force" in run(*command, "--out", "v2").err

    first.find("R02")["comment"] = "Second thoughts"
    assert run("check", first.save(), "--out", "v2").status == 0
    assert rulekit.load("v2/book.json").rules[1].comment == "Second thoughts"
    sequel = edited("C.xlsx", "v2/book.json", "Refer")
    assert run("check", sequel.save(), "--out", "v2").status == 0
    assert run("check", "B.xlsx", "--out", "v2", "--force").status == 0


def test_a_book_is_brought_up_to_date_in_its_own_folder(run):
    run(*BUILD)
    assert run("cutoffs", "out/book.json", "--approval-rate", 0.5, "--out", "out").status == 0
    edited("out/rulebook.xlsx", "out/book.json", "Approve").save()
    assert run("cutoffs", "out/book.json", "--approval-rate", 0.6, "--out", "out").status == 2
    assert run("check", "out/rulebook.xlsx", "--out", "out").status == 0
    assert rulekit.load("out/book.json").rules[0].decision == "approve"
    assert run(*BUILD).status == 2


def test_a_settings_file_keeps_its_comments_and_still_repeats_the_build(run):
    Path("out").mkdir()
    path = Path("out/settings.toml")
    path.write_text(
        '# For the committee\ndata = "../loans.csv"\ntarget = "y"\nbad = "bad"\n'
        'max-rules = 4  # agreed in May\nexclude = [\n    "age",  # by law\n]\n\n'
        '[monotone]\n# common sense\nincome = "down"\n'
    )
    before = path.read_bytes()
    assert run("build", "--config", path).status == 0 and path.read_bytes() == before

    flags = ["--max-rules", 3, "--exclude", "town", "--seed", 5, "--monotone", "ratio=up"]
    assert run("build", "--config", path, *flags).status == 0
    text = path.read_text()
    assert all(each in text for each in ("committee", "in May", "by law", "common sense"))
    assert tomllib.loads(text)["exclude"] == ["age", "town"]
    assert run("build", "--config", path, "--out", "again").status == 0
    assert Path("again/book.json").read_bytes() == Path("out/book.json").read_bytes()
    assert "settings.toml" in run(*BUILD).err and path.read_text() == text

    assert (
        run("build", "--config", "again/settings.toml", "--out", "again", "--seed", 6).status == 0
    )
    assert find_change(Path("again/settings.toml")) is None


def test_a_report_that_loses_its_templates_says_so(run):
    Path("brand").mkdir()
    Path("brand/footer.html.j2").write_text("Our bank")
    run(*BUILD, "--template", "brand")
    assert "--template" in run("check", "out/book.json", "--out", "v2").err
