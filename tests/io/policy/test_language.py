"""The language of written rules, against SQLite's reading of the same text."""

import sqlite3

import numpy as np
import pandas as pd
import pytest
from answers import RANDOM
from random_books import scoring_book
from slowness import slow_except

import rulekit
from rulekit import RulekitError
from rulekit.model.schema import Column
from rulekit.text.parser import ConditionParser
from rulekit.text.written import when_text


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    numbers = [0, 1, 2, 4, 8, -2, 0.5, np.nan]
    columns = {name: random.choice(numbers, 400) for name in ("a", "b", "Time")}
    return pd.DataFrame(columns).assign(
        home=random.choice(["own", "rent", "o'clock", None], 400),
    )


def random_text(random, depth):
    def pick(*options):
        return options[random.integers(len(options))]

    def amount():
        first, second = pick("a", "b", "Time"), pick("a", "b", "2.0", "0.5")
        return pick(first, first, f"{first} {pick(*'+-*/')} {second}", f"-({first} - {second})")

    if depth:
        left, right = random_text(random, depth - 1), random_text(random, random.integers(depth))
        return pick(
            f"{left} AND {right}", f"({left} or {right})", f"NOT ({left})", f"{left} OR {right}"
        )
    sign, negation = pick("<", "<=", ">", ">=", "=", "==", "<>", "!="), pick("", "NOT ")
    return pick(
        f"{amount()} {sign} {pick(0, 1, 2, -2, 0.5)}",
        f"{pick(1, 4)} {sign} {amount()}",
        f"{amount()} {sign} {amount()}",
        f"{amount()} {negation}BETWEEN 1 AND 4",
        f"b {negation}IN (1, 4)",
        f"{pick('a', 'home', 'a / b')} IS {negation}NULL",
        f"home {negation}IN ('own', 'o''clock')",
        f"home {pick('=', '<>')} 'rent'",
    )


@pytest.mark.parametrize("seed", slow_except([0], range(10)))
def test_random_conditions_mean_what_they_do_in_sql(table, seed):
    random, database = np.random.default_rng(seed), sqlite3.connect(":memory:")
    table.to_sql("loans", database, index=False)
    for _ in range(20):
        text = random_text(random, depth=random.integers(3))
        [(n_true, n_unknown)] = database.execute(
            f"SELECT TOTAL({text}), TOTAL(({text}) IS NULL) FROM loans"
        )
        row = rulekit.backtest([text], table).rules.iloc[0]
        assert (row["hits"], row["unknown"]) == (n_true, n_unknown), text
        again = rulekit.backtest([row["when"]], table).rules.iloc[0]
        assert (again["hits"], again["unknown"]) == (n_true, n_unknown), text
    database.close()


@pytest.mark.parametrize("seed", slow_except([0, 1, 200], RANDOM))
def test_every_rule_reads_in_again_unchanged(seed):
    book = scoring_book(seed)
    columns = {column.name: column for column in book.schema.all_columns}
    for rule in book.all_rules:
        for side in filter(None, rule.sides):
            text = when_text([side], book.schema)
            assert ConditionParser(columns, columns.get).read(text, "") == [side], text


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("A < 35%", "a < 0.35"),
        ("a < 0.7 %", "a < 0.007"),
        ('`a` == 1 and "b" != 2', "(a = 1 AND b < 2) OR (a = 1 AND b > 2)"),
        ("home = ‘own’ AND a ≥ 3 * 0.1", "home = 'own' AND a >= 0.3"),
        ("a > 2 AND a <= 7", "a > 2 AND a <= 7"),
        ("a > 10 * b", "a - 10 * b > 0"),
        ("a / (b * Time) > 1e-3", "a / (b * Time) > 0.001"),
        ("not a between 1 and 2", "a < 1 OR a > 2"),
        ("home = 'own' OR home = 'rent'", "home IN ('own', 'rent')"),
    ],
)
def test_what_analysts_type(table, typed, written):
    assert rulekit.backtest([typed], table).rules["when"][0] == written


