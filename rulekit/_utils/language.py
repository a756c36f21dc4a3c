"""This module translates the text that readers of a rule book see into the book's language.

Messages are written in English inside `_()`. Their translations are in rulekit/locale/*.toml.
"""

import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Literal, get_args

from rulekit.errors import RulekitError, quoted

Language = Literal["en", "zh"]

_language: ContextVar[Language] = ContextVar("language", default="en")


def _(message: str, **values: object) -> str:
    """Translate a message into the current language, and fill in its {named} placeholders."""
    message = catalogue(_language.get()).get(message, message)
    return message.format(**values) if values else message


@contextlib.contextmanager
def use_language(language: Language) -> Iterator[None]:
    """Make `language` the current language inside the block."""
    token = _language.set(language)
    try:
        yield
    finally:
        _language.reset(token)


def language_named(name: str) -> Language:
    """Return `name` as a Language, or raise an error that lists the supported ones."""
    known: tuple[Language, ...] = get_args(Language)
    for language in known:
        if name == language:
            return language
    raise RulekitError(f'There is no language "{name}". Choose from {quoted(known)}.')


def current_language() -> Language:
    return _language.get()


@functools.cache
def catalogue(language: Language) -> dict[str, str]:
    """Load the mapping from each English message to its translation."""
    if language == "en":
        return {}
    import tomllib  # here, so that `rulekit --help` need not wait for these
    from importlib import resources

    path = resources.files("rulekit") / "locale" / f"{language}.toml"
    return tomllib.loads(path.read_text("utf-8"))
