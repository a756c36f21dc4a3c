"""What a file shows of its numbers is never guessed, and reaches the book."""

import pandas as pd
import pytest
from tables import learn

import rulekit
from rulekit import RulekitError

RATES = pd.DataFrame({"rate": ["5%", "15%"] * 20, "y": ["good", "bad"] * 20})


@pytest.mark.parametrize(
    "text",
    [
        "Income;Price;Assets\n1.290;846,50;0.0\n990;900,25;0.0\n",
        "Assets;Income;Price\n" + "0.0;1.291;846,50\n0.0;991;900\n" * 200,
        "Price;Income\n846,50;1.291\n900,25;1.292\n12,5;1.293\n3,5;0.0\n4,5;0.5\n1,5;1.294\n",
        "Income;Assets\n1.290;0.0\n990;12.5\n",
        "Assets;Income\n0.0;1.290\n12.5;990\n",
    ],
)
def test_a_file_with_both_decimal_marks_asks_which_is_meant(text, csv_file):
    with pytest.raises(RulekitError, match=r'"Income".*could be 1.29\d? or 129\d.*`decimal='):
        rulekit.read_table(csv_file(text))


def test_columns_with_different_marks_are_read_if_no_cell_is_in_doubt(csv_file):
    table = rulekit.read_table(csv_file("Price;Assets\n846,50;0.0\n900,25;12.5\n"))
    assert table.to_dict("list") == {"Price": [846.5, 900.25], "Assets": [0, 12.5]}


def test_a_source_may_be_one_sheet_of_several(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        pd.DataFrame({"a": [1, 2], "b": [3, 4]}).to_excel(writer, sheet_name="other", index=False)
        RATES.to_excel(writer, sheet_name="loans", index=False)
    loans = rulekit.read_table(tmp_path / "a.xlsx", sheet="loans")
    rulekit.read_table(tmp_path / "a.xlsx", sheet="other")
    assert learn(loans[:30], source=tmp_path / "a.xlsx").schema["rate"].format.symbol == "%"


@pytest.mark.parametrize("read_first", [True, False])
def test_a_source_may_have_a_bad_cell_in_an_excluded_column(read_first, tmp_path):
    RATES.assign(ref=[*range(39), "12O"]).to_csv(tmp_path / "a.csv", index=False)
    loans = RATES.assign(rate=[0.05, 0.15] * 20, ref=0)
    if read_first:
        loans = rulekit.read_table(tmp_path / "a.csv", exclude="ref")
    book = learn(loans, exclude="ref", source=tmp_path / "a.csv")
    assert book.schema["rate"].format.symbol == "%"
