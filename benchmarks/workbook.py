"""The example's workbook in LibreOffice, beside the one that a release writes.

python benchmarks/workbook.py RELEASED_RULEKIT [ROUNDS]

RELEASED_RULEKIT is the `rulekit` program of an environment in which the release is installed.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import openpyxl
import pandas as pd
from timing import report, seconds

EXAMPLE = Path(__file__).parents[1] / "examples" / "credit_data.csv"
# Basic's ticks are milliseconds. The files store no results, so opening one calculates it too.
MACRO = """<?xml version="1.0" encoding="UTF-8"?>
<script:module xmlns:script="http://openoffice.org/2000/script" script:name="Module1"
 script:language="StarBasic">
Sub Measure(path, result)
    Dim options(0) As New com.sun.star.beans.PropertyValue
    options(0).Name = "Hidden"
    options(0).Value = True
    started = GetSystemTicks()
    book = StarDesktop.loadComponentFromURL(ConvertToURL(path), "_blank", 0, options())
    opened = GetSystemTicks()
    book.calculateAll()
    calculated = GetSystemTicks()
    Open result For Output As #1
    Print #1, opened - started, calculated - opened
    Close #1
    book.close(True)
    StarDesktop.terminate()
End Sub
</script:module>"""


class LibreOffice:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._run("--terminate_after_init")  # This makes the profile.
        (folder / "profile/user/basic/Standard/Module1.xba").write_text(MACRO)

    def _run(self, *arguments: object) -> None:
        profile = f"-env:UserInstallation={(self._folder / 'profile').as_uri()}"
        command = ["soffice", profile, "--headless", *map(str, arguments)]
        subprocess.run(command, check=True, capture_output=True, timeout=900)

    def measure(self, path: Path) -> dict[str, float]:
        result = self._folder / "ticks.txt"
        result.unlink(missing_ok=True)
        self._run(f'macro:///Standard.Module1.Measure("{path}","{result}")')
        opening, calculating = (int(ticks) / 1000 for ticks in result.read_text().split())
        converting = seconds(
            lambda: self._run("--convert-to", "xlsx", "--outdir", self._folder / "saved", path)
        )
        return {
            "a full recalculation": calculating,
            "opening": opening,
            "starting LibreOffice, opening and saving": converting,
        }


def build(rulekit: list[str], folder: Path) -> Path:
    command = [*rulekit, "build", EXAMPLE, "--target=Status", "--bad=bad", "--out", folder]
    # The release must run its own code, wherever PYTHONPATH points.
    environment = os.environ | {"PYTHONPATH": ""} if len(rulekit) == 1 else None
    subprocess.run(command, check=True, capture_output=True, env=environment)
    return folder / "rulebook.xlsx"


def with_full_batch(path: Path) -> Path:
    loans = pd.read_csv(EXAMPLE)[:1000]
    workbook = openpyxl.load_workbook(path)
    sheet = workbook["Batch"]
    header = next(row for row in sheet.rows if row[0].value == "Rule")
    for title in header:
        if title.value in loans:
            for row, value in loans[title.value].dropna().items():
                sheet.cell(title.row + 1 + row, title.column, value)
    workbook.save(filled := path.with_name("filled.xlsx"))
    return filled


def main(released: str, rounds: str = "3") -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        office = LibreOffice(folder)
        empty = {
            "rulekit": build([sys.executable, "-m", "rulekit"], folder / "ours"),
            "the release": build([released], folder / "released"),
        }
        full = {writer: with_full_batch(path) for writer, path in empty.items()}
        for title, paths in {"As written": empty, "With 1,000 applicants": full}.items():
            laps = [
                {writer: office.measure(path) for writer, path in paths.items()}
                for _round in range(int(rounds))
            ]
            for job in laps[0]["rulekit"]:
                times = {who: statistics.median(lap[who][job] for lap in laps) for who in paths}
                report(f"{title}: {job}", times)


if __name__ == "__main__":
    main(*sys.argv[1:])
