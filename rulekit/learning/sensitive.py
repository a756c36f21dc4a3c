"""Recognises columns that look like a trait which lending law protects, and checks the use of age.

The check finds, by proof, whether being 62 or older can alone make an applicant fare worse.
Regulation B calls such an applicant elderly (12 CFR 1002.2(o)). It forbids taking age into account
once an applicant can enter into a contract (12 CFR 1002.6(b)(2)(i)). A scoring system may use it if
an elderly applicant's age "is not assigned a negative factor or value" (12 CFR 1002.6(b)(2)(ii)).
"""

import itertools
import re
from collections.abc import Iterator

from rulekit._utils.formatting import listed, number
from rulekit._utils.language import _
from rulekit._utils.values import matched_names, name_words
from rulekit.book.data import Book
from rulekit.errors import RulekitError
from rulekit.learning.monotonic import Breach, breaches_between
from rulekit.learning.settings import Settings
from rulekit.learning.written_rules import columns_in
from rulekit.model.conditions import Condition, Interval
from rulekit.model.regions import Axis, Space, Value
from rulekit.model.schema import Column
from rulekit.scoring.rule_book import RuleBook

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

_ELDERLY_FROM = 62
_MOST_RULES = 300  # every two rules are compared
_OPEN_TOP = re.compile(r"\+|>|≥|over|above|older|plus|以上", re.IGNORECASE)
_OPEN_BOTTOM = re.compile(r"^\s*(<(?!=)|under|below)", re.IGNORECASE)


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
    title = _title(column)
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


def _title(column: Column) -> str:
    return name_words(re.sub(r"\d", " ", f"{column.name} {column.label}"))


def age_cautions(book: RuleBook) -> Iterator[str]:
    if not book.has_decisions:
        return
    for name in book.tested_columns:
        column = book.schema[name]
        if not _is_age_in_years(column):
            continue
        try:
            breach = _first_breach(book, column)
        except RulekitError:
            yield _(
                'The rules are too many to check whether "{column}" counts against applicants '
                "aged 62 or older.",
                column=name,
            )
            continue
        if breach:
            yield _(
                'Applicants aged 62 or older can fare worse for their age alone: with "{column}" '
                "{older} and not {younger}, under {rules}. In the United States, Regulation B "
                "forbids taking age into account (12 CFR 1002.6(b)(2)(i)). A scoring system may, "
                "if such an age is given no negative factor or value (1002.6(b)(2)(ii)). Exclude "
                'the column, make it monotone "down", or change the rules.',
                column=name,
                older=_age_words(breach.better),
                younger=_age_words(breach.worse),
                rules=listed(breach.rules),
            )


def _is_age_in_years(column: Column) -> bool:
    """A year of birth is no age, and nor is a number that runs far past a lifetime."""
    title = _title(column)
    is_named_age = re.search(r"\b(age|edad|idade)\b|年龄", title) and not _OF_A_THING.search(title)
    return bool(is_named_age) and all(0 <= end <= _OLDEST for end in column.typical or ())


def _first_breach(book: RuleBook, column: Column) -> Breach | None:
    if len(book.deciders) > _MOST_RULES:
        raise RulekitError("There are too many rules to check.")
    conditions: list[Condition] = [each for rule in book.all_rules for each in rule.all_conditions]
    if column.kind == "number":
        conditions.append(Interval(column.name, low=_ELDERLY_FROM))  # gives that age its own cell
    space = Space(book.schema, conditions)
    index = [axis.column.name for axis in space.axes].index(column.name)
    is_elderly = _elderly_by_cell(space.axes[index])
    elderly = [cell for cell in is_elderly if is_elderly[cell]]
    younger = [cell for cell in reversed(is_elderly) if not is_elderly[cell]]
    return next(breaches_between(book, space, index, itertools.product(elderly, younger)), None)


def _elderly_by_cell(axis: Axis) -> dict[int, bool]:
    """Tell of each cell that holds ages whether any is 62 or more. A level may be "55-64"."""
    is_elderly = {}
    for cell, value in enumerate(axis.values):
        if isinstance(value, str):
            if ages := [float(age) for age in re.findall(r"\d+(?:\.\d+)?", value)]:
                oldest = max(ages) - 1 if _OPEN_BOTTOM.search(value) else max(ages)
                is_elderly[cell] = oldest >= _ELDERLY_FROM or bool(_OPEN_TOP.search(value))
        elif value is not None and cell < axis.n_ordered:
            is_elderly[cell] = value >= _ELDERLY_FROM
    return is_elderly


def _age_words(value: Value) -> str:
    return value if isinstance(value, str) else number(value or 0)
