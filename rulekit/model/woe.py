"""Weight of evidence (WoE) and information value (IV) are defined here."""

import numpy as np

from rulekit._utils.values import Floats

_SMOOTHING = 0.5  # rows added to both outcomes of a bin that lacks one, to keep its WoE finite


def woe_and_iv(counts: Floats, totals: Floats, n_rows: int) -> tuple[Floats, Floats]:
    """Give each bin's WoE, ln(share of goods / share of bads), and its part of the column's IV.

    `counts` has shape (2, bins), and `totals` has the weights of all `n_rows` rows, with shape
    (2,). Both have the goods first.
    """
    one_row = min(1.0, totals.sum() / n_rows)  # it is less where the weights are shares
    lacks_an_outcome = ~counts.all(0)
    goods, bads = (counts + _SMOOTHING * one_row * lacks_an_outcome) / totals[:, None]
    woe = np.log(goods / bads)
    return woe, (goods - bads) * woe
