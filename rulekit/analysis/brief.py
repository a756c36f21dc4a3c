"""`simplify` states a book's decisions in a few short rules, which are called its *brief*.

Each rule of the brief takes whole rules of the book (see `model/covering.py`). So whoever the book
decides gets the same decision and terms from the brief, and its counts are sums of the book's.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from rulekit._utils.formatting import listed
from rulekit._utils.values import fold
from rulekit.book.figures import counts_of
from rulekit.book.kinds import kind_of
from rulekit.errors import RulekitError, quoted, warn
from rulekit.model.conditions import accepted_numbers, levels_named_by
from rulekit.model.counts import Counts, Sample, add_up
from rulekit.model.covering import Part, short_list
from rulekit.model.reason_codes import ReasonCode
from rulekit.model.regions import Region, Space, meet
from rulekit.model.risk import DECISIONS, short
from rulekit.model.signoff import approvals_in, without_approvals
from rulekit.rules import Rule, Side, as_effects, shortest_form
from rulekit.scoring.rule_book import RuleBook, require_book
from rulekit.text.reasons import in_words_of

_MOST_RULES = 1_000
_MOST_SEARCH_STEPS = 10_000


def simplify(book: RuleBook) -> RuleBook:
    """State a tree or a list in brief: "Decline if ...; refer if ...; otherwise approve".

    The result is a list book. Whoever `book` decides gets the same decision and loan terms from it.
    Where an unknown value sends an applicant to the default rule of `book`, the brief decides only
    if the value could not have mattered. Policy rules stay as they are.

    Each rule stands for whole rules of `book`, and has the sum of their counts and the mean of
    their risks. Its reasons are worded from its own conditions, and it is not signed.
    """
    require_book(book)
    brief = brief_of(book)
    if not is_shorter(brief, book):
        warn("These rules cannot be stated in fewer conditions.")
        if kind_of(book).rules_are_ordered:
            return book
    if approvals_in(book.signoff):
        warn("The brief gives other risks and reasons than the signed book, so it is not signed.")
    if lost := _with_lost_wording(book, brief):
        warn(
            f"The brief lacks the reason or the code that was given to {listed(lost)}, because it "
            "merges rules that differ in them. Its reasons come from its conditions."
        )
    return brief


def is_shorter(brief: RuleBook, book: RuleBook) -> bool:
    has_fewer_rules = len(brief.rules) < len(book.rules)
    return has_fewer_rules or len(brief.all_conditions) < len(book.all_conditions)


def brief_of(book: RuleBook) -> RuleBook:
    """Do as `simplify` does, with no warnings."""
    _refuse_unsuitable(book)
    groups = dict(zip(_fresh_ids(book), _Shortener(book).groups(), strict=False))
    stands_for = {key: tuple(rule.id for rule in rules) for key, (_side, rules) in groups.items()}
    brief = replace(
        book,
        kind="list",
        rules=tuple(_merged(book, rule_id, *group) for rule_id, group in groups.items()),
        tree=(),
        reason_codes=_carried_codes(book, stands_for),
        signoff=without_approvals(book.signoff),
        signature=None,
        signoff_lapsed=False,
        retired=(*book.retired, *(rule.id for rule in book.rules)),
        samples={name: _summed(book, each, stands_for) for name, each in book.samples.items()},
        provenance=replace(book.provenance, stands_for=stands_for, tree_fault=None),
    )
    tested = brief.tested_columns
    profiles = {name: profile for name, profile in book.profiles.items() if name in tested}
    return in_words_of(replace(brief, profiles=profiles), book.lang)


def _refuse_unsuitable(book: RuleBook) -> None:
    if kind_of(book).has_score:
        raise RulekitError(
            f'Only a tree or a list can be simplified. A book of kind "{book.kind}" adds up points.'
        )
    if len(book.rules) > _MOST_RULES:
        raise RulekitError(f"A book of over {_MOST_RULES:,} rules is too large to simplify.")
    if book.overlap:
        raise RulekitError(
            f"Rules {listed(book.overlap)} overlap, so the book cannot be simplified. "
            "`rulekit check` shows where."
        )
    for rule in book.rules:
        for condition in rule.conditions:
            column = book.schema[condition.column]
            # Such a level is known to this condition, and unknown to the others on its column.
            if not column.pooled and (stray := levels_named_by([condition]) - {*column.levels}):
                raise RulekitError(
                    f"{rule.id} names {quoted(sorted(stray))}, which is not among the levels of "
                    f'"{column.name}". Add it to them before you simplify the book.'
                )


class _Shortener:
    """Turns a book's own rules into parts, and the regions that cover them back into conditions."""

    def __init__(self, book: RuleBook) -> None:
        self._book = book
        conditions = [condition for rule in book.rules for condition in rule.conditions]
        columns = [book.schema[name] for name in dict.fromkeys(c.column for c in conditions)]
        limits = [accepted_numbers(column) for column in columns if column.kind == "number"]
        self._space = space = Space(book.schema, [*conditions, *limits], _MOST_SEARCH_STEPS)
        # A blank counts as a known value in just those columns where a rule says what it does.
        stated = {condition.column for condition in conditions if condition.blank is not None}
        self._domain = tuple(
            known | axis.blank if axis.column.name in stated else known & ~axis.blank
            for known, axis in zip(space.known, space.axes, strict=True)
        )

    def groups(self) -> Iterator[tuple[Side, list[Rule]]]:
        """Give the conditions of each rule of the brief, and the book's rules that it takes."""
        rules, parts = self._parts()
        if not rules:
            raise RulekitError("No rule of this book can ever apply. `rulekit check` shows why.")
        for region, positions in short_list(self._space, self._domain, parts):
            if positions == [len(rules)]:  # a gap stays a gap
                continue
            taken = [rules[position] for position in positions]
            is_fixed = parts[positions[0]].is_fixed
            yield taken[0].conditions if is_fixed else self._conditions(region, taken[0]), taken

    def _parts(self) -> tuple[list[Rule], list[Part]]:
        """Give the rules that someone can reach and their parts, and last a part for any gap."""
        space, book = self._space, self._book
        is_list, ranks = kind_of(book).rules_are_ordered, _answer_ranks(book.rules)
        rules, parts = [], []
        earlier: list[Region] = []
        for position, rule in enumerate(book.rules):
            region = true = meet(space.region(rule.conditions), self._domain)
            blockers = tuple(earlier) if is_list else ()
            # A rule of a list also stops those for whom it is unknown. If it leaves a blank unknown
            # that other rules decide, only its own conditions stop exactly the same applicants.
            not_false = meet(space.open_region(rule.conditions), self._domain)
            if is_fixed := is_list and space.has_outside(not_false, [true, *blockers]):
                region = not_false
            if space.has_outside(region, blockers):
                rank = ranks[_answer(rule)]
                answer = (rank, position) if is_fixed else (rank,)
                rules.append(rule)
                parts.append(Part(region, blockers, answer, is_fixed))
                earlier.append(region)
        if space.has_outside(self._domain, earlier):
            parts.append(Part(self._domain, earlier, (len(ranks),)))
        return rules, parts

    def _conditions(self, region: Region, model: Rule) -> Side:
        """State a region, with its columns in the order in which the `model` rule tests them."""
        by_column = {
            axis.column.name: axis.condition(cells, all_cells)
            for axis, cells, all_cells in zip(self._space.axes, region, self._domain, strict=True)
            if cells != all_cells
        }
        conditions = tuple(
            shortest_form(by_column[each.column], self._book.schema[each.column])
            for each in model.conditions
            if each.column in by_column
        )
        # The search proved its claims of the region, so the conditions must hold exactly that.
        assert meet(self._space.region(conditions), self._domain) == region
        return conditions


