"""Seeded draws of rows that keep each class's share."""

import numpy as np

from rulekit._utils.values import Indices, Mask


def stratified_share(classes: Indices, share: float, seed: int) -> Mask:
    """About `share` of each class, but never all of it, and no row of class -1."""
    random = np.random.default_rng(seed)
    drawn = np.zeros(len(classes), bool)
    for label in range(int(classes.max(initial=0)) + 1):
        members = random.permutation(np.flatnonzero(classes == label))
        drawn[members[: min(round(share * len(members)), max(len(members) - 1, 0))]] = True
    return drawn
