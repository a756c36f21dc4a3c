"""The report and the studio in Firefox. Their other browser tests run in Chromium."""

import base64
import os
import tomllib
from importlib.util import find_spec

import pytest
from engines import require
from page_measures import SMALLEST_TYPE, printed_text, squeezed
from studios import ARGUMENTS, running

import rulekit
from rulekit import export
from rulekit._utils.values import spell
from rulekit.text.listing import clauses

pytestmark = pytest.mark.xdist_group("firefox")

ENTER = "\ue007"  # as WebDriver names the key

# With no names resolved, Firefox reaches only files and the studio's own address.
_OFFLINE = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.usage.uploadEnabled": False,
}

_FILL_IN = """return arguments[0].map((row) => {
  const form = document.getElementById("trial");
  for (const field of form.querySelectorAll("[data-column]")) {
    const value = row[field.dataset.column];
    if (!field.options) field.value = value;
    else field.selectedIndex = value && [...field.options].findIndex((each) => each.text === value);
  }
  form.dispatchEvent(new Event("input"));
  return ["rule", "answer", "reason"].map((name) => form.elements[name].value);
})"""

# Gives the edges of each visible element that a selector finds.
_BOXES = """return [...document.querySelectorAll(arguments[0])]
  .map((each) => ({ text: each.textContent, ...each.getBoundingClientRect().toJSON() }))
  .filter((box) => box.width)"""


@pytest.fixture(scope="module")
def firefox():
    """Its window shows 1280 x 800. Given both programs, Selenium downloads nothing."""
    program, driver = os.environ.get("RULEKIT_FIREFOX"), os.environ.get("RULEKIT_GECKODRIVER")
    require(
        program and driver and find_spec("selenium"),
        "selenium, and two paths in RULEKIT_FIREFOX and RULEKIT_GECKODRIVER",
    )
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    for name, value in _OFFLINE.items():
        options.set_preference(name, value)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SE_OFFLINE", "true")
        patch.setenv("SE_AVOID_STATS", "true")
        with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
            frame = browser.execute_script(
                "return [outerWidth - innerWidth, outerHeight - innerHeight]"
            )
            browser.set_window_size(1280 + frame[0], 800 + frame[1])
            yield browser


@pytest.fixture
def report(firefox, result, tmp_path_factory):
    if not (path := tmp_path_factory.getbasetemp() / "firefox.html").exists():
        export.to_html(result, path)
    firefox.get(path.as_uri())
    return firefox


def find(browser, selector):
    return browser.find_element("css selector", selector)


def wait_for(browser, selector, text=""):
    from selenium.webdriver.support.wait import WebDriverWait

    def is_there(_browser):
        return any(text in box["text"] for box in browser.execute_script(_BOXES, selector))

    WebDriverWait(browser, 30, poll_frequency=0.1).until(is_there, f"No {selector} with {text}")


@pytest.mark.parametrize("kind", ["tree", "points"])
def test_the_form_decides_as_apply_does(report, kind, book, loans, tmp_path):
    if kind == "points":
        book = rulekit.learn(loans[:800], target="Status", bad="bad", kind=kind, max_rules=6)
        export.to_html(book, tmp_path / "points.html")
        report.get((tmp_path / "points.html").as_uri())
    columns = list(book.used_columns)
    applicants = loans.loc[(loans.index < 80) | loans["Home"].isna(), columns]
    applicants = applicants.astype({"Seniority": float})
    applicants.loc[:4, "Seniority"] = [float("nan"), 10**6, -5, 0, 3]
    typed = applicants.astype(object).map(spell, na_action="ignore").fillna("")
    answers = report.execute_script(_FILL_IN, typed.to_dict("records"))
    wanted = book.apply(applicants)
    assert {"approve", "refer", "decline"} == set(wanted["decision"])
    assert [[rule, decision.lower(), reason] for rule, decision, reason in answers] == (
        wanted[["rule", "decision", "reason"]].to_numpy().tolist()
    )

    mistyped = book.apply(applicants.assign(Seniority="many"), reasons=True)
    row = mistyped["note"].str.contains("many").idxmax()  # one whose Seniority matters
    report.execute_script(_FILL_IN, [typed.loc[row].to_dict()])
    field = find(report, "#trial [data-column=Seniority]")
    field.clear()
    field.send_keys("many")
    assert find(report, "#trial [name=note]").get_property("value") == mistyped["note"][row]
    assert "many" in find(report, "#trial").text


def test_every_decision_of_the_diagram_is_in_the_window(report, book):
    boxes = report.execute_script(_BOXES, "#diagram a")
    width = report.execute_script("return document.documentElement.clientWidth")
    for rule in book.rules:
        leaves = [box for box in boxes if rule.id in box["text"]]
        assert leaves and all(0 <= box["left"] < box["right"] <= width for box in leaves), rule.id
    assert report.execute_script("return document.documentElement.scrollWidth") <= width


def test_the_printed_report_has_every_rule_in_readable_type(report, book):
    from selenium.webdriver.common.print_page_options import PrintOptions

    a4 = PrintOptions()
    a4.page_width, a4.page_height = 21.0, 29.7
    runs = printed_text(base64.b64decode(report.print_page(a4)))
    text = squeezed("".join(text for text, _size in runs))
    for rule in book.rules:
        assert rule.id in text
        assert all(squeezed(clause) in text for _keyword, clause in clauses(book, rule))
    assert "Tryanapplicant" not in text
    assert [run for run in runs if run[1] < SMALLEST_TYPE - 0.05] == []


def test_a_split_cut_offs_and_the_brief_in_the_studio(firefox, loans, tmp_path):
    with running(*ARGUMENTS, "--holdout", 0, "--guide", "none", "--out", tmp_path) as url:
        firefox.get(url)
        wait_for(firefox, ".card")
        find(firefox, ".card").click()
        wait_for(firefox, "#preview td")
        [canvas] = firefox.execute_script(_BOXES, "#canvas")
        decisions = firefox.execute_script(_BOXES, ".card em")
        assert len(decisions) == 20
        assert all(box["right"] <= canvas["right"] and box["bottom"] <= 800 for box in decisions)

        find(firefox, "#find-column").send_keys("Age")
        wait_for(firefox, "#split:not([inert]) h3", "Age")
        find(firefox, "#cuts input").clear()
        find(firefox, "#cuts input").send_keys("30", ENTER)
        older = loans[loans["Age"] > 30]
        wait_for(firefox, '[data-key="0.1"]', f"{(older['Status'] == 'bad').mean():.1%}")

        find(firefox, "[role=tab][data-opens=rules]").click()
        find(firefox, "[name=approval_rate]").send_keys("100%", ENTER)
        wait_for(firefox, "[data-figure=train-approval_rate]", "100.0%")
        find(firefox, "#undo").click()
        wait_for(firefox, "[data-figure=train-approval_rate]", f"{len(older) / len(loans):.1%}")
        find(firefox, "[role=tab][data-opens=brief]").click()
        wait_for(firefox, "#brief li", "Age is at most 30")
        firefox.get("about:blank")
    journal = tomllib.loads((tmp_path / "studio.toml").read_text("utf-8"))
    assert [step["at"] for step in journal["steps"]] == [[30]]
    assert [step["target"] for step in journal["undone"]] == [{"approval_rate": 1}]
