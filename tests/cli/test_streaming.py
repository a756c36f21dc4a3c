"""A file read in many parts gives what it gives in one."""

import gzip
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from tables import learn, random_loans, two_groups

import rulekit
from rulekit._utils import progress
from rulekit.io.tables import limits

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def books():
    return {
        "book.json": learn(random_loans(0), kind="points"),
        "x.json": learn(two_groups(1, 2000)),
    }


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, books):
    monkeypatch.chdir(tmp_path)
    for name, book in books.items():
        rulekit.save(book, name)


@pytest.fixture
def in_parts(run, monkeypatch):
    def call(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(limits, "PART_BYTES", 8000)
            patch.setattr(limits, "PART_CELLS", 2000)
            return run(*arguments)

    return call


def lines(done):
    return [done.status, *done.err.splitlines(), *done.out.splitlines()]


def applicants():
    table = random_loans(1, 3000)
    memo = np.where(table.index % 7 == 0, 'two\nlines, "quoted"', "")
    days = pd.date_range("2025-01-01", periods=3000, freq="h").strftime("%d/%m/%Y")
    table = table.assign(memo=memo, opened=days[::-1])
    table.loc[2900, "memo"] = "Müller, Größe, Straße, für, schön"
    return table


SPELLINGS = {
    "plain": lambda table: table.to_csv(index=False).encode(),
    "gzip": lambda table: gzip.compress(table.to_csv(index=False).encode()),
    "utf-16": lambda table: table.to_csv(index=False, sep="\t").encode("utf-16"),
    "german": lambda table: table.to_csv(
        index=False, sep=";", decimal=",", lineterminator="\r\n"
    ).encode("cp1252"),
    "old mac": lambda table: (
        table.assign(memo="").to_csv(index=False, lineterminator="\r").encode()
    ),
    "inches": lambda table: (
        table.assign(memo="5in").to_csv(index=False).replace("5in", '5"').encode()
    ),
    "framed": lambda table: (
        f"Applications\n\n{table[:1500].to_csv(index=False)}\n{table[1500:].to_csv(index=False)}"
        "\nSource: the loan system\n\n"
    ).encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_parts_of_a_text_file(run, in_parts, tmp_path, spelling):
    (tmp_path / "new.csv").write_bytes(SPELLINGS[spelling](applicants()))
    whole, parts = (each("score", "book.json", "new.csv", "--reasons") for each in (run, in_parts))
    n_rows = 3001 if spelling == "framed" else 3000  # the footnote is referred
    assert f"Scored {n_rows:,} rows" in whole.err
    assert lines(parts) == lines(whole)


def test_a_long_run_shows_its_progress(in_parts, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", -1)
    applicants().to_csv("new.csv", index=False)
    assert "Reading new.csv, in MB" in in_parts("score", "book.json", "new.csv").err


def test_parts_are_monitored_as_one(run, in_parts):
    applicants().to_csv("new.csv", index=False)
    whole, parts = (e("monitor", "book.json", "new.csv", "--by", "opened") for e in (run, in_parts))
    assert "2025-05" in whole.out and lines(parts) == lines(whole)


@pytest.mark.parametrize("source", ["new.csv", "new.parquet"])
@pytest.mark.parametrize("out", ["a.parquet", "a.csv.gz", "a.xlsx"])
def test_each_output_in_parts(run, in_parts, source, out):
    table = applicants()[:900].assign(late=pd.array([None] * 899 + [7], "Int32"))
    table.to_parquet("new.parquet"), table.to_csv("new.csv", index=False)
    run("score", "book.json", source, "--out", f"whole_{out}")
    assert in_parts("score", "book.json", source, "--out", out).status == 0
    pd.testing.assert_frame_equal(rulekit.read_table(out), rulekit.read_table(f"whole_{out}"))


def test_parquet_keeps_its_own_types(in_parts):
    own = pyarrow.table(
        {
            "x": pyarrow.array([1] * 600, pyarrow.int16()),
            "closed": pyarrow.array([None] * 599 + [20_000], pyarrow.date32()),
        }
    )
    pyarrow.parquet.write_table(own, "new.parquet")
    in_parts("score", "x.json", "new.parquet", "--out", "a.parquet")
    assert pyarrow.parquet.read_table("a.parquet").select(["x", "closed"]) == own


def test_every_part_is_read_alike(run, in_parts, tmp_path):
    rows = ["1"] * 300 + ["1,5"] * 9000 + ["1.5"] * 5000 + ["$2"] * 9000 + ["two"] * 5000
    (tmp_path / "new.csv").write_text("id;x\n" + "".join(f"a;{each}\n" for each in rows))
    whole, parts = (each("score", "x.json", "new.csv") for each in (run, in_parts))
    assert "approve 23,300, refer 5,000" in whole.err and lines(parts) == lines(whole)


@pytest.mark.parametrize(
    "early, late, words",
    [("1,5", "1,234", "--decimal"), ("$2", "€2", "another unit"), ("1", "1;7", "3 cells")],
)
def test_a_late_fault_is_an_error_and_leaves_nothing(in_parts, tmp_path, early, late, words):
    rows = [early] * 5000 + [late] * 15_000
    (tmp_path / "new.csv").write_text("id;x\n" + "".join(f"a;{each}\n" for each in rows))
    (tmp_path / "a.csv").write_text("yesterday's")
    before = sorted(tmp_path.iterdir())
    for out in (["--out", "a.csv", "--force"], []):
        done = in_parts("score", "x.json", "new.csv", *out)
        assert done.status == 2 and words in done.err and not done.out
    assert sorted(tmp_path.iterdir()) == before
    assert (tmp_path / "a.csv").read_text() == "yesterday's"


def test_an_error_names_the_row_in_the_file(in_parts, tmp_path):
    (tmp_path / "new.csv").write_text("id,x\n" + "a,1\n" * 9000 + "a,1,2\n" + "a,1\n" * 9000)
    assert "row 9002:" in in_parts("score", "x.json", "new.csv").err


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_an_interrupted_run_leaves_no_file(tmp_path, name):
    before, stop = sorted(tmp_path.iterdir()), getattr(signal, name)
    command = [sys.executable, "-m", "rulekit", "score", "x.json", "/dev/stdin", "--out", "a.csv"]
    restore = lambda: signal.signal(stop, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, stdin=subprocess.PIPE, preexec_fn=restore) as process:
        while sorted(tmp_path.iterdir()) == before and process.poll() is None:
            time.sleep(0.05)
        time.sleep(0.2)
        process.send_signal(stop)
        assert process.wait() == 130
    assert sorted(tmp_path.iterdir()) == before
