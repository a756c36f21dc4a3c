"""The book's outline, placed row by row and drawn by Graphviz. Lengths are in points."""

import contextlib
import html
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import graphviz
import pygraphviz

from rulekit._utils.formatting import percent
from rulekit._utils.language import _, use_language
from rulekit.counts import add_up, ratio
from rulekit.export.outline import Twig, outline
from rulekit.export.palette import INK, MUTED, leaning, risk_tint, tint
from rulekit.export.text_width import line_spacing, wrap_text
from rulekit.model.figures import counts_of, figures_of, rate_of
from rulekit.model.kinds import kind_of
from rulekit.rules import Rule, RuleBook
from rulekit.text.listing import answer, rate_title, sample_name
from rulekit.text.wording import counted

SUFFIXES = (".svg", ".png", ".pdf", ".dot")

_FONT = {"fontname": "Helvetica,Arial,sans-serif", "fontsize": "10", "fontcolor": INK}
_LETTER, _LINE, _GAP = 5.0, 12, 8
_INDENT = 15
_LEAST_WORDS_WIDTH = 200
_TREE_WIDTH = 350
_CELLS = (56, 60, 52, 48)
_SIDES = ("LEFT", "LEFT", "RIGHT", "RIGHT")
_LEAF_WIDTH = sum(_CELLS)
_MOST_PIXELS = 12_000


