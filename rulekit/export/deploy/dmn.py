"""The decision plan is translated into DMN 1.3 here.

A tree or a list is one decision table, with the overrides first. A scorecard and reason codes add
further decisions, and a last one, which is always called "answer", puts their results together.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, assert_never

from rulekit.book.steps import FirstMatch, Scorecard, Step, for_typed_inputs
from rulekit.errors import RulekitError
from rulekit.export.deploy.feel import (
    any_is_no_number,
    derived_expression,
    is_plain_name,
    level_expression,
    literal,
    type_of,
    unary_tests,
    with_words_coded,
)
from rulekit.export.deploy.markup import Element, document, element
from rulekit.model.risk import MOST_DOUBLINGS
from rulekit.rules import Rule
from rulekit.scoring.plan import DecisionPlan, output_of
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import lapse_notice
from rulekit.text.reasons import MOST_REASONS
from rulekit.version import __version__

ANSWER = "answer"
APPLICANT = "applicant"
_DECISION_NAMES = (ANSWER, "overrides", "rules", "matches_met", "total", "bands")
_DECIDED, _REASONS_MET, _CODES = "rulekit_decided", "rulekit_reasons_met", "rulekit_codes"
_RULE_GIVEN = "(the rule that decided)"
_TEXT_GIVEN = "(text for a number?)"
_NAMESPACES = {
    "xmlns": "https://www.omg.org/spec/DMN/20191111/MODEL/",
    "xmlns:dmndi": "https://www.omg.org/spec/DMN/20191111/DMNDI/",
    "xmlns:dc": "http://www.omg.org/spec/DMN/20180521/DC/",
    "xmlns:di": "http://www.omg.org/spec/DMN/20180521/DI/",
}

_WIDTH, _HEIGHT = 180, 60
_MARGIN, _COLUMN_STEP, _ROW_STEP = 100, 200, 160


class _Row(NamedTuple):
    """A row of a decision table, with its `tests` by input and its `outputs` by name."""

    tests: Mapping[str, str]
    outputs: Mapping[str, object]
    description: str = ""


_TableInput = tuple[str, str]  # an expression, and its type


def render_dmn(book: RuleBook) -> bytes:
    for name in book.plan.term_types:
        if not is_plain_name(name) or name in _DECISION_NAMES:
            raise RulekitError(
                f'DMN cannot give a term named "{name}". Rename it, with ASCII letters and no word '
                f'of FEEL, such as "loan_{name if name.isascii() else "limit"}".'
            )
    definitions = element(
        "definitions",
        *_DecisionWriter(book.plan).elements(),
        id="rule_book",
        name=f"A {book.kind} rule book",
        namespace="urn:rulekit:book",
        exporter="rulekit",
        exporterVersion=__version__,
        **_NAMESPACES,
    )
    if book.signoff_lapsed:
        definitions.insert(0, element("description", lapse_notice()))
    return document(definitions)


def takes_one_context(plan: DecisionPlan) -> bool:
    """FEEL cannot use every name as a variable, but any text may be a key of one context."""
    return not all(is_plain_name(name) and name not in _DECISION_NAMES for name in plan.supplied)


class _DecisionWriter:
    def __init__(self, plan: DecisionPlan) -> None:
        self._plan = plan
        self._ids = itertools.count(1)
        self._is_context = takes_one_context(plan)
        self._numeric_inputs = [
            name for name, each in plan.supplied.items() if each.column.kind == "number"
        ]
        self._rule_outputs = [name for name in plan.outputs if name != "score"]
        self._decided = _DECIDED if plan.reason_groups else ANSWER
        self._elements: dict[str, Element] = {}

    def elements(self) -> list[Element]:
        """Give the inputs, the decisions and their layout."""
        plan = self._plan
        # No input has a type: Drools would turn a value of another type into a blank.
        for name in [APPLICANT] if self._is_context else plan.supplied:
            variable = self._with_id("variable", name=name, typeRef="Any")
            self._elements[name] = self._with_id("inputData", variable, name=name)
        match plan.body:
            case FirstMatch():
                self._add_first_match(self._decided, otherwise=plan.default)
            case Scorecard():
                if plan.overrides.rules:
                    self._add_first_match("overrides", otherwise=None)
                self._add_matches_and_total(plan.body)
                self._add_bands(plan.body)
                self._add_scored_answer(plan.body)
            case _:
                assert_never(plan.body)
        if plan.reason_groups:
            self._add_reasons_met()
            self._add_answer_with_codes()
        elements = list(self._elements.values())
        return [*elements, _layout(elements)]

    def _add_first_match(self, name: str, otherwise: Rule | None) -> None:
        outputs = self._rule_outputs
        rows = self._text_guard(_values(self._plan.default, outputs))
        for step in for_typed_inputs(self._plan.steps):
            rows.append(self._row(step, _values(step.answer, outputs)))
        rows.append(_Row({}, _values(otherwise, outputs), "Everyone else"))
        self._add_table_on_columns(name, "FIRST", _without_repeats(rows))

    def _add_matches_and_total(self, scorecard: Scorecard) -> None:
        """The matches come costliest first, and an unknown term adds a row with no points."""
        outputs = ["rule", "points", "reason"]
        empty = _values(None, outputs)
        by_cost = sorted(scorecard.terms, key=lambda term: term.rule.points or 0)
        rows = [_Row({}, empty | {"points": scorecard.scale.base}, "To start")]
        for step in for_typed_inputs(step for term in by_cost for step in term.match_steps()):
            rows.append(self._row(step, _values(step.rule, outputs)))
        for step in for_typed_inputs(scorecard.unknown_steps):
            rows.append(self._row(step, empty | {"rule": step.rule.id}))
        rows += self._text_guard(empty)
        self._add_table_on_columns("matches_met", "RULE ORDER", rows)

        is_unknown = "some each in matches_met satisfies each.points = null"
        total = f"if {is_unknown} then null else sum(for each in matches_met return each.points)"
        self._add_decision("total", self._entry("literalExpression", total), ["matches_met"])

    def _add_bands(self, scorecard: Scorecard) -> None:
        lowest, *others = scorecard.bands
        rows = [_Row({"total": "null"}, _values(self._plan.default, self._rule_outputs))]
        for band in reversed(others):
            reaches_floor = f">= {literal(band.from_score)}"
            rows.append(_Row({"total": reaches_floor}, _values(band, self._rule_outputs)))
        rows.append(_Row({}, _values(lowest, self._rule_outputs)))
        table = self._table("FIRST", {"total": ("total", "number")}, rows)
        self._add_decision("bands", table, ["total"])

    def _add_scored_answer(self, scorecard: Scorecard) -> None:
        """Put the band and the total together, and lay the overrides over them."""
        scale = scorecard.scale
        doublings = f"(total - ({literal(scale.score)})) / {literal(scale.double)}"
        doublings = f"max(-{MOST_DOUBLINGS}, min({MOST_DOUBLINGS}, {doublings}))"
        risk = f"1 / (1 + {literal(scale.odds)} * (2 ** {doublings}))"
        body = {name: f"bands.{name}" for name in self._plan.outputs} | {
            "score": "total",
            "risk": f"if total = null then bands.risk else {risk}",
            "reason": _costliest_reasons(),
        }
        values = dict(body)
        if self._plan.overrides.rules:
            for name in self._rule_outputs:
                values[name] = f"if overrides.rule != null then overrides.{name} else {body[name]}"
            is_default = f"overrides.rule = {literal(self._plan.default.id)}"
            values["score"] = f"if {is_default} then null else total"
        needs = [name for name in _DECISION_NAMES if name in self._elements]
        self._add_decision(self._decided, self._context(values), needs)

    def _add_reasons_met(self) -> None:
        """List every reason that an applicant passes, in order. The last row is for everyone."""
        plan, rows = self._plan, []
        for number, group in enumerate(plan.reason_groups, start=1):
            has_answer = {_RULE_GIVEN: ", ".join(literal(each.id) for each in group.answers)}
            for reason in group.reasons:
                outputs = {"choice": number, "code": reason.code}
                for step in for_typed_inputs([Step(reason.tests, reason.rule, reason.rule)]):
                    rows.append(_Row(has_answer | self._tests(step), outputs))
        # The default rule's own code comes last, and text in a number is no blank.
        guard = self._text_guard({"choice": 0, "code": rows[-1].outputs["code"]})
        nothing = _Row({}, {"choice": len(plan.reason_groups) + 1, "code": ""}, "No reason")
        self._add_table_on_columns(_REASONS_MET, "RULE ORDER", [*guard, *rows, nothing])

    def _add_answer_with_codes(self) -> None:
        """The first reason that was met shows the applicant's group, which is their `choice`."""
        chosen = f"{_REASONS_MET}[item.choice = {_REASONS_MET}[1].choice]"
        codes = f"distinct values(for each in {chosen} return each.code)"
        self._add_decision(_CODES, self._entry("literalExpression", codes), [_REASONS_MET])
        values = {name: f"{_DECIDED}.{name}" for name in self._plan.outputs}
        for place, name in enumerate(self._plan.code_outputs, start=1):
            values[name] = f'if count({_CODES}) >= {place} then {_CODES}[{place}] else ""'
        self._add_decision(ANSWER, self._context(values), [_DECIDED, _CODES])

    def _context(self, values: Mapping[str, str]) -> Element:
        entries = ",\n".join(f"  {name}: {value}" for name, value in values.items())
        return self._entry("literalExpression", "{\n" + entries + "\n}")

    def _text_guard(self, outputs: Mapping[str, object]) -> list[_Row]:
        """The other rows see text in a number as a blank, so this row must catch it."""
        if not self._numeric_inputs:
            return []
        # Null is a check that failed. Naming it also makes Drools skip its analysis of the table,
        # which takes this row for a needless part of "Everyone else" and advises deleting it.
        return [_Row({_TEXT_GIVEN: "true, null"}, outputs, "A number was given as text")]

    def _row(self, step: Step, outputs: Mapping[str, object]) -> _Row:
        description = "" if step.is_match else f"{step.rule.id} cannot be judged"
        return _Row(self._tests(step), outputs, description)

    def _tests(self, step: Step) -> dict[str, str]:
        inputs = self._plan.inputs
        return {test.column: unary_tests(test, inputs[test.column].column) for test in step.tests}

    def _add_table_on_columns(self, name: str, hit_policy: str, rows: Sequence[_Row]) -> None:
        """Add a table whose inputs are those of the applicant's columns that its rows test."""
        tested = [column for column in self._plan.inputs if any(column in r.tests for r in rows)]
        inputs = {column: self._table_input(column) for column in tested}
        if self._numeric_inputs:
            is_text = any_is_no_number(map(self._variable, self._numeric_inputs))
            inputs[_TEXT_GIVEN] = is_text, "boolean"
        supplied = [column for column in tested if column in self._plan.supplied]
        needs = [APPLICANT] if self._is_context else [*supplied, *self._numeric_inputs]
        if any(_RULE_GIVEN in row.tests for row in rows):
            inputs = {_RULE_GIVEN: (f"{_DECIDED}.rule", "string")} | inputs
            needs.append(_DECIDED)
        self._add_decision(name, self._table(hit_policy, inputs, rows), dict.fromkeys(needs))

    def _table(
        self, hit_policy: str, inputs: Mapping[str, _TableInput], rows: Sequence[_Row]
    ) -> Element:
        parts = []
        for label, (expression, type_name) in inputs.items():
            tested = self._with_id(
                "inputExpression", element("text", expression), typeRef=type_name
            )
            parts.append(self._with_id("input", tested, label=label))
        for name in rows[0].outputs:
            type_name = type_of(row.outputs[name] for row in rows)
            parts.append(self._with_id("output", name=name, typeRef=type_name))
        for row in rows:
            cells = [element("description", row.description)] if row.description else []
            cells += [self._entry("inputEntry", row.tests.get(label, "-")) for label in inputs]
            cells += [self._entry("outputEntry", literal(value)) for value in row.outputs.values()]
            parts.append(self._with_id("rule", *cells))
        return self._with_id("decisionTable", *parts, hitPolicy=hit_policy)

    def _table_input(self, name: str) -> _TableInput:
        column = self._plan.inputs[name].column
        if column.formula:
            parts = self._plan.schema.with_parts(name)[1:]
            return derived_expression(column.formula, parts, self._variable), "number"
        given = self._variable(name)
        if column.kind == "number":  # `any_is_no_number` tells other values from blanks
            return f"if {given} instance of number then {given} else null", "number"
        return level_expression(given, column), "string"

    def _variable(self, column: str) -> str:
        given = f"get value({APPLICANT}, {literal(column)})" if self._is_context else column
        return with_words_coded(given, self._plan.schema[column])

    def _add_decision(self, name: str, logic: Element, needs: Iterable[str]) -> None:
        requirements = []
        for needed in (self._elements[each] for each in needs):
            tag = "requiredInput" if needed.tag == "inputData" else "requiredDecision"
            link = element(tag, href=f"#{needed.get('id')}")
            requirements.append(self._with_id("informationRequirement", link))
        variable = self._with_id("variable", name=name, typeRef="Any")
        self._elements[name] = self._with_id("decision", variable, *requirements, logic, name=name)
        self._elements[name].set("id", name)  # engines call a decision by its id

    def _entry(self, tag: str, text: str) -> Element:
        return self._with_id(tag, element("text", text))

    def _with_id(self, tag: str, /, *content: Element, **attributes: str) -> Element:
        return element(tag, *content, id=f"id_{next(self._ids)}", **attributes)


