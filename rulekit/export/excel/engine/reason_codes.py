"""Formulas that give reason codes, as `rulekit.scoring` does.

The table `code` parses the codes on the Fields sheet. A *label* is any text that can be given as a
code: one from that table, or else a field's name or a rule's id. Formulas know a label by an id of
four digits, which equal texts share.

The tables `why` and `whyrule` say what each line and each rule would give, whoever the applicant
is. A rule's lines on one field are one *condition*, whose first line is its *lead*.

An applicant's codes come from one *source*: the conditions that they meet, those that they do not,
or the blanks that sent them to the default rule. `from_rule` is the one rule whose conditions
count, or 0 if several do. Each *pick* is the earliest of those lines whose label is not yet taken.
"""

from typing import Any

from rulekit._utils.language import _
from rulekit.export.excel.engine.inputs import for_each_line, line_digits, line_places
from rulekit.export.excel.engine.lines import (
    COST_POWER,
    FALSE_COST,
    FALSE_DIGIT,
    RULE_TIER,
    SORTS,
    name_filled_part,
    place_of_sort,
)
from rulekit.export.excel.engine.notation import (
    EMPTY,
    MARK,
    SPARE_ROW,
    Array,
    Columns,
    EngineSheet,
    as_text,
    cell_below,
    is_one_of,
    key_of_word,
    look_up,
    marked_list,
    nested_if,
    nth_item,
    position,
    quote,
)
from rulekit.export.excel.layout import Layout
from rulekit.io.workbook.grammar import COMPARISONS, join_items, trim
from rulekit.model.conditions import Condition, Levels
from rulekit.model.schema import Column
from rulekit.rules import DEFAULT_ID
from rulekit.scoring.reason_plan import CODE_COLUMNS
from rulekit.text.reasons import MINOR_EFFECT_SHARE, MOST_REASONS

_FIRST_LABEL_ID = 1000
# Where a line gives no code, this stands for the label's id. It turns any sum into an error.
_NO_LABEL = '"none"'
_INFINITY = "1E+307"
# A line's order is a number with these parts: its rule, its side, its condition and a label's id.
_RULE_UNIT, _SIDE_UNIT, _CONDITION_UNIT = 10**11, 10**8, 10**4
_AFTER_OLD_CONDITIONS = 1000
_IN_CONDITION = "(why_lead=[lead])"
_LEADS_IN_RULE = "why_is_lead*(line_slot=[slot])"
_MET, _UNMET, _BLANKS = 1, 2, 3
_NONE = "1E+14"  # This is later than any line, and ends in 0000, which is no label's id.
_COST_OF_SIDE = "LOOKUP(filled_at,TRANSPOSE(rule_n),[costs])"


def add_code_table(engine: EngineSheet, layout: Layout) -> None:
    def text_of(key: str) -> str:
        # The range ends on the next table's title.
        return f'IF([n]>ROWS(on_codes_{key})-2,"",{as_text(cell_below(f"codes_{key}"))})'

    old = layout.book.reason_codes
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
        # A code with several texts shows none on the form, which could be the wrong one.
        "only_text": 'IF(SUMPRODUCT((code_code=[code])*(code_text<>[text]))=0,[text],"")',
        "is_new": Array(f"IF([is_filled]=0,0,--(SUM({is_old})=0))"),
        "problem": f'IF([is_filled]=0,"",{_code_problem()})',
    }
    engine.add_table("code", layout.n_codes, columns)


def _code_problem() -> str:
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


def _add_label_table(engine: EngineSheet, layout: Layout) -> None:
    """List the codes, the fields, the rules and the default rule, in that order."""
    fields_from = layout.n_codes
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
            f'IF([text]="",{EMPTY},{_FIRST_LABEL_ID}+MATCH(1,--EXACT(label_text,[text]),0))'
        ),
    }
    engine.add_table("label", last + 1, columns)


def _label_of_code(is_wanted: str, otherwise: str) -> str:
    """Give the label of the first code for which an array of tests holds. Use it in an `Array`."""
    return f"IFERROR(INDEX(label_id,MATCH(1,{is_wanted}*code_is_filled,0)),{otherwise})"


