"""Signed books that release 5b79c23 wrote from made-up loans, with the answers that it gave.

They have a column of percentages, a rule on sex, and cases far outside training's range.
"""

import json

import pytest
from answers import assert_agrees, holds, with_policy_risks
from released import cases_and_answers, opened, saved_book
from tables import ROOT

import rulekit
from rulekit import export
from rulekit.io.book_json import to_json

FIXTURES = ROOT / "tests" / "releases" / "5b79c23"
KINDS = ("tree", "points")


def assert_is_as_released(book, kind):
    assert book.signoff["approved_by"] == "Credit committee" and not book.signoff_lapsed
    cases, answers = cases_and_answers(FIXTURES / kind)
    assert_agrees(book, cases, with_policy_risks(book, answers))


@pytest.mark.parametrize("name", ["book.json", "rulebook.xlsx", "book.pickle.gz"])
@pytest.mark.parametrize("kind", KINDS)
def test_it_opens_whole_and_signed_and_decides_as_it_did(kind, name):
    book = opened(FIXTURES / kind / name)
    assert holds(json.loads(to_json(book)), saved_book(FIXTURES / kind, 2))
    assert_is_as_released(book, kind)


@pytest.mark.parametrize("name", ["book.json", "rulebook.xlsx"])
@pytest.mark.parametrize("kind", KINDS)
def test_it_is_the_same_when_saved_again(kind, name, tmp_path):
    write = rulekit.save if name == "book.json" else export.to_excel
    write(opened(FIXTURES / kind / "book.json"), tmp_path / name)
    assert_is_as_released(opened(tmp_path / name), kind)


@pytest.mark.parametrize("kind", KINDS)
def test_check_finds_its_hold_out_again_and_keeps_the_sign_off(kind, run, tmp_path):
    path = FIXTURES / kind / "book.json"
    assert run("check", path, "--data", FIXTURES / "loans.csv", "--out", tmp_path).status == 0
    checked = opened(tmp_path / "book.json")
    assert checked.samples["test"].by_rule == opened(path).samples["test"].by_rule
    assert_is_as_released(checked, kind)


def test_its_settings_are_followed_whole(run, tmp_path):
    settings = FIXTURES / "tree" / "settings.toml"
    assert run("build", "--config", settings, "--keep", "sex", "--out", tmp_path).status == 0
    now, then = opened(tmp_path / "book.json"), opened(FIXTURES / "tree" / "book.json")
    assert holds(dict(now.provenance.settings), dict(then.provenance.settings))
    assert now.provenance.fingerprint == then.provenance.fingerprint
    assert (now.overrides, now.reason_codes) == (then.overrides, then.reason_codes)
    assert "sex" in now.tested_columns
