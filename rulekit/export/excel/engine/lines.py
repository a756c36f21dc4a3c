"""The columns of the table `line` that parse the Edit sheet.

edits.py and mistakes.py add further columns to the same table.
"""

from rulekit.book.kinds import kind_of
from rulekit.export.excel.engine.formulas import (
    MARK,
    is_one_of,
    key_of_word,
    look_up,
    marked_list,
    nested_if,
    number_below,
    position,
    quote,
    text_below,
)
from rulekit.export.excel.engine.tables import Array, Columns, Layout
from rulekit.io.workbook import grammar
from rulekit.scoring.rule_book import RuleBook

# A condition is 0 if it is true, 1 if it is unknown and 2 if it is false. Its cost is a high power
# of that digit, so the sum over a rule reaches FALSE_COST only if one of its conditions is false.
FALSE_DIGIT, COST_POWER = 2, 10
FALSE_COST = FALSE_DIGIT**COST_POWER
# In the table `rule`, this stands for "no override".
NO_OVERRIDE = 99_999
# The tiers, in the order in which they are tried. The base, and a line with no type, come last.
OVERRIDE_TIER, RULE_TIER, BAND_TIER, LAST_TIER = 1, 2, 3, 4
# The sorts of value. "known" is a level or special code that the Fields sheet lists, and "beyond"
# is a number outside the accepted range.
SORTS = ("blank", "known", "number", "beyond", "unknown", "other")


def cell_columns(layout: Layout) -> Columns:
    """Copy each cell of the line as text, and those that may hold a number as a number too."""
    column = layout.edit_columns.get
    columns: Columns = {"id": text_below(column("id"))}
    for key in (*grammar.HEADING_COLUMNS, *grammar.CONDITION_COLUMNS):
        columns[f"{key}_text"] = text_below(column(key))
    condition_text = "&".join(f"[{key}_text]" for key in grammar.CONDITION_COLUMNS)
    return columns | {
        "reason": text_below(column("reason")),
        "priority": number_below(column("priority")),
        "points": number_below(column("points")),
        "value": number_below(column("value")),
        "is_heading": '--([type_text]&[priority_text]&[answer_text]&[points_text]<>"")',
        "is_condition": f'--({condition_text}<>"")',
        "side": f'IF([side_text]="",1,{number_below(column("side"))})',
    }


def condition_columns() -> Columns:
    """Parse the line's condition, and work out its digit for each sort of value.

    What does not depend on the applicant is settled here, once. applicants.py then only has to
    find out what sort of value an applicant has, and pick that digit.
    """
    patterns = [
        (f"[test]={quote(test)}", quote(pattern.replace("1", str(FALSE_DIGIT))))
        for test, pattern in grammar.FAILURE_PATTERNS.items()
    ]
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
        "blank_digit": nested_if(
            ('[test]="blank"', "0"),
            ('[test]="not_blank"', str(FALSE_DIGIT)),
            ('[blank]="match"', "0"),
            ('[blank]="no_match"', str(FALSE_DIGIT)),
            otherwise="1",
        ),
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
    """
    start = f'FIND("␟",SUBSTITUTE([list],{MARK},"␟",items_n))'
    end = f'FIND("␟",SUBSTITUTE([list],{MARK},"␟",items_n+1))'
    is_unknown = f"ISERROR(FIND(MID([list],{start},{end}-{start}+1),[known]))*({end}-{start}>1)"
    return Array(f'IF([list]="",0,SUM(IFERROR({is_unknown},0)))')


def heading_columns(book: RuleBook) -> Columns:
    """Parse the line's heading, rank the headings, and tie each condition to its rule."""
    kind = kind_of(book)
    needs_priority = '[type]<>""' if kind.rules_are_ordered else '[type]="override"'
    # Bands go by their lowest score. The band that has none comes first.
    orders = [(f"[tier]={BAND_TIER}", 'IF([points]="",-1E9,[points])')]
    if kind.has_score:
        # The greatest loss of points comes first, as reasons are given in that order.
        orders.append((f"[tier]={RULE_TIER}", "N([points])+N([priority])/1E7"))
    first_of_rule = "MATCH([owner],line_owner,0)"
    first_of_side = "MATCH(1,(line_owner=[owner])*(line_side=[side]),0)"
    is_not_later = "(line_order<[order])+(line_order=[order])*(line_n<=[n])"
    return {
        "type": Array(key_of_word("[type_text]", "types")),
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


def filled_part(column: str) -> str:
    """Cut a column that has a row for each line after the last that is filled.

    Each applicant's formulas run over these parts, so that spare lines cost no time.
    """
    return f"INDEX({column},1):INDEX({column},book_n_filled)"
