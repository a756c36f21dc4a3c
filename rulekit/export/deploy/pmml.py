"""The decision plan is translated into PMML 4.4 here.

The simplest plan is one rule set. Any other is a chain of models, in which the earlier ones run
the plan's body, and a last rule set tries the overrides before it passes the body's answer on.
"""

from collections.abc import Iterable, Sequence
from typing import assert_never

from rulekit._utils.values import spell
from rulekit.export.deploy.markup import Element, document, element
from rulekit.export.deploy.pmml_elements import (
    all_pass,
    apply,
    compare,
    field_ref,
    lookup,
    number,
    output_field,
    simple_rule,
    text,
)
from rulekit.model.steps import FirstMatch, Scorecard, Step, for_typed_inputs
from rulekit.rules import RuleBook
from rulekit.scale import MOST_DOUBLINGS, Scale
from rulekit.scoring.column_names import refuse_clashes
from rulekit.scoring.plan import DecisionPlan, Input
from rulekit.text.listing import lapse_notice
from rulekit.text.reasons import MOST_REASONS
from rulekit.version import __version__

_INPUT_TYPES = {"number": "double", "code": "double", "text": "string", "boolean": "boolean"}
_BLANKS = {"double": ["NaN"], "string": [""], "boolean": []}  # besides null
_OUTPUT_TYPES = {"risk": "double", "score": "integer"}

# The fields that one model of a chain passes to the next.
_BODY_ANSWER = "rulekit_placed"
_TOTAL = "rulekit_total"
_LOSSES = [f"rulekit_lost_{rank}" for rank in range(1, MOST_REASONS + 1)]
# A scorecard's body gives this answer where no term is unknown.
_SCORED = "scored"
# Engines add up the points of a reason code, so gains must not share a code with losses.
_NO_LOSS = "no loss"


def render_pmml(book: RuleBook, prefix: str) -> bytes:
    model = _ModelWriter(book.plan, prefix).model()
    application = element("Application", name="rulekit", version=__version__)
    header = element("Header", application, description=f"A {book.kind} rule book")
    if book.signoff_lapsed:
        header.append(element("Annotation", lapse_notice()))
    fields = [_data_field(plan_input) for plan_input in book.plan.inputs.values()]
    dictionary = element("DataDictionary", *fields, numberOfFields=str(len(fields)))
    namespace = "http://www.dmg.org/PMML-4_4"
    return document(element("PMML", header, dictionary, model, xmlns=namespace, version="4.4"))


