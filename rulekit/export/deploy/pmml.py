"""A book as PMML 4.4: a rule set, after a scorecard or a first rule set if it needs one."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

from rulekit._utils.values import spell
from rulekit.export.deploy.markup import Element, document, element
from rulekit.model.predicates import (
    LevelTest,
    NumberTest,
    Step,
    Test,
    for_typed_inputs,
    input_type,
    override_steps,
    own_steps,
    rule_steps,
    unjudged_steps,
)
from rulekit.rules import Rule, RuleBook
from rulekit.scale import MOST_DOUBLINGS
from rulekit.scoring.deciding import answer_fields, costly_rules, refuse_clashes, refuse_overlap
from rulekit.text.reasons import MOST_REASONS
from rulekit.version import __version__

_TYPES = {"number": "double", "code": "double", "text": "string", "boolean": "boolean"}
_PLACED, _TOTAL, _LOST = "rulekit_placed", "rulekit_total", "rulekit_lost_"
_SCORED, _NO_LOSS = "scored", "no loss"


def render_pmml(book: RuleBook, prefix: str) -> bytes:
    refuse_overlap(book)
    return document(_Writer(book, prefix).pmml())


class _Writer:
    def __init__(self, book: RuleBook, prefix: str) -> None:
        self._book = book
        self._names = {name: prefix + name for name in answer_fields(book)}
        refuse_clashes(book.used_columns, self._names.values(), minds_case=True)
        self._types = {name: input_type(book, book.schema[name]) for name in book.used_columns}

    def pmml(self) -> Element:
        header = element(
            "Header",
            element("Application", name="rulekit", version=__version__),
            description=f"A {self._book.kind} rule book",
        )
        fields = [self._data_field(name) for name in self._types]
        dictionary = element("DataDictionary", *fields, numberOfFields=str(len(fields)))
        namespace = "http://www.dmg.org/PMML-4_4"
        return element("PMML", header, dictionary, self._model(), xmlns=namespace, version="4.4")

    def _model(self) -> Element:
        """An override keeps the risk and score that the rules give, so those come first."""
        book = self._book
        if book.scale:
            ranks = range(1, MOST_REASONS + 1)
            first, shared = self._scorecard(), [_TOTAL, *(f"{_LOST}{rank}" for rank in ranks)]
            unjudged = self._rules(unjudged_steps(book))
            outputs = [_field(_PLACED, "string", is_final=False)]
            stages = [first, self._rule_set(unjudged, outputs, default=_SCORED)]
            shared.append(_PLACED)
            own = [_rule(_compare(_PLACED, "notEqual", _SCORED), book.default.id)]
            own += [
                _rule(_compare(_TOTAL, "greaterOrEqual", spell(band.from_score)), band.id)
                for band in reversed(book.bands[1:])
            ]
            own.append(_rule(element("True"), book.bands[0].id))
        else:
            own = self._rules(rule_steps(book))
            if not book.overrides:
                return self._rule_set(own, self._outputs())
            stages, shared = (
                [self._rule_set(own, [_field(_PLACED, "string", is_final=False)])],
                [_PLACED],
            )
            own = [_rule(_compare(_PLACED, "equal", rule.id), rule.id) for rule in book.rules]
        overrides = self._rules(override_steps(book))
        stages.append(self._rule_set([*overrides, *own], self._outputs(), shared))
        segments = [
            element("Segment", element("True"), model, id=str(number))
            for number, model in enumerate(stages, 1)
        ]
        chain = element("Segmentation", *segments, multipleModelMethod="modelChain")
        return element("MiningModel", self._schema(), chain, functionName="classification")

    def _data_field(self, name: str) -> Element:
        kind = self._types[name]
        blank = "NaN" if _TYPES[kind] == "double" else ""
        return element(
            "DataField",
            element("Value", value=blank, property="missing"),
            name=name,
            optype="continuous" if kind == "number" else "categorical",
            dataType=_TYPES[kind],
        )

    def _schema(self, shared: Iterable[str] = ()) -> Element:
        names = (*self._types, *shared)
        return element("MiningSchema", *(element("MiningField", name=name) for name in names))

    def _rule_set(
        self,
        rules: Sequence[Element],
        outputs: Sequence[Element],
        shared: Iterable[str] = (),
        default: str | None = None,
    ) -> Element:
        rule_set = element(
            "RuleSet",
            element("RuleSelectionMethod", criterion="firstHit"),
            *(rules or [_rule(element("False"), self._book.default.id)]),
            defaultScore=default or self._book.default.id,
            defaultConfidence="1",
        )
        parts = (self._schema(shared), element("Output", *outputs), rule_set)
        return element("RuleSetModel", *parts, functionName="classification")

    def _scorecard(self) -> Element:
        assert self._book.scale
        characteristics = []
        for rule in self._book.rules:
            points = rule.points or 0
            options = [(self._all(s), points) for s in own_steps(self._book, rule) if s.is_met]
            attributes = [
                element("Attribute", test, partialScore=str(n), reasonCode=self._code(rule, n))
                for test, n in (*options, (element("True"), 0))
            ]
            characteristics.append(
                element("Characteristic", *attributes, name=rule.id, baselineScore="0")
            )
        outputs = [_field(_TOTAL, "double", is_final=False)]
        for rank in range(1, MOST_REASONS + 1):
            outputs.append(_field(f"{_LOST}{rank}", "string", is_final=False))
            outputs[-1].attrib |= {"feature": "reasonCode", "rank": str(rank)}
        return element(
            "Scorecard",
            self._schema(),
            element("Output", *outputs),
            element("Characteristics", *characteristics),
            functionName="regression",
            initialScore=str(self._book.scale.base),
            useReasonCodes="true",
            reasonCodeAlgorithm="pointsBelow",
        )

    def _code(self, rule: Rule, points: int) -> str:
        """Engines add up the points of a code, so gains must not share one with losses."""
        return rule.id if points < 0 else _NO_LOSS

    def _outputs(self) -> list[Element]:
        book, names = self._book, self._names
        rule, deciders = names["rule"], book.deciders
        is_default = _apply("equal", _ref(rule), _text(book.default.id))
        values = {"reason": _lookup(rule, {each.id: each.reason for each in deciders})}
        if not book.has_decisions:
            values["outcome"] = _lookup(rule, {each.id: spell(each.outcome) for each in deciders})
        else:
            values["decision"] = _lookup(rule, {each.id: str(each.decision) for each in deciders})
            portfolio = _number(book.default.risk)
            if book.scale:
                is_scored = _apply("equal", _ref(_PLACED), _text(_SCORED))
                is_scored = _apply("and", is_scored, _apply("not", is_default))
                values["score"] = _apply("if", is_scored, _ref(_TOTAL))
                values["risk"] = _apply("if", is_scored, self._risk_of_total(), portfolio)
                values["reason"] = self._costliest(values["reason"])
            else:
                risks = {each.id: spell(each.risk) for each in (*book.rules, book.default)}
                values["risk"] = _lookup(_PLACED if book.overrides else rule, risks, "double")
                if book.overrides:
                    values["risk"] = _apply("if", is_default, portfolio, values["risk"])
        types = {"risk": "double", "score": "integer"}
        return [_field(names[n], types.get(n, "string"), values.get(n)) for n in names]

    def _risk_of_total(self) -> Element:
        scale = self._book.scale
        assert scale
        ahead = _apply("-", _ref(_TOTAL), _number(scale.score))
        doublings = _apply("/", ahead, _number(scale.double))
        doublings = _apply("min", doublings, _number(MOST_DOUBLINGS))
        doublings = _apply("max", doublings, _number(-MOST_DOUBLINGS))
        odds = _apply("*", _number(scale.odds), _apply("pow", _number(2), doublings))
        return _apply("/", _number(1), _apply("+", _number(1), odds))

    def _costliest(self, otherwise: Element) -> Element:
        reasons = {rule.id: rule.reason for rule in costly_rules(self._book)}
        if not reasons:
            return otherwise
        phrases, has_lost = [], []
        for rank in range(1, MOST_REASONS + 1):
            code = f"{_LOST}{rank}"
            has_lost.append(_apply("isIn", _ref(code), *map(_text, reasons), mapMissingTo="false"))
            phrase = _lookup(code, reasons)
            phrase = phrase if rank == 1 else _apply("concat", _text("; "), phrase)
            phrases.append(_apply("if", has_lost[-1], phrase, _text("")))
        bands = (_text(band.id) for band in self._book.bands)
        in_band = _apply("isIn", _ref(self._names["rule"]), *bands)
        costliest = _apply("concat", *phrases)
        return _apply("if", _apply("and", in_band, has_lost[0]), costliest, otherwise)

    def _rules(self, steps: Iterable[Step]) -> list[Element]:
        return [
            _rule(self._all(step), (step.rule if step.is_met else self._book.default).id)
            for step in for_typed_inputs(steps)
        ]

    def _all(self, step: Step) -> Element:
        return _joined("and", [self._predicate(test) for test in step.tests])

    def _predicate(self, test: Test) -> Element:
        name = test.column.name
        options = self._levels(test) if isinstance(test, LevelTest) else _numbers(test)
        return _joined("or", options + [_compare(name, "isMissing")] * test.blank)

    def _levels(self, test: LevelTest) -> list[Element]:
        name, kind = test.column.name, self._types[test.column.name]
        spelt = test.spellings if kind == "text" else test.levels
        levels = [each.lower() if kind == "boolean" else each for each in spelt]
        if not levels:
            return [_compare(name, "isNotMissing")] * test.negated
        # Engines differ over quotes and backslashes in an array.
        if len(levels) > 1 and kind == "text" and all(re.fullmatch(r'[^"\\]+', e) for e in levels):
            quoted = " ".join(f'"{each}"' for each in levels)
            array = element("Array", quoted, type="string", n=str(len(levels)))
            operator = "isNotIn" if test.negated else "isIn"
            return [element("SimpleSetPredicate", array, field=name, booleanOperator=operator)]
        if test.negated:
            return [_joined("and", [_compare(name, "notEqual", each) for each in levels])]
        return [_compare(name, "equal", each) for each in levels]


def _numbers(test: NumberTest) -> list[Element]:
    name, span = test.column.name, test.span
    options = [_compare(name, "equal", spell(each)) for each in test.values]
    if span:
        ends = (
            (span.low, "greaterOrEqual" if span.low_closed else "greaterThan"),
            (span.high, "lessOrEqual" if span.high_closed else "lessThan"),
        )
        parts = [_compare(name, how, spell(end)) for end, how in ends if math.isfinite(end)]
        parts += [_compare(name, "notEqual", spell(each)) for each in test.without]
        options.insert(0, _joined("and", parts or [_compare(name, "isNotMissing")]))
    return options


def _joined(operator: str, parts: Sequence[Element]) -> Element:
    if len(parts) > 1:
        return element("CompoundPredicate", *parts, booleanOperator=operator)
    return parts[0] if parts else element("True" if operator == "and" else "False")


def _compare(field: str, operator: str, value: str | None = None) -> Element:
    given = {} if value is None else {"value": value}
    return element("SimplePredicate", field=field, operator=operator, **given)


def _rule(predicate: Element, score: str) -> Element:
    return element("SimpleRule", predicate, score=score)


def _field(name: str, kind: str, value: Element | None = None, is_final: bool = True) -> Element:
    return element(
        "OutputField",
        *([] if value is None else [value]),
        name=name,
        optype="categorical" if kind == "string" else "continuous",
        dataType=kind,
        feature="predictedValue" if value is None else "transformedValue",
        isFinalResult=str(is_final).lower(),
    )


def _lookup(field: str, values: Mapping[str, str], kind: str = "string") -> Element:
    rows = (element("row", element("id", k), element("value", v)) for k, v in values.items())
    parts = element("FieldColumnPair", field=field, column="id"), element("InlineTable", *rows)
    return element("MapValues", *parts, outputColumn="value", dataType=kind)


def _apply(function: str, *arguments: Element, **attributes: str) -> Element:
    return element("Apply", *arguments, function=function, **attributes)


def _ref(field: str) -> Element:
    return element("FieldRef", field=field)


def _text(text: str) -> Element:
    return element("Constant", text, dataType="string")


def _number(value: float | None) -> Element:
    return element("Constant", spell(value), dataType="double")
