"""Python does each command's whole job, and writes the same files."""

import inspect
import shlex
import warnings
import zipfile
from pathlib import Path

import polars
import pyarrow
import pytest
from pandas import date_range
from tables import random_loans

import rulekit
from rulekit import RulekitError, RulekitWarning, workflow
from rulekit.io.book_json import to_json
from rulekit.workflow.job import Job

OUTCOME = {"target": "y", "bad": "bad"}
SMALL = {**OUTCOME, "max_rules": 4}
FLAGS = "--target y --bad bad --max-rules 4"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = random_loans(0)
    table["opened"] = date_range("2024-01-01", periods=len(table))
    table.to_csv("loans.csv", index=False)
    Path("parts").mkdir()
    table[:300].to_parquet("parts/a.parquet")
    table[300:].to_parquet("parts/b.parquet")
    Path("policy.txt").write_text("age < 22\n")
    Path("mine.toml").write_text(
        'data = "loans.csv"\ntarget = "y"\nbad = "bad"\nexclude = ["ratio"]\nmax_rules = 4\n'
        'policy = "policy.txt"\napproval_rate = 0.6\nholdout = 0.25\ntitle = "Cars"\n'
    )
    return table


def files_in(folder):
    """A workbook's properties say when it was written, and all else must be the same."""
    found = {}
    for path in Path(folder).glob("[!.]*"):
        if path.suffix == ".xlsx":
            with zipfile.ZipFile(path) as book:
                names = set(book.namelist()) - {"docProps/core.xml"}
                found[path.name] = {name: book.read(name) for name in names}
        else:
            found[path.name] = path.read_bytes()
    return found


@pytest.mark.parametrize(
    ("flags", "data", "options"),
    [
        (
            f"loans.csv {FLAGS} --where 'age > 25' --holdout 0.2 --monotone age=down",
            "loans.csv",
            {**SMALL, "where": "age > 25", "holdout": 0.2, "monotone": {"age": "down"}},
        ),
        (f"parts {FLAGS} --split-by opened", Path("parts"), {**SMALL, "split_by": "opened"}),
        (f"parts {FLAGS} --in-engine", "parts", {**SMALL, "in_engine": True}),
        ("--config mine.toml --exclude home", None, {"config": "mine.toml", "exclude": "home"}),
    ],
)
@pytest.mark.slow
def test_build_writes_the_files_of_the_command(table, run, capsys, flags, data, options):
    assert run("build", *shlex.split(flags), "--out", "typed").status == 0
    result = rulekit.build(data, out="called", **options)
    assert capsys.readouterr() == ("", "")
    assert len(files_in("typed")) == 5 and files_in("called") == files_in("typed")
    assert to_json(result.book).encode() == files_in("typed")["book.json"]


@pytest.mark.parametrize("convert", [lambda t: t[::-1][::-1], polars.from_pandas, pyarrow.table])
@pytest.mark.slow
def test_build_takes_a_table_and_with_no_out_writes_nothing(table, convert):
    before = set(Path().rglob("*"))
    options = {**SMALL, "where": "age > 25", "split_by": "opened"}
    of_table = rulekit.build(convert(table.set_axis(table.index * 2)), **options)
    of_file = rulekit.build("parts", **options)
    assert of_table.book.rules == of_file.book.rules and of_table.metrics.equals(of_file.metrics)
    assert set(Path().rglob("*")) == before


def test_where_applies_to_a_hold_out_and_rejects_that_are_tables(table):
    train, test = table[:400], table[400:]
    result = rulekit.build(train, test=test, declined=test, where="age > 40", **SMALL)
    n_kept = (test["age"] > 40).sum()
    assert result.metrics["rows"]["test"] == n_kept == result.rejects["rejects"].sum()


@pytest.mark.slow
def test_settings_are_saved_only_if_they_repeat_the_build(table):
    rulekit.build(table, out="a", **SMALL)
    again = rulekit.build(table, config="a/settings.toml")
    assert to_json(again.book) == Path("a/book.json").read_text("utf-8")
    with pytest.warns(RulekitWarning, match="settings.toml was not written"):
        rulekit.build(table[:400], test=table[400:], out="a", **SMALL)
    assert set(files_in("a")) == {"book.json", "report.html", "rulebook.xlsx", "tree.svg"}


@pytest.mark.parametrize(
    ("job", "options", "message"),
    [
        ("build", {"max_rule": 3}, 'Did you mean "max_rules"'),
        ("build", {"folds": 3}, "`folds=` has no effect without `tune=True`"),
        ("rank", {"max_rules": 3}, "`max_rules=` has no effect on rank"),
        ("build", {"in_engine": True}, "must be paths"),
    ],
)
def test_a_wrong_keyword_is_named(table, job, options, message):
    with pytest.raises(RulekitError, match=message):
        getattr(workflow, job)(table, **OUTCOME, **options)


