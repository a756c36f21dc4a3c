"""Editing a workbook as a person would, and reading what a spreadsheet program makes of it."""

import io
import itertools
import re
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
from engines import libreoffice, libreoffice_all
from openpyxl.utils import get_column_letter

from rulekit import export
from rulekit.export.excel import calculators
from rulekit.export.excel.sheet import cell_text, cell_xml
from rulekit.io.book_json import to_json
from rulekit.io.output.guard import Guard

ENGINE_SHEETS = ("engine", "engine for batch")
EMPTY_SHEET = b'<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"/>'
_written = {}


def write_workbook(book, path):
    """Many tests edit the workbook of one book, which is rendered only once."""
    key = to_json(book), calculators.BATCH_ROWS
    if key in _written:
        Guard(book=book).write({Path(path): _written[key]})
    else:
        export.to_excel(book, path)
        _written[key] = Path(path).read_bytes()


def parts_of(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file


def engine_parts(sheet_names):
    """The file that holds each hidden sheet of formulas, by the sheet's name."""
    return {
        name: f"xl/worksheets/sheet{number}.xml"
        for number, name in enumerate(sheet_names, start=1)
        if name in ENGINE_SHEETS
    }


def header_row(sheet, title):
    return next(row[0].row for row in sheet.iter_rows(max_col=1) if row[0].value == title)


class Shared(float):
    """What a cell shows of a shared cut. Any sum with it is a plain number, as if typed over."""

    formula = ""


def put(cell, value):
    cell.value = None
    if isinstance(value, Shared):
        cell.value = value.formula
    elif isinstance(value, str):
        cell.value = cell_text(value) or None
        cell.data_type = "s" if value else "n"
    elif pd.notna(value):
        cell.value = value


class Editor:
    def __init__(self, book, path):
        write_workbook(book, path)
        # Nobody edits the hidden formulas, so they go round openpyxl, which is slow over them.
        parts = parts_of(path)
        names = re.findall('<sheet [^>]*?name="(.*?)"', parts["xl/workbook.xml"].decode())
        self._engines = {name: parts[part] for name, part in engine_parts(names).items()}
        parts |= dict.fromkeys(engine_parts(names).values(), EMPTY_SHEET)
        self.path, self.workbook = path, openpyxl.load_workbook(zipped(parts))
        for sheet in self.workbook:
            sheet._images.clear()  # openpyxl cannot save a picture twice
        self.sheet = self.workbook["Edit"]
        self.top = header_row(self.sheet, "Rule")
        titles = [cell.value for cell in self.sheet[self.top] if cell.value != "Status"]
        spare = (f"new_term_{number}" for number in itertools.count(1))
        self.keys = [
            next(spare) if title == "(new term)" else title.lower().replace(" ", "_")
            for title in titles
        ]
        body = self.sheet.iter_rows(self.top + 1, max_col=len(titles), values_only=True)
        self.rows = [dict(zip(self.keys, row, strict=True)) for row in body if any(row)]
        for row in self.rows:
            if str(formula := row["value"]).startswith("=cut_"):
                row["value"] = Shared(self.cut(formula).value)
                row["value"].formula = formula

    def cut(self, formula):
        """The cell on the Fields sheet to which a formula such as =cut_3 refers."""
        number = int(formula.removeprefix("=cut_"))
        return next(row[2] for row in self.workbook["Fields"].rows if row[0].value == number)

    def name_term(self, key, name):
        self.sheet.cell(self.top, self.keys.index(key) + 1).value = name

    def find(self, rule, field=None):
        return next(
            row for row in self.rows if row.get("rule") == rule and row.get("field") == field
        )

    def address(self, row, key):
        at = next(index for index, each in enumerate(self.rows) if each is row)
        return f"Edit!{get_column_letter(self.keys.index(key) + 1)}{self.top + 1 + at}"

    def add(self, **cells):
        self.rows.append(cells)
        return cells

    def delete(self, rule):
        self.rows = [row for row in self.rows if row["rule"] != rule]

    def add_field(self, name, kind, levels=None):
        sheet = self.workbook["Fields"]
        rows = sheet.iter_rows(header_row(sheet, "Field"))
        cells = next(row for row in rows if row[0].value is None)
        cells[0].value, cells[2].value, cells[3].value = name, kind, levels

    def paste(self, applicants):
        sheet = self.workbook["Batch"]
        top = header_row(sheet, "Rule")
        first = [cell.value for cell in sheet[top]].index("Reason") + 2
        for cell in sheet[top][first - 1 :]:
            cell.value = None
        table = applicants.assign(number=range(len(applicants))).iloc[:, ::-1]
        for column, (name, values) in enumerate(table.items(), start=first):
            for row, value in enumerate([name, *values.tolist()], start=top):
                put(sheet.cell(row, column), value)

    def enter(self, applicant):
        for name, cell, _ in self.workbook["Applicant"].iter_rows(max_col=3):
            if name.value in applicant:
                put(cell, applicant[name.value])

    def save(self):
        for offset, cells in enumerate(self.sheet.iter_rows(self.top + 1, max_col=len(self.keys))):
            row = self.rows[offset] if offset < len(self.rows) else {}
            for key, cell in zip(self.keys, cells, strict=True):
                put(cell, row.get(key))
        self.workbook.save(saved := io.BytesIO())
        parts = parts_of(saved)
        for name, part in engine_parts(self.workbook.sheetnames).items():
            parts[part] = self._engines[name]
        Path(self.path).write_bytes(zipped(parts).getvalue())
        return self.path

    def calculate(self, program=libreoffice):
        return Calculated(program(self.save()))


def calculate_all(editors):
    return [Calculated(path) for path in libreoffice_all([editor.save() for editor in editors])]


class Calculated:
    def __init__(self, path):
        self.path = path
        self.workbook = openpyxl.load_workbook(path, data_only=True, read_only=True)

    def rows(self, name):
        """Only some programs save a formula's empty text as an empty cell."""
        rows = self.workbook[name].iter_rows(values_only=True)
        return [tuple(None if cell == "" else cell for cell in row) for row in rows]

    def text(self, name):
        return " ".join(str(cell) for row in self.rows(name) for cell in row if cell)

    def table(self, name):
        rows = self.rows(name)
        top = next(index for index, row in enumerate(rows) if row[0] == "Rule")
        width = rows[top].index("Reason") + 1 if name == "Batch" else len(rows[top])
        return pd.DataFrame([row[:width] for row in rows[top + 1 :]], columns=rows[top][:width])

    @property
    def applicant(self):
        return form_results(self.rows("Applicant"))


def form_results(rows):
    """The form has its answers on the left, and its reasons on the right."""
    return {row[0]: row[1] for row in rows} | {row[2]: row[3] for row in rows}


def type_into(path, cells_by_sheet):
    """Fill empty cells, by (row, column). Unlike openpyxl, this keeps every stored value."""
    parts = parts_of(path)
    for number, cells in cells_by_sheet.items():
        part = f"xl/worksheets/sheet{number}.xml"
        rows = parts[part].decode().split("</row>")
        places = {int(re.search(r'<row r="(\d+)"', row)[1]): at for at, row in enumerate(rows[:-1])}
        for (row, column), value in sorted(cells.items()):
            address, at = f"{get_column_letter(column)}{row}", places[row]
            typed = cell_xml(address, value if pd.notna(value) else None)
            empty = re.search(f'<c r="{address}"[^>]*/>', rows[at])
            rows[at] = rows[at].replace(empty[0], typed) if empty else rows[at] + typed
        parts[part] = "</row>".join(rows).encode()
    Path(path).write_bytes(zipped(parts).getvalue())
