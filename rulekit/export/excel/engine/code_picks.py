"""Formulas that pick an applicant's reason codes, as `scoring.coded_reasons` does.

The codes come from one *source*: the conditions that the applicant meets, those that they do not,
or the blanks that sent them to the default rule. `from_rule` is the one rule whose conditions
count, or 0 if several do. Each pick is the earliest of those lines whose label is not yet taken.
"""

from rulekit.book.kinds import kind_of
from rulekit.export.excel.engine.code_table import FIRST_LABEL_ID
from rulekit.export.excel.engine.costs import for_each_line, line_digits, line_places
from rulekit.export.excel.engine.formulas import EMPTY, nested_if
from rulekit.export.excel.engine.lines import COST_POWER, FALSE_COST, FALSE_DIGIT, place_of_sort
from rulekit.export.excel.engine.tables import Array, Columns
from rulekit.scoring.reason_plan import CODE_COLUMNS
from rulekit.scoring.rule_book import RuleBook

_MET, _UNMET, _BLANKS = 1, 2, 3
_NONE = "1E+14"  # This is later than any line, and ends in 0000, which is no label's id.
_COST_OF_SIDE = "LOOKUP(filled_at,TRANSPOSE(rule_n),[costs])"


def code_columns(name: str, book: RuleBook) -> Columns:
    answer = 'IF([chosen]=0,"refer",INDEX(rule_answer_key,[chosen]))'
    columns: Columns = {
        "is_adverse": f'IF([is_ready]-[overlaps]<1,0,(SUM(code_is_filled)>0)*({answer}<>"approve"))'
    }
    columns |= _score_source() if kind_of(book).has_score else _rule_source(name, book)
    for place, key in enumerate(CODE_COLUMNS):
        columns[f"pick{place}"] = _pick(name, place, kind_of(book).has_bins)
        label = f"[pick{place}]"
        is_empty = f'{label}=""'
        if place == 0:  # whoever is not approved gets at least one code
            is_empty = "[is_adverse]=0"
            last_resort = "IF([chosen]=0,whybook_default_label,INDEX(whyrule_label,[chosen]))"
            label = f'IF({label}="",{last_resort},{label})'
        columns[key] = f'IF({is_empty},"",INDEX(label_text,{label}-{FIRST_LABEL_ID}))'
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


def _rule_source(name: str, book: RuleBook) -> Columns:
    """A rule with no fault of its own is explained by the nearest rule that approves."""
    same_condition = "--(filled_lead=TRANSPOSE(filled_lead))"
    cost_of_condition = f"MMULT({same_condition},{line_digits(name)}^{COST_POWER})"
    is_only_fault = f"({cost_of_condition}={_COST_OF_SIDE})*({_COST_OF_SIDE}>={FALSE_COST})"
    nearest = f"MIN(IF(filled_approves*{is_only_fault},filled_rule,{_NONE}))"
    fewest = f"MIN(IF(whyrule_approves,whyrule_n_conditions,{_NONE}))"
    shortest = f"MATCH(1,whyrule_approves*(whyrule_n_conditions={fewest}),0)"
    if_failed = f"IFERROR({shortest}*(INDEX([costs],1,{shortest})>={FALSE_COST}),0)"
    blamed = "[open]" if kind_of(book).rules_are_ordered else "0"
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
