"""Reads what the user wrote: a policy's rules, the formulas of derived columns, and `where`.

The policy's rules become a book's overrides, and the book is learned on the rows that pass them.
"""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from sqlglot import exp

from rulekit._utils.dates import is_date_column
from rulekit._utils.values import Floats, Mask, as_numbers, fold, require_columns, spell
from rulekit.book.data import with_named_levels, without_risks
from rulekit.errors import RulekitError, warn
from rulekit.learning.column_settings import with_seen_codes, with_settings
from rulekit.learning.infer_schema import (
    Codes,
    declared_numbers,
    infer_column,
    is_declared_category,
)
from rulekit.learning.pooling import LevelSizes, with_seen_levels
from rulekit.learning.settings import Settings
from rulekit.model.counts import TRAIN
from rulekit.model.predicates import not_false_tests, true_tests
from rulekit.model.risk import short
from rulekit.model.schema import UNKNOWN_NUMBER, Column, Schema, Target, derive
from rulekit.rules import DEFAULT_ID, Rule
from rulekit.scoring.deciding import decide
from rulekit.scoring.matching import Matcher
from rulekit.scoring.rule_book import RuleBook
from rulekit.settings import WrittenRule
from rulekit.text.parser import ConditionParser
from rulekit.text.reasons import default_reason, reworded
from rulekit.text.tokens import Source
from rulekit.text.wording import counted

PASS_ID = "PASS"
_MOST_FAULTS_SHOWN = 10

_LARGEST_USUAL_SHARE = 2
_FAR_ABOVE = 5  # times a ratio's highest value; a limit under that may just be a generous one


class Written:
    """The formulas and the `policy` of some settings, read for a table with these column `names`.

    `describe` gives a column that they name. `settings` have the `evident_codes` among their
    special ones.
    """

    def __init__(
        self,
        names: Collection[str],
        describe: Callable[[str], Column],
        settings: Settings,
        target: Target,
        evident_codes: Codes,
    ) -> None:
        self.settings, self.target, self.evident_codes = settings, target, evident_codes
        self.parser = ConditionParser(names, describe, evident_codes)
        derived = [self.parser.define(name, formula) for name, formula in settings.derive.items()]
        self.policy = policy_rules(settings.policy, self.parser, target)
        _refuse_unfit_parts(derived, settings)

    def schema_of(self, columns: Iterable[Column], spare: Iterable[Column]) -> Schema:
        settings = self.settings
        return Schema(
            tuple(columns),
            self.target,
            weight=settings.weight,
            weights_are_counts=settings.weights_are_counts,
            spare=tuple(spare),
            exposure=settings.exposure,
            loss_column=settings.loss_column,
            loss_rate=settings.loss_rate,
        )

    def fitted(self, column: Column) -> Column:
        """Give a column its formula, and the codes and levels that the policy was read with."""
        if column.kind != "number":
            return with_named_levels(column, self.policy)
        written = self.parser.columns[column.name]
        return replace(
            column,
            formula=written.formula,
            special=written.special,
            words=written.words,
            unseen_codes=written.unseen_codes,
        )


def policy_rules(
    written: Iterable[WrittenRule], parser: ConditionParser, target: Target
) -> tuple[Rule, ...]:
    """Read the rules. One with no reason has no `effects`, and is worded from its conditions."""
    rules = []
    faults: list[RulekitError] = []
    for each in written:
        if fold(each.id) in (fold(DEFAULT_ID), fold(PASS_ID)):
            raise RulekitError(f"{each.place}: the id {each.id} is the book's own. Choose another.")
        try:
            sides = parser.read(each.when, each.place)
        except RulekitError as fault:
            faults.append(fault)
            if len(faults) == _MOST_FAULTS_SHOWN:
                break
            continue
        if each.if_blank == "pass":
            sides = [
                tuple(replace(condition, blank=bool(condition.blank)) for condition in side)
                for side in sides
            ]
        rules.append(
            Rule(
                each.id,
                sides[0],
                target.outcome_of(each.decision),
                each.decision,
                reason=each.reason,
                effects=None if each.reason else (),
                alternatives=tuple(sides[1:]),
            )
        )
    if faults:
        raise RulekitError("\n".join(map(str, faults)))
    return tuple(rules)


