"""The table `field` parses the Fields sheet, and `stored` has the fields as they were written."""

from itertools import zip_longest

from rulekit._utils.values import printable
from rulekit.export.excel.engine.notation import (
    EMPTY,
    SPARE_ROW,
    Array,
    Columns,
    EngineSheet,
    as_number,
    as_text,
    cell_below,
    key_of_word,
    marked,
    marked_list,
)
from rulekit.export.excel.layout import Layout
from rulekit.io.workbook.grammar import join_items, known_items, trim
from rulekit.model.schema import Column

_CHARACTERS_PER_CELL = 30_000
NO_LIMIT = "1E+300"


def add_field_table(engine: EngineSheet, layout: Layout) -> None:
    low, high = cell_below("fields_low"), cell_below("fields_high")
    texts = ("kind", "known", "pooled", "unseen")
    columns: Columns = {
        "name": as_text(cell_below("fields_name")),
        **{f"{key}_text": as_text(cell_below(f"fields_{key}")) for key in texts},
        "low_typed": as_number(low),
        "high_typed": as_number(high),
        "range_text": f"{as_text(low)}&{as_text(high)}",
        "kind": Array(key_of_word("[kind_text]", "kinds")),
        "is_boolean": '--OR([known_text]="False; True",[known_text]="True; False")',
        # A category's levels, or a number's special codes.
        "known": marked_list("[known_text]", is_boolean="[is_boolean]=1"),
        # The codes that training never saw, which make a condition unknown.
        "unseen": marked_list("[unseen_text]"),
        # Whether the field takes new levels.
        "pooled": Array(f'--({key_of_word("[pooled_text]", "pooleds")}="yes")'),
        # This is compared with `stored_signature`, to notice an edit.
        "signature": '[name]&"|"&[kind]&"|"&[known_text]&"|"&[pooled]&"|"&[unseen_text]',
        "is_range_wrong": (
            '--AND([kind]="number",OR([low]>[high],[range_text]<>[low_typed]&[high_typed]))'
        ),
        # The field has no kind, is listed twice, or has a limit that is text or out of order.
        "is_wrong": Array(
            'IF([name]="",0,--OR([kind]="",SUMPRODUCT(--EXACT(field_name,[name]))>1,'
            "[is_range_wrong]=1))"
        ),
    }
    _add_stored_table(engine, layout)

    def of_stored(column: str, otherwise: str) -> str:
        return f"IF([stored]=0,{otherwise},INDEX(stored_{column},[stored]))"

    # A field that a person opens is screened. One that was open without a screen stays so.
    was_screened, was_pooled = of_stored("screened", "0"), of_stored("pooled", "0")
    columns |= {
        "stored": Array('IF([name]="",0,IFERROR(MATCH(1,--EXACT(stored_name,[name]),0),0))'),
        "used": f"--(COUNTIF(line_field,[n])+{of_stored('is_part', '0')}>0)",
        "screened": f'([kind]="category")*({was_screened}+[pooled]*(1-{was_pooled})>0)',
        "size": f"IF([range_text]={EMPTY},{of_stored('size', NO_LIMIT)},{NO_LIMIT})",
        "low": 'IF([low_typed]="",-[size],[low_typed])',
        "high": 'IF([high_typed]="",[size],[high_typed])',
    }
    for key in ("spellings", *rare_columns(layout)):
        columns[key] = f'IF([kind]="category",{of_stored(key, EMPTY)}&"","")'
    engine.add_table("field", layout.n_fields, columns)


def _add_stored_table(engine: EngineSheet, layout: Layout) -> None:
    """Store what the Fields sheet does not show of each field, and enough to notice an edit.

    In `spellings`, an arrow leads from each spelling to its level: `␞RENT␞→rent␞␞Rent␞→rent␞`.
    """
    book, fields = layout.book, layout.fields
    parts = book.schema.supplied_columns([n for n in book.tested_columns if n in layout.derived])
    names = sorted(column.name for column in fields)
    directions = {"down": "low", "up": "high"}
    is_same = "EXACT(field_signature,[signature])*(field_low=[low])*(field_high=[high])"
    columns: Columns = {
        "name": [trim(column.name) for column in fields],
        "screened": [int(column.screened) for column in fields],
        "pooled": [int(column.pooled) for column in fields],
        # A percentage has a limit even if it has no accepted range to show.
        "size": [min(column.unlimited.accepted[1], float(NO_LIMIT)) for column in fields],
        "spellings": [
            "".join(f"␞{spelling}␞→{level}␞" for spelling, level in column.spellings)
            for column in fields
        ],
        **rare_columns(layout),
        "is_part": [int(column.name in parts) for column in fields],
        # For reason codes: which values raise the risk, and the field's place by its name.
        "direction": [directions.get(column.monotone or "", "") for column in fields],
        "place": [names.index(column.name) for column in fields],
        "signature": list(map(_signature, fields)),
        "low": [max(column.accepted[0], -float(NO_LIMIT)) for column in fields],
        "high": [min(column.accepted[1], float(NO_LIMIT)) for column in fields],
        "is_gone": Array(f'IF([signature]="",0,--(SUMPRODUCT({is_same})=0))'),
    }
    engine.add_table("stored", len(fields) + SPARE_ROW, columns)


def _signature(column: Column) -> str:
    known, unseen = known_items(column), join_items(column.unseen_codes)
    return printable(f"{trim(column.name)}|{column.kind}|{known}|{int(column.pooled)}|{unseen}")


def rare_columns(layout: Layout) -> dict[str, tuple[str, ...]]:
    """Give each field's rare levels, in as many columns as the longest list fills."""
    columns = zip_longest(*map(_rare_parts, layout.fields), fillvalue="")
    return {f"rare{part}": texts for part, texts in enumerate(columns)}


def _rare_parts(column: Column) -> list[str]:
    """Cut the rare levels that the Fields sheet does not list into lists that each fit a cell."""
    parts: list[list[str]] = []
    room = 0
    for level in column.rare_levels:
        if len(level) >= room:
            parts.append([])
            room = _CHARACTERS_PER_CELL
        parts[-1].append(level)
        room -= len(level) + 1
    return [marked(levels) for levels in parts]