def add_why_tables(engine: EngineSheet, layout: Layout) -> None:
    _add_label_table(engine, layout)
    _add_oldwhy_table(engine, layout)
    engine.add_table("whyfield", layout.n_fields, _field_columns(layout))
    engine.add_table("whyrule", layout.n_rules, _rule_columns(layout))
    last_label = f"INDEX(label_id,{layout.n_codes + layout.n_fields + layout.n_rules + 1})"
    default_label = _label_of_code(f"(code_rule={quote(DEFAULT_ID)})", last_label)
    engine.add_table("whybook", 1, {"default_label": Array(default_label)})
    columns = _condition_columns() | _range_columns() | _change_columns()
    columns |= _effect_columns() | _label_columns(layout)
    engine.add_table("why", layout.n_lines, columns)
    for key in (
        *("lead", "at", "rule", "met_labels", "unmet_labels", "blank_label"),
        *("met_order", "unmet_order", "blank_order", "is_ordinary", "is_loss", "is_gain"),
        "approves",
    ):
        name_filled_part(engine, f"filled_{key}", f"why_{key}")


def _add_oldwhy_table(engine: EngineSheet, layout: Layout) -> None:
    """Store each condition as it was, with what the sheets do not show: its order and effect."""
    rows = [
        {
            "key": f"{trim(rule.id)}|{number}|{trim(condition.column)}",
            "place": place,
            "effect": dict(rule.effects or ()).get(condition.column),
            **_what_it_accepts(condition, layout.book.schema[condition.column]),
        }
        for rule in layout.book.all_rules
        for number, side in enumerate(rule.sides, start=1)
        for place, condition in enumerate(side)
    ]
    keys = ("key", "place", "effect", "low", "high", "items", "is_boolean", "form")
    columns: Columns = {key: [row.get(key) for row in rows] for key in keys}
    columns["list"] = marked_list("[items]", is_boolean="[is_boolean]=1")
    engine.add_table("oldwhy", len(rows) + 1 + SPARE_ROW, columns)


def _what_it_accepts(condition: Condition, column: Column) -> dict[str, Any]:
    """`form` says what a blank makes of it, whether it takes unlisted levels, and its open ends."""
    blank = {True: 0, None: 1, False: FALSE_DIGIT}[condition.blank]
    if isinstance(condition, Levels):
        return {
            "items": join_items(sorted(condition.levels)),
            "is_boolean": int(set(column.levels) == {"False", "True"}),
            "form": f"{blank}|{condition.complement:d}|",
        }
    limits = condition.limits
    ends = f"{'>' in limits:d}{'<' in limits:d}" if condition.has_numbers else ""
    return {
        "low": limits.get(">", limits.get(">=", -float(_INFINITY))),
        "high": limits.get("<", limits.get("<=", float(_INFINITY))),
        "items": join_items(map(column.as_given, sorted(condition.codes))),
        "form": f"{blank}|0|{ends}",
    }


def _field_columns(layout: Layout) -> Columns:
    """Give each field its label for each way in which its value can be wrong."""

    def label(when: str, otherwise: str) -> Array:
        return Array(_label_of_code(f"(code_field=[n])*(code_when={quote(when)})", otherwise))

    return {
        "any": label("any", f"INDEX(label_id,{layout.n_codes}+[n])"),
        **{when: label(when, "[any]") for when in ("low", "high", "blank")},
        "only_blank": label("blank", _NO_LABEL),
        "stored": "INDEX(field_stored,[n])",
        "direction": 'IF([stored]=0,"",INDEX(stored_direction,[stored])&"")',
        # A condition that is added to a rule comes after the others, by the name of its field.
        "place": "IF([stored]=0,ROWS(stored_n)+[n],INDEX(stored_place,[stored]))",
    }


