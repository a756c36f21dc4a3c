"""No writer replaces an input, or a file that a person made or changed."""

import ast
import inspect
import os
import shutil
from pathlib import Path

import openpyxl
import pytest
import typer
from studios import Client
from tables import ROOT, learn, two_groups, write_loans_and_policy

import rulekit
from rulekit import RulekitError, export
from rulekit.cli import app
from rulekit.io.output.guard import set_that_wrote
from rulekit.workflow import applicants

RELEASED = ROOT / "tests" / "releases" / "format_1" / "outputs"
LEARN = "loans.csv --target y --bad bad"
# Each command that writes, and one of the files that it writes.
COMMANDS = [
    *((f"build {LEARN} --out o", f"o/{name}") for name in ("settings.toml", "report.html")),
    ("check book.json --out o", "o/book.json"),
    ("cutoffs book.json --approval-rate 0.6 --out o", "o/tree.svg"),
    ("simplify book.json --out o", "o/book.json"),
    ("compare book.json book.json --out o", "o/comparison.xlsx"),
    ("compare book.json book.json --data loans.csv --out o.html", "o_applicants.csv"),
    ("explain book.json loans.csv --row 1 --out o.html", "o.html"),
    ("monitor book.json loans.csv", "monitoring.html"),
    (f"rank {LEARN} --out o", "o/ranking.html"),
    (f"tune {LEARN} --folds 2 --grid max_rules=2,3 --out o.html", "o.html"),
    *(
        (f"backtest policy.txt {LEARN} --out o", f"o/{name}")
        for name in ("backtest.html", "book.json")
    ),
    (f"mine {LEARN} --out o.html", "o.html"),
    *(
        (f"optimize {LEARN} --policy policy.txt --out o", f"o/{name}")
        for name in ("refresh_policy.txt", "book.json")
    ),
    ("export book.json --out o.sql", "o.sql"),
    ("export book.json --test-cases o.csv", "o.csv"),
    *(
        (f"score book.json loans.csv --out o.{suffix}", f"o.{suffix}")
        for suffix in ("csv", "tsv", "csv.gz", "xlsx", "parquet")
    ),
]
FUNCTIONS = [
    (rulekit.save, "json"),
    (export.to_html, "html"),
    (export.to_excel, "xlsx"),
    *((export.to_diagram, suffix) for suffix in ("svg", "png", "pdf", "dot")),
    (export.to_pmml, "pmml"),
    (export.to_python, "py"),
    (export.to_dmn, "dmn"),
    (export.to_dmn, "xml"),
    (export.to_test_cases, "csv"),
    (export.to_test_cases, "parquet"),
]


@pytest.fixture(autouse=True)
def small(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    book = learn(write_loans_and_policy())
    rulekit.save(book, "book.json")
    return book


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def change(path):
    if path.suffix == ".xlsx":
        workbook = openpyxl.load_workbook(path)
        workbook.worksheets[0]["Z90"] = "Ask Kim"
        workbook.save(path)
    else:
        with path.open("ab") as file:
            file.write(b"\n# Ask Kim\n")


@pytest.mark.parametrize(("command", "name"), COMMANDS)
@pytest.mark.slow
def test_a_command_replaces_its_own_file_but_not_a_changed_one(run, command, name):
    arguments, path = command.split(), Path(name)
    assert run(*arguments).status == run(*arguments).status == 0
    change(path)
    before = snapshot()
    refused = run(*arguments)
    assert refused.status == 2 and name in refused.err and "--force" in refused.err
    assert snapshot() == before
    assert run(*arguments, "--force").status == 0 and set_that_wrote(path)


@pytest.mark.parametrize(("write", "suffix"), FUNCTIONS)
@pytest.mark.slow
def test_a_function_replaces_its_own_file_but_not_a_persons(small, write, suffix):
    path = Path(f"o.{suffix}")
    path.touch()  # as a temporary file is made
    write(small, path)
    write(learn(two_groups(5, 9)), path)
    for spoil in (change, lambda path: path.write_text("id,notes\n1,mine\n")):
        spoil(path)
        before = path.read_bytes()
        with pytest.raises(RulekitError, match="force=True"):
            write(small, path)
        assert path.read_bytes() == before
        write(small, path, force=True)
        assert set_that_wrote(path)


def spellings(name):
    Path(f"soft_{name}").symlink_to(name)
    Path(f"hard_{name}").hardlink_to(name)
    Path("here").symlink_to(".")
    found = [name, f"./{name}", Path(name).absolute(), f"absent/../{name}", f"here/{name}"]
    return [*found, f"soft_{name}", f"hard_{name}", *filter(os.path.exists, [name.upper()])]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("score book.json loans.csv --out", "loans.csv"),
        ("export book.json --out", "book.json"),
        ("monitor book.json loans.xlsx --out", "loans.xlsx"),
        ("rank loans.xlsx --target y --bad bad --out", "loans.xlsx"),
    ],
)
def test_even_force_spares_an_input_under_any_spelling(run, command, name):
    rulekit.read_table("loans.csv").to_excel("loans.xlsx", index=False)
    before = Path(name).read_bytes()
    for spelling in spellings(name):
        done = run(*command.split(), spelling, "--force")
        assert done.status == 2 and "would replace this input" in done.err, spelling
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("monitor book.json {}", "monitoring.xlsx"),
        ("rank {} --target y --bad bad --out .", "ranking.xlsx"),
        ("tune {} --target y --bad bad --out .", "tuning.xlsx"),
        ("explain book.json {} --row 1 --out .", "explanation.xlsx"),
        ("compare book.json book.json --data {} --out .", "comparison.xlsx"),
        ("build {} --target y --bad bad --out .", "rulebook.xlsx"),
        (f"build {LEARN} --test {{}} --out .", "rulebook.xlsx"),
        ("check book.json --data {} --out .", "rulebook.xlsx"),
    ],
)
def test_an_input_with_the_name_of_an_output_is_spared(run, command, name):
    rulekit.read_table("loans.csv").to_excel(name, index=False)
    before = snapshot()
    done = run(*command.format(name).split(), "--force")
    assert "would replace this input" in done.err and snapshot() == before


