"""An applicant's answer depends on that applicant and the book alone."""

from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from tables import EXAMPLE, learn

import rulekit
from rulekit import RulekitError

pytestmark = pytest.mark.filterwarnings("ignore::rulekit.RulekitWarning")

WRITTEN = {
    "percent": (lambda x: f"{x / 100:.0f}%", ","),
    "whole percent": (lambda x: f"{x / 100:.0f}", ","),
    "dollars": (lambda x: f"${x:,.2f}", ","),
    "plain": (lambda x: f"{x:.0f}", ","),
    "German": (lambda x: f"{x:,.2f}".translate(str.maketrans(".,", ",.")), ";"),
    "Swiss": (lambda x: f"{x / 1000:.3f}", ";"),
}
CELLS = [
    *("8.500", "8,500", "1.200,50", "1,200.50", "12.5", "12,5", "10", "0.1", "50%", "85%", "9000"),
    *("$1200", "€1200", "1200 USD", "N/A", "-", "twelve", "(250)", "1e3", "900,000"),
]


def write(path, columns, delimiter=","):
    pd.DataFrame(columns).to_csv(path, sep=delimiter, index=False)
    return path


def book_learned_as(style, tmp_path):
    """The book declines the top 40% of x, which is 0 to 10,000 before it is written."""
    as_text, delimiter = WRITTEN[style]
    values = np.random.default_rng(0).uniform(100, 9_900, 400)
    columns = {"x": list(map(as_text, values)), "y": np.where(values > 6_000, "bad", "good")}
    if style == "Swiss":
        columns["fee"] = ["12.50"] * len(values)
    path = write(tmp_path / "loans.csv", columns, delimiter)
    book = learn(rulekit.read_table(path), source=path)
    assert set(book.apply(rulekit.read_table(path, book=book))["decision"]) == {
        "approve",
        "decline",
    }
    return book


def answers(book, tmp_path, cells, delimiter=",", **others):
    path = write(tmp_path / "new.csv", {"id": range(len(cells)), "x": cells, **others}, delimiter)
    return book.apply(rulekit.read_table(path, book=book))


@pytest.mark.parametrize("delimiter", [",", ";"])
@pytest.mark.parametrize("style", WRITTEN)
@pytest.mark.slow
def test_company_never_changes_an_answer(style, delimiter, tmp_path):
    book, random = book_learned_as(style, tmp_path), np.random.default_rng(1)
    alone = {}
    for cell in CELLS:
        try:
            alone[cell] = answers(book, tmp_path, [cell], delimiter).iloc[0].tolist()
        except RulekitError:
            alone[cell] = "refused"
    n_compared = 0
    for _ in range(25):
        cells = random.choice(CELLS, 3).tolist()
        codes = [random.choice(["47.11", "47,11"])] * 3
        try:
            together = answers(book, tmp_path, cells, delimiter, code=codes)
        except RulekitError:
            continue
        assert together.to_numpy().tolist() == [alone[cell] for cell in cells]
        n_compared += 1
    assert n_compared >= 10


@pytest.mark.parametrize(
    ("style", "cell", "decision"),
    [
        ("German", "8.500", "decline"),
        ("German", "85,5", "approve"),
        ("plain", "8.500", "decline"),
        ("Swiss", "8.500", "decline"),
        ("Swiss", "1.500", "approve"),
        ("dollars", "8,500", "decline"),
        ("dollars", "1200 USD", "approve"),
        ("dollars", "€1200", "refer"),
        ("percent", "10%", "approve"),
        ("percent", "0.1", "approve"),
        ("percent", "10", "refer"),
    ],
)
def test_a_cell_is_read_by_the_books_format(style, cell, decision, tmp_path):
    book = book_learned_as(style, tmp_path)
    assert answers(book, tmp_path, [cell], ";", code=["47.11"])["decision"].tolist() == [decision]


