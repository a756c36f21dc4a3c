from datetime import date

import pytest

from rulekit.errors import RulekitError, RulekitWarning
from rulekit.io.tables import ReadOptions, Wanted, parts_for_schema
from rulekit.model.schema import Column, Target

INCOME, X = Column("income", "number"), Column("x", "number")
HOME = Column("home", "category", ("Own", "Rent"))


def read(path, kinds, decimal=None, **wanted):
    (table,) = parts_for_schema(path, Wanted(kinds, **wanted), ReadOptions(decimal=decimal))
    return table


def test_cells_are_untouched_and_values_are_read(csv_file, listed):
    path = csv_file("id;income;n;n\n007;1.200,50; a ;\n008;N/A;NA;1,0\n")
    table = read(path, [INCOME], strict=True)
    assert list(table.cells) == ["id", "income", "n", "n"]
    assert table.cells.to_numpy().tolist() == [
        ["007", "1.200,50", " a ", ""],
        ["008", "N/A", "NA", "1,0"],
    ]
    assert list(table.values) == ["income"]
    assert listed(table.values["income"]) == [1200.5, None]
    assert table.values.index.equals(table.cells.index)
    assert (table.delimiter, table.decimal) == (";", ",")


def test_a_workbook_keeps_its_own_values(xlsx_file):
    path = xlsx_file(New=[["income", "opened", "band"], [5, date(2025, 1, 2), 1]])
    table = read(path, [INCOME, Column("band", "category", ("1", "2"))], strict=True)
    assert table.cells.iloc[0].tolist() == [5, date(2025, 1, 2), 1]
    assert table.values.iloc[0].tolist() == [5, "1"]


def test_headers_and_levels_take_the_books_spelling(csv_file, listed):
    path = csv_file("Income,HOME \n1,rent \n2,Own\n3,Boat\n4,NA\n5,\n")
    with pytest.warns(RulekitWarning, match='"rent " was read as "Rent".*Exports know only'):
        values = read(path, [INCOME, HOME], strict=True).values
    assert list(values) == ["income", "home"]
    assert listed(values["home"]) == ["Rent", "Own", "Boat", "NA", None]


@pytest.mark.parametrize(
    ("levels", "cells", "matched"),
    [
        (("1", "2", "007"), ["1.0", "2", "007", "7", "01"], ["1", "2", "007", "7", "01"]),
        (("True", "False"), ["TRUE", "false", "NA"], ["True", "False", None]),
        (("ab", "AB"), ["ab", "AB", "Ab"], ["ab", "AB", "Ab"]),
        (("Own ",), ["Own "], ["Own "]),
    ],
)
def test_levels(column_file, listed, levels, cells, matched):
    table = read(column_file(cells), [Column("x", "category", levels)], strict=True)
    assert listed(table.values["x"]) == matched


def test_the_book_decides_the_kind(column_file):
    assert read(column_file(["007"]), [X], strict=True).values["x"].tolist() == [7]


def test_text_among_numbers(column_file, listed):
    path = column_file(["$5", "12O", "", "#DIV/0!"])
    values = read(path, [X], strict=False).values
    assert listed(values["x"]) == [5, "12O", None, "#DIV/0!"]
    assert X.read(values["x"]).text.tolist() == [False, True, False, True]
    with pytest.raises(RulekitError, match='row 3, column "x": "12O" is not a number'):
        read(path, [X], strict=True)


def test_a_number_against_the_stated_decimal_mark_is_text_to_the_book(column_file):
    path = column_file(["1,5", "2,5", "3.5"], ";")
    assert read(path, [X]).values["x"].tolist() == [1.5, 2.5, 3.5]
    values = read(path, [X], decimal=",").values
    assert X.read(values["x"]).text.tolist() == [False, False, True]


def test_target_and_weights(csv_file):
    target = Target("bad", (0, 1), bad=1)
    path = csv_file("income,bad,w\n5,1.0,200%\n6,0,50%\n7,NA,1\n")
    values = read(path, [INCOME], target=target, numbers=["w"], strict=True).values
    assert target.read(values["bad"]).tolist() == [1, 0, -1]
    assert values["w"].tolist() == [2, 0.5, 1]


def test_absent_and_repeated_columns(csv_file):
    with pytest.raises(RulekitError, match=r'loans\.csv: there is no column "income"'):
        read(csv_file("incme,home\n1,Own\n"), [INCOME], strict=False)
    with pytest.raises(RulekitError, match='both named "income"'):
        read(csv_file("income,income\n1,2\n"), [INCOME], strict=False)


@pytest.mark.parametrize(
    ("text", "incomes"),
    [
        ("income\n1200", [1200]),
        ("income\n\n", [None]),
        ('income\n""\n', [None]),
        ("income\n\n5\n\n", [None, 5, None]),
        ("income\nTotal\n5\n", ["Total", 5]),
        ("name,income,home\nTotal,5,\n", [5]),
        ("name,income,home,age\nAnn Lee,,,\n", [None]),
        ("name,income,home\nAnn,1,Own\nTotal,5,Own\n,,Own\n", [1, 5, None]),
        ("income,home\n1,Own\n-,\n", [1, None]),
    ],
)
def test_no_applicant_is_lost(csv_file, listed, text, incomes):
    table = read(csv_file(text), [INCOME], strict=False)
    assert listed(table.values["income"]) == incomes
