import numpy as np
import pytest
from sheets import Editor
from tables import EXAMPLE

import rulekit
from rulekit import RulekitError


@pytest.fixture(
    scope="module", params=["tree", "list", pytest.param("points", marks=pytest.mark.slow)]
)
def learned(request, loans):
    return rulekit.learn(loans, target="Status", bad="bad", kind=request.param, exposure="Amount")


def every_cut(book, loans):
    """Who is approved at each possible cut-off, from the rows themselves."""
    decided = book.apply(loans)
    placed = decided["rule"] != "DEFAULT"
    return [placed & (decided["risk"] <= risk) for risk in np.unique(decided["risk"][placed])]


def approved(book, loans):
    return book.apply(loans)["decision"] == "approve"


def test_each_policy_picks_the_best_of_all_cut_offs(learned, loans):
    bad, cuts = loans["Status"] == "bad", every_cut(learned, loans)
    earns = np.where(bad, -0.7, 0.1) * loans["Amount"]
    best = {
        "approval_rate": (0.7, min(cuts, key=lambda each: abs(each.mean() - 0.7))),
        "max_bad_rate": ("12%", max((c for c in cuts if bad[c].mean() <= 0.12), key=sum)),
    }
    for name, (value, wanted) in best.items():
        assert approved(rulekit.set_cutoffs(learned, **{name: value}), loans).equals(
            wanted.rename("decision")
        )
    book, wanted = (
        rulekit.set_cutoffs(learned, gain=0.1, loss=0.7),
        max(cuts, key=lambda c: earns[c].sum()),
    )
    assert (approved(book, loans) == wanted).all()
    result = rulekit.evaluate(book, test=loans[:900])
    assert result.metrics["profit"]["test"] == pytest.approx((earns * wanted)[:900].mean())
    strategy = result.strategy.query("sample == 'train'")
    assert list(strategy["approval_rate"]) == pytest.approx([each.mean() for each in cuts])
    assert list(strategy.query("chosen")["approval_rate"]) == pytest.approx([wanted.mean()])


@pytest.mark.slow
@pytest.mark.parametrize("share", [0, 0.15])
def test_the_share_to_refer(learned, loans, share):
    book = rulekit.set_cutoffs(learned, approval_rate=0.6, refer_rate=share)
    decided, cuts = book.apply(loans), every_cut(learned, loans)
    kept = approved(book, loans).mean() - (decided["rule"] == "DEFAULT").mean()
    possible = [each.mean() - kept for each in cuts if each.sum() >= approved(book, loans).sum()]
    referred = (decided["decision"] == "refer").mean()
    assert referred == pytest.approx(min(possible, key=lambda each: abs(each - share)))
    assert (
        book.samples["train"].by_rule
        == rulekit.evaluate(book, train=loans).book.samples["train"].by_rule
    )
    assert rulekit.check(book).empty


def test_a_reason_follows_its_decision(book):
    lenient = rulekit.set_cutoffs(book, approval_rate=1)
    assert {rule.decision for rule in lenient.rules} == {"approve"}
    assert not any("Higher risk" in rule.reason for rule in lenient.rules)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({}, "Give a target for the cut-offs: `approval_rate=`"),
        ({"max_bad_rate": 0.001}, "lowest possible"),
        ({"approval_rate": 70}, "approval_rate"),
        ({"gain": 1}, "both `gain=`"),
        ({"gain": 1, "loss": 1e6}, "No cut-off makes a profit"),
        ({"approval_rate": 0.8, "refer_rate": 0.3}, "more than everyone"),
    ],
)
def test_a_policy_that_cannot_be_met(book, policy, message):
    with pytest.raises(RulekitError, match=message):
        rulekit.set_cutoffs(book, **policy)


@pytest.mark.slow
def test_setting_them_later_gives_the_same_book(run, tmp_path):
    common = ("build", EXAMPLE, "--target", "Status", "--bad", "bad")
    run(*common, "--approval-rate", "75%", "--out", tmp_path / "at once")
    run(*common, "--out", tmp_path / "plain")
    done = run("cutoffs", tmp_path / "plain/book.json", "--approval-rate", "75%", "--out", tmp_path)
    first, later = (
        rulekit.load(tmp_path / "at once/book.json"),
        rulekit.load(tmp_path / "rulebook.xlsx"),
    )
    assert (first.rules, first.cutoffs, first.samples) == (
        later.rules,
        later.cutoffs,
        later.samples,
    )
    assert done.out.count("◀") == 1 and "near 75.0%" in done.out


def test_a_decision_set_by_hand_is_not_undone_in_silence(book, tmp_path):
    editor = Editor(book, tmp_path / "book.xlsx")
    editor.find("R19").update(decision="decline", reason="Under review")
    with pytest.warns(rulekit.RulekitWarning, match="R19 from decline to approve"):
        rulekit.set_cutoffs(rulekit.load(editor.save()), approval_rate=0.7)