def test_a_bare_percentage_is_referred_in_a_data_frame_too(tmp_path):
    book = book_learned_as("percent", tmp_path)
    given = book.apply(pd.DataFrame({"x": [10, -10, 1]}))
    assert given["decision"].tolist() == ["refer", "refer", "decline"]
    assert given["note"][0] == "x is 10, and the book accepts only 0.001 to 2."
    assert rulekit.check(book).empty


def test_a_table_that_was_rescaled_does_not_take_its_files_sign(tmp_path):
    book_learned_as("percent", tmp_path)
    loans = rulekit.read_table(tmp_path / "loans.csv")
    book = learn(loans.assign(x=loans["x"] * 100), source=tmp_path / "loans.csv")
    with pytest.raises(RulekitError, match="has a percent sign"):
        answers(book, tmp_path, ["85%"])


def test_a_cell_that_shows_a_percentage_gets_the_error_of_its_csv(tmp_path):
    book = book_learned_as("whole percent", tmp_path)
    workbook = openpyxl.Workbook()
    for row in (["id", "x"], [1, 20], [2, 0.85]):
        workbook.active.append(row)
    workbook.active["B3"].number_format = "0%"
    workbook.save(tmp_path / "new.xlsx")
    with pytest.raises(RulekitError, match='row 3, column "x": "85%" has a percent sign'):
        rulekit.read_table(tmp_path / "new.xlsx", book=book)


def test_a_column_that_contradicts_the_book_is_refused(tmp_path):
    book = book_learned_as("Swiss", tmp_path)
    with pytest.raises(RulekitError, match=r'"1\.200" has the decimal mark "\." by the book'):
        answers(book, tmp_path, ["1.200", "950,50", "12,25"], ";")


def test_one_applicant_far_outside_the_range_is_referred(run, tmp_path):
    rulekit.save(book_learned_as("plain", tmp_path), tmp_path / "book.json")
    write(tmp_path / "new.csv", {"id": [1], "x": [5_000_000]})
    result = run("score", tmp_path / "book.json", tmp_path / "new.csv")
    assert ",DEFAULT,refer," in result.out
    assert "x is 5000000, and the book accepts only 10 to 20,000." in result.err


def postcode_book(**settings):
    codes = ["01001"] * 400 + ["20095"] * 1200 + [f"{n:05}" for n in range(2000, 2400)] * 2
    return learn(pd.DataFrame({"x": codes, "y": ["bad"] * 400 + ["good"] * 2000}), **settings)


@pytest.mark.parametrize("settings", [{"closed": "x"}, {"open": "x"}])
def test_lost_zeros_are_restored_with_a_warning(settings, tmp_path):
    book = postcode_book(**settings)
    with pytest.warns(rulekit.RulekitWarning, match='"1001" was read as "01001"'):
        given = answers(book, tmp_path, ["1001", "1001.0", "2001"])
    assert given["decision"].tolist() == ["decline", "decline", "approve"]


def test_score_warns_when_new_levels_far_exceed_those_expected(run, tmp_path):
    rulekit.save(postcode_book(open="x"), tmp_path / "book.json")
    for n_new, warns in ((100, False), (200, True)):
        write(tmp_path / "new.csv", {"id": 1, "x": ["20095"] * (300 - n_new) + ["99999"] * n_new})
        result = run("score", tmp_path / "book.json", tmp_path / "new.csv")
        assert ("rare or new level in 67% of the rows" in " ".join(result.err.split())) == warns
        assert bool(result.err.count("rare or new")) == warns


def test_the_owner_of_an_old_book_is_told_what_it_accepts(run, tmp_path):
    book = postcode_book(open="x")
    old_column = replace(book.schema["x"], screened=False)
    book = replace(book, schema=replace(book.schema, columns=(old_column,)))
    rulekit.save(book, tmp_path / "book.json")
    new = write(tmp_path / "new.csv", {"id": [1], "x": ["NULL"]})
    scored = run("score", tmp_path / "book.json", new)
    assert "approve" in scored.out
    for result in (scored, run("check", tmp_path / "book.json")):
        assert 'accepts any new level of "x"' in result.err and result.status == 0


