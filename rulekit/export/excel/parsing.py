"""Formulas that read the Edit and Fields sheets as rulekit.workbook does, and notice edits.

They reach those sheets by OFFSET from the headings, so that sorting, inserting and deleting rows
cannot break them. A condition's cost is 0 if it is true, 1 if unknown and FALSE if false, so the
sum over a rule gives the rule's own truth.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from rulekit._utils.language import _
from rulekit._utils.values import printable
from rulekit.export.excel.formulas import Array, Content, Engine, first_of, quote
from rulekit.io.workbook import grammar
from rulekit.io.workbook.grammar import Line, Words, squeeze
from rulekit.model.book import DEFAULT_ID
from rulekit.model.figures import figures_of
from rulekit.model.kinds import kind_of
from rulekit.rules import RuleBook
from rulekit.schema import Column

FALSE = 1000
MARK = '"␞"'  # stands around each item of a list, so that FIND matches whole items
_MOST_ITEMS = 64
# LibreOffice's MATCH finds nothing in a table of one row.
_SPARE_ROW = 1


@dataclass(frozen=True)
class Layout:
    """The address of each heading, and how many lines, rules and fields the formulas hold."""

    edit: Mapping[str, str]
    fields: Mapping[str, str]
    n_lines: int
    n_rules: int
    n_fields: int


def add_parsing(engine: Engine, book: RuleBook, words: Words, layout: Layout) -> None:
    lines = grammar.lines_of(book)
    for group in ("type", "answer", "test", "blank", "kind", "pooled"):
        pairs = [(word, key) for key, word in words[group].items()]
        engine.table(
            f"{group}s", len(pairs), {"word": [w for w, _k in pairs], "key": [k for _w, k in pairs]}
        )
    engine.table(
        "symbols",
        len(grammar.SYMBOLS),
        {"word": [*grammar.SYMBOLS], "key": [*grammar.SYMBOLS.values()]},
    )
    engine.table("items", _MOST_ITEMS, {})
    engine.table("field", layout.n_fields, _fields(layout) | _spellings(engine, book))
    engine.table(
        "line", layout.n_lines, _cells(layout) | _conditions() | _headings(book) | _status(book)
    )
    _as_written(engine, book, lines)
    engine.table("rule", layout.n_rules, _rules())
    engine.table("book", 1, _whole_book(book, layout))


def _cell(heading: str | None) -> str:
    return f"OFFSET({heading},[n],0)" if heading else '""'


def _text(heading: str | None) -> str:
    cell = _cell(heading)
    return f'IFERROR(IF(ISLOGICAL({cell}),IF({cell},"True","False"),TRIM({cell}&"")),"#")'


def _number(heading: str | None) -> str:
    return f'IF(ISNUMBER({_cell(heading)}),{_cell(heading)},"")'


def _position(value: str, among: str, otherwise: str = "0") -> str:
    """In its own letter case, or else in any. MATCH alone would read * and ? as patterns."""
    exact, loose = (
        f"MATCH(1,--({test}),0)" for test in (f"EXACT({among},{value})", f"{among}={value}")
    )
    return f'IF({value}="",{otherwise},IFERROR({exact},IFERROR({loose},{otherwise})))'


def position(value: str, among: str) -> Array:
    return Array(_position(value, among))


def _key(value: str, table: str, otherwise: str = '""') -> str:
    found = _position(value, f"TRIM({table}_word)", "NA()")
    return f'IFERROR(INDEX({table}_key,{found})&"",{otherwise})'


def _list(text: str, is_boolean: str = "FALSE") -> str:
    spelt = text
    steps = [('"; "', '";"'), ('" ;"', '";"'), ('";"', MARK)]
    steps += [(quote(escape), quote(char)) for char, escape in reversed(grammar.ESCAPES.items())]
    for old, new in steps:
        spelt = f"SUBSTITUTE({spelt},{old},{new})"
    marked = f"{MARK}&{spelt}&{MARK}"
    # LibreOffice's arrays cannot tell TRUE from 1.
    for level, digit in (("True", 1), ("False", 0)):
        alias = f'IF(AND({is_boolean},ISNUMBER(TRUE())),"{digit}␞","")'
        marked = f'SUBSTITUTE({marked},"␞{level}␞","␞{level}␞"&{alias})'
    return f'IF({text}="","",{marked})'


def _among(value: str, keys: tuple[str, ...]) -> str:
    return f"OR({','.join(f'{value}={quote(key)}' for key in keys)})"


def _fields(layout: Layout) -> dict[str, Content]:
    texts = {
        f"{key}_text": _text(layout.fields[key]) for key in ("kind", "known", "pooled", "unseen")
    }
    return {
        "name": _text(layout.fields["name"]),
        **texts,
        "kind": Array(_key("[kind_text]", "kinds")),
        "is_boolean": '--OR([known_text]="False; True",[known_text]="True; False")',
        "known": _list("[known_text]", "[is_boolean]=1"),
        "unseen": _list("[unseen_text]"),
        "pooled": Array(f'--({_key("[pooled_text]", "pooleds")}="yes")'),
        "signature": '[name]&"|"&[kind]&"|"&[known_text]&"|"&[pooled]&"|"&[unseen_text]',
        "used": "--(COUNTIF(line_field,[n])>0)",
        "is_wrong": 'IF([name]="",0,--OR([kind]="",SUMPRODUCT(--EXACT(field_name,[name]))>1))',
    }


def _spellings(engine: Engine, book: RuleBook) -> dict[str, Content]:
    """A field's other spellings as one text, in which an arrow leads from each to its level."""
    columns = [each for each in grammar.fields_of(book) if each.spellings]
    if not columns:
        return {}
    texts = ["".join(f"␞{a}␞→{b}␞" for a, b in each.spellings) for each in columns]
    names = [squeeze(each.name) for each in columns]
    engine.table("spelt", len(columns) + _SPARE_ROW, {"name": names, "text": texts})
    found = "MATCH(1,--EXACT(spelt_name,[name]),0)"
    return {"spellings": Array(f'IFERROR(INDEX(spelt_text,{found})&"","")')}