def _without_repeats(rows: Iterable[_Row]) -> list[_Row]:
    """Of rows with the same tests only the first can be hit, and validators refuse the others."""
    first_by_tests: dict[frozenset[tuple[str, str]], _Row] = {}
    for row in rows:
        tests = frozenset(each for each in row.tests.items() if each[1] != "-")
        first_by_tests.setdefault(tests, row)
    return list(first_by_tests.values())


def _values(rule: Rule | None, outputs: Iterable[str]) -> dict[str, object]:
    """Give what a rule puts in each of the outputs. With no rule, all are null."""
    if rule is None:
        return dict.fromkeys(outputs)
    return {name: output_of(rule, name) for name in outputs}


def _costliest_reasons() -> str:
    """List the first few rules that took points. With none, the band's own reason stays."""
    phrases = ["lost[1].reason"]
    for rank in range(2, MOST_REASONS + 1):
        phrases.append(f'(if count(lost) >= {rank} then "; " + lost[{rank}].reason else "")')
    reason = f"if total = null or count(lost) = 0 then bands.reason else {' + '.join(phrases)}"
    lost = "matches_met[item.rule != null and item.points < 0]"
    return f"{{lost: {lost}, text: {reason}}}.text"


def _layout(nodes: Sequence[Element]) -> Element:
    """Place the inputs and decisions, each of which comes after those that it needs.

    Modelling tools show only what has a place. The inputs are the bottom row, and each decision is
    a row above the highest that it needs.
    """
    ranks: dict[str, int] = {}
    for node in nodes:
        needed_ranks = [ranks[needed] for needed in _requirements(node).values()]
        ranks[node.attrib["id"]] = max(needed_ranks, default=-1) + 1

    corners, parts = {}, []
    for row, rank in enumerate(sorted(set(ranks.values()), reverse=True)):
        for column, key in enumerate(key for key in ranks if ranks[key] == rank):
            corners[key] = x, y = _MARGIN + _COLUMN_STEP * column, _MARGIN + _ROW_STEP * row
            box = element("dc:Bounds", x=str(x), y=str(y), width=str(_WIDTH), height=str(_HEIGHT))
            parts.append(element("dmndi:DMNShape", box, id=f"shape_{key}", dmnElementRef=key))
    for node in nodes:
        left, top = corners[node.attrib["id"]]
        # An arrow runs from the top of the shape that is needed to the bottom of this one.
        for link, needed in _requirements(node).items():
            points = [corners[needed], (left, top + _HEIGHT)]
            ends = [element("di:waypoint", x=str(x + _WIDTH // 2), y=str(y)) for x, y in points]
            parts.append(element("dmndi:DMNEdge", *ends, id=f"edge_{link}", dmnElementRef=link))
    return element("dmndi:DMNDI", element("dmndi:DMNDiagram", *parts, id="diagram"))


def _requirements(node: Element) -> dict[str, str]:
    """Give the id of each node that this one needs, by the id of the requirement."""
    requirements = node.findall("informationRequirement")
    return {each.attrib["id"]: each[0].attrib["href"].removeprefix("#") for each in requirements}
