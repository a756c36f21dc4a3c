"""What people add to a workbook or a settings file is kept, and so are checked edits."""

import tomllib
from dataclasses import replace
from pathlib import Path

import openpyxl
import pytest
from openpyxl.comments import Comment
from sheets import Editor
from tables import learn, random_loans

import rulekit
from rulekit import RulekitError, RulekitWarning, export
from rulekit.io.output.guard import set_that_wrote

BUILD = ["build", "loans.csv", "--target", "y", "--bad", "bad", "--max-rules", 4]
BUILD += ["--monotone", "none"]  # the edits here go against a trend


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = random_loans(0)
    table.to_csv("loans.csv", index=False)
    return table


def add_minutes(path, text):
    workbook = openpyxl.load_workbook(path)
    workbook.create_sheet("Minutes")["A1"] = text
    workbook["Rules"]["B5"].comment = Comment("Too strict?", "Credit committee")
    workbook.save(path)
    return path.read_bytes()


@pytest.mark.slow
def test_an_edited_workbook_is_kept_when_it_is_written_afresh(run):
    run(*BUILD)
    path = Path("out/rulebook.xlsx")
    first = add_minutes(path, "May")
    assert run("check", path, "--out", "v2").status == 0
    assert run("export", "v2/book.json", "--out", path).status == 2
    assert path.read_bytes() == first

    done = run("check", path, "--out", "out")
    assert done.status == 0 and "rulebook-edited-1.xlsx" in done.err
    assert run("check", path, "--out", "out").status == 0
    second = add_minutes(path, "June")
    with pytest.warns(RulekitWarning, match="rulebook-edited-2.xlsx"):
        export.to_excel(rulekit.load(path), path)
    copies = sorted(Path("out").glob("rulebook-*"))
    assert [copy.read_bytes() for copy in copies] == [first, second]
    assert run("export", path, "--out", copies[0]).status == 2


@pytest.mark.slow
def test_a_signed_book_is_replaced_only_by_itself(run, table):
    book = learn(table, max_rules=4)
    signed = replace(book, signoff={"approved_by": "Credit committee"})
    other = learn(table, max_rules=2)
    for write, path in ((rulekit.save, "book.json"), (export.to_excel, "book.xlsx")):
        write(book, path)
        write(signed, path)
        loaded = rulekit.load(path)
        with pytest.warns(RulekitWarning):
            lapsed = rulekit.set_cutoffs(loaded, approval_rate=0.99)
        for new in (other, book, lapsed, replace(other, signoff=dict(signed.signoff))):
            with pytest.raises(RulekitError, match="signed"):
                write(new, path)
        assert rulekit.load(path) == signed
        write(replace(loaded, signoff={**loaded.signoff, "reviewed_by": "Audit"}), path)
    assert run("check", "book.json", "--lang", "zh", "--out", ".", "--force").status == 0
    assert run("check", "book.json", "--lang", "en", "--out", ".").status == 0


def test_a_shaped_book_is_replaced_only_by_one_with_its_steps(table):
    book = learn(table, max_rules=4)
    editor = rulekit.TreeEditor(book, train=table)
    editor.decide("R01", "refer", reason="Call them")
    rulekit.save(editor.book, "book.json")
    editor.grow("R02", max_rules=2)
    rulekit.save(editor.book, "book.json")
    with pytest.raises(RulekitError, match="shaped"):
        rulekit.save(book, "book.json")
    rulekit.save(learn(table, max_rules=4, shaping=editor.steps), "book.json")


@pytest.mark.parametrize("rule", ["R01", "P1", "B1"])
@pytest.mark.slow
def test_a_reason_that_someone_typed_outlasts_another_build(run, rule):
    Path("policy.txt").write_text("age < 25")
    build = [*BUILD, "--policy", "policy.txt", "--kind", "points"]
    assert run(*build).status == run(*build).status == 0
    editor = Editor(rulekit.load("out/book.json"), Path("A.xlsx"))
    editor.find(rule)["reason"] = "Ask the branch"
    done = run("check", editor.save(), "--out", "out")
    assert done.status == 0, done.err
    assert "someone edited" in run(*build).err


@pytest.mark.slow
def test_a_stale_copy_in_python_does_not_replace_later_edits(run):
    run(*BUILD)
    early = rulekit.load("out/book.json")
    assert (
        run("check", edited("A.xlsx", "out/book.json", "Approve").save(), "--out", "out").status
        == 0
    )
    with pytest.raises(RulekitError, match="someone edited"):
        rulekit.save(early, "out/book.json")