@pytest.mark.parametrize(
    ("flag", "text"), [("--policy", '[[rules]]\nwhen = "x > 1"\n'), ("--reasons", 'x = "A1"\n')]
)
def test_even_force_spares_a_file_that_a_setting_names(run, flag, text):
    Path("settings.toml").write_text(text)
    done = run("build", *LEARN.split(), flag, "settings.toml", "--out", ".", "--force")
    assert "would replace this input" in done.err and Path("settings.toml").read_text() == text


def test_an_error_about_test_cases_names_that_flag(run):
    shutil.copy("book.json", "book.csv")
    done = run("export", "book.csv", "--out", "o.sql", "--test-cases", "book.csv")
    assert "--test-cases would replace" in done.err and "--out" not in done.err
    done = run("export", "book.json", "--out", "o.sql", "--test-cases", "loans.csv")
    assert done.status == 2 and "--out" not in done.err and not Path("o.sql").exists()


def test_scores_never_take_the_place_of_a_rule_books_workbook(run, small):
    export.to_excel(small, "rulebook.xlsx")
    assert run("score", "book.json", "loans.csv", "--out", "rulebook.xlsx").status == 2


def test_a_file_saved_while_the_command_runs_is_spared(run, monkeypatch):
    read_applicants = applicants.read_applicants

    def save_meanwhile(*arguments, **options):
        Path("o.csv").write_text("mine")
        return read_applicants(*arguments, **options)

    monkeypatch.setattr(applicants, "read_applicants", save_meanwhile)
    assert run("score", "book.json", "loans.csv", "--out", "o.csv").status == 2
    assert Path("o.csv").read_text() == "mine"


def test_a_book_may_be_saved_over_the_file_that_it_was_loaded_from(small):
    path = Path("book.json")
    path.write_text(path.read_text().replace('"signoff": {}', '"signoff": {"version": "7"}'))
    loaded = rulekit.load(path)
    with pytest.raises(RulekitError, match="changed"):
        rulekit.save(small, path)
    rulekit.save(rulekit.set_cutoffs(loaded, approval_rate=0.6), path)
    assert rulekit.load(path).signoff["version"] == "7"
    change(path)
    with pytest.raises(RulekitError, match="changed"):
        rulekit.save(loaded, path)


def test_a_persons_table_is_spared_although_it_looks_like_scores(run):
    Path("o.csv").write_text("rule,decision,reason\nR01,decline,Too young\n")
    assert run("score", "book.json", "loans.csv", "--out", "o.csv").status == 2
    assert Path("o.csv").read_text() == "rule,decision,reason\nR01,decline,Too young\n"


def test_scores_with_terms_are_known_again_without_extended_attributes(run):
    released = ROOT / "tests" / "releases" / "format_2" / "tree"
    assert rulekit.load(released / "book.json").term_types
    command = ["score", released / "book.json", released / "cases.csv", "--out", "o.csv"]
    command.append("--trust-units")  # the cases lie at the edges of the rules
    assert run(*command).status == 0
    content = Path("o.csv").read_bytes()
    Path("o.csv").unlink()
    Path("o.csv").write_bytes(content)
    assert run(*command).status == 0


