"""A plan is applied to a Spark DataFrame here, as expressions that Spark itself runs."""

from typing import Any

from rulekit._utils.values import require_columns
from rulekit.scoring.column_names import refuse_clashes
from rulekit.scoring.plan import DecisionPlan
from rulekit.scoring.sql.deciding import DecisionQuery
from rulekit.scoring.sql.dialects import dialect_named
from rulekit.scoring.sql.stages import SOURCE


def apply_in_spark(plan: DecisionPlan, frame: Any, prefix: str, with_codes: bool) -> Any:
    require_columns(plan.supplied, frame.columns, "for the rule book")
    query = DecisionQuery(plan, dialect_named("spark"))
    outputs = query.outputs(prefix, with_codes)
    refuse_clashes(frame.columns, outputs, 'Pass a prefix, such as prefix="book_".')
    own_columns = query.keep_own_columns()
    frame = frame.alias(SOURCE)
    carried: list[str] = []
    for columns in query.stages.filled.values():
        frame = frame.selectExpr(*carried, *query.stages.items(columns))
        carried = ["*"]
    return frame.selectExpr(own_columns, *query.stages.items(outputs))