@pytest.mark.slow
def test_checked_edits_outlast_a_rebuild_of_the_workbook_that_they_came_from(run):
    run(*BUILD)
    edited("out/rulebook.xlsx", "out/book.json", "Approve").save()
    assert run("check", "out/rulebook.xlsx", "--out", "v2").status == 0
    assert run(*BUILD, "--force").status == 0
    assert "someone edited" in run("check", "out/rulebook.xlsx", "--out", "v2").err


def edited(name, base, decision):
    editor = Editor(rulekit.load(base), Path(name))
    editor.find("R01")["decision"] = decision
    return editor


@pytest.mark.slow
def test_one_checked_version_does_not_replace_another(run):
    run(*BUILD)
    first = edited("A.xlsx", "out/book.json", "Approve")
    second = edited("B.xlsx", "out/book.json", "Approve")
    second.find("R02")["comment"] = "From B"
    done = run("check", first.save(), "--data", "loans.csv", "--out", "v2")
    assert done.status == 0
    for command in (["check", second.save()], ["check", "out/book.json"], BUILD):
        assert "--force" in run(*command, "--out", "v2").err

    first.find("R02")["comment"] = "Second thoughts"
    assert run("check", first.save(), "--out", "v2").status == 0
    assert rulekit.load("v2/book.json").rules[1].comment == "Second thoughts"
    sequel = edited("C.xlsx", "v2/book.json", "Refer")
    assert run("check", sequel.save(), "--out", "v2").status == 0
    assert run("check", "B.xlsx", "--out", "v2", "--force").status == 0


@pytest.mark.slow
def test_a_book_is_brought_up_to_date_in_its_own_folder(run):
    run(*BUILD)
    assert run("cutoffs", "out/book.json", "--approval-rate", 0.5, "--out", "out").status == 0
    edited("out/rulebook.xlsx", "out/book.json", "Approve").save()
    assert run("cutoffs", "out/book.json", "--approval-rate", 0.6, "--out", "out").status == 2
    assert run("check", "out/rulebook.xlsx", "--out", "out").status == 0
    assert rulekit.load("out/book.json").rules[0].decision == "approve"
    assert run(*BUILD).status == 2


@pytest.mark.slow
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
    assert set_that_wrote(Path("again/settings.toml"))


@pytest.mark.slow
def test_a_report_that_loses_its_templates_says_so(run):
    Path("brand").mkdir()
    Path("brand/footer.html.j2").write_text("Our bank")
    run(*BUILD, "--template", "brand")
    assert "--template" in run("check", "out/book.json", "--out", "v2").err


def test_cut_offs_that_were_set_later_are_not_lost_to_a_book_without_any(book, tmp_path):
    path = tmp_path / "book.json"
    rulekit.save(rulekit.set_cutoffs(book, approval_rate=0.5), path)
    with pytest.raises(rulekit.RulekitError, match="whose cut-offs someone has set"):
        rulekit.save(book, path)
    rulekit.save(rulekit.set_cutoffs(book, approval_rate=0.7), path)
    assert rulekit.load(path).cutoffs.policy.approval_rate == 0.7


def test_cut_offs_that_were_set_later_are_not_lost_to_another_build(run, table):
    book = rulekit.set_cutoffs(learn(table, max_rules=4), approval_rate=0.7)
    rulekit.save(book, "out/book.json")
    refused = run(*BUILD)
    assert refused.status == 2 and "whose cut-offs someone has set" in refused.err
    assert rulekit.load("out/book.json") == book


@pytest.mark.parametrize(
    ("what", "choose"),
    [
        ("terms", lambda book: rulekit.set_terms(book, {"limit": {"approve": 900}})),
        ("reason codes", lambda book: rulekit.set_reasons(book, {"DEFAULT": {"code": "Z9"}})),
        ("cut-offs", lambda book: rulekit.set_cutoffs(book, approval_rate=0.4)),
    ],
)
def test_no_later_choice_is_lost_to_the_book_learned_again(table, what, choose):
    learned = learn(table, approval_rate=0.7)
    rulekit.save(choose(learned), "book.json")
    with pytest.raises(rulekit.RulekitError, match=f"whose {what} someone has set"):
        rulekit.save(learned, "book.json")


def test_a_book_learned_with_the_later_choice_may_replace_it(table):
    rulekit.save(rulekit.set_cutoffs(learn(table), approval_rate=0.4), "book.json")
    rulekit.save(again := learn(table, approval_rate=0.4, max_rules=2), "book.json")
    assert rulekit.load("book.json") == again
