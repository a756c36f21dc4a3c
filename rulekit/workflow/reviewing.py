"""These jobs start from a saved book: to check, change, export, compare, explain or monitor it.

Each `book` is the path of a book.json or a workbook, and `lang` rewords it. `reading` is as for
`read_table`, and `force` as for `build`. A page's `out` is an .html or .xlsx file, or a folder.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from rulekit import export as forms
from rulekit._utils.language import _, use_language
from rulekit._utils.validation import validated
from rulekit.analysis.brief import simplify as simplify_book
from rulekit.analysis.comparison import Comparison
from rulekit.analysis.comparison import compare as compare_books
from rulekit.analysis.cutoffs import set_cutoffs
from rulekit.analysis.evaluation.rejects import assess_rejects
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.analysis.explanation.explain import Explanation
from rulekit.analysis.explanation.explain import explain as explain_applicant
from rulekit.analysis.monitoring.monitor import PSI_BANDS, Monitoring, require_counts
from rulekit.analysis.monitoring.monitor import monitor as monitor_parts
from rulekit.analysis.recount import recounted
from rulekit.analysis.verification.checks import Finding, findings
from rulekit.errors import RulekitError, keeping_warnings, warn
from rulekit.export.table_writers import csv_bytes
from rulekit.io.book_files import load, save
from rulekit.io.output.guard import Guard
from rulekit.io.policy_files import is_policy_path
from rulekit.io.tables import ReadOptions
from rulekit.model.limits import segment_columns
from rulekit.model.risk import CutoffTarget
from rulekit.model.schema import Column
from rulekit.scoring.input_checks import unscreened_warning
from rulekit.scoring.rule_book import RuleBook
from rulekit.settings import READ_SETTINGS
from rulekit.text.edits import why_no_tree
from rulekit.text.loan_terms import term_cautions
from rulekit.workflow.applicants import open_book, read_applicants, takes_files
from rulekit.workflow.job import SETTINGS_NAME, read_settings
from rulekit.workflow.library import settings_for_policy
from rulekit.workflow.loan_files import (
    input_columns,
    name_file_in_errors,
    read_for_books,
    read_rejects,
    read_sample,
)
from rulekit.workflow.outputs import (
    BOOK_NAMES,
    BookFolder,
    PageFiles,
    log_population,
    log_written,
)
from rulekit.workflow.studying import backtest

File = str | Path
# The keywords of `monitor` that name further columns to read, with the kind of each.
_RECORDED: dict[str, Any] = {
    "months_on_book": "number",
    "months_to_bad": "number",
    "actual": "category",
    "system": "category",
    "arm": "category",
}


class Checked(Evaluation):
    """The evaluation of a book that was checked. It has new counts if there were loans."""

    @cached_property
    def faults(self) -> list[Finding]:
        return findings(self.book)


@takes_files
def check(
    book: File,
    *,
    data: File | None = None,
    test: File | None = None,
    by: str | None = None,
    where: str | None = None,
    out: File | None = None,
    title: str | None = None,
    template: File | None = None,
    lang: str | None = None,
    force: bool = False,
    **reading: Any,
) -> Checked:
    """Look for gaps, overlaps and other faults, and count the rules on `data` and `test`.

    `by` and `where` default to those that chose the book's hold-out and its rows. The folder `out`
    gets the book's four files afresh.
    """
    if (test or by or where) and not data:
        raise RulekitError("`test=`, `by=` and `where=` need `data=`.")
    how_to_read = ReadOptions(**reading)
    source, samples = Path(book), [Path(each) for each in (data, test) if each]
    rule_book = open_book_to_rewrite(source, lang, lacks_template=bool(out and not template))
    result = Evaluation(rule_book)
    if rule_book.can_decide:
        folder = None
        if out:
            folder = BookFolder(
                Path(out), force=force, inputs=samples, book=rule_book, source=source
            )
        if data:
            result = _recount(rule_book, samples, by, where, how_to_read)
        if folder:
            folder.write(result, title, template)
    elif data or out:
        cause = "rules overlap" if rule_book.overlap else "the bins leave a gap"
        warn(f"Nothing was counted or written, because {cause}.")

    cautions = [unscreened_warning(rule_book)]
    if source.suffix.lower() == ".json":  # reading a workbook has said this already
        cautions.append(why_no_tree(rule_book))
    if not data:  # with it, the evaluation tells of these
        with use_language(rule_book.lang):
            cautions += term_cautions(rule_book)
    for caution in filter(None, cautions):
        warn(caution)
    return Checked(**{each.name: getattr(result, each.name) for each in fields(result)})


def _recount(
    book: RuleBook, paths: list[Path], by: str | None, where: str | None, reading: ReadOptions
) -> Evaluation:
    """Count a book's rules on the loans in the first file, and on any hold-out in the second."""
    recipe, made_from = book.provenance.holdout, book.provenance.where
    dates = [recipe.by] if recipe and recipe.by else []
    tables = [
        read_sample(path, book, reading, dates=dates, by=by, where=where or made_from)
        for path in paths
    ]
    if not by and dates and all(dates[0] in table for table in tables):
        by = dates[0]
    test = tables[1] if len(tables) > 1 else None
    with name_file_in_errors(paths[0]):
        result = recounted(
            book, tables[0], test, by=by, where=None if where == made_from else where
        )
    log_population(where or made_from)
    return result


