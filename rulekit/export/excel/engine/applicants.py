"""Formulas that decide applicants by the parsed rules, as `rulekit.scoring` does.

An applicant's row goes from the inputs to the cost of each rule, then to the rule that decides,
and then to the results. `costs` is an array that runs along the row.
"""

import math
from typing import assert_never

from rulekit._utils.language import _
from rulekit._utils.values import spell
from rulekit.book.figures import figures_of
from rulekit.book.kinds import scale_of
from rulekit.export.excel.engine.inputs import (
    UNREADABLE,
    Inputs,
    add_input_tables,
    input_columns,
    line_digits,
)
from rulekit.export.excel.engine.lines import (
    BAND_TIER,
    COST_POWER,
    FALSE_COST,
    NO_OVERRIDE,
    RULE_TIER,
)
from rulekit.export.excel.engine.notation import (
    EMPTY,
    Array,
    Columns,
    EngineSheet,
    nested_if,
    position,
    quote,
    short_quote,
)
from rulekit.export.excel.engine.reason_codes import picked_code_columns
from rulekit.export.excel.layout import Layout
from rulekit.scoring.reason_plan import CODE_COLUMNS
from rulekit.text.reasons import MOST_REASONS, uncovered_reason
from rulekit.text.wording import decision_word

_IS_TRUE = "[costs]=0"
_IS_NOT_FALSE = f"[costs]<{FALSE_COST}"
# Shape (lines, rules), with 1 where the line is a condition of the rule.
_MEMBERSHIP = "--(filled_slot=TRANSPOSE(rule_n))"
_LINE_BASE = 100_000  # more than a sheet has lines, so that one number holds a rank and a line


def add_applicant_tables(engine: EngineSheet, name: str, layout: Layout, inputs: Inputs) -> None:
    """Add the table `name`, with a row of results for each applicant, and its helper tables."""
    add_input_tables(engine, name, layout, inputs)
    # A rule's cost is the sum of its conditions' costs.
    costs = f"MMULT(TRANSPOSE({line_digits(name)}^{COST_POWER}),{_MEMBERSHIP})"
    columns: Columns = {
        **input_columns(name, layout, inputs),
        "costs": Array(f'IF([is_ready]=0,"",{costs})', layout.n_rules),
        "note": _note(name),
        **_choice_columns(layout),
        **_result_columns(layout),
        # The line that has the decision has the terms too. With no such line they are empty.
        "line": _result("INDEX(rule_line,[chosen])", "book_default_line", if_undecided="0"),
        **{key: f'IF([line]=0,"",INDEX(line_{key},[line]))' for key in layout.terms},
    }
    if layout.book.reason_codes:
        columns |= picked_code_columns(name, layout)
    if inputs.n_applicants == 1:
        columns |= _form_columns(layout)
    engine.add_table(name, inputs.n_applicants, columns)


def _form_columns(layout: Layout) -> Columns:
    """Give what only the form shows: each derived value, and the text of each reason code."""
    columns: Columns = {
        f"shown{number}": f'IF([derived{number}]={UNREADABLE},"",[derived{number}])'
        for number in range(len(layout.derived))
    }
    for key in CODE_COLUMNS if layout.book.reason_codes else ():
        row = position(f"[{key}]", "code_code", otherwise="NA()")
        columns[f"{key}_text"] = Array(f'IFERROR(INDEX(code_only_text,{row}),"")')
    return columns


