"""Files of SAS, Stata, SPSS and Weka, and zip archives."""

import struct
import zipfile
from datetime import date

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

from rulekit.errors import RulekitError, RulekitWarning
from rulekit.io.tables import ReadOptions, read_table
from rulekit.io.tables.formats import read_grid, read_grid_parts

WRITERS = {
    "a.sas7bdat": pyreadstat.write_sas7bdat,
    "v5.xpt": lambda *given, **more: pyreadstat.write_xport(*given, file_format_version=5, **more),
    "v8.xpt": pyreadstat.write_xport,
    "a.dta": pyreadstat.write_dta,
    "a.sav": pyreadstat.write_sav,
    "a.zsav": lambda *given, **more: pyreadstat.write_sav(*given, compress=True, **more),
}


def grid_of(path):
    return read_grid(path, ReadOptions(), bool)


@pytest.mark.parametrize("name", ["loans.arff", "loans.dta", "loans.sav", "v8.xpt", "one_csv.zip"])
def test_forty_rows(cases, name):
    loans = read_table(cases / name)
    assert len(loans) == 40 and set(loans["y"]) == {"good", "bad"}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("seed", range(3))
def test_a_package_gives_what_its_csv_gives(tmp_path, name, seed):
    chance = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "code": chance.choice(["007", "012", "105"], 50),
            "home": chance.choice(["Société", "NA", ""], 50),
            "income": chance.choice([0, 1250.5, -3, np.nan], 50),
            "opened": chance.choice([date(2025, 1, 31), date(9999, 12, 31), None], 50),
        }
    )
    table.to_csv(tmp_path / "a.csv", index=False)
    WRITERS[name](table, tmp_path / name, column_labels={"income": "Monthly income"})
    assert_frame_equal(read_table(tmp_path / name), read_table(tmp_path / "a.csv"))
    assert grid_of(tmp_path / name).labels == {"income": "Monthly income"}


@pytest.mark.parametrize("name", ["a.dta", "a.sav"])
def test_value_labels(tmp_path, name):
    table = pd.DataFrame({"home": [1, 2, 1], "age": [30, 99, 41]})
    labels = {"home": {1: "Rent", 2: "Own"}, "age": {99: "Not given"}}
    WRITERS[name](table, tmp_path / name, variable_value_labels=labels)
    assert grid_of(tmp_path / name).value_labels == {
        "home": {"1": "Rent", "2": "Own"},
        "age": {"99": "Not given"},
    }
    assert read_table(tmp_path / name).iloc[1].tolist() == ["2", 99]
    assert read_table(tmp_path / name, numeric="home")["home"].tolist() == [1, 2, 1]


@pytest.mark.parametrize(
    ("name", "cells", "declared", "shown"),
    [
        ("a.sas7bdat", ["A", "Z"], {"missing_user_values": {"x": ["A", "Z"]}}, '".A", ".Z"'),
        ("a.dta", ["a", "z"], {"missing_user_values": {"x": ["a", "z"]}}, '".a", ".z"'),
        ("a.sav", [-1, 98], {"missing_ranges": {"x": [-1, {"lo": 97, "hi": 99}]}}, '"-1", "98"'),
    ],
)
def test_special_missing_values(tmp_path, listed, name, cells, declared, shown):
    table = pd.DataFrame({"x": [1.5, *cells, np.nan], "y": ["A", "Z", "A", "Z"]})
    WRITERS[name](table, tmp_path / name, **declared)
    with pytest.warns(RulekitWarning, match=f'"x".*{shown} were read as blank, in 2 of'):
        loans = read_table(tmp_path / name)
    assert (listed(loans["x"]), listed(loans["y"])) == (
        [1.5, None, None, None],
        ["A", "Z", "A", "Z"],
    )


def test_special_missing_values_in_a_transport_file(tmp_path, listed):
    path = tmp_path / "a.xpt"
    pyreadstat.write_xport(pd.DataFrame({"x": [1.5, np.nan]}), path)
    path.write_bytes(path.read_bytes().replace(b"." + bytes(7), b"A" + bytes(7)))
    with pytest.warns(RulekitWarning, match='".A"'):
        assert listed(read_table(path)["x"]) == [1.5, None]


@pytest.mark.parametrize("encoding", ["cp1252", "latin_1", "mac_roman"])
def test_the_encoding_of_a_transport_file(cases, csv_file, encoding):
    whole = (cases / "loans.xpt").read_bytes()
    path = csv_file(whole.replace("Société".encode(), "Société  ".encode(encoding)), "a.xpt")
    assert read_table(path, encoding=encoding)["home"][0] == "Société"
    with pytest.raises(RulekitError, match="Pass `encoding=`"):
        read_table(path)


