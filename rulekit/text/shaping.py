"""The steps that shaped a tree are put into words here."""

from typing import assert_never

from rulekit._utils.formatting import number
from rulekit._utils.language import _
from rulekit.book.shaping import ShapingStep
from rulekit.text.wording import decision_word


def step_text(step: ShapingStep) -> str:
    """Word a step, as in "Where Records = 'yes': split on Income at 100, 200."."""
    if not step.node:
        return _("At the root: {action}.", action=_action_text(step))
    conditions = [f"({each})" if " OR " in each else each for each in step.node]
    where = step.node[0] if len(conditions) == 1 else " AND ".join(conditions)
    return _("Where {conditions}: {action}.", conditions=where, action=_action_text(step))


def _action_text(step: ShapingStep) -> str:
    match step.action:
        case "split":
            return _(", ").join([_split_text(step), *_blanks_text(step)])
        case "move":
            return _(", ").join([_move_text(step), *_blanks_text(step)])
        case "prune":
            return _("pruned")
        case "grow":
            return _("grown to at most {n} rules", n=step.max_rules)
        case "decide":
            return _("decision set to {decision}", decision=decision_word(step.decision or ""))
        case _:
            assert_never(step.action)


def _split_text(step: ShapingStep) -> str:
    if step.at:
        return _("split on {column} at {cuts}", column=step.column, cuts=_cuts_text(step))
    if step.groups:
        return _("split on {column} into {groups}", column=step.column, groups=_groups_text(step))
    if step.at is not None:
        return _("split on {column}", column=step.column)
    return _("given the best split on {column}", column=step.column)


def _move_text(step: ShapingStep) -> str:
    if step.at:
        return _("cut on {column} moved to {cuts}", column=step.column, cuts=_cuts_text(step))
    if step.groups:
        return _("{column} regrouped as {groups}", column=step.column, groups=_groups_text(step))
    return _("split on {column} kept", column=step.column)


def _cuts_text(step: ShapingStep) -> str:
    return " | ".join(map(number, sorted(step.at or ())))


def _groups_text(step: ShapingStep) -> str:
    return " | ".join(", ".join(group) or _("any other") for group in step.groups or ())


def _blanks_text(step: ShapingStep) -> list[str]:
    if step.blanks is None:
        return []
    if step.blanks == "own":
        return [_("with blanks in a branch of their own")]
    return [_("with blanks in branch {n}", n=step.blanks + 1)]  # readers count from 1
