"""A book applied to a table: overrides first, then its rules under their hit policy."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, Indices, Mask, fold
from rulekit.counts import Counts, Sample, add_up, count_groups
from rulekit.errors import RulekitError, quoted
from rulekit.scoring.matching import Matcher, Texts
from rulekit.text.reasons import MOST_REASONS

if TYPE_CHECKING:
    from rulekit.rules import Rule, RuleBook


@dataclass(frozen=True)
class Decided:
    """By row. `decider` indexes `book.deciders`, and `risk` is NaN in a book without risks.

    In a points book, `matches` is (rules, rows), and `score` is NaN for the default rule.
    """

    decider: Indices
    risk: Floats
    notes: Texts
    score: Floats | None = None
    matches: Mask | None = None

    def take(self, rows: Indices | slice) -> Self:
        parts = (None if each is None else each[..., rows] for each in vars(self).values())
        return type(self)(*parts)  # type: ignore[arg-type]


def refuse_overlap(book: "RuleBook") -> None:
    if book.overlap:
        raise RulekitError(
            f"Rules {' and '.join(book.overlap)} overlap, so some applicants would get two "
            "answers. `rulekit check` shows who. Change one of the rules."
        )


def refuse_clashes(
    present: Iterable[object],
    added: Iterable[str],
    remedy: str = "Pass --prefix, such as --prefix book_, to give the new columns other names.",
    minds_case: bool = False,
) -> None:
    """Most databases ignore the letter case of names, so by default this does too."""
    key: Callable[[str], str] = str if minds_case else fold
    taken = set(map(key, added))
    if clashes := [name for name in present if key(str(name)) in taken]:
        raise RulekitError(
            f"There is already a column {quoted(clashes)}, and the book adds one of that name. "
            f"{remedy}"
        )


def answer_fields(book: "RuleBook") -> list[str]:
    """What every form of the book gives for an applicant, in order."""
    verdict = ["decision", "risk"] if book.has_decisions else ["outcome"]
    return ["rule", *verdict, *["score"] * bool(book.scale), "reason"]


def decide(book: "RuleBook", table: pd.DataFrame) -> Decided:
    refuse_overlap(book)
    rules, overrides = ([each.conditions for each in part] for part in (book.rules, book.overrides))
    matcher = Matcher(book.schema, table, [*overrides, *rules])
    risks = np.array([each.risk for each in (*book.rules, book.default)], float)
    score = matches = blocker = None
    if book.scale:
        matches, unknown = matcher.every_match(rules)
        score = np.full(len(table), float(book.scale.base))
        for rule, matched in zip(book.rules, matches, strict=True):
            score += matched * (rule.points or 0)
        score[unknown] = np.nan
        decider = np.where(unknown, len(book.bands), band_positions(book, score))
        risk = np.where(unknown, risks[-1], book.scale.risk(score))
    elif book.kind == "list":
        blocker, is_true = matcher.first_open(rules)
        decider = np.where(is_true, blocker, len(rules))
        risk = risks.take(decider)
    else:
        decider = matcher.only_match(rules)
        risk = risks.take(decider)
    default = len(book.deciders) - 1
    unplaced = decider == default - len(overrides)
    notes = matcher.near_misses()
    if overrides:
        first, is_true = matcher.first_open(overrides)
        unknown = (first < len(overrides)) & ~is_true
        matcher.blame(notes, overrides, unknown, first)
        unplaced &= first == len(overrides)
        decider = np.where(is_true, first, decider.astype(np.intp) + len(overrides))
        decider[unknown], risk[unknown] = default, risks[-1]
        if score is not None:
            score[unknown] = np.nan
    matcher.blame(notes, rules, unplaced, blocker)
    return Decided(decider, risk, notes, score, matches)


def band_positions(book: "RuleBook", scores: Any) -> Indices:
    """Bands run from the lowest scores up. A score on a cut-off takes the higher band."""
    floors = [band.from_score or 0 for band in book.bands[1:]]
    return np.asarray(np.searchsorted(floors, scores, "right"))


def as_frame(book: "RuleBook", decided: Decided, index: pd.Index) -> pd.DataFrame:
    def spread(field: str) -> Any:
        values = [getattr(rule, field) for rule in book.deciders]
        has_text = any(isinstance(value, str) for value in values)
        return np.array(values, object if has_text else None).take(decided.decider)

    columns = {"rule": spread("id")}
    if book.has_decisions:
        columns |= {"decision": spread("decision"), "risk": decided.risk}
    else:
        columns["outcome"] = spread("outcome")
    columns["reason"] = spread("reason")
    if decided.score is not None:
        _name_the_costliest(book, decided, columns["reason"])
        columns["score"] = pd.Series(decided.score).astype("Int64").array
    columns["note"] = decided.notes
    order = [*answer_fields(book), "note"]
    series = {n: pd.Series(columns[n], index, columns[n].dtype, copy=False) for n in order}
    return pd.DataFrame(series, copy=False)


def costly_rules(book: "RuleBook") -> list["Rule"]:
    """The rules that take points, the costliest first."""
    return sorted((r for r in book.rules if (r.points or 0) < 0), key=lambda r: r.points or 0)


def _name_the_costliest(book: "RuleBook", decided: Decided, reasons: Texts) -> None:
    """A band's own reason stays for an applicant who lost no points."""
    assert decided.matches is not None
    in_band = (decided.decider >= len(book.overrides)) & (decided.decider < len(book.deciders) - 1)
    matched = dict(zip(book.rules, decided.matches, strict=True))
    # Each distinct list of reasons is worded once, and rows hold its position.
    lists: list[tuple[str, ...]] = [()]
    position, length = np.zeros(len(reasons), np.intp), np.zeros(len(reasons), np.int8)
    for rule in costly_rules(book):
        rows = np.flatnonzero(matched[rule] & in_band & (length < MOST_REASONS))
        codes, before = pd.factorize(position[rows])
        position[rows] = len(lists) + codes
        length[rows] += 1
        lists += [(*lists[each], rule.reason) for each in before]
    named = length > 0
    reasons[named] = np.array(["; ".join(each) for each in lists], object)[position[named]]


