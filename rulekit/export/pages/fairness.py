"""The Fairness section compares how the groups of each protected column are treated.

It also shows which rules make the difference, and which columns may be proxies for the group.
"""

from collections.abc import Iterator

import pandas as pd

from rulekit._utils.language import _
from rulekit.analysis.evaluation.fairness import FEWEST_IN_GROUP, PROXY_STRENGTH
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.book.kinds import kind_of
from rulekit.export.blocks import Block, Bullets, Field, Table
from rulekit.export.pages.common import flag_field, usual, yes_or_no
from rulekit.learning.notes import sensitive_uses
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import conditions_text

_MAX_RULES_PER_GROUP = 3
_MAX_PROXIES = 5  # unless more than this are flagged


def fairness_blocks(result: Evaluation) -> Iterator[Block]:
    book = result.book
    if not book.has_decisions:
        return
    yield _("These are flags for review. They do not show that a book is lawful.")
    if uses := list(sensitive_uses(book).values()):
        yield Bullets(_("Sensitive columns in the rules"), uses)
    protected = book.provenance.settings.get("protected", ())
    for name in result.groups.absent if result.groups else protected:
        yield _(
            'Rows with "{column}" were not given, so its groups are not compared. Give them to '
            "`rulekit check --data`.",
            column=name,
        )
    if not (result.groups or protected):
        yield _("No column was named as protected, so no groups are compared.")
    for name in result.fairness["column"].unique():
        frames = (result.fairness, result.fairness_by_rule, result.proxies)
        groups, rules, proxies = (frame[frame["column"] == name] for frame in frames)
        yield groups_table(name, groups)
        if (rules["gap"] > 0).any():
            yield _rules_table(book, name, rules)
        if len(proxies):
            yield _proxies_table(name, proxies)


def groups_table(name: str, groups: pd.DataFrame) -> Table:
    """Tabulate the approval and error rates of each group of the protected column `name`."""
    flags = groups["flagged"].map({True: f"⚑ {_('Under 0.8')}", False: ""})
    flags = flags.mask(groups["too_small"], _("Too small to judge"))
    fields = {
        **usual("group"),
        "rows": Field(_("Applicants"), "count"),
        **usual("approval_rate"),
        "ratio": Field(_("Ratio to the best"), "decimal", 2),
        **usual("bad_rate"),
        "goods_refused": Field(_("Good loans not approved"), "percent"),
        "bads_approved": Field(_("Bad loans approved"), "percent"),
        **usual("flag"),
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
        **usual("group", "rule"),
        "conditions": Field(_("Conditions")),
        "share": Field(_("Share of the group"), "percent"),
        "best_share": Field(_("Share of the best-treated"), "percent"),
        "gap": gap_field,
    }
    title = _("The rules that cause most of the gap between groups of {column}", column=name)
    return Table.of(title, shown.assign(conditions=shown["rule"].map(conditions)), fields)


def _proxies_table(name: str, proxies: pd.DataFrame) -> Table:
    shown = proxies.head(max(_MAX_PROXIES, int(proxies["flagged"].sum())))
    fields = {
        "proxy": Field(_("Column")),
        "strength": Field(_("Strength"), "decimal", 3),
        "in_rules": Field(_("In the book"), words=yes_or_no),
        "flagged": flag_field(_("May stand in")),
    }
    note = _(
        "Strength is Cramér's V, from 0 to 1. It is flagged from {limit}.", limit=PROXY_STRENGTH
    )
    return Table.of(_("Columns most like {column}", column=name), shown, fields, note)
