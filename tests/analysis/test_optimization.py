"""`optimize` is tested on made-up applicants whose true risk is known, and against brute force."""

import itertools
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rulekit
from rulekit import RulekitError, RulekitWarning
from rulekit.analysis.optimization import optimize as optimizing
from rulekit.analysis.optimization.drafts import Draft, RuleReader
from rulekit.export.results import page_of
from rulekit.induction.retuning import Retuner, decisions_of
from rulekit.io.policy_files import read_policy
from rulekit.io.policy_rewriting import rewritten_policy, suffix_for
from rulekit.learning.preparing import prepare
from rulekit.learning.settings import Settings
from rulekit.model.risk import DECISIONS

OUTCOME = {"target": "bad", "bad": 1}
POLICY = ["score < 520", "noise > 85", "debt > 0.9"]  # too mild, useless, and too mild


def applicants(n_rows=4000, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "score": random.integers(500, 800, n_rows),
            "noise": random.integers(0, 100, n_rows),
            "debt": random.random(n_rows).round(2),
            "arrears": random.choice(["no", "yes"], n_rows, p=[0.92, 0.08]),
            "region": random.choice(["north", "south"], n_rows),
            "amount": random.integers(1, 20, n_rows) * 100,
        }
    )
    log_odds = -1.8 - (table["score"] - 650) / 70 + 1.5 * (table["debt"] - 0.5)
    risk = 1 / (1 + np.exp(-log_odds - 2.5 * (table["arrears"] == "yes")))
    return table.assign(bad=(random.random(n_rows) < risk).astype(int))


TRAIN, TEST = applicants(), applicants(3000, seed=1)


def optimize(train=TRAIN, **options):
    with warnings.catch_warnings(action="ignore", category=RulekitWarning):
        return rulekit.optimize(train, **{"test": TEST, "policy": POLICY} | OUTCOME | options)


def approved(book, table):
    return (book.apply(table)["decision"] == "approve").to_numpy()


def passes(table):
    return ~table.eval(" or ".join(POLICY)).to_numpy()


@pytest.fixture
def no_guide(monkeypatch):
    """A long table is searched on its outcomes alone, which is also quicker."""
    monkeypatch.setattr(optimizing, "MOST_LOANS_TO_GUIDE", 0)


@pytest.fixture(scope="module")
def found():
    return optimize(exposure="amount")


def test_a_useless_rule_pays_for_a_tighter_score(found):
    assert [rule.id for rule in found.rules][:1] == ["P1"]
    assert found.changes["change"].str.match(r"Tighten from 520 to (\d+): score < \1").any()
    assert "Drop the rule: noise > 85" in found.changes["change"].tolist()
    assert approved(found.book, TRAIN).sum() >= passes(TRAIN).sum()
    old, new = (TEST["bad"][rows].mean() for rows in (passes(TEST), approved(found.book, TEST)))
    assert found.gain[["old", "new"]].tolist() == pytest.approx([old, new])
    assert found.gain["high"] < -0.01


def test_each_edit_is_counted_alone_on_the_hold_out(found):
    row = found.changes.set_index("rule").loc["P2"]
    freed = TEST.query("noise > 85 and score >= 520 and debt <= 0.9")
    expected = [len(freed), freed["bad"].sum(), freed["amount"].sum()]
    assert row[["approvals", "bads", "exposure"]].tolist() == expected


def test_the_frontier_starts_with_today_and_meets_each_target(found):
    today, _chosen, *_others = found.frontier.itertuples()
    assert (today.changes, today.test_approval_rate) == (0, pytest.approx(passes(TEST).mean()))
    curves = found.frontier[2:]
    assert (curves["approval_rate"] >= curves["target"] - 1e-9).all()
    assert curves.groupby("target")["bad_rate"].min().is_monotonic_increasing
    assert curves["target"].nunique() == 5
    assert page_of(found).finding.startswith("Better")


def test_the_hold_out_chooses_nothing(found):
    assert optimize(test=TEST.assign(bad=1 - TEST["bad"]), exposure="amount").rules == found.rules


@pytest.mark.parametrize("seed", range(6))
def test_shuffled_outcomes_change_nothing(seed):
    shuffled = TRAIN[:1500].assign(bad=np.random.default_rng(seed).permutation(TRAIN["bad"][:1500]))
    aims = [{}, {"max_added": 2}, {"policy": None, "approval_rate": 0.75, "max_rules": 3}]
    found = optimize(shuffled, **aims[seed % 3])
    assert found.changes.empty
    assert found.gain["change"] == 0


