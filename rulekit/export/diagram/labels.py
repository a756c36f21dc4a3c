"""The text of a box, and the title and legend of a picture, are written here as DOT labels.

Users' text reaches DOT only through `_styled`, `edge_label` and `tooltip`, which escape it.
"""

import html
import math
import re
from collections.abc import Sequence

from rulekit._utils.formatting import decimal, percent
from rulekit._utils.language import _
from rulekit._utils.values import printable
from rulekit.book.figures import card_bin, check_of, figures_of
from rulekit.book.kinds import kind_of
from rulekit.export.diagram.boxes import Box, figure_words, shared_answer, wrap_names
from rulekit.export.diagram.view import Shown, View
from rulekit.export.palette import BAR_TINT, INK, MUTED, tint
from rulekit.export.text_width import wrap_text
from rulekit.model.risk import DECISIONS
from rulekit.rules import Rule
from rulekit.text.edits import why_no_tree
from rulekit.text.listing import answer, row_noun, sample_name, summary_line
from rulekit.text.wording import counted, decision_word

FONT_SIZE = 9  # of all but the title, since the smallest text decides how far a picture may shrink
_NUMBER_COLOUR = "#3e4c59"  # quiet, but legible on the deepest fill
_TITLE_SIZE = 12
_LEAF_COLUMNS = (66, 66)  # widths, in points
_LETTERS_IN_BOX = 16
_LETTERS_IN_NOTE = 140
_FLAG = "▲"

FONT_NAME = "Helvetica,Arial,sans-serif"


def leaf_label(view: View, shown: Shown, pointer: str) -> str:
    """Write a rule's box, or a folded one. `pointer` says on which page a folded one goes on."""
    book, box = view.book, shown.box
    if box.children:
        heading = counted(len(box.rules), "rule")
        aside = _caption(box, pointer) or _("folded")
        if agreed := shared_answer(box):
            heading, aside = agreed, f"{heading}, {aside}"
    else:
        heading, aside = f"{box.rules[0].id}  {answer(box.rules[0])}", _rule_aside(view, box)
    heading = _styled("\n".join(wrap_names(heading, _LETTERS_IN_BOX + 2)), bold=True)
    pairs = [(heading, _styled(aside) if aside else "")]
    if figures := figure_words(book, box, book.main_sample):
        template = _("{share} of loans") if row_noun(book) == "loan" else _("{share} of rows")
        pairs.append((_styled(template.format(share=figures[0])), _rate(figures)))
    elif book.samples and not box.children:
        pairs.append((_styled(_("not counted"), colour=MUTED), ""))
    if view.later and (figures := figure_words(book, box, view.later)):
        if not box.children and check_of(book, box.rules[0], view.later) == "fails":
            figures[-1] = f"{_FLAG} {figures[-1]}"
        share = f"{sample_name(view.later).lower()} {figures[0]}"
        pairs.append((_italic(_styled(share)), _italic(_rate(figures))))
    if view.is_top_down:
        return _stack([text for pair in pairs for text in pair if text])
    left, right = _LEAF_COLUMNS
    rows = [_cell(a, width=left) + _cell(b, "RIGHT", width=right) for a, b in pairs]
    return f"<{_table(rows)}>"


def fork_label(view: View, shown: Shown, pointer: str) -> str:
    """Write an inner box. `pointer` says from which page it is continued."""
    book, box = view.book, shown.box
    lines = []
    if box.title:
        lines.append(_styled("\n".join(wrap_text(box.title, _LETTERS_IN_BOX - 2)), bold=True))
    if caption := _caption(box, pointer):
        lines.append(_styled(caption, colour=_NUMBER_COLOUR))
    if figures := figure_words(book, box, book.main_sample):
        lines += [_styled(figures[0]), _rate(figures)]
    if view.later and (figures := figure_words(book, box, view.later)):
        lines += [_italic(_styled(figures[0])), _italic(_rate(figures))]
    return _stack(list(filter(None, lines)) or [" "])


def edge_label(view: View, lines: Sequence[str], line_width: float, clearance: int) -> str:
    """Write a condition, with `clearance` points on the side that is away from its own line."""
    words, near = _escape_lines(lines), round(line_width / 2)
    if view.is_top_down:
        rows = [_cell("", width=near + 2) + _cell(words) + _cell("", width=clearance)]
    else:
        rows = [_cell("", height=clearance), _cell(words, "CENTER"), _cell("", height=near)]
    return f"<{_table(rows)}>"