def _cells(layout: Layout) -> dict[str, Content]:
    at = layout.edit.get
    keys = ("type", "priority", "answer", "points", "field", "test", "value", "codes", "blank")
    return {
        "id": _text(at("id")),
        **{f"{key}_text": _text(at(key)) for key in keys},
        "reason": _text(at("reason")),
        "priority": _number(at("priority")),
        "points": _number(at("points")),
        "value": _number(at("value")),
        "is_heading": '--([type_text]&[priority_text]&[answer_text]&[points_text]<>"")',
        "is_condition": '--([field_text]&[test_text]&[value_text]&[codes_text]&[blank_text]<>"")',
    }


def _conditions() -> dict[str, Content]:
    def of_field(key: str, otherwise: str = '""') -> str:
        return f"IF([field]>0,INDEX(field_{key},[field]),{otherwise})"

    item = f'FIND("␟",SUBSTITUTE([list],{MARK},"␟",items_n{{}}))'
    start, end = item.format(""), item.format("+1")
    unknown_item = f"ISERROR(FIND(MID([list],{start},{end}-{start}+1),[known]))*({end}-{start}>1)"
    only_listed = _among("[test]", ("one_of", "equal", "blank"))
    patterns = [(f"[test]={quote(test)}", quote(fails)) for test, fails in grammar.FAILS.items()]
    return {
        "field": position("[field_text]", "field_name"),
        "is_number": f'--({of_field("kind")}="number")',
        "known": of_field("known"),
        "unseen": of_field("unseen"),
        "test": Array(_key("[test_text]", "tests", _key("[test_text]", "symbols"))),
        "blank": Array(_key("[blank_text]", "blanks", '"refer"')),
        "items": 'IF([is_number]=1,IF([test]="blank","",[codes_text]),[value_text])',
        "list": _list("[items]", f"{of_field('is_boolean', '0')}=1"),
        "strangers": Array(f'IF([list]="",0,SUM(IFERROR({unknown_item},0)))'),
        "limit": 'IF(AND([is_number]=1,[value]<>""),[value],0)',
        "pattern": first_of(*patterns, otherwise='"000"'),
        "blank_cost": first_of(
            ('[test]="blank"', "0"),
            ('[test]="not_blank"', str(FALSE)),
            ('[blank]="match"', "0"),
            ('[blank]="no_match"', str(FALSE)),
            otherwise="1",
        ),
        "listed_cost": f'{FALSE}*([test]="none_of")',
        "known_cost": f'{FALSE}*IF([is_number]=1,[test]<>"not_blank",{only_listed})',
        "other_cost": f"IF(AND([is_number]=0,{of_field('pooled', '0')}=1),[known_cost],1)",
        "signature": (
            'IF([is_condition]=1,[id]&"|"&[field_text]&"|"&[test]&"|"&[items]&"|"&[blank_cost],"")'
        ),
        "is_new": (
            "IF([is_condition]=1,--(SUMPRODUCT(EXACT(old_signature,[signature])*"
            "(old_limit=[limit]))=0),0)"
        ),
    }