def _rule_columns(layout: Layout) -> Columns:
    """Give each rule its own label, and its rank in the book and by the points that it gains."""
    leads = "why_is_lead*(line_owner=[n])"
    is_ordinary = f"(rule_tier={RULE_TIER})"
    is_greater_gain = "(whyrule_gain>[gain])+(whyrule_gain=[gain])*(whyrule_book_rank<=[book_rank])"
    # What an applicant could have gained is a rule's points, or what their bin lacks of the best.
    gain: str | Array = "[points]"
    if layout.kind.has_bins:
        field = "INDEX(rule_field,[n])"
        best = f"MAX((rule_field={field})*rule_points)"
        gain = Array(f"IF(OR({field}=0,[points]<0),0,{best}-[points])")
    is_not_later = "(whyrule_priority<[priority])+(whyrule_priority=[priority])*(rule_n<=[n])"
    first_label = layout.n_codes + layout.n_fields
    return {
        "id": "INDEX(rule_id,[n])",
        "own_label": Array(f'IF([id]="",0,{_label_of_code("(code_rule=[id])", "0")})'),
        "label": f"IF([own_label]>0,[own_label],INDEX(label_id,{first_label}+[n]))",
        "is_ordinary": f"--(INDEX(rule_tier,[n])={RULE_TIER})",
        "n_conditions": f"SUMPRODUCT({leads})",
        "approves": '[is_ordinary]*([n_conditions]>0)*(INDEX(rule_answer_key,[n])="approve")',
        # Every condition lowered the risk, so the reason lies in what another rule asks for.
        "has_no_fault": f"[is_ordinary]*([own_label]=0)*(SUMPRODUCT({leads}*why_is_adverse)=0)",
        "points": "[is_ordinary]*INDEX(rule_points,[n])",
        "is_loss": "([points]<0)*([n_conditions]+[own_label]>0)",
        "priority": "IF(INDEX(rule_line,[n])=0,0,N(INDEX(line_priority,INDEX(rule_line,[n]))))",
        # The table `rule` lists a points book's rules by their points, and not in the book's order.
        "book_rank": f"IF([is_ordinary]=0,[n],SUMPRODUCT({is_ordinary}*({is_not_later})))",
        "gain": gain,
        "gain_rank": f"SUMPRODUCT({is_ordinary}*({is_greater_gain}))",
    }


def _of_rule(key: str) -> str:
    return f"INDEX(whyrule_{key},[rule])"


def _of_condition(formula: str, otherwise: str = "0") -> str:
    return f"IF([lead]=0,{otherwise},{formula})"


def _condition_columns() -> Columns:
    """Find the lead of each line's condition, and that condition's place in its rule."""
    copied = ("id", "side", "slot", "owner", "field", "test", "limit")
    return {
        **{key: f"INDEX(line_{key},[n])" for key in copied},
        # The rule and the side of this line, even if it is a heading. Both are safe to look up.
        "rule": "MAX(1,[owner],INDEX(line_rank,[n]))",
        "at": "IF([slot]>0,[slot],[rule])",
        "lead": Array("IF([slot]*[field]=0,0,MATCH(1,(line_slot=[slot])*(line_field=[field]),0))"),
        "is_lead": "--([lead]=[n])",
        "key": _of_condition('[id]&"|"&[side]&"|"&INDEX(field_name,[field])', '""'),
        "old": Array(position("[key]", "oldwhy_key")),
        "place": _of_condition(
            f"IF([old]>0,INDEX(oldwhy_place,[old]),{_AFTER_OLD_CONDITIONS}+INDEX(whyfield_place,[field]))"
        ),
        "side_order": _of_condition(
            f"{_SIDE_UNIT}*SUMPRODUCT((line_owner=[owner])*(line_side<[side]))"
        ),
    }


def _range_columns() -> Columns:
    """Merge a condition's lines into a range, and say whether its numbers are too low or high."""
    is_candidate = "why_is_alone*(line_field=[field])"
    most_points = f"MAX(IF({is_candidate},why_points,-{_INFINITY}))"
    first_best = f"MIN(IF({is_candidate}*(why_points={most_points}),why_rule,{_INFINITY}))"

    def is_wholly_over(upper: str, lower: str) -> str:
        low, high = f"INDEX(why_low,{upper})", f"INDEX(why_high,{lower})"
        n_open = f"INDEX(why_is_low_open,{upper})+INDEX(why_is_high_open,{lower})"
        return f"OR({low}>{high},AND({low}={high},{n_open}>0))"

    def is_open(end: str, test: str) -> str:
        lines = f"{_IN_CONDITION}*(line_test={quote(test)})*(line_limit=[{end}])"
        return _of_condition(f"--(SUMPRODUCT({lines})>0)")

    is_number = "INDEX(line_is_number,[n])"
    monotone = "INDEX(whyfield_direction,[field])"
    return {
        "floor": f"IF({is_one_of('[test]', ('at_least', 'over', 'equal'))},[limit],-{_INFINITY})",
        "top": f"IF({is_one_of('[test]', ('at_most', 'under', 'equal'))},[limit],{_INFINITY})",
        "takes_no_number": f"--{is_one_of('[test]', ('code', 'blank'))}",
        "low": Array(_of_condition(f"MAX(IF({_IN_CONDITION},why_floor,-{_INFINITY}))")),
        "high": Array(_of_condition(f"MIN(IF({_IN_CONDITION},why_top,{_INFINITY}))")),
        "is_low_open": is_open("low", "over"),
        "is_high_open": is_open("high", "under"),
        "has_numbers": _of_condition(
            f"{is_number}*(SUMPRODUCT({_IN_CONDITION}*why_takes_no_number)=0)*"
            "OR([low]<[high],AND([low]=[high],[is_low_open]+[is_high_open]=0))"
        ),
        "points": _of_rule("points"),
        "is_scored": '--(INDEX(line_points,MAX(1,INDEX(line_heading,[n])))<>"")',
        "is_alone": f"[is_lead]*[has_numbers]*[is_scored]*({_of_rule('n_conditions')}=1)",
        # The lead of the rule that gives most points for this field alone.
        "best": Array(
            f"IF([has_numbers]*[is_scored]=0,0,IFERROR(MATCH(1,why_is_lead*(why_rule={first_best}),0),0))"
        ),
        "direction": nested_if(
            (f"OR([has_numbers]=0,AND([low]=-{_INFINITY},[high]={_INFINITY}))", '"any"'),
            (f"[high]={_INFINITY}", '"high"'),
            (f"[low]=-{_INFINITY}", '"low"'),
            (f'{monotone}<>""', monotone),
            ("[best]=0", '"any"'),
            (is_wholly_over("[best]", "[n]"), '"low"'),
            (is_wholly_over("[n]", "[best]"), '"high"'),
            otherwise='"any"',
        ),
    }


