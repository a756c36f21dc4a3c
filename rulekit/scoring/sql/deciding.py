"""The stages in which SQL decides each row, as `deciding` does in Python."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sqlglot import exp

from rulekit.errors import RulekitError
from rulekit.model.predicates import Step, known_levels, override_steps, own_steps, rule_steps
from rulekit.scale import MOST_DOUBLINGS
from rulekit.scoring.deciding import answer_fields, costly_rules, refuse_overlap
from rulekit.scoring.sql.dialects import Dialect
from rulekit.scoring.sql.inputs import CELLS, NUMBERS, Input, among, passes, read_level, read_number
from rulekit.scoring.sql.stages import SOURCE, Stages, binary, case, is_null, joined
from rulekit.text.reasons import MOST_REASONS

if TYPE_CHECKING:
    from rulekit.rules import Rule, RuleBook


class Deciding:
    """`rule` is each row's rule id. `placed` is its id before overrides, which gives the risk.

    In a points book, `matches` are 1, 0, or NULL where a rule cannot be judged.
    """

    def __init__(self, book: "RuleBook", dialect: Dialect) -> None:
        refuse_overlap(book)
        _refuse_like_names(book.used_columns, dialect)
        self.book, self.stages, self._literal = book, Stages(dialect), dialect.literal
        self.stages.reserve(CELLS, NUMBERS)
        self.inputs = {name: self._read(name) for name in book.used_columns}
        self.matches: dict[str, exp.Expr] = {}
        self.score: exp.Expr | None = None
        default = self._literal(book.default.id)
        override = None
        if book.overrides:
            override = self.stages.add("overrides", "override", self._first(override_steps(book)))
        if book.scale:
            self.score = self.stages.add("score", "score", self._total(override))
            placed = self._band(self.score)
        else:
            placed = self._first(rule_steps(book), default)
            if override:
                placed = exp.Case(
                    ifs=[self._unless_judged(override, default), *placed.args.get("ifs", ())],
                    default=default,
                )
        self.rule = self.placed = self.stages.add("rules", "rule", placed)
        if override:
            final = exp.Coalesce(this=override, expressions=[self.placed])
            self.rule = self.stages.add("decided", "final_rule", final)

    def answers(self, prefix: str) -> dict[str, exp.Expr]:
        """The columns of `apply`, but for the note."""
        book = self.book
        answers = {"rule": self.rule, "reason": self._reason()}
        if book.has_decisions:
            answers |= {"decision": self._field("decision"), "risk": self._risk()}
        else:
            answers["outcome"] = self._field("outcome")
        if self.score:
            answers["score"] = self.score
        return {prefix + name: answers[name] for name in answer_fields(book)}

    def keep_own_columns(self) -> str:
        """Carry the table's row through the stages, and give what selects its columns again."""
        dialect = self.stages.dialect
        whole = dialect.fill(dialect.whole_row, dialect.name_of(SOURCE))
        row = self.stages.add(CELLS, "own_columns", whole)
        return f"{dialect.write(row)}.*"

    def is_among(self, rules: Sequence["Rule"]) -> exp.Expr:
        return among(self.rule, [self._literal(rule.id) for rule in rules])

    def _read(self, name: str) -> Input:
        column = self.book.schema[name]
        if column.kind == "number":
            return read_number(self.stages, name)
        return read_level(self.stages, name, known_levels(self.book, column), column.spellings)

    def _when(self, step: Step) -> exp.Expr:
        tests = [passes(self.stages, each, self.inputs[each.column.name]) for each in step.tests]
        return joined(exp.And, tests or [binary(exp.EQ, self._literal(1), self._literal(1))])

    def _first(self, steps: list[Step], default: exp.Expr | None = None) -> exp.Expr:
        ids = [(step.rule if step.is_met else self.book.default).id for step in steps]
        nothing = None if steps else exp.cast(exp.null(), "TEXT")
        branches = zip(map(self._when, steps), map(self._literal, ids), strict=True)
        return case(branches, default or nothing)

    def _unless_judged(self, override: exp.Expr, then: exp.Expr) -> exp.If:
        return exp.If(this=binary(exp.EQ, override, self._literal(self.book.default.id)), true=then)

    def _total(self, override: exp.Expr | None) -> exp.Expr:
        assert self.book.scale
        terms = [self._literal(self.book.scale.base)]
        for rule in self.book.rules:
            steps = own_steps(self.book, rule)
            branches = [(self._when(e), self._literal(1 if e.is_met else None)) for e in steps]
            match = self.stages.add("matches", rule.id, case(branches, self._literal(0)))
            self.matches[rule.id] = match
            terms.append(binary(exp.Mul, self._literal(rule.points), match))
        total = joined(exp.Add, terms)
        if override:
            return exp.Case(ifs=[self._unless_judged(override, exp.null())], default=total)
        return total

    def _band(self, score: exp.Expr) -> exp.Expr:
        lowest, *others = self.book.bands
        branches = [(is_null(score), self._literal(self.book.default.id))]
        branches += [
            (binary(exp.GTE, score, self._literal(band.from_score)), self._literal(band.id))
            for band in reversed(others)
        ]
        return case(branches, self._literal(lowest.id))

    def _field(self, field: str) -> exp.Expr:
        values = [getattr(rule, field) for rule in self.book.deciders]
        if any(isinstance(each, str) for each in values):
            values = [str(each) for each in values]
        ids = (self._literal(rule.id) for rule in self.book.deciders)
        return case(zip(ids, map(self._literal, values), strict=True), of=self.rule)

    def _risk(self) -> exp.Expr:
        book, literal = self.book, self._literal
        if not (book.scale and self.score):
            risks = [(literal(rule.id), literal(rule.risk)) for rule in book.rules]
            return exp.cast(case(risks, literal(book.default.risk), self.placed), "DOUBLE")
        score, scale = exp.cast(self.score, "DOUBLE"), book.scale
        ahead = exp.Paren(this=binary(exp.Sub, score, exp.Paren(this=literal(scale.score))))
        doublings: exp.Expr = exp.Div(this=ahead, expression=literal(scale.double), typed=True)
        for kind, limit in ((exp.Least, MOST_DOUBLINGS), (exp.Greatest, -MOST_DOUBLINGS)):
            doublings = kind(this=doublings, expressions=[literal(limit)], ignore_nulls=True)
        odds = binary(exp.Mul, literal(scale.odds), binary(exp.Pow, literal(2), doublings))
        whole = exp.Paren(this=binary(exp.Add, literal(1), odds))
        risk = exp.Div(this=literal(1), expression=whole, typed=True)
        return case([(is_null(self.score), exp.cast(literal(book.default.risk), "DOUBLE"))], risk)

    def _reason(self) -> exp.Expr:
        """In a band, the first few rules that took points. Each brings its own separator."""
        literal, own, lost, phrases = self._literal, self._field("reason"), list[exp.Expr](), []
        for rule in costly_rules(self.book) if self.score else ():
            named = [binary(exp.EQ, self.matches[rule.id], literal(1))]
            if len(lost) >= MOST_REASONS:
                named.append(binary(exp.LT, joined(exp.Add, lost), literal(MOST_REASONS)))
            phrases.append(
                case([(joined(exp.And, named), literal(f"; {rule.reason}"))], literal(""))
            )
            lost.append(self.matches[rule.id])
        if not phrases:
            return own
        text = self.stages.add("reasons", "points_lost", joined(exp.DPipe, phrases))
        length = binary(exp.Add, exp.Length(this=text), literal(1))
        has_lost = binary(exp.GT, joined(exp.Add, lost), literal(0))
        costliest = exp.Substring(this=text, start=literal(len("; ") + 1), length=length)
        return case([(joined(exp.And, [self.is_among(self.book.bands), has_lost]), costliest)], own)


def _refuse_like_names(names: Sequence[str], dialect: Dialect) -> None:
    seen: dict[object, str] = {}
    for name in names:
        key = name.encode()[:63] if dialect.name == "postgres" else name.lower()
        if seen.setdefault(key, name) != name:
            raise RulekitError(
                f'{dialect.name} SQL cannot tell the columns "{seen[key]}" and "{name}" apart. '
                "Rename one, and learn the book again."
            )
