"""This module declares the arguments that commands share, and turns typed flags into settings.

Typer needs every flag in a command's signature, but most are then read all at once from the
context, by `given_settings` or `read_options`. Such a flag defaults to None, which means that it
was not typed, so that a settings file or a preset can fill it in. Its real default is in square
brackets in its help text. Most numbers arrive as text, since they may be typed as "20%" or "none".
"""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from rulekit.errors import RulekitError


def option(help: str, metavar: str) -> Any:
    """Declare a flag that takes a value, which --help shows as `metavar`."""
    return typer.Option(help=help, metavar=metavar, show_default=False)


def switch(help: str, name: str) -> Any:
    """Declare a flag that takes no value. Naming it keeps Typer from adding a --no- form."""
    return typer.Option(name, help=help, show_default=False)


Text = str | None
Texts = list[str] | None  # a flag that can be repeated

_FORMATS = "CSV, Excel, Parquet (file or folder), SAS, Stata, SPSS or ARFF"

Book = Annotated[
    Path, typer.Argument(metavar="BOOK", help="A book.json, or a workbook, edited or not.")
]
Data = Annotated[Path, typer.Argument(metavar="DATA", help=f"{_FORMATS}.")]
PageOut = Annotated[Path | None, option("An .html or .xlsx file, or a folder for both.", "PATH")]
Force = Annotated[bool, switch("Replace files that a person has made or changed.", "--force")]
Title = Annotated[Text, option("The heading of the report and the workbook.", "TEXT")]
Template = Annotated[Path | None, option("A folder of templates that replace ours.", "DIR")]

LoanData = Annotated[Path | None, typer.Argument(metavar="DATA", help=f"Past loans: {_FORMATS}.")]
Config = Annotated[Path | None, option("A TOML file of settings. Flags overrule it.", "FILE")]
Target = Annotated[Text, option("The outcome column.", "COL")]
Bad = Annotated[Texts, option("The outcome's label for a bad loan; can be repeated.", "LABEL")]
Exclude = Annotated[Texts, option("Columns that the rules must not use.", "COL")]
Keep = Annotated[
    Texts, option("Use these though they look like ids, dates or protected traits.", "COL")
]
Categorical = Annotated[Texts, option("Columns of codes, with no order or quantity.", "COL")]
Numeric = Annotated[Texts, option("Columns of numbers that look like codes, as 01 or -9.", "COL")]
Holdout = Annotated[Text, option("The share of rows to keep back [0.3], or 0.", "SHARE")]
TestFile = Annotated[Path | None, option("A file to use as the hold-out.", "FILE")]
SplitBy = Annotated[Text, option("Keep back the latest rows by this date.", "COL")]
Group = Annotated[Text, option("The customer, whose rows stay together; or none.", "COL")]
Seed = Annotated[int | None, option("Seeds every random choice [0].", "N")]
MaxRules = Annotated[Text, option("The most rules [20], or none.", "N")]
MaxConditions = Annotated[Text, option("The most columns in a rule [5], or none.", "N")]
Top = Annotated[Text, option("Use only the best columns: a count, or a share like 20%.", "N")]
Folds = Annotated[int | None, option("Folds of the cross-validation [5].", "N")]
Grid = Annotated[Texts, option("Values to try, such as max_rules=5,10.", "LIMIT=A,B")]
Monotone = Annotated[Texts, option("Risk only goes this way as it rises.", "COL=up|down")]
Special = Annotated[Texts, option("Codes or words among numbers; * is every column.", "COL=A,B")]
AcceptedRange = Annotated[Texts, option("Refer other numbers; none lifts a limit.", "COL=LOW,HIGH")]
Ordered = Annotated[Texts, option("A category's levels, in order.", "COL=A,B")]
Bins = Annotated[Texts, option("A number's only cuts, or groups such as A|B,C|D.", "COL=A,B")]
Weight = Annotated[Text, option("The column of row weights.", "COL")]
WeightsAreCounts = Annotated[
    bool | None, switch("Each row stands for that many loans.", "--weights-are-counts")
]
Good = Annotated[Texts, option("A good label; the others have no outcome yet.", "LABEL")]
Policy = Annotated[Path | None, option("Written rules, which are tried first.", "FILE")]
Derive = Annotated[Texts, option("A column to calculate, as ltv=Amount/Price.", "NAME=FORMULA")]
Where = Annotated[Text, option("Use only the rows where this is true.", "CONDITION")]
Declined = Annotated[Path | None, option("Past rejects, who have no outcome.", "FILE")]
Exposure = Annotated[Text, option("The column with each loan's amount.", "COL")]
LossColumn = Annotated[Text, option("The column with the amount that a bad loan lost.", "COL")]
LossRate = Annotated[Text, option("The share of its amount that a bad loan lost.", "SHARE")]
By = Annotated[Text, option("A column of dates or segments, for figures by each.", "COL")]
Lang = Annotated[Text, option("The language of the rules and pages.", "en|zh")]
Fixed = Annotated[Texts, option("Columns that an applicant cannot change.", "COL")]
ApprovalRate = Annotated[Text, option("The share to approve, such as 70%.", "SHARE")]
MaxBadRate = Annotated[Text, option("The highest bad rate among approvals.", "SHARE")]
ReferRate = Annotated[Text, option("The share to refer; 0 for none.", "SHARE")]
Gain = Annotated[Text, option("What a good loan earns, to approve for profit.", "X")]
Loss = Annotated[Text, option("What a bad loan costs.", "X")]

