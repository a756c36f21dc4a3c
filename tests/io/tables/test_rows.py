"""Every row in is a row out, or is named."""

import csv
import io
import re
import warnings

import numpy as np
import pandas as pd
import pytest

from rulekit.errors import RulekitError, RulekitWarning
from rulekit.io.tables import ReadOptions, limits, read_table
from rulekit.io.tables.formats import read_grid, read_grid_parts

SEEDS = range(12)
WORDS = [
    "Total",
    "Average",
    "Sum",
    "Good",
    "Grand total",
    "Ann Marie de la Cruz y Soto",
    "(a note)",
]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def read_applicants(path):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*it was kept")
        parts = list(read_grid_parts(path, ReadOptions(), drops_non_data=False))
    return pd.concat(part.body for part in parts).fillna("").astype(str).to_numpy().tolist()


@pytest.mark.parametrize("seed", SEEDS)
def test_no_applicant_is_dropped(csv_file, xlsx_file, monkeypatch, seed):
    chance = np.random.default_rng(seed)
    rows = [
        [str(cell) if chance.random() < 0.6 else "" for cell in (word, *chance.integers(0, 9, 2))]
        for word in chance.choice(WORDS, 400)
    ]
    table = [["name", "a", "b"], ["Bob", "1", "2"], *rows, [str(chance.choice(WORDS)), "", ""]]
    monkeypatch.setattr(limits, "PART_BYTES", int(chance.integers(50, 9000)))
    assert read_applicants(csv_file(as_csv(table))) == table[1:]
    assert read_applicants(xlsx_file(Loans=table)) == table[1:]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_level_is_no_total(csv_file, seed):
    chance = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "rating": chance.choice(["Good", "Average", "Poor", "Total"], 200),
            "income": np.where(chance.random(200) < 0.3, np.nan, chance.integers(1, 99, 200)),
            "y": chance.integers(0, 2, 200),
        }
    )
    table.loc[199] = ["Average", np.nan, 1]
    assert read_table(csv_file(table.to_csv(index=False)))["y"].tolist() == table["y"].tolist()


@pytest.mark.parametrize("seed", SEEDS)
def test_every_row_left_out_of_past_loans_is_named(csv_file, seed):
    chance = np.random.default_rng(seed)
    lines, added = ["id,amount,y"], []
    for number in range(100):
        lines.append(f"{number},{chance.integers(1, 99)},good")
        if chance.random() < 0.1 or number == 99:
            lines.append(str(chance.choice(["Subtotal,512,", "North", "Older loans,,", lines[0]])))
            added.append(len(lines))
    with pytest.warns(RulekitWarning) as caught:
        assert read_table(csv_file("\n".join(lines)))["id"].tolist() == list(range(100))
    (message,) = (str(each.message).split("left out")[1] for each in caught)
    assert sorted(map(int, re.findall(r"\b\d+\b(?! rows)", message))) == added


@pytest.mark.parametrize("ending", ["\n\n", "\r\n\r\n", "\r\r\n"])
def test_a_blank_line_is_no_applicant_but_empty_cells_are(csv_file, ending):
    path = csv_file(ending.join(["a,b", '1,"x\n\ny"', ",", '2,"z"', ""]))
    with pytest.warns(RulekitWarning, match="as empty"):
        assert read_applicants(path) == [["1", "x\n\ny"], ["", ""], ["2", "z"]]


def test_subtotals_among_numbers_must_add_up(csv_file):
    text = "firm,debt,y\nA,5,1\nB,7,\nTotal,12,\nC,1,0\nD,2,0\nTotal,{},\nE,4,1\n"
    with pytest.warns(RulekitWarning, match=r"2 rows \(4, 7\) as a total"):
        assert len(read_table(csv_file(text.format(3)))) == 5
    assert len(read_table(csv_file(text.format(9)))) == 7


def test_a_caption_between_loans(cases):
    with pytest.warns(RulekitWarning, match='row 33 as a caption \\("Loans outside the policy'):
        assert read_table(cases / "section_line.csv")["id"].tolist() == list(range(100, 140))


