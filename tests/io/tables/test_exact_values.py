"""Numbers and dates arrive as they were written."""

import numpy as np
import pandas as pd
import pytest

import rulekit
from rulekit.errors import RulekitError, RulekitWarning
from rulekit.io.tables import read_table
from rulekit.model.periods import rows_by_group


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("blanks", [0, 1])
def test_long_negative_integers_keep_their_digits(column_file, tmp_path, listed, seed, blanks):
    ids = (-np.random.default_rng(seed).integers(10**15, 2**63, 20)).tolist() + [None] * blanks
    texts = [each and str(each) for each in ids]
    assert listed(read_table(column_file(text or "" for text in texts))["x"]) == texts
    pd.DataFrame({"x": pd.array(ids, "Int64")}).to_parquet(tmp_path / "a.parquet")
    assert listed(read_table(tmp_path / "a.parquet")["x"]) == texts


@pytest.mark.parametrize("zone", ["-05:00", "+0930", "Z", " +14", ""])
@pytest.mark.parametrize("time", ["01-31T23:30", "01-01 00:10:05", "01-31T23:59:59.25"])
def test_a_zoned_time_falls_in_the_month_that_is_written(column_file, time, zone):
    text = f"2025-{time}{zone}"
    from_file = read_table(column_file([text, "2025-01-15T12:00+01:00"]))
    for table in (
        from_file,
        pd.DataFrame({"x": [text]}),
        pd.DataFrame({"x": [pd.Timestamp(text)]}),
    ):
        assert list(rows_by_group(table, "x")) == ["2025-01"]


@pytest.mark.parametrize("cells", [["0", "01", "02"], ["00", "01", "02"]])
def test_padded_counts(column_file, cells):
    path = column_file(cells * 5)
    with pytest.warns(RulekitWarning, match=r'`numeric=\["x"\]`'):
        assert read_table(path)["x"].tolist() == cells * 5
    assert read_table(path, numeric="X")["x"].tolist() == [0, 1, 2] * 5


def test_a_numeric_column_holds_only_numbers(column_file):
    with pytest.raises(RulekitError, match='row 3, column "x": "many" is not a number'):
        read_table(column_file(["01", "many"]), numeric=["x"])
    with pytest.raises(RulekitError, match="both numeric and categorical"):
        read_table(column_file(["01"]), numeric=["x"], categorical=["x"])


def test_numeric_in_learn():
    table = pd.DataFrame({"x": ["01", "02", "07"] * 20, "y": ["good", "good", "bad"] * 20})
    book = rulekit.learn(table, target="y", bad="bad", numeric="x")
    assert book.apply(pd.DataFrame({"x": ["01", "09"]}))["decision"].tolist() == [
        "approve",
        "decline",
    ]
    with pytest.raises(RulekitError, match='"two" is not a number'):
        rulekit.learn(table.replace("02", "two"), target="y", bad="bad", numeric="x")


@pytest.mark.parametrize("typed", ["own\u00a0house", "ｏｗｎ house"])
def test_a_level_that_only_looks_the_same(column_file, typed):
    with pytest.warns(RulekitWarning, match='was read as "own house"'):
        assert set(read_table(column_file([typed, "own house", "own house"]))["x"]) == {"own house"}
