import subprocess
import sys

import pytest
from tables import CASES, EXAMPLE, ROOT, random_loans

import rulekit

OUTCOME = ["--target", "y", "--bad", "bad"]


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random_loans(0).assign(day=[f"2025-{1 + row // 60:02}-15" for row in range(600)]).to_csv(
        "loans.csv", index=False
    )
    return "loans.csv"


@pytest.mark.full_batch
@pytest.mark.slow
def test_the_main_job(run, tmp_path):
    done = run(
        "build",
        EXAMPLE,
        "--target",
        "Status",
        "--bad",
        "bad",
        "--exclude",
        "Marital",
        "--out",
        tmp_path,
    )
    assert done.status == 0
    assert {"book.json", "report.html", "rulebook.xlsx", "tree.svg"} < {
        p.name for p in tmp_path.iterdir()
    }
    book = rulekit.load(tmp_path / "book.json")
    assert [each.total.n_rows for each in book.samples.values()] == [3118, 1336]
    assert done.out.count("hold-out") >= 20 and "Marital" not in done.out


@pytest.mark.slow
def test_the_settings_file_repeats_the_run(run, data, tmp_path):
    flags = [
        "--exclude",
        "TOWN,phone",
        "--monotone",
        "income=down",
        "--special",
        "*=-7,-9",
        "--max-rules",
        "none",
    ]
    flags += [
        "--ordered",
        "grade=A,B,C,D,E",
        "--label",
        "age=Age",
        "--unit",
        "age=years",
        "--class-weight",
        "bad=2",
    ]
    assert (
        run(
            "build", data, *OUTCOME, *flags, "--split-by", "day", "--top", "90%", "--seed", 4
        ).status
        == 0
    )
    assert run("build", "--config", "out/settings.toml", "--out", "again").status == 0
    assert (tmp_path / "out/book.json").read_bytes() == (tmp_path / "again/book.json").read_bytes()
    book = rulekit.load("out/book.json")
    assert (
        book.schema["income"].monotone == "down" and book.provenance.left_out["town"] == "excluded"
    )
    assert book.provenance.holdout.since == "2025-08-15"


@pytest.mark.slow
def test_tuning_and_top_never_see_the_holdout(run, data, tmp_path):
    flags = [
        *OUTCOME,
        "--split-by",
        "day",
        "--top",
        4,
        "--tune",
        "--folds",
        2,
        "--grid",
        "max_rules=3,8",
    ]
    table = rulekit.read_table(data)
    table.loc[420:, "y"] = ["bad" if each else "good" for each in table.loc[420:, "phone"]]
    table.to_csv("changed.csv", index=False)
    assert (
        run("build", data, *flags).status
        == run("build", "changed.csv", *flags, "--out", "b").status
        == 0
    )
    first, second = rulekit.load("out/book.json"), rulekit.load("b/book.json")
    assert (first.rules, first.provenance) == (second.rules, second.provenance)
    assert first.samples["test"] != second.samples["test"]
    assert "Algorithms side by side" in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.slow
def test_a_separate_test_file(run, data):
    random_loans(1, 250).to_csv("later.csv", index=False, sep=";", decimal=",")
    assert run("build", data, *OUTCOME, "--test", "later.csv").status == 0
    assert [each.total.n_rows for each in rulekit.load("out/book.json").samples.values()] == [
        600,
        250,
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["empty.csv", *OUTCOME], "empty.csv"),
        (["absent.csv", *OUTCOME], "absent.csv"),
        (["loans.csv", "--target", "incme"], 'Did you mean "income"'),
        (["loans.csv", "--target", "y", "--bad", "awful"], 'labels are "bad", "good"'),
        (["loans.csv"], "--target"),
        (["loans.csv", *OUTCOME, "--out", "loans.csv/out"], "cannot write"),
        (["loans.csv", *OUTCOME, "--test", "loans.csv", "--split-by", "day"], "give one"),
        (["loans.csv", *OUTCOME, "--test", "loans.csv"], "so it is no hold-out"),
        (["loans.csv", *OUTCOME, "--holdout", "30"], "holdout"),
        (["loans.csv", *OUTCOME, "--monotone", "income"], "NAME=VALUE"),
        (["loans.csv", *OUTCOME, "--template", "nowhere"], "no such folder"),
        (["loans.csv", "--config", "typo.toml"], 'Did you mean "max_rules"'),
        ([CASES / "typo_in_number.csv", "--target", "status"], "12O0.50"),
    ],
)
@pytest.mark.slow
def test_bad_input_gets_one_message_and_earlier_outputs_survive(
    run, data, tmp_path, arguments, message
):
    (tmp_path / "empty.csv").touch()
    (tmp_path / "typo.toml").write_text('target = "y"\nmax_rulez = 3')
    (tmp_path / "out").mkdir()
    (tmp_path / "out/book.json").write_text("earlier")
    done = run("build", *arguments, "--force")
    assert (done.status, done.out, done.err.count("Error:")) == (2, "", 1)
    assert message in done.err
    assert [(p.name, p.read_text()) for p in (tmp_path / "out").iterdir()] == [
        ("book.json", "earlier")
    ]


@pytest.mark.slow
def test_one_unwritable_output_leaves_the_others(run, data, tmp_path):
    (tmp_path / "out/tree.svg").mkdir(parents=True)
    assert run("build", data, *OUTCOME).status == 2
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["tree.svg"]


@pytest.mark.slow
def test_rank_tune_and_splits(run, data, tmp_path):
    ranked = run("rank", data, *OUTCOME, "--bins", "income", "--out", "study")
    assert "Gain ratio" in ranked.out and "WoE" in ranked.out
    tuned = run("tune", data, *OUTCOME, "--folds", 2, "--max-rules", 3, "--out", "study")
    assert "simplest setting" in tuned.out and "Trying settings" in tuned.err
    assert len(list((tmp_path / "study").glob("[!.]*"))) == 4
    run("build", data, *OUTCOME)
    assert "Won: the best ratio" in run("splits", "out/book.json", "--node", 0).out
    assert run("splits", "out/book.json", "--node", 999).status == 2


def test_help_loads_no_heavy_library():
    heavy = {"pandas", "numpy", "sklearn", "pydantic"}
    code = f"import sys, rulekit.cli; print({heavy} & set(sys.modules))"
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).strip()
        == "set()"
    )