def test_deleted_sas_rows(tmp_path):
    """A compressed file marks a deleted row in its pointer, and counts it beside the total."""
    path = tmp_path / "a.sas7bdat"
    table = pd.DataFrame({"x": [1.0, 2.0, 3.0], "memo": ["a" * 64] * 3})
    pyreadstat.write_sas7bdat(table, path, row_compress=True)
    data = bytearray(path.read_bytes())
    counts = data.index(struct.pack("<3q", 72, 3, 0))  # the row's length, all rows, deleted rows
    data[counts + 16] = 1
    data[data.index(b"\x04\x01" + bytes(6))] = 5
    path.write_bytes(data)
    assert read_table(path)["x"].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("name", "display", "stored", "day"),
    [
        ("a.dta", "%tm", 780, "2025-01-01"),
        ("a.dta", "%tq", 261, "2025-04-01"),
        ("a.dta", "%tdDD/NN/CCYY", 23772, "2025-01-31"),
        ("v8.xpt", "MONYY7.", 23772, "2025-01-31"),
        ("a.sas7bdat", "YYMMN6.", 23772, "2025-01-31"),
        ("a.sas7bdat", "DATETIME20.", 23772 * 86400, "2025-01-31"),
    ],
)
def test_display_formats_of_dates(tmp_path, listed, name, display, stored, day):
    table = pd.DataFrame({"x": [stored, np.nan]})
    WRITERS[name](table, tmp_path / name, variable_format={"x": display})
    assert listed(read_table(tmp_path / name)["x"]) == [pd.Timestamp(day), None]


def test_statas_single_precision(tmp_path):
    pd.DataFrame({"x": np.float32([0.1, 0.3])}).to_stata(tmp_path / "a.dta")
    assert read_table(tmp_path / "a.dta")["x"].tolist() == [0.1, 0.3]


@pytest.mark.parametrize("name", ["loans.dta", "loans.sav", "v8.xpt", "one_csv.zip"])
@pytest.mark.parametrize("share", [0, 0.1, 0.6, 0.9])
def test_a_file_cut_short(cases, csv_file, name, share):
    whole = (cases / name).read_bytes()
    with pytest.raises(RulekitError, match=name):
        read_table(csv_file(whole[: int(len(whole) * share)], name))


ARFF = """% A comment
@RELATION loans
@ATTRIBUTE 'due date' DATE "yyyy-MM-dd"
@ATTRIBUTE grade {1, 2} % by the bureau
@ATTRIBUTE name string
@ATTRIBUTE late integer
@DATA
2025-01-31,1,'Muñoz, J',1.5
?,2,?,?
"""


def test_arff(csv_file, listed):
    loans = read_table(csv_file(ARFF, "a.arff"))
    assert listed(loans.iloc[0]) == [pd.Timestamp("2025-01-31"), "1", "Muñoz, J", 1.5]
    assert listed(loans.iloc[1]) == [None, "2", None, None]
    for line in ("?,3,?,?", "?,2,?", "?,2,?,many", "?,2,'open,1", "{4 1}"):
        with pytest.raises(RulekitError, match=r"ARFF.*line 10"):
            read_table(csv_file(ARFF + line, "a.arff"))


def test_arff_with_escapes_and_sparse_rows(csv_file, listed):
    rows = [r""" ? , '2' , "O\'Neil \"\u00e9\" 5\%" , 1e2""", "% no row", "{0 ?, 2 'a, b'}"]
    loans = read_table(csv_file(ARFF + "\r\n".join(rows), "a.arff"))
    assert listed(loans.iloc[2]) == [None, "2", 'O\'Neil "é" 5%', 100]
    assert listed(loans.iloc[3]) == [None, "1", "a, b", 0]


@pytest.fixture
def zipped(tmp_path, cases):
    def write(*names):
        with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name in names:
                archive.write(cases / name, f"data/{name}")
                archive.writestr(f"__MACOSX/data/._{name}", "")
            archive.writestr("README.txt", "Loans of 2025")
        return tmp_path / "a.zip"

    return write


@pytest.mark.parametrize("name", ["tabs_utf16.txt", "loans.sas7bdat", "loans.arff"])
def test_a_zip_of_one_table(cases, zipped, name):
    assert_frame_equal(read_table(zipped(name)), read_table(cases / name))
    (part,) = read_grid_parts(zipped(name), ReadOptions())
    assert len(part.body) == len(read_table(cases / name))


def test_messages_name_the_archive(zipped):
    with pytest.raises(RulekitError, match=r'a.zip, file "data/typo_in_number.csv", row 10'):
        read_table(zipped("typo_in_number.csv"))
    with pytest.raises(RulekitError, match=r'several files: "data/clean\.csv", "data/v8\.xpt"'):
        read_table(zipped("clean.csv", "v8.xpt"))
    with pytest.raises(RulekitError, match="no table"):
        read_table(zipped())
