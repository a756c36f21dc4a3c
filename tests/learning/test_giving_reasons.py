"""Reason codes: how a book is given them and keeps them, and what it says of them."""

import pickle
import tomllib
import warnings
from dataclasses import replace

import pandas as pd
import pytest
from tables import EXAMPLE

import rulekit
from rulekit import RulekitError, RulekitWarning, export, set_reasons

POLICY = [
    {"id": "KO1", "when": "Income < 50 OR Income > 900"},
    {"id": "KO2", "when": "Records = 'yes'", "code": "K2", "reason": "A default is on file"},
    {"id": "KO3", "when": "Debt > 5000 AND Assets < 100", "if_blank": "pass"},
]
REASONS = {
    "Income": {
        "low": {"code": "012", "text": "Income too low"},
        "high": {"code": "A13"},
        "blank": {"code": "A02", "text": "Income not stated"},
    },
    "Debt": {"code": "A20", "text": "Excessive obligations"},
    "Assets": {"code": "A20"},
    "DEFAULT": {"code": "Z99", "text": "Unable to verify the application"},
}
TABLE = """column,rule,when,code,text
Income,,too low,012,Income too low
Income,,high,A13,
Income,,blank,A02,Income not stated
Debt,,,A20,Excessive obligations
Assets,,,A20,
,DEFAULT,,Z99,Unable to verify the application
"""


@pytest.fixture(scope="module")
def plain(loans):
    return rulekit.backtest(POLICY, loans, target="Status", bad="bad").book


@pytest.fixture(scope="module")
def coded(plain):
    return set_reasons(plain, REASONS)


def cautions(book, reasons):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        set_reasons(book, reasons)
    return " ".join(str(each.message) for each in caught)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, ["", "", ""]),
        ({"Income": 10}, ["012", "Income too low", ""]),
        ({"Income": 950}, ["A13", "Income is over 900", ""]),
        ({"Income": None}, ["A02", "Income not stated", ""]),
        ({"Income": "lots"}, ["Z99", "Unable to verify the application", ""]),
        ({"Records": "yes"}, ["K2", "A default is on file", ""]),
        ({"Debt": 6000, "Assets": 0}, ["A20", "Excessive obligations", ""]),
    ],
)
def test_worked_applicants(coded, values, expected):
    applicant = {"Income": 100, "Records": "no", "Debt": 0, "Assets": 500} | values
    answer = coded.apply(pd.DataFrame([applicant]), reasons=True).iloc[0]
    assert answer[["reason_code_1", "reason_1", "reason_code_2"]].tolist() == expected


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".toml"])
def test_a_file_gives_the_same_codes(plain, coded, tmp_path, suffix):
    import tomlkit

    (tmp_path / "codes.csv").write_text(TABLE)
    pd.read_csv(tmp_path / "codes.csv", dtype=str).to_excel(tmp_path / "codes.xlsx", index=False)
    (tmp_path / "codes.toml").write_text(tomlkit.dumps(REASONS))
    assert set_reasons(plain, tmp_path / f"codes{suffix}") == coded


@pytest.mark.parametrize(
    ("reasons", "message"),
    [
        ({"Incme": "A1"}, 'Did you mean "Income"'),
        ({"Income": {"text": "Too low"}}, "needs a code"),
        ({"Income": {"lo": "A1"}}, 'Did you mean "low"'),
        ({"Income": "A\n1"}, "one line"),
        ({"Income": 1.5}, "must be text"),
        ({"Income": "A1", "income": "A2"}, "twice"),
        ({"Records": {"low": "A1"}}, "cannot be too low"),
        ({"KO1": {"blank": "A1"}}, "is a rule"),
        ({"Income": "a1", "Debt": "A1"}, "letter case"),
        (pd.DataFrame({"column": ["Debt"], "code": ["A"], "wen": ["low"]}), "headings"),
        (pd.DataFrame({"column": ["Debt", "Debt"], "code": ["A", "B"]}), "row 1: An earlier"),
        (["Income"], "must be like"),
        ("absent.csv", "absent.csv"),
    ],
)
def test_mistakes_are_refused(plain, reasons, message):
    with pytest.raises(RulekitError, match=message):
        set_reasons(plain, reasons)


