"""The words that readers of a rule book see, in the book's language."""

import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from importlib import resources
from typing import Literal, get_args

from rulekit.errors import RulekitError, quoted

Language = Literal["en", "zh"]

_spoken: ContextVar[Language] = ContextVar("language", default="en")


def _(message: str, **values: object) -> str:
    """The message, translated, with its {named} places filled in."""
    message = catalogue(_spoken.get()).get(message, message)
    return message.format(**values) if values else message


@contextlib.contextmanager
def use_language(language: Language) -> Iterator[None]:
    token = _spoken.set(language)
    try:
        yield
    finally:
        _spoken.reset(token)


def language_named(name: str) -> Language:
    known: tuple[Language, ...] = get_args(Language)
    for each in known:
        if name == each:
            return each
    raise RulekitError(f'There is no language "{name}". Choose from {quoted(known)}.')


def current_language() -> Language:
    return _spoken.get()


@functools.cache
def catalogue(language: Language) -> dict[str, str]:
    if language == "en":
        return {}
    import polib

    text = (resources.files("rulekit") / "locale" / f"{language}.po").read_text("utf-8")
    return {entry.msgid: entry.msgstr for entry in polib.pofile(text).translated_entries()}
