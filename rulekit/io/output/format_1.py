"""Releases of format 1 put no mark in their files, which are recognised here by their shape.

This describes what those releases wrote, so it must not follow later changes to the writers.
"""

import json
import re
import tomllib
import zipfile
from pathlib import Path

import tomli_w

from rulekit.errors import RulekitError
from rulekit.io.book_json import format_json

_SETTINGS_HEADER = "# Repeat this run with: rulekit build --config THIS_FILE\n"
_HTML = rb'<!DOCTYPE html>\n<html lang="\w+">\n<head>\n.*--ink: #1f2933; .*</html>\n?'
_PMML = rb'<\?xml [^\n]*\n<PMML [^\n]*\n[^\n]*\n *<Application name="rulekit" .*</PMML>\n'
_DMN = rb'<\?xml [^\n]*\n<definitions [^\n]* exporter="rulekit" .*</definitions>\n'
_TEXT_SHAPES = {
    ".html": _HTML,
    ".htm": _HTML,
    ".pmml": _PMML,
    ".dmn": _DMN,
    ".xml": _PMML + b"|" + _DMN,
    ".svg": rb'<\?xml (?!.*<!--)[^\n]*\n<!DOCTYPE svg .*<g id="leaf&#45;.*</g>\n</svg>\n',
    ".dot": rb"digraph rulebook \{\n\tgraph \[layout=nop2 .*\n\}\n",
    ".sql": rb"-- A \w+ rule book, written by rulekit .*\n(?!--)[^\n]+\n",
}
# Graphviz draws with cairo, which names no author. Editors of pictures do, or add other parts.
_PICTURE_SHAPES = {
    ".png": rb"\x89PNG.{29}\0\0\0\x06bKGD.{14}IDAT(?!.*[ti][ET]Xt[A-Z][a-z]{3}).*IEND.{4}",
    ".pdf": rb"%PDF-(?!.*(/Creator |/Annots|/Prev )).*/Producer \(cairo .*%%EOF\n",
}


def looks_untouched(path: Path, content: bytes) -> bool:
    """Tell whether a file with no mark has the shape that format 1 gave it."""
    suffix = path.suffix.lower()
    if suffix in _PICTURE_SHAPES:
        return bool(re.fullmatch(_PICTURE_SHAPES[suffix], content, re.DOTALL))
    text = content.replace(b"\r\n", b"\n")
    try:
        if suffix == ".json":
            return _is_book(text.decode())
        if suffix == ".toml":
            return _is_settings(text.decode())
        if suffix == ".xlsx":
            return _is_plain_workbook(path)
        if suffix in _TEXT_SHAPES and re.fullmatch(_TEXT_SHAPES[suffix], text, re.DOTALL):
            return True
        return path.name == "report.html" and _was_built_with_templates(path.parent)
    except (RulekitError, ValueError, KeyError, RecursionError, zipfile.BadZipFile):
        return False


def _is_book(text: str) -> bool:
    header = '{\n  "format": "rulekit-book",\n  "format_version": 1,\n'
    return text.startswith(header) and text == format_json(json.loads(text)) + "\n"


def _is_settings(text: str) -> bool:
    return text == _SETTINGS_HEADER + tomli_w.dumps(tomllib.loads(text))


def _was_built_with_templates(folder: Path) -> bool:
    """A report from the user's templates can have any shape, so only its folder vouches for it."""
    book, settings = folder / "book.json", folder / "settings.toml"
    return (
        book.is_file()
        and settings.is_file()
        and _is_book(book.read_text("utf-8"))
        and "template" in tomllib.loads(settings.read_text("utf-8-sig"))
    )


def _is_plain_workbook(path: Path) -> bool:
    """Recognise the workbook of a page, or of a scored table."""
    from rulekit.io.workbook.additions import has_only_our_cells

    with zipfile.ZipFile(path) as archive:
        properties = archive.read("docProps/core.xml")
        # Any other program puts its own name here, and later formats state their version.
        if b"penpyxl" not in archive.read("docProps/app.xml") or b":version>" in properties:
            return False
        if re.findall(rb'<sheet [^>]*name="([^"]*)"', archive.read("xl/workbook.xml")) == [
            b"Scored"
        ]:
            # It was written in one pass, which cannot state the sheet's size. A later save does.
            with archive.open("xl/worksheets/sheet1.xml") as sheet:
                return b"<dimension " not in sheet.read(4096)
    return b">rulekit</dc:creator>" in properties and has_only_our_cells(path)
