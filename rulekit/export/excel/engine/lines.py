"""The tables that parse the Fields and Edit sheets: `field`, `line`, `term` and `rule`.

`stored` has the fields as they were written. status.py adds further columns to `line`. The k-th
column of loan terms has its name in row k of `term`, and its values in `line_term{k}`. `rule` lists
the headings in the order of their ranks.
"""

from itertools import zip_longest

from rulekit._utils.language import _
from rulekit._utils.values import printable
from rulekit.export.excel.engine.notation import (
    EMPTY,
    MARK,
    SPARE_ROW,
    Array,
    Columns,
    EngineSheet,
    as_number,
    as_text,
    cell_below,
    is_one_of,
    key_of_word,
    look_up,
    marked,
    marked_list,
    nested_if,
    position,
    quote,
)
from rulekit.export.excel.layout import Layout
from rulekit.io.workbook import grammar
from rulekit.io.workbook.grammar import join_items, known_items, trim
from rulekit.model.loan_terms import LIMIT
from rulekit.model.schema import Column
from rulekit.rules import DEFAULT_ID

_CHARACTERS_PER_CELL = 30_000
_FEW_FRACTIONS = 0.05
NO_LIMIT = "1E+300"
# A condition is 0 if it is true, 1 if it is unknown and 2 if it is false. Its cost is a high power
# of that digit, so the sum over a rule reaches FALSE_COST only if one of its conditions is false.
FALSE_DIGIT, COST_POWER = 2, 10
FALSE_COST = FALSE_DIGIT**COST_POWER
# A blank gets the digit of the first of these (column, key, digit) that its line has, or else 1.
BLANK_DIGITS = (
    ("test", "blank", 0),
    ("test", "not_blank", FALSE_DIGIT),
    ("blank", "match", 0),
    ("blank", "no_match", FALSE_DIGIT),
)
# In the table `rule`, this stands for "no override".
NO_OVERRIDE = 99_999
# The tiers, in the order in which they are tried. The base, and a line with no type, come last.
OVERRIDE_TIER, RULE_TIER, BAND_TIER, LAST_TIER = 1, 2, 3, 4
# The sorts of value. "known" is a level or special code that the Fields sheet lists, and "beyond"
# is a number outside the accepted range.
SORTS = ("blank", "known", "number", "beyond", "unknown", "other")
_N_TERM_COLUMNS = "(COLUMNS(edit_terms)-2)"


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
        "is_coarse": f"[used]*{of_stored('is_coarse', '0')}",
        "screened": f'([kind]="category")*({was_screened}+[pooled]*(1-{was_pooled})>0)',
        "size": f"IF([range_text]={EMPTY},{of_stored('size', NO_LIMIT)},{NO_LIMIT})",
        "low": 'IF([low_typed]="",-[size],[low_typed])',
        "high": 'IF([high_typed]="",[size],[high_typed])',
    }
    for key in ("spellings", *rare_columns(layout)):
        columns[key] = f'IF([kind]="category",{of_stored(key, EMPTY)}&"","")'
    engine.add_table("field", layout.n_fields, columns)


def has_few_fractions(column: Column) -> bool:
    """Tell whether a number under 1 is more likely to have been typed with a percent sign."""
    written = column.format
    if written is None or written.fractions is None or column.formula:
        return False
    return written.symbol != "%" and written.fractions < _FEW_FRACTIONS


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
        "is_coarse": [int(has_few_fractions(column)) for column in fields],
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


def cell_columns(layout: Layout) -> Columns:
    """Copy each cell of the line as text, and those that may hold a number as a number too."""

    def cell(key: str) -> str:
        return cell_below(f"edit_{key}") if key in layout.words["edit"] else EMPTY

    keys = (*grammar.HEADING_COLUMNS, *grammar.CONDITION_COLUMNS)
    heading_text = "&".join(f"[{key}_text]" for key in grammar.HEADING_COLUMNS)
    condition_text = "&".join(f"[{key}_text]" for key in grammar.CONDITION_COLUMNS)
    return {
        "id": as_text(cell("id")),
        **{f"{key}_text": as_text(cell(key)) for key in keys},
        "reason": as_text(cell("reason")),
        **{key: as_number(cell(key)) for key in ("priority", "points", "value")},
        "is_heading": f'--({heading_text}<>"")',
        "is_condition": f'--({condition_text}<>"")',
        "side": f'IF([side_text]="",1,{as_number(cell("side"))})',
    }