def _headings(book: RuleBook) -> dict[str, Content]:
    is_ordered = '[type]<>""' if kind_of(book).rules_are_ordered else '[type]="override"'
    tiers = [
        (f"[type]={quote(kind)}", str(n)) for n, kind in enumerate(("override", "rule", "band"), 1)
    ]
    by_points = [("[tier]=2", "N([points])+N([priority])/1E7")] if kind_of(book).has_score else []
    reordered = "AND([is_ordered]=1,[tier]<3,INDEX(was_priority,[was])<>[priority])"
    earlier = "(line_order<[order])+(line_order=[order])*(line_n<=[n])"
    differs = "OR({})".format(
        ",".join(f'INDEX(was_{key},[was])&""<>[{key}]&""' for key in ("type", "points"))
    )
    return {
        "type": Array(_key("[type_text]", "types")),
        "answer": Array(_key("[answer_text]", "answers")),
        "heading": Array('IF([id]="",0,IFERROR(MATCH(1,(line_id=[id])*line_is_heading,0),0))'),
        "tier": first_of(*tiers, otherwise="4"),
        "order": first_of(
            ("[tier]=3", 'IF([points]="",-1E9,[points])'),
            *by_points,
            otherwise='IF([priority]="",1E9,[priority])',
        ),
        "is_ordered": f"--OR({is_ordered},[tier]=3)",
        "rank": (
            "IF([is_heading]=1,SUMPRODUCT(line_is_heading*((line_tier<[tier])+(line_tier=[tier])*"
            f"({earlier}))),0)"
        ),
        "slot": "IF([is_condition]*[heading]>0,INDEX(line_rank,[heading]),0)",
        "was": Array(f"IF([is_heading]=1,{_position('[id]', 'was_id')},0)"),
        "has_new_conditions": (
            "IF([is_heading]=1,--(SUMPRODUCT((line_id=[id])*line_is_new)+SUMPRODUCT((old_id=[id])*old_is_gone)+([was]=0)>0),0)"
        ),
        "moves_rows": first_of(
            ("[is_heading]=0", "0"),
            ("[has_new_conditions]=1", "1"),
            otherwise=f"--OR({differs},{reordered})",
        ),
        "has_new_answer": 'IF([was]=0,0,--(INDEX(was_answer,[was])&""<>[answer]))',
        "has_old_reason": 'IF([was]=0,0,--EXACT(INDEX(was_reason,[was])&"",[reason]))',
        "is_reason_stale": (
            "IF([has_old_reason]=0,0,INDEX(was_is_worded,[was])*([has_new_conditions]+[has_new_answer]>0))"
        ),
        "is_edited": "[is_heading]*([moves_rows]+[has_new_answer]+1-[has_old_reason]>0)",
    }


