"""What is learned from by default: no date, no protected trait, and no code as a quantity."""

import contextlib
import sqlite3
import tomllib

import duckdb
import numpy as np
import pandas as pd
import pytest
from tables import EXAMPLE

import rulekit
from rulekit.errors import RulekitWarning

N = 1200
OUTCOME = {"target": "y", "bad": 1}
DAYS = pd.Timestamp("2022-01-01") + pd.to_timedelta(np.arange(N) // 2, "D")


def draw(values, shares=None):
    return np.random.default_rng(1).choice(values, N, p=shares)


def table_of(**columns):
    random = np.random.default_rng(0)
    debt = random.normal(size=N).round(2)
    return pd.DataFrame({"debt": debt, **columns, "y": (debt + random.normal(size=N) > 1) * 1})


def learn(table, **options):
    return rulekit.learn(table, **OUTCOME, **{"max_rules": 3, **options})


@pytest.fixture(params=["pandas", "duckdb", "sqlite"])
def stored(request):
    """Gives a table as it is, or in a database."""
    with contextlib.ExitStack() as stack:

        def store(table):
            if request.param == "pandas":
                return table
            if request.param == "duckdb":
                connection = stack.enter_context(duckdb.connect())
                connection.from_df(table).create("loans")
            else:
                connection = stack.enter_context(contextlib.closing(sqlite3.connect(":memory:")))
                table.to_sql("loans", connection, index=False)
            return rulekit.DatabaseTable(connection, "loans")

        yield store


def written(pattern):
    return DAYS.strftime(pattern).astype("int64")


DATES = {
    "application_date": written("%Y%m%d"),
    "a": written("%Y%m"),
    "b": written("%d%m%Y"),
    "c": written("%m%d%Y"),
    "d": written("%Y%m%d0930"),
    "e": np.where(np.arange(N) % 3, 0, written("%Y%m%d")),
    "f": np.where(np.arange(N) % 3, written("%Y%m%d"), 99991231),
    "g": DAYS.strftime("%Y%m"),
    "vintage": DAYS.year * 10 + DAYS.quarter,
    "year": DAYS.year,
    "month": DAYS.year + DAYS.month / 100,
    "open_dt": written("%y%m%d"),
    "StartDate": 44562 + np.arange(N) // 2,
    "created_at": 1_640_995_200 + 40_000 * np.arange(N),
}
NOT_DATES = {
    "price": draw(np.arange(190_000, 210_000)),
    "value": draw(np.arange(20_100_000, 20_300_000)),
    "limit": draw([1_012_000, 2_012_000, 3_102_000]),
    "rent": draw(np.arange(1900, 2100)),
    "income_per_month": draw(np.arange(1500, 2600)),
    "paid_to_date": draw(np.arange(20_000, 50_000)),
    "days_since_due_date": draw(np.arange(2000)),
}


@pytest.mark.slow
def test_dates_written_as_numbers_are_left_out_and_amounts_are_not(stored):
    book = learn(stored(table_of(**DATES, **NOT_DATES)))
    assert book.provenance.left_out == dict.fromkeys(DATES, "date")


def test_dating_everyone_later_changes_no_decision_unless_the_date_is_kept():
    table = table_of(applied=written("%Y%m%d"))
    table.loc[:300, "y"] = 1
    later = table.assign(applied=table["applied"] + 20_000)
    book = learn(table)
    assert book.apply(later)["decision"].equals(book.apply(table)["decision"])
    assert "applied" in learn(table, keep=["applied"]).used_columns


TRAITS = {
    "CODE_GENDER": draw([1, 2]),
    "a": draw(["M", "F", "X"]),
    "b": draw(["married", "single", "other"]),
    "c": draw(["White", "Black", "Asian", "Hispanic"]),
    "d": draw(["Catholic", "Muslim", "none"]),
    "title": draw(["Mr", "Mrs", "Ms", "Dr"]),
    "Religion": draw([1, 2, 3]),
    "nationality": draw(["ES", "FR", "MA"]),
}
NO_TRAITS = {
    "Age": draw(np.arange(18, 80)),
    "SeniorCitizen": draw([0, 1]),
    "colour": draw(["white", "black", "red"]),
    "car_origin": draw(["Asian", "European", "American"]),
    "paid": draw(["W", "F", "M"]),
    "employer": draw(["Women's Hospital", "Acme", "Post", "City", "Rail"]),
    "applicants": draw(["single", "joint"]),
}


def test_protected_traits_are_left_out_with_a_message(stored):
    with pytest.warns(RulekitWarning, match='Left out "CODE_GENDER", "a", .* set `keep=."CODE'):
        book = learn(stored(table_of(**TRAITS, **NO_TRAITS)))
    assert book.provenance.left_out == dict.fromkeys(TRAITS, "protected")


@pytest.fixture
def by_sex():
    table = table_of(sex=draw([1, 2]))
    return table.assign(y=table["y"].mask((table["sex"] == 1) & (table.index % 2 == 0), 1))


def test_a_trait_gives_the_book_and_the_fairness_that_protected_gives(by_sex):
    unasked, asked = learn(by_sex), learn(by_sex, protected=["sex"])
    assert unasked.rules == asked.rules and unasked.schema == asked.schema
    result = rulekit.evaluate(unasked, train=by_sex)
    approved = unasked.apply(by_sex)["decision"] == "approve"
    expected = approved.groupby(by_sex["sex"]).mean().tolist()
    assert result.fairness["approval_rate"].tolist() == pytest.approx(expected)
    assert rulekit.rank_features(by_sex, **OUTCOME)["flag"]["sex"] == "protected"
    assert not rulekit.mine(by_sex, **OUTCOME)["when"].str.contains("sex").any()


@pytest.mark.parametrize(
    "options",
    [
        {"keep": ["sex"]},
        {"first_split": "sex"},
        {"preset": "textbook"},
        {"shaping": [{"action": "prune", "node": ["sex <= 1"]}]},
    ],
    ids=str,
)
def test_a_trait_is_used_on_request(by_sex, options):
    assert "sex" in learn(by_sex, **options).used_columns


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"exclude": ["sex"]}, {"bins": {"sex": [1]}}], ids=str)
def test_no_formula_brings_a_trait_back(by_sex, stored, options):
    derive = {"twice": "SEX * 2", "more": "twice + debt"}
    book = learn(stored(by_sex), derive=derive, **options)
    assert book.used_columns == ("debt",)
    assert book.provenance.left_out["twice"] == book.provenance.left_out["more"] == "protected"


