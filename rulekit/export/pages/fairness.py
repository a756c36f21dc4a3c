"""The Fairness section compares how the groups of each protected column are treated.

It also shows which rules make the difference, and which columns may be proxies for the group.
"""

import pandas as pd

from rulekit._utils.language import _
from rulekit.analysis.evaluation.fairness import FEWEST_IN_GROUP, PROXY_STRENGTH
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.book.kinds import kind_of
from rulekit.export.blocks import Block, Bullets, Field, Section, Table
from rulekit.learning.notes import sensitive_uses
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import conditions_text

_MAX_RULES_PER_GROUP = 3
_MAX_PROXIES = 5  # unless more than this are flagged


def fairness_section(result: Evaluation) -> Section:
    book = result.book
    if not book.has_decisions:
        return Section("fairness", _("Fairness"), [])
    blocks: list[Block] = [_("These are flags for review. They do not show that a book is lawful.")]
    if uses := list(sensitive_uses(book).values()):
        blocks.append(Bullets(_("Sensitive columns in the rules"), uses))
    protected = book.provenance.settings.get("protected", ())
    absent_columns = result.groups.absent if result.groups else protected
    for name in absent_columns:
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
        blocks += _protected_column_blocks(result, name)
    return Section("fairness", _("Fairness"), blocks)


def _protected_column_blocks(result: Evaluation, name: str) -> list[Block]:
    groups = result.fairness[result.fairness["column"] == name]
    rules = result.fairness_by_rule[result.fairness_by_rule["column"] == name]
    proxies = result.proxies[result.proxies["column"] == name]
    blocks: list[Block] = [groups_table(name, groups)]
    if (rules["gap"] > 0).any():
        blocks.append(_rules_table(result.book, name, rules))
    if len(proxies):
        blocks.append(_proxies_table(name, proxies))
    return blocks


def groups_table(name: str, groups: pd.DataFrame) -> Table:
    """Tabulate the approval and error rates of each group of the protected column `name`."""
    flags = []
    for is_too_small, is_flagged in zip(groups["too_small"], groups["flagged"], strict=True):
        if is_too_small:
            flags.append(_("Too small to judge"))
        elif is_flagged:
            flags.append(f"⚑ {_('Under 0.8')}")
        else:
            flags.append("")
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
    title = _("Approval and errors by {column}", column=name)
    return Table.of(title, groups.assign(flag=flags), fields, note)


def _rules_table(book: RuleBook, name: str, rules: pd.DataFrame) -> Table:
    """Tabulate the rules that cost each group the most, against the best-treated group."""
    shown = rules[rules["gap"] > 0].groupby("group", sort=False).head(_MAX_RULES_PER_GROUP)
    conditions = {rule.id: conditions_text(book, rule) for rule in book.all_rules}
    if kind_of(book).has_score:
        gap_field = Field(_("Points lost"), "decimal")
    else:
        gap_field = Field(_("Approvals lost"), "percent")
    fields = {
        "group": Field(_("Group")),
        "rule": Field(_("Rule")),
        "conditions": Field(_("Conditions")),
        "share": Field(_("Share of the group"), "percent"),
        "best_share": Field(_("Share of the best-treated"), "percent"),
        "gap": gap_field,
    }
    title = _("The rules that do most to part the groups of {column}", column=name)
    return Table.of(title, shown.assign(conditions=shown["rule"].map(conditions)), fields)


def _proxies_table(name: str, proxies: pd.DataFrame) -> Table:
    shown = proxies.head(max(_MAX_PROXIES, int(proxies["flagged"].sum())))
    rows = []
    for _protected, proxy, strength, is_used, is_flagged in shown.to_numpy():
        flag = f"⚑ {_('May stand in')}" if is_flagged else ""
        rows.append([proxy, strength, _("yes") if is_used else _("no"), flag])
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