def _note(name: str) -> Array:
    """Name the field that sent the applicant to the default rule.

    It is that of an unknown condition, in the first rule that has one and is not false. If a rule
    decided, name any field in which the spreadsheet may have turned 45% into 0.45.
    """
    is_in_open_rule = f"MMULT({_MEMBERSHIP},TRANSPOSE(--({_IS_NOT_FALSE})))"
    is_cause = f'({line_digits(name)}="1")*{is_in_open_rule}'
    # With no cause this points past the last line, where INDEX fails.
    ranked = f"IF({is_cause},filled_owner*{_LINE_BASE}+filled_n,{_LINE_BASE**2 - 1})"
    first_line = f"MOD(MIN({ranked}),{_LINE_BASE})"
    field = f"INDEX(line_field_text,{first_line})"
    of_derived = f"INDEX(derived_note,MATCH(1,--(derived_name={field}),0))"
    unknown = f"IFERROR({of_derived},{field}&{quote(_(' is blank, new or out of range'))})"
    is_fraction = f"TRANSPOSE({name}place_is_coarse)*([values]>0)*([values]<1)"
    advice = quote(_(" is under 1: type 45% as 45"))
    fraction = f"INDEX({name}place_name,MATCH(1,{is_fraction},0))&{advice}"
    return Array(f'IF([is_ready]=0,"",IFERROR(IF([chosen]=0,{unknown},{fraction}),""))')


def _first_in_tier(test: str, tier: int) -> Array:
    """Find the first rule of a tier for which the test is true."""
    return Array(f"IF([is_ready]=0,0,IFERROR(MATCH(1,({test})*(TRANSPOSE(rule_tier)={tier}),0),0))")


def _sum_over_rules(terms: str) -> str:
    """Add up an array that has a term for each rule, leaving out overrides, bands and the base."""
    return f"SUM({terms}*(TRANSPOSE(rule_tier)={RULE_TIER}))"


def _choice_columns(layout: Layout) -> Columns:
    """Choose the rule that decides. Rules are given as rows of the table `rule`.

    `override` is the first override that is not false. `own` is the rule or band that applies if
    overrides are ignored, and `chosen` is what decides. For these last two, 0 stands for the
    default rule. `overlaps` is 1 if two rules apply where only one may.
    """
    first = f"MIN(IF({_IS_NOT_FALSE},TRANSPOSE(rule_override),{NO_OVERRIDE}))"
    columns: Columns = {
        "override": Array(f"IF([is_ready]=0,0,MOD({first},{NO_OVERRIDE}))"),
        "overlaps": "0",
    }
    if layout.book.kind == "points":
        columns |= _score_columns()
    elif layout.book.kind == "scorecard":
        columns |= _score_columns()
        columns["overlaps"] = _is_in_wrong_number_of_bins()
    elif layout.book.kind == "list":
        # The first rule that is not false applies, unless it is unknown.
        columns["open"] = _first_in_tier(_IS_NOT_FALSE, RULE_TIER)
        columns["own"] = "IF([open]=0,0,IF(INDEX([costs],1,[open])=0,[open],0))"
    elif layout.book.kind == "tree":
        n_true = _sum_over_rules(f"({_IS_TRUE})")
        columns["own"] = _first_in_tier(_IS_TRUE, RULE_TIER)
        columns["overlaps"] = Array(f"IF([is_ready]=0,0,--({n_true}>1))")
    else:
        assert_never(layout.book.kind)
    has_true_side = f"SUM(({_IS_TRUE})*(TRANSPOSE(rule_override)=[override]))>0"
    columns["chosen"] = Array(f"IF([override]=0,[own],IF({has_true_side},[override],0))")
    return columns


def _is_in_wrong_number_of_bins() -> Array:
    """Tell whether one of the applicant's values is in two bins of its field, or in none."""
    same_field = "--(rule_field=TRANSPOSE(rule_field))"
    n_true, n_open = (f"MMULT(--({test}),{same_field})" for test in (_IS_TRUE, _IS_NOT_FALSE))
    n_wrong = f"SUM((({n_true}>1)+({n_open}=0))*(TRANSPOSE(rule_field)>0))"
    return Array(f"IF([is_ready]=0,0,--({n_wrong}>0))")


