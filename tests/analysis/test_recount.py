"""What is said of a book after it was edited in the workbook and counted again."""

import numpy as np
import pandas as pd
import pytest
from sheets import Editor
from tables import learn, random_loans

import rulekit
from rulekit import RulekitWarning
from rulekit.export.pages.cutoffs import cutoffs_note


def test_reasons_name_what_raises_the_bad_rate_now(tmp_path):
    """Debt matters only among the young, and for the old it is a good sign."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"age": random.choice([20, 50], 4000), "debt": random.choice([1, 9], 4000)}
    )
    is_young, owes = table["age"] == 20, table["debt"] == 9
    chance = np.select([is_young & owes, is_young, owes], [0.9, 0.3, 0.02], 0.2)
    table["y"] = np.where(random.random(4000) < chance, "bad", "good")
    book = learn(table, first_split="age")
    ids = {
        answer: book.apply(table[rows])["rule"].iloc[0]
        for answer, rows in [("owes", is_young & owes), ("clear", is_young & ~owes)]
    }
    before = book.apply(table[is_young & owes], reasons=True).iloc[0]
    assert "debt" in before["reason"]

    # The two rules for the young change places, so the one that declines now has the low debts.
    editor = Editor(book, tmp_path / "book.xlsx")
    editor.find(ids["owes"], "debt")["test"] = "at most"
    editor.find(ids["clear"], "debt")["test"] = "over"
    counted = rulekit.recount(rulekit.load(editor.save()), table)
    after = counted.apply(table[is_young & ~owes], reasons=True).iloc[0]
    assert after["rule"] == ids["owes"] and after["reason_1"].startswith("age")
    assert after["reason_2"] == "" and "debt" not in after["reason"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tree", "list"])
@pytest.mark.parametrize("seed", [1, 4])
def test_effects_are_measured_again_when_a_condition_is_deleted(kind, seed, tmp_path):
    table = random_loans(seed, 2000)[["age", "arrears", "grade", "y"]]
    book = learn(table, kind=kind)
    rule = max(book.rules, key=lambda rule: len(rule.conditions))
    editor = Editor(book, tmp_path / "book.xlsx")
    for other in book.rules:
        if other is not rule:
            editor.delete(other.id)
    kept = rule.conditions[-1].column
    editor.rows = [row for row in editor.rows if row["field"] in (None, kept)]
    counted = rulekit.recount(rulekit.load(editor.save()), table)
    is_bad, is_met = table["y"] == "bad", counted.apply(table)["rule"] == rule.id
    shift = is_bad[is_met].mean() - is_bad.mean()
    assert dict(counted.rules[0].effects) == {kept: pytest.approx(shift, abs=1e-4)}


def test_a_written_reason_is_pointed_out_when_its_conditions_change(book, tmp_path):
    editor = Editor(book, tmp_path / "book.xlsx")
    editor.find("R01")["reason"] = "Income under 100"
    editor = Editor(rulekit.load(editor.save()), tmp_path / "again.xlsx")
    next(row for row in editor.rows if row["test"] == "at most")["value"] -= 1
    with pytest.warns(RulekitWarning, match="conditions of R01 changed"):
        rulekit.load(editor.save())


def test_the_report_says_where_cutoffs_were_chosen_and_what_an_override_uses(book, loans, tmp_path):
    editor = Editor(rulekit.set_cutoffs(book, approval_rate=0.7), tmp_path / "book.xlsx")
    override = {"rule": "P1", "type": "policy rule", "priority": 1, "decision": "Refer"}
    editor.add(**override, field="Marital", test="one of", value="widow")
    counted = rulekit.recount(rulekit.load(editor.save()), loans[:3000])
    assert counted.main_sample == "recount" and "recount" not in cutoffs_note(counted)
    result = rulekit.evaluate(counted)
    notes = " ".join(note.text for note in result.notes)
    assert 'Left out "Marital"' not in notes and "but is used by P1" in notes
    assert result.model_card.set_index("item")["value"]["Left out"] == "none"

    chosen_again = rulekit.set_cutoffs(counted, approval_rate=0.6)
    assert "on the recount sample" in cutoffs_note(chosen_again)
    assert "recount" not in cutoffs_note(rulekit.recount(chosen_again, loans[1000:]))
