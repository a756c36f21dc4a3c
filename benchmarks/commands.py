"""Whole commands, each in a process of its own.

python benchmarks/commands.py [start] [monitor] [large] [score] [build] [FOLDER]
python benchmarks/commands.py example RELEASED_COMMAND
"""

import csv
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas
import pyarrow.csv
import pyarrow.parquet
from datasets import made_up_loans, with_text_columns
from timing import race, report

from rulekit import export, load

RULEKIT = [sys.executable, "-m", "rulekit"]
EXAMPLE = Path(__file__).parents[1] / "examples" / "credit_data.csv"
_SCORED_BY_DUCKDB = """import sys, duckdb
data, sql, out = sys.argv[1:]
duckdb.read_csv(data).create_view("applicants")
duckdb.sql(open(sql).read()).write_csv(out)"""
# A child's peak memory starts at its parent's, so a small process stands between.
_MEASURED = """import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss)"""


def run(*command: object) -> tuple[float, float]:
    """Seconds, and peak resident megabytes as Linux counts them."""
    start = time.perf_counter()
    measured = subprocess.check_output([sys.executable, "-c", _MEASURED, *map(str, command)])
    status, kilobytes = map(int, measured.split())
    assert status in (0, 1), command
    return time.perf_counter() - start, kilobytes / 1024


def start_up() -> None:
    contenders = {
        "rulekit": lambda: run(*RULEKIT, "--help"),
        "pandas": lambda: run(sys.executable, "-c", "import pandas"),
    }
    report("rulekit --help, beside importing pandas", race(contenders, 9))


def loans_with_book(folder: Path) -> pandas.DataFrame:
    """Make 1,000,000 x 21 loans, and build a book in `folder` on a tenth of them."""
    loans = with_text_columns(made_up_loans(1_000_000, 20).round(3))
    loans[:100_000].to_csv(folder / "past.csv", index=False)
    run(*RULEKIT, "build", folder / "past.csv", "--target=bad", "--bad=1", "--out", folder)
    return loans


def scoring(data_folder: str) -> None:
    """Beside DuckDB, which reads the same file, runs the exported SQL and writes the result."""
    lending_club = Path(data_folder, "lending_club_2018.csv.gz")
    tables = {
        EXAMPLE: ["--target=Status", "--bad=bad"],
        lending_club: ["--target=loan_status", "--bad=1", "--exclude=id,issue_d"],
    }
    for past, options in tables.items():
        with tempfile.TemporaryDirectory() as name:
            plain, quoted, book, sql, out = (
                Path(name, each) for each in ("a.csv", "b.csv", "book.json", "book.sql", "out.csv")
            )
            run(*RULEKIT, "build", past, *options, "--out", name)
            sql.write_text(export.to_sql(load(book), table="applicants", dialect="duckdb"))
            loans = pandas.read_csv(past, dtype=str, keep_default_na=False)
            loans = loans.sample(1_000_000, replace=True, random_state=0)
            loans.to_csv(plain, index=False)
            loans.to_csv(quoted, index=False, quoting=csv.QUOTE_ALL)
            commands = {
                "rulekit": [*RULEKIT, "score", book, plain, "--out", out],
                "DuckDB": [sys.executable, "-c", _SCORED_BY_DUCKDB, plain, sql, out],
                "all quoted": [*RULEKIT, "score", book, quoted, "--out", out],
            }
            contenders = {who: partial(run_afresh, each, out) for who, each in commands.items()}
            race(contenders, 1)  # compiles the modules
            report(f"Scoring a CSV of 1,000,000 rows of {past.name}", race(contenders, 3))


def run_afresh(command: list[object], out: Path) -> None:
    """Run with compiled modules, as an installed program has them, and remove what it wrote."""
    run("env", "-u", "PYTHONDONTWRITEBYTECODE", f"PYTHONPYCACHEPREFIX={out.parent}/pyc", *command)
    out.unlink()  # this also fails if the command wrote nothing


