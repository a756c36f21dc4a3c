"""Formulas that read an applicant's inputs as `Column.read` does, and test each line with them.

They work on *keys*: a value, or a list of values, with a mark before and after each. Each
calculator has four helper tables. Those of the Batch sheet are:

    batchplace   one row for each input column, and then for each derived field: what it knows
    batchpart    one row for each field that is a part of a derived one: the input that holds it
    batchline    one row for each line of the Edit sheet: the input that has its field
    batchall     one row: what is the same for all applicants

An applicant's `values`, `keys` and `sorts` are arrays that run along a row, whereas these tables'
columns run down, which is why TRANSPOSE appears so often.
"""

from dataclasses import dataclass

from rulekit._utils.arithmetic import DECIMALS, Operator
from rulekit._utils.language import _
from rulekit._utils.near_matches import FLOAT_ENDING, REPLACEMENTS
from rulekit._utils.values import spell
from rulekit.export.excel.engine.lines import (
    NO_LIMIT,
    name_filled_part,
    place_of_sort,
    rare_columns,
)
from rulekit.export.excel.engine.notation import (
    EMPTY,
    MARK,
    SPARE_ROW,
    Across,
    Array,
    Columns,
    EngineSheet,
    Run,
    look_up,
    marked,
    nested_if,
    position,
    quote,
)
from rulekit.export.excel.layout import Layout
from rulekit.io.workbook.grammar import trim
from rulekit.model.schema import UNKNOWN_LEVEL

_UNKNOWN_KEY = quote(marked([UNKNOWN_LEVEL]))
UNREADABLE = "2E+300"  # This is beyond `NO_LIMIT`, and so makes a condition unknown.
# SUBSTITUTE takes one run from each item, so these four passes take up to 15 zeros.
_ZERO_RUNS = (8, 4, 2, 1)


@dataclass(frozen=True)
class Inputs:
    """Where a calculator's applicants are typed.

    `row` is a formula for the `width` inputs of applicant [n], as one row. `name` is a formula for
    the name of the field of input [n].
    """

    name: str
    row: str
    width: int
    n_applicants: int


def add_input_tables(engine: EngineSheet, name: str, layout: Layout, inputs: Inputs) -> None:
    """Add the helper tables of the calculator `name`."""
    width = inputs.width + len(layout.derived)
    engine.add_table(f"{name}place", width, _place_columns(name, layout, inputs))
    if parts := _parts(layout):
        columns: Columns = {
            "name": list(map(trim, parts)),
            "at": Array(position("[name]", f"{name}place_name")),
            "field": Array(position("[name]", "field_name")),
        }
        engine.add_table(f"{name}part", len(parts) + SPARE_ROW, columns)
    columns = {
        "field": "INDEX(line_field_text,[n])",
        # The input that has the line's field, or 0. `at` is the same, but always safe to look up.
        "found": Array(position("[field]", f"{name}place_name")),
        "at": "MAX([found],1)",
    }
    engine.add_table(f"{name}line", layout.n_lines, columns)
    name_filled_part(engine, f"{name}_filled_at", f"{name}line_at")
    first_absent = f"MATCH(1,line_is_condition*({name}line_found=0),0)"
    complaint = quote(_(" is missing"))
    columns = {
        "missing": Array(f'IFERROR(INDEX(line_field_text,{first_absent})&{complaint},"")'),
        "has_screens": f"SUM({name}place_is_read)>0",
    }
    engine.add_table(f"{name}all", 1, columns)


def _place_columns(name: str, layout: Layout, inputs: Inputs) -> Columns:
    """Give each input what its field knows. A derived field hides any input of the same name."""
    with_endings = f'SUBSTITUTE([near]&marks_near,{MARK},"{FLOAT_ENDING}␞")'
    return {
        "typed": f'IF([n]>{inputs.width},"",TRIM({inputs.name}))',
        "name": nested_if(
            (f"[n]>{inputs.width}", f"INDEX(derived_name,[n]-{inputs.width})"),
            ("SUMPRODUCT(--(derived_name=[typed]))=0", "[typed]"),
        ),
        "field": Array(position("[name]", "field_name")),
        "known": Across(look_up("field", "known")),
        "unseen": Across(look_up("field", "unseen")),
        "is_number": f'--({look_up("field", "kind")}="number")',
        "is_coarse": look_up("field", "is_coarse", "0"),
        "low": look_up("field", "low", "0"),
        "high": look_up("field", "high", "0"),
        "spellings": Across(look_up("field", "spellings")),
        "screened": look_up("field", "screened", "0"),
        "pooled": look_up("field", "pooled", "0"),
        # Reading may change the input, which is slow to find out.
        "is_read": '--OR([screened]=1,[spellings]<>"")',
        "near": Across(f'IF([screened]=1,{_near_keys("[known]")},"")'),
        # An open field refuses a new level whose near key is in this list.
        "refused": Across(f'IF([screened]*[pooled]=1,[near]&marks_near&{with_endings},"")'),
        **{key: Across(look_up("field", key)) for key in rare_columns(layout)},
        "needs_number": f"--(SUMPRODUCT(({name}line_found=[n])*line_is_number)>0)",
    }


