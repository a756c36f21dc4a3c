"""The plan's reason groups are translated into further stages of a SQL query here."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from rulekit.scoring.reason_plan import CODE_COLUMNS, CodedReason, ReasonGroup, fillers_of_place
from rulekit.scoring.sql.inputs import Cell, among, passes_all
from rulekit.scoring.sql.stages import Stages, binary, case, joined

REASON_GROUP = "reason_group"  # the name of the first of these stages


def reason_codes(
    stages: Stages, groups: Sequence[ReasonGroup], cells: Mapping[str, Cell], rule: exp.Expr
) -> dict[str, exp.Expr]:
    """Add a stage that finds each row's group, and one for each place. Give the codes by output.

    The stages hold a code by its number, since an engine may take two texts for the same.
    """
    literal = stages.dialect.literal
    codes = dict.fromkeys(reason.code for group in groups for reason in group.reasons)
    number_of = {code: number for number, code in enumerate(codes, start=1)}

    def where(conditions: list[exp.Expr], reason: CodedReason) -> exp.Expr:
        passed = [passes_all(stages, reason.tests, cells)] if reason.tests else []
        return joined(exp.And, [*conditions, *passed])

    branches = []
    for number, group in enumerate(groups, start=1):
        has_answer = among(rule, [literal(answer.id) for answer in group.answers])
        branches += [(where([has_answer], reason), literal(number)) for reason in group.reasons]
    row_group = stages.add(REASON_GROUP, "reason_group", case(branches))

    outputs = dict.fromkeys(CODE_COLUMNS, literal(""))
    earlier_places: list[exp.Expr] = []
    for place, name in enumerate(CODE_COLUMNS):
        branches = []
        for number, reason in fillers_of_place(groups, place):
            code = literal(number_of[reason.code])
            is_in_group = binary(exp.EQ, row_group, literal(number))
            is_new = [binary(exp.NEQ, earlier, code) for earlier in earlier_places]
            branches.append((where([is_in_group, *is_new], reason), code))
        if branches:
            found = stages.add(f"code_{place + 1}", f"code_number_{place + 1}", case(branches))
            texts = [(literal(number), literal(code)) for code, number in number_of.items()]
            outputs[name] = case(texts, literal(""), of=found)
            earlier_places.append(found)
    return outputs
