"""A derived column is calculated in SQL here, as `schema.derive` calculates it in Python."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from rulekit._utils.arithmetic import SCALE, Formula, Operator
from rulekit.model.schema import UNKNOWN_NUMBER, Column
from rulekit.scoring.sql.inputs import Cell, among, outside
from rulekit.scoring.sql.stages import Stages, case, joined

DERIVED = "derived"  # the name of the stage


def derive(
    stages: Stages, name: str, formula: Formula, parts: Sequence[Column], cells: Mapping[str, Cell]
) -> Cell:
    """Add the working column of a derived one. `cells` are its parts, already read as doubles."""
    dialect = stages.dialect
    literal = dialect.literal
    unreadable: list[exp.Expr] = []
    coded = []
    for part in parts:
        value, is_text = cells[part.name].value, cells[part.name].is_text()
        is_beyond = outside(dialect, value, part.accepted_as_part)
        if part.special:
            codes = list(map(literal, part.special))
            coded.append(among(value, codes))
            is_beyond = joined(exp.And, [is_beyond, among(value, codes, negated=True)])
        unreadable += [exp.Paren(this=is_text), exp.Paren(this=is_beyond)]
        if part.unseen_codes:
            unreadable.append(among(value, list(map(literal, part.unseen_codes))))

    def operation(symbol: Operator, left: str, right: str) -> str:
        return f"({left} / NULLIF({right}, 0))" if symbol == "/" else f"({left} {symbol} {right})"

    def double(number: float) -> str:
        """Without the cast, some engines would divide two constants as integers."""
        return dialect.write(exp.cast(literal(number), "DOUBLE"))

    unrounded = formula.translate(lambda part: dialect.write(cells[part].value), double, operation)
    # PostgreSQL rounds a double only to a whole number, and SQL Server wants the places stated.
    places = ", 0" if dialect.name == "tsql" else ""
    rounded = exp.Var(this=f"ROUND({unrounded} * {double(SCALE)}{places}) / {double(SCALE)}")
    branches = [(joined(exp.Or, unreadable), literal(UNKNOWN_NUMBER))]
    if coded:
        branches.append((joined(exp.Or, coded), exp.null()))
    result = stages.add(DERIVED, name, case(branches, rounded))
    return Cell(result, result)
