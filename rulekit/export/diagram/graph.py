"""The boxes of one picture are written here as DOT. Nothing has a position: `dot` finds them."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rulekit.export.diagram import labels
from rulekit.export.diagram.boxes import Box, branch_lines, coverage_of, risk_of, shared_answer
from rulekit.export.diagram.labels import FONT_NAME, rule_anchor, tooltip
from rulekit.export.diagram.view import Shown, View
from rulekit.export.palette import INK, LINE, MUTED, STRONG, group_tint, leaning, risk_tint
from rulekit.text.listing import conditions_text

_THINNEST_EDGE, _THICKEST_EDGE = 0.7, 9.0
_EDGE_COLOUR = "#b4bec9"
# The levels of a picture share about this many letters of width, of which a box takes some.
_LETTERS_ACROSS, _LETTERS_OF_BOX = 150, 13
_FEWEST_LETTERS, _LETTERS_BEFORE_LEAVES, _MOST_LETTERS, _LETTERS_TOP_DOWN = 14, 26, 80, 16
_LETTERS_WHEN_NARROW, _LINES_WHEN_NARROW = 20, 4
_NEEDS_NO_QUOTES = re.compile(r"[A-Za-z]\w*|\d+(\.\d+)?|<.*>", re.ASCII | re.DOTALL)
_MOST_SPACIOUS_LEAVES = 14  # more are set close, so that a tree of twenty rules fits one page


class _Spacing(NamedTuple):
    between_boxes: float  # in inches
    in_box: float  # in inches, on each side of the text
    behind_condition: int  # in points, which keep it from the neighbouring line


_CLOSE = _Spacing(between_boxes=0.04, in_box=0.02, behind_condition=5)
_SPACIOUS = _Spacing(between_boxes=0.11, in_box=0.05, behind_condition=14)
_TOP_DOWN = _Spacing(between_boxes=0.06, in_box=0.05, behind_condition=5)


@dataclass(frozen=True)
class Picture:
    """The boxes of one picture. `pointers` word the page to which a box leads, or is from.

    A picture that `is_narrow` has its conditions on shorter lines, to fit more levels on a page.
    """

    shown: Sequence[Shown]
    page: str = ""
    pointers: Mapping[Box, str] = field(default_factory=dict)
    is_narrow: bool = False


def dot_source(view: View, picture: Picture, name: str = "tree", linked: bool = False) -> str:
    """Write a picture. With `linked`, a leaf links to the element that has its rule's anchor.

    In an SVG, the box at position i of the picture has the id "<name>-box-<i>", and the edge into
    it "<name>-edge-<i>". templates/trial.js finds them by these.
    """
    statements = _GraphWriter(view, picture, name, linked).statements()
    return "digraph rulebook {\n" + "".join(statements) + "}\n"


class _GraphWriter:
    def __init__(self, view: View, picture: Picture, name: str, linked: bool) -> None:
        self._view, self._picture, self._name, self._linked = view, picture, name, linked
        self._shown = shown = picture.shown
        self._n_levels = max(each.level for each in shown)
        self._children: list[list[int]] = [[] for _each in shown]
        for index, each in enumerate(shown):
            if each.parent is not None:
                self._children[each.parent].append(index)
        self._tops = [index for index, each in enumerate(shown) if each.parent is None]
        self._widest = max(self._coverage(index) for index in self._tops) or 1.0
        self._spacing = _spacing_of(view, shown)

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
        font = {"fontname": FONT_NAME, "fontsize": str(labels.FONT_SIZE), "fontcolor": INK}
        yield _statement(
            "graph",
            **font | {"fontcolor": MUTED},
            id=self._name,
            rankdir="TB" if view.is_top_down else "LR",
            nodesep=str(self._spacing.between_boxes),
            ranksep="0.25" if view.is_top_down else "0.04",
            pad="0.03",
            margin="0",  # or a PDF gets half an inch
            outputorder="edgesfirst",
            label=labels.heading_label(view, self._shown, picture.page, n_folded),
            labelloc="t",
            labeljust="l",
        )
        margin = f"{self._spacing.in_box},{0.03 if view.is_top_down else 0.02}"
        size = {"margin": margin, "width": "0.2", "height": "0.2"}
        outline = {"shape": "box", "style": "filled,rounded", "color": LINE, "penwidth": "0.7"}
        yield _statement("node", **font, **size, **outline)
        yield _statement("edge", **font, arrowhead="none", color=_EDGE_COLOUR)

    def _box(self, index: int) -> str:
        view, shown = self._view, self._shown[index]
        book, box = view.book, shown.box
        pointer = self._picture.pointers.get(box, "")
        write_label = labels.fork_label if shown.is_open else labels.leaf_label
        # The start has the portfolio's own risk, from which colours are measured.
        risk = math.nan if box.is_start else risk_of(book, box, book.main_sample)
        style = {"fillcolor": group_tint(book, risk)}
        if not box.children:
            rule = box.rules[0]
            style = {"fillcolor": risk_tint(book, rule), "color": STRONG[leaning(rule)]}
            style["style"] = "filled,dashed" if box.role == "default" else "filled"
            words = [conditions_text(book, rule) or box.branch.whole, rule.reason]
            style["tooltip"] = tooltip(f"{rule.id}: " + "\n".join(filter(None, words)))
            if self._linked:
                style["href"] = f"#{rule_anchor(rule)}"
        elif shown.is_folded:
            style |= {"shape": "box3d", "style": "filled", "color": MUTED, "margin": "0.06,0.05"}
            if shared_answer(box):  # an edit may have given a decision that the risk would not
                typical = box.rules[0] if math.isnan(risk) else replace(box.rules[0], risk=risk)
                style["fillcolor"] = risk_tint(book, typical)
                style["tooltip"] = tooltip(", ".join(sorted(rule.id for rule in box.rules)))
        elif box.role == "gate":
            style |= {"style": "filled", "color": MUTED, "peripheries": "2"}
        elif _is_dot(shown):
            style = {"shape": "point", "width": "0.12", "color": MUTED, "fillcolor": MUTED}
        if view.is_on_path(box):
            style |= {"color": INK, "penwidth": "1.8"}
        elif view.path:
            style |= {"fillcolor": style["fillcolor"] + "60", "color": LINE, "fontcolor": MUTED}
        label = "" if _is_dot(shown) else write_label(view, shown, pointer)
        return _statement(f"n{index}", label=label, id=f"{self._name}-box-{index}", **style)

    def _edge_into(self, index: int) -> str:
        shown = self._shown[index]
        box = shown.box
        share = self._coverage(index) / self._widest
        width = _THINNEST_EDGE + (_THICKEST_EDGE - _THINNEST_EDGE) * min(share, 1)
        style = {"id": f"{self._name}-edge-{index}", "penwidth": f"{width:.2f}"}
        if self._view.path:
            style |= {"color": INK} if self._view.is_on_path(box) else {"fontcolor": MUTED}
        if box.role == "default":
            style["style"] = "dashed"
        if box.is_next_step and not shown.is_folded:
            if not _is_dot(shown):
                style |= {"arrowhead": "normal", "arrowsize": "0.2", "minlen": "4"}
        else:
            style["headport"] = "n" if self._view.is_top_down else "w"
        if box.branch.whole:
            style["tooltip"] = style["labeltooltip"] = tooltip(box.branch.whole)
        if lines := branch_lines(box.branch, self._letters_on_edge(shown)):
            clearance = self._spacing.behind_condition
            style["label"] = labels.edge_label(self._view, lines, width, clearance)
        return _statement(f"n{shown.parent} -> n{index}", **style)

    def _ranks(self) -> Iterator[set[int]]:
        """Put the steps of a ladder in one rank and, across the page, the leaves in another."""
        steps = set(self._tops)
        for index, each in enumerate(self._shown):
            if each.box.is_next_step and each.parent is not None and not each.is_folded:
                steps |= {each.parent, index}
        yield steps
        if not self._view.is_top_down:
            leaves = {index for index, each in enumerate(self._shown) if not each.is_open}
            yield leaves.difference(self._tops)

    def _letters_on_edge(self, shown: Shown) -> int:
        is_in_tree = shown.box.node is not None or shown.box.role in ("rest", "default")
        if self._view.is_top_down:
            return _LETTERS_TOP_DOWN if is_in_tree else 2 * _LETTERS_TOP_DOWN
        n_letters = len(" ".join(shown.box.branch.phrases))
        if self._picture.is_narrow:
            return min(max(n_letters // _LINES_WHEN_NARROW, _LETTERS_WHEN_NARROW), _MOST_LETTERS)
        letters = _LETTERS_ACROSS // max(self._n_levels, 1) - _LETTERS_OF_BOX
        # Edges are closest just before the leaves, where a label of several lines would crowd them.
        siblings = self._children[shown.parent or 0]
        is_last_fork = not any(self._shown[index].is_open for index in siblings)
        fewest = _FEWEST_LETTERS if is_in_tree and not is_last_fork else _LETTERS_BEFORE_LEAVES
        # A long text gets longer lines, or its edge would be taller than several leaves.
        fewest = max(fewest, min(n_letters // 3, _LETTERS_BEFORE_LEAVES))
        return min(max(letters, fewest), _MOST_LETTERS)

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


def _spacing_of(view: View, shown: Sequence[Shown]) -> _Spacing:
    if view.is_top_down:
        return _TOP_DOWN
    # A second sample makes the boxes tall, and the lines between them steep.
    if view.later or sum(not each.is_open for each in shown) <= _MOST_SPACIOUS_LEAVES:
        return _SPACIOUS
    return _CLOSE


def _is_dot(shown: Shown) -> bool:
    """A joint is drawn as a dot, unless the picture starts there or it has a title."""
    is_inner = shown.is_open and shown.parent is not None
    return shown.box.role == "joint" and is_inner and not shown.box.title
