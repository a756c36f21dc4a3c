"""Files of format 2: each kind of book, with a policy, a formula, terms and reason codes."""

import json

import pytest
from answers import assert_agrees, holds, with_policy_risks
from released import cases_and_answers, opened, saved_book
from tables import ROOT

from rulekit.io.book_json import to_json
from rulekit.workflow.job import Job

FIXTURES = ROOT / "tests" / "releases" / "format_2"
KINDS = ("tree", "list", "points", "scorecard")


@pytest.mark.parametrize("name", ["book.json", "rulebook.xlsx", "book.pickle.gz"])
@pytest.mark.parametrize("kind", KINDS)
def test_it_opens_whole_and_decides_as_it_did(kind, name):
    book = opened(FIXTURES / kind / name)
    assert book.kind == kind and book.term_types and book.reason_codes and book.overrides
    assert holds(json.loads(to_json(book)), saved_book(FIXTURES / kind, 2))
    cases, answers = cases_and_answers(FIXTURES / kind)
    assert_agrees(book, cases, with_policy_risks(book, answers))


@pytest.mark.parametrize("kind", KINDS)
def test_its_settings_file_gives_the_settings_that_it_did(kind):
    settings = Job.of("build", {}, FIXTURES / kind / "settings.toml").settings
    then = saved_book(FIXTURES / kind, 2)["provenance"]["settings"]
    del then["min_samples_leaf"]  # which the preset worked out from the rows
    assert holds(settings.as_record(), then)
