"""The table `code`, which parses the reason codes on the Fields sheet, and the table `label`.

A *label* is any text that can be given as a code: one from that table, or else a field's name or a
rule's id. Formulas know it by an id of four digits, which equal texts share.
"""

from rulekit._utils.language import _
from rulekit.export.excel.engine.formulas import (
    EMPTY,
    as_text,
    cell_below,
    key_of_word,
    look_up,
    nested_if,
    position,
    quote,
)
from rulekit.export.excel.engine.tables import SPARE_ROW, Array, Columns, EngineSheet, Layout
from rulekit.io.workbook.grammar import trim
from rulekit.rules import DEFAULT_ID
from rulekit.scoring.rule_book import RuleBook

FIRST_LABEL_ID = 1000
_SPARE_CODES = 40


def count_code_rows(book: RuleBook) -> int:
    return len(book.reason_codes) + _SPARE_CODES


def add_code_table(engine: EngineSheet, book: RuleBook, layout: Layout) -> None:
    def text_of(key: str) -> str:
        cells = layout.code_columns[key]
        # The range ends on the next table's title.
        return f'IF([n]>ROWS({cells})-2,"",{as_text(cell_below(cells))})'

    old = book.reason_codes
    old_columns: Columns = {
        "signature": [
            "|".join(map(trim, (code.column, code.rule, code.when, code.code))) for code in old
        ],
        "text": [trim(code.text) for code in old],
        "name": [trim(code.name) for code in old],
    }
    engine.add_table("oldcode", len(old) + 1 + SPARE_ROW, old_columns)
    is_old = "EXACT(oldcode_signature,[signature])*EXACT(oldcode_text,[text])"
    columns: Columns = {
        **{key: text_of(key) for key in ("code", "column", "rule", "text")},
        "when_text": text_of("when"),
        "when": Array(f'IF([when_text]="","any",{key_of_word("[when_text]", "whens")})'),
        "is_filled": '--([code]&[column]&[rule]&[text]&[when_text]<>"")',
        "field": Array(position("[column]", "field_name")),
        "signature": '[column]&"|"&[rule]&"|"&[when]&"|"&[code]',
        "is_new": Array(f"IF([is_filled]=0,0,--(SUM({is_old})=0))"),
        "problem": f'IF([is_filled]=0,"",{_problem()})',
    }
    engine.add_table("code", count_code_rows(book), columns)


def _problem() -> str:
    is_lost = "SUMPRODUCT(--(oldcode_name=[column]&[rule]))>0"
    is_rule = f"[rule]={quote(DEFAULT_ID)},SUMPRODUCT(--(line_id=[rule]))>0"
    is_known = f'OR({is_lost},[field]>0,AND([rule]<>"",OR({is_rule})))'
    has_no_direction = f'OR([rule]<>"",{look_up("field", "kind")}="category")'
    is_wrong_when = (
        f'OR([when]="",AND([rule]<>"",[when]="blank"),'
        f'AND({has_no_direction},OR([when]="low",[when]="high")))'
    )
    is_same = "(code_column=[column])*(code_field=[field])*(code_rule=[rule])*(code_when=[when])"
    return nested_if(
        (
            f'OR([code]="",([column]="")=([rule]=""),NOT({is_known}))',
            quote(_("Give each reason code either a field or a rule of this book")),
        ),
        (is_wrong_when, quote(_("A reason code has a When that does not suit it"))),
        (f"SUMPRODUCT({is_same})>1", quote(_("Two reason codes are for the same thing"))),
    )


def add_label_table(engine: EngineSheet, book: RuleBook, layout: Layout) -> None:
    """List the codes, the fields, the rules and the default rule, in that order."""
    fields_from = count_code_rows(book)
    rules_from = fields_from + layout.n_fields
    last = rules_from + layout.n_rules
    columns: Columns = {
        "text": nested_if(
            (f"[n]<={fields_from}", "INDEX(code_code,[n])"),
            (f"[n]<={rules_from}", f"INDEX(field_name,[n]-{fields_from})"),
            (f"[n]<={last}", f"INDEX(rule_id,[n]-{rules_from})"),
            otherwise=quote(DEFAULT_ID),
        ),
        "id": Array(
            f'IF([text]="",{EMPTY},{FIRST_LABEL_ID}+MATCH(1,--EXACT(label_text,[text]),0))'
        ),
    }
    engine.add_table("label", last + 1, columns)


def label_of_code(is_wanted: str, otherwise: str) -> str:
    """Give the label of the first code for which an array of tests holds. Use it in an `Array`."""
    return f"IFERROR(INDEX(label_id,MATCH(1,{is_wanted}*code_is_filled,0)),{otherwise})"
