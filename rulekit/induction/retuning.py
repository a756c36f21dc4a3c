"""The search for the best few edits to a given policy: moved thresholds, and rules put in or out.

`rule_search` invents rules. Here the rules are given, and may be of any shape, since all that is
asked of one is its answer for each row. One pass over the rows scores every value of a threshold.
A limit such as "approve as many as today" blocks most single edits, so edits are also tried in
pairs: the pairs that look best if their effects add up are then checked exactly.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from rulekit._utils.values import Floats, Indices, Mask

APPROVE, PASSES = 0, 3  # an answer is one of the three decisions, or that the rule lets the row by

Form = tuple[int, ...] | None  # the position of each threshold's value, or None if the rule is out
Policy = tuple[Form, ...]
Knob = tuple[int, int | None]  # a rule's place and its dial, or None for putting it in or out
Merit = Callable[[Floats], Floats]  # of sums with the shape (..., n), and -inf for a forbidden one

# These follow the sums of the values.
N_CHANGES, N_ADDED, DISTANCE = -3, -2, -1

_N_PAIRS_CHECKED = 8
_MOST_PAIRS = 100_000
_MOST_ROUNDS = 20
_TINY = 1e-12


class Dial(NamedTuple):
    """A threshold with `n_values`, in rising order.

    From the position in `turns` on, a row has the answer that it has at the last value. Before
    that, it has the one that it has at the first.
    """

    turns: Indices
    n_values: int


class Editable(NamedTuple):
    """A rule that is `written` in one form, and is in today's policy unless it `is_new`."""

    answers: Callable[[tuple[int, ...]], Indices]
    dials: Sequence[Dial]
    written: tuple[int, ...]
    is_new: bool
    is_optional: bool

    @property
    def today(self) -> Form:
        return None if self.is_new else self.written

    def cost(self, form: Form) -> tuple[int, int, int]:
        """Count the changes and the added rules, and how many steps the thresholds have moved."""
        if form is None:
            return int(not self.is_new), 0, 0
        steps = [abs(now - was) for now, was in zip(form, self.written, strict=True)]
        return 1 if self.is_new else sum(map(bool, steps)), int(self.is_new), sum(steps)


class _Moves(NamedTuple):
    """Policies with their sums. Those that differ in only one threshold share a `knob`."""

    policies: list[Policy]
    sums: Floats
    knobs: list[Knob]


def decisions_of(rules: Sequence[Editable], policy: Policy, n_rows: int) -> Indices:
    pairs = zip(rules, policy, strict=True)
    return first_answers([rule.answers(form) for rule, form in pairs if form is not None], n_rows)


def first_answers(by_rule: Sequence[Indices], n_rows: int) -> Indices:
    """Give each row the answer of the first rule that stops it, or else an approval."""
    decisions: Indices = np.full(n_rows, APPROVE, np.int8)
    for answers in reversed(by_rule):
        decisions = _or_else(answers, decisions)
    return decisions


def _or_else(answers: Indices, later: Indices) -> Indices:
    return np.asarray(answers + (answers == PASSES) * (later - PASSES))  # quicker than `np.where`


def replaced(items: tuple[Any, ...], position: int, item: Any) -> tuple[Any, ...]:
    return (*items[:position], item, *items[position + 1 :])


