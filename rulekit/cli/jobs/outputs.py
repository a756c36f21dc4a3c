"""This module writes books and pages to files, without losing anyone's edits to a workbook."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from rulekit import export
from rulekit._utils.files import write_files
from rulekit.analysis.evaluation.result import Evaluation, with_title
from rulekit.errors import RulekitError
from rulekit.export.blocks import Page
from rulekit.io.book_json import save, to_json
from rulekit.rules import RuleBook


def render_book_files(
    result: Evaluation, folder: Path, title: str | None = None, template: Path | None = None
) -> dict[Path, bytes]:
    """Render a book's four files in memory, so that either all or none of them are written."""
    from rulekit.export.diagram import render_diagram
    from rulekit.export.excel.workbook import render_workbook
    from rulekit.export.html import render_report

    result = with_title(result, title)
    return {
        folder / "book.json": to_json(result.book).encode(),
        folder / "report.html": render_report(result, title, template),
        folder / "rulebook.xlsx": render_workbook(result, title),
        folder / "tree.svg": render_diagram(result.book, ".svg"),
    }


def write_book_files(files: dict[Path, bytes], force: bool, source: Path | None = None) -> None:
    """Write the files, unless that would replace an edited workbook and `force` is not set.

    `source` is the file that the book was loaded from. It may always be replaced, because its
    edits are in the new files.
    """
    for path in files:
        is_source = source and path.exists() and path.samefile(source)
        if not is_source:
            refuse_to_lose_edits(path, force=force)
    write_files(files)


def refuse_to_lose_edits(path: Path, force: bool) -> None:
    """Raise an error if `path` is a workbook that someone has edited, unless `force` is set."""
    if path.suffix.lower() == ".xlsx" and path.is_file() and not force:
        from rulekit.io.workbook.reader import has_edits

        if has_edits(path):
            raise RulekitError(
                f"{path}: someone has edited this workbook, and writing it again would lose "
                "that. Move it, choose another --out, or pass --force."
            )


def write_page(page: Page, out: Path, stem: str) -> list[Path]:
    """Write a page, and return the paths written.

    `out` is an .html or .xlsx file, or else a folder that gets both, named after `stem`.
    """
    from rulekit.export import html
    from rulekit.export.excel import pages

    if out.suffix.lower() in (".html", ".xlsx") and not out.is_dir():
        paths = [out]
    else:
        paths = [out / f"{stem}.html", out / f"{stem}.xlsx"]
    contents = {}
    for path in paths:
        if path.suffix.lower() == ".html":
            contents[path] = html.render_page(page)
        else:
            contents[path] = pages.render_page(page)
    write_files(contents)
    return paths


def export_book(
    book: RuleBook, out: Path | None, test_cases: Path | None, options: Mapping[str, Any]
) -> None:
    """Write a book to `out` in the format of its extension, and any test cases to `test_cases`.

    An option that the format does not take is an error, so that no flag is silently ignored.
    """
    suffix = out.suffix.lower() if out else ""
    if out and suffix not in _EXPORTERS:
        raise RulekitError(f"{out}: the name must end in one of {', '.join(_EXPORTERS)}.")
    for name in options:
        suffixes = [key for key, exporter in _EXPORTERS.items() if name in exporter.options]
        if suffix not in suffixes:
            raise RulekitError(f"--{name} is for an --out that ends in {' or '.join(suffixes)}.")
    if test_cases and test_cases.suffix.lower() not in (".csv", ".parquet"):
        raise RulekitError(f"{test_cases}: the test cases' name must end in .csv or .parquet.")
    if out:
        _EXPORTERS[suffix].write(book, out, **options)
    if test_cases:
        export.to_test_cases(book, test_cases)


def _save_sql(book: RuleBook, path: Path, **options: Any) -> None:
    write_files({path: export.to_sql(book, **options).encode()})


class _Exporter(NamedTuple):
    """The function that writes a book to a path, and the keyword options that it takes."""

    write: Callable[..., None]
    options: tuple[str, ...] = ()


_EXPORTERS = {
    ".html": _Exporter(export.to_html, ("title", "template")),
    ".htm": _Exporter(export.to_html, ("title", "template")),
    ".xlsx": _Exporter(export.to_excel, ("title",)),
    ".svg": _Exporter(export.to_diagram),
    ".png": _Exporter(export.to_diagram),
    ".pdf": _Exporter(export.to_diagram),
    ".dot": _Exporter(export.to_diagram),
    ".json": _Exporter(save),
    ".sql": _Exporter(_save_sql, ("table", "dialect", "prefix")),
    ".pmml": _Exporter(export.to_pmml, ("prefix",)),
    ".dmn": _Exporter(export.to_dmn),
}
