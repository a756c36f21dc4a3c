"""Every page on a phone and on paper, for a table with long names."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from page_measures import PHONE, SMALLEST_TYPE, faults_on_screen, printed_text, squeezed

import rulekit
from rulekit.export.html import breakable

LATE = "NumberOfTimes30To59DaysPastDueButNotWorseInTwoYears"
BALANCE = "balance_of_the_existing_checking_account_at_application"
HOME = "applicantsresidentialstatusatthetimeofapplication"
HOMES = ["owns the home, with a mortgage of 150000 or more", "rents/shares/lodges/other", "tied"]
OUTCOME = "loans.csv --target y --bad bad"
COMMANDS = {
    "report": "export book.json",
    "comparison": "compare book.json small.json --data loans.csv",
    "monitoring": "monitor book.json later.csv --by month",
    "backtest": f"backtest policy.txt {OUTCOME} --exposure amount",
    "ranking": f"rank {OUTCOME} --exclude month",
    "tuning": f"tune {OUTCOME} --exclude month --folds 2 --grid max_rules=2,4",
    "explanation": "explain book.json loans.csv --row 1",
}


@pytest.fixture(scope="module")
def long_named():
    chance, n = np.random.default_rng(0), 2400
    table = pd.DataFrame(
        {
            LATE: chance.integers(0, 6, n),
            BALANCE: chance.integers(100, 900, n) * 1500,
            HOME: chance.choice(HOMES, n),
            "amount": chance.integers(1, 90, n) * 100_000,
            "month": chance.choice(["2025-01-15", "2025-02-15", "2025-03-15"], n),
        }
    )
    risk = 0.09 * table[LATE] + 0.3 * (table[BALANCE] < 500_000) + 0.2 * (table[HOME] == "tied")
    table["y"] = np.where(chance.random(n) < risk, "bad", "good")
    options = {"target": "y", "bad": "bad", "exclude": ["month"], "exposure": "amount"}
    book = rulekit.learn(table[:1600], max_rules=12, **options)
    book = rulekit.set_terms(book, {"limit": {"approve": 1_500_000}})
    book = rulekit.evaluate(book, test=table[1600:]).book
    return table, book, rulekit.learn(table.drop(columns=LATE), max_rules=4, **options)


@pytest.fixture
def book(long_named, tmp_path, monkeypatch):
    """Write the files that the commands read, and give the book in book.json."""
    table, book, small = long_named
    monkeypatch.chdir(tmp_path)
    table.to_csv("loans.csv", index=False)
    table.assign(y=table["y"].mask(table[LATE] == 0, "bad")).to_csv("later.csv", index=False)
    rulekit.save(book, "book.json")
    rulekit.save(small, "small.json")
    Path("policy.txt").write_text(f"{LATE} > 3 AND {BALANCE} < 450000\n{HOME} = 'tied'\n")
    return book


@pytest.fixture
def open_page(chromium, book, run):
    with chromium.new_context(offline=True, viewport=PHONE) as context:

        def open_page(name):
            assert run(*COMMANDS[name].split(), "--out", "page.html").status in (0, 1)
            page = context.new_page()
            page.goto(Path("page.html").resolve().as_uri())
            return page

        yield open_page


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_nothing_is_cut_lost_or_too_small(open_page, name):
    page = open_page(name)
    texts = "h2, figcaption, .conditions div, td.prose, details :is(thead th, tr:first-child td)"
    wanted = page.locator(f"css=:is({texts}):not(.screen-only *)").all_text_contents()
    for paper in ("A4", "Letter"):
        runs = printed_text(page.pdf(format=paper))
        assert [run for run in runs if run[1] < SMALLEST_TYPE] == []
        printed = squeezed("".join(text for text, _size in runs))
        assert [text for text in wanted if squeezed(text) not in printed] == []
    assert page.locator("details[open]").count() == 0
    assert faults_on_screen(page) == []


def test_a_long_name_breaks_at_its_joints_and_stays_text():
    assert (
        breakable("<b>_months_since_lastLate")
        == "&lt;b&gt;_<wbr>months_<wbr>since_<wbr>last<wbr>Late"
    )
    assert breakable("a" * 18 + "1,500.5") == f'<span class="word">{"a" * 18}<wbr>1,500.5</span>'


@pytest.mark.slow
def test_monitoring_says_what_its_rules_are(book, run):
    alerts, rules = run(*COMMANDS["monitoring"].split()).out.split("What each rule says")
    flagged = [rule for rule in book.rules if f"the bad rate of {rule.id} " in alerts]
    assert flagged
    conditions = book.to_frame().set_index("rule")["conditions"]
    for rule in flagged:
        assert f"{rule.id} says: {rule.decision.title()} IF {conditions[rule.id]}." in alerts
    assert all(rule.id in rules for rule in book.rules) and BALANCE in rules


def test_the_comparison_is_filtered_and_has_the_whole_list_beside_it(
    open_page, long_named, monkeypatch
):
    monkeypatch.setattr("rulekit.export.pages.comparison._MAX_APPLICANTS", 5)
    table, book, small = long_named
    old, new = (each.apply(table)["decision"] for each in (book, small))
    page = open_page("comparison")
    listed = pd.read_csv("page_applicants.csv")
    assert list(listed["row"]) == list(table.index[(old != new) | (old == "approve")] + 1)
    page.click("#applicants summary")
    for decision, words in (("approve", "Newly approved"), ("decline", "Newly declined")):
        rows = list(table.index[(new == decision) & (old != decision)] + 1)
        assert len(rows) > 5
        assert list(listed["row"][listed["change"] == words]) == rows
        page.select_option("#applicants select", words)
        shown = page.locator(
            "#applicants details tbody tr:visible td:first-child"
        ).all_text_contents()
        assert list(map(int, shown)) == rows[:5]
        assert f"{words}: the first 5 of {len(rows)}" in page.inner_text("#applicants")


def test_the_list_keeps_users_text(book, run, monkeypatch):
    monkeypatch.setattr("rulekit.export.pages.comparison._MAX_APPLICANTS", 5)
    pd.read_csv("loans.csv")[:200].to_csv("=1+1.csv", index=False)
    arguments = [*COMMANDS["comparison"].split(), "--declined", "=1+1.csv", "--out", "o.html"]
    assert run(*arguments).status == run(*arguments).status == 0
    with Path("o_applicants.csv").open() as file:
        assert list(csv.reader(file))[-1][0].startswith("'=1+1.csv ")
