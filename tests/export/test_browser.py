"""The report in Chromium."""

import re
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from playwright.sync_api import expect
from random_books import scoring_book
from tables import ROOT

import rulekit
from rulekit import export
from rulekit._utils.values import spell
from rulekit.analysis.verification.edge_cases import edge_applicants
from rulekit.io.workbook.grammar import fields_of
from rulekit.scoring.input_checks import FRACTION_MARK, is_strange_fraction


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


def test_a_brief_with_terms_prints_as_a_table(page, book, tmp_path):
    terms = {"limit": {"approve": 15_000}, "rate": {"approve": 0.149}}
    export.to_html(rulekit.set_terms(book, terms), tmp_path / "report.html")
    page.reload()
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 703, "height": 1000})
    assert page.locator("#brief .very-wide thead").is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 703


def test_trying_an_applicant_lights_the_path(page, book, loans):
    applicant = loans.iloc[[2]]
    assert page.inner_text("#trial [name=rule]") == "DEFAULT"
    for name in book.used_columns:
        field, value = page.locator(f"#trial [data-column={name}]"), applicant[name].iloc[0]
        field.select_option(label=value) if isinstance(value, str) else field.fill(str(value))
    wanted = book.apply(applicant).iloc[0]
    assert page.text_content("#trial [name=reason]") == wanted["reason"]
    rule = next(each for each in book.rules if each.id == wanted["rule"])
    lit = page.locator("#diagram .lit[id^=tree-box]").all_text_contents()
    assert re.findall(r"R\d+", " ".join(lit)) == [rule.id]
    asked = set(re.findall(r"(\w+)\?", " ".join(lit)))
    assert asked == {condition.column for condition in rule.conditions}