@pytest.mark.parametrize("dtype", [object, "Sparse[float32]", "Float32", "category"])
def test_a_float32_column_is_the_same_in_any_container(dtype):
    values = np.random.default_rng(0).integers(1, 60, 2000) / 100
    loans = pd.DataFrame({"x": values, "y": np.where(values * 100 % 20 > 10.5, "bad", "good")})
    book = learn(loans)
    assert len(book.rules) > 4
    assert book.apply(loans[["x"]].astype("float32").astype(dtype)).equals(book.apply(loans))


def test_nothing_rides_on_attrs(tmp_path):
    towns = ["York"] * 300 + ["YORK"] * 3 + [f"Town {n}" for n in range(200)] * 3
    path = write(tmp_path / "loans.csv", {"x": towns, "y": ["bad"] * 303 + ["good"] * 600})
    loans = rulekit.read_table(path)
    merged = loans.merge(pd.DataFrame({"y": ["bad", "good"]}), how="left")
    assert not loans.attrs and learn(loans) == learn(merged)
    assert learn(merged, source=path).schema["x"].spellings == (("YORK", "York"),)


def test_python_reads_a_file_as_score_does(run, book, tmp_path):
    loans = pd.read_csv(EXAMPLE).head(300)
    loans["Records"] = loans["Records"].str.upper()
    loans.rename(columns={"Income": "INCOME"}).to_csv(tmp_path / "new.csv", index=False)
    rulekit.save(book, tmp_path / "book.json")
    run("score", tmp_path / "book.json", tmp_path / "new.csv", "--out", tmp_path / "scored.csv")
    table = rulekit.read_table(tmp_path / "new.csv", book=book)
    assert list(table.columns) == list(loans.columns)
    rules = book.apply(table)["rule"]
    assert rules.tolist() == pd.read_csv(tmp_path / "scored.csv")["rule"].tolist()
    assert rules.nunique() > 10


def test_a_statistics_files_labels_become_the_books(run, tmp_path):
    import pyreadstat

    loans = pd.DataFrame({"home": [1, 2] * 100, "y": ["good", "bad"] * 100})
    labels = {"variable_value_labels": {"home": {1: "Owner", 2: "Tenant"}}}
    pyreadstat.write_dta(loans, tmp_path / "loans.dta", column_labels={"home": "Tenure"}, **labels)
    run("build", tmp_path / "loans.dta", "--target", "y", "--bad", "bad", "--out", tmp_path)
    assert "Tenure is Tenant" in str(rulekit.load(tmp_path / "book.json"))
    new = write(tmp_path / "new.csv", {"id": [1, 2, 3], "home": ["Tenant", "owner", "2"]})
    book = rulekit.load(tmp_path / "book.json")
    decisions = book.apply(rulekit.read_table(new, book=book))["decision"]
    assert decisions.tolist() == ["decline", "approve", "decline"]


def test_a_column_that_has_lost_its_percent_signs_is_refused(tmp_path):
    book = book_learned_as("percent", tmp_path)
    with pytest.raises(RulekitError, match="seems to be in other units"):
        answers(book, tmp_path, ["10", "25", "70", "85", "0.9"])


def test_fractions_in_a_column_of_whole_percentages_are_refused(tmp_path):
    book = learn(pd.DataFrame({"x": range(100), "y": ["good"] * 60 + ["bad"] * 40}), keep="x")
    with pytest.raises(RulekitError, match="100% of its numbers are between 0 and 1"):
        answers(book, tmp_path, ["0.1", "0.25", "0.7", "0.85", "0.93"])


def test_euros_in_a_windows_file_are_not_taken_for_hebrew(tmp_path):
    rows = [f"{n};2018-03-01;D3;{n}.000 €;1,4 %;36 months;credit_card" for n in range(10, 400)]
    text = "\n".join(["id;issued;grade;income;used;term;purpose", *rows])
    (tmp_path / "loans.csv").write_text(text, "cp1252")
    assert rulekit.read_table(tmp_path / "loans.csv")["income"][0] == 10_000