def _status(book: RuleBook) -> dict[str, Content]:
    needs_value = _among("[test]", (*grammar.COMPARISONS, "one_of", "none_of"))
    by_kind = (_among("[test]", tests) for tests in (tuple(grammar.FAILS), grammar.LEVEL_TESTS))
    fits = f"IF([is_number]=1,{','.join(by_kind)})"
    of_condition = {
        "[field]=0": _("Choose a field from the Fields sheet"),
        f"NOT({fits})": _("Choose a test that suits the field"),
        f'{needs_value}<>([value_text]<>"")': _("The test and the value do not go together"),
        f'AND([is_number]=1,{needs_value},[value]="")': _("The value must be a number"),
        'OR([strangers]>0,AND([is_number]=0,[codes_text]<>""))': _(
            "A level or code is not on the Fields sheet"
        ),
        'AND([blank_text]<>"",SUMPRODUCT(--(blanks_word=[blank_text]))=0)': _(
            "Choose what a blank does"
        ),
    }
    scores = '[type]="base"' if not kind_of(book).has_score else 'OR([type]="rule",[type]="base")'
    n_conditions = "COUNTIF(line_slot,[rank])"
    of_heading = {
        "[heading]<>[n]": _("This id has two rows with a type or decision"),
        "SUMPRODUCT(--(taken_id=[id]))>0": _("This id is taken: choose a new one"),
        '[type]=""': _("Choose a type"),
        f'AND({scores},[answer_text]<>"")': _("Only bands and overrides have a decision"),
        f'AND(NOT({scores}),[answer]="")': _("Choose a decision from the list"),
        (
            f'IF(OR({scores},[points_text]<>""),IF([points]="",TRUE,OR([tier]=1,MOD(N([points]),'
            "1)<>0)),FALSE)"
        ): _("The points must be a whole number"),
        ('AND([priority]="",OR([priority_text]<>"",AND([is_ordered]=1,[tier]<3)))'): _(
            "The priority must be a number"
        ),
        (
            "AND([is_ordered]=1,SUMPRODUCT(line_is_heading*(line_tier=[tier])*"
            "(line_order=[order]))>1)"
        ): _("Another row has the same place in the order"),
        f"AND([tier]=1,{n_conditions}=0)": _("An override needs a condition"),
        f"AND([tier]>2,{n_conditions}>0)": _("A band or the base has no conditions"),
    }

    def first(problems: dict[str, str]) -> str:
        return first_of(*((test, quote(words)) for test, words in problems.items()))

    return {
        "condition_problem": f'IF([is_condition]=1,{first(of_condition)},"")',
        "heading_problem": f'IF([is_heading]=1,{first(of_heading)},"")',
        "problem": first_of(
            ('AND([is_heading]+[is_condition]=0,[id]&[reason]="")', '""'),
            ('[id]=""', quote(_("Give the rule's id"))),
            ("[heading]=0", quote(_("This id has no row with a type and decision"))),
            ('AND([is_heading]=0,[reason]<>"")', quote(_("Put the reason beside the decision"))),
            ('[heading_problem]<>""', "[heading_problem]"),
            otherwise="[condition_problem]",
        ),
        "status": first_of(
            ('[problem]<>""', '"⚠ "&[problem]'),
            ("[is_reason_stale]=1", quote(_("Edited; the reason is out of date"))),
            ("[is_new]+[is_edited]>0", quote(_("Edited"))),
        ),
    }


def _as_written(engine: Engine, book: RuleBook, lines: list[Line]) -> None:
    """Constants, against which the formulas tell what has changed."""
    rules = {rule.id: rule for rule in book.all_rules}
    headings = [line for line in lines if line.type]
    found = [rules.get(line.id, book.default) for line in headings]
    rate = "bad_rate" if book.has_decisions else "confidence"
    was = {
        key: [getattr(line, key) for line in headings]
        for key in ("type", "priority", "answer", "points")
    }
    was["id"], was["reason"] = (
        [squeeze(getattr(line, key)) for line in headings] for key in ("id", "reason")
    )
    was["is_worded"] = [int(rule.effects is not None) for rule in found]
    was["risk"] = [rule.risk for rule in found]
    was["rate"] = [getattr(figures_of(book, rule), rate) for rule in found]
    engine.table("was", len(headings) + _SPARE_ROW, was)
    conditions = [line for line in lines if line.test] or [Line("")]
    old: dict[str, Content] = {
        "id": [squeeze(line.id) for line in conditions],
        "signature": [_signature(line) for line in conditions],
        "limit": [line.value if isinstance(line.value, float) else 0 for line in conditions],
        "is_gone": "--(SUMPRODUCT(EXACT(line_signature,[signature])*(line_limit=[limit]))=0)",
    }
    engine.table("old", len(conditions), old)
    fields = [_field_signature(column) for column in grammar.fields_of(book)] or [""]
    gone = 'IF([signature]="",0,--(SUMPRODUCT(--EXACT(field_signature,[signature]))=0))'
    engine.table("oldfield", len(fields), {"signature": fields, "is_gone": gone})
    engine.table("taken", len(book.retired) + 1, {"id": [DEFAULT_ID, *book.retired]})


