"""A live table may record who decided each applicant, and how. That is set here against the book.

The system should have `said` what the book's `decision` is, or the deployment is faulty. An
override is a `final` decision that is the opposite of what it said, so no referral is overridden.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.values import fold, spell
from rulekit.analysis.comparison import read_labels
from rulekit.analysis.monitoring.bad_rates import expected_of
from rulekit.analysis.monitoring.challenger import ARMS, CHALLENGER, CHAMPION, challenge
from rulekit.analysis.monitoring.portfolio import Counted, Portfolio, counts_of
from rulekit.analysis.monitoring.significance import is_significant
from rulekit.errors import RulekitError, quoted
from rulekit.model.ages import Ages
from rulekit.model.counts import ratio
from rulekit.model.periods import NO_SEGMENT
from rulekit.model.risk import DECISIONS
from rulekit.model.tally import ALL, DECIDER, with_known_outcome
from rulekit.scoring.rule_book import RuleBook

OPEN = "open"  # the final decision is blank, withdrawn or still a referral
OPPOSITE = {"approve": "decline", "decline": "approve"}
MOST_OVERRIDDEN = 0.2  # a rule is named if more than this share of its decisions is overturned


def require_records(
    books: Sequence[RuleBook], columns: Mapping[str, str], labels: Mapping[str, Any], arm_label: Any
) -> None:
    """`books` has the champion and any challenger, and `columns` the recorded ones by keyword."""
    if len(books) != 1 + ("arm" in columns) or (arm_label is not None and len(books) == 1):
        raise RulekitError("`challenger=`, `arm=` and any `challenger_label=` go together.")
    for keyword, given in labels.items():
        if np.size(given) and columns.keys() <= {"arm"}:
            raise RulekitError(f"`{keyword}=` needs its column. Give `actual=` or `system=`.")
    if columns and not all(book.has_decisions for book in books):
        raise RulekitError("A book with no bad label makes no decisions to follow.")
    schemas = [book.schema for book in books]
    if len({(each.target.name, each.target.bad, *each.summed_columns) for each in schemas}) > 1:
        raise RulekitError("`challenger=` needs the same target, weights and amounts as the book.")


def follow(
    books: Sequence[RuleBook],
    counted: list[Counted],
    ages: Ages,
    columns: Mapping[str, str],
    labels: Any,
    arm_label: object,
) -> tuple[Portfolio, dict[str, Any]]:
    """Give the champion's loans, and what `Findings` says of the recorded `columns`."""
    whole, everyone, meanings = counted[0], counted[0][DECIDER], {}
    if arms := _arms(everyone, columns["arm"], arm_label) if "arm" in columns else {}:
        whole = {part: each[each["arm"].map(arms) == CHAMPION] for part, each in whole.items()}
    if keywords := [keyword for keyword in columns if keyword != "arm"]:
        found = sorted(set(everyone[keywords].to_numpy().flat) - {NO_SEGMENT})
        decisions = read_labels(found, '" or "'.join(columns[each] for each in keywords), **labels)
        meanings = dict(zip(found, ((*DECISIONS, OPEN)[at] for at in decisions), strict=True))
    portfolio = Portfolio(books[0], whole, ages, meanings)
    if arms and portfolio.is_booked_only:
        raise RulekitError("`challenger=` needs every applicant, and these are only booked loans.")
    by_book = []  # each book's decisions on both arms
    for book, each in zip(books, counted, strict=True) if columns else ():
        aged = portfolio.mark_young(portfolio.with_ages(each[DECIDER]))  # alike in both arms
        loans = _with_decisions(pd.DataFrame(aged), meanings, portfolio.age_shows_loan)
        rates = expected_of(book, book.deciders)[0].rates
        loans["arm"] = loans["arm"].map(arms) if arms else CHAMPION
        by_book.append(loans.assign(expected=rates[loans["value"]]))
    own = [loans[loans["arm"] == arm] for loans, arm in zip(by_book, ARMS, strict=False)]
    if "actual" in columns and not portfolio.age_shows_loan:
        portfolio.is_booked = (own[0]["is_booked"] | (own[0]["so_far"] >= 0)).to_numpy()
    return portfolio, {
        "overrides": _override_table(pd.concat(own, ignore_index=True)) if meanings else None,
        "challenge": challenge(own, by_book, books[0]) if arms else None,
    }


