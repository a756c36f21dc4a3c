"""This module gives a command its flags, from the settings that `rulekit.settings` declares.

A flag that was not typed is not passed on, so that a settings file or a preset can fill it in. Most
numbers are passed on as text, since they may be typed as "20%" or "none".
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand

from rulekit.cli.messages import showing_log_at_end, with_flags
from rulekit.errors import RulekitError
from rulekit.settings import HELP_GROUPS, SETTINGS

Command = Callable[..., None]

# The dozen options that most people need, which --help lists first.
_USUAL = (
    *("target", "bad", "out", "exclude", "policy", "where", "split_by"),
    *("max_rules", "approval_rate", "kind", "config", "force"),
)
_FEWEST_IN_GROUP = 3  # fewer options than this get no heading of their own
_TYPE_OF_FORM = {"": bool, "FILE": Path, "DIR": Path, "PATH": Path, "ROW": int}
# Every other flag is named after its keyword.
_SPELLINGS = {"labels": "--label", "units": "--unit", "columns": "--column", "audience": "--for"}
_FOR_EVERY_COLUMN = {"monotone": ("auto", "none"), "blanks": ("refer", "learn")}  # if typed alone


class Flag(NamedTuple):
    """An option of a command. Its `form` is as for a `Setting`, and implies its usual `type`."""

    form: str
    help: str
    type: Any = None
    group: str | None = None  # its heading in --help, if that is not the first


# Each command's function, its own flags, and the settings that it takes.
_DECLARED: dict[str, tuple[Command, dict[str, Flag], tuple[str, ...]]] = {}


def command(*settings: str, **own: Flag) -> Callable[[Command], Command]:
    """Declare a command, whose `**given` gets these settings and its `own` flags."""

    def declare(function: Command) -> Command:
        _DECLARED[function.__name__] = function, own, settings
        return function

    return declare


class Commands(Mapping[str, Any]):
    """Typer's commands by name. Each is made when it is asked for, since that takes time."""

    def __getitem__(self, name: str) -> Any:
        return _typer_command(name)

    def __iter__(self) -> Iterator[str]:
        return iter(_DECLARED)

    def __len__(self) -> int:
        return len(_DECLARED)


@functools.cache
def _typer_command(name: str) -> Any:
    function, own, settings = _DECLARED[name]
    *named, _given = inspect.signature(function).parameters.values()
    taken = {*own, *(parameter.name for parameter in named)}
    offered = [each for each in settings if SETTINGS[each].has_flag and each not in taken]
    flags = own | {each: _flag_of_setting(each) for each in offered}

    @functools.wraps(function)
    def run(context: typer.Context, **values: Any) -> None:
        given = {}
        for each in context.params:  # in the order typed, which settings.toml keeps
            if values[each] not in (None, []):
                given[each] = _parse(each, flags[each].form if each in flags else "", values[each])
        with showing_log_at_end():
            function(**given)

    context = inspect.signature(run, follow_wrapped=False).parameters["context"]
    parameters = [context.replace(annotation=typer.Context), *named]
    parameters += [_parameter(each, flag) for each, flag in flags.items()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(cls=_GroupedOptions)(run)
    return typer.main.get_command(app)


class _GroupedOptions(TyperCommand):
    """A command whose --help lists the usual options first, and the others by subject."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters = sorted(self.get_params(ctx), key=_position)
        groups = [_group_of(parameter) for parameter in parameters]
        sections: dict[str, list[Any]] = {"Arguments": [], "Options": []}
        sections |= {group: [] for group in HELP_GROUPS if groups.count(group) >= _FEWEST_IN_GROUP}
        for parameter, group in zip(parameters, groups, strict=True):
            if record := parameter.get_help_record(ctx):
                entries = sections.get(group, sections["Options"])
                entries.append((record[0], with_flags(record[1])))
        for heading, entries in sections.items():
            if entries:
                with formatter.section(heading):
                    formatter.write_dl(entries)


def _position(parameter: Any) -> int:
    is_usual = parameter.name in _USUAL and parameter.param_type_name == "option"
    return _USUAL.index(parameter.name) if is_usual else len(_USUAL)


def _group_of(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return "Arguments"
    return getattr(parameter, "rich_help_panel", None) or "Options"  # --help may have none


def _flag_of_setting(name: str) -> Flag:
    setting = SETTINGS[name]
    has_default = setting.form and setting.usual_value not in (None, (), {})
    shown_default = f" [default: {setting.usual_value}]" if has_default else ""
    group = None if name in _USUAL else setting.group
    return Flag(setting.form, setting.help + shown_default, group=group)


def _parameter(name: str, flag: Flag) -> inspect.Parameter:
    value_type = list[str] if flag.form.endswith("...") else _TYPE_OF_FORM.get(flag.form, str)
    option = typer.Option(
        _spelling(name),
        help=flag.help,
        metavar=flag.form.removesuffix("...") or None,
        show_default=False,
        rich_help_panel=flag.group,
    )
    annotation = Annotated[(flag.type or value_type) | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _spelling(name: str) -> str:
    return _SPELLINGS.get(name, f"--{name.replace('_', '-')}")


def _parse(name: str, form: str, value: Any) -> Any:
    """Convert what was typed to the value that its keyword takes. A repeated flag gives a list."""
    if name == "class_weight" and value == ["balanced"]:
        return "balanced"
    if name in ("bad", "good") and len(value) == 1:
        return value[0]
    if "=" not in form:
        return value
    value = [f"*={text}" if text in _FOR_EVERY_COLUMN.get(name, ()) else text for text in value]
    pairs = _parse_pairs(name, value, has_lists="," in form)
    if name == "bins":
        return {column: _parse_bins(parts) for column, parts in pairs.items()}
    return pairs


def _parse_pairs(name: str, texts: Iterable[str], *, has_lists: bool) -> dict[str, Any]:
    """Turn the texts of one repeated flag, each NAME=VALUE or NAME=A,B, into a dict."""
    pairs: dict[str, Any] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise RulekitError(f'{_spelling(name)} takes NAME=VALUE, not "{text}".')
        if name == "grid":  # its keys are settings, which may be spelt like their flags
            key = key.replace("-", "_")
        parsed = [part.strip() for part in value.split(",")] if has_lists else value
        if pairs.setdefault(key, parsed) != parsed:
            raise RulekitError(f'{_spelling(name)} gives "{key}" two different values.')
    return pairs


def _parse_bins(parts: list[str]) -> list[str] | list[list[str]]:
    """The parts are groups if a bar joins the levels of any of them, and otherwise cuts."""
    if any("|" in part for part in parts):
        return [[level.strip() for level in part.split("|")] for part in parts]
    return parts
