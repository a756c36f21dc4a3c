"""Ways to cut a grown tree back.

Each changes the tree in place. None recurses, so that a tree of any depth can be pruned.
"""

import math
from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from rulekit._utils.values import Floats
from rulekit.induction.criteria import TIE_DECIMALS, TOLERANCE
from rulekit.induction.growth import TreeNode, total_gain
from rulekit.induction.rows import Rows, TrainingSet, partition_rows
from rulekit.model.nodes import Stop
from rulekit.settings import TreeSettings

# C4.5 prefers the smaller tree unless it makes this many more errors.
_COLLAPSE_SLACK = 0.001
_PRUNE_SLACK = 0.1


class SplitGains:
    """The most that a split and the subtrees under it can gain, at every size.

    An array of total gains is indexed by *extra leaves*, the number of leaves less one, so that
    entry 0 stands for a node left as a leaf. `child_gains` has such an array for each branch.
    """

    def __init__(self, own_gain: float, child_gains: list[Floats], max_leaves: int) -> None:
        self._child_gains = child_gains
        # The best gains with the first child alone, with the first two, and so on.
        self._prefixes = [child_gains[0] + own_gain]
        for gains in child_gains[1:]:
            earlier = self._prefixes[-1]
            combined = np.full(len(earlier) + len(gains), -np.inf)
            for child_leaves, child_gain in enumerate(gains.tolist(), start=1):
                window = combined[child_leaves : child_leaves + len(earlier)]
                np.maximum(window, earlier + child_gain, out=window)
            self._prefixes.append(combined[:max_leaves])
        self.best = self._prefixes[-1]

    def shares(self, extra_leaves: int) -> list[int]:
        """Return each child's extra leaves in the best tree of a size. A tie favours the later."""
        shares = []
        for gains, earlier in zip(self._child_gains[:0:-1], self._prefixes[-2::-1], strict=True):
            extra_leaves -= 1  # for the child itself
            options = [n for n in range(len(gains)) if 0 <= extra_leaves - n < len(earlier)]
            totals = np.array([gains[n] + earlier[extra_leaves - n] for n in options])
            shares.append(options[np.flatnonzero(totals >= totals.max() - TOLERANCE)[-1]])
            extra_leaves -= shares[-1]
        return [extra_leaves, *reversed(shares)]


def prune_to_size(root: TreeNode, data: TrainingSet, max_leaves: int, least_mean: float) -> None:
    """Keep the subtree of at most `max_leaves` leaves whose splits gain the most in total.

    Their mean gain must reach `least_mean`, of which a split that the user forced is excused.
    This is dynamic programming: plan every size from the bottom up, then follow the best plan down.
    """
    best = {node: np.zeros(1) for node in root.walk()}
    plans = {}
    for node in reversed(list(best)):
        if node.children:
            own_gain = total_gain(data, node.choice, node.counts)
            plans[node] = SplitGains(own_gain, [best[each] for each in node.children], max_leaves)
            best[node] = np.append(0, plans[node].best[1:])

    gains = best[root]
    n_forced = sum(score.verdict == "forced" for score in root.choice.scores)
    is_enough = gains >= least_mean * (np.arange(len(gains)) - n_forced)
    extra_leaves = {root: int(np.where(is_enough, gains, 0).argmax())}
    stop: Stop = "max_leaf_nodes" if is_enough[gains.argmax()] else "pruned"
    for node in root.walk():
        if extra_leaves[node]:
            shares = plans[node].shares(extra_leaves[node])
            extra_leaves.update(zip(node.children, shares, strict=True))
        elif node.children:
            node.make_leaf(stop)


def added_errors(weight: float, errors: float, confidence_factor: float) -> float:
    """Return how far the upper confidence limit on a leaf's errors lies above those it made."""
    if errors < 1:
        # The limit is exact for no errors, and interpolated between there and one error.
        at_zero = weight * (1 - math.pow(confidence_factor, 1 / weight))
        return at_zero + errors * (added_errors(weight, 1, confidence_factor) - at_zero)
    if errors + 0.5 >= weight:
        return max(weight - errors, 0.0)
    # This is Wilson's upper limit, with a continuity correction of half an error.
    z = NormalDist().inv_cdf(1 - confidence_factor)
    rate = (errors + 0.5) / weight
    spread = z * math.sqrt(rate * (1 - rate) / weight + z * z / (4 * weight * weight))
    return weight * (rate + z * z / (2 * weight) + spread) / (1 + z * z / weight) - errors


