"""This table leads the pickles of earlier releases to classes that have since moved.

A pickle names each class by its module, and Python looks it up there. So when a class that a book
or a classifier holds is moved or renamed, its old name must be added here.
"""

import pkgutil
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

_NEW_MODULES = {
    "rulekit.conditions": "rulekit.model.conditions",
    "rulekit.counts": "rulekit.model.counts",
    "rulekit.model.book": "rulekit.rules",
    "rulekit.model.shaping": "rulekit.book.shaping",
    "rulekit.nodes": "rulekit.model.nodes",
    "rulekit.profiles": "rulekit.model.profiles",
    "rulekit.provenance": "rulekit.model.provenance",
    "rulekit.risk": "rulekit.model.risk",
    "rulekit.scale": "rulekit.model.risk",
    "rulekit.schema": "rulekit.model.schema",
}
_NEW_CLASSES = {
    "rulekit.risk:Policy": "rulekit.model.risk:CutoffTarget",
    "rulekit.rules:RuleBook": "rulekit:RuleBook",
    "rulekit.tree:C45Classifier": "rulekit:C45Classifier",
}


def finder_for(module: str) -> Callable[[str], Any]:
    """Make the `__getattr__` of a module that has lost classes, or that is no more."""

    def find(name: str) -> Any:
        if new_name := _NEW_CLASSES.get(f"{module}:{name}"):
            return pkgutil.resolve_name(new_name)
        if module in _NEW_MODULES and name[:1].isupper():
            return pkgutil.resolve_name(f"{_NEW_MODULES[module]}:{name}")
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return find


def register_old_modules() -> None:
    for name in _NEW_MODULES:
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name])["__getattr__"] = finder_for(name)
