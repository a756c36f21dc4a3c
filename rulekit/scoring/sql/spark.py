"""A book applied to a Spark DataFrame, as expressions that Spark plans and runs itself."""

from typing import TYPE_CHECKING, Any

from rulekit._utils.values import require_columns
from rulekit.scoring.deciding import refuse_clashes
from rulekit.scoring.sql.deciding import Deciding
from rulekit.scoring.sql.dialects import dialect_named
from rulekit.scoring.sql.stages import SOURCE

if TYPE_CHECKING:
    from rulekit.rules import RuleBook


def apply_in_spark(book: "RuleBook", frame: Any, prefix: str) -> Any:
    require_columns(book.used_columns, frame.columns, "for the rule book")
    deciding = Deciding(book, dialect_named("spark"))
    stages, answers = deciding.stages, deciding.answers(prefix)
    refuse_clashes(frame.columns, answers, 'Pass a prefix, such as prefix="book_".')
    own = deciding.keep_own_columns()
    frame, kept = frame.alias(SOURCE), list[str]()
    for columns in stages.filled.values():
        frame, kept = frame.selectExpr(*kept, *stages.items(columns)), ["*"]
    return frame.selectExpr(own, *stages.items(answers))