def _change_columns() -> Columns:
    """Tell whether a condition accepts what it did. An edit to its lines need not change that."""
    n_edits = (
        f"SUMPRODUCT({_IN_CONDITION}*line_is_new)+"
        "SUMPRODUCT((old_id=[id])*(old_field=INDEX(field_name,[field]))*old_is_gone)"
    )
    known, fails_unlisted = "INDEX(line_known,[n])", "(line_known_digit>0)"
    # Each of the field's levels or codes has a column, in which the lines that fail it are counted.
    item, is_item = nth_item(known, "TRANSPOSE(items_n)"), "(TRANSPOSE(items_n)<[n_marks])"
    if_listed = f'TRANSPOSE({_IN_CONDITION}*((line_test="none_of")-{fails_unlisted}))'
    is_taken = f"(MMULT({if_listed},--ISNUMBER(FIND({item},line_list)))+[n_closed]=0)"
    was_taken = f"(ISNUMBER(FIND({item},INDEX(oldwhy_list,[old])))+0<>[is_complement])"
    form = (
        f'MAX({_IN_CONDITION}*line_blank_digit)&"|"&[is_complement]&"|"&'
        'IF([has_numbers]=1,[is_low_open]&[is_high_open],"")'
    )
    has_old_ends = "AND([low]=INDEX(oldwhy_low,[old]),[high]=INDEX(oldwhy_high,[old]))"
    return {
        "n_edits": f"IF([old]=0,0,{n_edits})",
        "n_marks": f'LEN({known})-LEN(SUBSTITUTE({known},{MARK},""))',
        "n_closed": f"IF([n_edits]=0,0,SUMPRODUCT({_IN_CONDITION}*{fails_unlisted}))",
        "is_complement": "(INDEX(line_is_number,[n])=0)*([n_closed]=0)",
        # Gnumeric cannot work this out, and so takes any edit to levels or codes as a change.
        "n_items_changed": Array(
            f"IF([n_edits]*[n_marks]=0,0,IFERROR(SUM({is_item}*({is_taken}<>{was_taken})),1))"
        ),
        "is_as_before": Array(
            nested_if(
                ("[old]=0", "0"),
                ("[n_edits]=0", "1"),
                ("OR([n_items_changed]>0,[n_marks]>ROWS(items_n))", "0"),
                (f"{form}<>INDEX(oldwhy_form,[old])", "0"),
                otherwise=f"IF([has_numbers]=0,1,--{has_old_ends})",
            )
        ),
    }