def _arms(loans: pd.DataFrame, column: str, label: object) -> dict[str, str]:
    """Give each label's arm. To go by order or size would be to guess."""
    found, wanted = sorted(set(loans["arm"])), fold(spell(CHALLENGER if label is None else label))
    is_named = [fold(each) == wanted for each in found]
    if sorted(is_named) != [False, True] or NO_SEGMENT in found:
        raise RulekitError(
            f'"{column}" holds {quoted(found)}. It needs two labels and no blanks, which `where=` '
            "can choose. Say which of them the challenger decided, with `challenger_label=`."
        )
    return {each: ARMS[named] for each, named in zip(found, is_named, strict=True)}


def _with_decisions(loans: pd.DataFrame, meanings: Mapping[str, str], by_age: bool) -> pd.DataFrame:
    """Add `said`, `final` and `is_booked`. With no record, each follows from the step before."""
    said = loans["decision"]
    if "system" in loans:
        recorded = loans["system"].map(meanings)
        said = recorded.where(recorded.isin(DECISIONS), said)
    final = loans["actual"].map(meanings) if "actual" in loans else said
    final = final.where(final.isin(OPPOSITE), OPEN)
    is_on_book = (loans["so_far"] >= 0) | (loans["age"].notna() & by_age)
    is_booked = (final == "approve") | ((final == OPEN) & is_on_book)
    return loans.assign(said=said, final=final, is_booked=is_booked)


def _override_table(loans: pd.DataFrame) -> pd.DataFrame:
    """Follow applicants to their final decision: under `ALL` rules, and then under each."""
    from scipy import special

    keys = ["arm", "rule", "decision", "said"]
    overall = loans.assign(rule=ALL, decision=loans["said"])
    groups = [*overall.groupby(keys), *loans.groupby(keys)]
    table = pd.DataFrame(dict(zip(keys, at, strict=True)) | _figures(rows) for at, rows in groups)
    table = table.sort_values("arm", ascending=False, kind="stable", ignore_index=True)
    if "actual" not in loans:
        return table[[*keys, "rows"]].assign(alert=False)
    if not table["decline"].any():  # the table holds only booked loans
        table["override_rate"] = math.nan
    # A rule is not to blame for what a faulty system said in its name.
    size = table.pop("size").where((table["rule"] != ALL) & (table["said"] == table["decision"]))
    overturned = table["override_rate"] * size
    binomial_tail = special.betainc(overturned, size - overturned + 1, MOST_OVERRIDDEN)
    return table.assign(alert=is_significant("overrides", binomial_tail))


def _figures(loans: pd.DataFrame) -> dict[str, float]:
    final, opposite = loans["final"], OPPOSITE.get(loans["said"].iat[0])
    ends = {end: counts_of(loans, final == end) for end in (*OPPOSITE, OPEN)}
    settled, counts = counts_of(loans, final != OPEN), with_known_outcome(ends["approve"])
    known = loans[(final == "approve") & (loans["outcome"] >= 0)]
    return {
        "rows": counts_of(loans).n_rows,
        **{end: each.n_rows for end, each in ends.items()},
        "declined_outcomes": loans["rows"] @ ((final == "decline") & (loans["so_far"] >= 0)),
        "size": settled.effective_size,
        "override_rate": ratio(ends[opposite].weight, settled.weight) if opposite else math.nan,
        "outcomes": counts.n_rows,
        "bad_rate": counts.bad_rate,
        "expected_bad_rate": ratio(known["expected"] @ known["weights"], counts.weight),
    }
