"""A book after an edit: which of its counts, its tree and its sign-off still hold."""

from dataclasses import replace

from rulekit.counts import Sample, add_up
from rulekit.errors import warn
from rulekit.model.kinds import kind_of
from rulekit.model.kinds.points import band_positions
from rulekit.model.regions import Space, meet
from rulekit.rules import Rule, RuleBook

APPROVAL_FIELDS = ("reviewed_by", "approved_by", "approved_on")


def revise(old: RuleBook, draft: RuleBook) -> RuleBook:
    """`draft` has the new schema, rules and sign-off, and no counts or tree."""
    same_paths = {r.id: _meaning(old, r) for r in old.rules} == {
        r.id: _meaning(draft, r) for r in draft.rules
    }
    is_changed = _policy(old) != _policy(draft)
    ids = {rule.id for rule in draft.all_rules}
    signoff = dict(draft.signoff)
    if is_changed and signoff.keys() & set(APPROVAL_FIELDS):
        # Nothing shows whether an edit came before the signature or after it.
        warn(
            "The rules in this workbook were edited, so its sign-off was dropped. Sign the fresh "
            "workbook that `rulekit check --out` writes."
        )
        signoff = {name: value for name, value in signoff.items() if name not in APPROVAL_FIELDS}
    return replace(
        draft,
        samples=carried_samples(old, draft),
        tree=old.tree if same_paths else (),
        cutoffs=old.cutoffs if _policy(old)[1:] == _policy(draft)[1:] else None,
        signoff=signoff,
        retired=(*old.retired, *(rule.id for rule in old.all_rules if rule.id not in ids)),
        provenance=replace(old.provenance, edited=old.provenance.edited or is_changed),
    )


def carried_samples(old: RuleBook, new: RuleBook) -> dict[str, Sample]:
    """Those of the old book's counts that are true of the new one."""
    same_rows = _same_rows(old, new)
    return {name: _carried(each, old, new, same_rows) for name, each in old.samples.items()}


def _meaning(book: RuleBook, rule: Rule) -> frozenset[object]:
    """Whom a rule matches depends on its columns' levels and codes too."""
    return frozenset((each, book.schema[each.column]) for each in rule.conditions)


def _policy(book: RuleBook) -> tuple[object, ...]:
    """All that bears on a decision, with the overrides first."""

    def effect(rule: Rule) -> tuple[object, ...]:
        return rule.id, _meaning(book, rule), rule.outcome, rule.decision, rule.points

    gather = tuple if kind_of(book).rules_are_ordered else frozenset
    bands = [(effect(band), band.from_score) for band in book.bands]
    return (
        [effect(each) for each in book.overrides],
        gather(map(effect, book.rules)),
        bands,
        book.scale,
    )


def _same_rows(old: RuleBook, new: RuleBook) -> set[str]:
    """The overrides and rules that provably take the same rows as before."""
    before, after = _reach(old), _reach(new)
    same = {name for name, reach in after.items() if before.get(name) == reach}
    return same - {rule_id for pair in kind_of(new).overlaps(new) for rule_id in pair}


def _reach(book: RuleBook) -> dict[str, tuple[object, ...]]:
    """For each rule: whom it matches, and the earlier rules that could stop any of them."""
    rules = (*book.overrides, *book.rules)
    space = Space(book.schema, (each for rule in rules for each in rule.conditions))
    names = [axis.column.name for axis in space.axes]
    stoppers = [
        (_meaning(book, rule), space.open_region(rule.conditions))
        for rule in kind_of(book).ordered_rules(book)
    ]
    found: dict[str, tuple[object, ...]] = {}
    for position, rule in enumerate(rules):
        region, tested = space.region(rule.conditions), {each.column for each in rule.conditions}
        # In a column that the rule does not test, a value can always be unknown to a stopper.
        earlier = {
            meaning
            for meaning, stopped in stoppers[:position]
            if all(
                bits or name not in tested
                for bits, name in zip(meet(region, stopped), names, strict=True)
            )
        }
        is_points = rule.points is not None
        found[rule.id] = (_meaning(book, rule), set() if is_points else earlier, is_points)
    return found


def _carried(sample: Sample, old: RuleBook, new: RuleBook, same_rows: set[str]) -> Sample:
    by_rule = {name: counts for name, counts in sample.by_rule.items() if name in same_rows}
    if _policy(old) != _policy(new):
        sample = replace(sample, fidelity=None)

    def scoring(book: RuleBook) -> tuple[object, ...]:
        overrides = {rule.id for rule in book.overrides}
        return overrides, {(rule.id, rule.points, rule.risk) for rule in book.rules}, book.scale

    is_whole = old.default.id in sample.by_rule and scoring(old) == scoring(new)
    if not (is_whole and len(same_rows) == len(new.overrides) + len(new.rules)):
        return replace(sample, by_rule=by_rule, by_score=(), overridden=())
    by_rule[new.default.id] = sample.by_rule[old.default.id]
    if old.bands == new.bands:
        return replace(sample, by_rule=sample.by_rule)
    positions = band_positions(new.bands, [score for score, _ in sample.by_score])
    for index, band in enumerate(new.bands):
        held = zip(sample.by_score, positions, strict=True)
        by_rule[band.id] = add_up(counts for (_, counts), at in held if at == index)
    return replace(sample, by_rule=by_rule)
