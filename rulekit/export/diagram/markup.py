"""Users' text is escaped here for DOT, and for the ids in an SVG."""

import html
import re
from collections.abc import Sequence

import graphviz

from rulekit._utils.values import printable
from rulekit.rules import Rule

FONT_NAME = "Helvetica,Arial,sans-serif"


def rule_anchor(rule: Rule) -> str:
    """Turn a rule's id into a name that is safe in a URL fragment, whatever characters it has."""
    return "rule-" + re.sub("[^A-Za-z0-9]", lambda match: f"_{ord(match[0]):x}_", rule.id)


def escape_lines(lines: Sequence[str]) -> str:
    """Join lines for an HTML-like label, in which Graphviz still reads a backslash as an escape."""
    escaped = (html.escape(printable(line)).replace("\\", "\\\\") for line in lines)
    return "<BR/>".join(line or " " for line in escaped)


def tooltip(text: str) -> str:
    """Escape a tooltip, in which Graphviz reads entities once and backslashes twice."""
    return str(graphviz.escape(html.escape(printable(text)).replace("\\", "\\\\")))


def styled(text: str, *, size: float | None = None, colour: str = "", bold: bool = False) -> str:
    markup = escape_lines(text.split("\n"))
    if bold:
        markup = f"<B>{markup}</B>"
    attributes = f' POINT-SIZE="{size}"' if size else ""
    attributes += f' COLOR="{colour}"' if colour else ""
    return f"<FONT{attributes}>{markup}</FONT>" if attributes else markup


def cell(markup: str, align: str = "LEFT", **attributes: object) -> str:
    written = "".join(f' {name.upper()}="{value}"' for name, value in attributes.items())
    return f'<TD ALIGN="{align}" BALIGN="{align}"{written}>{markup}</TD>'


def table(rows: Sequence[str], padding: int = 0) -> str:
    """Write a table with no borders. Each row is the markup of its cells."""
    body = "".join(f"<TR>{row}</TR>" for row in rows)
    return f'<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="{padding}">{body}</TABLE>'