def test_the_search_decides_as_the_book_does():
    random = np.random.default_rng(0)
    table = applicants(600).assign(late=random.choice([0, 1, 2, 3, 98], 600))
    table["change"] = random.normal(size=600).round(1)
    for name in ("score", "debt", "arrears"):
        table.loc[random.random(600) < 0.1, name] = None
    policy = read_policy(
        [
            {"when": "score ≥ 780 AND NOT (debt > 50% OR late >= 2)", "decision": "approve"},
            {"when": "noise BETWEEN 40 AND 50 OR change < - 1.5", "decision": "refer"},
            {"when": "600 > score AND (arrears = 'yes' OR debt >= 0.6)", "if_blank": "pass"},
            "amount / score > 2.5 AND noise NOT BETWEEN 20 AND 80 OR late > 2 AND noise < score",
        ]
    ).rules
    options = OUTCOME | {"special": {"late": [98]}}
    reader = RuleReader(prepare(table, Settings.of(options | {"policy": policy}), learns=False))
    matcher = reader.matcher(table)
    drafts = [Draft.of(rule, reader, matcher, is_new=False) for rule in policy]
    assert [len(draft.values) for draft in drafts] == [3, 3, 2, 4]
    rules = [draft.on(reader, matcher) for draft in drafts]
    values = random.random((3, 600, 1))
    retuner = Retuner(rules, values)
    for _ in range(6):
        forms = tuple(tuple(int(random.integers(len(v))) for v in each.values) for each in drafts)
        edited = [draft.at(form) for draft, form in zip(drafts, forms, strict=True)]
        decided = rulekit.backtest(edited, table, **options).book.apply(table)["decision"]
        assert decided.tolist() == [DECISIONS[each] for each in decisions_of(rules, forms, 600)]
        moves = retuner._moves(forms)
        for other, sums in list(zip(moves.policies, moves.sums, strict=True))[::9]:
            assert sums == pytest.approx(retuner.sums(other))

    for draft, rule in zip(drafts, rules, strict=True):
        tighter, today = draft.only_tightened(), rule.answers(rule.written)
        for form in itertools.product(*({0, len(each) - 1} for each in tighter.values)):
            answers = reader.answers(tighter.at(form), matcher)
            is_freed = (answers == 0) if draft.rule.decision == "approve" else (answers == 3)
            assert not (is_freed & (answers != today)).any()


def test_two_thresholds_come_near_the_best_of_all_pairs(no_guide):
    policy = ["score < 520", "debt > 0.7"]
    floor = (~TRAIN.eval(" or ".join(policy))).sum()
    score, debt, bad = (TRAIN[name].to_numpy() for name in ("score", "debt", "bad"))
    pairs = itertools.product(range(500, 700, 10), np.arange(50, 101, 5) / 100)
    kept = [(score >= low) & (debt <= high) for low, high in pairs]
    best = min(bad[rows].mean() for rows in kept if rows.sum() >= floor)
    assert bad[approved(optimize(policy=policy).book, TRAIN)].mean() <= best + 0.001


def test_locks_and_the_most_changes(no_guide):
    assert "P2" not in optimize(lock="p2").changes["rule"].tolist()
    assert len(optimize(approval_rate=0.6, max_changes=1).changes) == 1
    assert optimize(lock=["P1", "P2", "P3"]).changes.empty


def test_a_rule_is_added_only_if_allowed(found, tmp_path):
    assert "arrears" not in found.book.used_columns
    path = tmp_path / "policy.txt"
    path.write_text("\n".join([*POLICY, "# P4 dropped: amount > 9"]))
    more = optimize(policy=path, max_added=1)
    assert more.rules[-1].id == "P5" and "arrears = 'yes'" in more.rules[-1].when
    path.write_text(more.policy_text)
    assert read_policy(path).rules == more.rules
    assert (
        "arrears" not in optimize(TRAIN[:2000], max_added=1, protected="arrears").book.used_columns
    )


def test_the_other_aims(no_guide):
    today = passes(TRAIN)
    more = approved(optimize(max_bad_rate="same").book, TRAIN)
    assert more.mean() > today.mean() + 0.1
    assert TRAIN["bad"][more].mean() <= TRAIN["bad"][today].mean()
    richer = optimize(gain=0.1, loss=0.6, exposure="amount")
    earned = TEST["amount"] * np.where(TEST["bad"], -0.6, 0.1)
    assert richer.gain["new"] == pytest.approx(earned[approved(richer.book, TEST)].sum())
    assert richer.gain["low"] > 0


@pytest.mark.parametrize("n_sampled", [100_000, 1500])
def test_limits_hold_on_all_the_training_loans(no_guide, monkeypatch, n_sampled):
    monkeypatch.setattr(optimizing, "_SAMPLE_ROWS", n_sampled)
    found = optimize(min_approval_rate={"region": "same"}, min_lent="same", exposure="amount")
    old, new = TRAIN[passes(TRAIN)], TRAIN[approved(found.book, TRAIN)]
    assert (new["region"].value_counts() - old["region"].value_counts()).min() >= 0
    assert new["amount"].sum() >= old["amount"].sum()
    assert new["bad"].mean() < old["bad"].mean() - 0.02