def _score_columns() -> Columns:
    """Add up the points, find the band, and find the rules that took away the most points."""
    points = _sum_over_rules(f"({_IS_TRUE})*TRANSPOSE(rule_points)")
    total = f'SUMIF(line_type,"base",line_points)+{points}'
    n_unknown = _sum_over_rules(f"([costs]>0)*({_IS_NOT_FALSE})")
    highest_band_reached = f"MAX((rule_tier={BAND_TIER})*(rule_order<=[total])*rule_n)"
    columns: Columns = {
        # There is no score if any rule is unknown.
        "total": Array(f'IF([is_ready]=0,"",IF({n_unknown}>0,"",{total}))'),
        "own": Array(f'IF([total]="",0,{highest_band_reached})'),
    }
    # The rules are ranked by their points, so each loss is the first one after the loss before it.
    is_loss = f"({_IS_TRUE})*(TRANSPOSE(rule_points)<0)"
    columns["loss0"] = _first_in_tier(f"{is_loss}*(TRANSPOSE(rule_n)>0)", RULE_TIER)
    for place in range(1, MOST_REASONS):
        previous = f"[loss{place - 1}]"
        is_later_loss = f"{is_loss}*(TRANSPOSE(rule_n)>{previous})*({previous}>0)"
        columns[f"loss{place}"] = _first_in_tier(is_later_loss, RULE_TIER)
    return columns


def _result_columns(layout: Layout) -> Columns:
    """Give the results that the calculator shows."""
    default = layout.book.default
    risk, reason = "INDEX(rule_risk,[chosen])", "INDEX(rule_reason,[chosen])"
    columns: Columns = {}
    if layout.kind.has_score:
        risk = f"IF([override]=0,{_risk_of_score(layout)},{risk})"
        reason = f"IF(AND([override]=0,[loss0]>0),{_reasons_of_losses()},{reason})"
        columns["score"] = _result("[total]", if_default=EMPTY)
    if layout.book.has_decisions:
        columns["risk"] = _result(risk, if_default=str(default.risk))
    default_answer = decision_word("refer") if layout.book.has_decisions else spell(default.outcome)
    overlap = _("Two rules both apply")
    if layout.kind.has_bins:
        overlap = _("A value is in two bins, or in none")
    check_rules = quote(_("check rules"))
    no_answer = _why_undecided(check_rules, check_rules, if_bad_input=quote(_("check input")))
    no_reason = _why_undecided("book_problem", quote(overlap), if_bad_input="[bad_input]")
    figures = figures_of(layout.book, default)
    rate = figures.bad_rate if layout.book.has_decisions else figures.confidence
    default_rate = _unless_rows_moved(EMPTY if math.isnan(rate) else rate, _("out of date"))
    # An edit may open a gap, whose applicants must not be told that a value is at fault.
    default_reason = _unless_rows_moved(short_quote(default.reason), uncovered_reason())
    return columns | {
        "rule": _result("INDEX(rule_id,[chosen])", if_default=quote(default.id)),
        "answer": _result("INDEX(rule_answer,[chosen])", short_quote(default_answer), no_answer),
        "rate": _result("INDEX(rule_rate,[chosen])", if_default=default_rate),
        "reason": _result(reason, default_reason, no_reason),
    }


def _unless_rows_moved(value: str | float, instead: str) -> str:
    return f"IF(book_rows_moved=1,{quote(instead)},{value})"


def _result(if_chosen: str, if_default: str, if_undecided: str = EMPTY) -> str:
    return nested_if(
        ("[is_ready]-[overlaps]<1", if_undecided), ("[chosen]=0", if_default), otherwise=if_chosen
    )


def _why_undecided(if_mistake: str, if_overlap: str, if_bad_input: str) -> str:
    return nested_if(
        ("[is_used]=0", EMPTY),
        ('book_problem<>""', if_mistake),
        ("[overlaps]=1", if_overlap),
        otherwise=if_bad_input,
    )


def _risk_of_score(layout: Layout) -> str:
    scale = scale_of(layout.book)
    # MEDIAN clips the exponent, so that the power cannot overflow.
    doublings = f"MEDIAN(-500,500,([total]-{scale.score})/{scale.double})"
    return f"1/(1+{scale.odds}*2^{doublings})"


def _reasons_of_losses() -> str:
    """Join the reasons of the rules that took away the most points."""
    parts = []
    for place in range(MOST_REASONS):
        separator = quote("; ") if place > 0 else EMPTY
        parts.append(f'IF([loss{place}]=0,"",{separator}&INDEX(rule_reason,[loss{place}]))')
    return "&".join(parts)