def _answer(rule: Rule) -> object:
    """Give what rules must have in common to be merged."""
    return rule.decision, rule.outcome, frozenset(rule.terms.items())


def _answer_ranks(rules: Sequence[Rule]) -> dict[object, int]:
    """Put declines first and approvals last. Among equals, the answer with most rules is last."""
    n_rules = Counter(map(_answer, rules))

    def place(rule: Rule) -> tuple[int, int]:
        return -DECISIONS.index(rule.decision or "approve"), n_rules[_answer(rule)]

    answers = dict.fromkeys(map(_answer, sorted(rules, key=place)))
    return {answer: rank for rank, answer in enumerate(answers)}


def _fresh_ids(book: RuleBook) -> Iterator[str]:
    """Give S1, S2 and so on, without any id that the book has or once had."""
    taken = {fold(each) for each in (*(rule.id for rule in book.all_rules), *book.retired)}
    ids = (f"S{number}" for number in range(1, len(taken) + len(book.rules) + 1))
    return (each for each in ids if fold(each) not in taken)


def _merged(book: RuleBook, rule_id: str, conditions: Side, rules: list[Rule]) -> Rule:
    """Make one rule of several. Its risk and effects are their means, weighted by their loans."""
    weights = [counts.weight if (counts := counts_of(book, rule)) else 0.0 for rule in rules]

    def mean(values: list[float]) -> float:
        return fmean(values, weights if any(weights) else None)

    first, risk = rules[0], book.default.risk
    if book.has_decisions and not any(rule.id in book.awaiting_risk for rule in rules):
        risk = short(mean([rule.risk or 0.0 for rule in rules]))
    effects = [dict(rule.effects or ()) for rule in rules]
    measured = [each.column for each in conditions if all(each.column in own for own in effects)]
    shifts = {name: mean([own[name] for own in effects]) for name in measured}
    keeps_reason = all(rule.effects is None and rule.reason == first.reason for rule in rules)
    return replace(
        first,
        id=rule_id,
        conditions=conditions,
        risk=risk,
        effects=None if keeps_reason else as_effects(shifts),
        comment="\n".join(dict.fromkeys(rule.comment for rule in rules if rule.comment)),
        pinned=any(rule.pinned for rule in rules),
    )


