"""A folder of Parquet files is read as one table, by `read_table` and by every command."""

import pandas as pd
import pytest

import rulekit
from rulekit import RulekitError, RulekitWarning, read_table
from rulekit.io.tables import ReadOptions, limits
from rulekit.io.tables.formats import read_grid_parts

OUTCOME = ("--target", "Status", "--bad", "bad")


def write(folder, name, **columns):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame(columns)
    table.set_axis([f"row {n}" for n in table.index]).to_parquet(folder / name)


def rows_in_any_order(table):
    """Every blank becomes None, since pandas 2 has both None and NaN in text."""
    cells = table.astype(object).where(table.notna(), None)
    return sorted(map(str, cells.to_numpy().tolist()))


@pytest.fixture
def folder(loans, tmp_path):
    """The example's loans by Home, which every book uses and which is sometimes blank."""
    for home, part in loans.groupby(loans["Home"].fillna("__HIVE_DEFAULT_PARTITION__")):
        write(tmp_path / "loans", f"Home={home}/0.parquet", **part.drop(columns="Home"))
    (tmp_path / "loans" / "_SUCCESS").touch()
    return tmp_path / "loans"


def test_columns_are_matched_by_name_and_taken_from_subfolders(tmp_path):
    write(tmp_path, "year=2023/branch=007/town=A%2FB/0.parquet", debt=[1, 2], job=[None, None])
    write(tmp_path, "year=2024/branch=012/town=NULL/0.parquet", job=["fixed"], debt=[2.5])
    write(tmp_path, "year=2025/empty.parquet", debt=[])
    write(tmp_path, "_temporary/0.parquet", debt=[99])
    table = read_table(tmp_path)
    assert table.astype(object).where(table.notna(), None).to_dict("list") == {
        "debt": [1, 2, 2.5],
        "job": [None, None, "fixed"],
        "year": [2023, 2023, 2024],
        "branch": ["007", "007", "012"],
        "town": ["A/B", "A/B", None],
    }


def test_a_number_on_a_cut_stays_there_beside_a_file_of_wider_floats(tmp_path):
    write(tmp_path, "a.parquet", ratio=pd.array([0.1], "float32"))
    write(tmp_path, "b.parquet", ratio=[0.1])
    assert read_table(tmp_path)["ratio"].tolist() == [0.1, 0.1]


def test_parts_join_small_files_and_cut_large_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PART_CELLS", 32)  # four rows
    for name, numbers in {"a": [0], "b": [1], "c": [2, 3], "d": range(4, 10)}.items():
        write(tmp_path, f"{name}.parquet", n=numbers)
    parts = [grid.body[0].tolist() for grid in read_grid_parts(tmp_path, ReadOptions())]
    assert parts == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


def test_what_is_not_one_table_is_refused(tmp_path):
    write(tmp_path, "a.parquet", debt=[1])
    write(tmp_path, "b.parquet", debt=["high"])
    with pytest.raises(RulekitError, match="debt has incompatible types"):
        read_table(tmp_path)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(RulekitError, match="rows that were deleted"):
        read_table(tmp_path)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_score_decides_a_folder_as_it_does_the_rows(run, book, loans, folder, tmp_path, suffix):
    assert "Home" in book.used_columns
    rulekit.save(book, tmp_path / "book.json")
    out = tmp_path / f"scored{suffix}"
    assert run("score", tmp_path / "book.json", folder, "--out", out).status == 0
    scored = read_table(out)
    expected = pd.concat([loans, book.apply(loans)["rule"]], axis=1)
    columns = list(expected.columns)
    assert rows_in_any_order(scored[columns]) == rows_in_any_order(expected)


def test_a_file_that_lacks_a_column_is_not_decided_as_blank(run, book, loans, folder, tmp_path):
    rulekit.save(book, tmp_path / "book.json")
    write(folder, "late.parquet", **loans.head().drop(columns="Income"))
    result = run("score", tmp_path / "book.json", folder)
    assert result.status == 2 and 'late.parquet: there is no column "Income"' in result.err
    with pytest.warns(RulekitWarning, match='some of its files lack "Income"'):
        assert len(read_table(folder)) == len(loans) + 5


@pytest.mark.parametrize("name", ["scored.parquet", "Home=rent/0.parquet"])
def test_no_output_joins_or_replaces_the_data(run, book, folder, tmp_path, name):
    rulekit.save(book, tmp_path / "book.json")
    result = run("score", tmp_path / "book.json", folder, "--out", folder / name, "--force")
    assert result.status == 2 and "would change the data" in result.err


@pytest.mark.slow
def test_the_other_commands_read_a_folder(run, folder, tmp_path):
    saved = tmp_path / "out" / "book.json"
    (tmp_path / "policy.txt").write_text("Home = 'rent'")
    assert run("build", folder, *OUTCOME, "--max-rules", 4, "--out", saved.parent).status == 0
    # The rows are recognised, and so held out as before.
    assert "Hold-out" in run("check", saved, "--data", folder).out
    assert "4,454" in run("monitor", saved, folder).out
    assert run("compare", saved, saved, "--data", folder).status == 0
    assert "973" in run("backtest", tmp_path / "policy.txt", folder, *OUTCOME).out