@takes_files
def cutoffs(
    book: File,
    *,
    data: File | None = None,
    declined: File | None = None,
    out: File | None = None,
    title: str | None = None,
    template: File | None = None,
    lang: str | None = None,
    force: bool = False,
    **options: Any,
) -> Evaluation:
    """Set a book's decisions for the `options` of `set_cutoffs`, from the counts that it holds.

    The result's `strategy` has every possible cut-off. The folder `out` gets the book's four files.
    `options` may also say how to read the book's loans in `data`, and past rejects in `declined`.
    """
    reading, targets = _split_off_reading(options)
    source, rejects_file = Path(book), Path(declined) if declined else None
    rule_book = open_book_to_rewrite(source, lang, lacks_template=bool(out and not template))
    where, loans, rejects = rule_book.provenance.where, None, None
    if data:
        loans = _read_own_loans(Path(data), rule_book, targets, ReadOptions(**reading))
    if targets or out:
        rule_book = set_cutoffs(rule_book, data=loans, **targets)
    if rejects_file:
        table = read_rejects(rejects_file, rule_book, ReadOptions(**reading), where)
        rejects = assess_rejects(rule_book, table)
    result = Evaluation(rule_book) if loans is None else recounted(rule_book, loans, None)
    result = replace(result, declined=rejects)
    if rule_book.main_sample not in set(result.strategy["sample"]):
        raise RulekitError("Cut-offs need a book with a bad label whose rules are all counted.")
    log_population(where)
    if out:
        inputs = [rejects_file, Path(data) if data else None]
        folder = BookFolder(Path(out), force=force, inputs=inputs, book=rule_book, source=source)
        folder.write(result, title, template)
    return result


def _read_own_loans(
    path: Path, book: RuleBook, targets: Mapping[str, Any], reading: ReadOptions
) -> pd.DataFrame:
    recipe, where = book.provenance.holdout, book.provenance.where
    dates = [recipe.by] if recipe and recipe.by else []
    segments = segment_columns(validated(CutoffTarget, targets))
    return read_sample(path, book, reading, dates=dates, by=None, where=where, segments=segments)


@takes_files
def simplify(
    book: File,
    *,
    out: File | None = None,
    title: str | None = None,
    template: File | None = None,
    lang: str | None = None,
    force: bool = False,
) -> Evaluation:
    """State a book in brief, as `rulekit.simplify` does. The folder `out` gets its four files."""
    source = Path(book)
    rule_book = open_book_to_rewrite(source, lang, lacks_template=bool(out and not template))
    result = Evaluation(simplify_book(rule_book))
    if out:
        # The full book counts as an input, so that its brief never takes its place.
        folder = BookFolder(
            Path(out), force=force, inputs=[source], book=result.book, source=source
        )
        folder.write(result, title, template)
    return result


@takes_files
def compare(
    old: File,
    new: File,
    *,
    data: File | None = None,
    where: str | None = None,
    declined: File | None = None,
    out: File | None = None,
    lang: str | None = None,
    force: bool = False,
    **options: Any,
) -> Comparison:
    """Compare a new book with what came before it, on the applicants in `data` if given.

    `old` is the path of a book or of a policy, or the name of a column of `data` that holds today's
    decisions. `options` are those of `rulekit.compare`, and any that say how to read the files. A
    CSV of the applicants who move goes beside the page.
    """
    from rulekit.export.pages.comparison import applicant_list

    if (where or declined) and not data:
        raise RulekitError("`where=` and `declined=` need `data=`.")
    reading, options = _split_off_reading(options)
    how_to_read, by = ReadOptions(**reading), options.get("by")
    files = PageFiles(out, "comparison", force=force, inputs=[old, new, data, declined])
    list_path = files.add_beside("applicants.csv") if data else None
    after = open_book(new, lang)
    before = _open_old(old, after, data, where, reading)
    if isinstance(before, RuleBook) and (options.get("approved") or options.get("referred")):
        raise RulekitError("`approved=` and `referred=` are for a column of decisions, not a book.")

    books = [book for book in (before, after) if isinstance(book, RuleBook)]
    # Fairness, the model of rejects and the search for training loans need more than the rules do.
    optional = [Column(name, "category") for name in options.get("protected", ())]
    optional += [column for book in books for column in input_columns(book)]
    read = partial(read_for_books, books=books, reading=how_to_read, optional=optional, where=where)
    with use_language(after.lang):
        loans = rejects = None
        if data:
            decisions = [Column(before, "category")] if isinstance(before, str) else []
            loans = pd.concat(read(Path(data), extra_columns=decisions, by=by))
            loans.index += 1  # users count rows from 1
        if declined:
            rejects = pd.concat(read(Path(declined), by=by))
            rejects.index = pd.Index([f"{Path(declined).name} {row + 1}" for row in rejects.index])
        with name_file_in_errors(Path(data)) if data else nullcontext():
            comparison = compare_books(before, after, data=loans, declined=rejects, **options)
        subtitle = f"{old} → {new}" + (f" · {Path(data).name}" if data else "")
        if declined:
            subtitle += " · " + _("with the past rejects in {file}", file=Path(declined).name)
        others, list_name = {}, ""
        if list_path and comparison.applicants is not None:
            others[list_path] = csv_bytes(applicant_list(comparison.applicants))
            list_name = list_path.name
    files.write(comparison, subtitle, where=where, others=others, list_name=list_name)
    return comparison


