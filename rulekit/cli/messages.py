"""This module prints what the commands have to say, and names their exit statuses.

Results go to standard output. Progress, warnings and errors go to standard error.
"""

import ast
import contextlib
import io
import re
import sys
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from rulekit._utils.language import use_language
from rulekit.settings import SETTINGS

if TYPE_CHECKING:
    from rulekit.analysis.evaluation.result import Evaluation
    from rulekit.export.blocks import Block
    from rulekit.scoring.rule_book import RuleBook

EXIT_PROBLEMS_FOUND = 1  # `check` found a fault, or `monitor` raised an alert
EXIT_BAD_INPUT = 2

_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_IN_QUOTES = r'"(?:[^"\\\n]|\\.)*"'
# Text in quotes is the user's own. It is matched so that no keyword is looked for inside it.
_QUOTE_OR_KEYWORD = re.compile(rf'{_IN_QUOTES}|`(?P<name>\w+)=(?P<value>(?:{_IN_QUOTES}|[^`"])*)`')
_PLAIN_WORD = re.compile(r"\w[\w.,=%-]*")

# The flags of the running command, by the keyword that each one sets.
running_flags: ContextVar[Mapping[str, str]] = ContextVar("running_flags")


def show(*paragraphs: object) -> None:
    """Print results, with a blank line between paragraphs. Empty paragraphs are skipped."""
    texts = [str(paragraph) for paragraph in paragraphs]
    print(_replace_control_characters("\n\n".join(text for text in texts if text)), flush=True)


def show_status(message: str) -> None:
    """Print a message on standard error, where it stays out of redirected results."""
    print(_replace_control_characters(message), file=sys.stderr)


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """Print a warning. Further arguments are ignored, so that it can be `warnings.showwarning`."""
    show_status(f"Warning: {with_flags(str(message))}")


def with_flags(message: str) -> str:
    """Show each keyword in a message as its flag: `kind="list"` becomes --kind list."""
    return _QUOTE_OR_KEYWORD.sub(_as_flag, message)


def _as_flag(match: re.Match[str]) -> str:
    name, value = match.groups()
    flag = running_flags.get({}).get(name)
    if flag is None:
        return f"{match[0]} (in the settings file)" if name in SETTINGS else match[0]
    if value in ("", "True"):
        return flag
    try:
        arguments = _as_typed(ast.literal_eval(value))
    except (ValueError, SyntaxError):
        return f"{flag} {value}"
    quoted = [each if _PLAIN_WORD.fullmatch(each) else f'"{each}"' for each in arguments]
    return " ".join(f"{flag} {argument}" for argument in quoted)


def _as_typed(value: object) -> list[str]:
    """Return what is typed after each repeat of a flag, to give it this value."""
    if isinstance(value, dict):
        return [f"{key}={','.join(_as_typed(item))}" for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [text for item in value for text in _as_typed(item)]
    return ["none" if value is None else str(value)]


@contextlib.contextmanager
def showing_log_at_end() -> Iterator[None]:
    """Keep what a job logs, such as the files that it wrote, to print below its results."""
    import logging

    log, lines = logging.getLogger("rulekit"), io.StringIO()
    handler = logging.StreamHandler(lines)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        for line in lines.getvalue().splitlines():
            show_status(line)


def show_blocks(*blocks: "Block | None") -> None:
    """Print paragraphs and tables of a page, skipping any that is None."""
    from rulekit.export.terminal import block_text

    show(*(block_text(block) for block in blocks if block))


def show_result(result: "Evaluation") -> None:
    """Print a book's brief and its rules, then the overall figures, checklist and warnings."""
    from rulekit.export.pages.brief import brief_text
    from rulekit.export.pages.checklist import checklist_block
    from rulekit.export.pages.common import rejects_table
    from rulekit.export.pages.cutoffs import limits_table
    from rulekit.export.pages.evidence import performance_table
    from rulekit.export.pages.fairness import groups_table
    from rulekit.export.pages.report import decisions_table
    from rulekit.export.pages.validation import fidelity_table

    with use_language(result.book.lang):
        tables = [decisions_table(result), limits_table(result)]
        tables += [performance_table(result), fidelity_table(result)]
        if result.declined:
            tables.append(rejects_table(result.declined))
        for column, groups in result.fairness.groupby("column", sort=False):
            tables.append(groups_table(str(column), groups))
        checklist = checklist_block(result, with_flags)
        if not show_matrix(result.book):
            show_blocks(brief_text(result.book), str(result.book))
            print()
        show_blocks(*tables, checklist)
    for note in result.notes:
        if note.warns:
            show_warning(note.text)


def show_matrix(book: "RuleBook") -> bool:
    """Print any grid, in colour if the terminal has it, and then the rules that are in no cell."""
    from rich.console import Console
    from rich.text import Text

    from rulekit.export.pages.matrix import matrix_section
    from rulekit.export.palette import INK, tint
    from rulekit.export.terminal import block_text
    from rulekit.model.risk import DECISIONS
    from rulekit.text.listing import rule_text, summary_line
    from rulekit.text.wording import decision_word

    if not (blocks := matrix_section(book).blocks):
        return False
    others = [rule_text(book, rule) for rule in (*book.overrides, book.default)]
    paragraphs = [summary_line(book), *map(block_text, blocks), *others]
    text = Text(_replace_control_characters("\n\n".join(paragraphs)))
    for decision in DECISIONS:
        text.highlight_words([decision_word(decision)], f"{INK} on {tint(decision, 0.4)}")
    Console(soft_wrap=True).print(text, end="\n\n")
    return True


def show_page(result: Any) -> None:
    """Print a result's page: its finding, warnings, and the blocks that HTML shows unfolded."""
    from rulekit.export.results import page_of

    page = page_of(result)
    blocks = [block for section in page.sections for block in section.blocks]
    unfolded = [block for block in blocks if not getattr(block, "folded", False)]
    with use_language(page.lang):
        show_blocks(page.finding, *unfolded)
    for warning in page.warnings:
        show_warning(warning)


def _replace_control_characters(text: str) -> str:
    """Keep the text of a cell from sending commands to the terminal."""
    return _CONTROL_CHARACTERS.sub("\ufffd", text)
