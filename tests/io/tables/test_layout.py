import warnings

import pytest

from rulekit.errors import RulekitError, RulekitWarning
from rulekit.io.tables import read_table

HEADER, ROWS = "name,age,home\n", "Ann,30,Rent\nBob,41,Own\n"
TABLE = {"name": ["Ann", "Bob"], "age": [30, 41], "home": ["Rent", "Own"]}


@pytest.mark.parametrize(
    "text",
    [
        (HEADER + ROWS).replace(",", "|"),
        (HEADER + ROWS).replace("\n", "\r"),
        (HEADER + ROWS).replace("\n", ",\n"),
        HEADER + ROWS.replace("\n", ",\n"),
        HEADER + ROWS.rstrip(),
        "\n\n" + HEADER + ROWS + "\n\n",
        "sep=;\n" + (HEADER + ROWS).replace(",", ";"),
    ],
)
def test_layouts_that_need_no_remark(csv_file, text):
    assert read_table(csv_file(text)).to_dict("list") == TABLE


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("Loans, by branch\n\n" + HEADER + ROWS, "row 3 was taken as the header"),
        ("Run on,2025-01-31\nBy,Risk\n" + HEADER + ROWS, "row 3 was taken as the header"),
        (HEADER + "\n" + ROWS + ",,\n", "row 2 and 1 more as empty"),
        (HEADER + "----,---,----\n" + ROWS, "row 2 as empty"),
        (HEADER + ROWS + "Grand total:,71,\n", "row 4 as a total"),
        (HEADER + ROWS + "\n(2 rows affected)\n", "row 5 as a footnote"),
        (HEADER + ROWS + "Source: core system,,\n", "row 4 as a footnote"),
        (HEADER + ROWS.replace("Bob", HEADER + "Bob"), "row 3 as the header again"),
        ((HEADER + ROWS).replace(",", ", "), '" age" was read as "age"'),
    ],
)
def test_layouts_with_a_warning(csv_file, text, warning):
    with pytest.warns(RulekitWarning, match=warning):
        assert read_table(csv_file(text)).to_dict("list") == TABLE


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        (HEADER, "no rows"),
        ("income", "no rows"),
        ("1,2.5,a\n2,3.5,b\n", "row 1: this looks like data"),
        (HEADER + ROWS + "Cy,52\n", "row 4: it has 2 cells, but the header has 3"),
        (HEADER + "Lee, Cy,52,Own\n" + ROWS, "row 2: it has 4 cells"),
        (HEADER + ROWS * 200 + "Lee, Cy,52,Own\nDi,Own\n", "row 402: it has 4 cells"),
        (HEADER + ROWS * 200 + "52,Own\n" + ROWS, "row 402: it has 2 cells"),
        (HEADER + ROWS * 200 + '"Cy,52,Own\n' + ROWS, "row 402: a quotation mark"),
        (HEADER + ROWS * 200 + '"Cy,52,Own\n"Di",3,Own\n', "row 402: a quotation mark"),
        (HEADER + ROWS * 200 + 'Cy,52,"Own\nDi,3O,Own\n', "row 402: a quotation mark"),
        ('"' + HEADER + ROWS, "row 1: a quotation mark"),
        (HEADER + ROWS * 200 + "Cy,5\x002,Own\n", "row 402: it holds a NUL"),
        ("age,age \n1,2\n", 'columns 1 and 2 are both named "age"'),
    ],
)
def test_refused_layouts(csv_file, text, message):
    with pytest.raises(RulekitError, match=message):
        read_table(csv_file(text))


def test_a_row_that_is_too_long(csv_file):
    with pytest.raises(RulekitError, match="at most 1,048,576 bytes"):
        read_table(csv_file(HEADER + ROWS * 200 + "x" * 3_000_000 + ",52,Own\n" + ROWS))


def test_ragged_rows_are_numbered_across_blocks(csv_file):
    with pytest.raises(RulekitError, match="row 120002: it has 2 cells"):
        read_table(csv_file(HEADER + ROWS * 60_000 + "Cy,52\n" + ROWS))


def test_duplicate_header(cases):
    with pytest.raises(RulekitError, match='"income"'):
        read_table(cases / "duplicate_header.csv")
    assert read_table(cases / "duplicate_header.csv", exclude=["income"]).shape == (40, 7)


def test_rows_are_numbered_as_in_a_spreadsheet(csv_file):
    path = csv_file("Title\n" + HEADER + '"Cy\nLee",52,Own\n' + ROWS + "Di,3O,Own\n")
    with pytest.raises(RulekitError, match='row 6, column "age"'):
        read_table(path, header_row=2)


def test_header_row_allows_numbers_as_names(csv_file):
    assert read_table(csv_file("0,1\n5,6\n"), header_row=1).to_dict("list") == {"0": [5], "1": [6]}


@pytest.mark.parametrize("text", [",age\n0,30\n1,41\n", ",age,home\na,old,Own\nb,young,Rent\n"])
def test_row_labels_without_a_header(csv_file, text):
    with pytest.warns(RulekitWarning, match='"column 1"'):
        loans = read_table(csv_file(text))
    assert (list(loans)[:2], len(loans)) == (["column 1", "age"], 2)


def test_a_firm_named_total_is_kept(csv_file):
    assert len(read_table(csv_file(HEADER + "Total,99,Own\n" + ROWS))) == 3
    with pytest.warns(RulekitWarning, match="it was kept"):
        assert len(read_table(csv_file("firm,debt\nShell,5\nBP,7\nTotal,9\n"))) == 3
    with pytest.warns(RulekitWarning, match="row 4 as a total"):
        assert len(read_table(csv_file("firm,debt\nShell,5\nBP,7\nTotal,12\n"))) == 2


def test_subtotals(csv_file):
    with pytest.warns(RulekitWarning, match="row 4 as a total"):
        assert len(read_table(csv_file(HEADER + ROWS + "Subtotal,71,\n" + ROWS * 10))) == 22


def test_a_mostly_blank_last_row_is_kept(csv_file):
    assert read_table(csv_file(HEADER + ROWS + "Cy Lee,,\n"))["name"][2] == "Cy Lee"


def test_one_column(csv_file, listed):
    assert listed(read_table(csv_file("income\n100\n\n200\n"))["income"]) == [100, None, 200]


@pytest.mark.parametrize("late", ["007", " 007", '"007"'])
def test_a_late_code_keeps_its_zeros(csv_file, late):
    path = csv_file("name,code\n" + '"x\n""y""",100\n' * 400 + f"z,{late}\n")
    with warnings.catch_warnings(action="ignore"):
        assert read_table(path)["code"].tolist() == ["100"] * 400 + ["007"]


@pytest.mark.parametrize(
    ("text", "first_row"),
    [
        ("Name, first;debt\nLee, Ann;1,5\nWu, Bo;2,5\n", ["Lee, Ann", 1.5]),
        ("tags,debt\na;b,1.5\nc;d,2.5\n", ["a;b", 1.5]),
        ('tags\tdebt\n"a,b,c"\t1.5\nc|d\t2.5\n', ["a,b,c", 1.5]),
        ("memo\nnew; red\nold\nused\nnone yet\n", ["new; red"]),
    ],
)
def test_the_delimiter_among_other_marks(csv_file, text, first_row):
    assert read_table(csv_file(text)).iloc[0].tolist() == first_row
