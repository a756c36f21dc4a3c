"""A live table may record who decided each applicant, and how. Those columns are read here."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.values import fold, spell
from rulekit.analysis.comparison import read_labels
from rulekit.analysis.monitoring.bad_rates import expected_of
from rulekit.analysis.monitoring.challenger import ARMS, CHALLENGER, CHAMPION, challenge
from rulekit.analysis.monitoring.counting import Counted
from rulekit.analysis.monitoring.overrides import OPEN, override_table, with_decisions
from rulekit.analysis.monitoring.portfolio import Portfolio
from rulekit.errors import RulekitError, quoted
from rulekit.model.ages import Ages
from rulekit.model.periods import NO_SEGMENT
from rulekit.model.risk import DECISIONS
from rulekit.scoring.rule_book import RuleBook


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
    counted: list[Counted], ages: Ages, columns: Mapping[str, str], labels: Any, arm_label: object
) -> tuple[Portfolio, dict[str, Any]]:
    """Give the champion's loans, and what `Findings` says of the recorded `columns`."""
    whole, book, meanings = counted[0], counted[0].book, {}
    if arms := _arms(whole.loans, columns["arm"], arm_label) if "arm" in columns else {}:
        parts = {key: each[each["arm"].map(arms) == CHAMPION] for key, each in whole.parts.items()}
        whole = Counted(book, whole.loans[whole.loans["arm"].map(arms) == CHAMPION], parts)
    if keywords := [keyword for keyword in columns if keyword != "arm"]:
        found = sorted(set(counted[0].loans[keywords].to_numpy().flat) - {NO_SEGMENT})
        decisions = read_labels(found, '" or "'.join(columns[each] for each in keywords), **labels)
        meanings = dict(zip(found, ((*DECISIONS, OPEN)[at] for at in decisions), strict=True))
    portfolio = Portfolio(whole, ages, meanings)
    if arms and portfolio.is_booked_only:
        raise RulekitError("`challenger=` needs every applicant, and these are only booked loans.")
    by_book = []  # each book's decisions on both arms
    for each in counted if columns else ():
        aged = portfolio.mark_young(portfolio.with_ages(each.loans))  # alike in both arms
        loans = with_decisions(pd.DataFrame(aged), meanings, portfolio.age_shows_loan)
        rates = expected_of(each.book, [rule.id for rule in each.book.deciders])[0].rates
        loans["arm"] = loans["arm"].map(arms) if arms else CHAMPION
        by_book.append(loans.assign(expected=rates[loans["value"]]))
    own = [loans[loans["arm"] == arm] for loans, arm in zip(by_book, ARMS, strict=False)]
    if "actual" in columns and not portfolio.age_shows_loan:
        portfolio.is_booked = (own[0]["is_booked"] | (own[0]["so_far"] >= 0)).to_numpy()
    return portfolio, {
        "overrides": override_table(pd.concat(own, ignore_index=True)) if meanings else None,
        "challenge": challenge(own, by_book, book) if arms else None,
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
