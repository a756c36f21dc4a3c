"""The decision plan is translated into PMML 4.4 here.

A tree or a list is one rule set, with the overrides first. A scorecard or reason codes make a chain
of models, in which the earlier ones work those out, and a last rule set gives the answer.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import assert_never

from rulekit._utils.values import spell
from rulekit.book.steps import FirstMatch, Scorecard, Step, for_typed_inputs
from rulekit.export.deploy.markup import Element, document, element
from rulekit.export.deploy.pmml_elements import (
    all_pass,
    apply,
    compare,
    compound,
    derived_fields,
    field_ref,
    lookup,
    number,
    output_field,
    simple_rule,
    text,
)
from rulekit.model.risk import MOST_DOUBLINGS, Scale
from rulekit.rules import Rule
from rulekit.scoring.plan import DecisionPlan, Input, refuse_clashes
from rulekit.scoring.reason_plan import CODE_COLUMNS, Reason, fillers_of_place
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import lapse_notice
from rulekit.text.reasons import MOST_REASONS
from rulekit.version import __version__

_INPUT_TYPES = {"number": "double", "code": "double", "boolean": "boolean"}  # any other is text
_BLANKS = {"double": ["NaN"], "string": [""], "boolean": []}  # besides null
_OUTPUT_TYPES = {"risk": "double", "score": "integer"}

# The fields that one model of a chain passes to the next. pypmml can look a field up in a table
# only in the model that made it, so reasons are looked up there, and passed on too.
_BODY_ANSWER = "rulekit_placed"
_TOTAL = "rulekit_total"
_LOSSES = [f"rulekit_lost_{rank}" for rank in range(1, MOST_REASONS + 1)]
_LOSS_REASONS = [f"rulekit_reason_{rank}" for rank in range(1, MOST_REASONS + 1)]
# A scorecard's body gives this answer where no term is unknown.
_SCORED = "scored"
# Engines add up the points of a reason code, so gains must not share a code with losses.
_NO_LOSS = "no loss"

ANSWER = "rulekit_answer"
NOTHING = "rulekit:nothing"  # what these rule sets predict where no rule fires
CODE_FIELDS = {name: f"rulekit_{name}" for name in CODE_COLUMNS}
_GROUP = "rulekit_reason_group"


def render_pmml(book: RuleBook, prefix: str) -> bytes:
    model = _ModelWriter(book.plan, prefix).model()
    application = element("Application", name="rulekit", version=__version__)
    header = element("Header", application, description=f"A {book.kind} rule book")
    if book.signoff_lapsed:
        header.append(element("Annotation", lapse_notice()))
    fields = [_data_field(plan_input) for plan_input in book.plan.supplied.values()]
    dictionary = element("DataDictionary", *fields, numberOfFields=str(len(fields)))
    namespace = "http://www.dmg.org/PMML-4_4"
    derived = derived_fields(book.plan)
    transformations = [element("TransformationDictionary", *derived)] if derived else []
    parts = (header, dictionary, *transformations, model)
    return document(element("PMML", *parts, xmlns=namespace, version="4.4"))


def _data_field(plan_input: Input) -> Element:
    """A numeric code is declared continuous, since pypmml misreads a categorical double."""
    data_type = _INPUT_TYPES.get(plan_input.type, "string")
    return element(
        "DataField",
        *(element("Value", value=blank, property="missing") for blank in _BLANKS[data_type]),
        name=plan_input.column.name,
        optype="continuous" if data_type == "double" else "categorical",
        dataType=data_type,
    )


class _ModelWriter:
    def __init__(self, plan: DecisionPlan, prefix: str) -> None:
        self._plan = plan
        self._names = {output: prefix + output for output in (*plan.outputs, *plan.code_outputs)}
        refuse_clashes(plan.inputs, self._names.values(), case_sensitive=True)

    def model(self) -> Element:
        match self._plan.body:
            case FirstMatch() if self._plan.reason_groups:
                return self._chain([], [], self._outputs({}))
            case FirstMatch():
                return self._rule_set(self._rules(self._plan.steps), self._outputs({}))
            case Scorecard() as scorecard:
                return self._scorecard_model(scorecard)
            case _:
                assert_never(self._plan.body)

    def _scorecard_model(self, scorecard: Scorecard) -> Element:
        """PMML's scorecard knows nothing of unknown terms, so a rule set looks for them."""
        unknown_rules = self._rules(scorecard.unknown_steps)
        placed = output_field(_BODY_ANSWER, "string", is_final=False)
        unknown_check = self._rule_set(unknown_rules, [placed], default=_SCORED)
        lowest, *others = scorecard.bands
        banding = [simple_rule(compare(_BODY_ANSWER, "notEqual", _SCORED), self._plan.default.id)]
        for band in reversed(others):
            reaches_floor = compare(_TOTAL, "greaterOrEqual", spell(band.from_score))
            banding.append(simple_rule(reaches_floor, band.id))
        banding.append(simple_rule(element("True"), lowest.id))
        return self._chain(
            [self._scorecard(scorecard), unknown_check],
            banding,
            self._outputs(self._scorecard_expressions(scorecard)),
        )

    def _chain(
        self, body_models: list[Element], body_rules: list[Element], outputs: list[Element]
    ) -> Element:
        """Follow the body's models with a rule set: the plan's steps, and then `body_rules`."""
        rules = [*self._rules(self._plan.steps), *body_rules]
        models = list(body_models)

        def add(rules: list[Element], outputs: list[Element], default: str | None = None) -> None:
            fields = (field for model in models for field in model.iter("OutputField"))
            passed_fields = [field.attrib["name"] for field in fields]
            models.append(self._rule_set(rules, outputs, passed_fields, default))

        if self._plan.reason_groups:
            add(rules, [output_field(ANSWER, "string", is_final=False)])
            for name, reason_rules in _reason_rule_sets(self._plan):
                add(reason_rules, [output_field(name, "string", is_final=False)], NOTHING)
        add(rules, outputs)
        segments = [
            element("Segment", element("True"), model, id=str(position))
            for position, model in enumerate(models, start=1)
        ]
        chain = element("Segmentation", *segments, multipleModelMethod="modelChain")
        return element("MiningModel", self._mining_schema(), chain, functionName="classification")

    def _mining_schema(self, passed_fields: Iterable[str] = ()) -> Element:
        names = (*self._plan.supplied, *passed_fields)
        return element("MiningSchema", *(element("MiningField", name=name) for name in names))

    def _rules(self, steps: Iterable[Step]) -> list[Element]:
        return [
            simple_rule(all_pass(step.tests, self._plan.inputs), step.answer.id)
            for step in for_typed_inputs(steps)
        ]

    def _rule_set(
        self,
        rules: Sequence[Element],
        outputs: Sequence[Element],
        passed_fields: Iterable[str] = (),
        default: str | None = None,
    ) -> Element:
        if not rules:  # PMML does not allow an empty rule set
            rules = [simple_rule(element("False"), self._plan.default.id)]
        rule_set = element(
            "RuleSet",
            element("RuleSelectionMethod", criterion="firstHit"),
            *rules,
            defaultScore=default or self._plan.default.id,
            defaultConfidence="1",
        )
        parts = (self._mining_schema(passed_fields), element("Output", *outputs), rule_set)
        return element("RuleSetModel", *parts, functionName="classification")

    def _scorecard(self, scorecard: Scorecard) -> Element:
        characteristics = []
        for position, term in enumerate(scorecard.terms):
            rule_id, points = term.rule.id, term.rule.points or 0
            attributes = [
                _attribute(all_pass(step.tests, self._plan.inputs), points, rule_id)
                for step in term.match_steps()
            ]
            attributes.append(_attribute(element("True"), 0, rule_id))
            # A baseline only ranks the reasons. Less than a point, it puts equal losses in order.
            baseline = spell(-position / len(scorecard.terms))
            characteristics.append(
                element("Characteristic", *attributes, name=rule_id, baselineScore=baseline)
            )
        outputs = [output_field(_TOTAL, "double", is_final=False), *_loss_fields(scorecard)]
        return element(
            "Scorecard",
            self._mining_schema(),
            element("Output", *outputs),
            element("Characteristics", *characteristics),
            functionName="regression",
            initialScore=str(scorecard.scale.base),
            useReasonCodes="true",
            reasonCodeAlgorithm="pointsBelow",
        )

    def _outputs(self, expressions: dict[str, Element]) -> list[Element]:
        """The rule is what the last model predicts. With no expression, an output is its field."""
        fields = [output_field(self._names["rule"], "string")]
        expressions = expressions | {name: _code(name) for name in self._plan.code_outputs}
        for output, name in self._names.items():
            if output != "rule":
                value = expressions[output] if output in expressions else self._of_answer(output)
                fields.append(output_field(name, self._type_of(output), value))
        return fields

    def _type_of(self, output: str) -> str:
        if self._plan.term_types.get(output) in ("whole", "number"):
            return "double"  # an engine's integer may have only 32 bits
        return _OUTPUT_TYPES.get(output, "string")

    def _of_answer(self, output: str) -> Element:
        """An answer that the table lacks gives a missing value."""
        spelt = {rule_id: spell(value) for rule_id, value in self._plan.values_of(output).items()}
        return lookup(self._names["rule"], spelt, self._type_of(output))

    def _is_among(self, rules: Iterable[Rule]) -> Element:
        return apply("isIn", field_ref(self._names["rule"]), *(text(rule.id) for rule in rules))

    def _scorecard_expressions(self, scorecard: Scorecard) -> dict[str, Element]:
        is_known = apply("equal", field_ref(_BODY_ANSWER), text(_SCORED))
        has_score = apply("and", is_known, apply("not", self._is_among([self._plan.default])))
        in_band = self._is_among(scorecard.bands)
        return {
            "score": apply("if", has_score, field_ref(_TOTAL)),
            "risk": apply("if", in_band, _risk_of_total(scorecard.scale), self._of_answer("risk")),
            "reason": self._costliest_reasons(scorecard),
        }

    def _costliest_reasons(self, scorecard: Scorecard) -> Element:
        """List the first few rules that took points. With none, the answer's own reason stays."""
        own_reason = self._of_answer("reason")
        if not scorecard.costly_rules:
            return own_reason

        def is_loss(field: str) -> Element:
            costly_ids = (text(rule.id) for rule in scorecard.costly_rules)
            return apply("isIn", field_ref(field), *costly_ids, mapMissingTo="false")

        # Each list ends at its last reason, since pypmml would add empty text as "null".
        listed = field_ref(_LOSS_REASONS[-1])
        for reason, next_loss in reversed(list(zip(_LOSS_REASONS, _LOSSES[1:], strict=False))):
            with_the_rest = apply("concat", field_ref(reason), text("; "), listed)
            listed = apply("if", is_loss(next_loss), with_the_rest, field_ref(reason))
        is_in_band = self._is_among(scorecard.bands)
        return apply("if", apply("and", is_in_band, is_loss(_LOSSES[0])), listed, own_reason)


