import random
from datetime import date

import pandas as pd
import pytest

from rulekit._utils.dates import is_date_column
from rulekit.errors import RulekitError, RulekitWarning
from rulekit.io.tables import read_table

AMOUNTS = [str(90 * n + 7) for n in range(40)]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1,200", "($30.50)", "-$5", "$-6", "$ -"], [1200, -30.5, -5, -6, 0]),
        (["1.200,50 €", "30,5 €", "12-"], [1200.5, 30.5, -12]),
        (["1 200,5", "1\u00a0300", "−4"], [1200.5, 1300, -4]),
        (["1'200.5", "12,34,567"], [1200.5, 1234567]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["0.7%", "15 %", "(2%)", "0.3"], [0.007, 0.15, -0.02, 0.3]),
        (["1e-7", " 2 ", "+3", ".5", "inf"], [1e-7, 2, 3, 0.5, float("inf")]),
        (["0", "N/A", "NA", "-", "null", " ", "."], [0, *[None] * 6]),
        ([" 1,200.50 ", " -   ", " - ", ""], [1200.5, 0, 0, None]),
        (["000123.45", "000007.00"], [123.45, 7]),
        (["１２．５", "3"], [12.5, 3]),
    ],
)
@pytest.mark.parametrize("delimiter", [",", ";"])
def test_numbers(column_file, listed, cells, numbers, delimiter):
    assert listed(read_table(column_file(cells, delimiter))["x"]) == numbers


@pytest.mark.parametrize(("delimiter", "mark"), [(",", "."), (";", ",")])
def test_numbers_are_exactly_pythons(column_file, delimiter, mark):
    draw = random.Random(0)
    numbers = [draw.random() * 10 ** draw.randint(-30, 12) for _ in range(2000)]
    path = column_file([repr(each).replace(".", mark) for each in numbers], delimiter)
    assert read_table(path)["x"].tolist() == numbers


def test_dtypes(csv_file):
    loans = read_table(csv_file("a,b,c,d,e\n1,1,TRUE,true,\n2,,FALSE,NA,\n"))
    assert list(map(str, loans.dtypes)) == ["int64", "float64", "bool", "boolean", "float64"]


@pytest.mark.parametrize(("cell", "delimiter"), [("1,234", ","), ("1.234", ";")])
def test_an_ambiguous_number(column_file, cell, delimiter):
    path = column_file(["5", cell], delimiter)
    with pytest.raises(RulekitError, match=r'row 3, column "x".*could be.*`decimal='):
        read_table(path)
    assert {read_table(path, decimal=mark)["x"][1] for mark in ".,"} == {1234, 1.234}


def test_another_column_settles_the_decimal_mark(csv_file):
    assert read_table(csv_file('x,y\n"1,234",0.5\n'))["x"][0] == 1234
    assert read_table(csv_file("x;y\n1.234;0,5\n"))["x"][0] == 1234
    assert read_table(csv_file("x;y\n1.234;0.5\n"))["x"][0] == 1.234
    assert read_table(csv_file("x,y\n1.234,5\n"))["x"][0] == 1.234


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*AMOUNTS, "5000+"], 'row 42, column "x": "5000\\+" is not a number'),
        ([*AMOUNTS, *["refused"] * 60], "59 more like it"),
        (["0", "1", "1", "l"], '"l" is not a number'),
        (["1.5", "2.5", "3,5"], '"3,5" has a decimal mark'),
        (["$5", "$6", "€7"], '"€7" has a decimal mark or unit'),
        (["15%", "25%", "20"], '"20" has a decimal mark or unit'),
        ([*["1,200"] * 5, "12,34"], "could be"),
        ([*AMOUNTS * 10, "0500"], 'row 402, column "x": "0500" starts with a zero'),
        ([*AMOUNTS * 400, "12O"], 'row 16002, column "x"'),
    ],
)
def test_a_stray_cell_is_named(column_file, cells, message):
    path = column_file(cells)
    with pytest.raises(RulekitError, match=message):
        read_table(path)
    assert read_table(path, categorical=["X"])["x"].tolist() == cells
    assert read_table(path, exclude=["x"])["x"].tolist() == cells


def test_the_whole_message_for_a_typo(cases):
    with pytest.raises(RulekitError) as caught:
        read_table(cases / "typo_in_number.csv")
    assert str(caught.value).endswith(
        'typo_in_number.csv, row 10, column "income": "12O0.50" is not a number, unlike the '
        'other 35 values. Correct the cell, or pass `categorical=["income"]`.'
    )


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12", "105"],
        ["1", "2", "1", "3+"],
        ["0", "1", "C", "X", "0", "0"],
        [*map(str, range(90000, 90500)), "02134"],
        [*map(str, range(90000, 90040)), "90210-1234"],
        ["4000123412341234567", "4000123412341234568"],
        ["NA", "None", "N/A", "Own"],
        ["1", "NA", *["Own", "Rent"] * 3],
        ["01/02/2025", "03/04/2025"],
        [f"L{n}" for n in range(12_000)],
    ],
)
def test_codes_stay_text(column_file, cells):
    assert read_table(column_file(cells))["x"].tolist() == cells


