"""This module writes a book's folder and other jobs' pages, each through the guard."""

import glob
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rulekit._utils.files import same_file
from rulekit._utils.language import _, use_language
from rulekit.analysis.evaluation.result import Evaluation, with_title
from rulekit.book.shaping import ShapingStep
from rulekit.errors import RulekitError, warn
from rulekit.io.book_json import read_json, to_json
from rulekit.io.output.guard import Guard, set_that_wrote
from rulekit.model.signoff import digest
from rulekit.scoring.rule_book import RuleBook
from rulekit.workflow.job import SETTINGS_NAME

BOOK_NAMES = ("book.json", "rulebook.xlsx")

_log = logging.getLogger("rulekit")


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

    def write(
        self,
        result: Evaluation,
        title: str | None,
        template: str | Path | None,
        others: Mapping[Path, bytes] | None = None,
        amended: Path | None = None,
    ) -> list[Path]:
        """Write the four files and any `others`, or else none. `amended` is as for the guard.

        With None for `others`, the settings.toml of another book's build is removed.
        """
        from rulekit.export.diagram import render_diagram
        from rulekit.export.excel.workbook import render_workbook
        from rulekit.export.html import render_report
        from rulekit.export.pages.report import report_page

        result = with_title(result, title)
        page = report_page(result)
        files = {
            self.folder / "book.json": to_json(result.book).encode(),
            self.folder / "report.html": render_report(result, page, template),
            self.folder / "rulebook.xlsx": render_workbook(result, page),
            self.folder / "tree.svg": render_diagram(result.book, ".svg"),
            **(others or {}),
        }
        has_stale_settings = others is None and not self._holds_build_of(result.book)
        outdated = [self.folder / SETTINGS_NAME] if has_stale_settings else []
        self.guard.write(files, amended=amended, outdated=outdated)
        _log.info("Wrote %s in %s", ", ".join(path.name for path in files), self.folder)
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
        out: str | Path | None,
        stem: str,
        *,
        force: bool,
        inputs: Iterable[str | Path | None],
    ) -> None:
        out = None if out is None else Path(out)
        self._folder: Path | None = None
        if out is None:
            self.paths = []
        elif out.is_dir() or not out.suffix:
            self._folder = out
            self.paths = [out / f"{stem}.html", out / f"{stem}.xlsx"]
        elif out.suffix.lower() in (".html", ".xlsx"):
            self.paths = [out]
        else:
            raise RulekitError(f"{out}: `out=` takes an .html or .xlsx file, or a folder.")
        self._force, self._inputs = force, [Path(each) for each in inputs if each]
        self._guard = Guard(force=force, inputs=self._inputs)
        self._guard.check(*self.paths)

    def add(self, path: Path, flag: str = "`out=`") -> Path:
        """Check that a further file may be written. `flag` is the keyword that named it."""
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

    def write(
        self,
        result: Any,
        subtitle: str = "",
        *,
        where: str | None = None,
        warnings: Sequence[str] = (),
        others: Mapping[Path, bytes] | None = None,
        **details: Any,
    ) -> None:
        """Write a result's page and the added files, and remove those that only an earlier run had.

        The page says which rows `where` chose, and has the `warnings`. Both are also reported, even
        if there is no file to write. `details` are for `page_of`.
        """
        log_population(where)
        for warning in warnings:
            warn(warning)
        if not (self.paths or others):
            return
        from rulekit.export import html
        from rulekit.export.excel import pages
        from rulekit.export.results import page_of

        page = page_of(result, **details)
        subtitle = subtitle or page.subtitle
        if where:
            with use_language(page.lang):
                chosen = _("only the rows where {condition}", condition=where)
            subtitle = f"{subtitle} · {chosen}" if subtitle else chosen
        page = replace(page, subtitle=subtitle, warnings=[*warnings, *page.warnings])
        renderers = {".html": html.render_page, ".xlsx": pages.render_page}
        contents = {path: renderers[path.suffix.lower()](page) for path in self.paths}
        contents |= others or {}
        outdated = [self._folder / "book.json"] if self._folder else []
        for path in self.paths[:1]:
            outdated += path.parent.glob(f"{glob.escape(path.stem)}_*")
        self._guard.write(contents, outdated=outdated)
        log_written(contents)


def log_written(paths: Iterable[Path]) -> None:
    _log.info("Wrote %s", ", ".join(map(str, paths)))


def log_population(where: str | None) -> None:
    if where:
        _log.info("Only the rows where %s were used.", where)
