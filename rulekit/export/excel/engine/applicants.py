"""Formulas that decide applicants by the parsed rules, as `rulekit.scoring` does.

Each calculator gets four tables. Those of the Batch sheet are:

    batchplace   one row for each input column: what its field knows (levels.py)
    batchline    one row for each line of the Edit sheet: the input column that has its field
    batchall     one row: what is the same for all applicants
    batch        one row for each applicant

An applicant's row goes from the inputs to the cost of each rule, then to the rule that decides,
and then to the results. `values`, `keys` and `costs` are arrays that run along the row, whereas the
other tables' columns run down, which is why TRANSPOSE appears so often.
"""

import math
from dataclasses import dataclass
from typing import assert_never

from rulekit._utils.language import _
from rulekit._utils.values import spell
from rulekit.book.figures import figures_of
from rulekit.book.kinds import kind_of, scale_of
from rulekit.export.excel.engine.code_picks import code_columns
from rulekit.export.excel.engine.costs import line_digits
from rulekit.export.excel.engine.derived import (
    add_part_table,
    derived_columns,
    derived_formulas,
    part_columns,
)
from rulekit.export.excel.engine.fields import count_rare_parts
from rulekit.export.excel.engine.formulas import (
    EMPTY,
    MARK,
    MOST_LITERAL_CHARACTERS,
    nested_if,
    position,
    quote,
)
from rulekit.export.excel.engine.levels import key_columns, place_columns
from rulekit.export.excel.engine.lines import (
    BAND_TIER,
    COST_POWER,
    FALSE_COST,
    NO_OVERRIDE,
    RULE_TIER,
    filled_part,
)
from rulekit.export.excel.engine.loan_terms import term_keys
from rulekit.export.excel.engine.tables import Array, Columns, EngineSheet, Layout, Run
from rulekit.model.schema import UNKNOWN_LEVEL
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.reasons import MOST_REASONS, uncovered_reason
from rulekit.text.wording import decision_word

_IS_TRUE = "[costs]=0"
_IS_NOT_FALSE = f"[costs]<{FALSE_COST}"
# Shape (lines, rules), with 1 where the line is a condition of the rule.
_MEMBERSHIP = "--(filled_slot=TRANSPOSE(rule_n))"
_LINE_BASE = 100_000  # more than a sheet has lines, so that one number holds a rank and a line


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


def add_applicant_tables(
    engine: EngineSheet, name: str, book: RuleBook, layout: Layout, inputs: Inputs
) -> None:
    """Add the table `name`, with a row of results for each applicant, and its helper tables."""
    n_rare_parts = count_rare_parts(book)
    width = inputs.width + len(derived_formulas(book))
    place = f"{name}place"
    columns = _input_columns(name, book, inputs, width)
    columns |= key_columns(name, width, n_rare_parts)
    columns["costs"] = _rule_costs(name, layout)
    columns["note"] = _note(name)
    places = place_columns(inputs.name, inputs.width, n_rare_parts)
    places["needs_number"] = f"--(SUMPRODUCT(({name}line_found=[n])*line_is_number)>0)"
    engine.add_table(place, width, places)
    add_part_table(engine, name, book)
    engine.add_table(f"{name}line", layout.n_lines, _line_columns(name))
    engine.define_name(f"{name}_filled_at", filled_part(f"{name}line_at"))
    engine.add_table(f"{name}all", 1, _shared_columns(name))
    columns |= _choice_columns(book) | _result_columns(book) | _term_columns(layout)
    if book.reason_codes:
        columns |= code_columns(name, book)
    engine.add_table(name, inputs.n_applicants, columns)


def _line_columns(name: str) -> Columns:
    return {
        # The input that has the line's field, or 0. `at` is the same, but always safe to look up.
        "field": "INDEX(line_field_text,[n])",
        "found": Array(position("[field]", f"{name}place_name")),
        "at": "MAX([found],1)",
    }


