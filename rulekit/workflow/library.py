"""This module has `learn` and `matrix`, and serves the other functions that take settings.

Learning and analysis read no file, so any policy, reason codes or `source` is read here first.
Each function's signature and docstring are also given the settings that it takes.
"""

import functools
import inspect
import textwrap
import warnings
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar, Unpack

from rulekit._utils.language import use_language
from rulekit._utils.values import as_pandas
from rulekit.analysis import comparison
from rulekit.analysis.backtest import backtest
from rulekit.book.column_styles import Styles
from rulekit.database.tables import as_remote
from rulekit.errors import RulekitError, RulekitWarning, warn
from rulekit.io.policy_files import is_policy_path, with_files_read
from rulekit.io.tables import read_table
from rulekit.io.tables.table import remembered_styles
from rulekit.learning.in_engine.engine_learner import learn_in_engine
from rulekit.learning.keywords import LearnOptions
from rulekit.learning.notes import data_notes
from rulekit.learning.preparing import prepare
from rulekit.learning.settings import Settings, warn_of_idle_settings
from rulekit.learning.stages import learn_prepared
from rulekit.scoring.rule_book import RuleBook
from rulekit.settings import (
    BACKTEST_SETTINGS,
    HELP_GROUPS,
    LEARN_SETTINGS,
    MATRIX_AXES,
    MATRIX_SETTINGS,
    MINING_SETTINGS,
    RANKING_SETTINGS,
    SETTINGS,
)

Function = TypeVar("Function", bound=Callable[..., Any])

_HEADING = "Other Parameters\n----------------"
_SETTINGS_SHOWN: dict[str, Collection[str]] = {
    "backtest": BACKTEST_SETTINGS,
    "mine": MINING_SETTINGS,
    "tune": LEARN_SETTINGS,
    "rank_features": RANKING_SETTINGS,
    "bin_features": RANKING_SETTINGS,
}


def showing_settings(names: Collection[str]) -> Callable[[Function], Function]:
    """Add these settings to a function's signature and docstring, with their usual defaults.

    They cannot be ordinary parameters, since a preset must know which of them were given.
    """

    def show(function: Function) -> Function:
        signature = inspect.signature(function)
        *named, options = signature.parameters.values()
        added = [name for name in names if name not in signature.parameters]
        added.sort(key=lambda name: HELP_GROUPS.index(SETTINGS[name].group))
        parameters = [*named, *map(_parameter, added), options]
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        entries = "\n".join(map(_docstring_entry, added))
        function.__doc__ = f"{inspect.getdoc(function)}\n\n{_HEADING}\n{entries}"
        return function

    return show


def _parameter(name: str) -> inspect.Parameter:
    default = SETTINGS[name].usual_value
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None if default == {} else default,
        annotation=LearnOptions.__annotations__.get(name, inspect.Parameter.empty),
    )


def _docstring_entry(name: str) -> str:
    return f"{name}\n" + textwrap.indent(textwrap.fill(SETTINGS[name].help, 92), "    ")


@showing_settings(LEARN_SETTINGS)
def learn(
    table: Any,
    *,
    target: str | None = None,
    bad: object = None,
    source: str | Path | None = None,
    **options: Unpack[LearnOptions],
) -> RuleBook:
    """Learn a short rule book from every row of `table` that has an outcome.

    >>> import pandas as pd
    >>> loans = pd.DataFrame({"debt": [1, 1, 1, 9, 9], "status": [0, 0, 0, 1, 1]})
    >>> [rule.decision for rule in learn(loans, target="status", bad=1).rules]
    ['decline', 'approve']

    A RulekitWarning tells of each thing that was left out. The defaults shown are those of the
    "credit" preset, and None lifts a limit. A setting for each of several columns is a dict, such
    as `monotone={"Income": "down"}` or `special={"*": [-9, "New"]}`.

    Parameters
    ----------
    table
        Past loans, one to a row. A `DatabaseTable` or a Spark DataFrame stays where it is, and its
        engine counts the rows.
    target
        The outcome column. Rows where it is blank are left out.
    bad
        The label of a bad loan, or a list of them. Without it, rules predict the majority class
        and make no decisions.
    source
        The file that `read_table` read the table from. The book then keeps what a DataFrame
        cannot hold: percent and currency signs, decimal marks, other spellings, and labels.
    """
    settings = Settings.of(with_files_read({"target": target, "bad": bad, **options}))
    warn_of_idle_settings(settings, options)
    styles = {} if source is None else _styles_of_file(source, settings)
    if remote := as_remote(table):
        book = learn_in_engine(table, remote, settings)
    else:
        loans = settings.ages.mature_loans(as_pandas(table))
        book = learn_prepared(prepare(loans, settings, styles))
    for note in data_notes(book):
        if note.warns:
            warn(note.text)
    return book