def _refuse_unfit_parts(derived: list[Column], settings: Settings) -> None:
    """Rules that are learned on a derived column would get round what is set for its parts."""
    for column in derived:
        if column.formula is None or column.name in settings.kept_out:
            continue
        if column.name in (*settings.categorical, *settings.ordered, *settings.special):
            raise RulekitError(f'"{column.name}" is derived, so it is a number with no codes.')
        if named := [part for part in column.formula.parts if part in settings.protected]:
            raise RulekitError(
                f'"{column.name}" is derived from "{named[0]}", which is named in '
                f'`protected=`. Drop that, or exclude "{column.name}".'
            )


def policy_book(
    schema: Schema, rules: Iterable[Rule], *, passing_risk: float, portfolio_risk: float
) -> RuleBook:
    """Make the book that tries the rules in order, and approves whoever passes them all."""
    good, bad = schema.target.outcomes
    everyone_else = Rule(PASS_ID, (), good, "approve", short(passing_risk), effects=())
    return RuleBook(
        schema,
        (reworded(everyone_else, schema),),
        Rule(
            DEFAULT_ID, (), bad, "refer", short(portfolio_risk), default_reason(schema), effects=()
        ),
        kind="list",
        overrides=tuple(reworded(rule, schema) for rule in rules),
    )


def with_policy_risks(book: RuleBook) -> RuleBook:
    """Give the policy rules and the default their risks, once the book is counted on all rows."""
    if not (book.overrides and book.has_bad_rates):
        return book
    default = replace(book.default, risk=short(book.samples[TRAIN].total.bad_rate))
    return replace(book, overrides=without_risks(book.overrides), default=default)


def who_passes(schema: Schema, rules: tuple[Rule, ...], table: pd.DataFrame) -> Mask:
    """Mark the rows for which every rule is false."""
    book = policy_book(schema, rules, passing_risk=0, portfolio_risk=0)
    passes: Mask = decide(book.plan, table).decider == len(rules)
    return passes


def rows_where(
    names: Collection[str], cells_of: Callable[[str], pd.Series], condition: str, settings: Settings
) -> Mask:
    """Mark the rows for which a condition is true. As in SQL, those where it is unknown are not.

    `cells_of` gives one of the columns called `names`, and is asked only for those that are needed.
    """
    no_outcome = replace(settings, target=None, weight=None)  # here they may be tested too
    series: dict[str, pd.Series] = {}

    def describe(name: str) -> Column:
        series[name] = cells_of(name)
        return written_column(name, series[name], no_outcome)

    parser = ConditionParser(names, describe)
    # A file need not have the parts of a derived column that the condition does not mention.
    # A formula may mention those before it, so they are searched from the last.
    mentions = fold(condition)
    for name, formula in reversed(list(settings.derive.items())):
        if fold(name) in mentions:
            mentions += f" {fold(formula)}"
    for name, formula in settings.derive.items():
        if fold(name) in mentions:
            parser.define(name, formula)
    sides = parser.read(condition, "`where=`")
    refuse_limits_off_scale(parser, series)
    schema = Schema(tuple(parser.columns.values()), Target("", ()))
    table = pd.DataFrame(series, copy=False)
    matcher = Matcher.read(parser.columns, schema, table)
    is_kept: Mask = np.any([matcher.passes(true_tests(side, schema)) for side in sides], axis=0)
    may_hold = np.any([matcher.passes(not_false_tests(side, schema)) for side in sides], axis=0)
    if n_unknown := int(np.count_nonzero(may_hold & ~is_kept)):
        warn(
            f"`where=` also left out {counted(n_unknown, 'row')} in which a value that it tests "
            'is blank. To keep them, add a test such as "OR Income IS NULL" to the condition.'
        )
    if not is_kept.any():
        raise RulekitError(f"No row has {condition}.")
    return is_kept


