"""A --test file is refused here if too many of its rows are also in the training file."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from rulekit._utils.formatting import percent
from rulekit._utils.values import as_labels
from rulekit.errors import RulekitError

# The share of a test file's rows that may also be in training, beyond what chance explains.
_MAX_EXCESS_OVERLAP = 0.25


def refuse_overlap(test: Path, overlap: float, chance_overlap: float) -> None:
    """Raise an error if `overlap`, the share of a test file's rows that are in training, is high.

    Rows are compared on the columns that the rules use, so different loans can look the same.
    `chance_overlap`, the share of training rows that have a duplicate, estimates how often they do.
    """
    if overlap > chance_overlap + _MAX_EXCESS_OVERLAP:
        raise RulekitError(
            f"{test}: {percent(overlap, 0)} of its rows are also in the training file, so it is no "
            "hold-out. Remove them from one of the files."
        )


def refuse_training_rows(
    path: Path, columns: Sequence[str], *, train: pd.DataFrame, test: pd.DataFrame
) -> None:
    """Measure the overlap of two tables in memory on these columns, and refuse a high one."""
    if not columns:
        return
    train_hashes = _hash_rows(train, columns)
    overlap = _hash_rows(test, columns).isin(train_hashes).mean()
    refuse_overlap(path, overlap, chance_overlap=train_hashes.duplicated(keep=False).mean())


def _hash_rows(table: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """Hash each row by the text of its cells, so that the columns' dtypes make no difference."""
    as_text = {}
    for name in columns:
        labels = as_labels(table[name])
        levels = pd.Index(labels.spellings, dtype=object)
        as_text[name] = pd.Categorical.from_codes(labels.codes, levels)
    return pd.util.hash_pandas_object(pd.DataFrame(as_text), index=False)