def _data_field(plan_input: Input) -> Element:
    """A numeric code is declared continuous, since pypmml misreads a categorical double."""
    data_type = _INPUT_TYPES[plan_input.type]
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
        self._names = {output: prefix + output for output in plan.outputs}
        refuse_clashes(plan.inputs, self._names.values(), case_sensitive=True)

    def model(self) -> Element:
        match self._plan.body:
            case FirstMatch() as choice:
                return self._first_match_model(choice)
            case Scorecard() as scorecard:
                return self._scorecard_model(scorecard)
            case _:
                assert_never(self._plan.body)

    def _first_match_model(self, choice: FirstMatch) -> Element:
        outputs = self._outputs(self._first_match_expressions(choice))
        if not self._plan.has_overrides:
            return self._rule_set(self._rules(choice.steps), outputs)
        body = self._rule_set(self._rules(choice.steps), [_body_answer_field()])
        pass_on = [
            simple_rule(compare(_BODY_ANSWER, "equal", rule.id), rule.id) for rule in choice.rules
        ]
        return self._chain([body], [_BODY_ANSWER], pass_on, outputs)

    def _scorecard_model(self, scorecard: Scorecard) -> Element:
        """PMML's scorecard knows nothing of unknown terms, so a rule set looks for them."""
        unknown_rules = self._rules(scorecard.unknown_steps)
        unknown_check = self._rule_set(unknown_rules, [_body_answer_field()], default=_SCORED)
        lowest, *others = scorecard.bands
        banding = [simple_rule(compare(_BODY_ANSWER, "notEqual", _SCORED), self._plan.default.id)]
        for band in reversed(others):
            reaches_floor = compare(_TOTAL, "greaterOrEqual", spell(band.from_score))
            banding.append(simple_rule(reaches_floor, band.id))
        banding.append(simple_rule(element("True"), lowest.id))
        return self._chain(
            [self._scorecard(scorecard), unknown_check],
            [_TOTAL, *_LOSSES, _BODY_ANSWER],
            banding,
            self._outputs(self._scorecard_expressions(scorecard)),
        )

    def _chain(
        self,
        body_models: list[Element],
        passed_fields: list[str],
        body_rules: list[Element],
        outputs: list[Element],
    ) -> Element:
        """Follow the body's models with a rule set: the overrides, and then `body_rules`."""
        rules = [*self._rules(self._plan.overrides.steps), *body_rules]
        models = [*body_models, self._rule_set(rules, outputs, passed_fields)]
        segments = [
            element("Segment", element("True"), model, id=str(position))
            for position, model in enumerate(models, start=1)
        ]
        chain = element("Segmentation", *segments, multipleModelMethod="modelChain")
        return element("MiningModel", self._mining_schema(), chain, functionName="classification")

    def _mining_schema(self, passed_fields: Iterable[str] = ()) -> Element:
        names = (*self._plan.inputs, *passed_fields)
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
        for term in scorecard.terms:
            rule_id, points = term.rule.id, term.rule.points or 0
            attributes = [
                _attribute(all_pass(step.tests, self._plan.inputs), points, rule_id)
                for step in term.match_steps()
            ]
            attributes.append(_attribute(element("True"), 0, rule_id))
            characteristics.append(
                element("Characteristic", *attributes, name=rule_id, baselineScore="0")
            )
        outputs = [output_field(_TOTAL, "double", is_final=False)]
        for rank, name in enumerate(_LOSSES, start=1):
            loss = output_field(name, "string", is_final=False)
            loss.attrib |= {"feature": "reasonCode", "rank": str(rank)}
            outputs.append(loss)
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
        for output, name in self._names.items():
            if output != "rule":
                value = expressions[output] if output in expressions else self._of_answer(output)
                fields.append(output_field(name, _OUTPUT_TYPES.get(output, "string"), value))
        return fields

    def _of_answer(self, field: str) -> Element:
        values = {answer.id: spell(getattr(answer, field)) for answer in self._plan.answers}
        return lookup(self._names["rule"], values)

    def _is_default(self) -> Element:
        return apply("equal", field_ref(self._names["rule"]), text(self._plan.default.id))

    def _first_match_expressions(self, choice: FirstMatch) -> dict[str, Element]:
        if "risk" not in self._names:
            return {}
        default = self._plan.default
        risks = {rule.id: spell(rule.risk) for rule in (*choice.rules, default)}
        if not self._plan.has_overrides:
            return {"risk": lookup(self._names["rule"], risks, "double")}
        body_risk = lookup(_BODY_ANSWER, risks, "double")
        return {"risk": apply("if", self._is_default(), number(default.risk), body_risk)}

    def _scorecard_expressions(self, scorecard: Scorecard) -> dict[str, Element]:
        is_known = apply("equal", field_ref(_BODY_ANSWER), text(_SCORED))
        has_score = apply("and", is_known, apply("not", self._is_default()))
        default_risk = number(self._plan.default.risk)
        return {
            "score": apply("if", has_score, field_ref(_TOTAL)),
            "risk": apply("if", has_score, _risk_of_total(scorecard.scale), default_risk),
            "reason": self._costliest_reasons(scorecard),
        }

    def _costliest_reasons(self, scorecard: Scorecard) -> Element:
        """List the first few rules that took points. With none, the answer's own reason stays."""
        own_reason = self._of_answer("reason")
        reasons = {rule.id: rule.reason for rule in scorecard.costly_rules}
        if not reasons:
            return own_reason

        def is_loss(field: str) -> Element:
            return apply("isIn", field_ref(field), *map(text, reasons), mapMissingTo="false")

        phrases: list[Element] = []
        for field in _LOSSES:
            phrase = lookup(field, reasons)
            if phrases:
                phrase = apply("concat", text("; "), phrase)
            phrases.append(apply("if", is_loss(field), phrase, text("")))
        band_ids = (text(band.id) for band in scorecard.bands)
        is_in_band = apply("isIn", field_ref(self._names["rule"]), *band_ids)
        has_lost = apply("and", is_in_band, is_loss(_LOSSES[0]))
        return apply("if", has_lost, apply("concat", *phrases), own_reason)


def _body_answer_field() -> Element:
    return output_field(_BODY_ANSWER, "string", is_final=False)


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
