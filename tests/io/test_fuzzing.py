"""A damaged file gives a clear error, or a book that works. Set RULEKIT_FUZZ for more rounds."""

import contextlib
import copy
import datetime
import json
import os
import random

import openpyxl
import pytest
from tables import ROOT

import rulekit
from rulekit import RulekitError, export
from rulekit.analysis.verification.edge_cases import edge_applicants
from rulekit.io.book_json import from_json, to_json

KINDS = ("tree", "list", "points")
FIXTURES = ROOT / "tests" / "releases" / "format_1"
ROUNDS = int(os.environ.get("RULEKIT_FUZZ", "1"))
ODD_JSON = (
    *(None, True, False, 0, -1, 1, 2, 0.5, 10**30, 10**400, 1e308, -1e308, 5e-324),
    *("", " ", "x", "DEFAULT", "R01", "Income", "Home", "approve", "{x}", "\0", "points", "zh"),
    *([], {}, [[]], [None], [0], [0, 0], [1, 2, 3], ["a"], {"a": 1}, [{}]),
)
ODD_CELLS = (
    *(None, True, 0, -1, 0.5, 1e308, 10**15, datetime.datetime(2025, 1, 2), datetime.time(3)),
    *(" ", "x", "=1/0", "#N/A", "nan", "inf", "1e999", "1,5", "²", "-", "a;;b", "{", "{x}", "５"),
    *(
        "DEFAULT",
        "R01",
        "band",
        "override",
        "rule",
        "Income",
        "Home",
        "one of",
        "over",
        "9" * 5000,
    ),
)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def damaged(document, chance):
    document = copy.deepcopy(document)
    # By section first, so that the long ones do not take all of the damage.
    section = chance.choice(list(document))
    inside = list(places(document[section])) if isinstance(document[section], dict | list) else []
    node, key = chance.choice([*inside, (document, section)])
    move = chance.random()
    if move < 0.2:
        del node[key]
    elif move < 0.35 and inside:
        other, other_key = chance.choice(inside)
        node[key] = copy.deepcopy(other[other_key])
    else:
        node[key] = chance.choice(ODD_JSON)
    return json.dumps(document)


def put_to_work(book, applicants, report):
    assert from_json(to_json(book)) == book
    jobs = [
        lambda: str(book),
        book.to_frame,
        lambda: book.apply(applicants, reasons=True),
        lambda: rulekit.monitor(book, applicants),
        lambda: export.to_sql(book),
    ]
    if report:
        jobs += [lambda: rulekit.check(book), lambda: export.to_html(book, report)]
    for job in jobs:
        with contextlib.suppress(RulekitError):
            job()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.slow
def test_a_damaged_json(kind, seed, tmp_path):
    text, chance = (FIXTURES / f"{kind}.json").read_text("utf-8"), random.Random(seed)
    document, applicants, opened = json.loads(text), edge_applicants(from_json(text)), 0
    for _ in range(250):
        at = chance.randrange(len(text))
        cut = text[:at] + chance.choice('"{}[],:0-e\\') + text[at + chance.randrange(3) :]
        try:
            book = from_json(damaged(document, chance) if chance.random() < 0.9 else cut)
        except RulekitError:
            continue
        opened += 1
        put_to_work(book, applicants, (ROUNDS > 1 or opened < 4) and tmp_path / "report.html")
    assert 10 < opened < 200


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.slow
def test_damaged_cells(kind, seed, tmp_path):
    path, chance = FIXTURES / f"{kind}.xlsx", random.Random(seed)
    applicants, refused = edge_applicants(rulekit.load(path)), 0
    workbook = openpyxl.load_workbook(path, data_only=True)
    for sheet in workbook.worksheets:
        sheet._images.clear()  # openpyxl cannot save a picture twice
        if sheet.title not in ("Edit", "Fields", "Sign-off", "Rules", "rulekit"):
            workbook.remove(sheet)
    cells = [
        cell
        for sheet in workbook
        for row in sheet.iter_rows(max_col=12)
        if any(cell.value for cell in row)
        for cell in row
        if isinstance(cell, openpyxl.cell.Cell) and (cell.value or sheet.title == "Edit")
    ]
    for _ in range(40):
        before = {cell: cell.value for cell in chance.sample(cells, chance.choice((1, 1, 3)))}
        for cell in before:
            cell.value = chance.choice([*ODD_CELLS, *(e.value for e in chance.sample(cells, 10))])
        workbook.save(tmp_path / "book.xlsx")
        try:
            book = rulekit.load(tmp_path / "book.xlsx")
        except RulekitError:
            refused += 1
        else:
            put_to_work(book, applicants, ROUNDS > 1 and tmp_path / "report.html")
        for cell, value in before.items():
            cell.value = value
    assert 0 < refused < 40
