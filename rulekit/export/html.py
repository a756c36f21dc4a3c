"""Pages are rendered here as self-contained HTML files, from the jinja2 templates.

Users may replace the templates, so every name that is passed to them has to stay as it is.
A browser shrinks a whole printed page to fit its widest table, so no table may overflow.
"""

import base64
import itertools
import mimetypes
import re
from functools import partial
from pathlib import Path
from typing import Any, Literal

import jinja2
from jinja2.sandbox import SandboxedEnvironment
from markupsafe import Markup
from rich.cells import cell_len

from rulekit._utils import formatting
from rulekit._utils.language import _, use_language
from rulekit._utils.values import printable
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.book.figures import later_sample
from rulekit.book.kinds import kind_of
from rulekit.errors import RulekitError, quoted
from rulekit.export import blocks, palette
from rulekit.export.blocks import Table
from rulekit.export.charts import chart_svg
from rulekit.export.diagram import inline_diagram, report_diagrams
from rulekit.export.diagram.graph import rule_anchor
from rulekit.export.pages.checklist import checklist_block
from rulekit.export.pages.matrix import matrix_section
from rulekit.export.pages.report import decisions_table
from rulekit.export.pages.rule_rows import risk_note, rule_rows
from rulekit.export.text_width import JOINTS
from rulekit.export.trial import trial_data
from rulekit.model.risk import DECISIONS
from rulekit.scoring.rule_book import RuleBook
from rulekit.text import wording
from rulekit.text.edits import why_no_tree
from rulekit.text.listing import hit_policy, risk_title, rows_title, sample_name, summary_line

_MOST_PRINTED_ROWS = 100  # of a folded table
_NOTEBOOK_TABLES, _NOTEBOOK_ROWS = 2, 30

Folder = str | Path | None
TableWidth = Literal["narrow", "wide", "very-wide"]
# These are in average letters.
_LONGEST_WORD = 20
_LEAST_PROSE_WIDTH = 24
_CELL_PADDING = 2
_BADGE_WIDTH = 9
_PHONE_WIDTH, _PAPER_WIDTH = 48, 118
_LONG_WORD = re.compile(rf"([^\s\u2e80-\uffef]{{{_LONGEST_WORD + 1},}})")  # Chinese has no words
# A level of over two words is always quoted, so an item never runs on into the next condition.
_LIST_ITEM = r'(?:, |、)(?:"[^"]*"|[^\s,、;"]+(?: [^\s,、;"]+)?)'
_KEYWORD_OR_LIST = re.compile(
    rf"`(\w+=[^`]*)`|((?:{_LIST_ITEM}){{4}})((?:{_LIST_ITEM}){{5,}})(?=, |、)"
)
# A line that ended within a number would read as another number.
_NUMBER_OR_LETTER = re.compile(r"-?\d(?:[.,]?\d){0,19}|.")


def render_report(result: Evaluation, page: blocks.Page, template: Folder) -> bytes:
    """Render the full report, around the `report_page` of the result.

    `template` is a folder of files that replace built-in templates.
    """
    book, later = result.book, later_sample(result.book)
    with use_language(page.lang):
        tree, parts, boxes = report_diagrams(book)
        context = {
            "book": book,
            "has_score": kind_of(book).has_score,
            "checklist": checklist_block(result),
            "has_brief": any(section.id in ("brief", "matrix") for section in page.sections),
            "decisions": decisions_table(result),
            "rows": rule_rows(book),
            "rows_title": rows_title(book),
            "main": sample_name(book.main_sample),
            "later": sample_name(later) if later else None,
            "policy": hit_policy(book),
            "risk_title": risk_title(book),
            "risk_meaning": risk_note(book),
            "trial": trial_data(book) | {"boxes": boxes} if book.can_decide else None,
            "why_no_tree": why_no_tree(book),
            "diagram": Markup(tree.svg),
            "diagram_boxes": boxes,
            "diagram_pages": [(Markup(each.svg), each.is_landscape) for each in parts],
            "diagram_is_landscape": tree.is_landscape,
        }
    return render_page(page, template, "report.html.j2", **context)


def page_fragment(page: blocks.Page) -> str:
    """Render a page down to its second table, for a notebook. Charts are slow, and left out."""
    sections = [section for section in page.sections if not section.leads or section.id == "matrix"]
    leading: list[blocks.Block] = []
    for block in itertools.chain.from_iterable(section.blocks for section in sections):
        if not isinstance(block, blocks.Chart) and not getattr(block, "folded", False):
            leading.append(block)
        if sum(isinstance(each, blocks.Table) for each in leading) == _NOTEBOOK_TABLES:
            break
    context = {"leading": leading, "most_rows": _NOTEBOOK_ROWS}
    return render_page(page, None, "notebook.html.j2", **context).decode()


def book_fragment(book: RuleBook) -> str:
    """Render a book's diagram and its rules, or else its grid, for a notebook."""
    with use_language(book.lang):
        if grids := matrix_section(book).blocks:
            page = blocks.Page(book.title or _("Matrix"), summary_line(book))
            return render_page(page, None, "notebook.html.j2", leading=grids).decode()
    frame = book.to_card() if kind_of(book).has_bins else book.to_frame().drop(columns="when")
    table = frame.to_html(index=False, float_format="{:.3f}".format, na_rep="")
    return inline_diagram(book)._repr_html_() + printable(table)


