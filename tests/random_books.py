"""Seeded books of every kind, with rules such as no learner would write."""

import math
from dataclasses import replace

import numpy as np
from tables import random_book

from rulekit import Interval, Levels, Rule, RuleBook
from rulekit.model.reason_codes import ReasonCode
from rulekit.model.risk import DECISIONS, Scale
from rulekit.model.schema import Column, NumberFormat, Schema, Target
from rulekit.rules import Band
from rulekit.text.parser import ConditionParser
from rulekit.text.reasons import default_reason

AWKWARD = (
    *("a", "A", "a b", " a", "a  b", "a;b", "a,b", "=1+1", "*", "?", "<100", "007", "7", "1.5"),
    *("O'Neil\\", 'R&D <"x">', "{space}", "自有", "%_", "TRUE", "-"),
)
SPELLINGS = ((" South", "south"), ("NORTH", "north"), ("south ", "south"))
PLAIN_COLUMNS = (
    Column("age", "number", monotone="down", accepted_range=(-0.5, 100)),
    Column("arrears", "number", knows_blanks=True, special=(-9.0, 2.0), unseen_codes=(-8.0,)),
    Column("home", "category", ("own", "rent", "other"), knows_blanks=True),
    Column("town", "category", ("north", "south"), pooled=True, spellings=SPELLINGS),
)
CITIES = ("01001", "İzmir", "New York", "Köln", "Ελλάς", "north", "NA", "Санкт-Петербург")
POSTCODES = tuple(f"{number:05}" for number in range(1001, 1400))
SCREENED_COLUMNS = (
    Column(
        "city",
        "category",
        CITIES,
        pooled=True,
        screened=True,
        rare_levels=("none",),
        spellings=SPELLINGS[1:2],
    ),
    Column("grade", "category", ("A1", " b"), rare_levels=("G4", "G5"), screened=True),
    Column("post", "category", POSTCODES[:3], rare_levels=(*POSTCODES[3:], "-"), screened=True),
    Column("branch", "category", ("1", "2.5"), rare_levels=("7", "12"), screened=True),
    Column("agent", "category", ("10", "20"), pooled=True, screened=True, knows_blanks=True),
    Column("rate", "number", special=(-9.0,), format=NumberFormat((0, 2), 3, "%")),
)
# From this seed on, a book has the columns that refuse some values as they read them.
FIRST_SCREENED = 100
# From this seed on, a book has derived columns, and overrides with OR.
FIRST_WRITTEN = 200
CARD = 300  # the seed of a scorecard
FORMULAS = {
    "ltv": "amount / price",
    "spare": "(price - 0.1 - amount) * 3 / (arrears + rate)",
    "Sum of: both": "-amount + price / 3",
}
AWKWARD_COLUMNS = (
    *PLAIN_COLUMNS,
    Column('debt $ "x"', "number", knows_blanks=True, accepted_range=(None, 16777217)),
    Column("it's; 名", "category", AWKWARD),
    Column("phone", "category", ("False", "True")),
)
TARGET = Target("y", ("bad", "good"), "bad")
TERM_VALUES = {
    "limit": (None, 0, 5000, 6_000_000_000),
    "apr": (None, 0.089, -2, 0.123456789012345),
    "offer": (None, "A", "007", "=1+1", 'O\'Neil & <"x">', "自有"),
}
CODES = ("A1", "007", "7", "=1+1", 'O\'N & <"x">', "自有", "a; b", "B2", "B3", "B4")
LIMITS = (1, 2, 3)
AWKWARD_LIMITS = (-9, -0.5, 0, 1e-7, 0.1, 2, 2.675, 16777217, 1e20)