def monitoring() -> None:
    with tempfile.TemporaryDirectory() as name:
        data, book, out = (Path(name, each) for each in ("new.csv", "book.json", "out.csv"))
        loans = loans_with_book(Path(name))
        loans["booked"] = [f"2025-{1 + row % 12:02}-15" for row in range(len(loans))]
        loans.to_csv(data, index=False)
        ages = ["--booked-on=booked", "--as-of=2026-06-30", "--mature=12"]
        contenders = {
            "monitor": lambda: run(*RULEKIT, "monitor", book, data, *ages),
            "score": lambda: run(*RULEKIT, "score", book, data, "--out", out, "--force"),
        }
        report("Monitoring a CSV of 1,000,000 x 22, beside scoring it", race(contenders, 3))


def large_files() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = pyarrow.Table.from_pandas(loans_with_book(folder))
        whole = pyarrow.concat_tables([table] * 10)
        pyarrow.csv.write_csv(whole, folder / "new.csv")
        pyarrow.parquet.write_table(whole, folder / "new.parquet", row_group_size=len(whole))
        for form in ("csv", "parquet"):
            data, book, out = folder / f"new.{form}", folder / "book.json", folder / f"out.{form}"
            copy = f"import pandas; pandas.read_{form}({str(data)!r}).to_{form}({str(out)!r})"
            jobs = {
                "score": [*RULEKIT, "score", book, data, "--out", out],
                "monitor": [*RULEKIT, "monitor", book, data],
                "pandas, to read and write it": [sys.executable, "-c", copy],
            }
            print(f"10,000,000 x 21 as {form}, {data.stat().st_size / 1e6:,.0f} MB")
            for job, command in jobs.items():
                print("  {:<30}{:7.1f} s{:7,.0f} MB".format(job, *run(*command)), flush=True)


def building(folder: str) -> None:
    """With the evidence that needs an option, and without it."""
    data = Path(folder, "gmsc.csv.gz")
    with tempfile.TemporaryDirectory() as out:
        build = [*RULEKIT, "build", data, "--target=SeriousDlqin2yrs", "--bad=1", "--out", out]
        more = ["--protected=age", "--approval-rate=80%", "--resamples=20"]
        contenders = {"every section": lambda: run(*build, *more), "plain": lambda: run(*build)}
        report("Building on gmsc", race(contenders, 3))


def building_the_example(released: str) -> None:
    """Beside a released `rulekit` command, which has an environment of its own."""
    with tempfile.TemporaryDirectory() as folder:
        # Both keep their compiled modules, as an installed program does.
        env = ["env", "-u", "PYTHONDONTWRITEBYTECODE", f"PYTHONPYCACHEPREFIX={folder}/compiled"]

        def job(command: list[str], name: str, writes: bool) -> None:
            out = Path(tempfile.mkdtemp(dir=folder))
            run(*command, name, EXAMPLE, "--target=Status", "--bad=bad", *["--out", out] * writes)
            assert any(out.glob("*.html")) == writes, command

        commands = {
            "rulekit": [*env, *RULEKIT],
            "the release": ["env", "-u", "PYTHONPATH", *env, released],
        }
        for command in commands.values():
            job(command, "build", True)  # compiles the modules
        for name, writes, rounds in (("build", True, 7), ("tune", False, 3), ("tune", True, 1)):
            contenders = {who: partial(job, each, name, writes) for who, each in commands.items()}
            report(f"rulekit {name}{' --out' * writes} on the example", race(contenders, rounds))


if __name__ == "__main__":
    if "start" in sys.argv:
        start_up()
    if "score" in sys.argv:
        scoring(sys.argv[-1])
    if "monitor" in sys.argv:
        monitoring()
    if "large" in sys.argv:
        large_files()
    if "build" in sys.argv:
        building(sys.argv[-1])
    if "example" in sys.argv:
        building_the_example(sys.argv[-1])
