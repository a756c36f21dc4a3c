"""Files that a release saved. They are never written again: every later version must open them."""

import gzip
import json
import pickle

import numpy as np
import openpyxl
import pandas as pd
import pytest
from answers import assert_agrees, holds, with_policy_risks
from tables import ROOT

import rulekit
from rulekit.io.book_json import to_json

FIXTURES = ROOT / "tests" / "releases" / "format_1"
NAMES = ("tree", "list", "points", "chinese")
GUIDED = ("points", "guided_by_column", "guided_by_model", "guided_by_boosting")
PICKLED = ("tree", "list", "from_tree", *GUIDED)

# The pickles hold scikit-learn's own objects, and it warns when its version is another.
pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


def assert_whole(book, saved_path):
    saved = json.loads(saved_path.read_text("utf-8"))
    assert saved.pop("format_version") == 1
    assert holds(json.loads(to_json(book)), saved)


def unpickle(name):
    return pickle.loads(gzip.decompress((FIXTURES / "pickles" / f"{name}.pickle.gz").read_bytes()))


@pytest.fixture(scope="module")
def applicants():
    return pd.read_csv(FIXTURES / "applicants.csv")


@pytest.mark.parametrize("suffix", ["json", "xlsx"])
@pytest.mark.parametrize("name", NAMES)
def test_it_opens_whole_and_decides_as_it_did(name, suffix):
    book = rulekit.load(FIXTURES / f"{name}.{suffix}")
    assert_whole(book, FIXTURES / f"{name}.json")
    cases = pd.read_csv(FIXTURES / f"{name}_cases.csv")
    answers = cases.filter(like="expected_").rename(columns=lambda n: n.removeprefix("expected_"))
    assert_agrees(book, cases, with_policy_risks(book, answers))


def test_an_edit_made_in_it_is_read(tmp_path):
    workbook = openpyxl.load_workbook(FIXTURES / "list.xlsx")
    next(c for row in workbook["Edit"].rows for c in row if c.value == 21).value = 23
    workbook.save(tmp_path / "edited.xlsx")
    assert rulekit.load(tmp_path / "edited.xlsx").overrides[0].conditions[0].high == 23


@pytest.mark.parametrize("name", PICKLED)
def test_a_pickled_book_opens_whole_and_decides_as_it_did(name, applicants):
    book = unpickle(name)
    assert isinstance(book, rulekit.RuleBook)
    assert_whole(book, FIXTURES / "pickles" / f"{name}.json")
    then = pd.read_csv(FIXTURES / "pickles" / f"{name}.csv")
    assert_agrees(book, applicants, then)
    now = book.apply(applicants, reasons=True)
    for column in ("note", "reason_1", "reason_2", "reason_3", "reason_4"):
        assert list(now[column]) == [each if pd.notna(each) else "" for each in then[column]]


@pytest.mark.parametrize("name", GUIDED)
def test_a_pickled_book_keeps_its_guide(name):
    guide = unpickle(name).provenance.live_guide
    assert guide.record == rulekit.load(FIXTURES / "pickles" / f"{name}.json").provenance.guide
    assert callable(guide.scores)


@pytest.mark.parametrize("name", ["guided_by_column", "guided_by_model"])
def test_a_pickled_guide_still_scores(name, applicants):
    result = rulekit.evaluate(unpickle(name), test=applicants)
    assert result.book.samples["test"].fidelity.gini is not None


def test_a_pickled_classifier_predicts_as_it_did(applicants):
    tree, then = unpickle("classifier"), pd.read_csv(FIXTURES / "pickles" / "classifier.csv")
    assert list(tree.classes_) == list(then.columns)
    np.testing.assert_allclose(tree.predict_proba(applicants.drop(columns="Status")), then)


@pytest.mark.parametrize("name", ["tree", "list"])
def test_a_settings_file_is_followed_whole(name, run, tmp_path):
    """The learner has changed, so the rules differ. All that the settings decide is the same."""
    folder = FIXTURES / "settings" / name
    kept = ["--keep", "Marital"] if name == "list" else []  # it was learned from by default then
    assert run("build", "--config", folder / "settings.toml", *kept, "--out", tmp_path).status == 0
    now = json.loads((tmp_path / "book.json").read_text("utf-8"))
    then = json.loads((folder / "book.json").read_text("utf-8"))
    del then["provenance"]["rulekit_version"]
    if name == "list":  # an unused level of one loan is now left out
        then["schema"]["columns"][2]["levels"].remove("72")
    for column in then["schema"]["columns"]:
        column.pop("typical", None)  # only a column that the rules use has it
    learned = {"format_version", "rules", "default", "tree", "profiles", "cutoffs", "samples"}
    assert holds(now, {part: then[part] for part in then.keys() - learned})
    for sample in ("train", "test"):
        assert now["samples"][sample]["total"] == then["samples"][sample]["total"]
    if name == "tree":
        assert now["cutoffs"]["policy"] == then["cutoffs"]["policy"]