def test_limits_that_conflict_are_named(no_guide):
    with pytest.raises(RulekitError, match=r"^`approval_rate=` and .* together.*lowest possible"):
        optimize(approval_rate=0.9, max_bad_rate=0.05)


def test_counts_are_as_good_as_rows(no_guide):
    counted = TRAIN[:1500].assign(n=np.arange(1500) % 4 + 1)
    rows = counted.loc[counted.index.repeat(counted["n"])].drop(columns="n")
    by_count = optimize(counted, test=TEST.assign(n=1), weight="n", weights_are_counts=True)
    rates = [rows["bad"][approved(each.book, rows)].mean() for each in (by_count, optimize(rows))]
    assert rates[0] == pytest.approx(rates[1], abs=0.004)
    assert approved(by_count.book, rows).sum() >= passes(rows).sum()


def test_short_rules_are_written_for_a_target():
    found = optimize(policy=None, approval_rate=0.75, max_rules=3)
    assert 1 < len(found.rules) <= 3
    assert 0.75 <= approved(found.book, TRAIN).mean() < 0.76
    assert "score >" not in found.policy_text and "debt <" not in found.policy_text
    by_score = TEST["bad"][TEST["score"] >= 575].mean()
    assert found.gain["new"] < by_score - 0.01


def hidden(table):
    return table.assign(bad=table["bad"].where(passes(table)))


def test_nothing_is_loosened_without_outcomes(no_guide):
    overridden = passes(TRAIN) | (np.arange(len(TRAIN)) % 12 == 0)
    for train, words in [(hidden(TRAIN), "no outcome"), (TRAIN[overridden], "lack its rejects")]:
        rate = passes(train).mean() - 0.1
        found = optimize(train, test=hidden(TEST), approval_rate=rate)
        assert len(found.changes)
        assert not (approved(found.book, TEST) & ~passes(TEST)).any()
        assert words in found.notes[0]


