"""The one growth loop: always split next the leaf whose split gains the most."""

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rulekit._utils.threads import map_columns
from rulekit._utils.values import Floats
from rulekit.learning.induction.contest import Contest, Judge
from rulekit.learning.induction.criteria import TIE
from rulekit.learning.induction.features import Rows, TrainingSet
from rulekit.learning.induction.search import Offers, Search
from rulekit.learning.induction.settings import TreeSettings
from rulekit.learning.induction.splits import divide
from rulekit.learning.induction.tallies import SortedBlock, make_blocks
from rulekit.nodes import Stop, Verdict


@dataclass(eq=False, repr=False)
class Branch:
    """A node of a tree that is still being grown or pruned. `mass` is its weight by class."""

    mass: Floats
    contest: Contest = field(default_factory=Contest)
    children: list["Branch"] = field(default_factory=list)

    def make_leaf(self, stop: Stop) -> None:
        self.contest, self.children = Contest(stop=stop), []

    def walk(self) -> Iterator["Branch"]:
        """Parents before children. Children that are removed on the way are not visited."""
        pending = [self]
        while pending:
            branch = pending.pop()
            yield branch
            pending.extend(reversed(branch.children))


@dataclass(frozen=True)
class Bud:
    """What a leaf needs in order to be split. `states` has one entry per block of columns."""

    rows: Rows
    mass: Floats
    states: list[Any]
    depth: int = 0
    used: frozenset[int] = frozenset()


class Grower:
    def __init__(self, data: TrainingSet, settings: TreeSettings, rows: Rows) -> None:
        self._data = data
        self._settings = settings
        self._blocks = make_blocks(data)
        self.root = Bud(rows, data.mass(rows), [block.start(rows) for block in self._blocks])
        total = float(self.root.mass.sum())
        self._leaf_floor = settings.leaf_floor(total)
        self._split_floor = settings.split_floor(total)
        self._judge = Judge(data, settings, total)

    def grow(self, most_leaves: float = math.inf, first_split: int | None = None) -> Branch:
        queue: list[tuple[float, int, Branch, Bud]] = []
        arrival = itertools.count()
        leaves = 1

        def consider(branch: Branch, bud: Bud, forced: int | None = None) -> None:
            branch.contest = self.contest(bud, most_leaves - leaves + 1, forced)
            if branch.contest.split:
                worth = branch.contest.gain * self._data.steered(bud.mass).sum()
                heapq.heappush(queue, (-round(worth, 6), next(arrival), branch, bud))

        top = Branch(self.root.mass)
        consider(top, self.root, first_split)
        while queue:
            *_, branch, bud = heapq.heappop(queue)
            assert branch.contest.split
            added = branch.contest.split.n_branches - 1
            if leaves + added > most_leaves:
                consider(branch, bud)
                continue
            leaves += added
            for child in self.open(bud, branch.contest):
                branch.children.append(Branch(child.mass))
                consider(branch.children[-1], child)
        return top

    def contest(self, bud: Bud, room: float = math.inf, forced: int | None = None) -> Contest:
        stop = self._stop(bud, room)
        if stop:
            return Contest(stop=stop)
        return self._judge.hold(self.offers(bud), bud.used, room, forced)

    def rivals(self, bud: Bud, room: float, most: int) -> Iterator[Contest]:
        """The contest, and then the same with each next best column made the winner."""
        if stop := self._stop(bud, room):
            yield Contest(stop=stop)
            return
        offers = self.offers(bud)
        yield (first := self._judge.hold(offers, bud.used, room))
        losers = [each for each in first.entries if each.verdict in ("lost", "below_average")]
        for loser in sorted(losers, key=lambda entry: -entry.gain)[: most - 1]:
            if (
                loser.gain >= self._settings.min_gain
                and loser.ratio >= self._settings.min_gain_ratio
            ):
                forced = self._judge.hold(offers, bud.used, room, loser.feature)
                verdicts: dict[int, Verdict] = {
                    each.feature: "lost_later" for each in first.entries if each.verdict == "won"
                }
                verdicts[loser.feature] = "won_later"
                entries = [
                    replace(e, verdict=verdicts.get(e.feature, e.verdict)) for e in first.entries
                ]
                yield replace(forced, entries=entries)

    def offers(self, bud: Bud) -> list[Offers]:
        search = Search(self._data, self._settings, self._leaf_floor, bud.mass)
        jobs = [
            (block, state, chunk)
            for block, state in zip(self._blocks, bud.states, strict=True)
            for chunk in block.chunks(len(bud.rows))
        ]
        n_sorted = sum(len(each.features) for each in self._blocks if isinstance(each, SortedBlock))
        return map_columns(
            lambda job: search.offers(job[0].tally(job[1], bud.rows, job[2])),
            jobs,
            4 * n_sorted * len(bud.rows),
        )

    def open(self, bud: Bud, contest: Contest) -> list[Bud]:
        """The buds that the contest's split makes."""
        assert contest.split
        parts = divide(contest.split, self._data, bud.rows, self._settings.missing == "fractional")
        by_block = [
            block.descend(state, bud.rows, parts)
            for block, state in zip(self._blocks, bud.states, strict=True)
        ]
        used = bud.used | {contest.split.feature}
        return [
            Bud(part.rows, self._data.mass(part.rows), list(states), bud.depth + 1, used)
            for part, *states in zip(parts, *by_block, strict=True)
        ]

    def _stop(self, bud: Bud, room: float) -> Stop | None:
        weight = bud.mass.sum()
        if not len(bud.rows):
            return "empty"
        if weight - np.max(bud.mass) < TIE:
            return "pure"
        if bud.depth == self._settings.max_depth:
            return "max_depth"
        if weight < self._split_floor - TIE:
            return "min_samples_split"
        if weight < 2 * self._leaf_floor - TIE:
            return "min_samples_leaf"
        return "max_leaf_nodes" if room < 2 else None