def line_term_columns(layout: Layout) -> Columns:
    columns: Columns = {}
    is_no_value = []
    for number, key in enumerate(layout.terms, start=1):
        cell = f"INDEX(edit_terms,[n]+1,{number + 1})"
        is_no_value.append(f"IF({number}>{_N_TERM_COLUMNS},0,ISERROR({cell})+ISLOGICAL({cell}))")
        text = f"TRIM({cell})"
        columns[key] = nested_if(
            (f"{number}>{_N_TERM_COLUMNS}", EMPTY),
            (f"ISNUMBER({cell})", cell),
            (f"ISERROR({cell})", '"#"'),
            # A percentage is a number, even where it was typed as text.
            (f'RIGHT({text},1)="%"', f"IFERROR(VALUE({text}),{text})"),
            otherwise=text,
        )
    all_terms = "&".join(f"[{key}]" for key in layout.terms)
    return columns | {
        "has_terms": f'--({all_terms}<>"")',
        "has_wrong_term": f"IF([has_terms]=0,0,{'+'.join(is_no_value)})",
        # The default rule has a line only for its terms.
        "is_default": f'--AND([id]={quote(DEFAULT_ID)},[is_heading]+[is_condition]=0,[reason]="")',
    }


def condition_columns() -> Columns:
    """Parse the line's condition, and work out its digit for each sort of value.

    What does not depend on the applicant is settled here, once. inputs.py then only has to
    find out what sort of value an applicant has, and pick that digit.
    """
    patterns = [
        (f"[test]={quote(test)}", quote(pattern.replace("1", str(FALSE_DIGIT))))
        for test, pattern in grammar.FAILURE_PATTERNS.items()
    ]
    blank_digits = [(f'[{key}]="{word}"', str(digit)) for key, word, digit in BLANK_DIGITS]
    fails_if_unlisted = is_one_of("[test]", ("one_of", "equal", "blank"))
    # A screen has turned away, before the conditions, every level that its field does not take.
    flags = f"{look_up('field', 'pooled', '0')}+{look_up('field', 'screened', '0')}"
    takes_unlisted = f"AND([is_number]=0,{flags}>0)"
    true_or_unknown = f'SUBSTITUTE([number_digits],"{FALSE_DIGIT}","1")'
    return {
        # The field's row in the table `field`, and what that row says.
        "field": Array(position("[field_text]", "field_name")),
        "is_number": f'--({look_up("field", "kind")}="number")',
        "known": look_up("field", "known"),
        # A test may be typed as a word or as a symbol.
        "test": Array(key_of_word("[test_text]", "tests", key_of_word("[test_text]", "symbols"))),
        "blank": Array(key_of_word("[blank_text]", "blanks", otherwise='"refer"')),
        # The special codes or the levels that the condition lists, as typed and as a marked list.
        "items": 'IF([is_number]=1,IF([test]="blank","",[codes_text]),[value_text])',
        "list": marked_list("[items]", is_boolean=f"{look_up('field', 'is_boolean', '0')}=1"),
        "n_unknown_items": _count_items_not_on_fields_sheet(),
        "limit": 'IF(AND([is_number]=1,[value]<>""),[value],0)',
        "blank_digit": nested_if(*blank_digits, otherwise="1"),
        # For a level or code that the Fields sheet lists, but the condition does not.
        "known_digit": f'{FALSE_DIGIT}*IF([is_number]=1,[test]<>"not_blank",{fails_if_unlisted})',
        "number_digits": nested_if(*patterns, otherwise='"000"'),
        # A policy rule that declines is true beyond the accepted range too, but never false.
        "is_knockout": (
            'IF([heading]=0,0,--AND(INDEX(line_type,[heading])="override",'
            f'INDEX(line_answer,[heading])="decline",{look_up("field", "range_text")}<>""))'
        ),
        "digits": _digits(
            {
                "blank": "REPT([blank_digit],3)",
                "known": "REPT([known_digit],3)",
                "number": "[number_digits]",
                "beyond": f'IF([is_knockout]=1,{true_or_unknown},"111")',
                "unknown": '"111"',
                # Anything else is unknown, unless the field has "any other".
                "other": f"REPT(IF({takes_unlisted},[known_digit],1),3)",
            },
            if_listed=f'REPT({FALSE_DIGIT}*([test]="none_of"),3)',
        ),
    }


