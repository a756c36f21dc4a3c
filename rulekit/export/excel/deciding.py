"""Formulas that decide applicants as rulekit.deciding does, from the parsed rules."""

from typing import assert_never

from rulekit._utils.language import _
from rulekit._utils.values import spell
from rulekit.export.excel.formulas import Array, Content, Engine, first_of, quote
from rulekit.export.excel.parsing import FALSE, MARK, Layout, position
from rulekit.io.workbook.grammar import fields_of
from rulekit.model.figures import figures_of
from rulekit.model.kinds import kind_of
from rulekit.model.kinds.points import scale_of
from rulekit.rules import RuleBook
from rulekit.text.reasons import MOST_REASONS
from rulekit.text.wording import decision_word


def add_applicants(
    engine: Engine,
    name: str,
    book: RuleBook,
    layout: Layout,
    headers: str,
    cells: str,
    shape: tuple[int, int],
) -> None:
    """A table `name` with a row of results for each applicant.

    `headers` is the range that names the inputs, and `cells` is a formula for the row of inputs of
    applicant [n]. `shape` is (applicants, inputs).
    """
    n_rows, width = shape
    has_spellings = any(each.spellings for each in fields_of(book))
    engine.table(f"{name}place", width, _fields_at(headers) if has_spellings else {})
    found = position("INDEX(line_field_text,[n])", f"TRIM({headers})").text
    engine.table(
        f"{name}line",
        layout.n_lines,
        {
            "found": Array(found),
            "at": "MAX([found],1)",
            "is_absent": "INDEX(line_is_condition,[n])*([found]=0)",
        },
    )
    costs = _costs(name, layout, cells, width)
    if has_spellings:
        costs |= {"typed": costs["keys"], "keys": _own_spelling(name, width)}
    engine.table(name, n_rows, costs | _choice(book) | _results(book))


def _fields_at(headers: str) -> dict[str, Content]:
    return {
        "field": position(f"TRIM(INDEX({headers},[n]))", "field_name"),
        **{key: f'IF([field]=0,"",INDEX(field_{key},[field]))' for key in ("known", "spellings")},
    }


def _own_spelling(name: str, width: int) -> Array:
    """The key of the level that a cell counts as. One that Fields lists counts as itself."""
    known, others = (f"TRANSPOSE({name}place_{key})" for key in ("known", "spellings"))
    start = f'FIND([typed]&"→",{others})+LEN([typed])+1'
    level = f"{MARK}&MID({others},{start},FIND({MARK},{others},{start})-({start})+1)"
    is_own = f'([typed]="")+ISNUMBER(FIND([typed],{known}))'
    return Array(f"IF({is_own},[typed],IFERROR({level},[typed]))", width)


def _costs(name: str, layout: Layout, cells: str, width: int) -> dict[str, Content]:
    value, key = (
        f"LOOKUP({name}line_at,TRANSPOSE({name}place_n),[{each}])" for each in ("values", "keys")
    )
    is_quantity = f"line_is_number*ISNUMBER({value})*ISERROR(FIND({key},line_unseen))"
    compared = f"{FALSE}*MID(line_pattern,2+({value}>line_limit)-({value}<line_limit),1)"
    cost = first_of(
        (f'{key}=""', "line_blank_cost"),
        (f"ISNUMBER(FIND({key},line_list))", "line_listed_cost"),
        (f"ISNUMBER(FIND({key},line_known))", "line_known_cost"),
        (is_quantity, compared),
        otherwise="line_other_cost",
    )
    plain = first_of(
        (f"ISERROR({cells})", '"#"'),
        (f'{cells}&""=""', '""'),
        (f"ISLOGICAL({cells})", f'IF({cells},"True","False")'),
        otherwise=cells,
    )
    # The decimal mark of a number turned into text follows the computer's language.
    spelt = 'IF(ISNUMBER([values]),SUBSTITUTE([values]&"",",","."),[values])'
    first_with = "IFERROR(INDEX(line_field_text,MATCH(1,{},0))&{},{})"
    not_number = first_with.format(
        f'line_is_number*ISTEXT({value})*({value}<>"")', quote(_(" must be a number")), '""'
    )
    absent = first_with.format(f"{name}line_is_absent", quote(_(" is missing")), not_number)
    return {
        "is_used": Array(f"--(SUM(IFERROR(LEN({cells}),1))>0)"),
        "values": Array(f'IF([is_used]=0,"",{plain})', width),
        "keys": Array(f'IF([values]="","",{MARK}&{spelt}&{MARK})', width),
        "bad_input": Array(f'IF([is_used]=0,"",{absent})'),
        "is_ready": '[is_used]*([bad_input]&book_problem="")',
        "costs": Array(
            f'IF([is_ready]=0,"",MMULT(TRANSPOSE({cost}),--(line_slot=TRANSPOSE(rule_n))))',
            layout.n_rules,
        ),
    }


