"""Written rules become a book's overrides here, and the rows that they let through are found."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from rulekit._utils.values import Mask, fold
from rulekit.book.data import without_risks
from rulekit.errors import RulekitError
from rulekit.io.policy_files import WrittenRule
from rulekit.model.counts import TRAIN
from rulekit.model.risk import short
from rulekit.model.schema import Schema, Target
from rulekit.rules import DEFAULT_ID, Rule
from rulekit.scoring.deciding import decide
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.parser import ConditionParser
from rulekit.text.reasons import default_reason, reworded

PASS_ID = "PASS"
_MOST_FAULTS_SHOWN = 10


def policy_rules(
    written: Iterable[WrittenRule], parser: ConditionParser, target: Target
) -> tuple[Rule, ...]:
    """Read the rules. One with no reason has no `effects`, and is worded from its conditions."""
    rules = []
    faults: list[RulekitError] = []
    for each in written:
        if fold(each.id) in (fold(DEFAULT_ID), fold(PASS_ID)):
            raise RulekitError(f"{each.place}: the id {each.id} is the book's own. Choose another.")
        try:
            sides = parser.read(each.when, each.place)
        except RulekitError as fault:
            faults.append(fault)
            if len(faults) == _MOST_FAULTS_SHOWN:
                break
            continue
        if each.if_blank == "pass":
            sides = [
                tuple(replace(condition, blank=bool(condition.blank)) for condition in side)
                for side in sides
            ]
        rules.append(
            Rule(
                each.id,
                sides[0],
                target.outcome_of(each.decision),
                each.decision,
                reason=each.reason,
                effects=None if each.reason else (),
                alternatives=tuple(sides[1:]),
            )
        )
    if faults:
        raise RulekitError("\n".join(map(str, faults)))
    return tuple(rules)


def policy_book(
    schema: Schema, rules: Iterable[Rule], *, passing_risk: float, portfolio_risk: float
) -> RuleBook:
    """Make the book that tries the rules in order, and approves whoever passes them all."""
    good, bad = schema.target.outcomes
    everyone_else = Rule(PASS_ID, (), good, "approve", short(passing_risk), effects=())
    return RuleBook(
        schema,
        (reworded(everyone_else, schema),),
        Rule(
            DEFAULT_ID, (), bad, "refer", short(portfolio_risk), default_reason(schema), effects=()
        ),
        kind="list",
        overrides=tuple(reworded(rule, schema) for rule in rules),
    )


def with_policy_risks(book: RuleBook) -> RuleBook:
    """Give the policy rules and the default their risks, once the book is counted on all rows."""
    if not (book.overrides and book.has_bad_rates):
        return book
    default = replace(book.default, risk=short(book.samples[TRAIN].total.bad_rate))
    return replace(book, overrides=without_risks(book.overrides), default=default)


def who_passes(schema: Schema, rules: tuple[Rule, ...], table: pd.DataFrame) -> Mask:
    """Mark the rows for which every rule is false."""
    book = policy_book(schema, rules, passing_risk=0, portfolio_risk=0)
    passes: Mask = decide(book.plan, table).decider == len(rules)
    return passes
