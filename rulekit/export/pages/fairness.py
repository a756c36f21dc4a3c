"""How each group fares, which rules make the difference, and what stands in for the group."""

import pandas as pd

from rulekit._utils.language import _
from rulekit.analysis.evaluation.fairness import FEWEST_IN_GROUP, PROXY_STRENGTH
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.export.blocks import Block, Bullets, Field, Section, Table
from rulekit.learning.notes import sensitive_uses
from rulekit.model.kinds import kind_of
from rulekit.rules import RuleBook
from rulekit.text.listing import conditions_text

_MOST_RULES = 3  # for each group
_MOST_PROXIES = 5


def section(result: Evaluation) -> Section:
    book = result.book
    if not book.has_decisions:
        return Section("fairness", _("Fairness"), [])
    blocks: list[Block] = [_("These are flags for review. They do not show that a book is lawful.")]
    if uses := list(sensitive_uses(book).values()):
        blocks.append(Bullets(_("Sensitive columns in the rules"), uses))
    protected = book.provenance.settings.get("protected", ())
    for name in result.groups.absent if result.groups else protected:
        blocks.append(
            _(
                'Rows with "{column}" were not given, so its groups are not compared. Give them to '
                "`rulekit check --data`.",
                column=name,
            )
        )
    if not (result.groups or protected):
        blocks.append(_("No column was named as protected, so no groups are compared."))
    for name in result.fairness["column"].unique():
        groups, rules, proxies = (
            frame[frame["column"] == name]
            for frame in (result.fairness, result.fairness_by_rule, result.proxies)
        )
        blocks.append(groups_table(name, groups))
        if (rules["gap"] > 0).any():
            blocks.append(_rules_table(book, name, rules))
        blocks += [_proxies_table(name, proxies)] if len(proxies) else []
    return Section("fairness", _("Fairness"), blocks)


def groups_table(name: str, groups: pd.DataFrame) -> Table:
    flags = [
        _("Too small to judge") if small else f"⚑ {_('Under 0.8')}" * flagged
        for small, flagged in zip(groups["too_small"], groups["flagged"], strict=True)
    ]
    fields = {
        "group": Field(_("Group")),
        "rows": Field(_("Applicants"), "count"),
        "approval_rate": Field(_("Approval rate"), "percent"),
        "ratio": Field(_("Ratio to the best"), "decimal", 2),
        "bad_rate": Field(_("Bad rate"), "percent"),
        "goods_refused": Field(_("Good loans not approved"), "percent"),
        "bads_approved": Field(_("Bad loans approved"), "percent"),
        "flag": Field(_("Flag")),
    }
    note = _(
        "All samples together. A rate of fewer than {n} rows is too rough to show.",
        n=FEWEST_IN_GROUP,
    )
    return Table.of(
        _("Approval and errors by {column}", column=name), groups.assign(flag=flags), fields, note
    )


def _rules_table(book: RuleBook, name: str, rules: pd.DataFrame) -> Table:
    shown = rules[rules["gap"] > 0].groupby("group", sort=False).head(_MOST_RULES)
    words = {rule.id: conditions_text(book, rule) for rule in book.all_rules}
    fields = {
        "group": Field(_("Group")),
        "rule": Field(_("Rule")),
        "conditions": Field(_("Conditions")),
        "share": Field(_("Share of the group"), "percent"),
        "best_share": Field(_("Share of the best-treated"), "percent"),
        "gap": Field(_("Points lost"), "decimal")
        if kind_of(book).has_score
        else Field(_("Approvals lost"), "percent"),
    }
    title = _("The rules that do most to part the groups of {column}", column=name)
    return Table.of(title, shown.assign(conditions=shown["rule"].map(words)), fields)


def _proxies_table(name: str, proxies: pd.DataFrame) -> Table:
    shown = proxies.head(max(_MOST_PROXIES, int(proxies["flagged"].sum())))
    rows = [
        [proxy, strength, _("yes") if used else _("no"), f"⚑ {_('May stand in')}" * flagged]
        for _name, proxy, strength, used, flagged in shown.to_numpy()
    ]
    fields = [
        Field(_("Column")),
        Field(_("Strength"), "decimal", 3),
        Field(_("In the book")),
        Field(_("Flag")),
    ]
    note = _(
        "Strength is Cramér's V, from 0 to 1. It is flagged from {limit}.", limit=PROXY_STRENGTH
    )
    return Table(_("Columns most like {column}", column=name), fields, rows, note)
