"""The report in Chromium: the diagram, long names and lists, searching, a phone and paper."""

import io
import re

import numpy as np
import pandas as pd
import pypdf
import pytest
from page_measures import PHONE, SMALLEST_TYPE, faults_on_screen, squeezed

import rulekit
from rulekit import export

LAPTOP = {"width": 1366, "height": 768}
LATE = "number_of_times_the_applicant_was_past_due_on_any_revolving_account_in_the_last_"
OWED = "TotalOutstandingBalanceOnAllUnsecuredRevolvingAccountsReportedByBureau"
NAMES = [f"{LATE}6m", f"{LATE}24m", f"{OWED}A", f"{OWED}B"]
JOBS = [f"{rank} trade{n}" for rank in ("Senior", "Junior", "Retired") for n in range(15)]

# Says which leaves are wholly within both the diagram's frame and the window.
LEAVES_IN_VIEW = """() => {
  const frame = document.querySelector(".frame").getBoundingClientRect();
  return [...document.querySelectorAll("[id^=tree-box-]")].filter((leaf) => {
    const box = leaf.getBoundingClientRect();
    return box.left >= frame.left && box.right <= Math.min(frame.right, innerWidth)
      && box.top >= Math.max(frame.top, 0) && box.bottom <= Math.min(frame.bottom, innerHeight);
  }).flatMap((leaf) => leaf.textContent.match(/\\b(R\\d+|DEFAULT)\\b/) ? [RegExp.$1] : []);
}"""
TYPE_SIZE = "() => 9 * 0.75 * document.querySelector('.frame svg').getScreenCTM().a"
# Lists the long names in which a line ends between two small letters or digits.
BROKEN_WORDS = """() => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const [range, broken] = [document.createRange(), []];
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/[a-z0-9]{4,}/g)) {
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (range.getClientRects().length > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""


@pytest.fixture(scope="module")
def reports(result, loans, tmp_path_factory):
    """Write the report of the example, of a book with long words, and of a large tree."""
    chance, n = np.random.default_rng(0), 5000
    table = pd.DataFrame({name: chance.integers(0, 2, n) for name in NAMES})
    job = chance.integers(0, len(JOBS), n)
    table = table.assign(job=np.array(JOBS)[job], inc=chance.choice([13_000, 14_000], n))
    risk = 0.1 * table[NAMES].sum(axis=1) + 0.35 * (job % 2) + 0.2 * (table["inc"] == 13_000)
    table["y"] = np.where(chance.random(n) < risk, "bad", "good")
    options = {"numeric": [*NAMES, "inc"], "labels": {"inc": "Salary"}, "max_rules": 20}
    large = {"preset": "textbook", "min_samples_leaf": 25}
    sources = {
        "example": result,
        "wordy": rulekit.learn(table, target="y", bad="bad", **options),
        "large": rulekit.learn(loans, target="Status", bad="bad", **large),
    }
    folder = tmp_path_factory.mktemp("reports")
    for name, source in sources.items():
        export.to_html(source, folder / f"{name}.html")
    return {name: (folder / f"{name}.html", source) for name, source in sources.items()}


@pytest.fixture(scope="module")
def open_report(chromium, reports):
    with chromium.new_context(offline=True, has_touch=True) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))

        def open_report(name, window=LAPTOP):
            page.set_viewport_size(window)
            page.goto("about:blank")
            page.goto(reports[name][0].as_uri())
            return page

        yield open_report
    assert not errors


def shown(page):
    return page.locator("#rule-table tbody tr:visible th").all_inner_texts()


def to_frame(page):
    page.evaluate("document.querySelector('.frame').scrollIntoView()")
    return page.locator(".frame")


def printed_pages(page):
    pdf = pypdf.PdfReader(io.BytesIO(page.pdf(format="A4")))
    return [squeezed(each.extract_text()) for each in pdf.pages]


@pytest.mark.parametrize("window", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_the_whole_tree_is_in_view(open_report, book, window):
    page = open_report("example", window)
    to_frame(page)
    assert sorted(page.evaluate(LEAVES_IN_VIEW)) == sorted(rule.id for rule in book.all_rules)
    assert window is PHONE or page.evaluate(TYPE_SIZE) >= SMALLEST_TYPE


def test_zooming_and_panning_and_the_way_back(open_report, book):
    page = open_report("example")
    frame, fitted = to_frame(page), page.evaluate(TYPE_SIZE)
    page.mouse.move(700, 400)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    page.wait_for_selector(".zoomed")
    frame.press("+")
    assert page.evaluate(TYPE_SIZE) == pytest.approx(fitted * 1.4**2, rel=0.01)

    left = frame.evaluate("frame => frame.scrollLeft")
    page.mouse.down()
    page.mouse.move(600, 400)
    page.mouse.up()
    assert frame.evaluate("frame => frame.scrollLeft") == pytest.approx(left + 100, abs=1)
    assert "#" not in page.url
    frame.press("ArrowLeft")
    page.wait_for_function(f"document.querySelector('.frame').scrollLeft < {left + 90}")

    page.click("text=Whole tree")
    to_frame(page)
    assert len(page.evaluate(LEAVES_IN_VIEW)) == len(book.all_rules)


def test_a_pinch_zooms_the_tree(open_report):
    page = open_report("example", PHONE)
    middle, fitted = to_frame(page).bounding_box()["y"] + 100, page.evaluate(TYPE_SIZE)
    session = page.context.new_cdp_session(page)
    for kind, reach in (("touchStart", 30), ("touchMove", 60), ("touchMove", 90), ("touchEnd", 0)):
        fingers = [{"x": 180 + side * reach, "y": middle} for side in (-1, 1) if reach]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    assert page.evaluate(TYPE_SIZE) == pytest.approx(3 * fitted, rel=0.02)


@pytest.mark.parametrize("window", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_a_tried_applicants_leaf_comes_into_view(open_report, book, loans, window):
    page = open_report("example", window)
    complete = loans.dropna()
    leaves = [node.rule for node in book.tree if node.rule]
    decided = book.apply(complete)["rule"]
    for rule in (leaves[-1], leaves[0]):
        page.evaluate("document.getElementById('diagram').scrollIntoView()")
        applicant = complete[decided == rule].iloc[0]
        for name in book.used_columns:
            field, value = page.locator(f"#trial [data-column={name}]"), applicant[name]
            field.select_option(label=value) if isinstance(value, str) else field.fill(str(value))
        if window is PHONE:  # the form fills the screen
            page.click("#trial .find")
        assert rule in page.evaluate(LEAVES_IN_VIEW)
        assert page.evaluate(TYPE_SIZE) >= SMALLEST_TYPE


def test_the_tree_prints_on_one_page_and_splits_only_on_request(open_report, book):
    page = open_report("example")
    page.click("[aria-label='Zoom in']")
    pages = printed_pages(page)
    (diagram,) = [text for text in pages if "Thewhitepart" in text]
    assert all(rule.id in diagram for rule in book.all_rules)
    page.check("#splits input")
    with_splits = printed_pages(page)
    assert len(with_splits) > len(pages)
    assert "Splits" in "".join(with_splits) and "Splits" not in "".join(pages)


def test_a_folded_rule_is_marked_and_reached(open_report, reports):
    page, book = open_report("large"), reports["large"][1]
    drawn = page.text_content(".frame")
    rule = next(
        rule.id for rule in book.rules if f"{rule.id}\xa0" not in drawn.replace(" ", "\xa0")
    )
    page.fill("#filters [name=words]", rule)
    marked = page.locator(".frame .found").all_text_contents()
    page.click(f"#rule-{rule} th a")
    box = page.text_content(".frame :target")
    assert box in marked and re.search(r"\d+ rules", box)
    assert not re.search(r"(see|from) page", page.content()) and "see part 2" in page.content()


@pytest.mark.parametrize("window", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_long_names_are_whole_and_break_only_at_their_joints(open_report, window):
    page = open_report("wordy", window)
    assert all(f"{name}?" in squeezed(page.text_content(".frame")) for name in NAMES)
    lines = page.locator(".frame text[font-weight=bold]").all_text_contents()
    pieces = [line for line in lines if any(line in name for name in NAMES)]
    starts = {name.index(piece) for piece in pieces for name in NAMES[:1] if piece in name}
    assert len(starts) > 2 and all(at == 0 or LATE[at - 1] == "_" for at in starts)
    assert faults_on_screen(page) == []
    assert page.evaluate(BROKEN_WORDS) == []


def test_a_long_list_has_the_full_width_is_folded_and_prints_whole(open_report, reports):
    page, book = open_report("wordy"), reports["wordy"][1]
    rule = next(rule for rule in book.rules if "job is" in rule.reason)
    (jobs,) = [each.levels for each in rule.conditions if each.column == "job"]
    cell = page.locator(f"#rule-{rule.id} .conditions")
    assert cell.bounding_box()["width"] > 1100
    assert page.locator("#brief td.prose").first.bounding_box()["width"] > 1100

    def listed(text):
        return re.findall(r"\w+ trade\d+", text)

    n_folded = int(cell.locator(".more").get_attribute("data-more").split()[0])
    assert len(listed(cell.inner_text())) == len(jobs) - n_folded < 8
    whole = squeezed(cell.locator("div", has_text="job is").text_content())
    assert whole in "".join(printed_pages(page))
    cell.locator(".more").click()
    assert sorted(listed(cell.inner_text())) == sorted(jobs)  # each once, so not in the reason


def test_searching(open_report, reports):
    page, book = open_report("wordy"), reports["wordy"][1]
    wanted = [rule.id for rule in book.rules if any(c.column == "inc" for c in rule.conditions)]
    for words in ("13000", "13,000", "inc", "salary"):
        page.fill("#filters [name=words]", words)
        assert shown(page) == wanted != []
    hidden_level = page.text_content("#rule-table .rest").split(", ")[2]
    page.fill("#filters [name=words]", hidden_level)
    assert hidden_level in page.inner_text("#rule-table tbody tr:visible .conditions")


def test_a_phone_sorts_by_a_list(open_report, book):
    page = open_report("example", PHONE)
    coverage = book.to_frame().set_index("rule")["coverage"]
    page.select_option("#filters [name=order]", label="Coverage ↓")
    assert coverage[shown(page)].is_monotonic_decreasing
    page.select_option("#filters [name=order]", label="Sort by")
    assert shown(page) == list(coverage.index)
    assert faults_on_screen(page) == []


def test_a_keyword_is_shown_as_code(open_report):
    page = open_report("example")
    assert 'blanks="refer"' in page.locator("#checklist code").all_text_contents()
    assert "`" not in page.inner_text("main")