def _code(output: str) -> Element:
    """A place with no code is a missing value."""
    field = CODE_FIELDS[output]
    return apply("if", apply("notEqual", field_ref(field), text(NOTHING)), field_ref(field))


def _loss_fields(scorecard: Scorecard) -> Iterator[Element]:
    """Give the id and the reason of each of the rules that took the most points."""
    reasons = {rule.id: rule.reason for rule in scorecard.costly_rules}
    if not reasons:
        return
    for rank, (name, reason) in enumerate(zip(_LOSSES, _LOSS_REASONS, strict=True), start=1):
        loss = output_field(name, "string", is_final=False)
        loss.attrib |= {"feature": "reasonCode", "rank": str(rank)}
        yield loss
        yield output_field(reason, "string", lookup(name, reasons), is_final=False)


def _attribute(predicate: Element, points: int, rule_id: str) -> Element:
    code = rule_id if points < 0 else _NO_LOSS
    return element("Attribute", predicate, partialScore=str(points), reasonCode=code)


def _risk_of_total(scale: Scale) -> Element:
    """This is `Scale.risk` in PMML."""
    doublings = apply("/", apply("-", field_ref(_TOTAL), number(scale.score)), number(scale.double))
    doublings = apply("min", doublings, number(MOST_DOUBLINGS))
    doublings = apply("max", doublings, number(-MOST_DOUBLINGS))
    odds = apply("*", number(scale.odds), apply("pow", number(2), doublings))
    return apply("/", number(1), apply("+", number(1), odds))


def _reason_rule_sets(plan: DecisionPlan) -> Iterator[tuple[str, list[Element]]]:
    """Give the field that each rule set predicts, with its rules. They read the field `ANSWER`.

    One rule set finds an applicant's group, and then one for each place gives the first code of
    that group which the earlier places lack.
    """

    def rule(conditions: list[Element], reason: Reason, score: str) -> Element:
        passed = [all_pass(reason.tests, plan.inputs)] if reason.tests else []
        return simple_rule(compound("and", [*conditions, *passed]), score)

    rules = []
    for choice, group in enumerate(plan.reason_groups, start=1):
        for reason in group.reasons:
            has_answer = compound("or", [compare(ANSWER, "equal", a.id) for a in group.answers])
            rules.append(rule([has_answer], reason, f"group {choice}"))
    yield _GROUP, rules

    fields = list(CODE_FIELDS.values())
    for place, field in enumerate(fields):
        rules = []
        for choice, reason in fillers_of_place(plan.reason_groups, place):
            is_in_group = compare(_GROUP, "equal", f"group {choice}")
            is_new = [compare(earlier, "notEqual", reason.code) for earlier in fields[:place]]
            rules.append(rule([is_in_group, *is_new], reason, reason.code))
        yield field, rules
