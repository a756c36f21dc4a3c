"""The plan's reason groups are translated into the rules of PMML's rule sets here.

One rule set finds an applicant's group, and then one for each place gives the first code of that
group which the earlier places lack.
"""

from collections.abc import Iterator

from rulekit.export.deploy.markup import Element
from rulekit.export.deploy.pmml_elements import all_pass, compare, compound, simple_rule
from rulekit.scoring.plan import DecisionPlan
from rulekit.scoring.reason_plan import CODE_COLUMNS, CodedReason, fillers_of_place

ANSWER = "rulekit_answer"
NOTHING = "rulekit:nothing"  # what these rule sets predict where no rule fires
CODE_FIELDS = {name: f"rulekit_{name}" for name in CODE_COLUMNS}
_GROUP = "rulekit_reason_group"


def reason_rule_sets(plan: DecisionPlan) -> Iterator[tuple[str, list[Element]]]:
    """Give the field that each rule set predicts, with its rules. They read the field `ANSWER`."""

    def rule(conditions: list[Element], reason: CodedReason, score: str) -> Element:
        passed = [all_pass(reason.tests, plan.inputs)] if reason.tests else []
        return simple_rule(compound("and", [*conditions, *passed]), score)

    rules = []
    for number, group in enumerate(plan.reason_groups, start=1):
        for reason in group.reasons:
            has_answer = compound("or", [compare(ANSWER, "equal", a.id) for a in group.answers])
            rules.append(rule([has_answer], reason, f"group {number}"))
    yield _GROUP, rules

    fields = list(CODE_FIELDS.values())
    for place, field in enumerate(fields):
        rules = []
        for number, reason in fillers_of_place(plan.reason_groups, place):
            is_in_group = compare(_GROUP, "equal", f"group {number}")
            is_new = [compare(earlier, "notEqual", reason.code) for earlier in fields[:place]]
            rules.append(rule([is_in_group, *is_new], reason, reason.code))
        yield field, rules
