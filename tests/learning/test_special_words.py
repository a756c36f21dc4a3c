"""A word among numbers, such as New in "years with the bank", is a special code."""

import re
import sqlite3

import pandas as pd
import pytest
from tables import learn, loans_with_words

import rulekit
from rulekit import RulekitError, export

WORDS = ["New", "Won't say"]
LOANS = loans_with_words()
NEW = pd.DataFrame({"years": ["New", "Won't say", 3, "14", "Old"], "age": 40})


def words_of(book):
    return " ".join(book.to_frame()["conditions"])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tree", "list", "points", "scorecard"])
@pytest.mark.parametrize("key", ["years", "*"])
def test_a_word_takes_the_branch_that_suits_it(kind, key):
    book = learn(LOANS, special={key: WORDS}, kind=kind)
    assert list(book.apply(NEW)["decision"]) == [
        "decline",
        "approve",
        "approve",
        "decline",
        "refer",
    ]
    assert "New" in words_of(book) and "code" not in words_of(book)


def test_text_gives_the_same_book_as_a_mixture():
    mixed, text = (
        learn(t, special={"years": WORDS}) for t in (LOANS, LOANS.astype({"years": str}))
    )
    assert mixed == text


def test_a_star_leaves_a_category_alone():
    book = learn(LOANS.assign(car=["New", "Used"] * 750), special={"*": WORDS})
    assert book.schema["car"].levels == ("New", "Used") and not book.schema["age"].words


def test_a_rule_reads_back_from_the_policy_language():
    book = learn(LOANS, special={"years": WORDS})
    rules = book.to_frame().iloc[:-1]
    tested = rulekit.backtest(list(rules["when"]), LOANS, special={"years": WORDS})
    assert list(tested.rules["hits"]) == list(rules["rows"])
    assert rulekit.backtest(["years = 'New'"], LOANS, special={"*": WORDS}).rules["hits"][0] == sum(
        LOANS["years"] == "New"
    )


def test_a_database_gives_the_same_rules():
    connection = sqlite3.connect(":memory:")
    LOANS.astype({"years": str}).to_sql("loans", connection, index=False)
    remote = learn(rulekit.DatabaseTable(connection, "loans"), special={"years": WORDS})
    local = learn(LOANS, special={"years": WORDS})
    pd.testing.assert_frame_equal(remote.to_frame(), local.to_frame())


def test_the_commands_read_a_word_in_any_case(run, tmp_path):
    typed = LOANS.assign(
        years=LOANS["years"].mask((LOANS.index % 2 == 0) & (LOANS["years"] == "New"), " NEW")
    )
    typed.to_csv(tmp_path / "a.csv", index=False)
    flags = ("--target", "y", "--bad", "bad", "--holdout", "0", "--special", "years=New,Won't say")
    assert run("build", tmp_path / "a.csv", *flags, "--out", tmp_path / "o").status == 0
    expected = learn(LOANS, special={"years": WORDS})
    for name in ("book.json", "rulebook.xlsx"):
        assert rulekit.load(tmp_path / "o" / name).rules == expected.rules
    for name in ("report.html", "tree.svg"):
        page = (tmp_path / "o" / name).read_text().split("<script")[0]
        assert "-90" not in re.sub("<[^>]*>", " ", page)
    done = run("score", tmp_path / "o/book.json", tmp_path / "a.csv", "--out", tmp_path / "s.csv")
    assert done.status == 0
    assert list(pd.read_csv(tmp_path / "s.csv")["rule"]) == list(expected.apply(LOANS)["rule"])
    assert run("explain", tmp_path / "o/book.json", tmp_path / "a.csv", "--row", "3").status == 0


def test_test_cases_hold_the_words(tmp_path):
    export.to_test_cases(learn(LOANS, special={"years": WORDS}), tmp_path / "cases.csv")
    assert set(WORDS) <= set(pd.read_csv(tmp_path / "cases.csv")["years"])


def test_one_error_names_every_column_with_text(tmp_path):
    numbers = pd.Series(range(200), dtype=object) % 40
    table = pd.DataFrame({name: numbers.mask(numbers == 7, name.upper()) for name in "abcde"})
    table["y"] = ["good", "bad"] * 100
    table.to_csv(tmp_path / "a.csv", index=False)
    for read in (lambda: rulekit.read_table(tmp_path / "a.csv"), lambda: learn(table)):
        with pytest.raises(RulekitError, match=r'"A".*special.*"b" \("B"\).*"e" \("E"\)'):
            read()
    kept = rulekit.read_table(tmp_path / "a.csv", special={"*": list("ABCDE")})
    assert list(kept["c"]) == list(table["c"])
