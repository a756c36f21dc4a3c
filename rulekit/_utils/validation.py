"""Plain data checked against a dataclass's annotations, with errors that name the field."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from rulekit._utils.values import NUMERAL
from rulekit.errors import RulekitError, suggestion

T = TypeVar("T")


def from_percent(value: Any) -> Any:
    if isinstance(value, str) and value.endswith("%") and NUMERAL.fullmatch(value[:-1].strip()):
        return float(value[:-1]) / 100
    return value


Percent = Annotated[float, BeforeValidator(from_percent)]


@functools.cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    # A dataclass takes no config of its own here, but inherits that of a container around it.
    return TypeAdapter(tuple[shape], config=ConfigDict(extra="forbid", allow_inf_nan=False))


def validated(shape: type[T], fields: object, noun: str = "setting") -> T:
    """Build the dataclass `shape`. `noun` is what the user calls one of its fields."""
    if isinstance(fields, Mapping):
        known = [field.name for field in dataclasses.fields(shape)]  # type: ignore[arg-type]
        for name in fields:
            if name not in known:
                raise RulekitError(f'There is no {noun} "{name}". {suggestion(name, known)}')
    try:
        built: T = _adapter(shape).validate_python((fields,))[0]  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        cause = first.get("ctx", {}).get("error")
        if isinstance(cause, RulekitError):
            raise cause from None
        # The members of a union appear in the location by their types' names.
        steps = [str(step) for step in first["loc"][1:] if not _names_a_type(step)]
        if first["type"] == "missing":
            raise RulekitError(f'The {noun} "{".".join(steps)}" is missing.') from None
        problem = first["msg"].replace("Input should", "it should")
        if first["type"].startswith("less_than") and set(first["ctx"].values()) == {1}:
            problem += ", or be written with a % sign" * (steps[-1].endswith("_rate"))
        given = repr(first["input"])[:60]
        raise RulekitError(f'The {noun} "{".".join(steps)}" is {given}: {problem}.') from None
    return built


def _names_a_type(step: int | str) -> bool:
    return (
        step in ("str", "int", "float", "bool") or "[" in str(step) or "constrained-" in str(step)
    )
