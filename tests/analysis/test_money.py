"""Amounts by rule, cut-off, month and swap, against pandas."""

import numpy as np
import pandas as pd
import pytest

import rulekit
from rulekit import export
from rulekit.export.pages.monitoring import monitoring_page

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
    [row] = [line for line in done.out.splitlines() if line.startswith("Newly approved  ")]
    assert row.split()[-2:] == [f"{swapped[name]:,.0f}" for name in ("exposure", "bad_exposure")]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["list", "points"])
def test_every_kind_of_book_shows_its_money(loans, kind, tmp_path):
    book = rulekit.learn(loans[:1500], kind=kind, max_rules=5, **OUTCOME)
    export.to_html(book, tmp_path / "report.html")
    export.to_excel(book, tmp_path / "book.xlsx")
    assert "Amount gone bad" in (tmp_path / "report.html").read_text("utf-8")
    assert rulekit.load(tmp_path / "book.xlsx") == book


def with_losses(loans):
    """A bad loan loses a third of its amount, and the cell is blank for the others."""
    return loans.assign(written_off=(loans["Amount"] // 3).where(loans["Status"] == "bad"))


def test_a_loss_column_is_summed_and_never_learned_from(loans, tmp_path):
    loans = with_losses(loans)
    book = rulekit.learn(loans, max_rules=6, loss_column="written_off", **OUTCOME)
    assert "written_off" not in [column.name for column in book.schema.all_columns]
    lost = loans.groupby(book.apply(loans)["rule"])["written_off"].sum()
    assert book.to_frame().set_index("rule")["loss"][lost.index].tolist() == lost.tolist()
    rulekit.save(book, tmp_path / "book.json")
    assert rulekit.load(tmp_path / "book.json") == book

    young = loans[loans["Age"] < 25]
    tested = rulekit.backtest(["Age < 25"], loans, loss_column="written_off", **OUTCOME)
    assert tested.rules["loss"].item() == young["written_off"].sum()
    assert tested.rules["loss_if_dropped"].item() == young["written_off"].sum()
    newly = loans[(loans["Age"] >= 25) & (book.apply(loans)["decision"] != "approve")]
    swap_set = rulekit.compare(book, tested.book, data=loans).swap_set
    assert swap_set.loc["newly approved", "loss"] == newly["written_off"].sum()


def test_a_loss_rate_is_a_share_of_what_went_bad(loans):
    frame = rulekit.learn(loans, max_rules=4, loss_rate="45%", **OUTCOME).to_frame()
    assert frame["loss"].tolist() == pytest.approx((0.45 * frame["bad_exposure"]).tolist())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss_column": "written_off", "loss_rate": 0.4}, "Give one"),
        ({"loss_rate": 0.4, "exposure": None}, "set `target=` and `exposure=`"),
        ({"loss_rate": 45}, "loss_rate"),
        ({"loss_column": "Income"}, "losses of the bad loans"),
        ({"loss_column": "written_off", "policy": ["written_off > 0"]}, "no applicant has"),
    ],
)
def test_a_loss_that_makes_no_sense_is_refused(loans, options, message):
    with pytest.raises(rulekit.RulekitError, match=message):
        rulekit.learn(with_losses(loans), **OUTCOME | options)


def test_monitoring_counts_money_and_says_what_it_leaves_out(loans):
    book = rulekit.learn(loans, max_rules=6, loss_rate=0.5, exclude="Amount", **OUTCOME)
    is_recent = loans.index % 2 == 1
    new = loans.assign(
        opened=np.where(is_recent, "2025-02-01", "2025-01-01"),
        Status=loans["Status"].mask(is_recent),
        Amount=loans["Amount"].mask(loans.index < 7),
    )
    watched = rulekit.monitor(book, new, by="opened")
    approved = new[book.apply(new)["decision"] == "approve"]
    gone_bad = approved["Amount"][approved["Status"] == "bad"].sum()
    overall, _january, february = watched.summary.to_dict("records")
    assert overall["approved_exposure"] == approved["Amount"].sum()
    assert overall["approved_loss"] == gone_bad / 2
    with_outcome = approved["Amount"][approved["Status"].notna()].sum()
    assert overall["approved_bad_rate_by_amount"] == pytest.approx(gone_bad / with_outcome)
    assert february["approved_exposure"] > 0
    assert np.isnan(february["approved_bad_exposure"])
    assert "The amounts leave out 7 rows with none." in monitoring_page(watched).warnings


def test_the_cutoffs_command_shows_money(loans, run, tmp_path):
    book = rulekit.learn(loans, max_rules=4, **OUTCOME)
    rulekit.save(book, tmp_path / "book.json")
    lent = loans["Amount"][book.apply(loans)["decision"] == "approve"].sum()
    assert f"{lent:,}" in run("cutoffs", tmp_path / "book.json").out
