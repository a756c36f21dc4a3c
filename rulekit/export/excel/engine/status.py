"""Formulas that notice edits, and find mistakes as `rulekit.io.workbook` does.

Three tables of constants hold the book as it was written: `was` has its heading lines, `old` its
condition lines, and `stored` (lines.py) its fields. A condition or a field is compared by its
*signature*, which is its parts joined into one text. Signatures are built twice, by formulas from
the sheets and by Python from the book, and the two must agree to the letter.
"""

from rulekit._utils.language import _
from rulekit.book.figures import figures_of
from rulekit.export.excel.engine.lines import BAND_TIER, BLANK_DIGITS, OVERRIDE_TIER, RULE_TIER
from rulekit.export.excel.engine.notation import (
    EMPTY,
    SPARE_ROW,
    Array,
    Columns,
    EngineSheet,
    has_cells_beyond,
    is_one_of,
    nested_if,
    position,
    quote,
)
from rulekit.export.excel.layout import Layout
from rulekit.io.workbook import grammar
from rulekit.io.workbook.grammar import trim
from rulekit.io.workbook.lines import Line


def edit_columns(layout: Layout) -> Columns:
    """Give the columns of the table `line` that tell how a condition or a rule was edited."""
    has_new_type_or_points = (
        'OR(INDEX(was_type,[was])&""<>[type]&"",INDEX(was_points,[was])&""<>[points]&"")'
    )
    is_reordered = f"AND([is_ordered]=1,[tier]<{BAND_TIER},INDEX(was_priority,[was])<>[priority])"
    return {
        # The limit is left out and compared as a number, since a number has many spellings.
        "signature": (
            'IF([is_condition]=1,[id]&"|"&[side]&"|"&[field_text]&"|"&[test]&"|"&[items]&"|"&'
            '[blank_digit],"")'
        ),
        "is_new": Array(
            "IF([is_condition]=1,--(SUMPRODUCT(EXACT(old_signature,[signature])*"
            "(old_limit=[limit]))=0),0)"
        ),
        # The rule's row in the table `was`, or 0 if the rule is new.
        "was": Array(f"IF([is_heading]=1,{position('[id]', 'was_id')},0)"),
        # A condition was added, changed or deleted, or the whole rule is new.
        "has_new_conditions": (
            "IF([is_heading]=1,--(SUMPRODUCT((line_id=[id])*line_is_new)+"
            "SUMPRODUCT((old_id=[id])*old_is_gone)+([was]=0)>0),0)"
        ),
        # The edit can move applicants from one rule to another, which outdates the counts.
        "moves_rows": nested_if(
            ("[is_heading]=0", "0"),
            ("[has_new_conditions]=1", "1"),
            otherwise=f"--OR({has_new_type_or_points},{is_reordered})",
        ),
        "has_new_answer": 'IF([was]=0,0,--(INDEX(was_answer,[was])&""<>[answer]))',
        "has_old_reason": 'IF([was]=0,0,--EXACT(INDEX(was_reason,[was])&"",[reason]))',
        # The reason is still the one that rulekit worded, but for a rule that has since changed.
        "is_reason_stale": (
            "IF([has_old_reason]=0,0,"
            "INDEX(was_is_worded,[was])*([has_new_conditions]+[has_new_answer]>0))"
        ),
        "has_new_terms": f"IF([was]=0,0,--{_has_new_terms(layout, '[was]', '[n]')})",
        "is_edited": (
            "[is_heading]*([moves_rows]+[has_new_answer]+[has_new_terms]+1-[has_old_reason]>0)"
        ),
    }


def _has_new_terms(layout: Layout, old_row: str, new_row: str) -> str:
    """Tell whether a row of the table `line` has other terms than a row of `was`."""
    tests = [
        f'NOT(EXACT(INDEX(was_{key},{old_row})&"",IF({new_row}=0,"",INDEX(line_{key},{new_row}))))'
        for key in layout.terms
    ]
    return f"OR({','.join(tests)})"


