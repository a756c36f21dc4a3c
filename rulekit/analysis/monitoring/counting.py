"""Loans are counted here in one pass, wherever they are. All of `monitor` works from the result."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from rulekit._utils.values import Indices, as_labels, as_pandas, named_columns, require_columns
from rulekit.analysis.decided import read_ledger
from rulekit.database.counting import group_remote
from rulekit.database.tables import as_remote
from rulekit.errors import RulekitError
from rulekit.model.ages import read_months
from rulekit.model.counts import Counts
from rulekit.model.periods import NO_SEGMENT, refuse_too_many, rows_by_group, united_groups
from rulekit.model.tally import DECIDER, Ledger, Part
from rulekit.scoring.counting import decision_parts
from rulekit.scoring.deciding import decide
from rulekit.scoring.rule_book import RuleBook

_SUMS = ("rows", "weights", "squares", "amounts", "losses")


class Key(NamedTuple):
    """A column to count by, and how to read it.

    A "level" is text, with `NO_SEGMENT` for a blank. A "period" is a month such as "2025-01", or a
    segment if the column holds no dates. "months" is a whole number, or NaN for a blank.
    """

    column: str
    kind: Literal["level", "period", "months"]


@dataclass(frozen=True)
class Counted:
    """Groups of like loans, a row for each.

    `loans` has each loan once. Its columns are the keys, the deciding `rule` with its `decision`
    and its position in `book.deciders` (`value`), and the `outcome`: 1 for bad, 0 for good and -1
    for none. The rest are sums: `rows`, `weights`, `squares`, and with money `amounts`, `losses`
    and the rows with `no_amount`. Pass any of its rows to `counts_of`.

    `parts` counts the loans again by score, by points rule and by each column's bins. Its frames
    have the part's `value` in place of the rule.
    """

    book: RuleBook
    loans: pd.DataFrame
    parts: Mapping[Part, pd.DataFrame]


def count_loans(
    books: Sequence[RuleBook],
    data: Any,
    keys: Mapping[str, Key],
    inspect: Callable[[pd.DataFrame], None] | None = None,
) -> list[Counted]:
    """Count loans under each book, by deciding rule, outcome and the `keys`, named by keyword.

    `data` is a DataFrame, an iterable of them, a Spark DataFrame or a `DatabaseTable`. `inspect`
    sees each table that passes through memory.
    """
    if remote := as_remote(data):
        for keyword, key in keys.items():
            require_columns([key.column], remote.columns, f"for `{keyword}=`")
        months = {key.column: key.kind == "period" for key in keys.values()}
        sums = [[_summed(*group_remote(book, remote, months), keys)] for book in books]
    else:
        sums = [[] for _book in books]
        for table in map(as_pandas, data if isinstance(data, Iterator | list | tuple) else [data]):
            for book, own in zip(books, sums, strict=True):
                parts = decision_parts(book, decide(book.plan, table))
                columns = book.schema.series_of(table)
                for name in book.profiles.keys() & book.tested_columns:
                    parts["bin", name] = book.profiles[name].bins(book.schema[name], columns[name])
                own.append(_summed(parts, table, read_ledger(book.schema, table), keys))
            if inspect:
                inspect(table)
    return [_counted(book, own, keys) for book, own in zip(books, sums, strict=True)]


def _counted(book: RuleBook, sums: list[Any], keys: Mapping[str, Key]) -> Counted:
    if not any(each[DECIDER]["weights"].any() for each in sums):
        raise RulekitError("There are no rows to monitor.")

    frames = {part: pd.concat([each[part] for each in sums]) for part in sums[0]}
    if len(sums) > 1:
        by = [*keys, "value", "outcome"]
        frames = {p: f.groupby(by, as_index=False, dropna=False).sum() for p, f in frames.items()}
    for keyword, key in keys.items():
        if key.kind == "period":
            names = united_groups(frames[DECIDER][keyword].unique(), key.column)
            for frame in frames.values():
                frame[keyword] = frame[keyword].map(names)
    loans = frames.pop(DECIDER)
    loans["rule"] = np.array([rule.id for rule in book.deciders])[loans["value"]]
    loans["decision"] = np.array([rule.decision for rule in book.deciders])[loans["value"]]
    return Counted(book, loans, frames)


def counts_of(groups: pd.DataFrame) -> Counts:
    """Add up some rows of `Counted.loans`, as (no outcome, good, bad)."""
    sums = {name: groups[name].to_numpy(float) for name in _SUMS if name in groups}
    return Ledger(groups["outcome"].to_numpy(), 2, sums).count()


def _summed(
    parts: Mapping[Part, np.ndarray], table: pd.DataFrame, ledger: Ledger, keys: Mapping[str, Key]
) -> dict[Part, pd.DataFrame]:
    """Add up one table's rows by each part. A row whose value is NaN is not in that part."""
    group: Indices = np.zeros(len(table), np.intp)
    labels: dict[str, np.ndarray] = {}  # each key's value in each group
    for keyword, key in keys.items():
        require_columns([key.column], named_columns(table), f"for `{keyword}=`")
        codes, names = _read_key(table, key)
        group, pairs = pd.factorize(group * len(names) + codes)
        labels = {name: values[pairs // len(names)] for name, values in labels.items()}
        labels[keyword] = names[pairs % len(names)]

    sums: dict[str, Any] = dict(ledger.sums)
    if ledger.lacks_amount is not None:
        sums["no_amount"] = ledger.lacks_amount * sums.get("rows", 1)
    if "arm" in keys and "amounts" in sums and "amount_squares" not in sums:
        n_loans = 1 if "squares" in sums else np.where(ledger.weights > 0, ledger.weights, 1)
        sums["amount_squares"] = sums["amounts"] ** 2 / n_loans  # for the intervals of money
    frames = {}
    for part, values in parts.items():
        codes, distinct = pd.factorize(values)
        width = len(distinct) + 1  # the code of NaN is -1
        cells, summed = Ledger(ledger.outcomes, 2, sums).summed_by(group * width + codes + 1)
        is_in_part = cells % width > 0
        cells, summed = cells[is_in_part], summed.take(is_in_part)
        columns: dict[str, Any] = {name: each[cells // width] for name, each in labels.items()}
        columns |= {"value": distinct[cells % width - 1].astype(int), "outcome": summed.outcomes}
        columns.update(summed.sums, weights=summed.weights)
        if "squares" not in columns:  # each unit of weight is one loan
            columns.update(squares=summed.weights, rows=np.ceil(summed.weights.round(6)))
        frames[part] = pd.DataFrame(columns)
    return frames


def _read_key(table: pd.DataFrame, key: Key) -> tuple[Indices, np.ndarray]:
    """Give each row's position among the key's values, and those values."""
    cells = named_columns(table)[key.column]
    if key.kind == "months":
        return pd.factorize(read_months(cells), use_na_sentinel=False)
    if key.kind == "level":
        labels = as_labels(cells)
        refuse_too_many(len(np.unique(labels.codes[~labels.blank])), key.column)
        names = np.array([*labels.spellings, NO_SEGMENT], object)
        return labels.codes.astype(np.intp) % len(names), names
    groups, codes = rows_by_group(table, key.column), np.zeros(len(table), np.intp)
    for code, rows in enumerate(groups.values()):
        codes[rows] = code
    return codes, np.array(list(groups), object)