def _signature(line: Line) -> str:
    costs = {"blank": 0, "not_blank": FALSE, "match": 0, "no_match": FALSE, "refer": 1}
    cost = costs.get(line.test, costs.get(line.blank))
    items = line.value if isinstance(line.value, str) else line.codes
    return "|".join([squeeze(line.id), squeeze(line.field), line.test, items, str(cost)]) * bool(
        line.test
    )


def _field_signature(column: Column) -> str:
    known, unseen = grammar.join(column.levels or column.special), grammar.join(column.unseen_codes)
    return printable(f"{squeeze(column.name)}|{column.kind}|{known}|{int(column.pooled)}|{unseen}")


def _rules() -> dict[str, Content]:
    """The rules in the order in which they are tried."""

    def of_line(key: str, otherwise: str = '""') -> str:
        return f"IF([line]>0,INDEX(line_{key},[line]),{otherwise})"

    def stored(key: str, is_stale: str) -> str:
        value = f"INDEX(was_{key},[was])"
        return first_of(
            (f"OR([was]=0,{is_stale})", quote(_("out of date"))), (f"ISNUMBER({value})", value)
        )

    stale = quote(_("(out of date) "))
    return {
        "line": "IFERROR(MATCH([n],line_rank,0),0)",
        "id": of_line("id"),
        "tier": of_line("tier", "0"),
        "answer": Array(
            f'IFERROR(INDEX(answers_word,MATCH(1,--EXACT(answers_key,{of_line("answer")}),0)),"")'
        ),
        "points": f"N({of_line('points')})",
        "order": of_line("order", "0"),
        "was": of_line("was", "0"),
        "reason": f'IF({of_line("is_reason_stale", "0")}=1,{stale},"")&{of_line("reason")}',
        "risk": stored("risk", f"{of_line('has_new_conditions', '0')}=1"),
        "rate": stored("rate", "book_rows_moved=1"),
    }


def _whole_book(book: RuleBook, layout: Layout) -> dict[str, Content]:
    def overflow(headings: Mapping[str, str], key: str, held: int) -> str:
        return f"COUNTA(OFFSET({headings[key]},{held + 1},0,9999,1))>0"

    too_long = [overflow(layout.edit, key, layout.n_lines) for key in ("id", "field")]
    too_long += [
        overflow(layout.fields, "name", layout.n_fields),
        f"SUM(line_is_heading)>{layout.n_rules}",
    ]
    no_frame = 'OR(COUNTIF(line_type,"base")<>1,SUMPRODUCT((line_tier=3)*(line_order=-1E9))<>1)'
    return {
        "first": Array('IFERROR(MATCH(1,--(line_problem<>""),0),0)'),
        "problem": first_of(
            (
                "[first]>0",
                f'{quote(_("Row "))}&(ROW({layout.edit["id"]})+[first])&": '
                '"&INDEX(line_problem,[first])',
            ),
            ("SUM(field_is_wrong)>0", quote(_("A field has no kind, or is listed twice"))),
            (
                f"OR({','.join(too_long)})",
                quote(_("Too many rows: rulekit check --out writes a roomier workbook")),
            ),
            *[(no_frame, quote(_("There must be one base, and one band with empty points")))]
            * kind_of(book).has_score,
        ),
        "rows_moved": (
            "--(SUM(line_moves_rows,oldfield_is_gone)+(SUM(line_is_heading)<>COUNTA(was_id))>0)"
        ),
        "edited": '--OR([rows_moved]+SUM(line_is_edited)>0,[problem]<>"")',
    }