Sheet = Annotated[Text, option("The sheet to read, by name or number.", "SHEET")]
Encoding = Annotated[Text, option("The file's encoding, if detected wrongly.", "NAME")]
Delimiter = Annotated[Text, option("The file's separator, if detected wrongly.", "CHAR")]
Decimal = Annotated[Text, option('The decimal mark, "." or ",".', "CHAR")]
HeaderRow = Annotated[int | None, option("The row with the column names, from 1; 0 for none.", "N")]
DateOrder = Annotated[Text, option("dmy or mdy, for dates such as 01/02/2025.", "ORDER")]
TrustUnits = Annotated[
    bool | None, switch("Go on though a column's units look wrong.", "--trust-units")
]

_READ_OPTIONS = (
    *("sheet", "encoding", "delimiter", "decimal", "header_row", "date_order", "trust_units"),
)
# These flags are typed as NAME=VALUE, and fill a setting that is a dict.
_PAIR_FLAGS = ("column", "derive", "monotone", "label", "unit", "class_weight")
# These are typed as NAME=A,B, and fill a dict of lists.
_LIST_PAIR_FLAGS = ("special", "ordered", "bins", "grid", "accepted_range")
# Every other flag has the same name as its setting.
SETTING_OF_FLAG = {"label": "labels", "unit": "units", "column": "columns"}


def given_settings(context: typer.Context, *, skip: Collection[str]) -> dict[str, Any]:
    """Return the arguments that were typed, keyed by the names of their settings.

    `skip` names the arguments that are not settings, which the command handles itself.
    """
    settings: dict[str, Any] = {}
    for name, value in context.params.items():
        if name in skip or value is None or value == ():
            continue
        settings[SETTING_OF_FLAG.get(name, name)] = _parse_value(name, value)
    return settings


def read_options(context: typer.Context) -> dict[str, Any]:
    """Return the flags that say how to read a data file, as keywords for `ReadOptions`."""
    return {name: context.params[name] for name in _READ_OPTIONS if name in context.params}


def _parse_value(name: str, value: Any) -> Any:
    """Convert a flag's value to the form that its setting takes. A repeatable flag is a tuple."""
    if name == "class_weight" and list(value) == ["balanced"]:
        return "balanced"
    if name in ("bad", "good"):
        return value[0] if len(value) == 1 else tuple(value)
    if name == "bins":
        return {column: _parse_bins(parts) for column, parts in _parse_pairs(name, value).items()}
    if name in _PAIR_FLAGS or name in _LIST_PAIR_FLAGS:
        return _parse_pairs(name, value)
    if isinstance(value, tuple):
        return list(value)
    return value


def _parse_bins(parts: list[str]) -> list[str] | list[list[str]]:
    """The parts are groups if a bar joins the levels of any of them, and otherwise cuts."""
    if any("|" in part for part in parts):
        return [[level.strip() for level in part.split("|")] for part in parts]
    return parts


def _parse_pairs(name: str, texts: Iterable[str]) -> dict[str, Any]:
    """Turn the NAME=VALUE texts of one repeated flag into a dict."""
    flag = f"--{name.replace('_', '-')}"
    pairs: dict[str, Any] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise RulekitError(f'{flag} takes NAME=VALUE, not "{text}".')
        if name == "grid":  # its keys are settings, which may be spelt like their flags
            key = key.replace("-", "_")
        parsed = [part.strip() for part in value.split(",")] if name in _LIST_PAIR_FLAGS else value
        if key in pairs and pairs[key] != parsed:
            raise RulekitError(f'{flag} gives "{key}" two different values.')
        pairs[key] = parsed
    return pairs
