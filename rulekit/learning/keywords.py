"""`rulekit.workflow.library` shows the settings now. This goes when nothing imports it."""

from typing import TypeVar

Function = TypeVar("Function")


def show_settings(function: Function) -> Function:
    return function


# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.settings import LearnOptions as LearnOptions  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'LearnOptions': 'rulekit.settings:LearnOptions'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])