def _open_old(
    old: File, new: RuleBook, data: File | None, where: str | None, reading: Mapping[str, Any]
) -> RuleBook | str:
    """Open a book or a policy file. Anything else is the name of a column."""
    is_book = Path(old).suffix.lower() in (".json", ".xlsx", ".xlsm")
    if not is_book and is_policy_path(str(old)):
        settings = {**settings_for_policy(new, data), **reading}
        settings.pop("trust_units", None)
        return backtest(Path(old), data, where=where, **settings).book
    return load(old) if is_book or Path(old).is_file() else str(old)


@takes_files
def explain(
    book: File,
    data: File,
    *,
    row: int,
    fixed: Sequence[str] = (),
    out: File | None = None,
    lang: str | None = None,
    force: bool = False,
    **reading: Any,
) -> Explanation:
    """Say why one applicant in a file got their decision. `row` 1 is the first under the header."""
    files = PageFiles(out, "explanation", force=force, inputs=[book, data])
    rule_book = open_book(book, lang)
    applicant = _read_row(rule_book, Path(data), row, ReadOptions(**reading))
    explanation = explain_applicant(rule_book, applicant, fixed=fixed)
    with use_language(rule_book.lang):
        subtitle = _("{file}, applicant {n}", file=Path(data).name, n=row)
    files.write(explanation, subtitle)
    return explanation


@takes_files
def monitor(
    book: File,
    data: File,
    *,
    challenger: File | None = None,
    where: str | None = None,
    psi_watch: float = PSI_BANDS[0],
    psi_alert: float = PSI_BANDS[1],
    out: File | None = None,
    lang: str | None = None,
    force: bool = False,
    **options: Any,
) -> Monitoring:
    """Check that a book still fits the rows of a file, which is read a part at a time.

    `options` are those of `rulekit.monitor`, and any that say how to read the file.
    """
    reading, options = _split_off_reading(options)
    files = PageFiles(out, "monitoring", force=force, inputs=[book, data, challenger])
    rule_book, rival = open_book(book, lang), load(challenger) if challenger else None
    require_counts(rule_book)
    extra = [Column(options[key], kind) for key, kind in _RECORDED.items() if options.get(key)]
    with keeping_warnings() as warned, name_file_in_errors(Path(data)):
        parts = read_for_books(
            Path(data),
            [rival, rule_book] if rival else [rule_book],
            replace(ReadOptions(**reading), trust_units=True),  # other units are an alert
            extra_columns=extra,
            dates=[options["booked_on"]] if options.get("booked_on") else [],
            by=options.get("by"),
            where=where,
        )
        bands = psi_watch, psi_alert
        found = monitor_parts(rule_book, parts, challenger=rival, psi_bands=bands, **options)
    monitoring = replace(found, warnings=tuple(warned))
    files.write(monitoring, f"{Path(book).name} · {Path(data).name}", where=where)
    return monitoring


