"""What differs between two books, in words."""

from collections.abc import Iterator

from rulekit._utils.formatting import listed, percent
from rulekit._utils.language import _
from rulekit._utils.values import spell
from rulekit.model.kinds import kind_of
from rulekit.rules import Rule, RuleBook
from rulekit.text.listing import answer, conditions_text, hit_policy
from rulekit.text.wording import describe, predicate


def changes(old: RuleBook, new: RuleBook) -> Iterator[tuple[str, str]]:
    """(rule id or "", sentence)"""
    if (old.kind, old.scale) != (new.kind, new.scale):
        yield "", _("How the rules combine has changed: {policy}", policy=hit_policy(new))
    for name in new.used_columns:
        if name not in old.used_columns:
            yield "", _("{column} is now needed.", column=name)
        elif (was := _values(old, name)) != (now := _values(new, name)):
            gained, lost = (", ".join(sorted(each)) or _("none") for each in (now - was, was - now))
            yield (
                "",
                _(
                    "Known values of {column}: added {gained}; removed {lost}.",
                    column=name,
                    gained=gained,
                    lost=lost,
                ),
            )
    pairs = _paired(old, new)
    for rule in old.all_rules:
        if rule.id not in pairs.values():
            yield rule.id, _("Deleted: {rule}.", rule=_in_full(old, rule))
    before = {rule.id: rule for rule in old.all_rules}
    for rule in new.all_rules:
        if rule.id in pairs:
            for words in _differences(old, before[pairs[rule.id]], new, rule):
                yield rule.id, words
        elif rule in new.overrides:
            yield rule.id, _("New override: {rule}.", rule=_in_full(new, rule))
        else:
            yield rule.id, _("New: {rule}.", rule=_in_full(new, rule))
    ordered = [(old.overrides, new.overrides)]
    if kind_of(new).rules_are_ordered:
        ordered.append((old.rules, new.rules))
    for first, second in ordered:
        kept = [rule.id for rule in second if pairs.get(rule.id) in {each.id for each in first}]
        order = [rule.id for rule in first if rule.id in {pairs[each] for each in kept}]
        if order != [pairs[each] for each in kept]:
            yield "", _("The order is now {rules}.", rules=listed(kept))


def _paired(old: RuleBook, new: RuleBook) -> dict[str, str]:
    """New id to old id. Books that were learned apart use the same ids for different rules."""
    origins = [
        (each.kind, each.provenance.fingerprint, each.provenance.settings) for each in (old, new)
    ]
    if origins[0] == origins[1]:
        ids = {rule.id for rule in old.all_rules}
        return {rule.id: rule.id for rule in new.all_rules if rule.id in ids}
    by_words = {_key(old, rule): rule.id for rule in old.all_rules}
    return {
        rule.id: by_words[key] for rule in new.all_rules if (key := _key(new, rule)) in by_words
    }


def _key(book: RuleBook, rule: Rule) -> object:
    return frozenset(rule.conditions) or conditions_text(book, rule)


def _values(book: RuleBook, name: str) -> set[str]:
    column = book.schema[name]
    return {*column.levels, *map(spell, column.special), *[_("any other")] * column.pooled}


def _in_full(book: RuleBook, rule: Rule) -> str:
    return _(
        "if {conditions} then {answer}",
        conditions=conditions_text(book, rule),
        answer=answer(rule).lower(),
    )


def _differences(old: RuleBook, was: Rule, new: RuleBook, now: Rule) -> Iterator[str]:
    if was.id != now.id:
        yield _("Was {rule}.", rule=was.id)
    if (was in old.overrides) != (now in new.overrides):
        yield _("Now an override.") if now in new.overrides else _("No longer an override.")
    first, second = ({each.column: each for each in rule.conditions} for rule in (was, now))
    for name in dict.fromkeys([*first, *second]):
        if name not in second:
            yield _(
                "No longer needs: {condition}.", condition=describe(first[name], old.schema[name])
            )
        elif name not in first:
            yield _(
                "Now also needs: {condition}.", condition=describe(second[name], new.schema[name])
            )
        elif first[name] != second[name]:
            before, after = (
                predicate(first[name], old.schema[name]),
                predicate(second[name], new.schema[name]),
            )
            if before == after:
                after += (
                    _(" (a blank is now referred)")
                    if second[name].blank is None
                    else _(" (a blank now fails)")
                )
            yield _(
                "{column} was {before}, and is now {after}.",
                column=new.schema[name].title,
                before=before,
                after=after,
            )
    if now in new.bands and conditions_text(old, was) != conditions_text(new, now):
        yield _(
            "Was for when {before}, and is now for when {after}.",
            before=conditions_text(old, was),
            after=conditions_text(new, now),
        )
    if answer(was) != answer(now):
        yield _(
            "Changed from {before} to {after}.",
            before=answer(was).lower(),
            after=answer(now).lower(),
        )
    if first == second and percent(was.risk) != percent(now.risk):
        yield _(
            "Its risk was {before}, and is now {after}.",
            before=percent(was.risk),
            after=percent(now.risk),
        )
    if was.reason != now.reason and None in (was.effects, now.effects):
        yield _('The reason is now "{reason}".', reason=now.reason)
    if was.comment != now.comment and now.comment:
        yield _("Comment: {comment}", comment=now.comment)