def _effect_columns() -> Columns:
    """Rank a rule's conditions as `driving_conditions` does, by the effects that still hold."""
    has_old_reason = "INDEX(line_has_old_reason,INDEX(line_heading,[n]))"
    measured = f"{_LEADS_IN_RULE}*why_is_measured"
    is_before = "(why_effect>[effect])+(why_effect=[effect])*(why_place<=[place])"
    threshold = f"MAX({measured}*why_effect)*{MINOR_EFFECT_SHARE}"
    is_major = f"AND([rank]<={MOST_REASONS},[effect]>{threshold})"
    is_only_reason = f"AND([rank]=1,SUM({_LEADS_IN_RULE}*(1-why_is_measured))=0)"
    return {
        "is_measured": (
            f"IF([is_as_before]=0,0,ISNUMBER(INDEX(oldwhy_effect,[old]))*{has_old_reason})"
        ),
        "effect": "IF([is_measured]=1,INDEX(oldwhy_effect,[old]),0)",
        "is_adverse": "--OR([is_measured]=0,[effect]>0)",
        "rank": (
            f"IF([is_measured]=1,SUMPRODUCT({measured}*({is_before})),{MOST_REASONS + 1}+[place])"
        ),
        "drives": Array(f"IF([is_measured]=0,[is_lead],--OR({is_major},{is_only_reason}))"),
    }


def _labels(blank: str, number: str, otherwise: str) -> str:
    """Lay out a line's labels like `line_digits`, with four characters for each digit."""
    by_sort = {"blank": f"REPT({blank},6)", "number": f"REPT({number},2)"}
    by_sort["beyond"] = by_sort["number"]
    return "&".join(by_sort.get(sort, f"REPT({otherwise},6)") for sort in SORTS)


def _label_columns(layout: Layout) -> Columns:
    """Give each line its labels and their order, for when it is met, unmet or blank."""

    def label(when: str) -> str:
        return f"INDEX(whyfield_{when},[field])"

    blank, low, high, other = map(label, ("blank", "low", "high", "any"))
    if_met = f'IF([direction]="low",{low},IF([direction]="high",{high},{other}))'
    is_comparison = f"AND([has_numbers]=1,{is_one_of('[test]', COMPARISONS)})"
    if_unmet = f'IF({is_comparison},{low}&IF([test]="over",{low},{high})&{high},REPT({other},3))'
    own = _of_rule("own_label")
    gain_rank = _of_rule("gain_rank") if layout.kind.has_score else "[rule]"
    book_rank = _of_rule("book_rank")
    no_labels = f"REPT({_NO_LABEL},{6 * len(SORTS)})"
    is_heading = "INDEX(line_rank,[n])>0"
    return {
        "met_labels": nested_if(
            (f"AND({is_heading},{own}>0)", _labels(own, f"REPT({own},3)", own)),
            (f"AND([drives]=1,{own}=0)", _labels(blank, f"REPT({if_met},3)", other)),
            otherwise=no_labels,
        ),
        "unmet_labels": _of_condition(_labels(blank, if_unmet, other), no_labels),
        "blank_label": (
            f"IF([lead]*(INDEX(line_blank_digit,[n])=1)=0,{_NO_LABEL},{label('only_blank')})"
        ),
        "met_order": f"{_RULE_UNIT}*[rule]+[side_order]+{_CONDITION_UNIT}*[rank]",
        "unmet_order": f"{_RULE_UNIT}*{gain_rank}+{_CONDITION_UNIT}*[place]",
        "blank_order": f"{_RULE_UNIT}*{book_rank}+[side_order]+{_CONDITION_UNIT}*[place]",
        "is_ordinary": _of_rule("is_ordinary"),
        "is_loss": _of_rule("is_loss"),
        "is_gain": f"--({_of_rule('gain')}>0)",
        "approves": f"[is_lead]*{_of_rule('approves')}",
    }


def picked_code_columns(name: str, layout: Layout) -> Columns:
    answer = 'IF([chosen]=0,"refer",INDEX(rule_answer_key,[chosen]))'
    columns: Columns = {
        "is_adverse": f'IF([is_ready]-[overlaps]<1,0,(SUM(code_is_filled)>0)*({answer}<>"approve"))'
    }
    columns |= _score_source() if layout.kind.has_score else _rule_source(name, layout)
    for place, key in enumerate(CODE_COLUMNS):
        columns[f"pick{place}"] = _pick(name, place, layout.kind.has_bins)
        label = f"[pick{place}]"
        is_empty = f'{label}=""'
        if place == 0:  # whoever is not approved gets at least one code
            is_empty = "[is_adverse]=0"
            last_resort = "IF([chosen]=0,whybook_default_label,INDEX(whyrule_label,[chosen]))"
            label = f'IF({label}="",{last_resort},{label})'
        columns[key] = f'IF({is_empty},"",INDEX(label_text,{label}-{_FIRST_LABEL_ID}))'
    return columns


