import pandas as pd
import pytest

from rulekit import RulekitError
from rulekit.io.policy_files import read_policy
from rulekit.settings import WrittenRule

RULES = (
    WrittenRule("Home IN ('a', 'b')", "KO1", reason="No home"),
    WrittenRule("Age < 21", "P2", "refer", if_blank="pass"),
)
TABLE = pd.DataFrame(
    {
        "ID": ["KO1", None],
        "When": ["Home IN ('a', 'b')", " Age < 21"],
        "Decision": [None, "Refer"],
        "Reason": ["No home", None],
        "If blank": [None, "pass"],
        "Owner": ["Risk", "Risk"],
    }
)


def test_each_form_of_a_table(tmp_path):
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    TABLE.to_csv(tmp_path / "b.csv", index=False, sep=";", encoding="utf-8-sig")
    TABLE.to_excel(tmp_path / "c.xlsx", index=False)
    for policy in (TABLE, *tmp_path.iterdir()):
        assert read_policy(policy).rules == RULES


def test_toml(tmp_path):
    (tmp_path / "a.toml").write_text(
        """[derive]\nltv = "Amount / Price"
        [[rules]]\nid = "KO1"\nwhen = "Home IN ('a', 'b')"\nreason = "No home"
        [[rules]]\nwhen = "Age < 21"\ndecision = "refer"\nif_blank = "pass"\n"""
    )
    assert read_policy(str(tmp_path / "a.toml")) == (RULES, {"derive": {"ltv": "Amount / Price"}})


def test_text_has_a_condition_on_each_line(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"\xef\xbb\xbf# Knock-outs\r\nAge < 21\r\n\r\n Debt > 5 \r\n")
    rules = read_policy(tmp_path / "a.txt").rules
    assert rules == (WrittenRule("Age < 21", "P1"), WrittenRule("Debt > 5", "P2"))
    assert rules[1].place.endswith("a.txt, line 4")


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ([{"when": "a > 1", "decison": "refer"}], 'Did you mean "decision"'),
        ([{"when": "a > 1", "decision": "reject"}], "Rule 1 of the policy.*decision"),
        ([{"when": "a > 1", "id": "p2"}, "a > 2"], "earlier rule has the id"),
        (pd.DataFrame({"condition": ["a > 1"]}), 'headed "when"'),
        (pd.DataFrame({"when": ["a > 1"], "Action": ["Accept"]}), '"Action".*like "decision"'),
        (pd.DataFrame({"when": ["a > 1"], "Decison": [None]}), 'like "decision"'),
        (pd.DataFrame({"when": ["a > 1"], "Missing": ["pass"]}), 'like "if_blank"'),
        ("absent.toml", "cannot read"),
        ([5], "as text"),
    ],
)
def test_a_fault_is_named(policy, words):
    with pytest.raises(RulekitError, match=words):
        read_policy(policy)


def test_a_line_may_end_in_a_comment_or_a_semicolon(tmp_path):
    lines = ["a > 1;  # it's old", "b = 'no #1' # why", '"n #" > 2;', "c > d#e"]
    (tmp_path / "a.sql").write_text("\n".join(lines))
    conditions = [rule.when for rule in read_policy(tmp_path / "a.sql").rules]
    assert conditions == ["a > 1", "b = 'no #1'", '"n #" > 2', "c > d#e"]
