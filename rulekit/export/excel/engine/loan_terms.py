"""Formulas that read the loan terms, which stand between Reason and Comment on the Edit sheet.

The k-th of those columns has its name in row k of the table `term`, and its values in the column
`term{k}` of the tables `line` and `was`.
"""

from rulekit._utils.language import _
from rulekit.export.excel.engine.formulas import EMPTY, as_text, nested_if, quote
from rulekit.export.excel.engine.tables import Columns, EngineSheet, Layout
from rulekit.io.workbook.grammar import Words
from rulekit.model.loan_terms import LIMIT
from rulekit.rules import DEFAULT_ID
from rulekit.scoring.rule_book import RuleBook

_N_COLUMNS = "(COLUMNS(edit_terms)-2)"


def term_keys(n_terms: int) -> list[str]:
    return [f"term{number}" for number in range(1, n_terms + 1)]


def add_term_table(engine: EngineSheet, book: RuleBook, words: Words, layout: Layout) -> None:
    engine.define_name("edit_terms", layout.edit_columns["terms"])
    keys = term_keys(layout.n_terms)

    def of_values(formula: str) -> str:
        choices = ",".join(formula.format(f"line_{key}") for key in keys)
        return f"CHOOSE([n],{choices})"

    is_wrong_limit = f"AND([name]={quote(LIMIT)},OR([n_texts]>0,[least]<0))"
    columns: Columns = {
        "heading": f'IF([n]>{_N_COLUMNS},"",{as_text("INDEX(edit_terms,1,[n]+1)")})',
        "name": f'IF([heading]={quote(words["term"]["unnamed"])},"",[heading])',
        "old_name": list(book.term_types),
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
    engine.add_table("term", layout.n_terms, columns)


def line_term_columns(layout: Layout) -> Columns:
    keys = term_keys(layout.n_terms)
    columns: Columns = {}
    is_no_value = []
    for number, key in enumerate(keys, start=1):
        cell = f"INDEX(edit_terms,[n]+1,{number + 1})"
        is_no_value.append(f"IF({number}>{_N_COLUMNS},0,ISERROR({cell})+ISLOGICAL({cell}))")
        text = f"TRIM({cell})"
        columns[key] = nested_if(
            (f"{number}>{_N_COLUMNS}", EMPTY),
            (f"ISNUMBER({cell})", cell),
            (f"ISERROR({cell})", '"#"'),
            # A percentage is a number, even where it was typed as text.
            (f'RIGHT({text},1)="%"', f"IFERROR(VALUE({text}),{text})"),
            otherwise=text,
        )
    all_terms = "&".join(f"[{key}]" for key in keys)
    return columns | {
        "has_terms": f'--({all_terms}<>"")',
        "has_wrong_term": f"IF([has_terms]=0,0,{'+'.join(is_no_value)})",
        # The default rule has a line only for its terms.
        "is_default": f'--AND([id]={quote(DEFAULT_ID)},[is_heading]+[is_condition]=0,[reason]="")',
    }


def has_new_terms(layout: Layout, old_row: str, new_row: str) -> str:
    """Tell whether a row of the table `line` has other terms than a row of `was`."""
    tests = [
        f'NOT(EXACT(INDEX(was_{key},{old_row})&"",IF({new_row}=0,"",INDEX(line_{key},{new_row}))))'
        for key in term_keys(layout.n_terms)
    ]
    return f"OR({','.join(tests)})"