@pytest.mark.parametrize("group", ["none", "customer"])
def test_rejects_with_a_blank_outcome_are_held_out_like_the_others(no_guide, group):
    table = hidden(TRAIN).assign(customer=np.arange(len(TRAIN)) // 2)
    limit = optimize(table, test=None, group=group, exclude="customer").limits.iloc[0]
    assert [limit["old"], limit["test_old"]] == pytest.approx([passes(TRAIN).mean()] * 2, abs=0.02)


def test_a_target_that_needs_rejects_says_so(no_guide):
    with pytest.raises(RulekitError, match=r"cannot be met.*Nothing was loosened.*`reject_odds=`"):
        optimize(hidden(TRAIN), approval_rate=0.9)


@pytest.mark.parametrize("when", ["band <= '{}'", "NOT band > '{}'", "'{}' >= band"])
def test_a_cut_on_ordered_levels_moves_as_one_on_their_ranks(no_guide, when):
    levels = list("JIHGFEDCBA")

    def refreshed(cut, to_band, **options):
        train, test = (
            each.assign(band=((each["score"] - 500) // 30).map(to_band)).drop(columns="score")
            for each in (TRAIN, TEST)
        )
        policy = [{"when": cut, "reason": "Band J"}, *POLICY[1:]]
        found = optimize(train, test=test, policy=policy, **options)
        return found, approved(found.book, test).tolist()

    found, by_level = refreshed(when.format("J"), levels.__getitem__, ordered={"band": levels})
    assert by_level == refreshed("band <= 0", int)[1]
    assert found.rules[0].when in [when.format(level) for level in levels[1:]]
    assert found.changes["change"][0].startswith("Tighten from 'J' to")
    assert any("Reword the reason of P1" in note for note in found.notes)


def test_the_printed_paper_has_the_limits_the_locks_and_fewer_referrals(no_guide):
    policy = [POLICY[0], {"when": POLICY[1], "decision": "refer"}, POLICY[2]]
    page = page_of(optimize(policy=policy, lock=["P3"]))
    printed = [block for each in page.sections if each.is_printed for block in each.blocks]
    [limits] = [block for block in printed if getattr(block, "title", "") == "Limits"]
    assert "Locked, and so unchanged: P3." in limits.note
    assert "refers 0.0%, against" in page.finding


def test_the_command_takes_a_condition_as_its_policy(run, tmp_path):
    TRAIN[:300].to_csv(loans := tmp_path / "loans.csv", index=False)
    done = run("backtest", "amount / score > 2", loans, "--target", "bad", "--bad", "1")
    assert f"declines {TRAIN[:300].eval('amount / score > 2').mean():.1%}" in done.out
    with pytest.raises(RulekitError, match="cannot read it"):
        read_policy(tmp_path / "last year.txt")


def test_a_rule_is_loosened_only_as_far_as_outcomes_go(no_guide):
    train = TRAIN.assign(bad=TRAIN["bad"].where(TRAIN["noise"] <= 95))
    assert "noise > 95" in [rule.when for rule in optimize(train).rules]


def test_assumed_swap_ins_come_near_the_hidden_truth(no_guide):
    table = applicants(12_000, seed=2)
    booked, rejects = table[passes(table)], table[~passes(table)].drop(columns="bad")
    found = optimize(booked, test=None, declined=rejects, reject_odds=1)
    truth = applicants(40_000, seed=3)
    old, new = (truth["bad"][rows].mean() for rows in (passes(truth), approved(found.book, truth)))
    assert new < old - 0.02
    assert found.gain["change"] == pytest.approx(new - old, abs=0.012)
    assert found.changes["assumed_bads"].sum() > 0
    assert optimize(booked, test=None, declined=rejects, reject_odds=30).changes.empty


def test_a_text_file_keeps_its_comments_and_ids(tmp_path, no_guide):
    path = tmp_path / "policy.txt"
    path.write_text("# Ours\nnoise > 85  # old\n\nSCORE<520;  # bureau\ndebt > 90%\n")
    found = optimize(policy=path, lock="P3", out=tmp_path / "out")
    cut = found.book.overrides[0].conditions[0].high
    expected = f"# Ours\n# P1 dropped: noise > 85  # old\n\nSCORE<{cut:g};  # bureau\ndebt > 90%\n"
    assert (tmp_path / "out/refresh_policy.txt").read_text() == expected
    for again in ("out/refresh_policy.txt", "out/book.json"):
        book = rulekit.backtest(tmp_path / again, TRAIN, **OUTCOME).book
        assert book.apply(TEST).equals(found.book.apply(TEST))


def test_toml_keeps_its_reasons_and_tells_of_a_stale_one(tmp_path, no_guide):
    path = tmp_path / "policy.toml"
    last = '# Score\n[[rules]]\nid = "KO"\nwhen = "score < 520"  # why\n'
    last += 'reason = "Under 520"\ncode = "S1"\n'
    path.write_text(
        f'[[rules]]\nwhen = "noise > 85"\n\n# Debt\n[[rules]]\nwhen = "debt > 0.9"\n\n{last}'
    )
    found = optimize(policy=path, lock="P2")
    dropped = '# P1 dropped:\n# [[rules]]\n# when = "noise > 85"\n\n# Debt\n[[rules]]'
    assert found.policy_text.startswith(dropped)
    assert found.policy_text.endswith(last.replace("score < 520", found.rules[1].when))
    assert 'Reword the reason of KO, which quotes the old threshold: "Under 520".' in found.notes
    path.write_text(found.policy_text)
    assert read_policy(path).rules == found.rules
    assert [rule.id for rule in found.rules] == ["P2", "KO"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.toml", 'rules = ["x > 1", "x > 2", "x > 3"]'),
        ("a.toml", 'rules = [{when = "x > 1"}, {when = "x > 2"}, {when = "x > 3"}]'),
        ("a.toml", '[[rules]]\nwhen = "x > 1"\n[derive]\nz = "x / 2"\n[[rules]]\nwhen = "z > 2"'),
        ("a.csv", "when,reason\nx > 1,\nx > 2,Why\nx > 3,"),
        ("a.sql", "x > 1\nx > 2\nx > 3"),
    ],
)
def test_any_file_is_written_back(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    rules = (
        *read_policy(tmp_path / name).rules[1:],
        *read_policy({"id": "P4", "when": "y > 4"})[0],
    )
    suffix, new = suffix_for(name), rewritten_policy(tmp_path / name, rules, {})
    Path(tmp_path / f"new{suffix}").write_text(new)
    assert read_policy(tmp_path / f"new{suffix}").rules == rules


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"lock": "P9"}, "no rule"),
        ({"policy": None}, "or a target"),
        ({"policy": None, "approval_rate": 0.7, "max_changes": 2}, "needs a `policy=`"),
        ({"policy": None, "approval_rate": 0.7, "declined": TEST}, "that declined them"),
        ({"max_rules": 3}, "max_added"),
        ({"blanks": "refer"}, "IS NULL"),
        ({"test": None, "holdout": 0}, "hold-out"),
        ({"test": TRAIN}, "no hold-out"),
        ({"kind": "points"}, "no effect"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(RulekitError, match=words):
        optimize(**options)
