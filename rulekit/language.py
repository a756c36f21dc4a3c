"""The words that readers of a rule book see, marked so that they can be translated."""


def _(message: str, **values: object) -> str:
    """The message with its {named} places filled in."""
    return message.format(**values) if values else message
