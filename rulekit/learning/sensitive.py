"""Columns are recognised here that look like a trait which lending law often protects."""

import re

from rulekit._utils.language import _
from rulekit._utils.values import matched_names, name_words
from rulekit.book.data import Book
from rulekit.learning.settings import Settings
from rulekit.learning.written_columns import columns_in
from rulekit.model.schema import Column

_NAMES = {
    "sex": r"\b(sex|sexo|sexe|gender|geschlecht|male|female)\b|性别",
    "marital": r"\b(marital\w*|marriage|married|divorced|widow(ed)?|spouse|estado civil"
    r"|(civil|personal|family) status)\b|婚姻|婚否",
    "race": r"\b(race|racial|ethnic\w*|hispanic|caste)\b|种族|民族",
    "religion": r"\b(religio\w*|faith(?! estimate))\b|宗教|信仰",
    "nationality": r"\b(na[tc]ionality|national origin|(?<!senior )citizen\w*|foreigner)\b"
    r"|\b(place|city|town|state|country) of birth|\bbirth ?(place|city|state|country)"
    r"|\bforeign worker|\bcountry of origin|国籍|出生地|籍贯",
    "age": r"\b(age|birth\w*|dob|yob|edad|idade|senior citizen)\b|年龄|出生",
}
# For each trait: the words that point to it, and those that do so only beside one of the first.
_LEVELS = {
    "sex": (r"female|wom[ae]n|mrs|女性?", r"male|m[ae]n|mr|ms|miss|男性?"),
    "marital": (r"(un)?married|divorced|widow(ed|er)?|已婚|未婚", r"single|separated|离异|丧偶"),
    "race": (r"hispanic|latino|caucasian|african american|asian|汉族", r"white|black"),
    "religion": (r"christian|catholic|protestant|muslim|islam|jewish|hindu|buddhist", r"atheist"),
    "nationality": (r"(?<!senior )citizen|foreigner|foreign national", r"resident|national"),
}
_NO_TRAIT = frozenset(("other", "unknown", "none", "not given", "n a", "u", "x", "n", "o"))
_OLDEST = 125
# The age of one of these is not a person's age.
_OF_A_THING = re.compile(r"\b(account|acct|vehicle|car|trade|loan|line|file|property|company)s?\b")


def is_age_in_years(column: Column) -> bool:
    """A year of birth is no age, and nor is a number that runs far past a lifetime."""
    title = name_words(re.sub(r"\d", " ", f"{column.name} {column.label}"))
    is_named_age = re.search(r"\b(age|edad|idade)\b|年龄", title) and not _OF_A_THING.search(title)
    return bool(is_named_age) and all(0 <= end <= _OLDEST for end in column.typical or ())


def is_protected(column: Column, settings: Settings) -> bool:
    """Tell whether to keep a column out unasked: it looks like a trait, or is derived from one.

    Age is not kept out, since lenders may often use it.
    """
    has_decisions = settings.bad is not None or settings.target is None
    if settings.preset != "credit" or not has_decisions or _is_asked_for(column.name, settings):
        return False
    parts = (
        columns_in(settings.derive[column.name], "derive") if column.name in settings.derive else []
    )
    known = [*settings.derive, *settings.keep, *settings.labels]
    for name in matched_names(parts, known):
        if is_protected(Column(name, "number", label=settings.labels.get(name, "")), settings):
            return True
    return _trait(column) not in (None, "age")


def protected_columns(book: Book) -> list[str]:
    """List the columns that were named as protected, or taken to be so, when a book was learned."""
    found = [name for name, why in book.provenance.left_out.items() if why == "protected"]
    return list(dict.fromkeys([*book.provenance.settings.get("protected", ()), *found]))


def _is_asked_for(name: str, settings: Settings) -> bool:
    """An analyst who splits on a column has chosen to use it, just as with `keep`."""
    split_on = [settings.first_split, *(step.column for step in settings.shaping)]
    for step in settings.shaping:
        split_on += [each for text in step.node for each in columns_in(text, "shaping")]
    return name in (*settings.keep, *split_on)


def trait_of(column: Column) -> str | None:
    """Name the trait that the column's name, label or levels suggest, if there is one."""
    words = {
        "sex": _("sex"),
        "marital": _("marital status"),
        "race": _("race"),
        "religion": _("religion"),
        "nationality": _("nationality"),
        "age": _("age"),
    }
    return words.get(_trait(column) or "")


def _trait(column: Column) -> str | None:
    title = name_words(re.sub(r"\d", " ", f"{column.name} {column.label}"))
    for trait, pattern in _NAMES.items():
        if re.search(pattern, title) and not (trait == "age" and _OF_A_THING.search(title)):
            return trait
    shown = dict(column.value_labels)
    levels = {name_words(shown.get(level, level)) for level in column.levels} - _NO_TRAIT
    if levels == {"m", "f"}:
        return "sex"
    for trait, (sure, beside) in _LEVELS.items():
        matches = [level for level in levels if re.search(rf"\b({sure}|{beside})\b", level)]
        # One "Women's Hospital" among employers says nothing of the column.
        if 3 * len(matches) > len(levels) and re.search(rf"\b({sure})\b", " ; ".join(matches)):
            return trait
    return None
