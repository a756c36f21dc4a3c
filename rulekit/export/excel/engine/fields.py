"""The table `field`, which parses the Fields sheet."""

from rulekit.export.excel.engine.formulas import key_of_word, marked_list, text_below
from rulekit.export.excel.engine.tables import SPARE_ROW, Array, Columns, EngineSheet, Layout
from rulekit.io.workbook.grammar import fields_of, trim
from rulekit.rules import RuleBook
from rulekit.schema import Column


def add_field_table(engine: EngineSheet, book: RuleBook, layout: Layout) -> None:
    headers = layout.field_headers
    columns: Columns = {
        "name": text_below(headers["name"]),
        "kind_text": text_below(headers["kind"]),
        "known_text": text_below(headers["known"]),
        "pooled_text": text_below(headers["pooled"]),
        "unseen_text": text_below(headers["unseen"]),
        "kind": Array(key_of_word("[kind_text]", "kinds")),
        "is_boolean": '--OR([known_text]="False; True",[known_text]="True; False")',
        # A category's levels, or a number's special codes.
        "known": marked_list("[known_text]", is_boolean="[is_boolean]=1"),
        # The codes that training never saw, which make a condition unknown.
        "unseen": marked_list("[unseen_text]"),
        # Whether the field takes new levels.
        "pooled": Array(f'--({key_of_word("[pooled_text]", "pooleds")}="yes")'),
        # This is compared with `oldfield_signature`, to notice an edit.
        "signature": '[name]&"|"&[kind]&"|"&[known_text]&"|"&[pooled]&"|"&[unseen_text]',
        "used": "--(COUNTIF(line_field,[n])>0)",
        # The field has no kind, or is listed twice.
        "is_wrong": Array(
            'IF([name]="",0,--OR([kind]="",SUMPRODUCT(--EXACT(field_name,[name]))>1))'
        ),
    }
    with_spellings = [column for column in fields_of(book) if column.spellings]
    if with_spellings:
        _add_spellings_table(engine, with_spellings)
        row = "MATCH(1,--EXACT(spelt_name,[name]),0)"
        columns["spellings"] = Array(f'IFERROR(INDEX(spelt_text,{row})&"","")')
    engine.add_table("field", layout.n_fields, columns)


def _add_spellings_table(engine: EngineSheet, columns: list[Column]) -> None:
    """Add the table `spelt`, which has the other spellings of each field's levels as one text.

    An arrow leads from each spelling to its level, as in `␞RENT␞→rent␞␞Rent␞→rent␞`.
    """
    names, texts = [], []
    for column in columns:
        names.append(trim(column.name))
        texts.append("".join(f"␞{spelling}␞→{level}␞" for spelling, level in column.spellings))
    engine.add_table("spelt", len(columns) + SPARE_ROW, {"name": names, "text": texts})