def test_what_has_no_code_or_a_doubtful_one_is_named(plain, coded):
    assert cautions(plain, REASONS) == ""
    said = cautions(plain, {"Income": {"low": "A1"}})
    assert "one: Assets, DEFAULT, Debt, Income (too high)." in said
    assert "different faults in Income (too low, too high)" in cautions(coded, {"Income": "A1"})
    vague = {"KO1": {"code": "K1", "text": "Does not meet policy"}}
    assert "K1 gives no specific reason" in cautions(coded, vague)


def test_codes_are_kept_by_every_form_and_can_be_removed(coded, loans, tmp_path):
    rulekit.save(coded, tmp_path / "book.json")
    export.to_excel(coded, tmp_path / "book.xlsx")
    kept = [rulekit.load(tmp_path / name) for name in ("book.json", "book.xlsx")]
    for book in (*kept, pickle.loads(pickle.dumps(coded))):
        assert book.reason_codes == coded.reason_codes
    bare = set_reasons(coded, {name: {} for name in (*REASONS, "KO2")})
    assert "reason_code_1" not in bare.apply(loans, reasons=True)


def test_a_new_code_ends_a_sign_off(coded):
    signed = replace(coded, signoff={"approved_by": "Credit committee"})
    assert not set_reasons(signed, {"Debt": REASONS["Debt"]}).signoff_lapsed
    with pytest.warns(RulekitWarning, match="sign-off was dropped"):
        assert set_reasons(signed, {"Debt": "A21"}).signoff_lapsed


@pytest.mark.slow
def test_build_reads_a_file_names_the_uncoded_and_repeats_itself(run, tmp_path):
    (tmp_path / "codes.csv").write_text(TABLE)
    outcome = ("--target", "Status", "--bad", "bad", "--max-rules", 6)
    done = run(
        "build", EXAMPLE, *outcome, "--reasons", tmp_path / "codes.csv", "--out", tmp_path / "a"
    )
    assert done.status == 0 and "no reason code" in done.err
    settings = tmp_path / "a" / "settings.toml"
    assert tomllib.loads(settings.read_text())["reasons"] == REASONS
    assert run("build", "--config", settings, "--out", tmp_path / "b").status == 0
    assert len({(tmp_path / name / "book.json").read_bytes() for name in "ab"}) == 1
    run("score", tmp_path / "a" / "book.json", EXAMPLE, "--reasons", "--out", tmp_path / "s.csv")
    scored = pd.read_csv(tmp_path / "s.csv", dtype=str)
    assert scored["reason_code_1"].notna().equals(scored["decision"] != "approve")


@pytest.mark.slow
def test_explain_compare_the_report_and_the_test_cases_show_codes(coded, run, tmp_path):
    applicant = {"Income": 10, "Records": "no", "Debt": 0, "Assets": 500}
    assert rulekit.explain(coded, applicant).reason_codes == ("012",)
    rulekit.save(coded, tmp_path / "book.json")
    pd.DataFrame([applicant]).to_csv(tmp_path / "one.csv", index=False)
    told = run("explain", tmp_path / "book.json", tmp_path / "one.csv", "--row", 1)
    assert "[012] Income too low" in told.out

    (change,) = rulekit.compare(coded, set_reasons(coded, {"Debt": "A21"})).changes["change"]
    assert change == 'The reason code of Debt was A20 "Excessive obligations", and is now A21.'

    export.to_html(set_reasons(coded, {"Debt": {"code": "D", "text": "<b>"}}), tmp_path / "a.html")
    section = (tmp_path / "a.html").read_text("utf-8").split('id="reasons"')[1].split("</table>")[0]
    assert "Income not stated" in section and "&lt;b&gt;" in section

    export.to_test_cases(coded, tmp_path / "cases.csv")
    expected = pd.read_csv(tmp_path / "cases.csv", dtype=str)["expected_reason_code_1"]
    assert set(expected.dropna()) == {"012", "A13", "A02", "A20", "K2", "Z99"}


def test_a_code_with_two_texts_is_named(coded):
    said = cautions(coded, {"Assets": {"code": "A20", "text": "Too few assets"}})
    assert 'A20 has more than one text: "Excessive obligations", "Too few assets"' in said
    assert cautions(coded, {"Assets": REASONS["Debt"]}) == ""
