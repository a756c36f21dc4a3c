"""A book is applied here to past rejects, who have no outcome, and for whom none is invented."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rulekit._utils.formatting import listed
from rulekit._utils.language import _
from rulekit._utils.values import named_columns
from rulekit._utils.weights import read_weights, weighted_by
from rulekit.book.data import is_current
from rulekit.errors import RulekitError
from rulekit.learning.notes import Note
from rulekit.model.counts import TEST, add_up
from rulekit.scoring.deciding import decide
from rulekit.scoring.rule_book import RuleBook


@dataclass(frozen=True)
class Rejects:
    """`by_rule` sets each deciding rule's past `loans` beside its `rejects`.

    `share_of_rejects` is the rule's share of all the rejects, and `rejected` is the share of its
    own applicants who were rejected. An approval is `unproven` if that is over half.
    """

    by_rule: pd.DataFrame
    is_weighted: bool = False

    def approval_rate(self, *groups: str) -> float:
        """Give the share approved among "loans", "rejects" or, with both, all applicants."""
        sizes = self.by_rule[list(groups)].sum(axis=1)
        return float(sizes[self.by_rule["decision"] == "approve"].sum() / sizes.sum())

    def notes(self) -> Iterator[Note]:
        if ids := self.by_rule["rule"][self.by_rule["unproven"]].tolist():
            message = _(
                "Most of those whom {rules} would approve were rejected in the past, so the bad "
                "rate there is unproven.",
                rules=listed(ids),
            )
            yield Note(message, serious=True)


def assess_rejects(book: RuleBook, declined: pd.DataFrame) -> Rejects:
    """The loans are those of the book's main sample and its hold-out. Weights count in both."""
    names = dict.fromkeys([book.main_sample, TEST])
    samples = [book.samples[name] for name in names if name in book.samples]
    if not book.has_decisions or not samples or not all(is_current(book, each) for each in samples):
        raise RulekitError("`declined=` needs a book with a bad label, counted on its past loans.")
    columns = named_columns(declined)
    if not len(declined):
        raise RulekitError("The table of past rejects has no rows.")
    weights = read_weights(columns[book.schema.weight]) if book.schema.weight in columns else None
    rejects = np.bincount(decide(book.plan, declined).decider, weights, len(book.deciders))
    # Beside rejects that weigh one each, weights that are shares are scaled up to average one.
    total = add_up(each.total for each in samples)
    scale = max(total.n_rows / total.weight, 1) if weights is None else 1
    by_rule = [sum(each.by_rule[rule.id].weight for each in samples) for rule in book.deciders]
    table = pd.DataFrame(
        {
            "rule": [rule.id for rule in book.deciders],
            "decision": [rule.decision for rule in book.deciders],
            "loans": [scale * weight for weight in by_rule],
            "rejects": rejects,
            "share_of_rejects": rejects / rejects.sum(),
        }
    )
    table["rejected"] = table["rejects"] / (table["loans"] + table["rejects"])
    table["unproven"] = (table["decision"] == "approve") & (table["rejects"] > table["loans"])
    return Rejects(table, is_weighted=bool(weighted_by(book.schema)))