def _digits(by_sort: dict[str, str], if_listed: str) -> str:
    """Join a condition's digits into one text, in which a single MID finds any value's.

    Each sort of value has six. The first three are for a value below, at and above the limit, and
    the next three are the same for a value that the condition lists.
    """
    parts = [
        f"REPT({by_sort[sort]},2)" if sort == "blank" else f"{by_sort[sort]}&{if_listed}"
        for sort in SORTS
    ]
    return f'IF([is_condition]=1,{"&".join(parts)},REPT("0",{6 * len(SORTS)}))'


def place_of_sort(sort: str) -> str:
    """Give the place in `line_digits` for a value of this sort that is at the limit."""
    return str(6 * SORTS.index(sort) + 2)


def _count_items_not_on_fields_sheet() -> Array:
    """Cut [list] into its items, and count those that are not empty and are not in [known].

    `items_n` is 1, 2, 3 and so on. The k-th mark is found by swapping it for another character,
    and item k runs from there to the next mark. Past the last item FIND fails, which counts as 0.
    Gnumeric would get `nth_item` wrong here.
    """
    start = f'FIND("␟",SUBSTITUTE([list],{MARK},"␟",items_n))'
    end = f'FIND("␟",SUBSTITUTE([list],{MARK},"␟",items_n+1))'
    is_unknown = f"ISERROR(FIND(MID([list],{start},{end}-{start}+1),[known]))*({end}-{start}>1)"
    return Array(f'IF([list]="",0,SUM(IFERROR({is_unknown},0)))')


def heading_columns(layout: Layout) -> Columns:
    """Parse the line's heading, rank the headings, and tie each condition to its rule."""
    needs_priority = '[type]<>""' if layout.kind.rules_are_ordered else '[type]="override"'
    # Bands go by their lowest score. The band that has none comes first.
    orders = [(f"[tier]={BAND_TIER}", 'IF([points]="",-1E9,[points])')]
    if layout.kind.has_score:
        # The greatest loss of points comes first, as reasons are given in that order.
        orders.append((f"[tier]={RULE_TIER}", "N([points])+N([priority])/1E7"))
    first_of_rule = "MATCH([owner],line_owner,0)"
    first_of_side = "MATCH(1,(line_owner=[owner])*(line_side=[side]),0)"
    is_not_later = "(line_order<[order])+(line_order=[order])*(line_n<=[n])"
    return {
        "type": Array(
            key_of_word("[type_text]", "types", 'IF([type_text]="override","override","")')
        ),
        "answer": Array(key_of_word("[answer_text]", "answers")),
        # The first heading line that has this line's id.
        "heading": Array('IF([id]="",0,IFERROR(MATCH(1,(line_id=[id])*line_is_heading,0),0))'),
        "tier": nested_if(
            ('[type]="override"', str(OVERRIDE_TIER)),
            ('[type]="rule"', str(RULE_TIER)),
            ('[type]="band"', str(BAND_TIER)),
            otherwise=str(LAST_TIER),
        ),
        # The sort key within the tier, and whether it can change a decision.
        "order": nested_if(*orders, otherwise='IF([priority]="",1E9,[priority])'),
        "is_ordered": f"--OR({needs_priority},[tier]={BAND_TIER})",
        # A heading's row in the table `rule`: by tier, then by order, then by place on the sheet.
        "rank": (
            "IF([is_heading]=1,SUMPRODUCT(line_is_heading*((line_tier<[tier])+(line_tier=[tier])*"
            f"({is_not_later}))),0)"
        ),
        # For a condition, the rank of its heading.
        "owner": "IF([is_condition]*[heading]>0,INDEX(line_rank,[heading]),0)",
        # The first line that is on the same side of an OR, unless that is the rule's first side.
        "side_start": Array(
            f"IF([owner]=0,0,IF({first_of_side}={first_of_rule},0,{first_of_side}))"
        ),
        # Each further side gets a row in the table `rule`, after the rows of the headings.
        "side_rank": (
            "IF([side_start]=[n],SUM(line_is_heading)+"
            "SUMPRODUCT((line_side_start=line_n)*(line_n<=[n])),0)"
        ),
        # For a condition, the row in the table `rule` to which its cost is added.
        "slot": "IF([side_start]>0,INDEX(line_side_rank,[side_start]),[owner])",
    }


