"""New rows set against what a book was built on, from the book's own counts."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.language import use_language
from rulekit._utils.values import Floats
from rulekit.analysis.measures import drift
from rulekit.analysis.measures.remote import tally_remote
from rulekit.analysis.measures.tally import ALL, Key, Tally, merged, tally_table
from rulekit.analysis.monitoring.alerts import alerts_of
from rulekit.counts import TEST, Counts, add_up, ratio
from rulekit.errors import RulekitError
from rulekit.io.database.tables import as_remote
from rulekit.model.book import is_current
from rulekit.model.kinds import kind_of
from rulekit.profiles import BLANK, STRANGE
from rulekit.rules import RuleBook
from rulekit.text.wording import bin_names

PSI_BANDS = (0.10, 0.25)
_FALSE_ALARMS = 0.01  # for each family of tests, however many it has
_NOBODY = Counts((0, 0, 0))


@dataclass(frozen=True)
class Monitoring:
    """Each table has a `period`: "all", and each month if there is a date column.

    `stability` has the PSI of the rules, of any score and of each used column. `rules` has hit
    rates and bad rates, `quality` the rates of blanks, new values and the default rule, and `bins`
    the shares behind each column's PSI. `reference` is the sample that bad rates are set against.
    """

    book: RuleBook
    psi_bands: tuple[float, float]
    reference: str
    summary: pd.DataFrame
    stability: pd.DataFrame
    rules: pd.DataFrame
    quality: pd.DataFrame
    bins: pd.DataFrame

    @property
    def alerts(self) -> pd.DataFrame:
        """A row for each alert: `period`, `kind`, `subject` and `message`. Empty if all is well."""
        with use_language(self.book.lang):
            return pd.DataFrame(alerts_of(self), columns=["period", "kind", "subject", "message"])

    def __repr__(self) -> str:
        return "\n".join(self.alerts["message"]) or "No alerts."


def require_counts(book: RuleBook) -> None:
    if book.main_sample not in book.samples or not is_current(book, book.samples[book.main_sample]):
        raise RulekitError(
            "The book has no counts to set new rows against, as after an edit. Count it on past "
            "loans with `rulekit check BOOK --data FILE --out DIR`, and monitor that book."
        )


def monitor(
    book: RuleBook,
    data: Any,
    *,
    by: str | None = None,
    psi_bands: tuple[float, float] = PSI_BANDS,
) -> Monitoring:
    """Set new rows against the book's own counts. They need no outcomes.

    `data` is a DataFrame, an iterable of them, a Spark DataFrame or a `DatabaseTable`. `by` names a
    date column, for figures by month. A PSI from the first of `psi_bands` is to be watched, and
    from the second it is an alert, unless the rows are so few that chance could explain it.
    """
    if not (len(psi_bands) == 2 and 0 < psi_bands[0] <= psi_bands[1] < math.inf):
        raise RulekitError("psi_bands must be two rising numbers, such as 0.10 and 0.25.")
    require_counts(book)
    if remote := as_remote(data):
        tally = tally_remote(book, remote, by)
    else:
        parts = data if isinstance(data, Iterator | list | tuple) else [data]
        tally = merged(tally_table(book, each, by) for each in parts)
    if not any(counts.weight for counts in tally.values()):
        raise RulekitError("There are no rows to monitor.")
    periods = sorted({key.period for key in tally} - {ALL})
    tally |= merged({key._replace(period=ALL): each} for key, each in tally.items())
    is_held = TEST in book.samples and is_current(book, book.samples[TEST])
    reference = TEST if is_held else book.main_sample
    views = [_Period(book, tally, name, reference) for name in (ALL, *periods)]
    with use_language(book.lang):
        bins = pd.DataFrame(views[0].bins(), columns=["column", "bin", "expected_share", "share"])
    stability = pd.DataFrame(each for view in views for each in view.stability())
    is_sure = _beyond_chance(stability.pop("chance"))
    stability["status"] = np.select(
        [stability["psi"] < psi_bands[0], ~is_sure, stability["psi"] < psi_bands[1]],
        ["stable", "too few", "watch"],
        "alert",
    )
    summary = pd.DataFrame(view.summary() for view in views)
    rules = pd.DataFrame(each for view in views for each in view.rules())
    for frame in (summary, rules):
        frame["alert"] = _beyond_chance(frame.pop("chance"))
    quality = pd.DataFrame(each for view in views for each in view.quality())
    has_risen = quality["rate"] - quality["expected_rate"] >= [
        _least_rise(book, kind, name) for kind, name in quality[["kind", "column"]].to_numpy()
    ]
    quality["alert"] = _beyond_chance(quality.pop("chance")) & has_risen
    bands = (float(psi_bands[0]), float(psi_bands[1]))
    return Monitoring(book, bands, reference, summary, stability, rules, quality, bins)


def _beyond_chance(chances: pd.Series) -> pd.Series:
    """Bonferroni's correction, so that more rules or months raise no more false alarms."""
    return chances < _FALSE_ALARMS / len(chances)


def _least_rise(book: RuleBook, kind: str, column: str) -> float:
    """What the book expects some of must rise further than what it cannot read."""
    return 0.05 if kind == "blank" or (kind == "new" and book.schema[column].pooled) else 0.01


def _with_outcomes(counts: Counts) -> Counts:
    parts = (counts.weights, counts.squares)
    return Counts(counts.rows[1:], *(each and each[1:] for each in parts))