def _first(test: str, tier: int) -> Array:
    return Array(f"IF([is_ready]=0,0,IFERROR(MATCH(1,({test})*(TRANSPOSE(rule_tier)={tier}),0),0))")


def _sum(terms: str) -> str:
    return f"SUM({terms}*(TRANSPOSE(rule_tier)=2))"


def _choice(book: RuleBook) -> dict[str, Content]:
    """`own` is the rule or band that applies, and `chosen` is what decides. 0 is the default."""
    columns: dict[str, Content] = {"override": _first(f"[costs]<{FALSE}", 1), "overlaps": "0"}
    if book.kind == "points":
        total = f'SUMIF(line_type,"base",line_points)+{_sum("([costs]=0)*TRANSPOSE(rule_points)")}'
        unknown = _sum(f"([costs]>0)*([costs]<{FALSE})")
        columns["total"] = Array(f'IF([is_ready]=0,"",IF({unknown}>0,"",{total}))')
        columns["own"] = Array('IF([total]="",0,MAX((rule_tier=3)*(rule_order<=[total])*rule_n))')
        before = "0"
        for place in range(MOST_REASONS):
            later = f"([costs]=0)*(TRANSPOSE(rule_points)<0)*(TRANSPOSE(rule_n)>{before})"
            columns[f"loss{place}"] = _first(later + f"*({before}>0)" * bool(place), 2)
            before = f"[loss{place}]"
    elif book.kind == "list":
        columns["open"] = _first(f"[costs]<{FALSE}", 2)
        columns["own"] = "IF([open]=0,0,IF(INDEX([costs],[open])=0,[open],0))"
    elif book.kind == "tree":
        columns["own"] = _first("[costs]=0", 2)
        columns["overlaps"] = Array(f"IF([is_ready]=0,0,--({_sum('([costs]=0)')}>1))")
    else:
        assert_never(book.kind)
    columns["chosen"] = "IF([override]=0,[own],IF(INDEX([costs],[override])=0,[override],0))"
    return columns


def _results(book: RuleBook) -> dict[str, Content]:
    default = book.default

    def result(chosen: str, otherwise: str, unready: str = '""') -> str:
        return first_of(
            ("[is_ready]-[overlaps]<1", unready), ("[chosen]=0", otherwise), otherwise=chosen
        )

    def unready(rules: str, overlap: str, inputs: str) -> str:
        return first_of(
            ("[is_used]=0", '""'),
            ('book_problem<>""', rules),
            ("[overlaps]=1", overlap),
            otherwise=inputs,
        )

    figures = figures_of(book, default)
    rate = figures.bad_rate if book.has_decisions else figures.confidence
    default_rate = (
        f"IF(book_rows_moved=1,{quote(_('out of date'))},{rate if rate == rate else quote('')})"
    )
    default_answer = decision_word("refer") if book.has_decisions else spell(default.outcome)
    risk, reason = "INDEX(rule_risk,[own])", "INDEX(rule_reason,[chosen])"
    columns: dict[str, Content] = {}
    if kind_of(book).has_score:
        scale = scale_of(book)
        risk = f"1/(1+{scale.odds}*2^MEDIAN(-500,500,([total]-{scale.score})/{scale.double}))"
        losses = "&".join(
            f'IF([loss{place}]=0,"",{quote("; " * bool(place))}&INDEX(rule_reason,[loss{place}]))'
            for place in range(MOST_REASONS)
        )
        reason = f"IF(AND([override]=0,[loss0]>0),{losses},{reason})"
        columns["score"] = result("[total]", '""')
    if book.has_decisions:
        columns["risk"] = result(f"IF([own]=0,{default.risk},{risk})", str(default.risk))
    check_rules, overlap = quote(_("check rules")), quote(_("Two rules both apply"))
    return columns | {
        "rule": result("INDEX(rule_id,[chosen])", quote(default.id)),
        "answer": result(
            "INDEX(rule_answer,[chosen])",
            quote(default_answer[:250]),
            unready(check_rules, check_rules, quote(_("check input"))),
        ),
        "rate": result("INDEX(rule_rate,[chosen])", default_rate),
        "reason": result(
            reason, quote(default.reason[:250]), unready("book_problem", overlap, "[bad_input]")
        ),
    }
