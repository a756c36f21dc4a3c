"""The report in Chromium."""

import pytest

from rulekit import export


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


def test_filters_and_links_from_the_diagram(page, book):
    frame = book.to_frame().set_index("rule")
    page.select_option("#filters [name=decision]", "decline")
    page.fill("#filters [name=words]", "income")
    wanted = (frame["decision"] == "decline") & frame["conditions"].str.contains("Income")
    assert shown(page) == list(frame.index[wanted]) != []
    page.locator("#diagram a", has_text="R20").click()
    assert page.locator("tr:target th").inner_text() == "R20"
    assert len(shown(page)) == 21


def test_nothing_overflows_a_printed_page(page):
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 703, "height": 1000})  # A4 less its margins
    assert page.evaluate("document.documentElement.scrollWidth") <= 703
