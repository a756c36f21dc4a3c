"""The tables of an optimization: its edits, its limits and its frontier."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from rulekit._utils.language import Language, _, use_language
from rulekit._utils.progress import track
from rulekit._utils.values import Indices
from rulekit.analysis.optimization.applicants import Applicants
from rulekit.analysis.optimization.drafts import Draft
from rulekit.analysis.optimization.search import Search
from rulekit.induction.retuning import Form, Policy, replaced
from rulekit.model.limits import Limit

_FRONTIER_STEPS = (-0.1, -0.05, 0, 0.05, 0.1)  # from the chosen policy's approval rate


def changes_table(drafts: Sequence[Draft], policy: Policy, later: Applicants) -> pd.DataFrame:
    """Make each edit alone to today's policy, and count what it changes."""
    rules, before = later.editable(drafts), later.totals(later.today)
    today, rows = tuple(rule.today for rule in rules), []
    for place, form, words in _edits(drafts, policy):
        after = later.totals(later.decisions(rules, replaced(today, place, form)))
        rule, note = drafts[place].rule, ""
        if drafts[place].has_stale_reason(form):
            message = _('Reword the reason of {rule}, which quotes the old threshold: "{reason}".')
            note = message.format(rule=rule.id, reason=rule.reason)
        shifts = {name: after[name] - before[name] for name in before}
        rows.append({"rule": rule.id, "change": words, **shifts, "note": note})
    return pd.DataFrame(rows, columns=["rule", "change", *before, "note"])


def _edits(drafts: Sequence[Draft], policy: Policy) -> Iterator[tuple[int, Form, str]]:
    for place, draft in enumerate(drafts):
        for form, words in draft.edits(policy[place]):
            yield place, form, words


def limits_table(
    limits: Sequence[Limit], samples: Sequence[tuple[Applicants, Indices]]
) -> pd.DataFrame:
    """Word each limit, with its figures in training and the hold-out, today's and the new."""
    rows = []
    for limit in limits:
        row = {"limit": limit.subject, "demand": limit.demand(), "setting": limit.setting}
        for prefix, (applicants, decisions) in zip(("", "test_"), samples, strict=True):
            row[f"{prefix}old"] = limit.figure(applicants.loans, applicants.today)
            row[f"{prefix}new"] = limit.figure(applicants.loans, decisions)
        rows.append(row)
    return pd.DataFrame(rows)


def frontier_table(
    search: Search,
    drafts: Sequence[Draft],
    chosen: Policy,
    centre: float,
    samples: tuple[Applicants, Applicants],
    lang: Language,
) -> pd.DataFrame:
    past, later = samples
    targets = [centre + step for step in _FRONTIER_STEPS if 0 < centre + step <= 1]
    found = [(math.nan, search.today), (math.nan, chosen)]
    for target in track(targets, "Drawing the frontier"):
        found += [(target, policy) for policy in search.frontier(target)]
    later_rules, rows = later.editable(drafts), []
    for target, policy in found:
        with use_language(lang):
            edits = [
                f"{drafts[place].rule.id}: {words}"
                for place, _form, words in _edits(drafts, policy)
            ]
        held = later.rates(later.decisions(later_rules, policy))
        rows.append(
            {"target": target, "changes": len(edits)}
            | past.rates(past.decisions(search.rules, policy))
            | {f"test_{name}": rate for name, rate in held.items()}
            | {"edits": "; ".join(edits)}
        )
    return pd.DataFrame(rows)