def name_filled_part(engine: EngineSheet, name: str, column: str) -> None:
    """Name the part of a column, with a row for each line, that ends on the last filled line.

    Each applicant's formulas run over these parts, so that spare lines cost no time.
    """
    engine.workbook.define_name(name, f"INDEX({column},1):INDEX({column},book_n_filled)")


def term_columns(layout: Layout) -> Columns:
    def of_values(formula: str) -> str:
        choices = ",".join(formula.format(f"line_{key}") for key in layout.terms)
        return f"CHOOSE([n],{choices})"

    is_wrong_limit = f"AND([name]={quote(LIMIT)},OR([n_texts]>0,[least]<0))"
    return {
        "heading": f'IF([n]>{_N_TERM_COLUMNS},"",{as_text("INDEX(edit_terms,1,[n]+1)")})',
        "name": f'IF([heading]={quote(layout.words["term"]["unnamed"])},"",[heading])',
        "old_name": list(layout.book.term_types),
        "n_numbers": of_values("COUNT({})"),
        "n_texts": of_values('SUMPRODUCT(--({}<>""))') + "-[n_numbers]",
        "least": of_values("MIN({})"),
        "problem": nested_if(
            ("[n_numbers]+[n_texts]=0", EMPTY),
            (
                'OR([name]="",ISNUMBER(FIND(" ",[name])),SUMPRODUCT(--(term_name=[name]))>1)',
                quote(_("Head each column of terms with a name of its own, in one word")),
            ),
            (is_wrong_limit, quote(_("A limit must be a number from 0 up"))),
            (
                "[n_numbers]*[n_texts]>0",
                f"[name]&{quote(_(' must be a number in every rule, or text in every rule'))}",
            ),
        ),
        "is_renamed": '--AND([old_name]<>"",NOT(EXACT([old_name],[name])))',
    }


def rule_columns() -> Columns:
    answer_row = "MATCH(1,--EXACT(answers_key,[answer_key]),0)"
    is_reason_stale = f"{look_up('line', 'is_reason_stale', '0')}=1"
    stale_prefix = quote(_("(out of date) "))
    return {
        # The heading's row in the table `line`. It is 0 in the spare rows after the last rule.
        "line": "IFERROR(MATCH([n],line_rank,0),0)",
        "id": look_up("line", "id"),
        "tier": look_up("line", "tier", "0"),
        # The row of the override that this row is, or is a further side of.
        "override": (
            f"IF([tier]={OVERRIDE_TIER},[n],"
            f"IFERROR(INDEX(line_owner,MATCH([n],line_side_rank,0)),{NO_OVERRIDE}))"
        ),
        # The field of the rule's first condition, which in a scorecard is its only one.
        "field": f"IF([tier]={RULE_TIER},IFERROR(INDEX(line_field,MATCH([n],line_owner,0)),0),0)",
        "answer_key": look_up("line", "answer"),
        # The decision or outcome as the vocabulary spells it, however it was typed.
        "answer": Array(f'IFERROR(INDEX(answers_word,{answer_row}),"")'),
        "points": f"N({look_up('line', 'points')})",
        "order": look_up("line", "order", "0"),
        "was": look_up("line", "was", "0"),
        "reason": f'IF({is_reason_stale},{stale_prefix},"")&{look_up("line", "reason")}',
        # A risk holds until the rule's own conditions change. A counted rate holds only until any
        # edit moves applicants between rules.
        "risk": _original_figure("risk", f"{look_up('line', 'has_new_conditions', '0')}=1"),
        "rate": _original_figure("rate", "book_rows_moved=1"),
    }


def _original_figure(key: str, is_stale: str) -> str:
    """Give a figure from the table `was`, or "out of date" if it is stale or the rule is new."""
    value = f"INDEX(was_{key},[was])"
    return nested_if(
        (f"OR([was]=0,{is_stale})", quote(_("out of date"))),
        (f"ISNUMBER({value})", value),
    )
