"""The book's outline is placed row by row here and then drawn by Graphviz.

Each row has its condition on the left. A row that ends on a rule also has a leaf on the right: a
box with the rule's id, answer, rate and share. Lengths are in points, and y falls down the page.
"""

import itertools
from collections.abc import Sequence

import graphviz

from rulekit.export.diagram.markup import FONT_NAME, escape_lines, rule_anchor
from rulekit.export.diagram.outline_rows import (
    OutlineRow,
    leaf_cells,
    leaf_headings,
    outline_notes,
    outline_rows,
)
from rulekit.export.palette import INK, MUTED, leaning, risk_tint, tint
from rulekit.export.text_width import line_spacing, wrap_text
from rulekit.rules import Rule, RuleBook

_FONT = {"fontname": FONT_NAME, "fontsize": "10", "fontcolor": INK}
_LETTER_WIDTH = 5.0
_LINE_HEIGHT = 12
_PADDING = 8  # around a row's text, both sides together
_ROW_GAP = 2
_INDENT = 15
_DOT_CLEARANCE = 4  # between the dot of a fork and its text
_MIN_TEXT_WIDTH = 200
_MIN_OUTLINE_WIDTH = 350

_CELL_WIDTHS = (56, 60, 52, 48)
_CELL_ALIGNMENTS = ("LEFT", "LEFT", "RIGHT", "RIGHT")
_LETTERS_PER_CELL = 11
_LEAF_WIDTH = sum(_CELL_WIDTHS)
_ROW_TINT_STRENGTH = 0.07


def outline_source(book: RuleBook, linked: bool = False) -> str:
    """Write the outline as DOT. With `linked`, a leaf links to its rule's anchor."""
    return str(_Layout(book, linked).graph.source)


