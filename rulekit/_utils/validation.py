"""This module checks plain data against a dataclass with pydantic, and rewords the errors.

`--help` needs the types that are defined here, so pydantic, numpy and pandas are imported late.
"""

import dataclasses
import functools
import math
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from rulekit.errors import RulekitError, suggestion

if TYPE_CHECKING:
    from pydantic import TypeAdapter, ValidationError

T = TypeVar("T")

_MAX_QUOTED_CHARACTERS = 60  # of a wrong value, in an error message


class Checked:
    """Inside `Annotated`, this converts a value and then checks it against pydantic's `limits`."""

    def __init__(self, convert: Callable[[Any], Any] | None = None, **limits: Any) -> None:
        self._convert, self._limits = convert, limits

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic import BeforeValidator, Field

        checked = Annotated[source, Field(**self._limits)] if self._limits else source
        if self._convert:
            checked = Annotated[checked, BeforeValidator(self._convert)]
        return handler.generate_schema(checked)


def from_percent(value: Any) -> Any:
    """Turn text such as "70%" into the fraction 0.7. Any other value is returned as it is."""
    from rulekit._utils.values import NUMERAL

    if isinstance(value, str) and value.endswith("%") and NUMERAL.fullmatch(value[:-1].strip()):
        return float(value[:-1]) / 100
    return value


def _is_single(value: Any) -> bool:
    import numpy as np

    return np.isscalar(value)


def _one_or_many(value: Any) -> Any:
    """Let a single value stand for a list of one."""
    return (value,) if _is_single(value) else value


def as_text(value: Any) -> Any:
    from rulekit._utils.values import spell

    return spell(value) if _is_single(value) else value


def _as_code(value: Any) -> float | str:
    from rulekit._utils.values import NUMERAL, spell

    text = spell(value).strip()
    if NUMERAL.fullmatch(text) and math.isfinite(float(text)):
        return float(text)
    if not isinstance(value, str) or not text or NUMERAL.fullmatch(text):
        raise ValueError("must be a finite number or a word")
    return text


Text = Annotated[str, Checked(as_text)]  # a name or a level, even if given as a number
Names = Annotated[tuple[Text, ...], Checked(_one_or_many)]
NumberList = Annotated[tuple[float, ...], Checked(_one_or_many)]
Codes = Annotated[tuple[Annotated[float | str, Checked(_as_code)], ...], Checked(_one_or_many)]


def validated(shape: type[T], fields: object, noun: str = "setting") -> T:
    """Build the dataclass `shape` from plain data, converting and checking every field.

    `noun` is what error messages call a field.
    """
    from pydantic import ValidationError

    if isinstance(fields, Mapping):
        known = [field.name for field in dataclasses.fields(shape)]  # type: ignore[arg-type]
        for name in fields:
            if name not in known:
                raise RulekitError(f'There is no {noun} "{name}". {suggestion(name, known)}')
    try:
        instance: T = _adapter(shape).validate_python((fields,))[0]  # type: ignore[arg-type]
    except ValidationError as error:
        raise _to_rulekit_error(error, noun) from None
    return instance


@functools.cache
def _adapter(shape: Any) -> "TypeAdapter[Any]":
    """Return a validator for a tuple that holds one instance of the dataclass `shape`.

    TypeAdapter takes no config for a dataclass, but the dataclass inherits that of the tuple.
    """
    from pydantic import ConfigDict, TypeAdapter

    config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        revalidate_instances="always",
        str_max_length=sys.maxsize,  # with any limit, pydantic refuses text that is not Unicode
    )
    return TypeAdapter(tuple[shape], config=config)


def _to_rulekit_error(error: "ValidationError", noun: str) -> RulekitError:
    """Describe the first problem that pydantic found, naming the field as the user wrote it."""
    details = error.errors()[0]
    cause = details.get("ctx", {}).get("error")
    if isinstance(cause, RulekitError):
        return cause

    # The location starts with the position in the adapter's tuple. It also names the types of
    # a union's members, which mean nothing to the user.
    path = [str(part) for part in details["loc"][1:] if not _is_type_name(part)]
    name = ".".join(path)
    if details["type"] == "missing":
        return RulekitError(f'The {noun} "{name}" is missing.')

    problem = details["msg"].replace("Input should", "it should")
    exceeds_one = details["type"].startswith("less_than") and set(details["ctx"].values()) == {1}
    if exceeds_one and path[-1].endswith("_rate"):
        problem += ", or be written with a % sign"
    if details["type"] == "dict_type" and noun == "setting":
        problem += ', such as {"column": value}'
    value = repr(details["input"]).partition("\n")[0][:_MAX_QUOTED_CHARACTERS]
    subject = f"`{name}=`" if noun == "setting" and len(path) == 1 else f'The {noun} "{name}"'
    return RulekitError(f"{subject} is {value}: {problem}.")


def _is_type_name(part: int | str) -> bool:
    text = str(part)
    return text in ("str", "int", "float", "bool") or "[" in text or "constrained-" in text
