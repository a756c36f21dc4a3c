"""Columns are recognised here that look like a trait which lending law often protects."""

import re

from rulekit._utils.language import _
from rulekit._utils.values import name_words
from rulekit.schema import Column

_NAMES = {
    "sex": r"\b(sex|sexo|sexe|gender|geschlecht|male|female)\b|性别",
    "marital": r"\b(marital\w*|marriage|married|spouse|civil status|personal status)\b|婚姻|婚否",
    "race": r"\b(race|racial|ethnic\w*)\b|种族|民族",
    "nationality": r"\b(nationality|national origin|citizen\w*|foreign worker|nacionality)\b|国籍"
    r"|\b(place|city|town|state|country) of birth|\bbirth ?(place|city|state|country)|出生地|籍贯",
    "age": r"\b(age|birth\w*|dob|yob|edad|idade)\b|年龄|出生",
}
_LEVELS = {"sex": r"female|woman|女", "marital": r"married|divorced|widow(ed)?|已婚|未婚"}
_OLDEST = 125
# The age of one of these is not a person's age.
_OF_A_THING = re.compile(r"\b(account|acct|vehicle|car|trade|loan|line|file|property|company)s?\b")


def is_age_in_years(column: Column) -> bool:
    """A year of birth is no age, and nor is a number that runs far past a lifetime."""
    title = name_words(re.sub(r"\d", " ", f"{column.name} {column.label}"))
    is_named_age = re.search(r"\b(age|edad|idade)\b|年龄", title) and not _OF_A_THING.search(title)
    return bool(is_named_age) and all(0 <= end <= _OLDEST for end in column.typical or ())


def trait_of(column: Column) -> str | None:
    """Name the trait that the column's name, label or levels suggest, if there is one."""
    title = name_words(re.sub(r"\d", " ", f"{column.name} {column.label}"))
    traits = [
        trait
        for trait, pattern in _NAMES.items()
        if re.search(pattern, title) and not (trait == "age" and _OF_A_THING.search(title))
    ]
    traits += [
        trait
        for trait, pattern in _LEVELS.items()
        if any(re.search(rf"\b({pattern})\b", level.lower()) for level in column.levels)
    ]
    words = {
        "sex": _("sex"),
        "marital": _("marital status"),
        "race": _("race"),
        "nationality": _("nationality"),
        "age": _("age"),
    }
    return words[traits[0]] if traits else None
