import warnings
from pathlib import Path

import openpyxl
import pytest

from rulekit.errors import RulekitWarning


@pytest.fixture(autouse=True)
def _no_unexpected_warning():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "(?!.*(every dash|suspiciously))", RulekitWarning)
        yield


@pytest.fixture
def cases():
    return Path(__file__).parent / "cases"


@pytest.fixture
def csv_file(tmp_path):
    def write(content, name="loans.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def column_file(csv_file):
    """A file whose column `x` holds the given cells."""

    def write(cells, delimiter=","):
        rows = [f'{i}{delimiter}"{cell}"' for i, cell in enumerate(cells)]
        return csv_file("\n".join([f"id{delimiter}x", *rows, ""]))

    return write


@pytest.fixture
def xlsx_file(tmp_path):
    def write(**sheets):
        workbook = openpyxl.Workbook()
        workbook.remove(workbook.active)
        for name, rows in sheets.items():
            sheet = workbook.create_sheet(name)
            for row in rows:
                sheet.append(row)
        workbook.save(tmp_path / "loans.xlsx")
        return tmp_path / "loans.xlsx"

    return write


@pytest.fixture
def listed():
    """A column as a list, with None for its blanks."""
    return lambda column: column.astype(object).where(column.notna(), None).tolist()
