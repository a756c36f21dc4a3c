"""Arguments that several commands share, and how their text becomes settings."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rulekit.errors import RulekitError


def option(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


Text = str | None
Texts = list[str] | None

Book = Annotated[
    Path, typer.Argument(metavar="BOOK", help="A book.json, or a workbook, edited or not.")
]
Data = Annotated[Path, typer.Argument(metavar="DATA", help="CSV, Excel, SAS or Parquet.")]
PageOut = Annotated[Path | None, option("An .html or .xlsx file, or a folder for both.", "PATH")]
Force = Annotated[bool, option("Replace a workbook that has been edited.", None, "--force")]
Title = Annotated[Text, option("The heading of the report and the workbook.", "TEXT")]
Template = Annotated[Path | None, option("A folder of templates that replace ours.", "DIR")]

PlanData = Annotated[
    Path | None, typer.Argument(metavar="DATA", help="Past loans: CSV, Excel, SAS or Parquet.")
]
Config = Annotated[Path | None, option("A TOML file of settings. Flags overrule it.", "FILE")]
Target = Annotated[Text, option("The outcome column.", "COL")]
Bad = Annotated[Texts, option("The outcome's label for a bad loan; can be repeated.", "LABEL")]
Exclude = Annotated[Texts, option("Columns that the rules must not use.", "COL")]
Keep = Annotated[Texts, option("Columns to use though they look like identifiers.", "COL")]
Categorical = Annotated[Texts, option("Numeric columns that hold codes.", "COL")]
Holdout = Annotated[Text, option("The share of rows to keep back [0.3], or 0.", "SHARE")]
SplitBy = Annotated[Text, option("Keep back the latest rows by this date.", "COL")]
Seed = Annotated[int | None, option("Seeds every random choice [0].", "N")]
MaxRules = Annotated[Text, option("The most rules [20], or none.", "N")]
MaxConditions = Annotated[Text, option("The most columns in a rule [5], or none.", "N")]
Top = Annotated[Text, option("Use only the best columns: a count, or a share like 20%.", "N")]
Folds = Annotated[int | None, option("Folds of the cross-validation [5].", "N")]
Grid = Annotated[Texts, option("Values to try, such as max_rules=5,10.", "LIMIT=A,B")]
Monotone = Annotated[Texts, option("Risk only goes this way as it rises.", "COL=up|down")]
Special = Annotated[Texts, option("Codes that are no quantity; * is every column.", "COL=A,B")]
Ordered = Annotated[Texts, option("A category's levels, in order.", "COL=A,B")]
Weight = Annotated[Text, option("The column of row weights.", "COL")]
WeightsAreCounts = Annotated[
    bool | None, option("Each row stands for that many loans.", None, "--weights-are-counts")
]
By = Annotated[Text, option("A date column, for figures by month.", "COL")]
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
HeaderRow = Annotated[int | None, option("The row with the column names, from 1.", "N")]
DateOrder = Annotated[Text, option("dmy or mdy, for dates such as 01/02/2025.", "ORDER")]

_READING = ("sheet", "encoding", "delimiter", "decimal", "header_row", "date_order")
# Options typed as COLUMN=VALUE: the setting that each fills, and whether its value is a list.
_PAIRS = {
    "monotone": ("monotone", False),
    "special": ("special", True),
    "ordered": ("ordered", True),
    "grid": ("grid", True),
    "label": ("labels", False),
    "unit": ("units", False),
    "class_weight": ("class_weight", False),
}


def given(context: typer.Context, *but: str) -> dict[str, Any]:
    """The options that were typed, under their settings' names."""
    options: dict[str, Any] = {}
    for name, value in context.params.items():
        if name in but or value is None or value == ():
            continue
        if name == "class_weight" and list(value) == ["balanced"]:
            options[name] = "balanced"
        elif name == "bad":
            options[name] = value[0] if len(value) == 1 else tuple(value)
        elif name in _PAIRS:
            setting, is_list = _PAIRS[name]
            options[setting] = _pairs(name, value, is_list)
        else:
            options[name] = list(value) if isinstance(value, tuple) else value
    return options


def reading(context: typer.Context) -> dict[str, Any]:
    return {name: context.params[name] for name in _READING if name in context.params}


def refuse_to_replace(out: Path | None, *inputs: Path | None) -> None:
    for source in filter(None, inputs):
        if out and out.exists() and source.exists() and out.samefile(source):
            raise RulekitError(f"{out}: --out would replace this input. Choose another name.")


def check_page_out(out: Path | None, *inputs: Path | None) -> None:
    if out and out.suffix.lower() not in ("", ".html", ".xlsx") and not out.is_dir():
        raise RulekitError(f"{out}: --out takes an .html or .xlsx file, or a folder.")
    refuse_to_replace(out, *inputs)


def _pairs(name: str, typed: list[str], is_list: bool) -> dict[str, Any]:
    flag = f"--{name.replace('_', '-')}"
    pairs: dict[str, Any] = {}
    for each in typed:
        key, equals, value = each.partition("=")
        if not (key and equals):
            raise RulekitError(f'{flag} takes NAME=VALUE, not "{each}".')
        key = key.replace("-", "_") if name == "grid" else key
        parsed = [part.strip() for part in value.split(",")] if is_list else value
        if pairs.setdefault(key, parsed) != parsed:
            raise RulekitError(f'{flag} gives "{key}" two different values.')
    return pairs
