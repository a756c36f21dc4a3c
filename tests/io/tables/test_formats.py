import gzip
import zipfile
from datetime import date
from decimal import Decimal

import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from rulekit.errors import RulekitError, RulekitWarning
from rulekit.io.tables import limits, read_table

TABLE = [["age", "home"], [30, "Rent"], [41, "Own"]]


def test_the_clean_file(cases):
    loans = read_table(cases / "clean.csv")
    assert loans.index.equals(pd.RangeIndex(40))
    day = pd.Timestamp("2025-03-15")
    assert loans.iloc[2].tolist() == ["007", "NA", "Rent", 914.96, 0.43, day, "good"]
    assert set(loans["home"]) == {"Rent", "Own", "None", "Société"}
    assert loans["income"].isna().sum() == 4


@pytest.mark.parametrize(
    "name", ["semicolon_cp1252.csv", "tabs_utf16.txt", "currency_percent_bom.csv"]
)
def test_other_spellings_of_the_clean_file(cases, name):
    assert_frame_equal(read_table(cases / name), read_table(cases / "clean.csv"), check_exact=True)


@pytest.mark.parametrize(
    ("name", "warning"),
    [
        ("title_rows.xlsx", "row 3 was taken as the header"),
        ("title_rows.xls", "row 3 was taken as the header"),
        ("title_rows.ods", "row 3 was taken as the header"),
        ("title_and_total.csv", 'row 24 as empty; row 45 as a total ("Total")'),
        ("target_case_and_spaces.csv", '"GOOD " was read as "good"'),
    ],
)
def test_untidy_copies_of_the_clean_file(cases, name, warning):
    with pytest.warns(RulekitWarning) as caught:
        loans = read_table(cases / name)
    assert any(warning in str(each.message) for each in caught)
    assert_frame_equal(loans, read_table(cases / "clean.csv"), check_exact=True)


def test_chinese_text(cases):
    tennis = read_table(cases / "tennis_gbk.csv")
    assert tennis["天气"].value_counts().to_dict() == {"晴": 5, "雨": 5, "阴": 4}


def test_gzip(cases, csv_file):
    packed = gzip.compress((cases / "semicolon_cp1252.csv").read_bytes())
    assert_frame_equal(read_table(csv_file(packed, "a.csv.gz")), read_table(cases / "clean.csv"))
    with pytest.raises(RulekitError, match="cut short"):
        read_table(csv_file(packed[:-40], "a.csv.gz"))


def test_one_late_accent(csv_file):
    loans = read_table(csv_file("age,home\n" + "30,Rent\n" * 30_000 + "41,Société\n"))
    assert loans["home"].iloc[-1] == "Société"


def test_encoding_option(csv_file):
    path = csv_file("age,home\n30,Rent\n41,Crèche\n".encode("cp1252"))
    assert read_table(path, encoding="cp1252")["home"][1] == "Crèche"
    with pytest.raises(RulekitError, match=r"row 3: this is not utf-8 text.*`encoding="):
        read_table(path, encoding="utf-8")


@pytest.mark.parametrize("name", ["loans.sas7bdat", "loans.xpt"])
def test_sas(cases, listed, name):
    loans = read_table(cases / name)
    assert listed(loans["branch"]) == ["007", "012", "105"]
    assert listed(loans["home"]) == ["Société", "None", None]
    assert listed(loans["income"]) == [3320.2, 0.0, None]
    assert loans["opened"][0] == pd.Timestamp("2025-01-13")


def test_a_transport_file_keeps_last_rows_that_end_blank(cases):
    assert read_table(cases / "blank_ending.xpt")["score"].tolist() == [1, 2, 3]


def test_parquet(tmp_path, listed):
    pd.DataFrame(
        {
            "key": ["007", "012"],
            "rate": pd.Series([0.1, 0.3], dtype="float32"),
            "debt": [Decimal("1.234"), None],
            "account": pd.Series([2**60 + 1, None], dtype="Int64"),
            "owner": [True, None],
            "home": pd.Categorical(["NA", "Own"]),
            "opened": [date(2025, 1, 2), None],
        }
    ).set_index("key").to_parquet(tmp_path / "a.parquet")
    assert {name: listed(c) for name, c in read_table(tmp_path / "a.parquet").items()} == {
        "key": ["007", "012"],
        "rate": [0.1, 0.3],
        "debt": [1.234, None],
        "account": [str(2**60 + 1), None],
        "owner": [True, None],
        "home": ["NA", "Own"],
        "opened": [pd.Timestamp("2025-01-02"), None],
    }


def test_choosing_a_sheet(xlsx_file):
    path = xlsx_file(Train=TABLE, Later=[TABLE[0], [55, "Own"]])
    with pytest.raises(RulekitError, match=r'"Train", "Later". Pass `sheet=`'):
        read_table(path)
    assert read_table(path, sheet="later")["age"].tolist() == [55]
    assert read_table(path, sheet="1")["age"].tolist() == [30, 41]
    with pytest.raises(RulekitError, match='Did you mean "Train"'):
        read_table(path, sheet="Trian")
    with pytest.warns(RulekitWarning, match='"Loans" was read, and not "Notes"'):
        assert len(read_table(xlsx_file(Notes=[["Read me"]], Loans=TABLE, Unused=[]))) == 2


