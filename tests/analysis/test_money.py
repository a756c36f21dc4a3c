"""Amounts by rule, cut-off, month and swap, against pandas."""

import numpy as np
import pandas as pd
import pytest

import rulekit
from rulekit import export

OUTCOME = {"target": "Status", "bad": "bad", "exposure": "Amount"}


def test_rules_cut_offs_and_months(loans, tmp_path):
    days = pd.to_timedelta(np.arange(len(loans)) % 90, "D")
    loans = loans.assign(opened=pd.Timestamp("2025-01-01") + days)
    book = rulekit.learn(loans, max_rules=6, **OUTCOME)
    scored = loans.join(book.apply(loans)).assign(lost=loans["Amount"] * (loans["Status"] == "bad"))
    approved = scored[scored["decision"] == "approve"]
    result = rulekit.evaluate(book, train=loans, by="opened")

    by_rule, frame = (
        scored.groupby("rule")[["Amount", "lost"]].sum(),
        book.to_frame().set_index("rule"),
    )
    assert frame["exposure"][by_rule.index].tolist() == by_rule["Amount"].tolist()
    rates = by_rule["lost"] / by_rule["Amount"]
    assert frame["bad_rate_by_amount"][by_rule.index].tolist() == pytest.approx(rates.tolist())
    chosen = result.strategy[result.strategy["chosen"]]
    assert chosen["approved_bad_exposure"].item() == approved["lost"].sum()
    by_month = approved.groupby(approved["opened"].dt.month)["Amount"].sum()
    assert result.by_month["approved_exposure"].tolist() == by_month.tolist()
    export.to_html(result, tmp_path / "report.html")
    assert f"would lend {approved['Amount'].sum():,} of" in (tmp_path / "report.html").read_text(
        "utf-8"
    )


def test_the_swap_set(loans, run, tmp_path):
    old, new = (rulekit.backtest([f"Age < {age}"], loans, **OUTCOME).book for age in (25, 21))
    gained = loans[loans["Age"].between(21, 24)]
    swapped = rulekit.compare(old, new, data=loans).swap_set.loc["newly approved"]
    assert swapped["exposure"] == gained["Amount"].sum()
    assert swapped["bad_exposure"] == gained["Amount"][gained["Status"] == "bad"].sum()
    rulekit.save(old, tmp_path / "old.json")
    rulekit.save(new, tmp_path / "new.json")
    loans.to_csv(tmp_path / "loans.csv", index=False)
    done = run(
        "compare", tmp_path / "old.json", tmp_path / "new.json", "--data", tmp_path / "loans.csv"
    )
    assert f"lends {gained['Amount'].sum():,} anew" in done.out


@pytest.mark.parametrize("kind", ["list", "points"])
def test_every_kind_of_book_shows_its_money(loans, kind, tmp_path):
    book = rulekit.learn(loans[:1500], kind=kind, max_rules=5, **OUTCOME)
    export.to_html(book, tmp_path / "report.html")
    export.to_excel(book, tmp_path / "book.xlsx")
    assert "Amount gone bad" in (tmp_path / "report.html").read_text("utf-8")
    assert rulekit.load(tmp_path / "book.xlsx") == book
