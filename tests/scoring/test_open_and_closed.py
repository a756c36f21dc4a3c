"""New, misspelt and missing levels of a wide column are never approved by accident."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from tables import learn

import rulekit
from rulekit import Levels, Rule, RulekitError

pytestmark = pytest.mark.filterwarnings("ignore::rulekit.RulekitWarning")


def wide_loans(n_rare, n_single, seed=0, common=("01001", "New York", "Köln")):
    """The first common level is nearly all bad, and every other level is nearly all good."""
    random = np.random.default_rng(seed)
    rare = [f"{2000 + number:05}" for number in range(n_rare)]
    single = [f"Hamlet {number}" for number in range(n_single)]
    places = random.permutation([*common * 600, *rare * 4, *single])
    is_bad = random.random(len(places)) < np.where(places == common[0], 0.9, 0.03)
    return pd.DataFrame({"place": places, "y": np.where(is_bad, "bad", "good")})


def answer(book, value):
    return book.apply(pd.DataFrame({"place": [value]})).iloc[0]


@pytest.mark.parametrize(
    ("n_rare", "n_single", "settings", "is_open"),
    [
        (400, 0, {}, False),
        (400, 30, {}, False),  # 0.9% of the rows
        (400, 40, {}, True),
        (40, 19, {}, False),  # too few to be evidence
        (400, 300, {"closed": "place"}, False),
        (400, 0, {"open": "place"}, True),
        (0, 0, {"open": "place"}, True),
    ],
)
def test_what_makes_a_column_open(n_rare, n_single, settings, is_open, tmp_path):
    loans = wide_loans(n_rare, n_single)
    book = learn(loans, **settings)
    # A column of over 200 levels lists its rare ones only if it is named in closed.
    is_unlisted = loans["place"].map(loans["place"].value_counts()) < 10
    is_unlisted &= n_rare > 200 and not (is_open or settings)
    assert (book.apply(loans)["rule"] == "DEFAULT").equals(is_unlisted.rename("rule"))
    assert rulekit.check(book).empty
    new = answer(book, "Atlantis")
    assert (new["rule"] != "DEFAULT") == is_open
    assert ("counts as any other" if is_open else "has not seen") in new["note"]
    rulekit.save(book, tmp_path / "book.json")
    assert rulekit.load(tmp_path / "book.json") == book
    assert "Hamlet" not in (tmp_path / "book.json").read_text() or not is_open


@pytest.mark.parametrize("n_single", [0, 300])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_a_near_match_is_never_any_other(n_single, seed):
    random = np.random.default_rng(seed)
    book = learn(wide_loans(100, n_single, seed))
    changes = [str.upper, str.lower, " {}".format, "{}\t".format, "0{}".format, "{}.0".format]
    changes += [lambda text: text.lstrip("0"), lambda text: text.replace(" ", "")]
    for level in book.schema["place"].levels:
        for first, second in random.integers(len(changes), size=(15, 2)):
            typed = changes[first](changes[second](level))
            if typed != level and not typed.endswith(".0.0"):
                given = answer(book, typed)
                assert given["rule"] == "DEFAULT", typed
                assert f'it knows "{level}"' in given["note"]
    assert 'it knows "01001"' in answer(book, 1001)["note"]


@pytest.mark.parametrize("n_single", [0, 300])
@pytest.mark.parametrize("n_blanks", [0, 200])
def test_a_mark_for_a_blank_is_a_blank_unless_training_had_it(n_single, n_blanks):
    more = pd.DataFrame({"place": [None] * n_blanks + ["NA"] * 2, "y": "bad"})
    book = learn(pd.concat([wide_loans(100, n_single), more]))
    blank = answer(book, None)
    assert blank["decision"] == ("decline" if n_blanks else "refer")
    for mark in ("NULL", "N/A", " ", "none", "-"):
        assert answer(book, mark).equals(blank)
    assert answer(book, "NA")["rule"] == answer(book, "02001")["rule"]
    assert answer(book, "na")["rule"] == "DEFAULT"


def test_a_rare_spelling_of_a_named_level_is_that_level():
    loans = wide_loans(100, 300, common=("York", "Bath", "Hull"))
    loans = pd.concat([loans, pd.DataFrame({"place": ["YORK", "Yo rk"], "y": "bad"})])
    book = learn(loans)
    assert answer(book, "YORK")["decision"] == "decline"
    assert answer(book, "Yo rk")["rule"] == "DEFAULT"


def test_a_level_that_only_an_override_names_is_known():
    book = learn(wide_loans(100, 0))
    named = Levels("place", frozenset({"Atlantis", "02001"}), blank=False)
    book = replace(book, overrides=(Rule("P1", (named,), "bad", "decline"),), samples={})
    assert [answer(book, each)["rule"] for each in ("Atlantis", "02001")] == ["P1", "P1"]
    assert answer(book, "02002")["decision"] == "approve"
    assert answer(book, "atlantis")["rule"] == "DEFAULT"


def test_open_and_closed_are_for_categories():
    loans = wide_loans(0, 0).assign(amount=lambda table: table.index % 7)
    with pytest.raises(RulekitError, match=r'add `categorical=\["amount"\]`'):
        learn(loans, open="amount")
    with pytest.raises(RulekitError, match="both `open=` and `closed=`"):
        learn(loans, open="place", closed="place")


def test_the_note_of_a_referred_applicant_names_only_the_cause():
    loans = wide_loans(100, 300)
    loans["age"], loans["debt"] = 20 + loans.index % 50, loans.index % 90
    book = learn(loans, policy=["age < 21", "debt < 1"])
    applicants = pd.DataFrame({"place": "Atlantis", "age": [None, 40], "debt": 90})
    referred, decided = book.apply(applicants, reasons=True).to_dict("records")
    assert referred["note"] == referred["reason_1"] == "age is blank."
    assert "any other" in decided["note"]
