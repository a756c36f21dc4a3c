"""This module proposes rules to add to a policy, by `rule_search` on a guide's chances of bad."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from rulekit._utils.values import Floats, Mask
from rulekit.induction.menu import coarsened
from rulekit.induction.rule_lists import find_knockouts, list_menu
from rulekit.learning.boosting import Booster
from rulekit.learning.coding import decode_condition
from rulekit.learning.leaks import suspicious_columns
from rulekit.learning.made_up_rows import ENOUGH_ROWS, with_made_up_rows
from rulekit.learning.preparing import Prepared
from rulekit.learning.stages import rows_to_learn_from
from rulekit.model.conditions import Condition
from rulekit.text.written import when_text

_MOST_ROWS = 3 * ENOUGH_ROWS  # chances hold no noise, so a sample of them serves


class Proposer:
    """Learns from all the `prepared` loans, whether or not today's policy would stop them.

    `chances` has the guide's chance of bad for each row of the table, or NaN if it has no outcome.
    """

    def __init__(self, prepared: Prepared) -> None:
        self.prepared, coded = rows_to_learn_from(replace(prepared, policy=()))
        self._guide = Booster.of(self.prepared)
        self.chances = np.full(len(prepared.kept), np.nan)
        self.chances[prepared.kept] = self._guide.risks(self.prepared.table)
        self._rows = np.flatnonzero(prepared.kept)[prepared.coded_rows]
        features = [
            replace(coarsened(feature), places_blanks=column.knows_blanks)
            for feature, column in zip(coded.data.features, coded.columns, strict=True)
        ]
        data = replace(coded.data, features=features, soft_labels=self.chances[self._rows])
        self._coded = replace(coded, data=data)

    @property
    def suspicious(self) -> Sequence[str]:
        return suspicious_columns(self.prepared, self._coded)

    def rules(self, among: Mask, share: float, costs: Floats, max_rules: int) -> Iterator[str]:
        """Write rules that decline the riskiest `share` of the rows `among` these.

        `costs` has the shape (limits, rows), and each may add up to 1 over those who are declined.
        """
        settings, coded, n_real = self.prepared.settings, self._coded, len(self._rows)
        menu = list_menu(coded.data) if coded.columns else None
        if menu is None or not menu.features or not among[self._rows].any():
            return
        data, rows = coded.data, self._rows
        if among.all():  # nothing says whom of the made-up applicants a policy would stop
            data = with_made_up_rows(coded, self.prepared, self._guide.risks)
        if n_real > _MOST_ROWS or not among.all():
            random = np.random.default_rng(settings.seed)
            kept = np.sort(random.permutation(np.flatnonzero(among[rows]))[:_MOST_ROWS])
            data, rows = data.subset(kept), rows[kept]
        found = find_knockouts(
            data,
            menu,
            costs[:, rows] * among.sum() / len(rows),
            share=share,
            min_share=settings.leaf_floor(total := self.prepared.total_weight) / total,
            max_rules=max_rules,
            max_conditions=settings.max_conditions or 1,
            seed=settings.seed,
        )

        def decoded(index: int, accepts: Mask) -> Condition:
            return decode_condition(accepts, coded.columns[index], data.features[index])

        for rule in found:
            conditions = tuple(itertools.starmap(decoded, menu.by_feature(rule).items()))
            yield when_text([conditions], self.prepared.schema)
