"""The decision plan is translated into the stages of a SQL query here."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, assert_never

from sqlglot import exp

from rulekit._utils.values import require_columns
from rulekit.book.steps import FirstMatch, Scorecard, Step
from rulekit.model.risk import MOST_DOUBLINGS, Scale
from rulekit.rules import Rule
from rulekit.scoring.plan import DecisionPlan, refuse_clashes
from rulekit.scoring.reason_plan import CODE_COLUMNS, Reason, ReasonGroup, fillers_of_place
from rulekit.scoring.sql.dialects import Dialect, dialect_named
from rulekit.scoring.sql.inputs import Cell, among, passes_all, read_columns
from rulekit.scoring.sql.stages import CELLS, SOURCE, Stages, binary, case, is_null, joined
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
        self.matches: dict[str, exp.Expr] = {}
        self.score: exp.Expr | None = None

        match plan.body:
            case FirstMatch():
                rule = case(self._branches(plan.steps), self._literal(plan.default.id))
            case Scorecard():
                rule = self._scorecard_rule(plan.body)
            case _:
                assert_never(plan.body)
        self.rule = self.stages.add("rules", "rule", rule)

    def outputs(self, prefix: str, with_codes: bool) -> dict[str, exp.Expr]:
        """Give the columns that `apply` gives, but for the note and `reason_1` to `reason_4`."""
        outputs = {name: self._output(name) for name in self.plan.outputs}
        if with_codes and self.plan.reason_groups:
            outputs |= _reason_codes(self.stages, self.plan.reason_groups, self.cells, self.rule)
        return {prefix + name: value for name, value in outputs.items()}

    def is_among(self, rules: Sequence[Rule]) -> exp.Expr:
        return among(self.rule, [self._literal(rule.id) for rule in rules])

    def _scorecard_rule(self, scorecard: Scorecard) -> exp.Expr:
        """Add the score, of which an unknown override leaves none, and give the answer's id."""
        total = self._total(scorecard)
        if not self.plan.steps:
            self.score = self.stages.add("score", "score", total)
            return self._band(scorecard, self.score)
        override = self.stages.add("overrides", "override", case(self._branches(self.plan.steps)))
        is_unknown = binary(exp.EQ, override, self._literal(self.plan.default.id))
        self.score = self.stages.add("score", "score", case([(is_unknown, exp.null())], total))
        return exp.Coalesce(this=override, expressions=[self._band(scorecard, self.score)])

    def _branches(self, steps: Iterable[Step]) -> list[tuple[exp.Expr, exp.Expr]]:
        return [(self._passes(step), self._literal(step.answer.id)) for step in steps]

    def _passes(self, step: Step) -> exp.Expr:
        return passes_all(self.stages, step.tests, self.cells)

    def _total(self, scorecard: Scorecard) -> exp.Expr:
        """One NULL among the matches makes the sum NULL, so an unknown rule leaves no score."""
        literal = self._literal
        addends = [literal(scorecard.scale.base)]
        for term in scorecard.terms:
            branches = [
                (self._passes(step), literal(1 if step.is_match else None))
                for step in (*term.match_steps(), *term.stopping_steps())
            ]
            matched = self.stages.add("matches", term.rule.id, case(branches, literal(0)))
            self.matches[term.rule.id] = matched
            addends.append(binary(exp.Mul, literal(term.rule.points), matched))
        return joined(exp.Add, addends)

    def _band(self, scorecard: Scorecard, score: exp.Expr) -> exp.Expr:
        literal = self._literal
        lowest, *others = scorecard.bands
        branches = [(is_null(score), literal(self.plan.default.id))]
        for band in reversed(others):
            branches.append((binary(exp.GTE, score, literal(band.from_score)), literal(band.id)))
        return case(branches, literal(lowest.id))

    def _output(self, name: str) -> exp.Expr:
        body = self.plan.body
        if name == "rule":
            return self.rule
        if isinstance(body, Scorecard) and self.score:
            if name == "score":
                return self.score
            if name == "risk":
                of_band = self._risk_of_score(body.scale, self.score)
                return exp.Coalesce(this=self._of_answer(name), expressions=[of_band])
            if name == "reason":
                return self._costliest_reasons(body)
        return self._of_answer(name)

    def _of_answer(self, output: str) -> exp.Expr:
        """Look an output up by the answer's id. It is NULL for an answer that has none."""
        values = self.plan.values_of(output)
        # All the branches of a CASE must have one type.
        if any(isinstance(value, str) for value in values.values()):
            values = {rule_id: str(value) for rule_id, value in values.items()}
        literal = self._literal
        found = case([(literal(key), literal(each)) for key, each in values.items()], of=self.rule)
        is_fraction = output == "risk" or self.plan.term_types.get(output) == "number"
        return exp.cast(found, "DOUBLE") if is_fraction else found

    def _risk_of_score(self, scale: Scale, score: exp.Expr) -> exp.Expr:
        """This is `Scale.risk` in SQL."""
        literal = self._literal
        ahead = binary(exp.Sub, exp.cast(score, "DOUBLE"), exp.Paren(this=literal(scale.score)))
        doublings = exp.Div(
            this=exp.Paren(this=ahead), expression=literal(scale.double), typed=True
        )
        # SQL Server has LEAST and GREATEST only from 2022, and its POWER of an integer is whole.
        limits = ((exp.GT, literal(MOST_DOUBLINGS)), (exp.LT, literal(-MOST_DOUBLINGS)))
        clipped = case([(binary(past, doublings, end), end) for past, end in limits], doublings)
        power = binary(exp.Pow, exp.cast(literal(2), "DOUBLE"), clipped)
        odds = binary(exp.Mul, literal(scale.odds), power)
        denominator = exp.Paren(this=binary(exp.Add, literal(1), odds))
        return exp.Div(this=literal(1), expression=denominator, typed=True)

    def _costliest_reasons(self, scorecard: Scorecard) -> exp.Expr:
        """List the first few rules that took points. With none, the answer's own reason stays."""
        literal, own_reason = self._literal, self._of_answer("reason")
        if not scorecard.costly_rules:
            return own_reason
        # Engines share no function that cuts text, so there the first phrase has no separator.
        is_standard = self.stages.dialect.is_standard
        losses: list[exp.Expr] = []
        phrases = []
        for rule in scorecard.costly_rules:
            is_listed = [binary(exp.EQ, self.matches[rule.id], literal(1))]
            if len(losses) >= MOST_REASONS:
                is_listed.append(binary(exp.LT, joined(exp.Add, losses), literal(MOST_REASONS)))
            branches = [(joined(exp.And, is_listed), literal(_SEPARATOR + rule.reason))]
            if is_standard:
                is_first = binary(exp.EQ, joined(exp.Add, losses or [literal(0)]), literal(0))
                branches.insert(
                    0, (joined(exp.And, [is_listed[0], is_first]), literal(rule.reason))
                )
            phrases.append(case(branches, literal("")))
            losses.append(self.matches[rule.id])
        listed = self.stages.add("reasons", "points_lost", joined(exp.DPipe, phrases))
        if not is_standard:
            # Every phrase starts with the separator, so the first separator is cut off.
            length = binary(exp.Add, exp.Length(this=listed), literal(1))
            listed = exp.Substring(this=listed, start=literal(len(_SEPARATOR) + 1), length=length)
        has_lost = binary(exp.GT, joined(exp.Add, losses), literal(0))
        is_in_band = self.is_among(scorecard.bands)
        return case([(joined(exp.And, [is_in_band, has_lost]), listed)], own_reason)