@showing_settings(MATRIX_SETTINGS)
def matrix(
    table: Any,
    *,
    target: str,
    bad: object,
    rows: str,
    columns: str,
    by: str | None = None,
    source: str | Path | None = None,
    **options: Any,
) -> RuleBook:
    """Make a decision matrix: an ordinary book, with a rule for each cell of a grid.

        book = rulekit.matrix(loans, target="Status", bad="bad", rows="score", columns="pti")

    Bands are found, unless `bins` gives them. Blanks have their own row and column, which refer
    unless `blanks="learn"` is set. `table`, `target`, `bad` and `source` are as for `learn`.

    Parameters
    ----------
    rows, columns
        The two columns whose bands make the grid. Either may be in `derive`.
    by
        A column of segments, each of which has its own grid.
    """
    axes: dict[str, Any] = dict(zip(MATRIX_AXES, (rows, columns, by), strict=True))
    try:
        if not (rows and columns) or options.keys() & axes:
            raise RulekitError("Name the matrix's two columns with `rows=` and `columns=`.")
        return learn(table, target=target, bad=bad, source=source, **axes, **options)
    except RulekitError as error:  # it must name the keywords that were given here
        error.args = (str(error).replace("`matrix_", "`"), *error.args[1:])
        raise


def _styles_of_file(path: str | Path, settings: Settings) -> Styles:
    """Give what `read_table` saw of a file, with the options that it was given then."""
    if remembered_styles(path) is None:
        # The table is the user's to judge.
        with warnings.catch_warnings(action="ignore", category=RulekitWarning):
            read_table(path, **settings.for_reading())
    return remembered_styles(path) or {}


@functools.wraps(comparison.compare, assigned=("__doc__",))
def compare(old: Any, new: RuleBook, **options: Any) -> comparison.Comparison:
    if is_policy_path(old) and isinstance(new, RuleBook):
        settings = with_files_read({"policy": old, **settings_for_policy(new, options.get("data"))})
        old = backtest(table=options["data"], **settings).book
    with use_language(getattr(new, "lang", "en")):
        return comparison.compare(old, new, **options)


def settings_for_policy(book: RuleBook, data: object) -> dict[str, Any]:
    """Give the settings with which a policy reads some loans as the book does."""
    if data is None:
        raise RulekitError("To compare a book with a policy file, give past loans as `data=`.")
    record, target = book.provenance.settings, book.schema.target
    names = set(BACKTEST_SETTINGS) - {"policy", "exposure", "loss_column", "loss_rate"}
    settings = {name: value for name, value in record.items() if name in names}
    return {"target": target.name, "bad": target.bad} | settings | {"lang": book.lang}


@functools.cache
def reading_files(function: Callable[..., Any]) -> Callable[..., Any]:
    """Give the public form of a function, whose `policy` and `reasons` may be files."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        named = inspect.signature(function).bind_partial(*arguments).arguments
        return function(**with_files_read(dict(**named, **options)))

    call.__module__ = "rulekit"  # where pickle will look for it
    shown = _SETTINGS_SHOWN.get(function.__name__)
    return showing_settings(shown)(call) if shown else call
