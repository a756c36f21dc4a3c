"""Formulas that calculate an applicant's derived fields, as `schema.derive` does.

Their cells follow the applicant's inputs, so that conditions find them just as they find those.
"""

from rulekit._utils.arithmetic import DECIMALS, Formula, Operator
from rulekit._utils.values import spell
from rulekit.export.excel.engine.formulas import EMPTY, MARK, nested_if, position
from rulekit.export.excel.engine.tables import SPARE_ROW, Array, Columns, EngineSheet
from rulekit.io.workbook.grammar import fields_of, trim
from rulekit.scoring.rule_book import RuleBook

_UNREADABLE = "2E+300"  # this is beyond `NO_LIMIT`, and so makes a condition unknown


def derived_formulas(book: RuleBook) -> dict[str, Formula]:
    return {column.name: column.formula for column in fields_of(book) if column.formula}


def add_derived_names(engine: EngineSheet, book: RuleBook) -> None:
    names = [trim(name) for name in derived_formulas(book)]
    engine.add_table("derived", len(names) + 1 + SPARE_ROW, {"name": names})


def add_part_table(engine: EngineSheet, name: str, book: RuleBook) -> None:
    """Add a row for each field that is a part of a derived one, with the input that holds it."""
    if parts := _parts(book):
        columns: Columns = {
            "name": list(map(trim, parts)),
            "at": Array(position("[name]", f"{name}place_name")),
            "field": Array(position("[name]", "field_name")),
        }
        engine.add_table(f"{name}part", len(parts) + SPARE_ROW, columns)


def part_columns(name: str, book: RuleBook) -> Columns:
    """Read each part from [cells], as a number, as "" for a blank or a code, or else as "?"."""
    columns: Columns = {}
    for row in range(1, len(_parts(book)) + 1):
        at, field = f"INDEX({name}part_at,{row})", f"INDEX({name}part_field,{row})"
        value = f"INDEX([cells],1,{at})"
        key = f'{MARK}&IF(ISNUMBER({value}),SUBSTITUTE({value}&"",",","."),{value})&{MARK}'
        is_unseen = f"ISNUMBER(FIND({key},INDEX(field_unseen,{field})))"
        is_beyond = f"{value}<INDEX(field_low,{field}),{value}>INDEX(field_high,{field})"
        columns[f"part{row}"] = nested_if(
            (f"[is_used]*{at}*{field}=0", '"?"'),
            (f'{value}=""', EMPTY),
            (f"ISNUMBER(FIND({key},INDEX(field_known,{field})))", EMPTY),
            (f"NOT(ISNUMBER({value}))", '"?"'),
            (f"OR({is_unseen},{is_beyond})", '"?"'),
            otherwise=value,
        )
    return columns


def derived_columns(book: RuleBook) -> Columns:
    cell_of = {part: f"[part{row}]" for row, part in enumerate(_parts(book), start=1)}

    def operation(symbol: Operator, left: str, right: str) -> str:
        return f"({left}{symbol}{right})"

    columns: Columns = {}
    for index, formula in enumerate(derived_formulas(book).values()):
        cells = [cell_of[part] for part in formula.parts]
        unrounded = formula.translate(
            cell_of.__getitem__, lambda each: f"({spell(each)})", operation
        )
        columns[f"derived{index}"] = nested_if(
            ("+".join(f'({cell}="?")' for cell in cells) + ">0", _UNREADABLE),
            (f"COUNT({','.join(cells)})<{len(cells)}", EMPTY),
            otherwise=f'IFERROR(ROUND({unrounded},{DECIMALS}),"")',
        )
    return columns


def _parts(book: RuleBook) -> list[str]:
    formulas = derived_formulas(book).values()
    return list(dict.fromkeys(part for formula in formulas for part in formula.parts))