@pytest.mark.parametrize("command", ["rank", "backtest", "mine"])
@pytest.mark.slow
def test_a_command_takes_what_it_can_use_of_a_builds_settings(table, run, command):
    flags = "loans.csv --target y --bad bad "
    flags += {
        "rank": "--exclude ratio --policy policy.txt",
        "backtest": "",
        "mine": "--exclude ratio --policy policy.txt --max-rules 4 --holdout 0.25",
    }[command]
    typed = run(command, *(["policy.txt"] if command == "backtest" else []), *flags.split())
    assert typed.status == 0 and run(command, "--config", "mine.toml") == typed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("job", "arguments", "options", "result"),
    [
        ("backtest", ["policy.txt", "loans.csv"], {**OUTCOME, "where": "age > 19"}, "Backtest"),
        ("mine", ["loans.csv"], OUTCOME, "DataFrame"),
        ("rank", ["loans.csv"], OUTCOME, "Ranking"),
        ("tune", ["loans.csv"], {**OUTCOME, "max_rules": 2, "max_depth": 1, "folds": 2}, "Tuning"),
        ("monitor", ["book.json", "loans.csv"], {"by": "opened"}, "Monitoring"),
        ("compare", ["book.json", "book.json"], {"data": "loans.csv"}, "Comparison"),
        ("explain", ["book.json", "loans.csv"], {"row": 3}, "Explanation"),
        ("cutoffs", ["book.json"], {"approval_rate": 0.5}, "Evaluation"),
        ("check", ["book.json"], {"data": "loans.csv"}, "Checked"),
    ],
)
def test_each_job_writes_the_files_of_its_command(
    table, run, capsys, job, arguments, options, result
):
    rulekit.save(rulekit.learn(table, **SMALL), "book.json")
    flags = [each for name in options for each in (f"--{name.replace('_', '-')}", options[name])]
    assert run(job, *arguments, *flags, "--out", "typed").status in (0, 1)
    returned = getattr(workflow, job)(*arguments, out="called", **options)
    assert type(returned).__name__ == result
    rulekit.export.to_html(returned, "page.html")
    assert "<h1" in Path("page.html").read_text("utf-8")
    assert capsys.readouterr().out == ""
    assert files_in("typed").keys() == files_in("called").keys() and len(files_in("typed")) >= 2
    if job != "tune":  # whose page has timings
        assert files_in("called") == files_in("typed")


def test_score_and_export_write_the_files_of_their_commands(table, run):
    rulekit.save(rulekit.learn(table, **SMALL), "book.json")
    run("score", "book.json", "loans.csv", "--reasons", "--out", "typed/s.csv")
    run("export", "book.json", "--out", "typed/b.sql", "--column", "age=years")
    assert workflow.score("book.json", "loans.csv", reasons=True, out="called/s.csv").total() == 600
    workflow.export("book.json", out="called/b.sql", columns={"age": "years"})
    assert len(files_in("typed")) == 2 and files_in("called") == files_in("typed")


def test_a_misspelt_keyword_is_refused_though_no_file_is_read(table):
    rulekit.save(rulekit.learn(table, **SMALL), "book.json")
    with pytest.raises(TypeError, match="dta"):
        workflow.check("book.json", dta="loans.csv")
    with pytest.raises(TypeError, match="dta"):
        workflow.compare("book.json", "book.json", dta="loans.csv")


def test_the_settings_of_a_file_in_the_home_folder_lead_to_it(table, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    job = Job.of("build", {"data": "~/loans.csv", **OUTCOME})
    assert b'data = "../loans.csv"' in job.settings_file(Path("out"))
    assert job.inputs == (tmp_path / "loans.csv",)


def test_help_shows_the_settings_of_build():
    parameters = inspect.signature(rulekit.build).parameters
    assert (parameters["holdout"].default, parameters["max_rules"].default) == (0.3, 20)
    assert "\nsplit_by\n    Keep back the latest" in rulekit.build.__doc__


@pytest.mark.slow
def test_a_build_that_cannot_save_its_settings_keeps_those_that_it_was_given(loans, tmp_path):
    config = tmp_path / "settings.toml"
    rulekit.build(loans[:900], target="Status", bad="bad", max_rules=2, out=tmp_path)
    written = config.read_bytes()
    rulekit.build(loans[:1200], config=config, test=loans[3000:], out=tmp_path)
    assert config.read_bytes() == written


def test_where_says_how_many_rows_it_left_out_for_a_blank(loans):
    options = {"target": "Status", "bad": "bad", "max_rules": 2, "exclude": "Marital"}
    n_blank = loans["Income"].isna().sum()
    with pytest.warns(RulekitWarning, match=f"also left out {n_blank} rows"):
        rulekit.build(loans, where="Income < 500", **options)
    with warnings.catch_warnings(record=True, action="always") as caught:
        rulekit.build(loans, where="Income < 500 AND Income IS NOT NULL", **options)
    assert not any("also left out" in str(each.message) for each in caught)


def test_a_build_without_a_bad_label_says_that_it_makes_no_decisions(loans):
    with pytest.warns(RulekitWarning, match="For decisions, name the bad label"):
        rulekit.build(loans[:300], target="Status", max_rules=2)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda result, loans: workflow.monitor("book.json", loans), "takes paths"),
        (lambda result, loans: workflow.score(result.book, "a.csv", out="b.csv"), "takes paths"),
        (lambda result, loans: workflow.compare("a.json", "b.json", data=loans), "takes paths"),
        (lambda result, loans: rulekit.build(loans, config={"seed": 1}), "path of a TOML file"),
        (lambda result, loans: rulekit.monitor(result, loans), "a result's `.book`"),
        (lambda result, loans: rulekit.evaluate("book.json", test=loans), "rulekit.load"),
        (lambda result, loans: rulekit.set_cutoffs(result, approval_rate=0.5), "`.book`"),
        (lambda result, loans: rulekit.learn(loans, target="Status", holdout=0.3), "rulekit.build"),
    ],
)
def test_a_newcomers_slip_gets_its_remedy(result, loans, call, words):
    with pytest.raises(rulekit.RulekitError, match=words):
        call(result, loans)