def heading_label(view: View, shown: Sequence[Shown], page: str, n_folded: int) -> str:
    """Write the title and the legend. `page` is the page's number in words, if there are more."""
    book = view.book
    title = book.title or summary_line(book)
    title = "\n".join(wrap_text(f"{title} ({page})" if page else title, _LETTERS_IN_NOTE * 0.72))
    rows = [_cell(_styled(title, size=_TITLE_SIZE, bold=True, colour=INK))]
    remarks = (summary_line(book), *view.remarks) if book.title else view.remarks
    for remark in remarks:
        rows.append(_cell(_styled("\n".join(wrap_text(remark, _LETTERS_IN_NOTE)), colour=INK)))
    if book.has_decisions:
        rows.append(_cell(_colour_key(view)))
    notes = "\n".join(wrap_text(" ".join(_notes(view, shown, n_folded)), _LETTERS_IN_NOTE))
    rows += [_cell(_styled(notes)), _cell("", height=1)]
    return f"<{_table(rows, padding=1)}>"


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
    notes = [_("A condition stands above its line.")]
    if view.is_top_down:
        notes = [_("A condition stands to the right of its line.")]
    if "gate" in roles:
        notes.append(_("The gates are written rules, which are tried first, in order."))
    if roles & {"gate", "step"}:
        notes.append(_("Whoever a rule does not take follows the arrow to the next."))
    if "joint" in roles:
        notes.append(why_no_tree(book) or kind_of(book).hit_policy(book))
    if book.main_sample in book.samples:
        note = _(
            "A box starts with its coverage: its share of the {sample} sample, which the width "
            "of a line follows."
        )
        notes.append(note.format(sample=sample_name(book.main_sample).lower()))
    if view.later:
        note = _("Italics are the {sample} sample, where {flag} marks a rule that fails.")
        notes.append(note.format(sample=sample_name(view.later).lower(), flag=_FLAG))
    if any(each.box.node is not None and each.box.children for each in shown):
        notes.append(_("# is a node's number."))
    if "default" in roles:
        notes.append(_("Unknown means a value that is blank, new, unreadable or out of range."))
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


def _rate(figures: Sequence[str]) -> str:
    if len(figures) < 2:
        return ""
    return _styled("\n".join(wrap_names(figures[1], _LETTERS_IN_BOX)))


def _italic(markup: str) -> str:
    return f"<I>{markup}</I>" if markup else ""


def _stack(lines: Sequence[str]) -> str:
    return f"<{_table([_cell(line, 'CENTER') for line in lines])}>"


def rule_anchor(rule: Rule) -> str:
    """Turn a rule's id into a name that is safe in a URL fragment, whatever characters it has."""
    return "rule-" + re.sub("[^A-Za-z0-9]", lambda match: f"_{ord(match[0]):x}_", rule.id)


def _escape_lines(lines: Sequence[str]) -> str:
    """Join lines for an HTML-like label, in which Graphviz still reads a backslash as an escape."""
    escaped = (html.escape(printable(line)).replace("\\", "\\\\") for line in lines)
    return "<BR/>".join(line or " " for line in escaped)


def tooltip(text: str) -> str:
    """Escape a tooltip, in which Graphviz reads entities once and backslashes twice."""
    return html.escape(printable(text)).replace("\\", "\\" * 4)


def _styled(text: str, *, size: float | None = None, colour: str = "", bold: bool = False) -> str:
    markup = _escape_lines(text.split("\n"))
    if bold:
        markup = f"<B>{markup}</B>"
    attributes = f' POINT-SIZE="{size}"' if size else ""
    attributes += f' COLOR="{colour}"' if colour else ""
    return f"<FONT{attributes}>{markup}</FONT>" if attributes else markup


def _cell(markup: str, align: str = "LEFT", **attributes: object) -> str:
    written = "".join(f' {name.upper()}="{value}"' for name, value in attributes.items())
    return f'<TD ALIGN="{align}" BALIGN="{align}"{written}>{markup}</TD>'


def _table(rows: Sequence[str], padding: int = 0) -> str:
    """Write a table with no borders. Each row is the markup of its cells."""
    body = "".join(f"<TR>{row}</TR>" for row in rows)
    return f'<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="{padding}">{body}</TABLE>'
