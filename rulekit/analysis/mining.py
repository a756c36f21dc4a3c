"""`mine` finds short rules that would add most to a policy."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Unpack

import numpy as np
import pandas as pd
from pydantic import Field

from rulekit._utils.validation import validated
from rulekit._utils.values import as_pandas
from rulekit.analysis.backtest import Backtest, backtest_of, refuse_unused_settings
from rulekit.book.column_styles import Styles
from rulekit.errors import RulekitError
from rulekit.induction.rule_lists import mine_rules
from rulekit.learning.bins import keep_top
from rulekit.learning.boosting import Booster
from rulekit.learning.coding import decode_rule
from rulekit.learning.keywords import LearnOptions
from rulekit.learning.preparing import Prepared, prepare
from rulekit.learning.settings import Settings
from rulekit.learning.stages import code_prepared
from rulekit.model.conditions import Condition, only_blanks
from rulekit.model.regions import Space, meet
from rulekit.model.schema import Decision
from rulekit.rules import Rule
from rulekit.settings import MINING_SETTINGS
from rulekit.text.wording import matches_every_value

Side = Literal["risky", "safe"]

_MOST_CONDITIONS = 3
_MOST_RULES = 20
_FEWEST_HITS = 20
# A safe rule needs many more rows than a risky one, to show that bads are rare among them.
_DEFAULT_SHARE = {"risky": 0.01, "safe": 0.05}
_GUIDE_WEIGHT = 0.5  # in a row's score, beside its own outcome


@dataclass(frozen=True)
class MiningOptions:
    side: Side = "risky"
    min_hits: Annotated[float, Field(gt=0)] | None = None


def mine(
    train: pd.DataFrame,
    *,
    target: str,
    bad: object,
    test: pd.DataFrame | None = None,
    side: Side = "risky",
    min_hits: float | None = None,
    **options: Unpack[LearnOptions],
) -> pd.DataFrame:
    """Find short rules, best first. Each adds most to those above it, and to any `policy`.

    The table is that of `backtest`, and any of its rows are a policy as they are. `test` is only
    counted, and chooses nothing. `side="safe"` finds rules for fast-track approval. Each rule adds
    at least `min_hits` rows, or that share if it is under 1. The other options are those of `learn`
    that describe the table, and `policy`, `derive`, `max_rules` (20) and `max_conditions` (3).
    """
    limits = validated(MiningOptions, {"side": side, "min_hits": min_hits})
    settings = mining_settings({"target": target, "bad": bad, **options})
    return mined_rows(run_mining(train, settings, limits, test=as_pandas(test)), settings)


def mining_settings(options: dict[str, object]) -> Settings:
    refuse_unused_settings(options, MINING_SETTINGS, "mining")
    settings = Settings.of({"max_conditions": _MOST_CONDITIONS, "max_rules": _MOST_RULES} | options)
    if settings.bad is None:
        raise RulekitError("Mining needs to know which loans are bad. Give their label as `bad=`.")
    if (settings.max_conditions or math.inf) > _MOST_CONDITIONS or settings.max_rules is None:
        raise RulekitError(
            "Mining needs a number as `max_rules=`, and 1 to 3 as `max_conditions=`."
        )
    return settings


def run_mining(
    train: pd.DataFrame,
    settings: Settings,
    limits: MiningOptions,
    *,
    test: pd.DataFrame | None,
    styles: Styles | None = None,
) -> Backtest:
    """Give the back-test of the policy, followed by the rules that were found."""
    prepared = prepare(train, settings, styles)
    found = _find_rules(keep_top(prepared.passing()), limits)
    return backtest_of(replace(prepared, policy=(*prepared.policy, *found)), test=test)


def mined_rows(tested: Backtest, settings: Settings) -> pd.DataFrame:
    found = tested.rules.iloc[len(settings.policy) :].reset_index(drop=True)
    found = found.drop(columns=[name for name in found.columns if name.endswith("_if_dropped")])
    found.attrs = {"weight": tested.weight, "lang": tested.lang}  # for the table's page
    return found


def _find_rules(prepared: Prepared, limits: MiningOptions) -> Iterator[Rule]:
    settings, coded = prepared.settings, code_prepared(prepared)
    is_bad = coded.data.classes == 1
    if not coded.columns or is_bad.all() or not is_bad.any():
        return
    chances = Booster.of(prepared).risks(prepared.table)[prepared.coded_rows]
    scores = _GUIDE_WEIGHT * chances + (1 - _GUIDE_WEIGHT) * is_bad
    is_risky = limits.side == "risky"
    n_loans = float(coded.data.loans.sum())
    min_hits = limits.min_hits or max(_DEFAULT_SHARE[limits.side] * n_loans, _FEWEST_HITS)
    found = mine_rules(
        coded.data,
        is_bad if is_risky else ~is_bad,
        scores if is_risky else 1 - scores,
        min_hits=math.ceil(min_hits * n_loans if min_hits < 1 else min_hits),
        max_conditions=settings.max_conditions or _MOST_CONDITIONS,
        max_rules=settings.max_rules or _MOST_RULES,
        seed=settings.seed,
    )
    decision: Decision = "decline" if is_risky else "approve"
    taken = {rule.id for rule in prepared.policy}
    ids = (f"M{number}" for number in itertools.count(1) if f"M{number}" not in taken)
    weights = coded.data.weights
    portfolio = np.average(is_bad, weights=weights)
    for accepts_by_feature, rows in found:
        # The search compares a rule with the loans that are left, which get ever safer or riskier.
        added = np.average(is_bad[rows], weights=None if weights is None else weights[rows])
        if added <= portfolio if is_risky else added >= portfolio:
            return
        conditions = list(decode_rule(coded, accepts_by_feature))
        for position, condition in enumerate(conditions):
            if _excludes_blanks_needlessly(condition, conditions, prepared):
                conditions[position] = replace(condition, blank=None)
        outcome = prepared.schema.target.outcome_of(decision)
        yield Rule(next(ids), tuple(conditions), outcome, decision, effects=())


def _excludes_blanks_needlessly(
    condition: Condition, rule: list[Condition], prepared: Prepared
) -> bool:
    """Tell whether a condition's IS NOT NULL can go, because no blank gets as far as it.

    Without those words, a pasted rule refers a blank. They are needless if the rule's condition on
    a derived column fails that blank anyway, or if a rule of the policy has stopped it. The mined
    rules above do not count, since any of them may be left out.
    """
    schema, column = prepared.schema, prepared.schema[condition.column]
    if condition.blank is not False or matches_every_value(condition, column):
        return False
    others = [each for each in rule if each is not condition]
    resting_on_it = (each.column for each in rule if column in schema.with_parts(each.column))
    blanks = [only_blanks(schema[name]) for name in resting_on_it]
    sides = [side for written in prepared.policy for side in written.sides]
    space = Space(schema, itertools.chain(others, blanks, *sides))
    referred = meet(space.region(blanks), space.open_region(others))
    if not all(referred):
        return True
    return any(meet(referred, space.open_region(side)) == referred for side in sides)
