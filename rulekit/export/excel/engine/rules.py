"""The table `rule`, which lists the headings of the Edit sheet in the order of their ranks."""

from rulekit._utils.language import _
from rulekit.export.excel.engine.formulas import look_up, nested_if, quote
from rulekit.export.excel.engine.lines import NO_OVERRIDE, OVERRIDE_TIER, RULE_TIER
from rulekit.export.excel.engine.tables import Array, Columns


def rule_columns() -> Columns:
    answer_row = "MATCH(1,--EXACT(answers_key,[answer_key]),0)"
    is_reason_stale = f"{look_up('line', 'is_reason_stale', '0')}=1"
    stale_prefix = quote(_("(out of date) "))
    return {
        # The heading's row in the table `line`. It is 0 in the spare rows after the last rule.
        "line": "IFERROR(MATCH([n],line_rank,0),0)",
        "id": look_up("line", "id"),
        "tier": look_up("line", "tier", "0"),
        # The row of the override that this row is, or is a further side of.
        "override": (
            f"IF([tier]={OVERRIDE_TIER},[n],"
            f"IFERROR(INDEX(line_owner,MATCH([n],line_side_rank,0)),{NO_OVERRIDE}))"
        ),
        # The field of the rule's first condition, which in a scorecard is its only one.
        "field": f"IF([tier]={RULE_TIER},IFERROR(INDEX(line_field,MATCH([n],line_owner,0)),0),0)",
        "answer_key": look_up("line", "answer"),
        # The decision or outcome as the vocabulary spells it, however it was typed.
        "answer": Array(f'IFERROR(INDEX(answers_word,{answer_row}),"")'),
        "points": f"N({look_up('line', 'points')})",
        "order": look_up("line", "order", "0"),
        "was": look_up("line", "was", "0"),
        "reason": f'IF({is_reason_stale},{stale_prefix},"")&{look_up("line", "reason")}',
        # A risk holds until the rule's own conditions change. A counted rate holds only until any
        # edit moves applicants between rules.
        "risk": _original_figure("risk", f"{look_up('line', 'has_new_conditions', '0')}=1"),
        "rate": _original_figure("rate", "book_rows_moved=1"),
    }


def _original_figure(key: str, is_stale: str) -> str:
    """Give a figure from the table `was`, or "out of date" if it is stale or the rule is new."""
    value = f"INDEX(was_{key},[was])"
    return nested_if(
        (f"OR([was]=0,{is_stale})", quote(_("out of date"))),
        (f"ISNUMBER({value})", value),
    )