FILL_IN = """([rows, levels]) => rows.map((row) => {
  const form = document.getElementById("trial");
  for (const field of form.querySelectorAll("[data-column]")) {
    const [value, known] = [row[field.dataset.column], levels[field.dataset.column]];
    if (!known) field.value = value ?? "";
    else field.selectedIndex = value === null ? 0 : known.indexOf(value) + 1 || known.length + 1;
  }
  form.dispatchEvent(new Event("input"));
  const outputs = ["rule", "answer", "risk", "score", "terms", "reason", "note"];
  const listed = (part) => [...form.querySelectorAll(part)].map((each) => each.textContent);
  const values = outputs.map((name) => form.elements[name].value);
  const hasCosts = !form.querySelector(".costs").hidden;
  return [...values, listed(".codes b"), listed(".codes span"), hasCosts];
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
    found = pd.DataFrame(answers, columns=[*outputs, "codes", "reasons", "has_costs"])
    # The form reads a number as a file's cell is read, so it refers a strange fraction.
    for column in map(book.schema.__getitem__, applicants.columns.difference(list(levels))):
        cells = applicants[column.name]
        is_strange = is_strange_fraction(column, cells.to_numpy(float))
        applicants[column.name] = cells.astype(object).mask(
            is_strange, cells.map(spell) + FRACTION_MARK
        )
    wanted = book.apply(applicants, reasons=True)
    codes = wanted.filter(like="reason_code_").to_numpy()
    assert list(found["codes"]) == [list(filter(None, row)) for row in codes]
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
    reasons = wanted.filter(regex=r"reason_\d")[is_plain].to_numpy()
    assert list(found["reasons"][is_plain]) == [list(filter(None, row)) for row in reasons]
    band_reasons = {band.id: band.reason for band in book.bands}
    names_costs = wanted["reason"] != wanted["rule"].astype(str).map(band_reasons)
    is_approved = (wanted["decision"] == "approve") & wanted["rule"].isin(band_reasons)
    assert list(found["has_costs"]) == list(is_approved & names_costs)
    if book.scale:
        assert list(found["score"]) == list(wanted["score"].astype("string").fillna(""))


@pytest.mark.parametrize("kind", ["list", "points"])
def test_the_form_words_a_learned_books_reasons_as_apply_does(page, loans, kind, tmp_path):
    table = loans[:1200].dropna()
    book = rulekit.learn(table, target="Status", bad="bad", kind=kind, max_rules=6)
    wanted_words = " and "  # a points rule's conditions make up one reason
    if kind == "list":  # everyone else is declined, and is told of the nearest approval
        *first, last = book.rules
        rules = [replace(rule, decision="approve", outcome="good") for rule in first]
        book = replace(book, rules=(*rules, replace(last, decision="decline", outcome="bad")))
        wanted_words = "Not met: "
    export.to_html(book, tmp_path / "learned.html")
    page.goto((tmp_path / "learned.html").as_uri())
    levels = {each.name: each.known_levels for each in fields_of(book) if each.kind == "category"}
    answers = page.evaluate(FILL_IN, [table[:150].to_dict("records"), levels])
    reasons = book.apply(table[:150], reasons=True).filter(regex=r"reason_\d").to_numpy()
    assert [each[-2] for each in answers] == [list(filter(None, row)) for row in reasons]
    assert len({text for text in reasons.ravel() if wanted_words in text}) > 1


def test_a_rule_and_its_leaf_link_to_each_other(page):
    for width in (1100, 390):
        page.set_viewport_size({"width": width, "height": 500})
        page.locator("#rule-R07 th a").click()
        expect(page.locator("#diagram :target")).to_contain_text("R07")
        expect(page.locator("#diagram :target")).to_be_in_viewport()
        page.go_back()
        expect(page.locator("#rule-R07")).to_be_in_viewport()


def test_back_from_a_rule_finds_its_leaf_though_a_filter_was_on(page):
    page.fill("#filters [name=words]", "R01")
    leaf = page.locator("#diagram a:visible", has_text="R20")
    leaf.click()
    expect(page.locator("#rule-R20")).to_be_in_viewport()
    page.go_back()
    expect(leaf).to_be_in_viewport()


def test_after_back_from_another_page_the_results_match_the_entries(page, tmp_path):
    page.select_option("#filters [name=decision]", "decline")
    declining = shown(page)
    (tmp_path / "other.html").write_text("<p>Another page")
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    expect(page.locator("#filters [name=decision]")).to_have_value("decline")
    expect(page.locator("#rule-table tbody tr:visible th")).to_have_text(declining)

    page.fill("#trial [data-column=Seniority]", "many")
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    page.wait_for_timeout(100)
    is_restored = page.input_value("#trial [data-column=Seniority]") == "many"
    assert ("many" in page.inner_text("#trial [name=note]")) == is_restored


def test_the_form_can_be_cleared_and_leaves_the_filter_alone(page):
    page.fill("#filters [name=words]", "R01")
    field = page.locator("#trial [data-column=Seniority]")
    field.click()
    field.fill("many")
    assert field.get_attribute("inputmode") is None
    expect(page.locator("#diagram.tried")).to_have_count(1)
    page.click("#trial [type=reset]")
    expect(page.locator("#diagram.tried")).to_have_count(0)
    assert field.input_value() == "" and "many" not in page.inner_text("#trial [name=note]")
    assert shown(page) == ["R01"]


def test_points_sort_apart_from_bands_and_the_order_can_be_restored(page, loans, tmp_path):
    book = rulekit.learn(loans[:800], target="Status", bad="bad", kind="points", max_rules=6)
    export.to_html(book, tmp_path / "points.html")
    page.goto((tmp_path / "points.html").as_uri())
    in_order, points = shown(page), {rule.id: rule.points for rule in book.rules}
    assert min(points.values()) < 0 < max(points.values())
    for is_descending in (False, True):
        page.locator("#rule-table th", has_text="Effect").click()
        first = [points.get(rule_id) for rule_id in shown(page)[: len(points)]]
        assert first == sorted(points.values(), reverse=is_descending)
    page.click("#filters [name=restore]")
    assert shown(page) == in_order


@pytest.mark.parametrize("name", ["report.html.j2", "rules.html.j2", "page.css"])
def test_a_copy_of_a_released_template_still_works(page, book, name, tmp_path):
    (tmp_path / "ours").mkdir()
    shutil.copy(ROOT / "tests" / "releases" / "format_1" / "templates" / name, tmp_path / "ours")
    export.to_html(book, tmp_path / "ours.html", template=tmp_path / "ours")
    page.goto((tmp_path / "ours.html").as_uri())
    page.fill("#filters [name=words]", "R01")
    assert shown(page) == ["R01"]
    page.fill("#trial [data-column=Seniority]", "many")
    assert "many" in page.inner_text("#trial [name=note]")


def test_a_forms_template_that_lacks_outputs_names_them(page, book, tmp_path):
    (tmp_path / "ours").mkdir()
    released = ROOT / "tests" / "releases" / "format_1" / "templates" / "trial.html.j2"
    shutil.copy(released, tmp_path / "ours")
    export.to_html(book, tmp_path / "ours.html", template=tmp_path / "ours")
    page.goto((tmp_path / "ours.html").as_uri())
    shown_instead = page.inner_text("#trial")
    assert shown_instead.startswith("Your trial.html.j2 lacks")
    assert shown_instead.endswith("terms, note")
