"""Formulas that read an applicant's levels as `Column.read` does.

They work on *keys*: a value, or a list of values, with a mark before and after each. The columns
of a calculator's table `place` say, for each input, what the Fields sheet knows of its field.
"""

from rulekit._utils.near_matches import BLANK_LEVELS, FLOAT_ENDING, NON_LEVEL_KEYS, REPLACEMENTS
from rulekit.export.excel.engine.fields import NO_LIMIT
from rulekit.export.excel.engine.formulas import EMPTY, MARK, marked, nested_if, position, quote
from rulekit.export.excel.engine.lines import place_of_sort
from rulekit.export.excel.engine.tables import Across, Array, Columns, EngineSheet
from rulekit.model.schema import UNKNOWN_LEVEL

UNKNOWN_KEY = quote(marked([UNKNOWN_LEVEL]))
# SUBSTITUTE takes one run from each item, so these four passes take up to 15 zeros.
_ZERO_RUNS = (8, 4, 2, 1)


def add_blank_marks_table(engine: EngineSheet) -> None:
    """Add the table `marks`, which has the ways of writing a blank, and the keys of non-levels."""
    engine.add_table("marks", 1, {"list": [marked(BLANK_LEVELS)], "near": [marked(NON_LEVEL_KEYS)]})


def near_keys_of(keys: str) -> str:
    """This is `near_key`, for every item of a marked list at once."""
    for character, replacement in REPLACEMENTS.items():
        # XML would not keep a control character as it is.
        written = f"CHAR({ord(character)})" if character < " " else quote(character)
        keys = f"SUBSTITUTE({keys},{written},{quote(replacement)})"
    for n_zeros in _ZERO_RUNS:
        keys = f'SUBSTITUTE({keys},"␞{"0" * n_zeros}",{MARK})'
    return f"LOWER({keys})"


def place_columns(input_name: str, n_inputs: int, n_rare_parts: int) -> Columns:
    """Give each input what its field knows. `input_name` is a formula for its heading.

    The derived fields follow the inputs, and hide any input that has one of their names.
    """

    def of_field(column: str, otherwise: str = EMPTY) -> str:
        return f"IF([field]=0,{otherwise},INDEX(field_{column},[field]))"

    with_endings = f'SUBSTITUTE([near]&marks_near,{MARK},"{FLOAT_ENDING}␞")'
    return {
        "typed": f'IF([n]>{n_inputs},"",TRIM({input_name}))',
        "name": nested_if(
            (f"[n]>{n_inputs}", f"INDEX(derived_name,[n]-{n_inputs})"),
            ("SUMPRODUCT(--(derived_name=[typed]))=0", "[typed]"),
        ),
        "field": Array(position("[name]", "field_name")),
        "known": Across(of_field("known")),
        "unseen": Across(of_field("unseen")),
        "is_number": f'--({of_field("kind")}="number")',
        "low": of_field("low", "0"),
        "high": of_field("high", "0"),
        "spellings": Across(of_field("spellings")),
        "screened": of_field("screened", "0"),
        "pooled": of_field("pooled", "0"),
        # Reading may change the input, which is slow to find out.
        "is_read": '--OR([screened]=1,[spellings]<>"")',
        "near": Across(f'IF([screened]=1,{near_keys_of("[known]")},"")'),
        # An open field refuses a new level whose near key is in this list.
        "refused": Across(f'IF([screened]*[pooled]=1,[near]&marks_near&{with_endings},"")'),
        **{f"rare{part}": Across(of_field(f"rare{part}")) for part in range(n_rare_parts)},
    }


def key_columns(name: str, width: int, n_rare_parts: int) -> Columns:
    """Turn an applicant's [typed] keys into the [keys] that the conditions test, and sort them."""

    def of_input(column: str) -> str:
        return f"TRANSPOSE({name}place_{column})"

    def is_in(key: str, column: str) -> str:
        return f"ISNUMBER(FIND({key},{name}place_{column}_across))"

    # The level runs from the arrow that follows the spelling up to the next mark.
    spellings = f"{name}place_spellings_across"
    start = f'FIND([typed]&"→",{spellings})+LEN([typed])+1'
    level = f"{MARK}&MID({spellings},{start},FIND({MARK},{spellings},{start})-({start})+1)"
    lists = ["known", *(f"rare{part}" for part in range(n_rare_parts))]
    is_kept = "+".join(['([typed]="")', *(is_in("[typed]", column) for column in lists)])
    is_blank_mark = f"ISNUMBER(FIND([typed],marks_list))*(1-{is_in('[near]', 'near')})"
    is_other = f"{of_input('pooled')}*(1-{is_in('[near]', 'refused')})"
    keys = nested_if(
        (is_kept, "[typed]"),
        (is_in('[typed]&"→"', "spellings"), level),
        (f"{of_input('screened')}=0", "[typed]"),
        (is_blank_mark, EMPTY),
        (is_other, "[typed]"),
        otherwise=UNKNOWN_KEY,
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
        (f"[keys]={UNKNOWN_KEY}", place_of_sort("unknown")),
        otherwise=place_of_sort("other"),
    )
    is_read = f"[is_ready]*{name}all_has_screens=1"
    return {
        "near": Array(f'IF({is_read},{near_keys_of("[typed]")},"")', width),
        "keys": Array(f'IF([is_ready]=0,"",IF({is_read},{keys},[typed]))', width),
        "sorts": Array(f'IF([is_ready]=0,"",{sorts})', width),
    }