def _shared_columns(name: str) -> Columns:
    """Work out once what is the same for all applicants."""
    first_absent = f"MATCH(1,line_is_condition*({name}line_found=0),0)"
    complaint = quote(_(" is missing"))
    return {
        "missing": Array(f'IFERROR(INDEX(line_field_text,{first_absent})&{complaint},"")'),
        "has_screens": f"SUM({name}place_is_read)>0",
    }


def _input_columns(name: str, book: RuleBook, inputs: Inputs, width: int) -> Columns:
    """Read an applicant's inputs, derive fields from them, and tell whether they can be decided."""
    derived = derived_columns(book)
    cells = inputs.row
    cleaned = nested_if(
        (f"ISERROR({cells})", quote(UNKNOWN_LEVEL)),
        (f'{cells}&""=""', EMPTY),
        (f"ISLOGICAL({cells})", f'IF({cells},"True","False")'),
        otherwise=cells,
    )
    # The decimal mark of a number turned into text follows the computer's language.
    as_text = 'IF(ISNUMBER([values]),SUBSTITUTE([values]&"",",","."),[values])'
    is_word = f"ISNUMBER(FIND([typed],{name}place_known_across))"
    is_text = f'ISTEXT([values])*([values]<>"")*(1-{is_word})'
    has_text_for_number = f"TRANSPOSE({name}place_needs_number)*{is_text}"
    field = f"INDEX({name}place_name,MATCH(1,{has_text_for_number},0))"
    not_a_number = f'IFERROR({field}&{quote(_(" must be a number"))},"")'
    problem = f'IF({name}all_missing="",{not_a_number},{name}all_missing)'
    return {
        # Anything at all is typed for this applicant.
        "is_used": Array(f"--(SUM(IFERROR(LEN({cells}),1))>0)"),
        **part_columns(name, book),
        "cells": Array(f'IF([is_used]=0,"",{cleaned})', inputs.width),
        **derived,
        "values": Run("cells", ["cells", *derived][-1]),
        # Each value as text between marks, to be searched for in the lists of levels and codes.
        "typed": Array(f'IF([is_used]=0,"",IF([values]="","",{MARK}&{as_text}&{MARK}))', width),
        "bad_input": Array(f'IF([is_used]=0,"",{problem})'),
        "is_ready": '[is_used]*([bad_input]&book_problem="")',
    }


def _rule_costs(name: str, layout: Layout) -> Array:
    """Give the applicant's cost for each rule, which is the sum of its conditions' costs."""
    costs = f"MMULT(TRANSPOSE({line_digits(name)}^{COST_POWER}),{_MEMBERSHIP})"
    return Array(f'IF([is_ready]=0,"",{costs})', layout.n_rules)


def _note(name: str) -> Array:
    """Name the field that sent the applicant to the default rule.

    It is that of an unknown condition, in the first rule that has one and is not false.
    """
    is_in_open_rule = f"MMULT({_MEMBERSHIP},TRANSPOSE(--({_IS_NOT_FALSE})))"
    is_cause = f'({line_digits(name)}="1")*{is_in_open_rule}'
    # With no cause this points past the last line, where INDEX fails.
    ranked = f"IF({is_cause},filled_owner*{_LINE_BASE}+filled_n,{_LINE_BASE**2 - 1})"
    first_line = f"MOD(MIN({ranked}),{_LINE_BASE})"
    complaint = quote(_(" is blank or unknown"))
    note = f'IFERROR(INDEX(line_field_text,{first_line})&{complaint},"")'
    return Array(f'IF([is_ready]*([chosen]=0)=0,"",{note})')


def _first_in_tier(test: str, tier: int) -> Array:
    """Find the first rule of a tier for which the test is true."""
    return Array(f"IF([is_ready]=0,0,IFERROR(MATCH(1,({test})*(TRANSPOSE(rule_tier)={tier}),0),0))")


