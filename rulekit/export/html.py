"""Pages as single HTML files, from the jinja2 templates."""

import base64
import mimetypes
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedEnvironment
from markupsafe import Markup

from rulekit._utils import formatting
from rulekit._utils.language import _, use_language
from rulekit._utils.values import printable
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.errors import RulekitError, quoted
from rulekit.export import blocks, palette
from rulekit.export.charts import chart_svg
from rulekit.export.diagram import anchor, render_diagram
from rulekit.export.pages.report import decisions_table, report_page
from rulekit.export.pages.rule_rows import rule_rows
from rulekit.export.trial import trial_data
from rulekit.model.figures import later_sample
from rulekit.model.kinds import kind_of
from rulekit.risk import DECISIONS
from rulekit.text import wording
from rulekit.text.listing import hit_policy, risk_meaning, rows_title, sample_name


def render_report(result: Evaluation, title: str | None, template: str | Path | None) -> bytes:
    with use_language(result.book.lang):
        return _report(result, title, template)


def _report(result: Evaluation, title: str | None, template: str | Path | None) -> bytes:
    book = result.book
    svg = render_diagram(book, ".svg", linked=True).decode()
    return _render(
        "report.html.j2",
        template,
        page=report_page(result, title),
        book=book,
        has_score=kind_of(book).has_score,
        decisions=decisions_table(result),
        rows=rule_rows(book),
        rows_title=rows_title(book),
        main=sample_name(book.main_sample),
        later=(later := later_sample(book)) and sample_name(later),
        policy=hit_policy(book),
        risk_meaning=risk_meaning(book) * book.has_decisions,
        trial=None if book.overlap else trial_data(book),
        diagram=Markup(svg[svg.index("<svg") :]),
    )


def render_page(page: blocks.Page) -> bytes:
    with use_language(page.lang):
        return _render("page.html.j2", None, page=page)


def _render(name: str, overrides: str | Path | None, **context: Any) -> bytes:
    environment = SandboxedEnvironment(
        loader=_loader(overrides),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        _=_, palette=palette, DECISIONS=DECISIONS, embed=partial(_embed, overrides)
    )
    environment.filters.update(
        anchor=anchor,
        svg=lambda chart: Markup(chart_svg(chart)),
        kind=lambda block: type(block).__name__.lower(),
        percent=formatting.percent,
        decimal=formatting.decimal,
        times=formatting.times,
        decision=wording.decision_word,
    )
    try:
        return printable(environment.get_template(name).render(context)).encode()
    except (jinja2.TemplateError, UnicodeDecodeError) as error:
        where = overrides
        if isinstance(error, jinja2.TemplateSyntaxError):
            where = f"{error.filename}, line {error.lineno}"
        cause = f"{type(error).__name__}: {error}"
        raise RulekitError(f"{where}: the template cannot be used ({cause}).") from error


def _embed(folder: str | Path | None, name: str) -> str:
    """A file of the templates' folder as a data URL, so that the page stays one file."""
    path = Path(folder or "", *jinja2.loaders.split_template_path(name))
    if not path.is_file():
        raise jinja2.TemplateNotFound(name)
    kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
    return f"data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"


def _loader(overrides: str | Path | None) -> jinja2.BaseLoader:
    built_in = jinja2.PackageLoader("rulekit_templates", ".")
    if overrides is None:
        return built_in
    if not Path(overrides).is_dir():
        raise RulekitError(f"{overrides}: there is no such folder of templates.")
    own = jinja2.FileSystemLoader(overrides, encoding="utf-8-sig")
    names = [name for name in built_in.list_templates() if name.endswith((".j2", ".css", ".js"))]
    if set(names).isdisjoint(own.list_templates()):
        raise RulekitError(
            f"{overrides}: no file here has the name of a template. "
            f"The names are {quoted(names, len(names))}."
        )
    # Under the prefix, a replacement can still reach the template that it replaces.
    return jinja2.ChoiceLoader([own, built_in, jinja2.PrefixLoader({"rulekit": built_in})])