def render_diagram(book: RuleBook, suffix: str, linked: bool = False) -> bytes:
    """With `linked`, each leaf points to the element of the page that has its rule's anchor."""
    with use_language(book.lang):
        drawing = _Drawing(book, linked)
    if suffix == ".dot":
        return str(drawing.graph.source).encode()
    graph = pygraphviz.AGraph(string=drawing.graph.source)
    if suffix == ".png":
        graph.graph_attr["dpi"] = min(192, _MOST_PIXELS * 72 // drawing.height)
    with _silenced():
        drawn = bytes(graph.draw(format=suffix[1:], prog="nop2"))
    # A browser would show the inner names of nodes and edges as tooltips.
    return (
        re.sub(rb"(?s)<title>.*?</title>\n|<!--.*?-->\n", b"", drawn) if suffix == ".svg" else drawn
    )


def anchor(rule: Rule) -> str:
    """A rule's id as a fragment name, whatever characters it has."""
    return "rule-" + "".join(c if c.isascii() and c.isalnum() else f"_{ord(c):x}_" for c in rule.id)


class _Drawing:
    def __init__(self, book: RuleBook, linked: bool) -> None:
        self._book, self._linked = book, linked
        self.graph = graphviz.Digraph(
            "rulebook",
            graph_attr={"layout": "nop2", "pad": "0.1", "outputorder": "edgesfirst"},
            node_attr={**_FONT, "shape": "plain"},
            edge_attr={**_FONT, "arrowhead": "none", "color": "#9aa5b1"},
        )
        twigs = outline(book)
        self._x = [0]
        for twig in twigs[1:]:
            self._x.append(self._x[twig.parent or 0] + _INDENT)
        self._right = max(_TREE_WIDTH, max(self._x) + _LEAST_WORDS_WIDTH)
        self._y = [0.0]
        self.height = _LINE
        self._heading(twigs[0])
        for index, twig in enumerate(twigs[1:], start=1):
            self._branch(index, twig)
        self._footnote(twigs)

    def _heading(self, root: Twig) -> None:
        self._fork(0)
        self._text("title", root.words, 4, 0, self._right - 4)
        titles = [_("Rule"), _("Decision"), rate_title(self._book), _("Share")]
        if kind_of(self._book).has_score:
            titles[1] = _("Effect")
        if not self._book.has_decisions:
            titles[1:3] = [_("Outcome"), _("Right")]
        at = f"{self._right + _LEAF_WIDTH / 2},0"
        self.graph.node("heading", _row(titles, _CELLS), pos=at, fontcolor=MUTED)

    def _branch(self, index: int, twig: Twig) -> None:
        parent, x = twig.parent or 0, self._x[index]
        left = x + (0 if twig.rules else 4)
        width = self._right - left + (0 if twig.rules else _LEAF_WIDTH)
        lines = wrap_text(twig.words, (width - _GAP) / _LETTER)
        cells = [wrap_text(each, 11) for each in self._leaf_cells(twig.rules)] if twig.rules else []
        spacing = line_spacing(twig.words)
        tall = round(max(map(len, [lines, *cells])) * _LINE * spacing) + _GAP
        y = -self.height - tall / 2
        self.height += tall
        self._y.append(y)
        only = twig.rules[0] if len(twig.rules) == 1 else None
        band = tint(leaning(only) if only else None, 0.07) if twig.rules else None
        self.graph.edge(
            f"n{parent}",
            f"n{index}",
            _row([_escaped(lines)], [width], band, tall - 2),
            pos=_polyline([(self._x[parent], self._y[parent]), (self._x[parent], y), (x, y)]),
            lp=f"{left + width / 2},{y}",
            id=f"branch-{index}",
        )
        if not twig.rules:
            self._fork(index)
            return
        colour = risk_tint(self._book, only) if only else tint(None)
        self.graph.node(
            f"n{index}",
            _row([_escaped(each) for each in cells], _CELLS, colour, tall - 2),
            pos=f"{self._right + _LEAF_WIDTH / 2},{y}",
            id=f"leaf-{index}",
            href=f"#{anchor(only)}" if self._linked and only else None,
        )

    def _leaf_cells(self, rules: Sequence[Rule]) -> list[str]:
        book, rule = self._book, rules[0]
        answers = {answer(each) for each in rules}
        said = answers.pop() if len(answers) == 1 else _("Mixed")
        if len(rules) == 1:
            return [
                rule.id,
                said,
                percent(rate_of(book, rule)),
                percent(figures_of(book, rule).coverage),
            ]
        parts = [counts_of(book, each) for each in rules]
        share = bad_rate = None
        if all(parts) and rule.points is None:
            total = add_up(filter(None, parts), book.schema.target.n_counted)
            share = ratio(total.weight, book.samples[book.main_sample].total.weight)
            bad_rate = total.bad_rate if book.has_decisions else None
        return [counted(len(rules), "rule"), said, percent(bad_rate), percent(share)]

    def _footnote(self, twigs: Sequence[Twig]) -> None:
        note = _(
            "Figures are from the {sample} sample.",
            sample=sample_name(self._book.main_sample).lower(),
        )
        if self._book.tree:
            note = f"{_('Follow the true branch at each fork.')} {note}"
        if folded := sum(len(twig.rules) for twig in twigs if len(twig.rules) > 1):
            note += " " + _("{n} deeper rules are folded into the grey boxes.", n=folded)
        self._text("note", note, 0, -self.height - 1.5 * _LINE, self._right + _LEAF_WIDTH)

    def _fork(self, index: int) -> None:
        at = f"{self._x[index]},{self._y[index]}"
        self.graph.node(f"n{index}", "", shape="point", width="0.07", color=MUTED, pos=at)

    def _text(self, name: str, words: str, x: float, y: float, width: int) -> None:
        label = _row([_escaped(wrap_text(words, width / _LETTER))], [width])
        self.graph.node(name, label, pos=f"{x + width / 2},{y}", fontcolor=MUTED)


def _escaped(lines: Sequence[str]) -> str:
    """Graphviz reads a backslash as an escape even inside markup."""
    return "<BR/>".join(html.escape(line).replace("\\", "\\\\") or " " for line in lines)


def _row(
    cells: Sequence[str], widths: Sequence[int], colour: str | None = None, height: int = _LINE
) -> str:
    """A label of fixed cells: the first two hold words, and the rest hold figures."""
    markup = "".join(
        f'<TD WIDTH="{width}" HEIGHT="{height}" ALIGN="{side}" BALIGN="{side}">{cell}</TD>'
        for cell, width, side in zip(cells, widths, _SIDES, strict=False)
    )
    fill = f' BGCOLOR="{colour}"' if colour else ""
    return f'<<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="3"{fill}><TR>{markup}</TR></TABLE>>'


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """The bundled fontconfig complains, harmlessly, of newer systems' font settings."""
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def _polyline(points: Sequence[tuple[float, float]]) -> str:
    """Straight lines as the cubic spline that Graphviz wants."""
    spelt = [f"{x},{y}" for x, y in points]
    return " ".join([spelt[0], *(f"{a} {b} {b}" for a, b in itertools.pairwise(spelt))])