def _sum_over_rules(terms: str) -> str:
    """Add up an array that has a term for each rule, leaving out overrides, bands and the base."""
    return f"SUM({terms}*(TRANSPOSE(rule_tier)={RULE_TIER}))"


def _choice_columns(book: RuleBook) -> Columns:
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
    if book.kind == "points":
        columns |= _score_columns()
    elif book.kind == "scorecard":
        columns |= _score_columns()
        columns["overlaps"] = _is_in_wrong_number_of_bins()
    elif book.kind == "list":
        # The first rule that is not false applies, unless it is unknown.
        columns["open"] = _first_in_tier(_IS_NOT_FALSE, RULE_TIER)
        columns["own"] = "IF([open]=0,0,IF(INDEX([costs],1,[open])=0,[open],0))"
    elif book.kind == "tree":
        n_true = _sum_over_rules(f"({_IS_TRUE})")
        columns["own"] = _first_in_tier(_IS_TRUE, RULE_TIER)
        columns["overlaps"] = Array(f"IF([is_ready]=0,0,--({n_true}>1))")
    else:
        assert_never(book.kind)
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


def _result_columns(book: RuleBook) -> Columns:
    """Give the results that the calculator shows."""
    default = book.default
    risk, reason = "INDEX(rule_risk,[chosen])", "INDEX(rule_reason,[chosen])"
    columns: Columns = {}
    if kind_of(book).has_score:
        risk = f"IF([override]=0,{_risk_of_score(book)},{risk})"
        reason = f"IF(AND([override]=0,[loss0]>0),{_reasons_of_losses()},{reason})"
        columns["score"] = _result("[total]", if_default=EMPTY)
    if book.has_decisions:
        columns["risk"] = _result(risk, if_default=str(default.risk))
    default_answer = decision_word("refer") if book.has_decisions else spell(default.outcome)
    overlap = _("Two rules both apply")
    if kind_of(book).has_bins:
        overlap = _("A value is in two bins, or in none")
    check_rules = quote(_("check rules"))
    return columns | {
        "rule": _result("INDEX(rule_id,[chosen])", if_default=quote(default.id)),
        "answer": _result(
            "INDEX(rule_answer,[chosen])",
            if_default=quote(default_answer[:MOST_LITERAL_CHARACTERS]),
            if_undecided=_why_undecided(
                if_mistake=check_rules, if_overlap=check_rules, if_bad_input=quote(_("check input"))
            ),
        ),
        "rate": _result("INDEX(rule_rate,[chosen])", if_default=_default_rate(book)),
        "reason": _result(
            reason,
            if_default=_default_reason(book),
            if_undecided=_why_undecided(
                if_mistake="book_problem",
                if_overlap=quote(overlap),
                if_bad_input="[bad_input]",
            ),
        ),
    }


def _term_columns(layout: Layout) -> Columns:
    """Give the terms, from the line that has the decision. With no such line they are empty."""
    line = _result("INDEX(rule_line,[chosen])", if_default="book_default_line", if_undecided="0")
    terms = {key: f'IF([line]=0,"",INDEX(line_{key},[line]))' for key in term_keys(layout.n_terms)}
    return {"line": line, **terms}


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


def _risk_of_score(book: RuleBook) -> str:
    scale = scale_of(book)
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


def _default_reason(book: RuleBook) -> str:
    """An edit may open a gap, whose applicants must not be told that a value is at fault."""
    stored = quote(book.default.reason[:MOST_LITERAL_CHARACTERS])
    return f"IF(book_rows_moved=1,{quote(uncovered_reason())},{stored})"


def _default_rate(book: RuleBook) -> str:
    figures = figures_of(book, book.default)
    rate = figures.bad_rate if book.has_decisions else figures.confidence
    shown = EMPTY if math.isnan(rate) else rate
    return f"IF(book_rows_moved=1,{quote(_('out of date'))},{shown})"