@pytest.mark.slow
def test_a_folder_that_a_release_built_needs_force_once(run):
    shutil.copytree(RELEASED, "old")
    assert run("cutoffs", "old/built/book.json", "--approval-rate", 0.6, "--out", "o").status == 0
    assert rulekit.load("o/book.json").title == "Cars"
    assert rulekit.load("old/built/rulebook.xlsx").title == "Cars"
    build = ["build", *LEARN.split(), "--out", "old/built"]
    assert [run(*build, *flags).status for flags in ([], ["--force"], [])] == [2, 0, 0]


@pytest.mark.parametrize("name", ["book.sql", "out/BOOK.SQL", Path("query.txt")])
def test_to_sql_does_not_take_a_file_for_its_table(small, name):
    with pytest.raises(RulekitError, match="write that to the file"):
        export.to_sql(small, name)


@pytest.mark.parametrize(
    "name",
    ["studio.toml", "settings.toml", "book.json", "rulebook.xlsx", "report.html", "tree.svg"],
)
def test_the_studio_does_not_replace_a_persons_file(tmp_path, name):
    path = tmp_path / "studio" / name
    path.parent.mkdir()
    path.write_text("mine")
    with pytest.raises(RulekitError, match=name):
        studio = Client(path.parent, max_rules=2)
        studio.session.save_outputs()
    assert list(path.parent.iterdir()) == [path] and path.read_text() == "mine"


def test_every_writer_is_tried_here():
    commands = typer.main.get_command(app).commands
    writing = {name for name in commands if "out" in [each.name for each in commands[name].params]}
    # The studio does not return until it is stopped, so it has a test of its own.
    assert writing == {"studio", *(command.split()[0] for command, _name in COMMANDS)}
    public = [getattr(module, name) for module in (rulekit, export) for name in module.__all__]
    with_path = {
        function
        for function in filter(inspect.isfunction, public)
        if "path" in inspect.signature(function).parameters
    }
    assert with_path - {rulekit.load, rulekit.read_table} == {write for write, _ in FUNCTIONS}


WRITING_CALLS = {
    "write_text", "write_bytes", "temporary_beside", "save", "savefig", "to_csv", "to_excel",
    "to_parquet", "to_pickle", "dump", "copy2", "copyfile", "copytree", "move", "unlink", "rmtree",
    "touch", "write_table", "ParquetWriter", "ExcelWriter",
}  # fmt: skip
# These write to memory, to a temporary file, or to a file that the guard has opened.
HARMLESS = {
    ("export/diagram/rendering.py", "fdopen"),
    ("export/excel/pages.py", "save"),
    ("export/excel/printouts.py", "write_table"),  # a sheet's, in memory
    ("export/excel/sheet.py", "ExcelWriter"),
    ("export/excel/sheet.py", "save"),
    ("export/excel/sheet.py", "ZipFile"),
    ("export/excel/sheet.py", "write_table"),
    ("export/table_writers.py", "GzipFile"),
    ("export/table_writers.py", "ParquetWriter"),
    ("export/table_writers.py", "to_csv"),
    ("export/table_writers.py", "write_table"),
    ("io/tables/formats.py", "open"),
    ("studio/forms.py", "move"),  # the editor's, which moves a cut
}


def writing_calls(source):
    for call in ast.walk(ast.parse(source)):
        if isinstance(call, ast.Call):
            name = getattr(call.func, "attr", getattr(call.func, "id", ""))
            given = [*call.args, *(each.value for each in call.keywords if each.arg == "mode")]
            modes = {
                str(each.value).strip("bt") for each in given if isinstance(each, ast.Constant)
            }
            opens = name.endswith(("open", "File")) and modes & {"w", "a", "x", "r+", "w+", "a+"}
            if name in WRITING_CALLS or opens:
                yield name


@pytest.mark.slow
def test_no_module_writes_a_file_behind_the_guards_back():
    assert (
        len(list(writing_calls("open(p, 'w'); p.open(mode='ab'); p.write_text(t); open(p)"))) == 3
    )
    package = ROOT / "rulekit"
    found = {
        (module, name)
        for path in package.rglob("*.py")
        if (module := path.relative_to(package).as_posix())
        not in ("io/output/guard.py", "_utils/files.py")
        for name in writing_calls(path.read_text("utf-8"))
    }
    assert found - HARMLESS == set(), "Write files through rulekit.io.output.guard.Guard."