class _Layout:
    """Builds `graph`, in which every node and edge has a fixed position.

    Row i of the outline is the node "n<i>". templates/trial.js finds the row's parts in the SVG
    by their ids, "branch-<i>" and "leaf-<i>".
    """

    def __init__(self, book: RuleBook, linked: bool) -> None:
        self._book = book
        self._linked = linked
        self.graph = graphviz.Digraph(
            "rulebook",
            graph_attr={"layout": "nop2", "pad": "0.1", "outputorder": "edgesfirst"},
            node_attr={**_FONT, "shape": "plain"},
            edge_attr={**_FONT, "arrowhead": "none", "color": "#9aa5b1"},
        )
        rows = outline_rows(book)
        self._row_x = [0]
        for row in rows[1:]:
            self._row_x.append(self._row_x[row.parent or 0] + _INDENT)
        self._outline_width = max(_MIN_OUTLINE_WIDTH, max(self._row_x) + _MIN_TEXT_WIDTH)
        self._leaf_centre = self._outline_width + _LEAF_WIDTH / 2
        # These two grow as the rows are added.
        self._row_y = [0.0]
        self.height = _LINE_HEIGHT

        self._add_heading(rows[0])
        for index, row in enumerate(rows[1:], start=1):
            self._add_row(index, row)
        self._add_footnote(rows)

    def _add_heading(self, root: OutlineRow) -> None:
        self._add_fork(0)
        width = self._outline_width - _DOT_CLEARANCE
        self._add_text("title", root.text, x=_DOT_CLEARANCE, y=0, width=width)
        label = _table_label(leaf_headings(self._book), _CELL_WIDTHS)
        self.graph.node("heading", label, pos=f"{self._leaf_centre},0", fontcolor=MUTED)

    def _add_row(self, index: int, row: OutlineRow) -> None:
        """Add a row under those so far: the branch from its parent, and then a leaf or a fork."""
        x = self._row_x[index]
        if row.rules:
            text_left = x
            text_width = self._outline_width - text_left
            cells = [
                wrap_text(cell, _LETTERS_PER_CELL) for cell in leaf_cells(self._book, row.rules)
            ]
        else:
            # A fork has no leaf, so its text may run on to the right edge.
            text_left = x + _DOT_CLEARANCE
            text_width = self._outline_width - text_left + _LEAF_WIDTH
            cells = []
        lines = wrap_text(row.text, (text_width - _PADDING) / _LETTER_WIDTH)
        n_lines = max(map(len, [lines, *cells]))
        row_height = round(n_lines * _LINE_HEIGHT * line_spacing(row.text)) + _PADDING
        box_height = row_height - _ROW_GAP
        y = -self.height - row_height / 2
        self._row_y.append(y)
        self.height += row_height

        parent = row.parent or 0
        parent_x, parent_y = self._row_x[parent], self._row_y[parent]
        self.graph.edge(
            f"n{parent}",
            f"n{index}",
            _table_label([escape_lines(lines)], [text_width], _row_colour(row), box_height),
            pos=_polyline([(parent_x, parent_y), (parent_x, y), (x, y)]),
            lp=f"{text_left + text_width / 2},{y}",
            id=f"branch-{index}",
        )
        if row.rules:
            self._add_leaf(index, row.rules, cells, box_height)
        else:
            self._add_fork(index)

    def _add_leaf(
        self, index: int, rules: Sequence[Rule], cells: list[list[str]], height: int
    ) -> None:
        """Add the box at the end of a row. `cells` has the wrapped lines of each of its cells."""
        colour = tint(None)
        link = None
        if len(rules) == 1:
            colour = risk_tint(self._book, rules[0])
            if self._linked:
                link = f"#{rule_anchor(rules[0])}"
        self.graph.node(
            f"n{index}",
            _table_label([escape_lines(lines) for lines in cells], _CELL_WIDTHS, colour, height),
            pos=f"{self._leaf_centre},{self._row_y[index]}",
            id=f"leaf-{index}",
            href=link,
        )

    def _add_fork(self, index: int) -> None:
        position = f"{self._row_x[index]},{self._row_y[index]}"
        self.graph.node(f"n{index}", "", shape="point", width="0.07", color=MUTED, pos=position)

    def _add_footnote(self, rows: Sequence[OutlineRow]) -> None:
        y = -self.height - 1.5 * _LINE_HEIGHT
        width = self._outline_width + _LEAF_WIDTH
        self._add_text("note", outline_notes(self._book, rows), x=0, y=y, width=width)

    def _add_text(self, name: str, text: str, *, x: float, y: float, width: int) -> None:
        label = _table_label([escape_lines(wrap_text(text, width / _LETTER_WIDTH))], [width])
        self.graph.node(name, label, pos=f"{x + width / 2},{y}", fontcolor=MUTED)


def _row_colour(row: OutlineRow) -> str | None:
    """Give the faint background that leads the eye from a row's text to its leaf."""
    if not row.rules:
        return None
    decision = leaning(row.rules[0]) if len(row.rules) == 1 else None
    return tint(decision, _ROW_TINT_STRENGTH)


def _table_label(
    cells: Sequence[str],
    widths: Sequence[int],
    colour: str | None = None,
    height: int = _LINE_HEIGHT,
) -> str:
    """Write an HTML-like label with one row of up to four cells: two of text, two of figures."""
    markup = "".join(
        f'<TD WIDTH="{width}" HEIGHT="{height}" ALIGN="{side}" BALIGN="{side}">{cell}</TD>'
        for cell, width, side in zip(cells, widths, _CELL_ALIGNMENTS, strict=False)
    )
    fill = f' BGCOLOR="{colour}"' if colour else ""
    return f'<<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="3"{fill}><TR>{markup}</TR></TABLE>>'


def _polyline(points: Sequence[tuple[float, float]]) -> str:
    """Write straight lines between the points as the cubic spline that Graphviz wants."""
    coordinates = [f"{x},{y}" for x, y in points]
    segments = [f"{start} {end} {end}" for start, end in itertools.pairwise(coordinates)]
    return " ".join([coordinates[0], *segments])
