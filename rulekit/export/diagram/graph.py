"""The boxes of one picture are written here as DOT. Nothing has a position: `dot` finds them."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from rich.cells import cell_len

from rulekit.export.diagram import labels
from rulekit.export.diagram.boxes import Box, coverage_of, risk_of, shared_answer
from rulekit.export.diagram.labels import FONT_NAME, rule_anchor, tooltip
from rulekit.export.diagram.view import Shown, View
from rulekit.export.palette import INK, LINE, MUTED, STRONG, group_tint, leaning, risk_tint
from rulekit.text.listing import conditions_text

_THINNEST_EDGE, _THICKEST_EDGE = 0.7, 9.0
_EDGE_COLOUR = "#b4bec9"
# The boxes of the longest path share this many letters of width, so that it fits across a page.
_LETTERS_ACROSS, _LETTERS_BETWEEN_BOXES = 162, 4
_FEWEST_LETTERS, _MOST_LETTERS, _LETTERS_TOP_DOWN = 12, 36, 18
_NEEDS_NO_QUOTES = re.compile(r"[A-Za-z]\w*|\d+(\.\d+)?|<.*>", re.ASCII | re.DOTALL)
_MOST_SPACIOUS_LEAVES = 14  # more are set close, so that a tree of twenty rules fits one page


@dataclass(frozen=True)
class Picture:
    """The boxes of one picture, which may be a numbered `part` of the diagram.

    `pointers` word the part to which a box leads, or from which it comes.
    """

    shown: Sequence[Shown]
    part: str = ""
    pointers: Mapping[Box, str] = field(default_factory=dict)


def dot_source(view: View, picture: Picture, name: str = "tree", linked: bool = False) -> str:
    """Write a picture. With `linked`, a leaf links to the element that has its rule's anchor.

    In an SVG, the box at position i of the picture has the id "<name>-box-<i>", and the edge into
    it "<name>-edge-<i>". templates/diagram.js finds them by these.
    """
    statements = _GraphWriter(view, picture, name, linked).statements()
    return "digraph rulebook {\n" + "".join(statements) + "}\n"


class _GraphWriter:
    def __init__(self, view: View, picture: Picture, name: str, linked: bool) -> None:
        self._view, self._picture, self._name, self._linked = view, picture, name, linked
        self._shown = shown = picture.shown
        self._children: list[list[int]] = [[] for _each in shown]
        for index, each in enumerate(shown):
            if each.parent is not None:
                self._children[each.parent].append(index)
        self._tops = [index for index, each in enumerate(shown) if each.parent is None]
        self._widest = max(self._coverage(index) for index in self._tops) or 1.0
        self._fork_letters, self._leaf_letters = _letters_of_boxes(view, shown)

    def statements(self) -> Iterator[str]:
        yield from self._defaults()
        pending = self._tops[::-1]
        while pending:  # depth first, since dot starts from the order of the source
            index = pending.pop()
            yield self._box(index)
            if index not in self._tops:
                yield self._edge_into(index)
            pending.extend(reversed(self._children[index]))
        for rank in self._ranks():
            if len(rank) > 1:
                members = "".join(f"\t\tn{index}\n" for index in sorted(rank))
                yield f"\t{{\n\t\tgraph [rank=same]\n{members}\t}}\n"
        for first, second in itertools.pairwise(self._tops):  # or dot would choose their order
            yield _statement(f"n{first} -> n{second}", style="invis", weight="0")

    def _defaults(self) -> Iterator[str]:
        view, picture = self._view, self._picture
        folded = [each.box for each in self._shown if each.is_folded]
        n_folded = sum(len(box.rules) for box in folded if box not in picture.pointers)
        is_spacious = sum(not each.is_open for each in self._shown) <= _MOST_SPACIOUS_LEAVES
        font = {"fontname": FONT_NAME, "fontsize": str(labels.FONT_SIZE), "fontcolor": INK}
        yield _statement(
            "graph",
            **font | {"fontcolor": MUTED},
            id=self._name,
            rankdir="TB" if view.is_top_down else "LR",
            nodesep="0.11" if is_spacious or view.later else "0.04",
            ranksep="0.3" if is_spacious or view.is_top_down else "0.17",
            pad="0.03",
            margin="0",  # or a PDF gets half an inch
            outputorder="edgesfirst",
            label=labels.heading_label(view, self._shown, picture.part, n_folded),
            labelloc="t",
            labeljust="l",
        )
        size = {"margin": "0.01,0.002", "width": "0.2", "height": "0.2"}
        outline = {"shape": "box", "style": "filled", "color": MUTED, "penwidth": "1"}
        yield _statement("node", **font, **size, **outline)
        yield _statement("edge", **font, arrowhead="none", color=_EDGE_COLOUR)

    def _box(self, index: int) -> str:
        view, shown = self._view, self._shown[index]
        book, box = view.book, shown.box
        pointer = self._picture.pointers.get(box, "")
        write_label = labels.fork_label if shown.is_open else labels.leaf_label
        # The start has the portfolio's own risk, from which colours are measured.
        risk = math.nan if box.is_start else risk_of(book, box, book.main_sample)
        style = {"fillcolor": group_tint(book, risk), "tooltip": tooltip(box.branch.whole)}
        if not box.children:
            rule = box.rules[0]
            style = {"fillcolor": risk_tint(book, rule), "color": STRONG[leaning(rule)]}
            if box.role == "default":
                style["style"] = "filled,dashed"
            words = [conditions_text(book, rule) or box.branch.whole, rule.reason]
            style["tooltip"] = tooltip(f"{rule.id}: " + "\n".join(filter(None, words)))
            if self._linked:
                style["href"] = f"#{rule_anchor(rule)}"
        elif shown.is_folded:
            style |= {"shape": "box3d", "margin": "0.06,0.05"}
            if shared_answer(box):  # an edit may have given a decision that the risk would not
                typical = box.rules[0] if math.isnan(risk) else replace(box.rules[0], risk=risk)
                style["fillcolor"] = risk_tint(book, typical)
                style["tooltip"] = tooltip(", ".join(sorted(rule.id for rule in box.rules)))
        elif box.role == "gate":
            style["peripheries"] = "2"
        elif _is_dot(shown):
            style = {"shape": "point", "width": "0.12", "fillcolor": MUTED}
        if view.is_on_path(box):
            style |= {"color": INK, "penwidth": "1.8"}
        elif view.path:
            style |= {"fillcolor": style["fillcolor"] + "60", "color": LINE, "fontcolor": MUTED}
        letters = self._fork_letters if shown.is_open else self._leaf_letters
        label = "" if _is_dot(shown) else write_label(view, shown, pointer, letters)
        return _statement(f"n{index}", label=label, id=f"{self._name}-box-{index}", **style)

    def _edge_into(self, index: int) -> str:
        shown = self._shown[index]
        box = shown.box
        share = self._coverage(index) / self._widest
        width = _THINNEST_EDGE + (_THICKEST_EDGE - _THINNEST_EDGE) * min(share, 1)
        style = {"id": f"{self._name}-edge-{index}", "penwidth": f"{width:.2f}"}
        if self._view.is_on_path(box):
            style["color"] = INK
        if box.role == "default":
            style["style"] = "dashed"
        if box.is_next_step and not shown.is_folded:
            if not _is_dot(shown):
                style |= {"arrowhead": "normal", "arrowsize": "0.2", "minlen": "4"}
        else:
            style["tailport"], style["headport"] = "sn" if self._view.is_top_down else "ew"
        return _statement(f"n{shown.parent} -> n{index}", **style)

    def _ranks(self) -> Iterable[set[int]]:
        """Put each level in a rank. Across the page, all the leaves are in the last one."""
        ranks = defaultdict(set)
        for index, each in enumerate(self._shown):
            is_last = not (each.is_open or each.parent is None or self._view.is_top_down)
            is_under_ladder = each.box.is_next_step and each.is_folded
            ranks[math.inf if is_last else each.level + is_under_ladder].add(index)
        return ranks.values()

    def _coverage(self, index: int) -> float:
        book = self._view.book
        coverage = coverage_of(book, self._shown[index].box, book.main_sample)
        return 0.0 if math.isnan(coverage) else coverage


def _statement(subject: str, /, **attributes: str) -> str:
    """Write a line of DOT. A value is quoted, unless it is a word, a number or a <label>.

    Users' text has been through `html.escape`, so it holds no quotation mark or angle bracket.
    """
    pairs = (
        f"{name}={value}" if _NEEDS_NO_QUOTES.fullmatch(value) else f'{name}="{value}"'
        for name, value in attributes.items()
    )
    return f"\t{subject} [{' '.join(pairs)}]\n"


def _letters_of_boxes(view: View, shown: Sequence[Shown]) -> tuple[int, int]:
    """Give the width of an inner box and of a leaf. The leaves set the height, so they get more."""
    if view.is_top_down:
        return _LETTERS_TOP_DOWN, _LETTERS_TOP_DOWN
    n_levels = max(each.level for each in shown) or 1
    room = _LETTERS_ACROSS - n_levels * _LETTERS_BETWEEN_BOXES
    letters = min(max(room // (n_levels + 2), _FEWEST_LETTERS), _MOST_LETTERS)
    longest = max(cell_len(each.box.branch.whole) for each in shown if not each.is_open)
    return letters, min(2 * letters, longest)


def _is_dot(shown: Shown) -> bool:
    """A joint is drawn as a dot, unless the picture starts there or it has a title."""
    is_inner = shown.is_open and shown.parent is not None
    return shown.box.role == "joint" and is_inner and not shown.box.title
