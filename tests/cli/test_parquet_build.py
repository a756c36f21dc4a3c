"""`build` on Parquet that stays on disk."""

import shutil

import pandas as pd
import pytest

import rulekit
from rulekit.workflow import parquet_build

pytestmark = pytest.mark.slow

OUTCOME = ("--target", "status", "--bad", "bad", "--max-rules", "6")


@pytest.fixture
def dated(loans):
    return loans.assign(opened=pd.Timestamp("2024-01-01") + pd.to_timedelta(loans.index // 45, "D"))


def test_a_folder_gives_the_rules_of_one_file_in_memory(run, dated, tmp_path):
    folder = tmp_path / "loans [2024]"
    dated.to_parquet(folder, partition_cols=["Records"])
    dated.head().to_parquet(folder / "_unfinished.parquet")
    dated.to_parquet(tmp_path / "loans.parquet")
    books = []
    for data, flags in ((folder, ["--in-engine"]), (tmp_path / "loans.parquet", [])):
        out = tmp_path / f"from {data.name}"
        result = run("build", data, *OUTCOME, *flags, "--split-by", "opened", "--out", out)
        assert result.status == 0
        books.append(rulekit.load(out / "book.json"))
    on_disk, in_memory = books
    assert on_disk.rules == in_memory.rules
    assert on_disk.samples == in_memory.samples
    assert on_disk.provenance.holdout == in_memory.provenance.holdout


@pytest.mark.parametrize("partitions", [None, ["Records"]])
def test_large_data_stays_on_disk_and_its_settings_repeat_it(
    run, loans, tmp_path, monkeypatch, partitions
):
    monkeypatch.setattr(parquet_build, "_MOST_CELLS_IN_MEMORY", 1000)
    loans.to_parquet(tmp_path / "loans.parquet", partition_cols=partitions)
    first = run("build", tmp_path / "loans.parquet", *OUTCOME, "--out", tmp_path / "first")
    assert "DuckDB" in first.err
    samples = rulekit.load(tmp_path / "first" / "book.json").samples
    n_train, n_test = (samples[name].total.n_rows for name in ("train", "test"))
    assert n_train + n_test == len(loans) and n_test / len(loans) == pytest.approx(0.3, abs=0.02)
    run("build", "--config", tmp_path / "first" / "settings.toml", "--out", tmp_path / "second")
    saved = [(tmp_path / name / "book.json").read_bytes() for name in ("first", "second")]
    assert saved[0] == saved[1]


def test_tiny_files_give_the_asked_hold_out_wherever_their_folder_is(run, loans, tmp_path):
    first, second = tmp_path / "loans", tmp_path / "a copy"
    loans[:900].assign(part=loans.index[:900] // 3).to_parquet(first, partition_cols=["part"])
    shutil.copytree(first, second)
    samples = []
    for folder in (first, second):
        out = tmp_path / f"from {folder.name}"
        run(
            "build",
            folder,
            *OUTCOME,
            "--exclude",
            "part",
            "--in-engine",
            "--holdout",
            0.5,
            "--out",
            out,
        )
        samples.append(rulekit.load(out / "book.json").samples)
    assert samples[0]["test"].total.n_rows == pytest.approx(450, abs=50)
    assert samples[0] == samples[1]


def test_a_test_file_of_training_rows_is_refused_as_it_is_in_memory(run, loans, tmp_path):
    loans[:3000].to_parquet(tmp_path / "train.parquet")
    loans[3000:].to_parquet(tmp_path / "new.parquet")
    # Another program has stored these numbers in another type.
    loans[:1000].astype({"Seniority": float}).to_parquet(tmp_path / "old.parquet")
    build = ("build", tmp_path / "train.parquet", *OUTCOME[:4], "--out", tmp_path / "out")
    for flags in ([], ["--in-engine"]):
        result = run(*build, *flags, "--test", tmp_path / "old.parquet")
        assert result.status == 2 and "100% of its rows are also in the training" in result.err
    assert run(*build, "--in-engine", "--test", tmp_path / "new.parquet").status == 0


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("loans.parquet", ["--tune"], "tune needs a table in memory"),
        ("loans.parquet", ["--split-by", "Age"], "stored as a date"),
        ("loans.csv", [], "only Parquet"),
        ("broken.parquet", [], "DuckDB could not read"),
    ],
)
def test_refusals(run, loans, tmp_path, name, flags, message):
    loans.to_parquet(tmp_path / "loans.parquet")
    loans.to_csv(tmp_path / "loans.csv")
    (tmp_path / "broken.parquet").write_text("no table")
    result = run(
        "build", tmp_path / name, *OUTCOME, "--in-engine", *flags, "--out", tmp_path / "out"
    )
    assert result.status == 2 and message in result.err


@pytest.mark.parametrize("name", ["absent", "absent.parquet"])
def test_a_path_that_does_not_exist_is_named_as_such(run, tmp_path, name):
    result = run("build", tmp_path / name, *OUTCOME, "--in-engine", "--out", tmp_path / "out")
    assert result.status == 2 and "no such file or folder" in result.err
