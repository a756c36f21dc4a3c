"""This module finds the cheapest choices that win approval, as a 0-1 integer program.

Each column takes exactly one of its choices. Further variables say which rules those choices match,
and constraints require that an approving rule decides.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from rulekit.analysis.explanation.binary_program import BinaryProgram, LinearSum, Variable
from rulekit.analysis.explanation.choices import Choices
from rulekit.book.kinds import kind_of, scale_of
from rulekit.model.conditions import Condition
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook

RuleVariables = Mapping[str, Variable]  # by the rule's id


def choose_by_program(book: RuleBook, columns: Sequence[Choices]) -> list[int] | None:
    """Give the position of the choice for each column, or None if no choices reach approval."""
    program = BinaryProgram()
    variables = []
    # Each sum is 1 if the choice for the column makes the condition true, or not false.
    true: dict[Condition, LinearSum] = {}
    not_false: dict[Condition, LinearSum] = {}
    for column in columns:
        choices = [program.add_variable(cost) for cost in column.costs]
        program.require_exactly_one(choices)
        variables.append(choices)
        for sums, masks in ((true, column.true), (not_false, column.not_false)):
            for condition, mask in masks.items():
                sums[condition] = dict.fromkeys(itertools.compress(choices, mask), 1)

    rules = (*book.overrides, *book.rules)
    _require_approval(
        program,
        book,
        matches=_add_rule_variables(program, rules, true),
        may_match=_add_rule_variables(program, rules, not_false),
    )
    is_chosen = program.solve()
    if is_chosen is None:
        return None
    return [int(is_chosen[choices].argmax()) for choices in variables]


def _add_rule_variables(
    program: BinaryProgram, rules: Iterable[Rule], sums: Mapping[Condition, LinearSum]
) -> RuleVariables:
    """Add a variable for each rule, which is 1 when all the sums on one of its sides are."""
    variables = {}
    for rule in rules:
        sides = [program.add_conjunction([sums[each] for each in side]) for side in rule.sides]
        variables[rule.id] = program.add_disjunction(sides) if rule.alternatives else sides[0]
    return variables


def _require_approval(
    program: BinaryProgram, book: RuleBook, *, matches: RuleVariables, may_match: RuleVariables
) -> None:
    """Require that an approving rule or band decides the applicant.

    A rule's variable in `matches` is 1 if the rule is true, and in `may_match` if it is true or
    unknown.
    """
    approving = [rule for rule in book.deciders if rule.decision == "approve"]
    decides = {rule.id: program.add_variable() for rule in approving}
    program.require_exactly_one(list(decides.values()))
    # A rule can decide only if it matches.
    for rule_id in decides.keys() & matches.keys():
        program.require({decides[rule_id]: 1, matches[rule_id]: -1}, high=0)

    def any_decides(rules: Iterable[Rule]) -> LinearSum:
        return {decides[rule.id]: 1 for rule in rules if rule.id in decides}

    # An ordered rule that is true or unknown keeps every later rule from deciding.
    for index, rule in enumerate(kind_of(book).ordered_rules(book)):
        program.require(any_decides(book.deciders[index + 1 :]) | {may_match[rule.id]: 1}, high=1)
    if kind_of(book).has_score:
        # A band can decide only if no points rule is unknown.
        for rule in book.rules:
            rule_is_unknown: LinearSum = {may_match[rule.id]: 1, matches[rule.id]: -1}
            program.require(any_decides(book.bands) | rule_is_unknown, high=1)
        _require_score_in_band(program, book, matches=matches, decides=decides)


def _require_score_in_band(
    program: BinaryProgram, book: RuleBook, *, matches: RuleVariables, decides: RuleVariables
) -> None:
    """Require `floor <= points < ceiling` of the band that decides.

    For any other band, the same constraints relax to `lowest <= points <= highest`, which is
    always true.
    """
    points: LinearSum = {matches[rule.id]: rule.points or 0 for rule in book.rules}
    lowest = sum(min(rule_points, 0) for rule_points in points.values())
    highest = sum(max(rule_points, 0) for rule_points in points.values())
    cutoffs = [(band.from_score or 0) - scale_of(book).base for band in book.bands[1:]]
    floors, ceilings = [lowest, *cutoffs], [*cutoffs, highest + 1]
    for band, floor, ceiling in zip(book.bands, floors, ceilings, strict=True):
        if band.id in decides:
            program.require(points | {decides[band.id]: lowest - floor}, low=lowest)
            program.require(points | {decides[band.id]: highest - ceiling + 1}, high=highest)