def _near_keys(keys: str) -> str:
    """This is `near_key`, for every item of a marked list at once."""
    for character, replacement in REPLACEMENTS.items():
        # XML would not keep a control character as it is.
        written = f"CHAR({ord(character)})" if character < " " else quote(character)
        keys = f"SUBSTITUTE({keys},{written},{quote(replacement)})"
    for n_zeros in _ZERO_RUNS:
        keys = f'SUBSTITUTE({keys},"␞{"0" * n_zeros}",{MARK})'
    return f"LOWER({keys})"


def input_columns(name: str, layout: Layout, inputs: Inputs) -> Columns:
    """Read an applicant's inputs, derive fields from them, and tell whether they can be decided."""
    derived = _derived_columns(layout)
    cells, width = inputs.row, inputs.width + len(derived)
    is_word = f"ISNUMBER(FIND([typed],{name}place_known_across))"
    is_text = f'ISTEXT([values])*([values]<>"")*(1-{is_word})'
    has_text_for_number = f"TRANSPOSE({name}place_needs_number)*{is_text}"
    field = f"INDEX({name}place_name,MATCH(1,{has_text_for_number},0))"
    not_a_number = f'IFERROR({field}&{quote(_(" must be a number"))},"")'
    problem = f'IF({name}all_missing="",{not_a_number},{name}all_missing)'
    return {
        # Anything at all is typed for this applicant.
        "is_used": Array(f"--(SUM(IFERROR(LEN({cells}),1))>0)"),
        **_part_columns(name, layout),
        "cells": Array(f'IF([is_used]=0,"",{_cleaned(cells)})', inputs.width),
        **derived,
        "values": Run("cells", ["cells", *derived][-1]),
        # Each value as text between marks, to be searched for in the lists of levels and codes.
        "typed": Array(f'IF([is_used]=0,"",IF([values]="","",{_key("[values]")}))', width),
        "bad_input": Array(f'IF([is_used]=0,"",{problem})'),
        "is_ready": '[is_used]*([bad_input]&book_problem="")',
        **_key_columns(name, layout, width),
    }


def _cleaned(cells: str) -> str:
    """Read an error as an unknown level, and TRUE or FALSE as the level that pandas has."""
    return nested_if(
        (f"ISERROR({cells})", quote(UNKNOWN_LEVEL)),
        (f'{cells}&""=""', EMPTY),
        (f"ISLOGICAL({cells})", f'IF({cells},"True","False")'),
        otherwise=cells,
    )


def _key(value: str) -> str:
    # The decimal mark of a number turned into text follows the computer's language.
    return f'{MARK}&IF(ISNUMBER({value}),SUBSTITUTE({value}&"",",","."),{value})&{MARK}'


def _part_columns(name: str, layout: Layout) -> Columns:
    """Read each part from [cells], as a number, as "" for a blank or a code, or else as "?"."""
    columns: Columns = {}
    for row in range(1, len(_parts(layout)) + 1):
        at, field = f"INDEX({name}part_at,{row})", f"INDEX({name}part_field,{row})"
        value = f"INDEX([cells],1,{at})"
        key = _key(value)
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


def _derived_columns(layout: Layout) -> Columns:
    """Calculate the derived fields, as `schema.derive` does."""
    cell_of = {part: f"[part{row}]" for row, part in enumerate(_parts(layout), start=1)}

    def operation(symbol: Operator, left: str, right: str) -> str:
        return f"({left}{symbol}{right})"

    columns: Columns = {}
    for index, formula in enumerate(layout.derived.values()):
        cells = [cell_of[part] for part in formula.parts]
        unrounded = formula.translate(
            cell_of.__getitem__, lambda each: f"({spell(each)})", operation
        )
        columns[f"derived{index}"] = nested_if(
            ("+".join(f'({cell}="?")' for cell in cells) + ">0", UNREADABLE),
            (f"COUNT({','.join(cells)})<{len(cells)}", EMPTY),
            otherwise=f'IFERROR(ROUND({unrounded},{DECIMALS}),"")',
        )
    return columns


def _parts(layout: Layout) -> list[str]:
    return list(dict.fromkeys(part for each in layout.derived.values() for part in each.parts))


