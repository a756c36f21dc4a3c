"""This module words the steps that shaped a tree, and the edits after which it is no tree."""

from collections.abc import Mapping, Sequence
from typing import Any, assert_never

from rulekit._utils.bounds import OVERALL
from rulekit._utils.formatting import listed, number
from rulekit._utils.language import _
from rulekit.book.data import Book
from rulekit.book.shaping import ShapingStep
from rulekit.model.provenance import RuleEdit, TreeFault
from rulekit.text.wording import decision_word

_MOST_NAMED = 6


def step_text(step: ShapingStep) -> str:
    """Word a step, as in "Where Records = 'yes': split on Income at 100, 200."."""
    if step.action == "cutoffs":
        return _("Cut-offs chosen: {target}.", target=_action_text(step))
    if not step.node:
        return _("At the root: {action}.", action=_action_text(step))
    conditions = [f"({each})" if " OR " in each else each for each in step.node]
    where = step.node[0] if len(conditions) == 1 else " AND ".join(conditions)
    return _("Where {conditions}: {action}.", conditions=where, action=_action_text(step))


def _action_text(step: ShapingStep) -> str:
    match step.action:
        case "split" | "move":
            return _(", ").join([_split_text(step), *_blanks_text(step)])
        case "prune":
            return _("pruned")
        case "grow":
            return _("grown to at most {n} rules", n=step.max_rules)
        case "decide":
            return _("decision set to {decision}", decision=decision_word(step.decision or ""))
        case "cutoffs":
            typed = ((name, typed_target(name, aim)) for name, aim in (step.target or {}).items())
            return _(", ").join(f"{target_titles()[name].lower()} {text}" for name, text in typed)
        case _:
            assert_never(step.action)


def target_titles() -> dict[str, str]:
    """Name the keywords of `set_cutoffs`: the targets, and then the limits."""
    return {
        "approval_rate": _("Approval rate"),
        "refer_rate": _("Refer rate"),
        "gain": _("Gain on a good loan"),
        "loss": _("Loss on a bad loan"),
        "max_bad_rate": _("Highest bad rate"),
        "min_approval_rate": _("Lowest approval rate"),
        "max_refer_rate": _("Highest refer rate"),
        "min_lent": _("Least amount lent"),
    }


def typed_target(name: str, aim: Any, segment: str = "") -> str:
    """Write a target or a limit as it is typed, as in "80%; term:60 months=same"."""
    if isinstance(aim, Mapping):
        return "; ".join(
            typed_target(name, bound, f"{segment}:{key}" if segment else key)
            for key, bound in aim.items()
        )
    if isinstance(aim, float):
        aim = f"{100 * aim:.12g}%" if name.endswith("_rate") else f"{aim:.15g}"
    return f"{segment}={aim}" if segment not in ("", OVERALL) else aim or ""


def _split_text(step: ShapingStep) -> str:
    if step.at:
        made, moved = _("split on {column} at {cuts}"), _("cut on {column} moved to {cuts}")
    elif step.groups:
        made, moved = _("split on {column} into {groups}"), _("{column} regrouped as {groups}")
    else:
        made = _("given the best split on {column}") if step.at is None else _("split on {column}")
        moved = _("split on {column} kept")
    return (moved if step.action == "move" else made).format(
        column=step.column,
        cuts=" | ".join(map(number, sorted(step.at or ()))),
        groups=" | ".join(", ".join(group) or _("any other") for group in step.groups or ()),
    )


def _blanks_text(step: ShapingStep) -> list[str]:
    if step.blanks is None:
        return []
    if step.blanks == "own":
        return [_("with blanks in a branch of their own")]
    if step.blanks == "auto":
        return [_("with blanks placed by their bad rate")]
    return [_("with blanks in branch {n}", n=step.blanks + 1)]  # readers count from 1


def why_no_tree(book: Book) -> str:
    """Explain why an edited tree book has no tree. The text is empty for any other book."""
    fault = book.provenance.tree_fault
    if fault is None or book.tree:
        return ""
    problem = _problem_words(fault)
    if not fault.edits:
        return _("The rules no longer form a tree: {problem}", problem=problem)
    return _(
        "The rules no longer form a tree, after {edits}: {problem}",
        edits=_first_few([_edit_words(edit) for edit in fault.edits]),
        problem=problem,
    )


def _edit_words(edit: RuleEdit) -> str:
    templates = {
        "added": _("adding {rule}"),
        "deleted": _("deleting {rule}"),
        "changed": _("changing {columns} in {rule}"),
    }
    return templates[edit.action].format(rule=edit.rule, columns=_first_few(edit.columns))


def _problem_words(fault: TreeFault) -> str:
    templates = {
        "overlap": _("{rules} overlap."),
        "gap": _("some values of {column} lead to no rule."),
        "empty_rule": _("no one can meet the conditions of {rules}."),
        "no_split": _("no single question divides {rules}."),
        "idle_condition": _("{rules} takes every known value of {column}. Delete that condition."),
        "blanks": _("{rules} does not take a blank {column}, but others on its branch do."),
    }
    return templates[fault.problem].format(rules=_first_few(fault.rules), column=fault.column)


def _first_few(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], _("{n} others", n=len(names) - _MOST_NAMED + 1)]
    return listed(list(names), "and")