def columns_in(text: str, place: str) -> list[str]:
    """List the names in a condition or a formula. An error says that it stands at `place`."""
    return [column.name for column in Source(text, place).parse().find_all(exp.Column)]


def columns_to_read(present: Collection[str], settings: Settings, *, learns: bool) -> list[str]:
    """List the columns that a formula or written rule names, and any to be learned from."""
    typed: set[str] = set()
    for text in (*settings.derive.values(), *(rule.when for rule in settings.policy)):
        with suppress(RulekitError):  # the parser reports the faults of all the rules together
            typed.update(map(fold, columns_in(text, place="")))
    return [
        name
        for name in present
        if fold(name) in typed or (learns and name not in settings.kept_out)
    ]


def require_named_columns(present: Collection[str], settings: Settings) -> None:
    for setting, names in settings.named_columns().items():
        require_columns(names, [*present, *settings.derive], f"for `{setting}=`")
    settings.require_matches([*present, *settings.derive])


def refuse_limits_off_scale(parser: ConditionParser, series: dict[str, pd.Series]) -> None:
    """Refuse 40% as a limit on a column that holds 40% as 40, and 40 on one that holds it as 0.4.

    The rule would catch everyone or no one.
    """
    in_doubt = {
        name for _, name, value, has_sign in parser.limits if has_sign or value > _FAR_ABOVE
    }
    for name in series.keys() & in_doubt:
        values = as_numbers(series[name]).values
        values = values[(values > 0) & ~np.isin(values, parser.columns[name].special)]
        if not len(values):
            continue
        usual, most = np.median(values), values.max()
        for place, column, value, has_sign in parser.limits:
            if column != name:
                continue
            if has_sign and usual > _LARGEST_USUAL_SHARE * max(value, 1):
                typed, meant, as_typed = f"{100 * value:g}%", f"{100 * value:g}", spell(value)
            elif not has_sign and usual < 1 and _FAR_ABOVE * max(most, 1) < value <= 100 * most:
                typed, meant, as_typed = spell(value), f"{spell(value)}%", f"{100 * value:g}%"
            else:
                continue
            raise RulekitError(
                f'{place}: {typed} is off the scale of "{name}", whose usual value is {usual:g}. '
                f"Write {meant} or, if the limit really is that far out, write it as {as_typed}."
            )


def written_column(
    name: str, cells: pd.Series, settings: Settings, sizes: Floats | None = None
) -> Column:
    """Describe a column that a written rule or a formula names, from all of the table's rows.

    With `sizes`, each of the cells stands for that many rows.
    """
    if name in (settings.target, settings.weight, settings.loss_column):
        raise RulekitError(
            f'"{name}" is the outcome, the loss or the weight, which no applicant has.'
        )
    if is_date_column(cells) and name not in settings.categorical:
        raise RulekitError(f'"{name}" holds dates. Add a column of days or years, and test that.')
    cells = declared_numbers(name, cells, settings)
    column = infer_column(name, cells, is_declared_category(name, settings))
    if column.kind == "category" and not column.ordered:
        # Learning may yet find an order for monotone to follow, and refuses the setting if not.
        settings = replace(settings, monotone={})
    column = with_seen_codes(with_settings(column, settings), cells)
    if column.kind == "number" or column.ordered:
        return column
    n_rows = len(cells) if sizes is None else sizes.sum()
    floor = settings.sized_for(n_rows).leaf_floor(n_rows)
    return with_seen_levels(column, LevelSizes.of(cells, sizes, sizes), settings, floor, {})


def derived_series(
    columns: dict[str, Column], series: dict[str, pd.Series]
) -> dict[str, pd.Series]:
    """Calculate the derived columns. For learning, a value that is unknown counts as a blank."""
    derived = {}
    for name, column in columns.items():
        if column.formula:
            values = derive(column.formula, map(columns.__getitem__, column.formula.parts), series)
            derived[name] = pd.Series(np.where(values == UNKNOWN_NUMBER, np.nan, values), name=name)
    return derived