def count_sample(
    book: "RuleBook",
    table: pd.DataFrame,
    outcomes: Indices,
    weights: Floats | None,
    exposure: Floats | None = None,
) -> Sample:
    """Apply the book to rows with known outcomes, and count what each rule does."""
    return count_decided(book, decide(book, table), outcomes, weights, exposure)


def count_decided(
    book: "RuleBook",
    decided: Decided,
    outcomes: Indices,
    weights: Floats | None,
    exposure: Floats | None = None,
) -> Sample:
    n_outcomes, are_counts = book.schema.target.n_counted, book.schema.weights_are_counts

    def count(groups: Any, n_groups: int, among: Any = True) -> list[Counts]:
        known = np.where(among, outcomes, -1)
        return count_groups(groups, n_groups, known, n_outcomes, weights, are_counts, exposure)

    def by_value(values: Floats, among: Mask) -> list[tuple[float, Counts]]:
        distinct, groups = np.unique(np.where(among, values, 0), return_inverse=True)
        pairs = zip(distinct.tolist(), count(groups, len(distinct), among), strict=True)
        return [(value, counts) for value, counts in pairs if counts.n_rows]

    counted = count(decided.decider, len(book.deciders))
    by_rule = {rule.id: counts for rule, counts in zip(book.deciders, counted, strict=True)}
    is_overridden = decided.decider < len(book.overrides)
    overridden = (
        by_value(decided.risk, is_overridden) if book.overrides and book.has_decisions else []
    )
    by_score = []
    if decided.score is not None and decided.matches is not None:
        by_rule |= {r.id: count(m, 2)[1] for r, m in zip(book.rules, decided.matches, strict=True)}
        by_score = by_value(decided.score, ~is_overridden & ~np.isnan(decided.score))
    return Sample(
        add_up(counted, n_outcomes),
        {rule.id: by_rule[rule.id] for rule in book.all_rules},
        int(np.count_nonzero(outcomes < 0)),
        by_score=tuple((int(score), counts) for score, counts in by_score),
        overridden=tuple(overridden),
    )