def random_condition(column, random, limits):
    def some(values):
        return frozenset(each for each in values if random.random() < 0.45)

    blank = (None, True, False)[random.integers(3)]
    if column.kind == "category":
        return Levels(column.name, some(column.levels), bool(random.random() < 0.4), blank)
    low, high = sorted(random.choice(limits, 2).tolist())
    ends = [(low, math.inf), (-math.inf, high), (low, high), (-math.inf, math.inf), (1, 0)]
    closed = (random.random(2) < 0.5).tolist()
    chosen = ends[random.choice(5, p=[0.35, 0.35, 0.2, 0.05, 0.05])]
    return Interval(column.name, *chosen, *closed, some(column.special), blank)


def random_rule(name, columns, random, limits, n_conditions=2):
    chosen = random.choice(len(columns), random.integers(1, n_conditions + 1), replace=False)
    conditions = tuple(random_condition(columns[i], random, limits) for i in chosen)
    decision = DECISIONS[random.integers(3)]
    outcome = "good" if decision == "approve" else "bad"
    return Rule(name, conditions, outcome, decision, reason=f"=Because of '{name}' & \"so\"")


def written_book(seed, kind, columns=AWKWARD_COLUMNS, limits=AWKWARD_LIMITS, n_rules=6, parts=()):
    """A tree book from here may overlap."""
    random = np.random.default_rng(seed)
    overrides = [random_rule(f"P{i}", columns, random, limits) for i in range(seed % 3)]
    rules = [random_rule(f"R{i}", columns, random, limits, 3) for i in range(n_rules)]
    more = {}
    if kind == "points":
        points = random.integers(-30, 20, n_rules).tolist()
        rules = [
            replace(rule, decision=None, points=each, outcome="bad" if each < 0 else "good")
            for rule, each in zip(rules, points, strict=True)
        ]
        floors = zip((None, 480, 500), DECISIONS[::-1], ("bad", "bad", "good"), strict=True)
        bands = [
            Band(f"B{i}", (), o, d, reason=d, from_score=f) for i, (f, d, o) in enumerate(floors)
        ]
        more = {"bands": tuple(bands), "scale": Scale(500)}
    else:
        rules = [replace(rule, risk=round(random.uniform(0.01, 0.9), 3)) for rule in rules]
    schema = Schema(columns, TARGET, spare=parts)
    default = Rule("DEFAULT", (), "bad", "refer", 0.2, default_reason(schema))
    return RuleBook(
        schema,
        tuple(rules),
        default,
        kind=kind,
        overrides=tuple(overrides),
        **more,
    )


def scoring_book(seed):
    """A book that can be applied. One in four has loan terms, and some have reason codes."""
    book = book_without_terms(seed)
    if seed % 4 == 2 or seed in (1, 9, FIRST_WRITTEN + 1, CARD):
        book = with_random_codes(book, seed)
    return with_random_terms(book, seed) if seed % 4 == 1 else book


def with_random_codes(book, seed):
    """Codes are shared, and some columns and rules are left with none."""
    random = np.random.default_rng(seed)
    keys = [{"rule": rule.id} for rule in book.all_rules if random.random() < 0.2]
    for column in book.schema.all_columns:
        whens = ("any", "blank", "low", "high") if column.kind == "number" else ("any", "blank")
        keys += [{"column": column.name, "when": when} for when in whens if random.random() < 0.6]
    codes = []
    for key in keys:
        code = CODES[random.integers(len(CODES))]
        codes.append(ReasonCode(**key, code=code, text=f"Text of {code}" * random.integers(2)))
    return replace(book, reason_codes=tuple(codes))


def with_random_terms(book, seed):
    random = np.random.default_rng(seed)

    def with_terms(rule):
        if rule.points is not None:
            return rule
        picked = {name: each[random.integers(len(each))] for name, each in TERM_VALUES.items()}
        return replace(rule, terms=picked)

    parts = ("overrides", "rules", "bands")
    changed = {part: tuple(map(with_terms, getattr(book, part))) for part in parts}
    return replace(book, default=with_terms(book.default), **changed)


