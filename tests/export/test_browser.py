"""The report in Chromium."""

import re

import pandas as pd
import pytest
from random_books import scoring_book

from rulekit import export
from rulekit.analysis.verification.edge_cases import edge_applicants
from rulekit.io.workbook.grammar import fields_of


@pytest.fixture
def page(chromium, result, tmp_path):
    export.to_html(result, tmp_path / "report.html")
    context = chromium.new_context(offline=True, viewport={"width": 1100, "height": 900})
    page, errors = context.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((tmp_path / "report.html").as_uri())
    yield page
    context.close()
    assert not errors


def shown(page):
    return page.locator("#rule-table tbody tr:visible th").all_inner_texts()


def test_sorting(page, book):
    coverage = book.to_frame().set_index("rule")["coverage"]
    heading = page.locator("#rule-table th", has_text="Coverage").first
    heading.click()
    assert coverage[shown(page)].is_monotonic_increasing
    heading.press("Enter")
    assert coverage[shown(page)].is_monotonic_decreasing
    page.evaluate("window.dispatchEvent(new Event('beforeprint'))")
    assert shown(page) == list(coverage.index)


def test_filters_and_links_from_the_diagram(page, book):
    frame = book.to_frame().set_index("rule")
    page.select_option("#filters [name=decision]", "decline")
    page.fill("#filters [name=words]", "income")
    wanted = (frame["decision"] == "decline") & frame["conditions"].str.contains("Income")
    assert shown(page) == list(frame.index[wanted]) != []
    page.locator("#diagram a:visible", has_text="R20").click()
    assert page.locator("tr:target th").inner_text() == "R20"
    assert len(shown(page)) == 21


def test_nothing_overflows_a_printed_page(page):
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 703, "height": 1000})  # A4 less its margins
    assert page.evaluate("document.documentElement.scrollWidth") <= 703


def test_trying_an_applicant_lights_the_path(page, book, loans):
    applicant = loans.iloc[[2]]
    assert page.inner_text("#trial [name=rule]") == "DEFAULT"
    for name in book.used_columns:
        field, value = page.locator(f"#trial [data-column={name}]"), applicant[name].iloc[0]
        field.select_option(label=value) if isinstance(value, str) else field.fill(str(value))
    wanted = book.apply(applicant).iloc[0]
    assert page.inner_text("#trial [name=reason]") == wanted["reason"]
    rule = next(each for each in book.rules if each.id == wanted["rule"])
    for boxes, edges in (("tree-box", "tree-edge"), ("leaf", "branch")):
        lit = " ".join(page.locator(f"#diagram .lit[id^={boxes}]").all_text_contents())
        assert re.findall(r"R\d+", lit) == [rule.id]
        lit = " ".join(page.locator(f"#diagram .lit[id^={edges}]").all_text_contents())
        named = {name for name in book.used_columns if re.search(rf"{name}\s+is", lit)}
        assert named == {condition.column for condition in rule.conditions}


def test_a_phone_gets_the_outline_in_place_of_the_tree(page):
    tree, outline = page.locator("#diagram .tree"), page.locator("#diagram .outline")
    assert tree.is_visible() and not outline.is_visible()
    page.set_viewport_size({"width": 390, "height": 800})
    assert outline.is_visible() and not tree.is_visible()


FILL_IN = """([rows, levels]) => rows.map((row) => {
  const form = document.getElementById("trial");
  for (const field of form.querySelectorAll("[data-column]")) {
    const [value, known] = [row[field.dataset.column], levels[field.dataset.column]];
    if (!known) field.value = value ?? "";
    else field.selectedIndex = value === null ? 0 : known.indexOf(value) + 1 || known.length + 1;
  }
  form.dispatchEvent(new Event("input"));
  const outputs = ["rule", "answer", "risk", "score", "terms", "reason", "note"];
  return outputs.map((name) => form.elements[name].value);
})"""


@pytest.mark.parametrize("seed", [*range(9), 100, 102, 200, 201])
def test_the_form_agrees_with_python(chromium, seed, tmp_path):
    book = scoring_book(seed)
    applicants = edge_applicants(book, 400, seed)
    export.to_html(book, tmp_path / "report.html")
    levels = {
        each.name: list(each.known_levels) for each in fields_of(book) if each.kind == "category"
    }
    # The form has lists to pick from, so nobody types a level that is not quite right.
    for name in levels.keys() & set(applicants):
        is_listed = applicants[name].isin(levels[name]) | applicants[name].isna()
        applicants[name] = applicants[name].where(is_listed, "(any other)")
    picked = applicants.astype(object)
    rows = picked.where(applicants.notna(), None).to_dict("records")
    with chromium.new_context(offline=True) as context:
        page = context.new_page()
        page.goto((tmp_path / "report.html").as_uri())
        answers = page.evaluate(FILL_IN, [rows, levels])
    outputs = ["rule", "decision", "risk", "score", "terms", "reason", "note"]
    found = pd.DataFrame(answers, columns=outputs)
    wanted = book.apply(applicants)
    assert list(found["rule"]) == list(wanted["rule"])
    assert list(found["decision"].str.lower()) == list(wanted["decision"])
    assert list(found["risk"].str[:-1].astype(float)) == pytest.approx(
        100 * wanted["risk"], abs=0.0501
    )
    assert list(found["reason"]) == list(wanted["reason"])
    for name in book.term_types:
        assert list(found["terms"].str.contains(f"{name} ")) == list(wanted[name].notna())
    # Python writes 1e-07 and 1e+20 where JavaScript writes 1e-7 and all the zeros.
    is_plain = ~wanted["note"].str.contains("[0-9]e[-+]")
    assert list(found["note"][is_plain]) == list(wanted["note"][is_plain])
    if book.scale:
        assert list(found["score"]) == list(wanted["score"].astype("string").fillna(""))
