"""A book's files."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from rulekit import export
from rulekit._utils.files import write_files
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.errors import RulekitError
from rulekit.export.blocks import Page
from rulekit.io.book_json import save, to_json
from rulekit.rules import RuleBook


def book_files(
    result: Evaluation, folder: Path, title: str | None = None, template: Path | None = None
) -> dict[Path, bytes]:
    """Made in memory, so that they can be written all or not at all."""
    from rulekit.export.diagram import render_diagram
    from rulekit.export.excel.workbook import render_workbook
    from rulekit.export.html import render_report

    return {
        folder / "book.json": to_json(result.book).encode(),
        folder / "report.html": render_report(result, title, template),
        folder / "rulebook.xlsx": render_workbook(result, title),
        folder / "tree.svg": render_diagram(result.book, ".svg"),
    }


def write_book_files(files: dict[Path, bytes], force: bool, source: Path | None = None) -> None:
    """The workbook from which the book came may be replaced, since its edits are in the new one."""
    for path in files:
        if not (source and path.exists() and path.samefile(source)):
            refuse_to_lose_edits(path, force)
    write_files(files)


def refuse_to_lose_edits(path: Path, force: bool) -> None:
    if path.suffix.lower() == ".xlsx" and path.is_file() and not force:
        from rulekit.io.workbook.reader import has_edits

        if has_edits(path):
            raise RulekitError(
                f"{path}: someone has edited this workbook, and writing it again would lose "
                "that. Move it, choose another --out, or pass --force."
            )


def write_page(page: Page, out: Path, stem: str) -> list[Path]:
    """`out` is an .html or .xlsx file, or a folder that gets both."""
    from rulekit.export import html
    from rulekit.export.excel import pages

    paths = (
        [out]
        if out.suffix.lower() in (".html", ".xlsx") and not out.is_dir()
        else [out / f"{stem}.html", out / f"{stem}.xlsx"]
    )
    write_files(
        {
            path: (html if path.suffix.lower() == ".html" else pages).render_page(page)
            for path in paths
        }
    )
    return paths


def export_book(
    book: RuleBook, out: Path | None, cases: Path | None, options: Mapping[str, Any]
) -> None:
    """The format follows the extension, and takes only the `options` that bear on it."""
    suffix = out.suffix.lower() if out else ""
    if out and suffix not in _EXPORTS:
        raise RulekitError(f"{out}: the name must end in one of {', '.join(_EXPORTS)}.")
    for name in options:
        if not out or name not in _EXPORTS[suffix][1]:
            takers = [each for each, (_, names) in _EXPORTS.items() if name in names]
            raise RulekitError(f"--{name} is for an --out that ends in {' or '.join(takers)}.")
    if cases and cases.suffix.lower() not in (".csv", ".parquet"):
        raise RulekitError(f"{cases}: the test cases' name must end in .csv or .parquet.")
    if out:
        _EXPORTS[suffix][0](book, out, **options)
    if cases:
        export.to_test_cases(book, cases)


def _save_sql(book: RuleBook, path: Path, **options: Any) -> None:
    write_files({path: export.to_sql(book, **options).encode()})


_EXPORTS: dict[str, tuple[Callable[..., None], tuple[str, ...]]] = {
    **dict.fromkeys((".html", ".htm"), (export.to_html, ("title", "template"))),
    ".xlsx": (export.to_excel, ("title",)),
    **dict.fromkeys((".svg", ".png", ".pdf", ".dot"), (export.to_diagram, ())),
    ".json": (save, ()),
    ".sql": (_save_sql, ("table", "dialect", "prefix")),
    ".pmml": (export.to_pmml, ("prefix",)),
    ".dmn": (export.to_dmn, ()),
}
