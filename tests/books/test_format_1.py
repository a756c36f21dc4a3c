"""Files that a release saved. They are never written again: every later version must open them."""

import json

import openpyxl
import pandas as pd
import pytest
from answers import assert_agrees
from tables import ROOT

import rulekit
from rulekit.storage import to_json

FIXTURES = ROOT / "tests" / "books" / "format_1"
NAMES = ("tree", "list", "points", "chinese")


def holds(now, then):
    """A later format may add fields, but may lose none."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], then[key]) for key in then)
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("suffix", ["json", "xlsx"])
@pytest.mark.parametrize("name", NAMES)
def test_it_opens_whole_and_decides_as_it_did(name, suffix):
    book = rulekit.load(FIXTURES / f"{name}.{suffix}")
    saved = json.loads((FIXTURES / f"{name}.json").read_text("utf-8"))
    assert saved.pop("format_version") == 1
    assert holds(json.loads(to_json(book)), saved)
    cases = pd.read_csv(FIXTURES / f"{name}_cases.csv")
    answers = cases.filter(like="expected_").rename(columns=lambda n: n.removeprefix("expected_"))
    assert_agrees(book, cases, answers)


def test_an_edit_made_in_it_is_read(tmp_path):
    workbook = openpyxl.load_workbook(FIXTURES / "list.xlsx")
    next(c for row in workbook["Edit"].rows for c in row if c.value == 21).value = 23
    workbook.save(tmp_path / "edited.xlsx")
    assert rulekit.load(tmp_path / "edited.xlsx").overrides[0].conditions[0].high == 23
