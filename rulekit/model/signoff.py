"""A book's sign-off, and the signature that binds its approvals to the content that was signed."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

# The other fields of a sign-off, such as the version, claim nothing about the content.
APPROVAL_FIELDS = ("reviewed_by", "approved_by", "approved_on")


@dataclass(frozen=True)
class Signature:
    """The approvals that were given, and the SHA-256 of the content that they were given for."""

    approvals: tuple[tuple[str, str], ...]
    content: str

    def covers(self, signoff: Mapping[str, str]) -> bool:
        """Tell whether the sign-off has no approval but those that this signature records."""
        return set(approvals_in(signoff)) <= set(self.approvals)


class Signoff(dict[str, str]):
    """A sign-off's fields, as a dict that cannot be changed.

    It keeps its `signature`, so that it does not approve another book to which it is handed.
    """

    signature: Signature | None = None

    def _refuse(self, *_arguments: object, **_keywords: object) -> NoReturn:
        raise TypeError(
            "A book's sign-off cannot be changed. To sign a book, use "
            "dataclasses.replace(book, signoff={...})."
        )

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle and copy would otherwise fill the dict item by item."""
        return type(self), (dict(self),), vars(self)


def approvals_in(signoff: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple((name, signoff[name]) for name in APPROVAL_FIELDS if signoff.get(name))


def without_approvals(signoff: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name, text in signoff.items() if name not in APPROVAL_FIELDS}


def digest(content: object) -> str:
    """Hash nested dataclasses by their fields. Saved books hold the result, so it must not change.

    A field at its default is left out, so a field that a later release adds changes no digest.
    """
    return hashlib.sha256(json.dumps(_as_plain_data(content), sort_keys=True).encode()).hexdigest()


def _as_plain_data(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {
            field.name: _as_plain_data(getattr(value, field.name))
            for field in dataclasses.fields(value)
            if field.compare and getattr(value, field.name) != field.default
        }
    if isinstance(value, Mapping):
        return {key: _as_plain_data(item) for key, item in value.items()}
    if isinstance(value, frozenset | set):
        return sorted(map(_as_plain_data, value))
    if isinstance(value, tuple | list):
        return [_as_plain_data(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)  # as book.json writes it
    return value