def book_without_terms(seed):
    """A learned tree with overrides, or a written list or scorecard."""
    if seed == CARD:
        return card_book(seed)
    if seed >= FIRST_WRITTEN:
        return policy_book(seed)
    if seed == FIRST_SCREENED:
        return screen_book()
    if seed > FIRST_SCREENED:
        return written_book(seed, ("list", "points")[seed % 2], SCREENED_COLUMNS, (0.1, 1, 2, 3))
    kind = ("tree", "list", "points")[seed // 3 % 3]
    if kind != "tree":
        return written_book(seed, kind)
    book, random = random_book(seed), np.random.default_rng(seed)
    columns = book.schema.columns
    overrides = [random_rule(f"P{i}", columns, random, (0, 30, 55.5)) for i in range(seed % 3)]
    return replace(book, overrides=tuple(overrides), samples={}) if overrides else book


def card_book(seed):
    """A scorecard with awkward names, limits and levels, in which each column has three bins."""
    random, rules = np.random.default_rng(seed), []
    for column in AWKWARD_COLUMNS:
        name, blank = column.name, False if column.knows_blanks else None
        if column.kind == "category":
            first = Levels(name, frozenset(column.levels[:1]), blank=blank)
            bins = [first, replace(first, complement=True), Levels(name, blank=True)]
        else:
            cut, codes = float(random.choice(AWKWARD_LIMITS)), frozenset(column.special)
            bins = [Interval(name, high=cut, blank=blank), Interval(name, cut, blank=blank)]
            bins.append(Interval(name, 1, 0, codes=codes, blank=True))
        for condition in bins:
            rule_id, points = f"R{len(rules)}", int(random.integers(-20, 20))
            outcome = "bad" if points < 0 else "good"
            rules.append(Rule(rule_id, (condition,), outcome, reason=rule_id, points=points))
    return replace(written_book(seed, "points"), kind="scorecard", rules=tuple(rules))


def screen_book():
    """A scorecard whose score shows how each screened column was read: named, other or blank."""
    rules = []
    for position, column in enumerate(SCREENED_COLUMNS):
        if column.kind == "category":
            is_named = Levels(column.name, frozenset(column.levels[:1]), blank=False)
            is_other = Levels(column.name, frozenset(column.levels), complement=True, blank=False)
            is_blank = Levels(column.name, blank=True)
        else:
            is_named = Interval(column.name, 0.5, blank=False)
            is_other = Interval(column.name, 1, 0, codes=frozenset(column.special), blank=False)
            is_blank = Interval(column.name, 1, 0, blank=True)
        for index, condition in enumerate((is_named, is_other, is_blank), start=1):
            name, points = f"R{position}{index}", -index * 3**position
            rules.append(Rule(name, (condition,), "bad", reason=name, points=points))
    return replace(written_book(0, "points", SCREENED_COLUMNS), rules=tuple(rules))


def derived_columns():
    parts = [
        Column("amount", "number", accepted_range=(-1000, 2000)),
        Column("price", "number"),
        PLAIN_COLUMNS[1],
        SCREENED_COLUMNS[-1],
    ]
    by_name = {column.name: column for column in parts}
    parser = ConditionParser(by_name, by_name.get)
    return (*parts, *(parser.define(name, formula) for name, formula in FORMULAS.items()))


def policy_book(seed):
    columns = (*derived_columns(), *PLAIN_COLUMNS[2:])
    tested, limits, random = columns[3:], (-1, 0, 0.3, 0.9, 2.675), np.random.default_rng(seed)
    book = written_book(
        seed, ("list", "points")[seed % 2], tested, limits, n_rules=4, parts=columns[:3]
    )
    overrides = []
    for number in range(2):
        first, *others = (random_rule(f"P{number}", tested, random, limits, 3) for _ in range(3))
        overrides.append(replace(first, alternatives=tuple(each.conditions for each in others)))
    return replace(book, overrides=tuple(overrides))
