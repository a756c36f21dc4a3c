"""What a rule book holds. This is data alone, so that every other layer can use it.

`RuleBook` adds the methods that apply and print a book.
"""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeVar

from rulekit._utils.language import Language
from rulekit.model.conditions import Condition, levels_named_by
from rulekit.model.counts import RECOUNT, TRAIN, Sample
from rulekit.model.loan_terms import TermType, term_types
from rulekit.model.nodes import Tree
from rulekit.model.profiles import Profile
from rulekit.model.provenance import Provenance
from rulekit.model.reason_codes import ReasonCode
from rulekit.model.risk import Cutoffs, Payoff, Scale
from rulekit.model.schema import Column, Schema
from rulekit.model.signoff import Signature, digest
from rulekit.rules import Band, Rule

Kind = Literal["tree", "list", "points", "scorecard"]


@dataclass(frozen=True, repr=False)
class Book:
    """The fields of a rule book, in the order in which book.json stores them.

    `samples` holds the counts on each table to which the book was applied, by the sample's name.
    `retired` ids belonged to deleted rules, and are never used again. `profiles` hold the spread
    of each used column in training, for `monitor`. `title` heads the report and the workbook, and
    books that differ only in it are equal. `earlier_payoff` keeps the gain and loss of cut-offs
    that have since been replaced or edited away.

    `signature` binds the approvals in `signoff` to the content, and `signoff_lapsed` says that
    they were dropped because that changed.
    """

    schema: Schema
    rules: tuple[Rule, ...]
    default: Rule
    _: KW_ONLY
    kind: Kind = "tree"
    title: str = field(default="", compare=False, metadata={"saved": True})
    overrides: tuple[Rule, ...] = ()
    bands: tuple[Band, ...] = ()
    scale: Scale | None = None
    reason_codes: tuple[ReasonCode, ...] = ()
    cutoffs: Cutoffs | None = None
    earlier_payoff: Payoff | None = None
    signoff: Mapping[str, str] = field(default_factory=dict)
    signature: Signature | None = None
    signoff_lapsed: bool = False
    retired: tuple[str, ...] = ()
    samples: Mapping[str, Sample] = field(default_factory=dict)
    profiles: Mapping[str, Profile] = field(default_factory=dict)
    lang: Language = "en"
    tree: Tree = ()
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def all_rules(self) -> tuple[Rule, ...]:
        """The overrides, the rules, any bands, and then the default."""
        return (*self.overrides, *self.rules, *self.bands, self.default)

    @property
    def deciders(self) -> tuple[Rule, ...]:
        """The rules that can be an applicant's `rule`, which is all but those that add points."""
        return tuple(rule for rule in self.all_rules if rule.points is None)

    def schema_for(self, rule: Rule) -> Schema:
        """Give the schema by which the rule is found to be true."""
        is_policy = any(rule.id == each.id for each in self.overrides)
        return policy_schema(self.schema, rule) if is_policy else self.schema

    @cached_property
    def term_types(self) -> dict[str, TermType]:
        """The type of each loan term that any rule has, in the order of their names."""
        return term_types(rule.terms for rule in self.all_rules)

    @property
    def has_decisions(self) -> bool:
        return self.schema.target.bad is not None

    @property
    def has_bad_rates(self) -> bool:
        """A book that follows a guide with no outcomes has decisions, but no bad rates."""
        return self.has_decisions and self.schema.target.is_observed

    @property
    def payoff(self) -> Payoff | None:
        """The gain and loss that were last given."""
        policy = self.cutoffs.policy if self.cutoffs else None
        return (policy.payoff if policy else None) or self.earlier_payoff

    @property
    def awaiting_risk(self) -> tuple[str, ...]:
        """The ids of edited rules, whose risk is the portfolio's until they are counted."""
        if not (self.provenance.edited and self.has_decisions):
            return ()
        counted = {rule_id for sample in self.samples.values() for rule_id in sample.by_rule}
        return tuple(
            rule.id
            for rule in (*self.overrides, *self.rules)
            if rule.risk == self.default.risk and rule.id not in counted
        )

    @cached_property
    def all_conditions(self) -> tuple[Condition, ...]:
        return tuple(condition for rule in self.all_rules for condition in rule.all_conditions)

    def conditions_on(self, name: str) -> list[Condition]:
        """List the distinct conditions that the rules set on one column."""
        return list(dict.fromkeys(each for each in self.all_conditions if each.column == name))

    @property
    def tested_columns(self) -> tuple[str, ...]:
        """The columns on which the rules have conditions, derived ones included."""
        tested = {condition.column for condition in self.all_conditions}
        return tuple(column.name for column in self.schema.all_columns if column.name in tested)

    @property
    def used_columns(self) -> tuple[str, ...]:
        """The columns that a table needs for `apply`. Parts stand in for a derived column."""
        return self.schema.supplied_columns(self.tested_columns)

    @property
    def columns_in_use(self) -> tuple[str, ...]:
        """The `used_columns`, followed by the derived ones that the rules test."""
        return tuple(dict.fromkeys([*self.used_columns, *self.tested_columns]))

    @property
    def current_samples(self) -> dict[str, Sample]:
        return {name: sample for name, sample in self.samples.items() if is_current(self, sample)}

    @cached_property
    def main_sample(self) -> str:
        """The sample whose figures are shown first.

        It is training, unless the book was edited and has since been counted on other rows.
        """
        current = self.current_samples
        return RECOUNT if RECOUNT in current and TRAIN not in current else TRAIN


AnyBook = TypeVar("AnyBook", bound=Book)


def policy_schema(schema: Schema, rule: Rule) -> Schema:
    """A policy rule that declines is true of a number outside the accepted range too."""
    if rule.decision != "decline":
        return schema
    tested = {condition.column for condition in rule.all_conditions}
    return schema.with_each(lambda column: column.unlimited if column.name in tested else column)


def is_current(book: Book, sample: Sample) -> bool:
    """Tell whether the sample has counts for every rule. An edit outdates some of them."""
    return all(rule.id in sample.by_rule for rule in book.all_rules)


def content_digest(book: Book, *, policy_risks: bool = True) -> str:
    """Hash what an approval is given for: all that bears on an applicant's answer and reasons.

    Counts, comments and the record of how the book was made are no part of that. A book may
    have been signed before it had `policy_risks`, which follow from its counts.
    """

    def uncommented(rules: tuple[Rule, ...]) -> list[Rule]:
        return [replace(rule, comment="", pinned=False) for rule in rules]

    overrides = book.overrides if policy_risks else without_risks(book.overrides)
    rules = (overrides, book.rules, book.bands, (book.default,))
    content: list[object] = [book.kind, book.schema, book.scale, *map(uncommented, rules)]
    if book.reason_codes:  # a book without them keeps the digest that it was signed with
        content.append(sorted(book.reason_codes, key=lambda each: each.key))
    return digest(content)


def without_risks(overrides: Iterable[Rule]) -> tuple[Rule, ...]:
    """A book that is given these works out their risks afresh, from its counts."""
    return tuple(replace(rule, risk=None) for rule in overrides)


def with_named_levels(column: Column, rules: Iterable[Rule]) -> Column:
    """List a level that only a rule names, or the screen would refuse it before the rule saw it."""
    if not column.screened:
        return column
    conditions = (condition for rule in rules for condition in rule.all_conditions)
    named = levels_named_by(each for each in conditions if each.column == column.name)
    return column if named.issubset(column.levels) else column.naming(named)