def test_a_written_rule_on_a_trait_stands_and_is_named_on_the_first_page(by_sex):
    result = rulekit.evaluate(learn(by_sex, policy=["sex = 1 AND debt > 1"]))
    assert any('"sex" looks like sex, and is used by P1.' in each for each in result.warnings)


@pytest.mark.slow
def test_build_gives_the_same_rules_whether_or_not_a_trait_is_excluded(run, tmp_path):
    build = ("build", EXAMPLE, "--target", "Status", "--bad", "bad")
    assert "Marital" not in run(*build, "--exclude", "Marital", "--out", tmp_path / "a").err
    assert run(*build, "--out", tmp_path / "b").err.count('Left out "Marital"') == 1
    first, second = (rulekit.load(tmp_path / name / "book.json") for name in "ab")
    assert first.rules == second.rules
    assert "Approval and errors by Marital" in (tmp_path / "b/report.html").read_text("utf-8")
    assert "protected" not in tomllib.loads((tmp_path / "b/settings.toml").read_text("utf-8"))


def with_codes(values, *codes):
    """Puts each code in every 25th row."""
    values = np.array(values, float)
    for index, code in enumerate(codes):
        values[index::25] = code
    return values


CODED = {
    "months": (draw(np.arange(80)), (-9, -8, -7)),
    "worst": (draw(np.arange(2, 9)), (-9,)),
    "late": (draw(np.arange(10)), (96, 98)),
    "income": (draw(np.arange(500, 5000)), (-1,)),
    "score": (draw(np.arange(300, 851)), (-999, 9999)),
}
QUANTITIES = {
    "status": draw(np.arange(-2, 9), [0.1, 0.2, 0.5, 0.1, *[0.1 / 7] * 7]),
    "bill": with_codes(draw(np.arange(-300, 9000)), -1, -9),
    "change": draw(np.arange(-9, 10)),
    "net": draw(np.arange(-1, 20)),
    "days_late": draw([-7, 0, 7, 14]),
    "fee": draw([0, 19, 29, 39, 99]),
    "annual_fee": draw([0, 95]),
    "percent": draw(np.arange(100)),
    "stray": np.where(np.arange(N) < 2, -8, draw(np.arange(60))),
}


