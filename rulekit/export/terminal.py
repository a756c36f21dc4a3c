"""The blocks of a page are rendered here as plain text for a terminal."""

import io
import shutil
from dataclasses import replace

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from rulekit._utils.language import _
from rulekit.export.blocks import Block, Bullets, Field, Matrix, Table
from rulekit.text.wording import decision_word

_FALLBACK_TERMINAL_SIZE = (160, 24)
_MIN_WIDTH_PER_COLUMN = 10
_HYPHENS_UNDER_HEAD = box.Box(str(box.SIMPLE_HEAD).replace("─", "-"))  # readable in any encoding


def block_text(block: Block) -> str:
    """Render a block as text. A chart cannot be shown, and gives an empty string."""
    if isinstance(block, str):
        return block
    if isinstance(block, Bullets):
        lines = ("- " + line.replace("\n", "\n      ") for line in block.lines)
        return "\n".join([block.title, *lines])
    if isinstance(block, Table):
        return _table_text(block)
    return _matrix_text(block) if isinstance(block, Matrix) else ""


def shortened(table: Table | None) -> Table | None:
    """Keep only the rows that a long table would print, and say so."""
    if table is None or table.printed_rows is None:
        return table
    rows = [table.rows[position] for position in sorted(table.printed_rows)]
    message = _("These are the {most} of {n} rows that matter most. The report has them all.")
    return replace(table, rows=rows, note=message.format(most=len(rows), n=len(table.rows)))


def _matrix_text(matrix: Matrix) -> str:
    corner = f"{matrix.rows_title} \\ {matrix.columns_title}"
    rows = [
        [band, *("\n".join([f"{decision_word(c.decision)} {c.rule}", *c.lines, ""]) for c in cells)]
        for band, cells in zip(matrix.rows, matrix.cells, strict=True)
    ]
    fields = [Field(title) for title in (corner, *matrix.columns)]
    return _table_text(Table(matrix.title, fields, rows)).rstrip()


def _table_text(table: Table) -> str:
    grid = RichTable(
        box=_HYPHENS_UNDER_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    for field in table.fields:
        grid.add_column(
            field.title, justify="right" if field.is_number else "left", overflow="fold"
        )
    for row in table.cells:
        grid.add_row(*map(str, row))
    terminal_width = shutil.get_terminal_size(_FALLBACK_TERMINAL_SIZE).columns
    width = max(terminal_width, _MIN_WIDTH_PER_COLUMN * len(table.fields))
    output = io.StringIO()
    Console(file=output, width=width, markup=False, emoji=False, color_system=None).print(grid)
    grid_lines = [line.rstrip() for line in output.getvalue().splitlines()]
    return "\n".join(part for part in [table.title, "\n".join(grid_lines), table.note] if part)
