"""This module writes a book's folder, pages and exports, each through the guard."""

import glob
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rulekit import export
from rulekit._utils.files import same_file
from rulekit.analysis.evaluation.result import Evaluation, with_title
from rulekit.book.shaping import ShapingStep
from rulekit.cli.jobs.settings_file import SETTINGS_NAME
from rulekit.errors import RulekitError
from rulekit.export.blocks import Page
from rulekit.io.book_files import save
from rulekit.io.book_json import read_json, to_json
from rulekit.io.output.digests import set_that_wrote
from rulekit.io.output.guard import Guard
from rulekit.model.signoff import digest
from rulekit.scoring.rule_book import RuleBook

BOOK_NAMES = ("book.json", "rulebook.xlsx")


class BookFolder:
    """The folder that gets a book's four files. Making one checks that they may be written.

    `book` is the book as it was loaded from `source`, unless it is yet to be learned, with any
    `steps` of shaping. If `source` is the folder's own book.json or workbook, it is updated.
    """

    def __init__(
        self,
        folder: Path,
        *,
        force: bool,
        inputs: Iterable[Path | None] = (),
        book: RuleBook | None = None,
        source: Path | None = None,
        steps: Sequence[ShapingStep] = (),
    ) -> None:
        self.folder = folder
        is_own = source and source.name.lower() in BOOK_NAMES and same_file(source.parent, folder)
        inputs = [*inputs, None if is_own else source]
        self.guard = Guard(
            force=force, inputs=inputs, book=book, source=source, awaits_book=True, steps=steps
        )
        self.guard.check(*(folder / name for name in (*BOOK_NAMES, "report.html", "tree.svg")))

    def render(
        self, result: Evaluation, title: str | None, template: Path | None
    ) -> dict[Path, bytes]:
        """Render the four files in memory, so that either all or none of them are written."""
        from rulekit.export.diagram import render_diagram
        from rulekit.export.excel.workbook import render_workbook
        from rulekit.export.html import render_report
        from rulekit.export.pages.report import report_page

        result = with_title(result, title)
        page = report_page(result)
        return {
            self.folder / "book.json": to_json(result.book).encode(),
            self.folder / "report.html": render_report(result, page, template),
            self.folder / "rulebook.xlsx": render_workbook(result, page),
            self.folder / "tree.svg": render_diagram(result.book, ".svg"),
        }

    def write(self, result: Evaluation, title: str | None, template: Path | None) -> list[Path]:
        files = self.render(result, title, template)
        settings = [] if self._holds_build_of(result.book) else [self.folder / SETTINGS_NAME]
        self.guard.write(files, outdated=settings)
        return list(files)

    def _holds_build_of(self, book: RuleBook) -> bool:
        """Tell whether the folder's book began as this one did, so that its settings apply."""
        try:
            held = read_json(self.folder / "book.json")
        except RulekitError:
            return True  # nothing shows that they do not
        return _how_learned(held) == _how_learned(book)


def _how_learned(book: RuleBook) -> str:
    settings = {**book.provenance.settings, "shaping": None}
    return digest([book.provenance.fingerprint, settings])


class PageFiles:
    """The files that get a page. Making them checks that they may be written.

    `out` is an .html or .xlsx file, or a folder that gets both, named after `stem`, or None.
    Any other file that is to be written with the page is named with `add`.
    """

    def __init__(
        self,
        out: Path | None,
        stem: str,
        *,
        force: bool,
        inputs: Iterable[Path | None],
    ) -> None:
        self._folder: Path | None = None
        if out is None:
            self.paths = []
        elif out.is_dir() or not out.suffix:
            self._folder = out
            self.paths = [out / f"{stem}.html", out / f"{stem}.xlsx"]
        elif out.suffix.lower() in (".html", ".xlsx"):
            self.paths = [out]
        else:
            raise RulekitError(f"{out}: --out takes an .html or .xlsx file, or a folder.")
        self._force, self._inputs = force, list(inputs)
        self._guard = Guard(force=force, inputs=self._inputs)
        self._guard.check(*self.paths)

    def add(self, path: Path, flag: str = "--out") -> Path:
        """Check that a further file may be written. `flag` is the option that named it."""
        Guard(force=self._force, inputs=self._inputs, flag=flag).check(path)
        return path

    def add_beside(self, ending: str) -> Path | None:
        """Add a file that is named after the page, if there is one: swap.html gets swap_ENDING."""
        if not self.paths:
            return None
        return self.add(self.paths[0].with_name(f"{self.paths[0].stem}_{ending}"))

    @property
    def book_beside(self) -> Path | None:
        """The book.json to write with the page, if `out` is a folder that holds no other book."""
        book, workbook = BOOK_NAMES
        if self._folder is None or (self._folder / workbook).exists():
            return None
        written = set_that_wrote(self._folder / book) if (self._folder / book).is_file() else None
        if written and self.paths[0].name not in written.files:
            return None
        return self._folder / book

    def write(self, page: Page, others: Mapping[Path, bytes]) -> None:
        """Write the page and the added files, and remove those that only an earlier run had."""
        from rulekit.export import html
        from rulekit.export.excel import pages

        renderers = {".html": html.render_page, ".xlsx": pages.render_page}
        contents = {path: renderers[path.suffix.lower()](page) for path in self.paths}
        outdated = [self._folder / "book.json"] if self._folder else []
        for path in self.paths[:1]:
            outdated += path.parent.glob(f"{glob.escape(path.stem)}_*")
        self._guard.write({**contents, **others}, outdated=outdated)


def export_book(
    book: RuleBook,
    out: Path | None,
    test_cases: Path | None,
    options: Mapping[str, Any],
    *,
    force: bool,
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
            raise RulekitError(f"`{name}=` is for an --out that ends in {' or '.join(suffixes)}.")
    if test_cases and test_cases.suffix.lower() not in (".csv", ".parquet"):
        raise RulekitError(f"{test_cases}: the test cases' name must end in .csv or .parquet.")
    if out:
        _EXPORTERS[suffix].write(book, out, force=force, **options)
    if test_cases:
        export.to_test_cases(book, test_cases, force=force)


def _save_sql(
    book: RuleBook,
    path: Path,
    *,
    force: bool,
    columns: Mapping[str, str] | None = None,
    **options: Any,
) -> None:
    Guard(force=force).write({path: export.to_sql(book, columns=columns, **options).encode()})


class _Exporter(NamedTuple):
    """The function that writes a book to a path, and the keyword options that it takes."""

    write: Callable[..., object]
    options: tuple[str, ...] = ()


_DIAGRAM = _Exporter(export.to_diagram, ("layout", "depth", "node", "applicant", "holdout"))
_EXPORTERS = {
    ".html": _Exporter(export.to_html, ("title", "template")),
    ".htm": _Exporter(export.to_html, ("title", "template")),
    ".xlsx": _Exporter(export.to_excel, ("title",)),
    ".svg": _DIAGRAM,
    ".png": _DIAGRAM,
    ".pdf": _DIAGRAM,
    ".dot": _DIAGRAM,
    ".json": _Exporter(save),
    ".sql": _Exporter(_save_sql, ("table", "dialect", "prefix", "columns")),
    ".pmml": _Exporter(export.to_pmml, ("prefix",)),
    ".dmn": _Exporter(export.to_dmn),
    ".py": _Exporter(export.to_python),
}