def add_original_tables(engine: EngineSheet, layout: Layout) -> None:
    headings = [line for line in layout.lines if line.type]
    rule_by_id = {rule.id: rule for rule in layout.book.all_rules}
    # The base of a points book is a heading but no rule, so the default rule fills its row.
    rules = [rule_by_id.get(line.id, layout.book.default) for line in headings]
    rate_name = "bad_rate" if layout.book.has_decisions else "confidence"
    columns: Columns = {
        "type": [line.type for line in headings],
        "priority": [line.priority for line in headings],
        "answer": [line.answer for line in headings],
        "points": [line.points for line in headings],
        "id": [trim(line.id) for line in headings],
        "reason": [trim(line.reason) for line in headings],
        # The reason was worded by rulekit, and not by a person.
        "is_worded": [int(rule.effects is not None) for rule in rules],
        "risk": [rule.risk for rule in rules],
        "rate": [getattr(figures_of(layout.book, rule), rate_name) for rule in rules],
    }
    # The spare row has no id, and holds the default rule's terms.
    all_terms = [*(line.terms for line in headings), layout.book.default.terms]
    for key, name in layout.terms.items():
        values = [terms.get(name) for terms in all_terms]
        columns[key] = [trim(value) if isinstance(value, str) else value for value in values]
    engine.add_table("was", len(headings) + SPARE_ROW, columns)

    conditions = [line for line in layout.lines if line.test] or [Line("")]  # A table needs a row.
    columns = {
        "id": [trim(line.id) for line in conditions],
        "field": [trim(line.field) for line in conditions],
        "signature": [_condition_signature(line) for line in conditions],
        "limit": [line.value if isinstance(line.value, float) else 0 for line in conditions],
        "is_gone": Array(
            "--(SUMPRODUCT(EXACT(line_signature,[signature])*(line_limit=[limit]))=0)"
        ),
    }
    engine.add_table("old", len(conditions), columns)


def _condition_signature(line: Line) -> str:
    if not line.test:
        return ""
    items = line.value if isinstance(line.value, str) else line.codes
    digits = (digit for key, word, digit in BLANK_DIGITS if getattr(line, key) == word)
    parts = [trim(line.id), line.side or 1, trim(line.field), line.test, items, next(digits, 1)]
    return "|".join(map(str, parts))


def line_status_columns(layout: Layout) -> Columns:
    """Give the columns of the table `line` that end in `status`, which the Edit sheet shows."""
    return {
        "condition_problem": f'IF([is_condition]=1,{_condition_problem()},"")',
        "heading_problem": f'IF([is_heading]=1,{_heading_problem(layout)},"")',
        "problem": nested_if(
            # An empty line.
            ('AND([is_heading]+[is_condition]+[has_terms]=0,[id]&[reason]="")', EMPTY),
            ("[has_wrong_term]>0", quote(_("A term is a number or text"))),
            ("[is_default]=1", f'IF([n]=book_default_line,"",{quote(_("This id has two rows"))})'),
            ('[id]=""', quote(_("Give the rule's id"))),
            ("[heading]=0", quote(_("This id has no row with a type and decision"))),
            ('AND([is_heading]=0,[reason]<>"")', quote(_("Put the reason beside the decision"))),
            ('AND([has_terms]=1,[answer_text]="")', quote(_("Put the terms beside a decision"))),
            ('[heading_problem]<>""', "[heading_problem]"),
            otherwise="[condition_problem]",
        ),
        "status": nested_if(
            ('[problem]<>""', '"⚠ "&[problem]'),
            ("[is_reason_stale]=1", quote(_("Edited; the reason is out of date"))),
            ("[is_new]+[is_edited]>0", quote(_("Edited"))),
        ),
    }