def _reason_codes(
    stages: Stages, groups: Sequence[ReasonGroup], cells: Mapping[str, Cell], rule: exp.Expr
) -> dict[str, exp.Expr]:
    """Add a stage that finds each row's group, and one for each place. Give the codes by output.

    The stages hold a code by its number, since an engine may take two texts for the same.
    """
    literal = stages.dialect.literal
    codes = dict.fromkeys(reason.code for group in groups for reason in group.reasons)
    number_of = {code: number for number, code in enumerate(codes, start=1)}

    def where(conditions: list[exp.Expr], reason: Reason) -> exp.Expr:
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


def apply_in_spark(plan: DecisionPlan, frame: Any, prefix: str, with_codes: bool) -> Any:
    require_columns(plan.supplied, frame.columns, "for the rule book")
    query = DecisionQuery(plan, dialect_named("spark"))
    outputs = query.outputs(prefix, with_codes)
    refuse_clashes(frame.columns, outputs)
    own_columns = query.stages.carry_whole_row(CELLS)
    frame = frame.alias(SOURCE)
    carried: list[str] = []
    for columns in query.stages.filled.values():
        frame = frame.selectExpr(*carried, *query.stages.items(columns))
        carried = ["*"]
    return frame.selectExpr(own_columns, *query.stages.items(outputs))
