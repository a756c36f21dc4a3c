"""The decision plan is translated into the stages of a SQL query here."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, assert_never

from sqlglot import exp

from rulekit._utils.values import require_columns
from rulekit.book.steps import FirstMatch, Scorecard, Step
from rulekit.model.predicates import Tests
from rulekit.model.risk import MOST_DOUBLINGS, Scale
from rulekit.rules import Rule
from rulekit.scoring.plan import DecisionPlan, refuse_clashes
from rulekit.scoring.reason_plan import CODE_COLUMNS, Reason, fillers_of_place
from rulekit.scoring.sql.dialects import Dialect, dialect_named
from rulekit.scoring.sql.inputs import passes_all, read_columns
from rulekit.scoring.sql.stages import SOURCE, Stages, among, case, in_lines, joined
from rulekit.text.reasons import MOST_REASONS

_SEPARATOR = "; "

REASON_GROUP = "reason_group"  # the name of the first of these stages


class DecisionQuery:
    """The stages that decide each row, and references to the columns that they add.

    `rule` is the id of each row's answer. A scorecard also has `score`, and `matches` by rule id,
    each of which is 1, 0, or NULL where the rule is unknown. `table_names` and `prefix` are those
    of `Stages`.
    """

    def __init__(
        self,
        plan: DecisionPlan,
        dialect: Dialect,
        table_names: Mapping[str, str] | None = None,
        prefix: str = "",
    ) -> None:
        self.plan = plan
        self.stages = Stages(dialect, table_names, prefix)
        self._literal = dialect.literal
        self.cells = read_columns(self.stages, plan.schema, plan.inputs)
        self.matches: dict[str, str] = {}
        self.score: str | None = None

        match plan.body:
            case FirstMatch():
                rule = case(self._branches(plan.steps), self._literal(plan.default.id))
            case Scorecard():
                rule = self._scorecard_rule(plan.body)
            case _:
                assert_never(plan.body)
        self.rule = self.stages.add("rules", "rule", rule)

    def outputs(self, prefix: str, with_codes: bool) -> dict[str, str]:
        """Give the columns that `apply` gives, but for the note and `reason_1` to `reason_4`."""
        outputs = {name: self._output(name) for name in self.plan.outputs}
        if with_codes and self.plan.reason_groups:
            outputs |= self._reason_codes()
        return {prefix + name: value for name, value in outputs.items()}

    def is_among(self, rules: Sequence[Rule]) -> str:
        return among(self.rule, (self._literal(rule.id) for rule in rules))

    def _scorecard_rule(self, scorecard: Scorecard) -> str:
        """Add the score, of which an unknown override leaves none, and give the answer's id."""
        total = self._total(scorecard)
        if not self.plan.steps:
            self.score = self.stages.add("score", "score", total)
            return self._band(scorecard)
        override = self.stages.add("overrides", "override", case(self._branches(self.plan.steps)))
        is_unknown = f"{override} = {self._literal(self.plan.default.id)}"
        self.score = self.stages.add("score", "score", case([(is_unknown, "NULL")], total))
        return f"COALESCE({override}, {self._band(scorecard)})"

    def _branches(self, steps: Iterable[Step]) -> list[tuple[str, str]]:
        return [(self._passes(step.tests), self._literal(step.answer.id)) for step in steps]

    def _passes(self, tests: Tests) -> str:
        return passes_all(self.stages, tests, self.cells)

    def _total(self, scorecard: Scorecard) -> str:
        """One NULL among the matches makes the sum NULL, so an unknown rule leaves no score."""
        addends = [self._literal(scorecard.scale.base)]
        for term in scorecard.terms:
            steps = (*term.match_steps(), *term.stopping_steps())
            branches = [
                (self._passes(step.tests), 1 if step.is_match else "NULL") for step in steps
            ]
            self.matches[term.rule.id] = self.stages.add("matches", term.rule.id, case(branches, 0))
            addends.append(f"{self._literal(term.rule.points)} * {self.matches[term.rule.id]}")
        return joined("+", addends)

    def _band(self, scorecard: Scorecard) -> str:
        literal, (lowest, *others) = self._literal, scorecard.bands
        branches = [(f"{self.score} IS NULL", literal(self.plan.default.id))]
        for band in reversed(others):
            branches.append((f"{self.score} >= {literal(band.from_score)}", literal(band.id)))
        return case(branches, literal(lowest.id))

    def _output(self, name: str) -> str:
        body = self.plan.body
        if name == "rule":
            return self.rule
        if isinstance(body, Scorecard) and self.score:
            if name == "score":
                return self.score
            if name == "risk":
                return f"COALESCE({self._of_answer(name)}, {self._risk_of_score(body.scale)})"
            if name == "reason" and body.costly_rules:
                return self._costliest_reasons(body)
        return self._of_answer(name)

    def _of_answer(self, output: str) -> str:
        """Look an output up by the answer's id. It is NULL for an answer that has none."""
        values = self.plan.values_of(output)
        # All the branches of a CASE must have one type.
        if any(isinstance(value, str) for value in values.values()):
            values = {rule_id: str(value) for rule_id, value in values.items()}
        literal = self._literal
        found = case([(literal(key), literal(each)) for key, each in values.items()], of=self.rule)
        is_fraction = output == "risk" or self.plan.term_types.get(output) == "number"
        return self.stages.dialect.cast(in_lines(found)) if is_fraction else found

    def _risk_of_score(self, scale: Scale) -> str:
        """This is `Scale.risk` in SQL."""
        literal, cast = self._literal, self.stages.dialect.cast
        doublings = f"({cast(self.score)} - ({literal(scale.score)})) / {literal(scale.double)}"
        # SQL Server has LEAST and GREATEST only from 2022, and its POWER of an integer is whole.
        limits = ((">", MOST_DOUBLINGS), ("<", -MOST_DOUBLINGS))
        clipped = case([(f"{doublings} {past} {end}", end) for past, end in limits], doublings)
        return f"1 / (1 + {literal(scale.odds)} * POWER({cast(2)}, {clipped}))"

    def _costliest_reasons(self, scorecard: Scorecard) -> str:
        """List the first few rules that took points. With none, the answer's own reason stays."""
        literal, dialect = self._literal, self.stages.dialect
        losses: list[str] = []
        phrases = []
        for rule in scorecard.costly_rules:
            is_lost, n_before = f"{self.matches[rule.id]} = 1", joined("+", losses or ["0"])
            has_room = f" AND {n_before} < {MOST_REASONS}" if len(losses) >= MOST_REASONS else ""
            branches = [(is_lost + has_room, literal(_SEPARATOR + rule.reason))]
            # Engines share no function that cuts text, so there the first phrase has no separator.
            if dialect.is_standard:
                branches.insert(0, (f"{is_lost} AND {n_before} = 0", literal(rule.reason)))
            phrases.append(case(branches, literal("")))
            losses.append(self.matches[rule.id])
        text = joined("+" if dialect.name == "tsql" else "||", phrases)
        if dialect.name == "mysql":
            text = f"CONCAT({', '.join(phrases)})"
        listed = self.stages.add("reasons", "points_lost", text)
        if not dialect.is_standard:
            # Every phrase starts with the separator, so the first separator is cut off.
            length = f"{dialect.call(exp.Length, this=listed)} + 1"
            listed = dialect.call(
                exp.Substring, this=listed, start=len(_SEPARATOR) + 1, length=length
            )
        has_lost = f"{self.is_among(scorecard.bands)} AND {joined('+', losses)} > 0"
        return case([(has_lost, listed)], self._of_answer("reason"))

    def _reason_codes(self) -> dict[str, str]:
        """Add a stage that finds each row's group, and one for each place. Give codes by output.

        The stages hold a code by its number, since an engine may take two texts for the same.
        """
        stages, literal, groups = self.stages, self._literal, self.plan.reason_groups
        codes = dict.fromkeys(reason.code for group in groups for reason in group.reasons)
        number_of = {code: number for number, code in enumerate(codes, start=1)}

        def where(conditions: list[str], reason: Reason) -> str:
            passed = [self._passes(reason.tests)] if reason.tests else []
            return joined("AND", [*conditions, *passed])

        branches = [
            (where([self.is_among(group.answers)], reason), number)
            for number, group in enumerate(groups, start=1)
            for reason in group.reasons
        ]
        row_group = stages.add(REASON_GROUP, "reason_group", case(branches))

        outputs = dict.fromkeys(CODE_COLUMNS, literal(""))
        earlier_places: list[str] = []
        for place, name in enumerate(CODE_COLUMNS):
            branches = []
            for number, reason in fillers_of_place(groups, place):
                code = number_of[reason.code]
                is_new = [f"{earlier} <> {code}" for earlier in earlier_places]
                branches.append((where([f"{row_group} = {number}", *is_new], reason), code))
            if branches:
                found = stages.add(f"code_{place + 1}", f"code_number_{place + 1}", case(branches))
                texts = [(number, literal(code)) for code, number in number_of.items()]
                outputs[name] = case(texts, literal(""), of=found)
                earlier_places.append(found)
        return outputs


def apply_in_spark(plan: DecisionPlan, frame: Any, prefix: str, with_codes: bool) -> Any:
    require_columns(plan.supplied, frame.columns, "for the rule book")
    query = DecisionQuery(plan, dialect_named("spark"))
    outputs = query.outputs(prefix, with_codes)
    refuse_clashes(frame.columns, outputs)
    own_columns = query.stages.carry_whole_row()
    frame = frame.alias(SOURCE)
    carried: list[str] = []
    for columns in query.stages.filled.values():
        frame = frame.selectExpr(*carried, *query.stages.items(columns))
        carried = ["*"]
    return frame.selectExpr(own_columns, *query.stages.items(outputs))
