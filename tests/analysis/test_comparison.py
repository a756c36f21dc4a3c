"""A comparison's figures are checked against pandas, and its estimates against a known truth."""

import io
import math
import unicodedata

import numpy as np
import pandas as pd
import pypdf
import pytest
from page_measures import squeezed

import rulekit
from rulekit._utils.language import use_language
from rulekit.analysis.evaluation.rejects import reject_chances
from rulekit.analysis.swap_effect import Swapped
from rulekit.export.blocks import FULL_WIDTH, Axis, Chart, Series
from rulekit.export.pages.comparison import comparison_page
from rulekit.export.results import page_of
from rulekit.model.counts import Money
from rulekit.model.risk import Payoff
from rulekit.model.tally import Ledger

OUTCOME = {"target": "y", "bad": "bad", "exposure": "amount", "loss_rate": 0.5}
PAYOFF = {"gain": 0.25, "loss": 0.6}
OLD = ["score < 630", "dti > 40"]
NEW = ["score < 600", "dti > 45", "home = 'rent' AND dti > 30"]
TRUE_ODDS = 2


def applicants(n, seed=0):
    """Those whom the old policy rejects have twice the odds that their columns suggest."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "score": random.normal(660, 50, n).round(),
            "dti": random.gamma(4, 6, n).round(1),
            "home": random.choice(["own", "rent"], n),
            "amount": random.integers(1, 30, n) * 1000,
            "branch": random.integers(0, 24, n).astype(str),
            "weight": random.integers(1, 4, n),
        }
    )
    table["sex"] = np.where(random.random(n) < 0.1 + 0.8 * (table["home"] == "rent"), "F", "M")
    table["rejected"] = (table["score"] < 630) | (table["dti"] > 40)
    log_odds = (
        (660 - table["score"]) / 70 + (table["dti"] - 84) / 30 + 0.4 * table.eval("home == 'rent'")
    )
    table["risk"] = 1 / (1 + np.exp(-log_odds) / TRUE_ODDS ** table["rejected"].astype(int))
    return table.assign(y=np.where(random.random(n) < table["risk"], "bad", "good"))


def book_of(policy, table, **options):
    return rulekit.backtest(policy, table, **OUTCOME, **options).book


def approves(book, table):
    return book.apply(table)["decision"] == "approve"


@pytest.fixture(scope="module")
def loans():
    return applicants(12_000)


@pytest.fixture(scope="module")
def books(loans):
    return book_of(OLD, loans), book_of(NEW, loans)


@pytest.fixture(scope="module")
def hidden(loans):
    return {"data": loans[~loans["rejected"]], "declined": loans[loans["rejected"]]}


def test_the_tables_agree_with_pandas(loans):
    old, new = (book_of(policy, loans, weight="weight") for policy in (OLD, NEW))
    found = rulekit.compare(old, new, data=loans, by="home", protected=["sex"], **PAYOFF)
    was, now, weight = approves(old, loans), approves(new, loans), loans["weight"]
    is_bad, lent = loans["y"] == "bad", loans["amount"] * weight
    for side, rows in (("old", was), ("new", now)):
        assert found.effect[side].to_dict() == pytest.approx(
            {
                "approval_rate": np.average(rows, weights=weight),
                "approved_bad_rate": np.average(is_bad[rows], weights=weight[rows]),
                "exposure": lent[rows].sum(),
                "expected_loss": lent[rows & is_bad].sum() / 2,
                "profit": (lent * np.where(is_bad, -0.6, 0.25))[rows].sum(),
            }
        )
        rates = (rows * weight).groupby(loans["sex"]).sum() / weight.groupby(loans["sex"]).sum()
        ratios = found.fairness.set_index("group")[f"{side}_ratio"]
        assert ratios.to_dict() == pytest.approx((rates / rates.max()).to_dict())
    by_rule = found.by_rule.set_index(["swap", "rule"])["expected_loss"]
    for swap, prefix, rows, book in (
        ("newly approved", "in", now & ~was, old),
        ("no longer approved", "out", was & ~now, new),
    ):
        lost = (lent * is_bad)[rows] / 2
        assert found.expected_loss[swap] == pytest.approx(lost.sum())
        assert by_rule[swap].to_dict() == lost.groupby(book.apply(loans)["rule"]).sum().to_dict()
        by_home = rows.groupby(loans["home"]).sum()
        assert found.by_segment[f"{prefix}_rows"].tolist() == by_home.tolist()


def test_counts_give_the_interval_of_the_expanded_table(loans, books):
    options = {"weight": "weight", "weights_are_counts": True}
    counted = [book_of(policy, loans, **options) for policy in (OLD, NEW)]
    expanded = loans.loc[loans.index.repeat(loans["weight"])]
    pd.testing.assert_frame_equal(
        rulekit.compare(*counted, data=loans, **PAYOFF).effect,
        rulekit.compare(*books, data=expanded, **PAYOFF).effect,
    )


@pytest.mark.parametrize(("swapped", "most"), [(0.1, 0.975), (0.01, 0.995)])
def test_the_intervals_cover_the_truth(swapped, most):
    random, n = np.random.default_rng(0), 1500
    shares, risks = np.array([0.2, swapped, swapped, 0.8 - 2 * swapped]), [0.4, 0.1, 0.3, 0.08]
    bads = shares * risks
    earned = (shares - bads) * 0.25 - bads * 0.6
    truth = pd.Series(
        {
            "approval_rate": 0,
            "approved_bad_rate": (bads[1] - bads[2]) / (0.8 - swapped),
            "profit": (earned[1] - earned[2]) * n * 2 * 15,  # the mean weight and amount
        }
    )
    covered = []
    for _trial in range(400):
        groups = random.choice(4, n, p=shares)
        outcomes = (random.random(n) < np.take(risks, groups)).astype(int)
        money = Money(random.uniform(0, 30, n), None, np.zeros(n, bool))
        ledger = Ledger.of_loans(outcomes, 2, random.gamma(2, 1, n), money=money)
        effect = Swapped(ledger, groups, Payoff(**PAYOFF), 1).effect().loc[truth.index]
        covered.append(truth.between(effect["low"], effect["high"]))
    assert pd.DataFrame(covered).mean().between(0.925, most).all()


def test_hidden_outcomes_are_recovered_with_the_true_odds(loans, books, hidden):
    found = rulekit.compare(*books, **hidden, reject_odds=TRUE_ODDS, **PAYOFF)
    was, now = (approves(book, loans) for book in books)
    assumed, risks = found.assumed, loans["risk"]
    assert assumed.swap_ins["rows"] == (now & ~was).sum()
    assert assumed.swap_ins["bad_rate"] == pytest.approx(risks[now & ~was].mean(), abs=0.03)
    assert assumed.effect["new"]["approved_bad_rate"] == pytest.approx(risks[now].mean(), abs=0.01)
    change = assumed.effect.loc["approved_bad_rate"]
    assert change["low"] < risks[now].mean() - risks[was].mean() < change["high"]
    plain = rulekit.compare(*books, **hidden, **PAYOFF)
    assert plain.assumed is None and page_of(plain).finding.startswith("Unproven")
    for name in ("effect", "swap_set", "summary", "by_rule"):
        pd.testing.assert_frame_equal(getattr(found, name), getattr(plain, name))
    assert "assuming that rejects have 2 times the odds" in page_of(found).finding


@pytest.mark.parametrize(("payoff", "aim"), [(PAYOFF, "profit"), ({}, "approved_bad_rate")])
def test_nothing_is_gained_at_the_break_even_odds(books, hidden, payoff, aim):
    few = {name: table[:1500] for name, table in hidden.items()}
    odds = rulekit.compare(*books, **few, reject_odds=3, **payoff).assumed.break_even
    effect = rulekit.compare(*books, **few, reject_odds=odds, **payoff).assumed.effect
    assert 0 < odds < math.inf and effect["new"][aim] == pytest.approx(effect["old"][aim])


def test_only_those_who_were_not_approved_get_an_assumed_outcome(loans, books):
    table = loans[:3000]
    is_open = ~table["rejected"] & (table.index % 2 == 0)
    table = table.assign(y=table["y"].mask(table["rejected"] | is_open))
    found = rulekit.compare(*books, data=table, reject_odds=TRUE_ODDS)
    now = approves(books[1], table)
    assert found.assumed.swap_ins["rows"] == (now & table["rejected"]).sum()
    # The loans that are still open must not make the rejects weigh more.
    kept = table["y"][now].dropna().eq("bad").mean()
    rates = np.where(table["rejected"], found.assumed.swap_ins["bad_rate"], kept)
    new_rate = found.assumed.effect["new"]["approved_bad_rate"]
    assert new_rate == pytest.approx(rates[now].mean(), abs=0.002)


def test_risk_rises_past_the_edge_and_ignores_traits_and_ids(hidden):
    accepted = hidden["data"][:4000].sort_values("y").assign(id=range(4000))
    book = book_of([*OLD, "sex = 'F' AND id < 0", "home = 'boat'"], accepted)
    rejects = pd.DataFrame({"score": [640, 600, 550, 500], "dti": 20, "home": "rent"})

    def chances(**cells):
        return reject_chances([book], accepted, rejects.assign(**{"sex": "F", "id": 1} | cells))

    risks = chances()
    assert (np.diff(risks) > 0.05).all()
    assert (chances(sex="M", id=3999, home="boat") == risks).all()  # renting is the riskiest


def test_no_gain_is_claimed_within_noise(loans):
    shuffled = loans.assign(y=loans["y"].sample(frac=1, random_state=0).to_numpy())
    old, new = book_of(["score < 618"], loans), book_of(["dti > 33.1"], loans)
    assert page_of(rulekit.compare(old, new, data=shuffled)).finding.startswith("No clear gain")
    assert page_of(rulekit.compare(new, old, data=loans)).finding.startswith("Better:")
    assert page_of(rulekit.compare(old, new, data=loans)).finding.startswith("Worse")
    looser = book_of(["score < 580"], loans)  # on few loans, its bad rate could be much higher
    assert page_of(rulekit.compare(old, looser, data=shuffled[:300])).finding.startswith("Unproven")
    assert page_of(rulekit.compare(old, looser, data=shuffled)).finding.startswith("Better")


def test_the_paper_says_whether_it_has_training_loans(loans, books):
    train, test = loans[:1500], loans[1500:3000]
    book = rulekit.learn(train[["score", "dti", "amount", "y"]], **OUTCOME, max_rules=3)
    for options, words in (
        ({"data": train}, "They include the new policy's training loans"),
        ({"data": test}, "If the new policy was made from any of them"),
        ({"data": test, "train": train}, "a hold-out of 1,500 applicants"),
    ):
        assert words in page_of(rulekit.compare(books[0], book, **options)).sections[0].blocks[0]
    with pytest.raises(rulekit.RulekitError, match="no hold-out"):
        rulekit.compare(books[0], book, data=train, train=train)


def test_a_policy_file_is_compared_in_python_and_by_the_command(
    loans, books, run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    policy, table = tmp_path / "old.txt", loans[:2000]
    policy.write_text("\n".join(OLD))
    found = rulekit.compare(policy, books[1], data=table)
    assert found.swap_set.equals(rulekit.compare(*books, data=table).swap_set)
    assert "score was under 630, and is now under 600." in found.changes["change"].tolist()
    rulekit.save(books[1], "new.json")
    table[~table["rejected"]].to_csv("past.csv", index=False)
    table[table["rejected"]].drop(columns="y").to_csv("rejects.csv", index=False)
    flags = "--data past.csv --declined rejects.csv --reject-odds 2 --by home --protected sex"
    done = run("compare", policy, "new.json", *flags.split())
    assert f"of the {found.swap_set['rows'].iloc[0]:.0f} new approvals with no outcome" in done.out
    assert "Swaps by home" in done.out and "Approval by protected group" in done.out


def test_bad_input_is_refused(books, hidden):
    data, declined = hidden.values()
    for options, words in (
        ({"reject_odds": 2}, "`reject_odds=` needs `data=`"),
        ({"data": data, "reject_odds": 0}, "reject_odds"),
        ({"data": data, "gain": 1}, "both `gain=`"),
        ({"data": data, "protected": ["race"]}, "race"),
        ({"data": data, "declined": declined.drop(columns="dti")}, "dti.*`declined=`"),
        ({"data": data, "declined": declined.drop(columns="amount"), "reject_odds": 2}, "amount"),
    ):
        with pytest.raises(rulekit.RulekitError, match=words):
            rulekit.compare(*books, **options)


@pytest.mark.slow
@pytest.mark.parametrize("lang", ["en", "zh"])
def test_the_paper_prints_on_two_pages(chromium, loans, tmp_path, lang):
    table = loans[:4000].drop(columns=["rejected", "risk", "weight"])
    table["y"] = np.where(loans["risk"][:4000] * table["amount"] > 4000, "bad", "good")
    options = OUTCOME | {"max_rules": 24, "guide": None, "pruning": "collapse", "lang": lang}
    old, new = (
        rulekit.learn(
            rows,
            **options,
            protected=["sex", "branch"],
            monotone="none",
            min_samples_leaf=3,
            max_depth=None,
        )
        for rows in (table[::2], table[1::2])
    )
    table = table.assign(y=table["y"].where(approves(old, table)))
    found = rulekit.compare(old, new, data=table, by="branch", reject_odds=2, **PAYOFF)
    assert len(found.changes) >= 40 and len(found.by_segment) == 24
    line = Series("Today", [0, 1], [0, 1], "#000000")
    chart = Chart("Frontier", Axis("x"), Axis("y"), [line], (FULL_WIDTH, 2.2))
    with use_language(lang), chromium.new_context(offline=True) as context:
        page = context.new_page()
        for paper in (found, comparison_page(found, after=[chart])):
            rulekit.export.to_html(paper, tmp_path / "paper.html", force=True)
            page.goto((tmp_path / "paper.html").as_uri())
            assert page.locator("#changes tbody tr:visible").count() == len(found.changes)
            for size in ("A4", "Letter"):
                pages = pypdf.PdfReader(io.BytesIO(page.pdf(format=size))).pages
                assert len(pages) == 2
                printed = squeezed("".join(each.extract_text() for each in pages))
                printed = unicodedata.normalize("NFKC", printed)  # a PDF has look-alike radicals
                assert squeezed(found.by_rule["when"][0]) in printed
                assert ("最重要" if lang == "zh" else "rowsthatmattermost") in printed
