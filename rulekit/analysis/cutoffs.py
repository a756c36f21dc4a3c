"""`set_cutoffs` gives an existing book new decisions, for a target and within limits."""

from dataclasses import replace
from typing import Any

import pandas as pd

from rulekit._utils.validation import validated
from rulekit._utils.values import as_pandas
from rulekit.analysis.recount import find_original_split
from rulekit.errors import RulekitError
from rulekit.learning.cutoffs import with_cutoffs
from rulekit.learning.keywords import Bounds, Share
from rulekit.model.counts import TRAIN
from rulekit.model.risk import CutoffTarget
from rulekit.model.tally import with_known_outcome
from rulekit.scoring.outcomes import sample_ledger
from rulekit.scoring.rule_book import RuleBook, require_book


def set_cutoffs(
    book: RuleBook,
    *,
    approval_rate: Share = None,
    max_bad_rate: Bounds = None,
    refer_rate: Share = None,
    gain: float | None = None,
    loss: float | None = None,
    min_approval_rate: Bounds = None,
    max_refer_rate: Bounds = None,
    min_lent: Bounds = None,
    data: pd.DataFrame | None = None,
) -> RuleBook:
    """Give the same rules with new decisions, chosen on the book's training counts.

    The limits, named `min_...` and `max_...`, are hard. Each is a number, "same" for what the book
    does now, or by segment, as {"term": "same"}. Segments need the book's own loans as `data`.

    Within the limits, it approves the share nearest to `approval_rate`, or else what earns most
    with `gain` on a good loan and `loss` on a bad one. With neither, it approves as many as
    `max_bad_rate` allows, or else as few as the other limits allow. It then refers the share
    nearest to `refer_rate`, and declines the rest.
    If the book was learned with `exposure`, gain and loss are shares of that column. A gain and
    loss that were given before still give the book's profits, but choose no cut-off.
    """
    require_book(book)
    given: dict[str, Any] = {
        "approval_rate": approval_rate,
        "max_bad_rate": max_bad_rate,
        "refer_rate": refer_rate,
        "gain": gain,
        "loss": loss,
        "min_approval_rate": min_approval_rate,
        "max_refer_rate": max_refer_rate,
        "min_lent": min_lent,
    }
    target = validated(CutoffTarget, given)
    book = with_cutoffs(book, target, None if data is None else _own_loans(book, as_pandas(data)))
    return replace(book, provenance=book.provenance.after_setting("cut-offs"))


def _own_loans(book: RuleBook, data: pd.DataFrame) -> pd.DataFrame:
    """Give the loans of the book's main sample, leaving out any hold-out that `build` kept back."""
    split, name = find_original_split(book, data), book.main_sample
    loans = split.train if split and name == TRAIN else data
    total = with_known_outcome(sample_ledger(book, name, loans).count())
    if name in book.samples and total.rows != book.samples[name].total.rows:
        raise RulekitError(
            "`data=` must be the loans that the book was learned from, since its cut-offs are "
            "chosen on those."
        )
    return loans
