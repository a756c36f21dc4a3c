"""The text of a box, and the title and legend of a picture, are written here as DOT labels.

Users' text reaches DOT only through `_styled` and `tooltip`, which escape it.
"""

import html
import math
import re
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len

from rulekit._utils.formatting import decimal, percent
from rulekit._utils.language import _
from rulekit._utils.values import printable
from rulekit.book.figures import card_bin, check_of, figures_of, leading_rate
from rulekit.book.kinds import kind_of
from rulekit.export.diagram.boxes import Box, counts_in, coverage_of, risk_of, shared_answer
from rulekit.export.diagram.view import Shown, View
from rulekit.export.palette import BAR_TINT, INK, MUTED, tint
from rulekit.export.text_width import JOINTS, wrap_text
from rulekit.model.risk import DECISIONS
from rulekit.rules import Rule
from rulekit.text.edits import why_no_tree
from rulekit.text.listing import answer, row_noun, sample_name, summary_line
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

FONT_NAME = "Helvetica,Arial,sans-serif"


def leaf_label(view: View, shown: Shown, pointer: str, letters: int) -> str:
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


def fork_label(view: View, shown: Shown, pointer: str, letters: int) -> str:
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


def heading_label(view: View, shown: Sequence[Shown], part: str, n_folded: int) -> str:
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


def tooltip(text: str) -> str:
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
