"""A book's files."""

from pathlib import Path

from rulekit import export
from rulekit.analysis.evaluation import Evaluation
from rulekit.errors import RulekitError
from rulekit.export.blocks import Page
from rulekit.files import write_files
from rulekit.rules import RuleBook
from rulekit.storage import save, to_json

_DIAGRAMS = (".svg", ".png", ".pdf", ".dot")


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
        from rulekit.workbook.reader import has_edits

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


def export_book(book: RuleBook, path: Path, title: str | None, template: Path | None) -> None:
    """The format follows the extension."""
    suffix = path.suffix.lower()
    if template and suffix not in (".html", ".htm"):
        raise RulekitError("--template is for an .html report.")
    if suffix in (".html", ".htm"):
        export.to_html(book, path, title=title, template=template)
    elif suffix == ".xlsx":
        export.to_excel(book, path, title=title)
    elif suffix in _DIAGRAMS:
        export.to_diagram(book, path)
    elif suffix == ".json":
        save(book, path)
    else:
        known = ", ".join((".html", ".xlsx", *_DIAGRAMS, ".json"))
        raise RulekitError(f"{path}: the name must end in one of {known}.")