class Pruner:
    """Prunes on classification errors, as C4.5 does. Class weights say what each error costs."""

    def __init__(self, data: TrainingSet, settings: TreeSettings) -> None:
        self._data = data
        self.settings = settings
        self._fractional = settings.missing == "fractional"

    def collapse(self, root: TreeNode) -> None:
        """Remove subtrees that make no fewer training errors than their own root."""
        errors: dict[TreeNode, float] = {}  # of each subtree as it was grown
        for node in reversed(list(root.walk())):
            as_leaf = self._training_errors(node.counts)
            errors[node] = sum(map(errors.pop, node.children)) if node.children else as_leaf
            if node.children and errors[node] >= as_leaf - _COLLAPSE_SLACK:
                node.make_leaf("pruned")

    def prune_on_estimates(self, root: TreeNode, training_rows: Rows) -> None:
        """Prune from the bottom up on estimated errors.

        Each node becomes the best of a leaf, its present subtree, and its heaviest child given all
        of the node's rows. The last is C4.5's subtree raising.
        """
        pending = [(root, training_rows, False)]  # each node is met before and after its children
        while pending:
            node, rows, children_done = pending.pop()
            if not node.children:
                continue
            if not children_done:
                pending.append((node, rows, True))
                pending += [(*routed, False) for routed in self._route_to_children(node, rows)]
                continue

            # The last child wins a tie, as in J48.
            heaviest = max(node.children[::-1], key=lambda c: round(c.counts.sum(), TIE_DECIMALS))
            as_leaf = self._estimated_errors(node.counts)
            leaves = (leaf for leaf in node.walk() if not leaf.children)
            as_subtree = sum(self._estimated_errors(leaf.counts) for leaf in leaves)
            as_raised = math.inf
            if self.settings.subtree_raising:
                as_raised = sum(
                    self._estimated_errors(self._data.class_counts(leaf_rows))
                    for leaf, leaf_rows in self._route_through(heaviest, rows)
                    if not leaf.children
                )

            if as_leaf <= min(as_subtree, as_raised) + _PRUNE_SLACK + TOLERANCE:
                node.make_leaf("pruned")
            elif as_raised <= as_subtree + _PRUNE_SLACK + TOLERANCE:
                node.choice, node.children = heaviest.choice, heaviest.children
                for descendant, descendant_rows in self._route_through(node, rows):
                    descendant.counts = self._data.class_counts(descendant_rows)
                pending.append((node, rows, False))

    def prune_on_holdout(self, root: TreeNode, held_out: Rows) -> None:
        """From the bottom up, remove subtrees that get no more held-out rows right than a leaf."""
        data = self._data
        routed = self._route_through(root, held_out, by_training_shares=True)
        predicted = {root: 0}
        reaching = {node: data.class_weighted(data.class_counts(rows)) for node, rows in routed}
        for node in reaching:
            # A node without training rows keeps the prediction that its parent handed down.
            if node.counts.any():
                predicted[node] = int(data.class_weighted(node.counts).argmax())
            predicted |= dict.fromkeys(node.children, predicted[node])

        right_at_best: dict[TreeNode, float] = {}
        for node in reversed(reaching):
            # The node itself predicts for the rows that no child takes.
            unplaced = reaching[node] - sum(reaching[child] for child in node.children)
            as_leaf, as_subtree = reaching[node][predicted[node]], unplaced[predicted[node]]
            as_subtree += sum(right_at_best[child] for child in node.children)
            if node.children and as_leaf >= as_subtree - TOLERANCE:
                node.make_leaf("pruned")
            right_at_best[node] = max(as_leaf, as_subtree)

    def _route_to_children(
        self, node: TreeNode, rows: Rows, *, by_training_shares: bool = False
    ) -> list[tuple[TreeNode, Rows]]:
        """Pair each child with the rows that reach it.

        Fractional blanks are shared as the other `rows` are or, on request, as in training.
        """
        if not node.choice.split:
            return []
        shares = None
        if by_training_shares:
            shares = np.array([child.counts.sum() for child in node.children])
        parts = partition_rows(
            node.choice.split, self._data, rows, fractional=self._fractional, shares=shares
        )
        return [(child, part.rows) for child, part in zip(node.children, parts, strict=True)]

    def _route_through(
        self, root: TreeNode, rows: Rows, *, by_training_shares: bool = False
    ) -> Iterator[tuple[TreeNode, Rows]]:
        """Yield every node of a subtree with the rows that reach it, parents first."""
        pending = [(root, rows)]
        while pending:
            node, node_rows = pending.pop()
            yield node, node_rows
            pending.extend(
                self._route_to_children(node, node_rows, by_training_shares=by_training_shares)
            )

    def _training_errors(self, counts: Floats) -> float:
        weighted = self._data.class_weighted(counts)
        return float(weighted.sum() - weighted.max())

    def _estimated_errors(self, counts: Floats) -> float:
        """Return the upper confidence limit on the errors of a leaf with these counts."""
        weight = float(self._data.class_weighted(counts).sum())
        if weight < TOLERANCE:
            return 0.0
        errors = self._training_errors(counts)
        return errors + added_errors(weight, errors, self.settings.confidence_factor)
