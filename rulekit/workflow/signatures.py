"""This module lets `help` and `inspect.signature` show the settings that a function takes."""

import inspect
import textwrap
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from rulekit.settings import HELP_GROUPS, SETTINGS, LearnOptions

Function = TypeVar("Function", bound=Callable[..., Any])

_HEADING = "Other Parameters\n----------------"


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
