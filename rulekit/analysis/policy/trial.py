"""One written rule is tried beside a book here: whom it catches, and whom the book lets through."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from rulekit._utils.values import Indices
from rulekit.analysis.policy.backtest import figures
from rulekit.analysis.policy.hits import TableHits
from rulekit.io.policy_files import WrittenRule
from rulekit.io.tables import Styles
from rulekit.learning.preparing import prepare
from rulekit.learning.settings import Settings
from rulekit.model.counts import TRAIN
from rulekit.scoring.deciding import decide
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.written import when_text


class RuleTrial(NamedTuple):
    """The rule as it was understood, and its back-test figures by sample.

    The figures named `approved_...` are of the hits that the book approves. `by_node` counts the
    training hits that reach each node of the book's tree.
    """

    when: str
    figures: dict[str, dict[str, float]]
    by_node: list[int]


def try_rule(
    rule: WrittenRule, book: RuleBook, tables: Mapping[str, pd.DataFrame], styles: Styles
) -> RuleTrial:
    """Read the rule as `backtest` would with the book's settings, and count it on each table."""
    settings = Settings.of(book.provenance.settings).as_policy_record()
    settings["policy"] = [rule]
    prepared = prepare(tables[TRAIN], Settings.for_policy(settings), styles, learns=False)
    approves = np.array([each.decision == "approve" for each in book.deciders])
    by_sample = {}
    by_rule: dict[str | None, int] = {}
    for sample, table in tables.items():
        hits = TableHits(prepared.schema, prepared.policy, table, None)
        caught = hits.true[0]
        decider = decide(book.plan, table.iloc[caught]).decider
        approved = _figures(hits, caught[approves[decider]])
        by_sample[sample] = {
            **_figures(hits, caught),
            **{f"approved_{name}": value for name, value in approved.items()},
            "unknown": hits.count(hits.unknown[0]).n_rows,
        }
        if sample == TRAIN:
            for index, each in enumerate(book.deciders):
                by_rule[each.id] = hits.count(caught[decider == index]).n_rows
    by_node = [0] * len(book.tree)
    for index, node in reversed(list(enumerate(book.tree))):
        by_node[index] = by_rule.get(node.rule, 0) + sum(by_node[each] for each in node.children)
    return RuleTrial(when_text(prepared.policy[0].sides, prepared.schema), by_sample, by_node)


def _figures(hits: TableHits, rows: Indices) -> dict[str, float]:
    """The numbers of loans stand beside a book's, which are not weighted."""
    counts = hits.count(rows)
    return figures(counts, hits) | {"hits": counts.n_rows, "bads": counts.rows[-1]}