def _score_source() -> Columns:
    """A band is explained by the points that were lost or, if none were, by those missed."""
    has_losses = "SUM(([costs]=0)*TRANSPOSE(whyrule_is_loss))>0"
    source = nested_if(
        ("[is_adverse]=0", "0"),
        ("[chosen]=0", str(_BLANKS)),
        ("[override]>0", str(_MET)),
        otherwise=f"IF({has_losses},{_MET},{_UNMET})",
    )
    return {"source": Array(source), "from_rule": "[override]"}


def _rule_source(name: str, layout: Layout) -> Columns:
    """A rule with no fault of its own is explained by the nearest rule that approves."""
    same_condition = "--(filled_lead=TRANSPOSE(filled_lead))"
    cost_of_condition = f"MMULT({same_condition},{line_digits(name)}^{COST_POWER})"
    is_only_fault = f"({cost_of_condition}={_COST_OF_SIDE})*({_COST_OF_SIDE}>={FALSE_COST})"
    nearest = f"MIN(IF(filled_approves*{is_only_fault},filled_rule,{_NONE}))"
    fewest = f"MIN(IF(whyrule_approves,whyrule_n_conditions,{_NONE}))"
    shortest = f"MATCH(1,whyrule_approves*(whyrule_n_conditions={fewest}),0)"
    if_failed = f"IFERROR({shortest}*(INDEX([costs],1,{shortest})>={FALSE_COST}),0)"
    blamed = "[open]" if layout.kind.rules_are_ordered else "0"
    return {
        "is_blameless": "IF([is_adverse]*[chosen]=0,0,INDEX(whyrule_has_no_fault,[chosen]))",
        "nearest": Array(f"IF([is_blameless]=0,0,{nearest})"),
        "missed": Array(f"IF([nearest]={_NONE},{if_failed},[nearest])"),
        "source": nested_if(
            ("[is_adverse]=0", "0"),
            ("[chosen]=0", str(_BLANKS)),
            ("[missed]>0", str(_UNMET)),
            otherwise=str(_MET),
        ),
        "from_rule": nested_if(
            ("[override]>0", "[override]"),
            ("[chosen]=0", blamed),
            ("[missed]>0", "[missed]"),
            otherwise="[chosen]",
        ),
    }


def _pick(name: str, place: int, has_bins: bool) -> Array:
    """Give the id of the next label, or nothing.

    A line's order and its label's id are added up, so that one MIN finds both. A line that does not
    count is divided by 0, and a label that is taken is made no number.
    """

    def earliest(order: str, labels: str, counts: str, if_no_one_rule: str) -> str:
        for earlier in range(place):
            labels = f'SUBSTITUTE({labels},[pick{earlier}],"x")'
        is_in_scope = f"((filled_rule=[from_rule])+([from_rule]=0)*{if_no_one_rule})"
        return f"MIN(IFERROR(({order}+VALUE({labels}))/({counts}*{is_in_scope}),{_NONE}))"

    def labels_in(column: str) -> str:
        return f"MID({column},4*({line_places(name)})-3,4)"

    is_blank = f"({for_each_line(name, 'sorts')}={place_of_sort('blank')})"
    met_labels, is_met = labels_in("filled_met_labels"), f"({_COST_OF_SIDE}=0)"
    unmet_labels = labels_in("filled_unmet_labels")
    is_unmet = f'({line_digits(name)}="{FALSE_DIGIT}")'
    if has_bins:  # in a scorecard, points are missed by being in a lesser bin
        unmet_labels, is_unmet = met_labels, is_met
    met = earliest("filled_met_order", met_labels, is_met, if_no_one_rule="filled_is_loss")
    unmet = earliest("filled_unmet_order", unmet_labels, is_unmet, if_no_one_rule="filled_is_gain")
    blanks = earliest(
        "filled_blank_order",
        "filled_blank_label",
        f"{is_blank}*({_COST_OF_SIDE}<{FALSE_COST})",
        if_no_one_rule="filled_is_ordinary",
    )
    found = nested_if((f"[source]={_MET}", met), (f"[source]={_UNMET}", unmet), otherwise=blanks)
    is_over = "[source]=0" if place == 0 else f'[pick{place - 1}]=""'
    label = f'SUBSTITUTE(RIGHT(TEXT({found},"0"),4),"0000",{EMPTY})'
    return Array(f'IF({is_over},"",{label})')