class _Period:
    def __init__(self, book: RuleBook, tally: Tally, name: str, reference: str) -> None:
        self._book, self._name = book, name
        self._tally = {key: counts for key, counts in tally.items() if key.period == name}
        self._train, self._reference = book.samples[book.main_sample], book.samples[reference]
        self._by_rule = {r.id: self._at("decider", i) for i, r in enumerate(book.deciders)}
        self._total = add_up(self._by_rule.values())
        if kind_of(book).has_score:
            self._by_rule |= {r.id: self._at("match", i) for i, r in enumerate(book.rules)}

    def summary(self) -> dict[str, Any]:
        approving = [rule.id for rule in self._book.deciders if rule.decision == "approve"]
        approved = self._share(add_up(self._by_rule[name] for name in approving))
        before = sum(self._train.by_rule[name].weight for name in approving)
        rates = {
            "approval_rate": approved,
            "expected_approval_rate": before / self._train.total.weight,
        }
        return {
            "period": self._name,
            "rows": self._total.n_rows,
            **(rates if self._book.has_decisions else dict.fromkeys(rates, math.nan)),
            **self._bad_rates(self._total, self._reference.total),
        }

    def rules(self) -> Iterator[dict[str, Any]]:
        for rule in self._book.all_rules:
            counts = self._by_rule[rule.id]
            yield {
                "period": self._name,
                "rule": rule.id,
                "rows": counts.n_rows,
                "hit_rate": self._share(counts),
                "expected_hit_rate": self._train.by_rule[rule.id].weight / self._train.total.weight,
                **self._bad_rates(counts, self._reference.by_rule[rule.id]),
            }

    def stability(self) -> Iterator[dict[str, Any]]:
        for kind, column, before, after in self._spreads():
            yield {
                "period": self._name,
                "kind": kind,
                "column": column,
                "psi": drift.psi(before, after),
                "chance": drift.chance_of_spread(before, after),
            }

    def quality(self) -> Iterator[dict[str, Any]]:
        default, train = self._book.default.id, self._train.total
        expected = self._train.by_rule[default].weight / train.weight
        rates = [("default", "", expected, train.effective_size, self._by_rule[default])]
        for name in self._profiled:
            profile = self._book.profiles[name]
            for kind, at in (("blank", BLANK), ("new", STRANGE)):
                rates.append(
                    (kind, name, profile.shares[at], profile.size, self._at("column", at, name))
                )
        for kind, name, before, size, counts in rates:
            rate = self._share(counts)
            yield {
                "period": self._name,
                "kind": kind,
                "column": name,
                "rate": rate,
                "expected_rate": before,
                "chance": drift.chance_of_rates(before, size, rate, self._total.effective_size),
            }

    def bins(self) -> Iterator[tuple[str, str, float, float]]:
        for name in self._profiled:
            profile = self._book.profiles[name]
            names = bin_names(profile, self._book.schema[name])
            for at, (words, before) in enumerate(zip(names, profile.shares, strict=True)):
                if (after := self._share(self._at("column", at, name))) or before:
                    yield name, words, before, after

    @property
    def _profiled(self) -> list[str]:
        return [name for name in self._book.used_columns if name in self._book.profiles]

    def _spreads(self) -> Iterator[tuple[str, str, Floats, Floats]]:
        """Effective rows by bin, then and now."""

        def rows(parts: Iterable[Counts], total: Counts) -> Floats:
            scale = ratio(total.effective_size, total.weight)
            return np.array([each.weight * scale for each in parts])

        ids, train, now = [rule.id for rule in self._book.deciders], self._train, self._total
        before = rows((train.by_rule[name] for name in ids), train.total)
        yield "rules", "", before, rows((self._by_rule[name] for name in ids), now)
        if train.by_score:
            scores = np.array([score for score, _ in train.by_score])
            sizes = rows((counts for _, counts in train.by_score), train.total)
            tenth = ((np.cumsum(sizes) - sizes / 2) / sizes.sum() * 10).astype(int)
            edges = scores[np.flatnonzero(np.diff(tenth))]
            later = {key.value: each for key, each in self._tally.items() if key.part == "score"}
            pairs = ((scores, sizes), (list(later), rows(later.values(), now)))
            then, since = (
                np.bincount(np.searchsorted(edges, s), n, len(edges) + 1) for s, n in pairs
            )
            yield "score", "", then.astype(float), since.astype(float)
        for name in self._profiled:
            profile = self._book.profiles[name]
            after = rows((self._at("column", at, name) for at in range(profile.n_bins)), now)
            yield "column", name, np.array(profile.shares) * profile.size, after

    def _bad_rates(self, counts: Counts, before: Counts) -> dict[str, float]:
        known = _with_outcomes(counts)
        expected = before.bad_rate if self._book.has_bad_rates else math.nan
        chance = drift.chance_of_rates(
            expected, before.effective_size, known.bad_rate, known.effective_size
        )
        return {
            "outcomes": known.n_rows,
            "bad_rate": known.bad_rate,
            "expected_bad_rate": expected,
            "chance": chance,
        }

    def _share(self, counts: Counts) -> float:
        return ratio(counts.weight, self._total.weight)

    def _at(self, part: Any, value: int, column: str = "") -> Counts:
        return self._tally.get(Key(self._name, part, value, column), _NOBODY)