@takes_files
def export(
    book: File,
    *,
    out: File | None = None,
    test_cases: File | None = None,
    row: int | None = None,
    lang: str | None = None,
    force: bool = False,
    **options: Any,
) -> None:
    """Write a book to `out` in the form of its extension, and any test cases to `test_cases`.

    `options` are those of that form's function in `rulekit.export`. A diagram's `applicant` is a
    file here, from which `row` is read.
    """
    reading, options = _split_off_reading(options)
    applicant = Path(options["applicant"]) if options.get("applicant") else None
    named = {"out": out, "test_cases": test_cases}
    paths = {name: Path(path) for name, path in named.items() if path}
    if not paths:
        raise RulekitError("Name a file to write, with `out=` or `test_cases=`.")
    for name, path in paths.items():
        Guard(force=True, inputs=[Path(book), applicant], flag=f"`{name}=`").check(path)
    if test_cases:  # they are written last, and a refusal must come before anything is written
        Guard(force=force).check(Path(test_cases))
        if Path(test_cases).suffix.lower() not in (".csv", ".parquet"):
            raise RulekitError(f"{test_cases}: the test cases' name must end in .csv or .parquet.")
    for name, value in {"row": row, **reading}.items():
        if value is not None and not applicant:
            raise RulekitError(f"`{name}=` is for the table of `applicant=`.")
    suffix = _form_of(out, options)

    lacks_template = suffix in (".html", ".htm") and not options.get("template")
    rule_book = open_book_to_rewrite(Path(book), lang, lacks_template=lacks_template)
    if applicant:
        row = 1 if row is None else row
        options["applicant"] = _read_row(rule_book, applicant, row, ReadOptions(**reading))
    if out:
        _EXPORTERS[suffix].write(rule_book, Path(out), force=force, **options)
    if test_cases:
        forms.to_test_cases(rule_book, test_cases, force=force)
    log_written(paths.values())


def _form_of(out: File | None, options: Mapping[str, Any]) -> str:
    """Give the extension of `out`, and refuse any option that its form would ignore."""
    suffix = Path(out).suffix.lower() if out else ""
    if out and suffix not in _EXPORTERS:
        raise RulekitError(f"{out}: the name must end in one of {', '.join(_EXPORTERS)}.")
    for name in options:
        suffixes = [key for key, exporter in _EXPORTERS.items() if name in exporter.options]
        if not suffixes:
            raise RulekitError(f"No form of a book takes `{name}=`.")
        if suffix not in suffixes:
            raise RulekitError(f"`{name}=` is for an `out=` that ends in {' or '.join(suffixes)}.")
    return suffix


def _save_sql(book: RuleBook, path: Path, *, force: bool, **options: Any) -> None:
    Guard(force=force).write({path: forms.to_sql(book, **options).encode()})


class _Exporter(NamedTuple):
    """The function that writes a book to a path, and the keyword options that it takes."""

    write: Callable[..., object]
    options: tuple[str, ...] = ()


_DIAGRAM = _Exporter(forms.to_diagram, ("layout", "depth", "node", "applicant", "holdout", "fold"))
_EXPORTERS = {
    ".html": _Exporter(forms.to_html, ("title", "template")),
    ".htm": _Exporter(forms.to_html, ("title", "template")),
    ".xlsx": _Exporter(forms.to_excel, ("title", "audience")),
    ".svg": _DIAGRAM,
    ".png": _DIAGRAM,
    ".pdf": _DIAGRAM,
    ".dot": _DIAGRAM,
    ".json": _Exporter(save),
    ".sql": _Exporter(_save_sql, ("table", "dialect", "prefix", "columns")),
    ".pmml": _Exporter(forms.to_pmml, ("prefix",)),
    ".dmn": _Exporter(forms.to_dmn),
    ".py": _Exporter(forms.to_python),
}


def open_book_to_rewrite(path: Path, lang: str | None, *, lacks_template: bool) -> RuleBook:
    """Open a book that is to be written again, minding the settings that it was built with.

    A book.json of format 1 has no title, so it gets the one in the settings.toml beside it. No book
    holds its templates: if it had some and `lacks_template`, that is a warning.
    """
    book = open_book(path, lang)
    try:
        built_with = read_settings(path.parent / SETTINGS_NAME) if path.name in BOOK_NAMES else {}
    except RulekitError:
        return book
    if lacks_template and "template" in built_with:
        warn(
            f"{path} was built with the templates in {built_with['template']}. Pass `template=` "
            "to use them again."
        )
    if "title" in built_with and b'"format_version": 1,' in path.read_bytes():
        return replace(book, title=book.title or str(built_with["title"]))
    return book


def _read_row(book: RuleBook, data: Path, row: int, reading: ReadOptions) -> pd.DataFrame:
    """Read one applicant from a file. The first row under the header is row 1."""
    n_rows = 0
    applicant = None
    for part in read_applicants(data, book, reading):
        n_rows += len(part.values)
        if row - 1 in part.values.index:
            applicant = part.values.loc[[row - 1]]
    if applicant is None:
        raise RulekitError(f"{data}: `row=` must be from 1 to {n_rows:,}, its number of rows.")
    return applicant


def _split_off_reading(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Give the keywords that say how to read a file, and the others."""
    reading = {name: value for name, value in options.items() if name in READ_SETTINGS}
    return reading, {name: value for name, value in options.items() if name not in reading}
