"""A search beyond the greedy split, which is safe on a guide's chances and overfits raw outcomes.

From the root down, each node tries its best few columns and finishes each greedily. Every node met
on the way is kept, and the answer is the best tree of the allowed size among all of them.
"""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from rulekit._utils.progress import step
from rulekit._utils.values import Floats
from rulekit.learning.induction.contest import Contest
from rulekit.learning.induction.features import TrainingSet
from rulekit.learning.induction.growth import Branch, Bud, Grower

_RIVALS = 12
_DEEPEST = 100
_MOST_NODES = 4_000
_PATIENCE = 0.25  # a split that gains this share of a leaf's price may lead on to better ones


@dataclass(eq=False)
class _Node:
    """`gains[n]` is the most that n + 1 leaves can gain here, by the ways tried so far."""

    bud: Bud
    rivals: Iterator[Contest]
    first: Contest
    ways: list["_Way"] = field(default_factory=list)
    gains: Floats = field(default_factory=lambda: np.zeros(1))


@dataclass(eq=False)
class _Way:
    contest: Contest
    worth: float
    children: list[_Node]

    def running(self, most: int) -> list[Floats]:
        """The best gains of the first child, the first two, and so on, by their leaves less one."""
        found = [self.children[0].gains + self.worth]
        for child in self.children[1:]:
            before = found[-1]
            both = np.full(len(before) + len(child.gains), -np.inf)
            for spent, gain in enumerate(child.gains.tolist(), start=1):
                window = both[spent : spent + len(before)]
                np.maximum(window, before + gain, out=window)
            found.append(both[:most])
        return found


def look_ahead(
    grower: Grower, data: TrainingSet, greedy: Branch, most_leaves: int, keeps_root: bool
) -> Branch:
    worths = sorted(
        b.contest.gain * data.steered(b.mass).sum() for b in greedy.walk() if b.children
    )
    search = _Search(grower, data, most_leaves, price=float(np.mean(worths[:3])))
    return search.run(greedy.contest if keeps_root else None)


class _Search:
    def __init__(self, grower: Grower, data: TrainingSet, most: int, price: float) -> None:
        self._grower, self._data, self._most, self._price = grower, data, most, price
        self._n_nodes = 0

    def run(self, forced: Contest | None) -> Branch:
        root = self._finish(self._grower.root, forced)
        arrival = itertools.count()
        pending = [(0.0, next(arrival), root)]
        while pending and self._n_nodes < _MOST_NODES:
            step("Searching beyond the greedy split", self._n_nodes, _MOST_NODES)
            node = heapq.heappop(pending)[2]
            node.ways += [self._way(node, contest) for contest in node.rivals]
            for child in max(node.ways, key=self._value).children:
                if child.ways:
                    heapq.heappush(pending, (-child.gains.max(), next(arrival), child))
        self._refresh(root)
        return self._build(root, int(root.gains.argmax()))

    def _finish(self, bud: Bud, forced: Contest | None = None) -> _Node:
        self._n_nodes += 1
        rivals = (
            iter([forced]) if forced else self._grower.rivals(bud, self._most - bud.depth, _RIVALS)
        )
        node = _Node(bud, rivals, next(rivals))
        is_worthwhile = forced or self._worth(node, node.first) > _PATIENCE * self._price
        if node.first.split and is_worthwhile and bud.depth < _DEEPEST:
            node.ways.append(self._way(node, node.first))
            self._update(node)
        else:
            node.rivals, node.bud = iter(()), Bud(bud.rows.take(np.arange(0)), bud.mass, [])
        return node

    def _way(self, node: _Node, contest: Contest) -> _Way:
        children = [self._finish(bud) for bud in self._grower.open(node.bud, contest)]
        return _Way(contest, self._worth(node, contest), children)

    def _worth(self, node: _Node, contest: Contest) -> float:
        return contest.gain * float(self._data.steered(node.bud.mass).sum())

    def _value(self, way: _Way) -> float:
        gains = way.running(self._most)[-1]
        return float((gains - self._price * np.arange(len(gains))).max())

    def _update(self, node: _Node) -> None:
        options = [np.zeros(1), *(way.running(self._most)[-1] for way in node.ways)]
        node.gains = np.full(max(map(len, options)), -np.inf)
        for each in options:
            node.gains[: len(each)] = np.maximum(node.gains[: len(each)], each)

    def _refresh(self, node: _Node) -> None:
        for child in (child for way in node.ways for child in way.children):
            self._refresh(child)
        self._update(node)

    def _build(self, node: _Node, extra_leaves: int) -> Branch:
        if not extra_leaves:
            return Branch(node.bud.mass, Contest(stop=node.first.stop or "max_leaf_nodes"))
        options = [(way, way.running(self._most)) for way in node.ways]
        way, running = max(
            (each for each in options if len(each[1][-1]) > extra_leaves),
            key=lambda each: each[1][-1][extra_leaves],
        )
        children = []
        for child, before in zip(way.children[:0:-1], running[-2::-1], strict=True):
            shares = [n for n in range(len(child.gains)) if 0 <= extra_leaves - n - 1 < len(before)]
            totals = [child.gains[n] + before[extra_leaves - n - 1] for n in shares]
            share = shares[int(np.argmax(totals))]
            children.append(self._build(child, share))
            extra_leaves -= share + 1
        children.append(self._build(way.children[0], extra_leaves))
        return Branch(node.bud.mass, way.contest, children[::-1])
