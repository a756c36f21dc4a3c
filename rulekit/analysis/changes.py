"""This module describes the differences between two books, in one sentence each."""

from collections.abc import Iterator, Mapping, Sequence

from rulekit._utils.formatting import listed, percent
from rulekit._utils.language import _
from rulekit._utils.values import spell
from rulekit.book.kinds import kind_of
from rulekit.model.reason_codes import ReasonCode
from rulekit.rules import Rule
from rulekit.scoring.code_uses import when_words
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import answer, conditions_text, hit_policy
from rulekit.text.loan_terms import term_words, terms_text
from rulekit.text.wording import accepted_words, describe, formula_text, predicate

# A rule's id and a sentence about it. The id is empty if the change is to the book as a whole.
Change = tuple[str, str]


def describe_changes(old: RuleBook, new: RuleBook) -> Iterator[Change]:
    if (old.kind, old.scale) != (new.kind, new.scale):
        yield "", _("How the rules combine has changed: {policy}", policy=hit_policy(new))
    yield from _column_changes(old, new)
    old_id_of = _pair_rules(old, new)
    yield from _rule_changes(old, new, old_id_of)
    yield from _order_changes(old.overrides, new.overrides, old_id_of)
    if kind_of(new).rules_are_ordered:
        yield from _order_changes(old.rules, new.rules, old_id_of)
    yield from _code_changes(old, new)


def _code_changes(old: RuleBook, new: RuleBook) -> Iterator[Change]:
    before, after = ({each.key: each for each in book.reason_codes} for book in (old, new))
    for key, code in (before | after).items():
        if before.get(key) != after.get(key):
            name = code.name if code.when == "any" else f"{code.name} ({when_words(code.when)})"
            sentence = _(
                "The reason code of {name} was {before}, and is now {after}.",
                name=name,
                before=_code_words(before.get(key)),
                after=_code_words(after.get(key)),
            )
            yield code.rule, sentence


def _code_words(code: ReasonCode | None) -> str:
    if code is None:
        return _("none")
    return f'{code.code} "{code.text}"' if code.text else code.code


def _column_changes(old: RuleBook, new: RuleBook) -> Iterator[Change]:
    for name in new.tested_columns:
        formula = new.schema[name].formula
        if formula and name in old.tested_columns and formula != old.schema[name].formula:
            yield "", _("{column} is now {formula}.", column=name, formula=formula_text(formula))
    for name in new.columns_in_use:
        if name in old.columns_in_use and old.schema[name].accepted != new.schema[name].accepted:
            before, after = (accepted_words(b.schema[name]) or _("any number") for b in (old, new))
            sentence = _("{column} now accepts {after}, not {before}.")
            yield "", sentence.format(column=name, before=before, after=after)
    for name in new.used_columns:
        if name not in old.used_columns:
            yield "", _("{column} is now needed.", column=name)
            continue
        had, has = _known_values(old, name), _known_values(new, name)
        if had != has:
            sentence = _(
                "Known values of {column}: added {gained}; removed {lost}.",
                column=name,
                gained=", ".join(sorted(has - had)) or _("none"),
                lost=", ".join(sorted(had - has)) or _("none"),
            )
            yield "", sentence


def _known_values(book: RuleBook, name: str) -> set[str]:
    column = book.schema[name]
    codes = (spell(column.as_given(code)) for code in column.special)
    return {*column.known_levels, *codes, *([_("any other")] if column.pooled else [])}


def _pair_rules(old: RuleBook, new: RuleBook) -> dict[str, str]:
    """Map the id of each rule in `new` to the id of the same rule in `old`, where there is one.

    Versions of one book are paired by id. Books that were learned separately use the same ids for
    different rules, so they are paired by their conditions. A policy rule's id is the user's own,
    so it is also the same rule if it keeps its id and its columns.
    """
    if _origin(old) == _origin(new):
        old_ids = {rule.id for rule in old.all_rules}
        return {rule.id: rule.id for rule in new.all_rules if rule.id in old_ids}
    old_id_by_key = {_conditions_key(old, rule): rule.id for rule in old.all_rules}
    new_keys = {rule.id: _conditions_key(new, rule) for rule in new.all_rules}
    pairs = {each: old_id_by_key[key] for each, key in new_keys.items() if key in old_id_by_key}
    unpaired = {rule.id: _columns(rule) for rule in old.overrides if rule.id not in pairs.values()}
    moved = [rule.id for rule in new.overrides if unpaired.get(rule.id) == _columns(rule)]
    return dict(zip(moved, moved, strict=True)) | pairs


def _columns(rule: Rule) -> set[str]:
    return {condition.column for condition in rule.all_conditions}


def _origin(book: RuleBook) -> tuple[object, ...]:
    settings = {**book.provenance.settings, "terms": None, "reasons": None}  # these change no id
    return book.kind, book.provenance.fingerprint, settings


def _conditions_key(book: RuleBook, rule: Rule) -> object:
    """Identify a rule by its conditions or, if it has none (as a band has none), by its wording."""
    return _side_sets(rule) if rule.conditions else conditions_text(book, rule)