def test_stored_numbers_ignore_the_decimal_mark(xlsx_file):
    path = xlsx_file(Loans=[["x"], [1.234], ["2,5"], ["3,75"]])
    assert read_table(path)["x"].tolist() == [1.234, 2.5, 3.75]


@pytest.mark.parametrize("cell", ["#DIV/0!", "=1+1"])
def test_a_formula_without_a_value_is_reported(xlsx_file, listed, cell):
    with pytest.warns(RulekitWarning, match='row 4, column "age".*read as blank'):
        loans = read_table(xlsx_file(Loans=[*TABLE, [cell, "Own"]]))
    assert listed(loans["age"]) == [30, 41, None]


def test_the_content_decides_what_an_xls_is(cases, csv_file):
    assert read_table(csv_file("a\tb\n1\t2\n", "a.xls"))["b"].tolist() == [2]
    with pytest.raises(RulekitError, match="not a table"):
        read_table(csv_file("<html><table></table></html>", "a.xls"))


@pytest.mark.parametrize(
    "name", ["title_rows.xlsx", "title_rows.xls", "title_rows.ods", "loans.sas7bdat", "loans.xpt"]
)
@pytest.mark.parametrize("share", [0, 0.1, 0.6])
def test_a_file_cut_short(cases, csv_file, name, share):
    whole = (cases / name).read_bytes()
    with pytest.raises(RulekitError, match=name):
        read_table(csv_file(whole[: int(len(whole) * share)], name))


def test_no_file(tmp_path):
    with pytest.raises(RulekitError, match=r"gone\.xlsx: cannot read it"):
        read_table(tmp_path / "gone.xlsx")
    with pytest.raises(RulekitError, match="folder"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    ("limit", "name"),
    [
        ("MAX_ROWS", "clean.csv"),
        ("MAX_COLUMNS", "clean.csv"),
        ("MAX_TEXT_BYTES", "clean.csv"),
        ("MAX_ROWS", "loans.sas7bdat"),
        ("MAX_WORKBOOK_BYTES", "title_rows.xlsx"),
    ],
)
def test_limits(cases, monkeypatch, limit, name):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(RulekitError, match="more than 2 "):
        read_table(cases / name)


def test_a_sheet_with_too_many_cells(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = "x"
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(RulekitError, match=r"max 100000000.*too many cells"):
        read_table(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    "option",
    [
        {"decimal": ";"},
        {"delimiter": "::"},
        {"header_row": -1},
        {"encoding": "x"},
        {"date_order": "y"},
    ],
)
def test_bad_options(cases, option):
    with pytest.raises(RulekitError, match=f"`{next(iter(option))}=` must be"):
        read_table(cases / "clean.csv", **option)


def test_a_guess_that_gives_control_codes_is_refused(tmp_path):
    jobs = ["Büro", "Geschäftsführer", "Sales", "Other"] * 50
    path = tmp_path / "dos.csv"
    lines = ["id,job", *(f"{row},{job}" for row, job in enumerate(jobs))]
    path.write_bytes("\n".join(lines).encode("cp850"))
    assert list(read_table(path, encoding="cp850")["job"]) == jobs
    with pytest.raises(RulekitError, match="cp850"):
        read_table(path)


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("Geschäft", "mac_roman"), ("Muñoz", "cp850"), ("Città", "cp850"), ("São João", "cp850")],
)
def test_a_doubtful_encoding_is_named(csv_file, word, encoding):
    path = csv_file(f"id,note\n1,{word}\n2,none\n".encode(encoding))
    assert read_table(path, encoding=encoding)["note"][0] == word
    with pytest.warns(RulekitWarning, match="the encoding seems to be.*`encoding="):
        read_table(path)


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("北京", "gbk"), ("台北", "big5"), ("ｶﾀｶﾅ", "shift_jis"), ("100 € prêt", "iso8859_15")],
)
def test_a_word_is_never_misread_as_western_in_silence(csv_file, recwarn, word, encoding):
    rows = "".join(f"{row},{word if row % 2 else 'none'}\n" for row in range(300))
    table = read_table(csv_file(f"id,note\n{rows}".encode(encoding)))
    assert table["note"][1] == word or "the encoding seems" in str(recwarn.pop().message)


def test_a_packed_table_may_have_a_name_too_long_for_this_system(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("贷" * 90 + ".csv", "age,home\n30,Rent\n")
    assert list(read_table(tmp_path / "a.zip")["age"]) == [30]


def test_a_workbook_with_a_damaged_index_is_not_called_an_archive(tmp_path):
    path = tmp_path / "a.xlsx"
    pd.DataFrame({"age": [30, 41]}).to_excel(path)
    path.write_bytes(path.read_bytes().replace(b"PK\x01\x02", b"lost"))
    with pytest.raises(RulekitError, match="cannot be read as a workbook"):
        read_table(path)
