"""Signed files of format 3, with limits, ranges, referred blanks, a matrix and a brief."""

import gzip
import json
import pickle

import pandas as pd
import pytest
from answers import assert_agrees, holds
from tables import ROOT

import rulekit
from rulekit.io.book_json import to_json
from rulekit.workflow.job import Job

FIXTURES = ROOT / "tests" / "releases" / "format_3"
BUILT = ("tree", "matrix", "points")


def saved_book(kind):
    saved = json.loads((FIXTURES / kind / "book.json").read_text("utf-8"))
    assert saved.pop("format_version") == 3
    return saved


@pytest.mark.parametrize("name", ["book.json", "rulebook.xlsx", "book.pickle.gz"])
@pytest.mark.parametrize("kind", [*BUILT, "brief"])
def test_it_opens_whole_and_signed_and_decides_as_it_did(kind, name):
    path = FIXTURES / kind / name
    if path.suffix == ".gz":
        book = pickle.loads(gzip.decompress(path.read_bytes()))
    else:
        book = rulekit.load(path)
    assert holds(json.loads(to_json(book)), saved_book(kind))
    assert book.signoff["approved_by"] == "Credit committee" and not book.signoff_lapsed
    cases = pd.read_csv(FIXTURES / kind / "cases.csv")
    answers = cases.filter(like="expected_").rename(columns=lambda n: n.removeprefix("expected_"))
    assert_agrees(book, cases, answers)


@pytest.mark.parametrize("kind", BUILT)
def test_its_settings_file_gives_the_settings_that_it_did(kind):
    settings = Job.of("build", {}, FIXTURES / kind / "settings.toml").settings
    then = saved_book(kind)["provenance"]["settings"]
    del then["min_samples_leaf"]  # which the preset worked out from the rows
    assert holds(settings.as_record(), then)