def test_na_is_a_level_if_the_column_turns_out_to_be_text(column_file):
    cells = ["1", "NA"] * 200 + ["Own"] * 400
    assert read_table(column_file(cells))["x"].tolist() == cells


def test_levels_take_their_commonest_spelling(column_file, listed):
    with pytest.warns(RulekitWarning, match='"RENT" was read as "Rent"') as caught:
        loans = read_table(column_file(["RENT", "Rent ", "Rent", " ", "own", "Own", "own"]))
    assert listed(loans["x"]) == ["Rent", "Rent", "Rent", None, "own", "own", "own"]
    assert len(caught) == 1


def test_a_numeric_code_has_one_spelling(column_file, listed):
    loans = read_table(column_file(["1.0", "1", "", "20"]), categorical="x")
    assert listed(loans["x"]) == ["1", "1", None, "20"]


def test_excluded_columns_are_quiet_and_unchanged(column_file):
    assert read_table(column_file(["a ", "A"]), exclude=["x"])["x"].tolist() == ["a ", "A"]


def test_an_option_that_names_no_column(cases):
    with pytest.raises(RulekitError, match=r'"incme" for `exclude=`\. Did you mean "income"'):
        read_table(cases / "clean.csv", exclude=["incme"])


@pytest.mark.parametrize(
    ("cell", "day"),
    [
        *[(cell, "2018-12-01") for cell in ("Dec-2018", "Dec-18", "2018-12", "12/2018", "201812")],
        *[(cell, "2018-12-13") for cell in ("20181213", "13.12.2018", "12/13/18", "2018/12/13")],
        *[(cell, "2018-12-13") for cell in ("13DEC2018", "December 13, 2018", "2018年12月13日")],
        *[(cell, "2018-12-13") for cell in ("Thu, 13th Dec 2018", "2018 Dec 13", "13-Dec-18")],
        *[(cell, "2018-10-01") for cell in ("2018Q4", "Q4 2018", "2018m10", "2018.10")],
        ("13DEC2018:10:30:05", "2018-12-13 10:30:05"),
        ("12/13/2018 1:05 PM", "2018-12-13 13:05"),
        ("2018-12-13T10:00:00+01:00", "2018-12-13 10:00"),
        ("9999-12-31", "9999-12-31"),
    ],
)
def test_dates(column_file, listed, cell, day):
    loans = read_table(column_file([cell, "", "N/A"]), dates=["x"], exclude=["x"])
    assert listed(loans["x"]) == [pd.Timestamp(day), None, None]


def test_date_order(column_file):
    path = column_file(["01/02/2025"])
    with pytest.raises(RulekitError, match=r'"01/02/2025" could have.*`date_order='):
        read_table(path, dates=["x"])
    assert read_table(path, date_order="dmy")["x"][0].month == 2
    assert read_table(path, date_order="mdy")["x"][0].month == 1
    assert read_table(column_file(["01/02/2025", "13/02/2025"]))["x"][0].month == 2


@pytest.mark.parametrize("cell", ["soon", "31/02/2025", "02/14/2025"])
def test_a_bad_date_matters_only_where_dates_do(column_file, cell):
    path = column_file(["13/02/2025", "14/02/2025", cell])
    assert read_table(path)["x"][2] == cell
    with pytest.raises(RulekitError, match=f'row 4, column "x": "{cell}" is not a date'):
        read_table(path, dates=["x"])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (pd.to_datetime(["2025-01-02"]), True),
        (pd.Categorical(["Dec-2018", "Jan-2019"]), True),
        ([date(2025, 1, 2), None], True),
        (["01/02/2025", "", "N/A"], True),
        ([None] * 999 + ["2025-01-02"], True),
        (["May", "June"], False),
        (["1-2", "10-20"], False),
        (["1.5-10", "2.5-12"], False),
        (["1,2,25", "10 2020", "-1-2020"], False),
        (["1-1000", "2-5000"], False),
        (["36 months", "2 years"], False),
        (["2018", "2019"], False),
        ([20181201], False),
        ([[1], [2]], False),
        ([None], False),
        ([], False),
    ],
)
def test_is_date_column(cells, expected):
    assert is_date_column(pd.Series(cells)) is expected