def render_page(
    page: blocks.Page, user_folder: Folder = None, name: str = "page.html.j2", **context: Any
) -> bytes:
    environment = _make_environment(user_folder)
    try:
        with use_language(page.lang):
            return printable(environment.get_template(name).render(context, page=page)).encode()
    except (jinja2.TemplateError, UnicodeDecodeError) as error:
        where = user_folder
        if isinstance(error, jinja2.TemplateSyntaxError):
            where = f"{error.filename}, line {error.lineno}"
        cause = f"{type(error).__name__}: {error}"
        raise RulekitError(f"{where}: the template cannot be used ({cause}).") from error


def _make_environment(user_folder: Folder) -> jinja2.Environment:
    environment = SandboxedEnvironment(
        loader=_make_loader(user_folder),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        _=_,
        palette=palette,
        DECISIONS=DECISIONS,
        MOST_PRINTED_ROWS=_MOST_PRINTED_ROWS,
        embed=partial(_embed, user_folder),
    )
    environment.filters.update(
        anchor=rule_anchor,
        breakable=breakable,
        prose_columns=prose_columns,
        table_width=table_width,
        svg=lambda chart: Markup(chart_svg(chart)),
        kind=lambda block: type(block).__name__.lower(),
        percent=formatting.percent,
        decimal=formatting.decimal,
        times=formatting.times,
        decision=wording.decision_word,
    )
    return environment


def _embed(user_folder: Folder, name: str) -> str:
    """Return a file of the user's folder as a data URL, so that the page stays one file."""
    path = Path(user_folder or "", *jinja2.loaders.split_template_path(name))
    if not path.is_file():
        raise jinja2.TemplateNotFound(name)
    media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
    return f"data:{media_type};base64,{base64.b64encode(path.read_bytes()).decode()}"


def _make_loader(user_folder: Folder) -> jinja2.BaseLoader:
    """Make a loader that looks in the user's folder first, and then among the built-in files."""
    built_in = jinja2.PackageLoader("rulekit_templates", ".")
    if user_folder is None:
        return built_in
    if not Path(user_folder).is_dir():
        raise RulekitError(f"{user_folder}: there is no such folder of templates.")
    replacements = jinja2.FileSystemLoader(user_folder, encoding="utf-8-sig")
    names = [name for name in built_in.list_templates() if name.endswith((".j2", ".css", ".js"))]
    if set(names).isdisjoint(replacements.list_templates()):
        raise RulekitError(
            f"{user_folder}: no file here has the name of a template. "
            f"The names are {quoted(names, len(names))}."
        )
    # Under the prefix, a replacement can still reach the template that it replaces.
    originals = jinja2.PrefixLoader({"rulekit": built_in})
    return jinja2.ChoiceLoader([replacements, built_in, originals])


def breakable(text: object) -> Markup:
    """Escape text for a page, and mark its parts that need care.

    A keyword is shown as code, a long list can be folded, and a long name breaks at its joints.
    """
    parts = _KEYWORD_OR_LIST.split(str(text))
    html = _with_joints(parts[0])
    for keyword, start, rest, after in zip(*(parts[at::4] for at in range(1, 5)), strict=True):
        if keyword:
            html += Markup("<code>{}</code>").format(_with_joints(keyword))
        else:
            more = _("{n} more", n=len(re.findall(_LIST_ITEM, rest)))
            folded = Markup('<span class="rest" data-more="{}">{}</span>')
            html += _with_joints(start) + folded.format(more, _with_joints(rest))
        html += _with_joints(after)
    return html


def _with_joints(text: str) -> Markup:
    parts = _LONG_WORD.split(text)  # every second part is a long word
    parts[1::2] = [Markup("<wbr>").join(map(_whole, JOINTS.split(word))) for word in parts[1::2]]
    return Markup().join(parts)


def _whole(word: str) -> str:
    """Let a word with no joint break only where it is wider than a whole line."""
    if len(word) <= _LONGEST_WORD:
        return word
    pieces = [""]
    for unit in _NUMBER_OR_LETTER.findall(word):
        if len(pieces[-1] + unit) > _LONGEST_WORD:
            pieces.append("")
        pieces[-1] += unit
    return Markup('<span class="word">{}</span>').format(Markup("<wbr>").join(filter(None, pieces)))


def table_width(table: Table) -> TableWidth:
    """Say whether a table's columns fit across a phone, only across paper, or across neither."""
    cells = table.cells
    total = 0
    for position, field in enumerate(table.fields):
        texts = {str(row[position]) for row in cells}
        longest = max(map(cell_len, texts), default=0)
        if field.kind == "decision":
            longest = _BADGE_WIDTH
        elif not field.is_number:
            longest = min(longest, _LEAST_PROSE_WIDTH)
        heading = min(max(map(cell_len, field.title.split()), default=0), _LONGEST_WORD)
        total += max(longest, heading) + _CELL_PADDING
    if total <= _PHONE_WIDTH:
        return "narrow"
    return "wide" if total <= _PAPER_WIDTH else "very-wide"


def prose_columns(table: Table, longer_than: int = _LEAST_PROSE_WIDTH) -> list[int]:
    """Give the positions of the columns of long text, which take a card's whole width."""
    return [
        position
        for position, field in enumerate(table.fields)
        if not field.is_number
        and any(cell_len(str(row[position])) > longer_than for row in table.rows)
    ]