def _rule_changes(old: RuleBook, new: RuleBook, old_id_of: Mapping[str, str]) -> Iterator[Change]:
    for rule in old.all_rules:
        if rule.id not in old_id_of.values():
            yield rule.id, _("Deleted: {rule}.", rule=_rule_text(old, rule))
    old_rules = {rule.id: rule for rule in old.all_rules}
    for rule in new.all_rules:
        if rule.id in old_id_of:
            for sentence in _rule_edits(old, old_rules[old_id_of[rule.id]], new, rule):
                yield rule.id, sentence
        else:
            sentence = _("New policy rule: {rule}.") if rule in new.overrides else _("New: {rule}.")
            yield rule.id, sentence.format(rule=_rule_text(new, rule))


def _order_changes(
    old_rules: Sequence[Rule], new_rules: Sequence[Rule], old_id_of: Mapping[str, str]
) -> Iterator[Change]:
    """Report a new order among the rules that are in both sequences."""
    old_place = {rule.id: place for place, rule in enumerate(old_rules)}
    kept = [rule.id for rule in new_rules if old_id_of.get(rule.id) in old_place]
    if kept != sorted(kept, key=lambda rule_id: old_place[old_id_of[rule_id]]):
        yield "", _("The order is now {rules}.", rules=listed(kept))


def _rule_text(book: RuleBook, rule: Rule) -> str:
    text = _(
        "if {conditions} then {answer}",
        conditions=conditions_text(book, rule),
        answer=answer(rule).lower(),
    )
    return f"{text} ({terms_text(rule)})" if rule.terms else text


def _rule_edits(old: RuleBook, old_rule: Rule, new: RuleBook, new_rule: Rule) -> Iterator[str]:
    """Describe how one rule differs between the two books."""
    if old_rule.id != new_rule.id:
        yield _("Was {rule}.", rule=old_rule.id)
    is_override = new_rule in new.overrides
    if is_override != (old_rule in old.overrides):
        yield _("Now a policy rule.") if is_override else _("No longer a policy rule.")
    yield from _condition_edits(old, old_rule, new, new_rule)
    if answer(old_rule) != answer(new_rule):
        before, after = answer(old_rule).lower(), answer(new_rule).lower()
        yield _("Changed from {before} to {after}.", before=before, after=after)
    for name in sorted({*old_rule.terms, *new_rule.terms}):
        if old_rule.terms.get(name) != new_rule.terms.get(name):
            before, after = (term_words(rule.terms.get(name)) for rule in (old_rule, new_rule))
            yield _was_and_is(name, before, after)
    before, after = percent(old_rule.risk), percent(new_rule.risk)
    if before != after and _side_sets(old_rule) == _side_sets(new_rule):
        yield _("Its risk was {before}, and is now {after}.", before=before, after=after)
    # A generated reason only follows the rule, so its wording is no edit of its own.
    has_written_reason = old_rule.effects is None or new_rule.effects is None
    if has_written_reason and old_rule.reason != new_rule.reason:
        yield _('The reason is now "{reason}".', reason=new_rule.reason)
    if new_rule.comment and old_rule.comment != new_rule.comment:
        yield _("Comment: {comment}", comment=new_rule.comment)


def _side_sets(rule: Rule) -> frozenset[object]:
    return frozenset(map(frozenset, rule.sides))


def _condition_edits(old: RuleBook, old_rule: Rule, new: RuleBook, new_rule: Rule) -> Iterator[str]:
    if old_rule.alternatives or new_rule.alternatives or new_rule in new.bands:
        before, after = conditions_text(old, old_rule), conditions_text(new, new_rule)
        has_moved = new_rule in new.bands and before != after
        if has_moved or _side_sets(old_rule) != _side_sets(new_rule):
            sentence = _("Was for when {before}, and is now for when {after}.")
            yield sentence.format(before=before, after=after)
        return
    old_conditions = {condition.column: condition for condition in old_rule.conditions}
    new_conditions = {condition.column: condition for condition in new_rule.conditions}
    for name in old_conditions | new_conditions:
        if name not in new_conditions:
            text = describe(old_conditions[name], old.schema[name])
            yield _("No longer needs: {condition}.", condition=text)
        elif name not in old_conditions:
            text = describe(new_conditions[name], new.schema[name])
            yield _("Now also needs: {condition}.", condition=text)
        elif old_conditions[name] != new_conditions[name]:
            before = predicate(old_conditions[name], old.schema[name])
            after = predicate(new_conditions[name], new.schema[name])
            if before == after:  # the wording does not show whether a blank fails or is unknown
                refers = new_conditions[name].blank is None
                after += _(" (a blank is now referred)") if refers else _(" (a blank now fails)")
            yield _was_and_is(new.schema[name].title, before, after)


def _was_and_is(column: str, before: str, after: str) -> str:
    sentence = _("{column} was {before}, and is now {after}.")
    return sentence.format(column=column, before=before, after=after)