def test_odd_names_booleans_codes_and_orders():
    table = pd.DataFrame(
        {
            "credit.amount": [1, 5, 999, 9],
            "年龄": [20, 30, 40, 50],
            "2nd car": [True, False, False, False],
            "grade": list("ABCD"),
        }
    )
    policy = ["credit.amount > 4", "NOT credit.amount > 4", "credit.amount = 999", "年龄 < 21"]
    policy += ['"2nd car"', '"2nd car" = false', "grade >= 'B'"]
    settings = {"special": {"credit.amount": [999]}, "ordered": {"grade": list("ABCD")}}
    assert rulekit.backtest(policy, table, **settings).rules["hits"].tolist() == [
        2,
        2,
        1,
        1,
        1,
        3,
        3,
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a > 1 AND hom = 'own'", 'character 11: there is no column "hom". Did you mean "home"'),
        ("home = 'rnt'", "character 8: 'rnt' is not a level.*Did you mean 'rent'"),
        ("home = 'OWN'", "Did you mean 'own'"),
        ("home = own", "single quotes"),
        ("home > 'own'", "no order"),
        ("a = 'x'", "is a number"),
        ("home + 1 > 2", "is a category"),
        ("a = NULL", "IS NULL"),
        ("a > 1 & b > 1", "Write AND"),
        ("ABS(a) > 1", "function"),
        ("a > 1; DROP TABLE loans", "; cannot be used"),
        ("a IN (SELECT b)", "operator is missing"),
        ("a > 1 --2", "comment"),
        ("a > 10,000", "out of place"),
        ("(a > 1", "not closed"),
        ("a > 1 AND", "missing"),
        ("1 < a < 3", "two comparisons with AND"),
        ("a BETWEEN 4 AND 1", "lower end first"),
        ("a > 20,000", "no currency or commas"),
        ("a > $20000", "no currency or commas"),
        ("a > 20k", "in full"),
        ("if a > 1 then decline", "condition alone"),
        ("home LIKE 'r%'", "List the levels"),
        ("a > 1 b > 1", "such as AND"),
        ("a is blank", "IS goes with NULL"),
        ("home = 'own' OR 'rent'", "use IN"),
        ("home = a", "only with another"),
        ("a / 0 > 1", "divides by zero"),
        ("a > 1e999", "too large"),
        ("1 = 1", "needs a column"),
        ("a", "not a comparison"),
        ("", "empty"),
        ("(" * 500 + "a > 1" + ")" * 500, "nested"),
        ("NOT " * 500 + "a > 1", "nested"),
        ("a > 1 OR " * 5000 + "a > 1", "longer than"),
        ("a" + " - a" * 2000 + " > 1", "operators"),
        (" AND ".join(f"(a > {n} OR b > {n} OR Time <> {n})" for n in range(30)), "alternatives"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_named(table, text, words):
    with pytest.raises(RulekitError, match=words):
        rulekit.backtest([text], table)


@pytest.mark.slow
def test_any_jumble_is_read_or_refused():
    by_name = {name: Column(name, "number", knows_blanks=True) for name in ("a", "b", "Time")}
    by_name["home"] = Column("home", "category", ("o'clock", "own", "rent"), knows_blanks=True)
    pieces = "a b home 1 2.5 5% 'own' ( ) ( ) , + - * / < >= = AND OR NOT IN IS NULL BETWEEN TRUE"
    pieces = [*pieces.split(), "'", '"', ".", "%", "e", "\\", "\n", "CASE", "x'1'", "1.", "::"]
    random, n_read = np.random.default_rng(0), 0
    for _ in range(4000):
        words = random_text(random, 1).split()
        for position in random.integers(len(words), size=random.integers(3)):
            words[position] = pieces[random.integers(len(pieces))]
        try:
            ConditionParser(by_name, by_name.get).read(" ".join(words), "")
        except RulekitError:
            continue
        n_read += 1
    assert 1000 < n_read < 3000


def test_the_faults_of_all_rules_are_named_together(table):
    with pytest.raises(RulekitError, match=r"(?s)Rule 1 .*Rule 3 "):
        rulekit.backtest(["hom = 'own'", "a > 1", "a >"], table)


@pytest.mark.parametrize(
    ("when", "advice"),
    [
        ("dti > 40%", "Write 40 or, .* as 0.4"),
        ("share > 40", "Write 40% or, .* as 4000%"),
        ("dti / 50 > 40", "Write 40% or"),
    ],
)
def test_a_limit_that_is_a_hundred_times_off_its_column_is_refused(when, advice):
    table = pd.DataFrame({"dti": np.arange(60.0), "share": np.arange(60) / 50, "y": [0, 1] * 30})
    with pytest.raises(RulekitError, match=advice):
        rulekit.backtest([when], table)
    with pytest.raises(RulekitError, match=advice):
        rulekit.learn(table, target="y", bad=1, policy=[when])
    meant = ["dti > 40", "share > 40%", "dti > 0.4", "share > 4000%", "share > 1.5"]
    assert rulekit.backtest(meant, table).rules["hits"].tolist() == [19, 39, 59, 0, 0]


@pytest.mark.parametrize(
    ("homes", "works"), [("A", "A"), ("AB", "AB"), ("ABC", "BCDE"), (range(50), range(5, 60))]
)
@pytest.mark.slow
def test_two_categories_compare_as_in_sql(homes, works):
    homes, works = ([None, *(f"s{each}" for each in levels)] for levels in (homes, works))
    table = pd.merge(pd.DataFrame({"home": homes}), pd.DataFrame({"work": works}), how="cross")
    table = table.assign(n=np.arange(len(table)) % 3, y=np.arange(len(table)) % 2)
    database = sqlite3.connect(":memory:")
    table.to_sql("loans", database, index=False)
    for text in ("home = work", "home <> work", "NOT (work != home OR n > 1)", "home = home"):
        truths = [truth for (truth,) in database.execute(f"SELECT {text} FROM loans")]
        book = rulekit.backtest([text], table, target="y", bad=1).book
        expected = [{1: "decline", 0: "approve", None: "refer"}[truth] for truth in truths]
        assert book.apply(table)["decision"].tolist() == expected, text
        query = rulekit.export.to_sql(book, dialect="sqlite", table="loans")
        assert pd.read_sql(query, database)["decision"].tolist() == expected, text
    database.close()


def test_a_new_level_refers_a_comparison_of_categories():
    table = pd.DataFrame({"home": list("AABB"), "work": list("ABAB"), "y": [0, 1, 1, 0]})
    new = pd.DataFrame({"home": list("AZZ"), "work": list("ZAZ")})
    for text in ("home = work", "home <> work"):
        book = rulekit.backtest([text], table, target="y", bad=1).book
        assert set(book.apply(new)["decision"]) == {"refer"}


@pytest.mark.parametrize(
    ("text", "reason"),
    [("home = work", "home is the same as work"), ("home <> work", "home differs from work")],
)
def test_a_comparison_of_categories_is_worded_as_one(text, reason):
    table = pd.DataFrame({"home": list("AABC"), "work": list("ABAB"), "y": [0, 1, 1, 0]})
    tested = rulekit.backtest([text, f"{text} AND home <> 'C'"], table, target="y", bad=1)
    assert (tested.rules["when"] == text).tolist() == [True, False]
    assert tested.book.overrides[0].reason == reason


def test_categories_that_cannot_be_compared():
    towns = [f"town {number}" for number in range(70)] * 3
    table = pd.DataFrame({"home": towns, "work": towns[::-1], "job": "fixed"})
    with pytest.raises(RulekitError, match="Add a column to the data"):
        rulekit.backtest(["home = work"], table)
    with pytest.raises(RulekitError, match="no level in common"):
        rulekit.backtest(["home = job"], table)