def _condition_problem() -> str:
    needs_value = is_one_of("[test]", grammar.TESTS_WITH_VALUE)
    suits_number = is_one_of("[test]", grammar.NUMBER_TESTS)
    suits_category = is_one_of("[test]", grammar.LEVEL_TESTS)
    suits_field = f"IF([is_number]=1,{suits_number},{suits_category})"
    has_unknown_items = 'OR([n_unknown_items]>0,AND([is_number]=0,[codes_text]<>""))'
    has_wrong_blank = 'AND([blank_text]<>"",SUMPRODUCT(--(blanks_word=[blank_text]))=0)'
    return _first_message(
        ('[side]=""', _("An Or group is a number")),
        ("[field]=0", _("Choose a field from the Fields sheet")),
        (f"NOT({suits_field})", _("Choose a test that suits the field")),
        (f'{needs_value}<>([value_text]<>"")', _("The test and the value do not go together")),
        (f'AND([is_number]=1,{needs_value},[value]="")', _("The value must be a number")),
        (has_unknown_items, _("A level or code is not on the Fields sheet")),
        (has_wrong_blank, _("Choose what a blank does")),
    )


def _heading_problem(layout: Layout) -> str:
    adds_points = 'OR([type]="rule",[type]="base")' if layout.kind.has_score else '[type]="base"'
    # Points must be whole where they are needed or typed, and an override may have none.
    has_wrong_points = (
        f'IF(OR({adds_points},[points_text]<>""),'
        f'IF([points]="",TRUE,OR([tier]={OVERRIDE_TIER},MOD(N([points]),1)<>0)),FALSE)'
    )
    needs_priority = f"AND([is_ordered]=1,[tier]<{BAND_TIER})"
    has_wrong_priority = f'AND([priority]="",OR([priority_text]<>"",{needs_priority}))'
    is_tied = (
        "AND([is_ordered]=1,SUMPRODUCT(line_is_heading*(line_tier=[tier])*(line_order=[order]))>1)"
    )
    n_conditions = "COUNTIF(line_slot,[rank])"
    has_sides = f"AND([tier]<>{OVERRIDE_TIER},COUNTIF(line_owner,[rank])>{n_conditions})"
    tests_two_fields = "FALSE"
    if layout.kind.has_bins:
        first_field = "IFERROR(INDEX(line_field,MATCH([rank],line_owner,0)),0)"
        n_others = f'COUNTIFS(line_owner,[rank],line_field,"<>"&{first_field})'
        tests_two_fields = f"AND([tier]={RULE_TIER},{n_others}>0)"
    return _first_message(
        ("[heading]<>[n]", _("This id has two rows with a type or decision")),
        ("SUMPRODUCT(--(taken_id=[id]))>0", _("This id is taken: choose a new one")),
        ('[type]=""', _("Choose a type")),
        (f'AND({adds_points},[answer_text]<>"")', _("Only bands and policy rules have a decision")),
        (f'AND(NOT({adds_points}),[answer]="")', _("Choose a decision from the list")),
        (has_wrong_points, _("The points must be a whole number")),
        (has_wrong_priority, _("The priority must be a number")),
        (is_tied, _("Another row has the same place in the order")),
        (f"AND([tier]={OVERRIDE_TIER},{n_conditions}=0)", _("A policy rule needs a condition")),
        (has_sides, _("Only a policy rule may have several Or groups")),
        (f"AND([tier]>{RULE_TIER},{n_conditions}>0)", _("A band or the base has no conditions")),
        (tests_two_fields, _("A bin tests only one field")),
    )


def _first_message(*checks: tuple[str, str]) -> str:
    """Give the message of the first (test, message) pair whose test is true, or else nothing."""
    return nested_if(*((test, quote(message)) for test, message in checks))