@pytest.mark.parametrize("line", ["1042", "3;4;good", '"3,4,good"'])
def test_a_broken_row_is_no_caption(csv_file, line):
    with pytest.raises(RulekitError, match="row 42: it has 1 cell"):
        read_table(csv_file("a,b,y\n" + "1,2,good\n" * 40 + f"{line}\n1,2,bad\n"))


def test_a_stray_quote(cases):
    with pytest.raises(RulekitError, match="row 7: a quotation mark"):
        read_table(cases / "stray_quote.csv")


@pytest.mark.parametrize("seed", range(60))
def test_stray_quotes_lose_no_row(csv_file, monkeypatch, seed):
    chance = np.random.default_rng(seed)
    rows = [["firm", "late", "y"], *([f"Co{i}", str(i % 3), "good"] for i in range(30))]
    column = chance.integers(3)
    for row in chance.choice(31, chance.integers(1, 5), replace=False):
        column = column if chance.random() < 0.8 else chance.integers(3)
        rows[row][column] = str(chance.choice(['"{}', '{}"', '{}" x'])).format(rows[row][column])
    path = csv_file("".join(",".join(row) + "\n" for row in rows))
    monkeypatch.setattr(limits, "PART_BYTES", 100)
    for read in (read_applicants, lambda path: read_grid(path, ReadOptions(), bool).body):
        try:
            assert len(read(path)) == 30
        except RulekitError as error:
            assert re.search(r"row \d+:", str(error))


def test_an_address_of_several_lines_is_one_cell(csv_file):
    rows = [[1, "Own", "good"], [2, "12 High St, Flat 2\nLeeds, UK", "bad"]]
    assert read_table(csv_file(as_csv([["id", "home", "y"], *rows]))).to_numpy().tolist() == rows


def test_no_header(cases, xlsx_file):
    loans = read_table(cases / "no_header.csv", header_row=0)
    assert (list(loans), len(loans)) == (["column 1", "column 2", "column 3"], 40)
    assert loans.iloc[0].tolist() == ["H0", 0, "good"]
    workbook = xlsx_file(Loans=loans.to_numpy().tolist())
    assert read_table(workbook, header_row=0).equals(loans)
    for path in (cases / "no_header.csv", workbook):
        with pytest.warns(RulekitWarning, match="`header_row=0`"):
            read_table(path)


def test_the_first_cell_of_a_file_with_no_header_keeps_its_zeros(csv_file):
    assert read_table(csv_file("007,1\n105,2\n"), header_row=0)["column 1"][0] == "007"


def test_two_headers(cases):
    warnings.filterwarnings("ignore", ".*number formats of an xls")
    with pytest.raises(RulekitError, match="Pass `header_row=2`"):
        read_table(cases / "two_headers.xls")
    assert read_table(cases / "two_headers.xls", header_row=2)["LIMIT"][0] == 1000


def test_a_first_applicant_of_words_is_no_second_header(csv_file):
    assert len(read_applicants(csv_file("a,b\nunknown,refused\n1,2\n3,4\n"))) == 3


@pytest.mark.parametrize("name", ["spaces.txt", "spaces_aligned.txt"])
def test_spaces(cases, name):
    expected = pd.read_csv(cases / name, sep=r"\s+")
    assert expected.shape == (40, 3)
    assert read_table(cases / name).to_dict("list") == expected.to_dict("list")


@pytest.mark.parametrize("seed", SEEDS)
def test_any_padding_of_spaces(csv_file, monkeypatch, seed):
    chance = np.random.default_rng(seed)
    rows = [[str(chance.choice(["own, house", "rent"])), f"0{i}", "1,5"] for i in range(400)]
    lines = []
    for row in [["home", "code", "x"], *rows]:
        cells = [f'"{cell}"' if " " in cell else cell for cell in row]
        pads = [" " * n for n in chance.integers(0, 3, 4)]
        lines.append(pads[3] + " ".join(map(str.__add__, cells, pads)))
    monkeypatch.setattr(limits, "PART_BYTES", 500)
    assert read_applicants(csv_file(("\r\n" if seed % 2 else "\n").join(lines), "a.txt")) == rows