class Retuner:
    """`values` has what each row adds to the sums, in the shape (3 decisions, rows, n)."""

    def __init__(self, rules: Sequence[Editable], values: Floats) -> None:
        self._rules, self._n_rows = rules, values.shape[1]
        self._values = values.reshape(-1, values.shape[2])
        self._moves = functools.lru_cache(256)(self._find_moves)
        self.sums = functools.lru_cache(1024)(self._add_up)

    def climb(self, policy: Policy, merit: Merit) -> Policy:
        """Make the best edit or pair of edits, until none gains. An edit may also be taken back."""
        for _ in range(_MOST_ROUNDS):
            moves = self._moves(policy)
            if not moves.policies:
                break
            pairs = _promising_pairs(moves, self.sums(policy), merit)
            best, highest = policy, float(merit(self.sums(policy)))
            for tried in (moves, *(self._moves(first, knob) for first, knob in pairs)):
                merits = merit(tried.sums)
                if merits.max(initial=-np.inf) > highest + _TINY:
                    best, highest = tried.policies[merits.argmax()], merits.max()
            if best == policy:
                break
            policy = best
        return policy

    def _add_up(self, policy: Policy) -> Floats:
        decisions = decisions_of(self._rules, policy, self._n_rows)
        totals = np.ones(self._n_rows) @ self._of(decisions, np.arange(self._n_rows))
        costs = [rule.cost(form) for rule, form in zip(self._rules, policy, strict=True)]
        sums: Floats = np.append(totals, np.sum([(0, 0, 0), *costs], axis=0))
        return sums

    def _of(self, decisions: Indices, rows: Indices) -> Floats:
        return np.asarray(self._values.take(decisions.astype(np.intp) * self._n_rows + rows, 0))

    def _find_moves(self, policy: Policy, only: Knob | None = None) -> _Moves:
        """Give the policies that are one edit away, or those that turn `only` that knob."""
        present = self.sums(policy)
        policies, sums, knobs = [], [], []
        for place, reaches, later in self._surroundings(policy):
            rule, form = self._rules[place], policy[place]
            dials: list[int | None] = [None] if rule.is_optional else []
            for dial in [*dials, *range(len(form or ()))]:
                if only not in (None, (place, dial)):
                    continue
                for other, shift in self._shifts(rule, form, dial, reaches, later):
                    policies.append(replaced(policy, place, other))
                    sums.append([*shift, *np.subtract(rule.cost(other), rule.cost(form))])
                    knobs.append((place, dial))
        return _Moves(policies, present + np.reshape(sums, (-1, len(present))), knobs)

    def _surroundings(self, policy: Policy) -> Iterator[tuple[int, Mask, Indices]]:
        """Yield each rule's place, the rows that reach it, and what the later rules decide."""
        answers = [self._answers(*each) for each in zip(self._rules, policy, strict=True)]
        later: list[Indices] = [np.full(self._n_rows, APPROVE, np.int8)]
        for each in answers[:0:-1]:
            later.append(_or_else(each, later[-1]))
        reaches = np.ones(self._n_rows, bool)
        for place, each in enumerate(answers):
            yield place, reaches, later.pop()
            reaches = reaches & (each == PASSES)

    def _answers(self, rule: Editable, form: Form) -> Indices:
        return np.full(self._n_rows, PASSES, np.int8) if form is None else rule.answers(form)

    def _shifts(
        self, rule: Editable, form: Form, dial: int | None, reaches: Mask, later: Indices
    ) -> list[tuple[Form, Floats]]:
        """Give the rule's other forms, each with what it would add to the sums."""

        def differences(first: Form, last: Form) -> tuple[Indices, Floats]:
            was, now = (_or_else(self._answers(rule, each), later) for each in (first, last))
            rows = np.flatnonzero(reaches & (was != now))
            return rows, self._of(now.take(rows), rows) - self._of(was.take(rows), rows)

        if dial is None or form is None:
            other = rule.written if form is None else None
            return [(other, differences(form, other)[1].sum(axis=0))]
        turns, n_values = rule.dials[dial]
        forms = [replaced(form, dial, position) for position in range(n_values)]
        rows, by_row = differences(forms[0], forms[-1])
        cells = (np.ones(len(rows)), turns.take(rows), np.arange(len(rows) + 1))
        running = (sparse.csc_array(cells, (n_values + 1, len(rows))) @ by_row).cumsum(axis=0)
        shifts = running[:-1] - running[form[dial]]
        return [(other, shift) for other, shift in zip(forms, shifts, strict=True) if other != form]


def _promising_pairs(moves: _Moves, present: Floats, merit: Merit) -> list[tuple[Policy, Knob]]:
    """Give the first edit and the second knob of the best pairs, one for each two knobs."""
    numbers = {knob: number for number, knob in enumerate(moves.knobs)}
    knobs = np.array([numbers[knob] for knob in moves.knobs])
    firsts = np.arange(0, len(knobs), len(knobs) ** 2 // _MOST_PAIRS + 1)
    merits = merit(moves.sums[firsts, None] + (moves.sums - present))
    merits[knobs[firsts, None] == knobs] = -np.inf
    pairs: list[tuple[Policy, Knob]] = []
    while len(pairs) < _N_PAIRS_CHECKED and merits.max() > -np.inf:
        row, second = np.unravel_index(merits.argmax(), merits.shape)
        pairs.append((moves.policies[firsts[row]], moves.knobs[second]))
        merits[np.ix_(knobs[firsts] == knobs[firsts[row]], knobs == knobs[second])] = -np.inf
    return pairs
