"""A book as DMN 1.3: one decision table, with further decisions for overrides and points."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from rulekit.export.deploy.feel import as_tested, is_plain_name, literal, unary_tests
from rulekit.export.deploy.markup import Element, document, element
from rulekit.model.predicates import (
    Step,
    for_typed_inputs,
    input_type,
    override_steps,
    own_steps,
    rule_steps,
    unjudged_steps,
)
from rulekit.rules import Rule, RuleBook
from rulekit.scale import MOST_DOUBLINGS
from rulekit.scoring.deciding import answer_fields, refuse_overlap
from rulekit.text.reasons import MOST_REASONS
from rulekit.version import __version__

ANSWER, APPLICANT = "answer", "applicant"
_OWN_NAMES = (ANSWER, "overrides", "rules", "matches_met", "total", "bands")
_TEXT_GIVEN = "(text for a number?)"
_TYPES = {"number": "number", "code": "Any", "text": "string", "boolean": "boolean"}
_NAMESPACES = {
    "xmlns": "https://www.omg.org/spec/DMN/20191111/MODEL/",
    "xmlns:dmndi": "https://www.omg.org/spec/DMN/20191111/DMNDI/",
    "xmlns:dc": "http://www.omg.org/spec/DMN/20180521/DC/",
}


@dataclass(frozen=True)
class _Row:
    """`tests` are by column, and `outputs` by field."""

    tests: Mapping[str, str]
    outputs: Mapping[str, object]
    description: str = ""


def render_dmn(book: RuleBook) -> bytes:
    refuse_overlap(book)
    return document(_Writer(book).definitions())


def takes_one_context(book: RuleBook) -> bool:
    """FEEL cannot use every name as a variable, but any text may be a key."""
    return not all(is_plain_name(name) and name not in _OWN_NAMES for name in book.used_columns)


class _Writer:
    def __init__(self, book: RuleBook) -> None:
        self._book, self._numbers = book, itertools.count(1)
        self._types = {name: input_type(book, book.schema[name]) for name in book.used_columns}
        self._is_context = takes_one_context(book)
        self._elements: dict[str, Element] = {}
        inputs = (
            {APPLICANT: "Any"}
            if self._is_context
            else {n: _TYPES[t] for n, t in self._types.items()}
        )
        for name, kind in inputs.items():
            variable = self._made("variable", name=name, typeRef=kind)
            self._elements[name] = self._made("inputData", variable, name=name)

    def definitions(self) -> Element:
        book = self._book
        if book.overrides:
            self._first_hit("overrides", override_steps(book), ["rule", *self._verdict], None)
        if book.scale:
            self._points()
        else:
            name = "rules" if book.overrides else ANSWER
            self._first_hit(name, rule_steps(book), answer_fields(book), book.default)
        if book.overrides or book.scale:
            self._answer()
        return element(
            "definitions",
            *self._elements.values(),
            self._layout(),
            id="rule_book",
            name=f"A {book.kind} rule book",
            namespace="urn:rulekit:book",
            exporter="rulekit",
            exporterVersion=__version__,
            **_NAMESPACES,
        )

    @property
    def _verdict(self) -> list[str]:
        return ["decision" if self._book.has_decisions else "outcome", "reason"]

    def _first_hit(
        self, name: str, steps: list[Step], fields: list[str], last: Rule | None
    ) -> None:
        rows = self._guard(_outputs(self._book.default, fields))
        rows += [
            self._row(step, _outputs(step.rule if step.is_met else self._book.default, fields))
            for step in for_typed_inputs(steps)
        ]
        rows.append(_Row({}, _outputs(last, fields), "Everyone else"))
        self._table(name, "FIRST", rows)

    def _points(self) -> None:
        book, fields = self._book, ["rule", "points", "reason"]
        assert book.scale
        by_cost = sorted(book.rules, key=lambda rule: rule.points or 0)
        met = [step for rule in by_cost for step in own_steps(book, rule) if step.is_met]
        rows = [_Row({}, {"rule": None, "points": book.scale.base, "reason": None}, "To start")]
        rows += [self._row(step, _outputs(step.rule, fields)) for step in for_typed_inputs(met)]
        rows += [
            self._row(step, {"rule": step.rule.id, "points": None, "reason": None})
            for step in for_typed_inputs(unjudged_steps(book))
        ]
        rows += self._guard(dict.fromkeys(fields))
        self._table("matches_met", "RULE ORDER", rows)
        is_unjudged = "some each in matches_met satisfies each.points = null"
        total = f"if {is_unjudged} then null else sum(for each in matches_met return each.points)"
        self._decision("total", self._expression(total), ["matches_met"])
        fields = ["rule", *self._verdict]
        rows = [_Row({"total": "null"}, _outputs(book.default, fields))]
        rows += [
            _Row({"total": f">= {literal(band.from_score)}"}, _outputs(band, fields))
            for band in reversed(book.bands[1:])
        ]
        rows.append(_Row({}, _outputs(book.bands[0], fields)))
        self._table("bands", "FIRST", rows, {"total": ("total", "number")})

    def _answer(self) -> None:
        """An override gives the rule, decision and reason, and keeps the risk and score."""
        book, own = self._book, "bands" if self._book.scale else "rules"
        fields = {name: f"{own}.{name}" for name in answer_fields(book)}
        if book.scale:
            fields |= {"score": "total", "risk": self._risk_of_total(), "reason": self._costliest()}
        if book.overrides:
            for name in ("rule", *self._verdict):
                fields[name] = (
                    f"if overrides.rule != null then overrides.{name} else {fields[name]}"
                )
            for name, value in (("risk", book.default.risk), ("score", None)):
                if name in fields:
                    is_default = f"overrides.rule = {literal(book.default.id)}"
                    fields[name] = f"if {is_default} then {literal(value)} else {fields[name]}"
        entries = ",\n".join(f"  {name}: {value}" for name, value in fields.items())
        needs = [name for name in _OWN_NAMES if name in self._elements]
        self._decision(ANSWER, self._expression(f"{{\n{entries}\n}}"), needs)

    def _risk_of_total(self) -> str:
        scale, portfolio = self._book.scale, literal(self._book.default.risk)
        assert scale
        doublings = f"(total - ({literal(scale.score)})) / {literal(scale.double)}"
        doublings = f"max(-{MOST_DOUBLINGS}, min({MOST_DOUBLINGS}, {doublings}))"
        risk = f"1 / (1 + {literal(scale.odds)} * (2 ** {doublings}))"
        return f"if total = null then {portfolio} else {risk}"

    def _costliest(self) -> str:
        later = (
            f'(if count(lost) >= {rank} then "; " + lost[{rank}].reason else "")'
            for rank in range(2, MOST_REASONS + 1)
        )
        named = " + ".join(["lost[1].reason", *later])
        reason = f"if total = null or count(lost) = 0 then bands.reason else {named}"
        lost = "matches_met[item.rule != null and item.points < 0]"
        return f"{{lost: {lost}, text: {reason}}}.text"

    def _guard(self, outputs: Mapping[str, object]) -> list[_Row]:
        """Engines that ignore the inputs' types compare text with numbers in ways of their own."""
        row = _Row({_TEXT_GIVEN: "true"}, outputs, "A number was given as text")
        return [row] if "number" in self._types.values() else []

    def _row(self, step: Step, outputs: Mapping[str, object]) -> _Row:
        tests = {test.column.name: unary_tests(test) for test in step.tests}
        return _Row(tests, outputs, "" if step.is_met else f"{step.rule.id} cannot be judged")

    def _table(
        self,
        name: str,
        policy: str,
        rows: Sequence[_Row],
        inputs: Mapping[str, tuple[str, str]] | None = None,
    ) -> None:
        """`inputs` has each input's expression and type, if they are not the book's columns."""
        needs = list(inputs or ())
        if inputs is None:
            used = [each for each in self._types if any(each in row.tests for row in rows)]
            inputs = {each: self._input(each) for each in used}
            if numbers := [each for each, kind in self._types.items() if kind == "number"]:
                texts = (f"({self._variable(each)} instance of string)" for each in numbers)
                inputs[_TEXT_GIVEN] = (" or ".join(texts), "boolean")
            needs = [APPLICANT] if self._is_context else list(dict.fromkeys([*used, *numbers]))
        parts = [
            self._made(
                "input",
                self._made("inputExpression", element("text", text), typeRef=kind),
                label=label,
            )
            for label, (text, kind) in inputs.items()
        ]
        parts += [self._made("output", name=field) for field in rows[0].outputs]
        for row in rows:
            tests = [self._entry("inputEntry", row.tests.get(each, "-")) for each in inputs]
            outputs = [self._entry("outputEntry", literal(each)) for each in row.outputs.values()]
            description = [element("description", row.description)] * bool(row.description)
            parts.append(self._made("rule", *description, *tests, *outputs))
        self._decision(name, self._made("decisionTable", *parts, hitPolicy=policy), needs)

    def _input(self, name: str) -> tuple[str, str]:
        kind = self._types[name]
        return as_tested(self._variable(name), kind), "number" if kind == "number" else "string"

    def _variable(self, name: str) -> str:
        return f"get value({APPLICANT}, {literal(name)})" if self._is_context else name

    def _decision(self, name: str, logic: Element, needs: Iterable[str]) -> None:
        requirements = []
        for needed in (self._elements[each] for each in needs):
            tag = "requiredInput" if needed.tag == "inputData" else "requiredDecision"
            link = element(tag, href=f"#{needed.get('id')}")
            requirements.append(self._made("informationRequirement", link))
        variable = self._made("variable", name=name)
        self._elements[name] = self._made("decision", variable, *requirements, logic, name=name)
        self._elements[name].set("id", name)  # engines call a decision by its id

    def _layout(self) -> Element:
        """Modelling tools show only what has a place: decisions above, and inputs below."""
        shapes = []
        for tag, top in (("decision", 100), ("inputData", 300)):
            for at, each in enumerate(e for e in self._elements.values() if e.tag == tag):
                box = {"x": str(100 + 200 * at), "y": str(top), "width": "180", "height": "60"}
                bounds = element("dc:Bounds", **box)
                shapes.append(self._made("dmndi:DMNShape", bounds, dmnElementRef=each.attrib["id"]))
        return element("dmndi:DMNDI", self._made("dmndi:DMNDiagram", *shapes))

    def _expression(self, text: str) -> Element:
        return self._entry("literalExpression", text)

    def _entry(self, tag: str, text: str) -> Element:
        return self._made(tag, element("text", text))

    def _made(self, tag: str, /, *content: Element, **attributes: str) -> Element:
        return element(tag, *content, id=f"id_{next(self._numbers)}", **attributes)


def _outputs(rule: Rule | None, fields: Iterable[str]) -> dict[str, object]:
    return {each: rule and getattr(rule, "id" if each == "rule" else each) for each in fields}