def _key_columns(name: str, layout: Layout, width: int) -> Columns:
    """Turn an applicant's [typed] keys into the [keys] that the conditions test, and sort them."""

    def of_input(column: str) -> str:
        return f"TRANSPOSE({name}place_{column})"

    def is_in(key: str, column: str) -> str:
        return f"ISNUMBER(FIND({key},{name}place_{column}_across))"

    # The level runs from the arrow that follows the spelling up to the next mark.
    spellings = f"{name}place_spellings_across"
    start = f'FIND([typed]&"→",{spellings})+LEN([typed])+1'
    level = f"{MARK}&MID({spellings},{start},FIND({MARK},{spellings},{start})-({start})+1)"
    lists = ["known", *rare_columns(layout)]
    is_kept = "+".join(['([typed]="")', *(is_in("[typed]", column) for column in lists)])
    is_blank_mark = f"ISNUMBER(FIND([typed],marks_list))*(1-{is_in('[near]', 'near')})"
    is_other = f"{of_input('pooled')}*(1-{is_in('[near]', 'refused')})"
    keys = nested_if(
        (is_kept, "[typed]"),
        (is_in('[typed]&"→"', "spellings"), level),
        (f"{of_input('screened')}=0", "[typed]"),
        (is_blank_mark, EMPTY),
        (is_other, "[typed]"),
        otherwise=_UNKNOWN_KEY,
    )
    is_quantity = (
        f"{of_input('is_number')}*ISNUMBER([values])*(1-{is_in('[keys]', 'unseen')})*"
        f"([values]<={NO_LIMIT})"
    )
    is_accepted = f"([values]>={of_input('low')})*([values]<={of_input('high')})"
    sorts = nested_if(
        ('[keys]=""', place_of_sort("blank")),
        (is_in("[keys]", "known"), place_of_sort("known")),
        (is_quantity, f"IF({is_accepted},{place_of_sort('number')},{place_of_sort('beyond')})"),
        (f"[keys]={_UNKNOWN_KEY}", place_of_sort("unknown")),
        otherwise=place_of_sort("other"),
    )
    is_read = f"[is_ready]*{name}all_has_screens=1"
    return {
        "near": Array(f'IF({is_read},{_near_keys("[typed]")},"")', width),
        "keys": Array(f'IF([is_ready]=0,"",IF({is_read},{keys},[typed]))', width),
        "sorts": Array(f'IF([is_ready]=0,"",{sorts})', width),
    }


def for_each_line(name: str, column: str) -> str:
    """Pick from an array of the applicant's inputs the one that each filled line tests."""
    return f"LOOKUP({name}_filled_at,TRANSPOSE({name}place_n),[{column}])"


def line_places(name: str) -> str:
    """Give the place in `line_digits` for the sort of the value, and its side of the limit."""
    value = for_each_line(name, "values")
    return f"{for_each_line(name, 'sorts')}+({value}>filled_limit)-({value}<filled_limit)"


def line_digits(name: str) -> str:
    """Give the digit that says whether the condition is true, unknown or false."""
    is_listed = f"ISNUMBER(FIND({for_each_line(name, 'keys')},filled_list))"
    return f"MID(filled_digits,{line_places(name)}+3*{is_listed},1)"


def hint_columns() -> Columns:
    """Give the table `hint`, which reads each input of the form and says what is odd about it."""
    kind = "INDEX(field_kind,[field])"
    is_not_listed = f"ISERROR(FIND({MARK}&[value]&{MARK},INDEX(field_known,[field])))"
    is_text_for_number = f'{kind}="number",ISTEXT([value]),[value]<>""'
    limits = "[value]<INDEX(field_low,[field]),[value]>INDEX(field_high,[field])"
    is_beyond = f"ISNUMBER([value]),OR({limits})"
    lists_all = "INDEX(field_pooled,[field])+INDEX(field_screened,[field])=0"
    is_unknown_level = f"AND({lists_all},{is_not_listed})"
    return {
        "value": _cleaned("INDEX(on_form_value,[n])"),
        "field": Array(position("TRIM(INDEX(on_form_name,[n]))", "field_name")),
        "text": nested_if(
            ("[field]=0", EMPTY),
            (f"AND({is_text_for_number},{is_not_listed})", quote(_("check input"))),
            ("INDEX(field_used,[field])=0", quote(_("not used by the rules"))),
            (f"AND({is_beyond},{is_not_listed})", quote(_("outside the accepted range"))),
            (
                f'AND({kind}="category",[value]<>"",{is_unknown_level})',
                quote(_("not a known level")),
            ),
        ),
    }
