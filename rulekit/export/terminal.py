"""Blocks as text for a terminal."""

import io
import shutil

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from rulekit.export.blocks import Block, Bullets, Table


def block_text(block: Block) -> str:
    """Empty for a chart."""
    if isinstance(block, str):
        return block
    if isinstance(block, Bullets):
        return "\n".join([block.title, *(f"- {line}" for line in block.lines)])
    if not isinstance(block, Table):
        return ""
    table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for field in block.fields:
        table.add_column(
            field.title, justify="right" if field.is_number else "left", overflow="fold"
        )
    for row in block.cells:
        table.add_row(*map(str, row))
    width = max(shutil.get_terminal_size((160, 24)).columns, 10 * len(block.fields))
    drawn = io.StringIO()
    Console(file=drawn, width=width, markup=False, emoji=False, color_system=None).print(table)
    lines = [block.title, *(line.rstrip() for line in drawn.getvalue().splitlines()), block.note]
    return "\n".join(filter(None, lines))
