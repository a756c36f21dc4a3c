"""Formulas that find mistakes on the Edit and Fields sheets, as `rulekit.io.workbook` does."""

from rulekit._utils.language import _
from rulekit.book.kinds import kind_of
from rulekit.export.excel.engine.formulas import (
    EMPTY,
    has_cells_beyond,
    is_one_of,
    nested_if,
    quote,
)
from rulekit.export.excel.engine.lines import BAND_TIER, OVERRIDE_TIER, RULE_TIER
from rulekit.export.excel.engine.tables import Array, Columns, Layout
from rulekit.io.workbook import grammar
from rulekit.scoring.rule_book import RuleBook


def line_status_columns(book: RuleBook) -> Columns:
    """Give the columns of the table `line` that end in `status`, which the Edit sheet shows."""
    return {
        "condition_problem": f'IF([is_condition]=1,{_condition_problem()},"")',
        "heading_problem": f'IF([is_heading]=1,{_heading_problem(book)},"")',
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
    return _first_message(
        ('[side]=""', _("An Or group is a number")),
        ("[field]=0", _("Choose a field from the Fields sheet")),
        (f"NOT({suits_field})", _("Choose a test that suits the field")),
        (f'{needs_value}<>([value_text]<>"")', _("The test and the value do not go together")),
        (f'AND([is_number]=1,{needs_value},[value]="")', _("The value must be a number")),
        (
            'OR([n_unknown_items]>0,AND([is_number]=0,[codes_text]<>""))',
            _("A level or code is not on the Fields sheet"),
        ),
        (
            'AND([blank_text]<>"",SUMPRODUCT(--(blanks_word=[blank_text]))=0)',
            _("Choose what a blank does"),
        ),
    )


def _heading_problem(book: RuleBook) -> str:
    adds_points = 'OR([type]="rule",[type]="base")' if kind_of(book).has_score else '[type]="base"'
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
    tests_two_fields = "FALSE"
    if kind_of(book).has_bins:
        first_field = "IFERROR(INDEX(line_field,MATCH([rank],line_owner,0)),0)"
        n_others = f'COUNTIFS(line_owner,[rank],line_field,"<>"&{first_field})'
        tests_two_fields = f"AND([tier]={RULE_TIER},{n_others}>0)"
    return _first_message(
        ("[heading]<>[n]", _("This id has two rows with a type or decision")),
        ("SUMPRODUCT(--(taken_id=[id]))>0", _("This id is taken: choose a new one")),
        ('[type]=""', _("Choose a type")),
        (f'AND({adds_points},[answer_text]<>"")', _("Only bands and overrides have a decision")),
        (f'AND(NOT({adds_points}),[answer]="")', _("Choose a decision from the list")),
        (has_wrong_points, _("The points must be a whole number")),
        (has_wrong_priority, _("The priority must be a number")),
        (is_tied, _("Another row has the same place in the order")),
        (f"AND([tier]={OVERRIDE_TIER},{n_conditions}=0)", _("An override needs a condition")),
        (
            f"AND([tier]<>{OVERRIDE_TIER},COUNTIF(line_owner,[rank])>{n_conditions})",
            _("Only an override may have several Or groups"),
        ),
        (f"AND([tier]>{RULE_TIER},{n_conditions}>0)", _("A band or the base has no conditions")),
        (tests_two_fields, _("A bin tests only one field")),
    )


def _first_message(*checks: tuple[str, str]) -> str:
    """Give the message of the first (test, message) pair whose test is true, or else nothing."""
    return nested_if(*((test, quote(message)) for test, message in checks))


def book_problem_columns(book: RuleBook, layout: Layout) -> Columns:
    """Give the columns of the table `book` that name the first mistake in the workbook."""
    sheet_row = f"MIN(ROW(INDEX({layout.edit_columns['id']},1)))+[first]"
    problems = [
        ("[first]>0", f'{quote(_("Row "))}&({sheet_row})&": "&INDEX(line_problem,[first])'),
        ('[term_problem]<>""', "[term_problem]"),
        ('[code_problem]<>""', "[code_problem]"),
        (
            "SUM(field_is_wrong)>0",
            quote(_("A field is listed twice, or is filled in wrongly")),
        ),
        (
            _exceeds_tables(book, layout),
            quote(_("Too many rows or terms: rulekit check --out writes a roomier workbook")),
        ),
    ]
    if kind_of(book).has_score:
        n_lowest_bands = f"SUMPRODUCT((line_tier={BAND_TIER})*(line_order=-1E9))"
        problems.append(
            (
                f'OR(COUNTIF(line_type,"base")<>1,{n_lowest_bands}<>1)',
                quote(_("There must be one base, and one band with empty points")),
            )
        )
    return {
        # The first line that has a problem.
        "first": Array('IFERROR(MATCH(1,--(line_problem<>""),0),0)'),
        "term_problem": _first_text("term_problem"),
        "code_problem": _first_text("code_problem") if book.has_decisions else EMPTY,
        "problem": nested_if(*problems),
    }


def _first_text(column: str) -> Array:
    return Array(f'IFERROR(INDEX({column},MATCH(1,--({column}<>""),0)),"")')


def _exceeds_tables(book: RuleBook, layout: Layout) -> str:
    """Tell whether the tables have too few rows for the lines, fields, rules, terms or codes."""
    tests = [
        has_cells_beyond(layout.edit_columns["id"], layout.n_lines),
        has_cells_beyond(layout.edit_columns["field"], layout.n_lines),
        has_cells_beyond(layout.field_columns["name"], layout.n_fields),
        f"MAX(SUM(line_is_heading),line_side_rank)>{layout.n_rules}",
        f"COLUMNS(edit_terms)-2>{layout.n_terms}",
    ]
    if book.reason_codes:
        # The range also has the header, an empty row and the next title.
        tests.append(f"ROWS({layout.code_columns['code']})-3>ROWS(code_n)")
    return f"OR({','.join(tests)})"
