"""Signed files of format 3, with limits, ranges, referred blanks, a matrix and a brief."""

import json

import pytest
from answers import assert_agrees, holds
from released import cases_and_answers, opened, saved_book
from tables import ROOT

from rulekit.io.book_json import to_json
from rulekit.workflow.job import Job

FIXTURES = ROOT / "tests" / "releases" / "format_3"
BUILT = ("tree", "matrix", "points")


@pytest.mark.parametrize("name", ["book.json", "rulebook.xlsx", "book.pickle.gz"])
@pytest.mark.parametrize("kind", [*BUILT, "brief"])
def test_it_opens_whole_and_signed_and_decides_as_it_did(kind, name):
    book = opened(FIXTURES / kind / name)
    assert holds(json.loads(to_json(book)), saved_book(FIXTURES / kind, 3))
    assert book.signoff["approved_by"] == "Credit committee" and not book.signoff_lapsed
    cases, answers = cases_and_answers(FIXTURES / kind)
    assert_agrees(book, cases, answers)


@pytest.mark.parametrize("kind", BUILT)
def test_its_settings_file_gives_the_settings_that_it_did(kind):
    settings = Job.of("build", {}, FIXTURES / kind / "settings.toml").settings
    then = saved_book(FIXTURES / kind, 3)["provenance"]["settings"]
    del then["min_samples_leaf"]  # which the preset worked out from the rows
    assert holds(settings.as_record(), then)
