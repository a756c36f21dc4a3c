"""The boxes of one picture are written here as DOT. Nothing has a position: `dot` finds them.

Users' text reaches DOT only through `_styled` and `_tooltip`, which escape it.
"""

import html
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from rich.cells import cell_len

from rulekit._utils.formatting import decimal, percent
from rulekit._utils.language import _
from rulekit._utils.values import printable
from rulekit.book.figures import card_bin, check_of, figures_of, leading_rate
from rulekit.book.kinds import kind_of
from rulekit.export.diagram.boxes import Box, counts_in, coverage_of, risk_of, shared_answer
from rulekit.export.diagram.view import Shown, View
from rulekit.export.palette import (
    BAR_TINT,
    INK,
    LINE,
    MUTED,
    STRONG,
    group_tint,
    leaning,
    risk_tint,
    tint,
)
from rulekit.export.text_width import JOINTS, wrap_text
from rulekit.model.risk import DECISIONS
from rulekit.rules import Rule
from rulekit.text.edits import why_no_tree
from rulekit.text.listing import answer, conditions_text, row_noun, sample_name, summary_line
from rulekit.text.wording import counted, decision_word

FONT_SIZE = 9  # of all but the title, since the smallest text decides how far a picture may shrink
_TITLE_SIZE = 11
_PADDING = 1  # in points
_LEAF_COLUMNS = (72, 60)  # widths, in points
_LETTER_WIDTH = 4.3  # on average, in points
_LETTERS_IN_LEAF = 18
_LETTERS_IN_NOTE = 150
_LONGEST_WORD = 100
_MOST_LINES = 12  # of a branch
_FLAG = "▲"
_FONT_NAME = "Helvetica,Arial,sans-serif"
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
        font = {"fontname": _FONT_NAME, "fontsize": str(FONT_SIZE), "fontcolor": INK}
        yield _statement(
            "graph",
            **font | {"fontcolor": MUTED},
            id=self._name,
            rankdir="TB" if view.is_top_down else "LR",
            nodesep="0.13" if is_spacious or view.later else "0.04",
            ranksep="0.3" if is_spacious or view.is_top_down else "0.17",
            pad="0.03",
            margin="0",  # or a PDF gets half an inch
            outputorder="edgesfirst",
            label=_heading_label(view, self._shown, picture.part, n_folded),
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
        write_label = _fork_label if shown.is_open else _leaf_label
        # The start has the portfolio's own risk, from which colours are measured.
        risk = math.nan if box.is_start else risk_of(book, box, book.main_sample)
        style = {"fillcolor": group_tint(book, risk), "tooltip": _tooltip(box.branch.whole)}
        if not box.children:
            rule = box.rules[0]
            style = {"fillcolor": risk_tint(book, rule), "color": STRONG[leaning(rule)]}
            if box.role == "default":
                style["style"] = "filled,dashed"
            words = [conditions_text(book, rule) or box.branch.whole, rule.reason]
            style["tooltip"] = _tooltip(f"{rule.id}: " + "\n".join(filter(None, words)))
            if self._linked:
                style["href"] = f"#{rule_anchor(rule)}"
        elif shown.is_folded:
            style |= {"shape": "box3d", "margin": "0.06,0.05"}
            if shared_answer(box):  # an edit may have given a decision that the risk would not
                typical = box.rules[0] if math.isnan(risk) else replace(box.rules[0], risk=risk)
                style["fillcolor"] = risk_tint(book, typical)
                style["tooltip"] = _tooltip(", ".join(sorted(rule.id for rule in box.rules)))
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


def _leaf_label(view: View, shown: Shown, pointer: str, letters: int) -> str:
    """Write a rule's box, or a folded one. `pointer` says in which part a folded one goes on."""
    book, box = view.book, shown.box
    if box.children:
        heading, aside = counted(len(box.rules), "rule"), _caption(box, pointer) or _("folded")
        if agreed := shared_answer(box):
            heading, aside = agreed, f"{heading}, {aside}"
    else:
        heading, aside = f"{box.rules[0].id}  {answer(box.rules[0])}", _rule_aside(view, box)
    pairs = [(_styled(heading, "B", _LETTERS_IN_LEAF), _styled(aside))]
    for sample, share, rate in _figures(view, box):
        if sample != view.later:
            template = _("{share} of loans") if row_noun(book) == "loan" else _("{share} of rows")
            pairs.append(
                (_styled(template.format(share=share)), _styled(rate, "", _LETTERS_IN_LEAF))
            )
            continue
        if not box.children and check_of(book, box.rules[0], sample) == "fails":
            rate = f"{_FLAG} {rate}"
        share = f"{sample_name(sample).lower()} {share}"
        pairs.append((_styled(share, "I"), _styled(rate, "I", _LETTERS_IN_LEAF)))
    if book.samples and not box.children and len(pairs) == 1:
        pairs.append((_styled(_("not counted"), colour=MUTED), ""))
    if view.is_top_down:
        return _stack(shown, letters, [text for pair in pairs for text in pair])
    left, right = _LEAF_COLUMNS
    figures = _table([_cell(a, width=left) + _cell(b, "RIGHT", width=right) for a, b in pairs])
    # The leaves are equally wide, so that their decisions stand in a column.
    branch = _branch_cell(shown, letters, width=round(letters * _LETTER_WIDTH))
    return f"<{_table([branch + _cell(figures, cellpadding=_PADDING)])}>"


def _fork_label(view: View, shown: Shown, pointer: str, letters: int) -> str:
    """Write an inner box. `pointer` says from which part it is continued."""
    lines = [_styled(shown.box.title, "B", letters)]
    caption = _caption(shown.box, pointer)
    for sample, share, rate in list(_figures(view, shown.box)) or [("", "", "")]:
        words = "\n".join(_packed([caption, share, rate], letters, " · "))
        lines.append(_styled(words, "I" if sample == view.later else "", letters))
        caption = ""
    return _stack(shown, letters, lines)


def _figures(view: View, box: Box) -> Iterator[tuple[str, str, str]]:
    """Give the name, the coverage and the rate of each shown sample in which a box is counted."""
    book, target = view.book, view.book.schema.target
    for sample in filter(None, [book.main_sample, view.later]):
        if (counts := counts_in(book, box, sample)) is None:
            continue
        rate = ""
        if counts.weight and not math.isnan(risk := risk_of(book, box, sample)):
            template = _("{rate} bad") if leading_rate(book) == "bad_rate" else _("risk {rate}")
            rate = template.format(rate=percent(risk))
        elif counts.weight and target.is_observed and not book.has_decisions:
            shown = max(range(len(target.outcomes)), key=counts.mass.__getitem__)
            if not box.children:
                shown = target.outcomes.index(box.rules[0].outcome)
            rate = f"{percent(counts.mass[shown] / counts.weight)} {target.outcomes[shown]}"
        yield sample, percent(coverage_of(book, box, sample)), rate


def _branch_cell(shown: Shown, letters: int, width: int = 0) -> str:
    """Write who gets to a box, on white. A box with which a picture starts has no such cell."""
    branch = shown.box.branch
    if shown.parent is None or not branch.phrases:
        return ""
    # A leaf may be far from the box that names its column, and has two lines anyway.
    lines = _wrapped(branch.whole, letters)
    if shown.is_open or branch.is_shortened or len(branch.phrases) > 1 or len(lines) > 2:
        lines = _wrapped("\n".join(_packed(branch.phrases, letters, " ")), letters)
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = ["…"]
    return _cell(_styled("\n".join(lines)), bgcolor="white", cellpadding=_PADDING, width=width)


def _packed(phrases: Iterable[str], letters: int, separator: str) -> list[str]:
    """Put as many whole phrases on each line as fit it."""
    lines: list[str] = []
    for phrase in filter(None, phrases):
        if lines and cell_len((lines[-1] + separator + phrase).rstrip()) <= letters:
            lines[-1] += separator + phrase
        else:
            lines.append(phrase)
    return lines


def _wrapped(text: str, letters: int) -> list[str]:
    """Break text at its spaces, and a long name at its joints. A long word stretches its line."""
    lines = []
    for line in text.split("\n"):
        pieces = []
        for word in re.findall(r"\S+\s*", line):
            is_long = cell_len(word.rstrip()) > letters
            pieces += JOINTS.split(word) if is_long else [word]
        for each in _packed(pieces, letters, ""):
            # Chinese has neither spaces nor joints, and may be broken anywhere.
            room = _LONGEST_WORD if cell_len(each) == len(each) else letters
            lines += wrap_text(each.rstrip(), max(room, letters), allow_for_capitals=False)
    return lines


def _heading_label(view: View, shown: Sequence[Shown], part: str, n_folded: int) -> str:
    """Write the title and the legend. `part` numbers the picture in words, if there are more."""
    book = view.book
    title = (book.title or summary_line(book)) + (f" ({part})" if part else "")
    title = _styled(title, "B", _LETTERS_IN_NOTE * 2 // 3, colour=INK)
    lines = [f'<FONT POINT-SIZE="{_TITLE_SIZE}">{title}</FONT>']
    remarks = (summary_line(book), *view.remarks) if book.title else view.remarks
    lines += [_styled(remark, "", _LETTERS_IN_NOTE, colour=INK) for remark in remarks]
    if book.has_decisions:
        lines.append(_colour_key(view))
    lines.append(_styled(" ".join(_notes(view, shown, n_folded)), "", _LETTERS_IN_NOTE))
    return f"<{_table([_cell(line, cellpadding=1) for line in lines])}>"


def _colour_key(view: View) -> str:
    words = _("A deeper colour is a risk further from the portfolio's.")
    if kind_of(view.book).has_score:
        words = _("Blue rules add points and red ones take them. A deeper colour is more points.")
    swatches = (
        _styled("■", colour=tint(decision, BAR_TINT))
        + _styled(f" {decision_word(decision)}    ", colour=INK)
        for decision in DECISIONS
    )
    return "".join(swatches) + _styled(words)


def _notes(view: View, shown: Sequence[Shown], n_folded: int) -> list[str]:
    book = view.book
    roles = {each.box.role for each in shown}
    notes = [_("The white part of a box says who gets there.")]
    if "gate" in roles:
        notes.append(_("The gates are written rules, which are tried first, in order."))
    if roles & {"gate", "step"}:
        notes.append(_("Whoever a rule does not take follows the arrow to the next."))
    if "joint" in roles:
        notes.append(why_no_tree(book) or kind_of(book).hit_policy(book))
    if book.main_sample in book.samples:
        note = _("The first share, and a line's width, is the coverage of the {sample} sample.")
        notes.append(note.format(sample=sample_name(book.main_sample).lower()))
    if view.later:
        note = _("Italics are the {sample} sample, where {flag} marks a rule that fails.")
        notes.append(note.format(sample=sample_name(view.later).lower(), flag=_FLAG))
    if any(each.box.node is not None and each.box.children for each in shown):
        notes.append(_("# is a node's number."))
    if any(each.box.branch.is_shortened for each in shown):
        notes.append(_("Long lists of levels are shortened; the rules have them whole."))
    if n_folded:
        notes.append(_("{n} deeper rules are folded into the stacked boxes.", n=n_folded))
    return notes


def _rule_aside(view: View, box: Box) -> str:
    """Word the figure beside a rule's answer: a bin's WoE, the risk, or else the confidence."""
    rule = box.rules[0]
    if kind_of(view.book).has_bins and rule.points is not None:
        woe = card_bin(view.book, rule, view.book.main_sample).woe
        return "" if math.isnan(woe) else f"{_('WoE')} {decimal(woe, 2)}"
    confidence = figures_of(view.book, rule).confidence
    if math.isnan(confidence) or rule.points is not None or box.role == "default":
        return ""
    if rule.risk is not None:
        return _("expected {rate}", rate=percent(rule.risk, 0))
    return _("confidence {share}", share=percent(confidence, 0))


def _caption(box: Box, pointer: str) -> str:
    return pointer if box.node is None else f"#{box.node} {pointer}".strip()


def _stack(shown: Shown, letters: int, lines: Sequence[str]) -> str:
    body = _table([_cell(line) for line in lines if line] or [_cell(" ")])
    rows = [_branch_cell(shown, letters), _cell(body, cellpadding=_PADDING)]
    return f"<{_table([row for row in rows if row])}>"


def rule_anchor(rule: Rule) -> str:
    """Turn a rule's id into a name that is safe in a URL fragment, whatever characters it has."""
    return "rule-" + re.sub("[^A-Za-z0-9]", lambda match: f"_{ord(match[0]):x}_", rule.id)


def _tooltip(text: str) -> str:
    """Escape a tooltip, in which Graphviz reads entities once and backslashes twice."""
    return html.escape(printable(text)).replace("\\", "\\" * 4)


def _styled(text: str, tag: str = "", letters: int = 0, colour: str = "") -> str:
    """Escape text for an HTML-like label, in which Graphviz still reads a backslash as an escape.

    `tag` is B or I, for bold or italics. With `letters`, the text is wrapped to that width.
    """
    if not text.strip():
        return ""
    lines = _wrapped(printable(text), letters) if letters else printable(text).split("\n")
    markup = "<BR/>".join(html.escape(line).replace("\\", "\\\\") or " " for line in lines)
    if tag:
        markup = f"<{tag}>{markup}</{tag}>"
    return f'<FONT COLOR="{colour}">{markup}</FONT>' if colour else markup


def _cell(markup: str, align: str = "LEFT", **attributes: object) -> str:
    written = "".join(f' {name.upper()}="{value}"' for name, value in attributes.items() if value)
    return f'<TD ALIGN="{align}" BALIGN="{align}"{written}>{markup}</TD>'


def _table(rows: Sequence[str]) -> str:
    """Write a table with no borders. Each row is the markup of its cells."""
    body = "".join(f"<TR>{row}</TR>" for row in rows)
    return f'<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="0">{body}</TABLE>'
