"""What rulekit writes of a policy suits its reader, and reads in again."""

import openpyxl
import pytest
from tables import ROOT

import rulekit
from rulekit.io.policy_files import read_policy


@pytest.mark.parametrize(
    ("when", "words"),
    [
        ("Debt > 10 * Income", "Debt is over 10 × Income"),
        ("Debt + Amount <= Income - Expenses", "Debt + Amount is at most Income - Expenses"),
        ("NOT Amount < Price", "Amount is at least Price"),
        ("Amount = Price", "Amount is equal to Price"),
        ("Amount <> Price", "Amount is under Price, or Amount is over Price"),
        ("Price - Amount > 100", "Price - Amount is over 100"),
    ],
)
def test_a_comparison_of_numbers_is_worded_as_it_was_written(when, words, loans):
    tested = rulekit.backtest([when], loans, target="Status", bad="bad")
    assert tested.book.overrides[0].reason == words
    again = rulekit.backtest(list(tested.rules["when"]), loans, target="Status", bad="bad")
    assert again.book.overrides == tested.book.overrides


@pytest.mark.parametrize("lang", ["en", "zh"])
@pytest.mark.slow
def test_a_mined_workbook_is_a_policy(lang, run, tmp_path):
    data, path = ROOT / "examples/credit_data.csv", tmp_path / "mined.xlsx"
    run("mine", data, "--target", "Status", "--bad", "bad", "--lang", lang, "--out", path)
    workbook = openpyxl.load_workbook(path)
    sheet = workbook.worksheets[1]
    rows = [row for row in sheet.iter_rows(max_col=2) if row[1].value][1:]
    written = [(rule_id.value, when.value) for rule_id, when in rows]
    assert written and [(rule.id, rule.when) for rule in read_policy(path).rules] == written

    rows[-1][1].value = None
    workbook.save(path)
    with pytest.raises(rulekit.RulekitError, match="when"):
        read_policy(path)