def test_a_gap_among_spaces_shifts_nothing(csv_file):
    assert read_applicants(csv_file("a b c\n1 2 3\n4  6\n7 8 9\n", "a.txt"))[1] == ["4", "", "6"]
    with pytest.raises(RulekitError, match="row 3: it has 2 cells"):
        read_table(csv_file(" a  b  c\n 1 20  3\n 4     6 \n17  8  9\n", "a.txt"))


def test_a_title_above_spaces(csv_file):
    with pytest.warns(RulekitWarning, match="row 2 was taken as the header"):
        loans = read_table(csv_file("Loan extract\nhome late y\n" + "H0 1 good\n" * 5, "a.txt"))
    assert loans.shape == (5, 3)


def test_one_column_of_phrases_is_not_split(csv_file):
    assert list(read_table(csv_file("loan purpose\nnew car\nused car\n"))) == ["loan purpose"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("part_bytes", [300, 4001, 50_000])
@pytest.mark.slow
def test_parts_have_the_encoding_of_the_whole(csv_file, monkeypatch, encoding, part_bytes):
    late = ["Peña", "García", "Cañón señor", "¿Qué año?", "Ibáñez", "José María"] * 20
    names = ["Smith"] * 8000 + ["Muñoz"] + ["Smith"] * 8000 + late
    path = csv_file(as_csv([["name", "x"], *([name, 1] for name in names)]).encode(encoding))
    monkeypatch.setattr(limits, "PART_BYTES", part_bytes * 10)
    assert read_table(path)["name"].tolist() == names
    assert [row[0] for row in read_applicants(path)] == names


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize("word", ["", "Total"])
def test_a_row_of_sums_is_a_total_with_no_label_in_front(csv_file, word, is_first):
    loans = [f"{row % 2},{100 * row},own" for row in range(1, 21)]
    total = [f"10,21000,{word}"]
    lines = [*total, *loans] if is_first else [*loans, *total]
    with pytest.warns(RulekitWarning, match="as a total"):
        table = read_table(csv_file("\n".join(["bad,amount,home", *lines])))
    assert list(table["amount"]) == list(range(100, 2001, 100))


def test_one_cell_that_equals_its_columns_sum_makes_no_total(csv_file):
    loans = [f"{row % 2},{100 * row},own" for row in range(1, 21)]
    assert len(read_table(csv_file("\n".join(["a,b,c", *loans, "1,21000,own"])))) == 21


@pytest.mark.parametrize(
    "late_row",
    [
        *("7,1.5,x", "007,1.5,x", "7,,", ",,", "", "7,n/a,x", "7,nan,x", "7, 1.5 ,x", "7,12,x"),
        *("7,1e400,x", "7,12345678901234567890,x", "7,1.5", "7,1.5,x,y", "id,rate,note"),
        *('7,"1.5","a,b"', '7,1.5,"a\nb"', '7,1.5,"a\n8,2.5,b"', '7,1.5,"open', "7,5%,x"),
    ],
)
def test_a_large_file_is_read_as_a_small_one_is(csv_file, monkeypatch, late_row):
    rows = [f"{row},{row / 8},{'xy'[row % 2]}" for row in range(1, 401)]
    path = csv_file("\n".join(["id,rate,note", *rows, late_row, "9,0.5,y", ""]))

    def outcome():
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                table = read_table(path)
            except RulekitError as error:
                return str(error)
        return table.to_csv(), list(table.dtypes), [str(each.message) for each in caught]

    as_small = outcome()
    monkeypatch.setattr(limits, "PART_BYTES", 1000)
    assert outcome() == as_small


def test_a_line_break_in_a_large_files_header_makes_no_row(csv_file, monkeypatch):
    monkeypatch.setattr(limits, "PART_BYTES", 1000)
    rows = [f"{row},{'xy'[row % 2]}" for row in range(1, 401)]
    table = read_table(csv_file("\n".join(['"loan\nid",note', *rows, ""])))
    assert list(table.iloc[:, 0]) == list(range(1, 401))