def _summed(book: RuleBook, sample: Sample, stands_for: dict[str, tuple[str, ...]]) -> Sample:
    """A rule has no counts if an edit has outdated those of any rule that it stands for."""
    sources = {rule.id: (rule.id,) for rule in book.overrides} | stands_for
    sources[book.default.id] = (book.default.id,)

    def sums(counted: Mapping[str, Counts]) -> dict[str, Counts]:
        return {
            rule_id: add_up(counted[each] for each in ids if each in counted)
            for rule_id, ids in sources.items()
            if sample.by_rule.keys() >= set(ids) and not counted.keys().isdisjoint(ids)
        }

    extremes = sample.extremes
    if extremes:
        extremes = tuple(replace(each, by_rule=sums(each.by_rule)) for each in extremes)
    return replace(sample, by_rule=sums(sample.by_rule), fidelity=None, extremes=extremes)


def _carried_codes(
    book: RuleBook, stands_for: dict[str, tuple[str, ...]]
) -> tuple[ReasonCode, ...]:
    """A code for a whole rule passes to the brief's rule, if all that it stands for share it."""
    own_ids = {rule.id for rule in book.rules}
    codes = [each for each in book.reason_codes if each.rule not in own_ids]
    by_rule = {each.rule: each for each in book.reason_codes}
    for rule_id, ids in stands_for.items():
        if by_rule.keys() >= set(ids):
            shared = {replace(by_rule[each], rule=rule_id) for each in ids}
            codes += shared if len(shared) == 1 else ()
    return tuple(codes)


def _with_lost_wording(book: RuleBook, brief: RuleBook) -> list[str]:
    """Name the rules whose written reason or own code the brief does not give."""
    coded = {each.rule for each in (*book.reason_codes, *brief.reason_codes)}
    written = {rule.id for rule in book.rules if rule.effects is None and rule.reason}
    return [
        old_id
        for rule in brief.rules
        for old_id in (brief.provenance.stands_for or {})[rule.id]
        if (old_id in coded and rule.id not in coded)
        or (old_id in written and rule.effects is not None)
    ]
