"""Functions that build the text of Excel formulas. Their arguments are formula text too."""

from collections.abc import Iterable

from rulekit.io.workbook.grammar import ESCAPES

EMPTY = '""'
MOST_LITERAL_CHARACTERS = 250  # Excel refuses a string literal of over 255.
# This stands before and after each item of a list, so that FIND matches only whole items.
MARK = '"␞"'
# The range of an open-ended table is this long, so that deleting rows never uses it up.
RANGE_ROWS = 50_000


def quote(text: str) -> str:
    """Turn plain text into a string literal."""
    return '"' + text.replace('"', '""') + '"'


def marked(items: Iterable[str]) -> str:
    """Put plain texts into one list, as `␞own␞rent␞`."""
    return "".join(f"␞{item}" for item in items) + "␞"


def nested_if(*cases: tuple[str, str], otherwise: str = EMPTY) -> str:
    """Give the value of the first (test, value) pair whose test is true."""
    opened = "".join(f"IF({test},{value}," for test, value in cases)
    return opened + otherwise + ")" * len(cases)


def is_one_of(value: str, keys: Iterable[str]) -> str:
    tests = ",".join(f"{value}={quote(key)}" for key in keys)
    return f"OR({tests})"


def look_up(table: str, column: str, otherwise: str = EMPTY) -> str:
    """Read a column of another table, in the row whose number is in this row's `[table]`."""
    return f"IF([{table}]>0,INDEX({table}_{column},[{table}]),{otherwise})"


def position(value: str, among: str, otherwise: str = "0") -> str:
    """Find a value in a range, in its own letter case or else in any. Use it in an `Array`.

    A plain MATCH would read * and ? as wildcards.
    """
    exact = f"MATCH(1,--(EXACT({among},{value})),0)"
    any_case = f"MATCH(1,--({among}={value}),0)"
    return f'IF({value}="",{otherwise},IFERROR({exact},IFERROR({any_case},{otherwise})))'


def key_of_word(word: str, table: str, otherwise: str = EMPTY) -> str:
    """Translate a typed word, such as "at most", into its key. Use it in an `Array`."""
    row = position(word, f"TRIM({table}_word)", otherwise="NA()")
    return f'IFERROR(INDEX({table}_key,{row})&"",{otherwise})'


def text_below(column: str | None) -> str:
    """Read the cell [n] rows below a column's header as trimmed text."""
    return as_text(cell_below(column))


def as_text(cell: str) -> str:
    """Read a cell as trimmed text. An error reads as "#"."""
    return f'IFERROR(IF(ISLOGICAL({cell}),IF({cell},"True","False"),TRIM({cell}&"")),"#")'


def number_below(column: str | None) -> str:
    """Read the cell [n] rows below a column's header as a number. Anything else reads as empty."""
    cell = cell_below(column)
    return f'IF(ISNUMBER({cell}),{cell},"")'


def cell_below(column: str | None) -> str:
    """Refer to a cell by its place in a range, which sorting and deleting rows cannot break.

    The range starts at the header. A column that the sheet does not have reads as empty.
    """
    return f"INDEX({column},[n]+1)" if column else EMPTY


def has_cells_beyond(cells: str, n_rows: int) -> str:
    """Tell whether a range has anything more than `n_rows` below its header."""
    first, last = f"INDEX({cells},{n_rows + 2},1)", f"INDEX({cells},ROWS({cells}),COLUMNS({cells}))"
    return f"COUNTA({first}:{last})>0"


def marked_list(text: str, is_boolean: str = "FALSE") -> str:
    """Turn a typed list, such as `own; rent`, into `␞own␞rent␞`, and undo its escapes."""
    replacements = [('"; "', '";"'), ('" ;"', '";"'), ('";"', MARK)]
    for character, escaped in reversed(ESCAPES.items()):
        replacements.append((quote(escaped), quote(character)))
    items = text
    for old, new in replacements:
        items = f"SUBSTITUTE({items},{old},{new})"
    formula = f"{MARK}&{items}&{MARK}"
    # LibreOffice's arrays cannot tell TRUE from 1. So there, where TRUE() is a number, a list of
    # booleans gets the items 1 and 0 beside True and False.
    for level, digit in (("True", 1), ("False", 0)):
        alias = f'IF(AND({is_boolean},ISNUMBER(TRUE())),"{digit}␞","")'
        formula = f'SUBSTITUTE({formula},"␞{level}␞","␞{level}␞"&{alias})'
    return f'IF({text}="","",{formula})'