def book_columns(layout: Layout) -> Columns:
    """Give the one row of the table `book`, which has the first mistake and the kinds of edit."""
    book = layout.book
    # The default rule's terms are in the last row of `was`.
    has_new_default_terms = _has_new_terms(layout, "ROWS(was_n)", "[default_line]")
    has_new_codes = f"--OR(SUM(code_is_new)>0,SUM(code_is_filled)<>{len(book.reason_codes)})"
    is_followed = is_on_edit_sheet("on_matrix_decisions", "on_matrix_labels")
    return {
        # The cells of the Matrix sheet whose decisions the Edit sheet has too.
        "n_cells_followed": Array(f"SUM(--{is_followed})") if layout.decision_names else "0",
        # The first line that has a problem.
        "first": Array('IFERROR(MATCH(1,--(line_problem<>""),0),0)'),
        "term_problem": _first_text("term_problem"),
        "code_problem": _first_text("code_problem") if book.has_decisions else EMPTY,
        "problem": _book_problem(layout),
        # The last line that is filled. One line alone would not count as an array.
        "n_filled": Array("MAX(2,(line_is_condition+line_is_heading>0)*line_n)"),
        # Applicants may now meet other rules, as a rule or a field was changed or deleted.
        "rows_moved": (
            "--(SUM(line_moves_rows,stored_is_gone)+(SUM(line_is_heading)<>COUNTA(was_id))>0)"
        ),
        "default_line": "IFERROR(MATCH(1,line_is_default,0),0)",
        "has_new_terms": f"--OR(SUM(term_is_renamed)>0,{has_new_default_terms})",
        "has_new_codes": has_new_codes if book.has_decisions else "0",
        "edited": (
            '--OR([rows_moved]+[has_new_terms]+[has_new_codes]+SUM(line_is_edited)>0,[problem]<>"")'
        ),
    }


def is_on_edit_sheet(decision: str, label: str) -> str:
    """Tell whether the rule of a `cell_label` on the Matrix sheet has this decision."""
    headings = 'line_is_heading&"("&line_id&")"&line_answer_text'
    return f"ISNUMBER(MATCH(1&{label}&{decision},{headings},0))"


def _book_problem(layout: Layout) -> str:
    sheet_row = "MIN(ROW(INDEX(on_edit_id,1)))+[first]"
    is_full = _("Too many rows or terms: rulekit check --out writes a roomier workbook")
    problems = [
        ("[first]>0", f'{quote(_("Row "))}&({sheet_row})&": "&INDEX(line_problem,[first])'),
        ('[term_problem]<>""', "[term_problem]"),
        ('[code_problem]<>""', "[code_problem]"),
        ("SUM(field_is_wrong)>0", quote(_("A field is listed twice, or is filled in wrongly"))),
        (_exceeds_tables(layout), quote(is_full)),
    ]
    if layout.kind.has_score:
        n_lowest_bands = f"SUMPRODUCT((line_tier={BAND_TIER})*(line_order=-1E9))"
        message = _("There must be one base, and one band with empty points")
        problems.append((f'OR(COUNTIF(line_type,"base")<>1,{n_lowest_bands}<>1)', quote(message)))
    return nested_if(*problems)


def _first_text(column: str) -> Array:
    return Array(f'IFERROR(INDEX({column},MATCH(1,--({column}<>""),0)),"")')


def _exceeds_tables(layout: Layout) -> str:
    """Tell whether the tables have too few rows for the lines, fields, rules, terms or codes."""
    tests = [
        has_cells_beyond("on_edit_id", layout.n_lines),
        has_cells_beyond("on_edit_field", layout.n_lines),
        has_cells_beyond("on_fields_name", layout.n_fields),
        f"MAX(SUM(line_is_heading),line_side_rank)>{layout.n_rules}",
        f"COLUMNS(edit_terms)-2>{len(layout.terms)}",
    ]
    if layout.book.reason_codes:
        # The range also has the header, an empty row and the next title.
        tests.append("ROWS(on_codes_code)-3>ROWS(code_n)")
    return f"OR({','.join(tests)})"
