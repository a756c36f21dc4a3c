"""The checklist is laid out here, for the first page of the report and for the terminal."""

from collections.abc import Callable

from rulekit._utils.language import _
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.export.blocks import Bullets

_MOST_POLICIES = 3


def checklist_block(result: Evaluation, reword: Callable[[str], str] = str) -> Bullets | None:
    """List what to look at. A policy rule has a line of its own, from which it can be copied."""
    if not any(rule.decision == "approve" for rule in result.book.deciders):
        return None
    items = result.checklist
    has_policy = items["policy"] != ""
    lines = [reword(text) for text in items["text"][~has_policy]]
    for text, policy in items.loc[has_policy, ["text", "policy"]][:_MOST_POLICIES].to_numpy():
        lines.append(f"{text} {_('Policy rule to decline them:')}\n{policy}")
    if others := items["policy"][has_policy][_MOST_POLICIES:].tolist():
        lines.append(
            "\n".join(
                [
                    _("Policy rules for other risky extremes, which are approved less often:"),
                    *others,
                ]
            )
        )
    all_clear = _("Every approval holds, and none takes in a blank or a risky extreme.")
    return Bullets(_("Before you sign"), lines or [all_clear])