@pytest.fixture
def coded():
    table = table_of(**{name: with_codes(cells, *codes) for name, (cells, codes) in CODED.items()})
    return table.assign(y=table["y"].mask(table["months"].between(0, 9), 1), **QUANTITIES)


@pytest.mark.slow
def test_evident_codes_are_special_with_one_message_and_quantities_are_not(coded, stored):
    with pytest.warns(RulekitWarning) as caught:
        book = learn(stored(coded), max_rules=6)
    [message] = [str(each.message) for each in caught if "special codes" in str(each.message)]
    assert "-999, -9, -8, -7, -1, 96, 98" in message and '"late" and 2 more' in message
    special = {name: codes for name, (_cells, codes) in CODED.items()}
    assert {each.name: each.special for each in book.schema.columns if each.special} == special
    assert book.rules == learn(coded, max_rules=6, special=special).rules


@pytest.mark.parametrize("options", [{"numeric": ["months"]}, {"preset": "textbook"}], ids=str)
def test_codes_are_quantities_on_request(coded, options):
    assert learn(coded, **options).schema["months"].special == ()


@pytest.mark.slow
def test_a_row_of_counts_is_as_many_loans_with_a_code(stored):
    table = table_of(x=np.where(np.arange(N) < 1, -9, draw(np.arange(60))), n=5)
    assert learn(stored(table), weight="n", weights_are_counts=True).schema["x"].special == (-9,)


@pytest.mark.slow
def test_a_written_range_takes_in_a_code_unless_it_is_declared(coded, stored):
    policy = ["months < 10", "late >= 3"]
    hits = rulekit.backtest(policy, stored(coded), **OUTCOME).rules["hits"]
    assert list(hits) == [coded.eval(when).sum() for when in policy]
    book = learn(stored(coded), policy=policy[1:], max_rules=3)
    assert set(book.apply(coded[coded["late"] > 90])["rule"]) == {"P1"}
    tested = rulekit.backtest(
        policy[:1], stored(coded), special={"months": [-7, -8, -9]}, **OUTCOME
    )
    assert tested.rules["hits"][0] == coded["months"].between(0, 9).sum()
    found = rulekit.mine(coded, **OUTCOME, max_rules=3)
    again = rulekit.backtest(found["when"].tolist(), stored(coded), **OUTCOME)
    assert again.rules["hits"].tolist() == found["hits"].tolist()


@pytest.mark.parametrize("when", ["months < 0", "months <= -8", "late > 90", "not (late >= 96)"])
def test_a_range_that_is_written_for_the_codes_still_catches_them(coded, when):
    assert rulekit.backtest([when], coded).rules["hits"][0] == coded.eval(when).sum()


def test_the_report_names_the_codes_and_a_saved_book_keeps_them(coded, tmp_path):
    rulekit.save(learn(coded), tmp_path / "book.json")
    notes = rulekit.evaluate(rulekit.load(tmp_path / "book.json")).notes
    assert sum("-9, -8, -7" in note.text for note in notes) == 1


def test_a_trait_with_many_groups_has_its_largest_compared():
    towns = [f"Town {each}" for each in np.random.default_rng(0).zipf(1.2, N)]
    table = table_of(city_of_birth=towns)
    groups = rulekit.evaluate(learn(table), train=table).fairness.set_index("group")["rows"]
    assert len(groups) == 21 and groups.sum() == N and groups["Town 1"] == towns.count("Town 1")
    assert groups.idxmax() == "any other"
