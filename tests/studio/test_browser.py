"""The studio in Chromium, served by the real command."""

import contextlib
import re
import tomllib
from urllib.parse import urljoin

import pandas as pd
import pytest
from playwright.sync_api import expect
from studios import ARGUMENTS, running

import rulekit

pytestmark = pytest.mark.xdist_group("studio")
expect.set_options(timeout=30_000)
UNGUIDED = ["--guide", "none"]  # which starts seconds sooner


@contextlib.contextmanager
def opened(chromium, url):
    """Any script error fails the test, and so does any request for something not the studio's."""
    context = chromium.new_context(viewport={"width": 1280, "height": 800})
    errors, requests = [], []
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("request", lambda request: requests.append(request.url))
    page = context.new_page()
    page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
    page.goto(url)
    page.wait_for_selector(".card")
    yield page
    context.close()
    assert not errors
    assert requests and all(each.startswith(url) for each in requests)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("studio")


@pytest.fixture(scope="module")
def url(chromium, out):
    with running(*ARGUMENTS, "--holdout", 0, "--out", out) as address:
        yield address


@pytest.fixture
def page(chromium, url):
    """The tests share a server, so each undoes its steps."""
    with opened(chromium, url) as page:
        yield page
        book = page.request.get(f"{url}api/book").json()
        origin = {"Origin": urljoin(url, "/").rstrip("/")}
        for revision in range(book["revision"], book["revision"] + len(book["steps"])):
            page.request.post(f"{url}api/undo", data={"revision": revision}, headers=origin)


def card(page, key):
    return page.locator(f'.card[data-key="{key}"]')


def wait_for_draft(page, column):
    expect(page.locator("#split:not([inert]) h3")).to_have_text(column)
    page.wait_for_selector("#preview:not([aria-busy]) td")


def choose_column(page, key, column):
    card(page, key).click()
    page.wait_for_selector("#candidates:not([aria-busy]) [role=option]")
    page.locator("[role=option] b").get_by_text(column, exact=True).click()
    wait_for_draft(page, column)


def last_step(page, out, n_steps):
    expect(page.locator("#steps li")).to_have_count(n_steps)
    return tomllib.loads((out / "studio.toml").read_text("utf-8"))["steps"][-1]


def bad_rate(loans):
    return f"{(loans['Status'] == 'bad').mean():.1%}"


def test_typing_cuts(page, out, loans):
    choose_column(page, "0", "Age")
    page.get_by_label("Cut 1", exact=True).fill("3O")
    expect(page.locator("#split .error")).to_contain_text('"3O" is not a number')
    page.get_by_label("Cut 1", exact=True).fill("30")
    page.click("#add-cut")
    page.keyboard.type("45")
    expect(page.locator("#preview tbody tr")).to_have_count(3)
    page.click("#apply")
    assert last_step(page, out, 1)["at"] == [30, 45]
    expect(card(page, "0.1")).to_contain_text(bad_rate(loans[loans["Age"].between(31, 45)]))
    expect(page.locator("[data-figure=train-gini] .worse")).to_be_visible()


def test_a_new_cut_does_not_carry_blanks_to_a_branch_that_nobody_chose(page):
    blanks = page.locator("#blanks select")
    choose_column(page, "0", "Income")
    page.get_by_label("Cut 1", exact=True).fill("100")
    blanks.select_option("0")
    page.click("#add-cut")
    expect(blanks).to_have_value("0")
    wait_for_draft(page, "Income")
    page.click("#apply")
    expect(page.locator("#steps li")).to_have_count(1)

    choose_column(page, "0", "Income")
    expect(blanks).to_have_value("0")
    page.click("#add-cut")
    expect(blanks).to_have_value("")


def test_a_small_tree_shows_both_ends_of_a_band_and_undo_is_said_once(page):
    choose_column(page, "0", "Amount")
    page.get_by_label("Cut 1", exact=True).fill("1000")
    page.click("#add-cut")
    page.keyboard.type("1500")
    page.click("#apply")
    values = card(page, "0.1").locator(".branch span")
    expect(values).to_contain_text("1500")
    assert values.evaluate("e => e.scrollWidth <= e.clientWidth")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#message p")).to_have_text(re.compile("^Undone: At the root"))


def test_special_codes_are_named_on_the_chart(chromium, tmp_path, loans):
    coded = loans.assign(Age=loans["Age"].mask(loans.index % 7 == 0, -8 - loans.index % 2))
    coded.to_csv(data := tmp_path / "coded.csv", index=False)
    arguments = [data, *ARGUMENTS[1:], "--special", "Age=-8,-9", "--out", tmp_path / "out"]
    with running(*arguments, *UNGUIDED) as url, opened(chromium, url) as page:
        choose_column(page, "0", "Age")
        assert {"-8", "-9"} <= set(page.locator("#chart text").all_text_contents())


def test_placing_dragging_and_removing_cuts_on_the_chart(page, out):
    def right_edge(number):
        bar = page.locator("#chart .bar").nth(number)
        high = re.search(r"at most (\d+)", bar.locator("title").text_content())[1]
        box = page.locator("#chart .behind").nth(number).evaluate("e => e.getBoundingClientRect()")
        return float(high), (box["right"] - 1, box["top"] + 30)

    choose_column(page, "0", "Seniority")
    (_, placed), (high, dragged) = right_edge(8), right_edge(11)
    page.locator("#chart .handle text").click()
    expect(page.locator("#cuts input")).to_have_count(0)
    page.mouse.click(*placed)
    wait_for_draft(page, "Seniority")
    page.locator("#chart .handle text").hover()
    page.mouse.down()
    page.mouse.move(*dragged, steps=3)
    page.mouse.up()
    page.uncheck("[name=keep]")
    page.click("#apply")
    assert last_step(page, out, 1)["at"] == [high]


def test_grouping_levels(page, out, loans):
    choose_column(page, "0", "Job")
    for level, branch in {"fixed": "0", "others": "0", "freelance": "1", "partime": "2"}.items():
        page.get_by_label(f"Branch for {level}").select_option(branch)
    page.click("#apply")
    assert last_step(page, out, 1)["groups"] == [["fixed", "others"], ["freelance"], ["partime"]]
    expect(card(page, "0.2")).to_contain_text(bad_rate(loans[loans["Job"] == "partime"]))


def test_dragging_between_levels_keeps_each_side_in_its_branch(page, out):
    choose_column(page, "0", "Job")
    for level, branch in {"fixed": "1", "freelance": "1", "others": "0", "partime": "0"}.items():
        page.get_by_label(f"Branch for {level}").select_option(branch)
    wait_for_draft(page, "Job")
    page.locator("#chart .handle text").hover()
    page.mouse.down()
    box = page.locator("#chart .behind").nth(3).bounding_box()
    page.mouse.move(box["x"], box["y"], steps=3)
    page.mouse.up()
    page.click("#apply")
    assert last_step(page, out, 1)["groups"] == [["partime"], ["fixed", "freelance", "others"]]


def test_prune_grow_move_decide_undo_reload_and_save(page, out):
    choose_column(page, "0", "Seniority")
    page.click("#prune")
    expect(page.locator(".card")).to_have_count(1)
    choose_column(page, "0", "Seniority")
    page.click("#apply")
    card(page, "0.0").click()
    page.click("#open-grow")
    page.fill("[name=max_rules]", "3")
    page.click("#grow button")
    expect(page.locator(".card em")).to_have_count(4)
    rule_ids = [text.split()[0] for text in page.locator(".card em").all_inner_texts()]

    choose_column(page, "0", "Seniority")
    page.get_by_label("Cut 1", exact=True).fill("5")
    page.click("#apply")
    expect(card(page, "0.1")).to_contain_text("over 5")
    expect(page.locator(".card em")).to_contain_text(rule_ids)

    card(page, "0.1").click()
    page.click("#open-decide")
    page.select_option("[name=decision]", "decline")
    page.click("#decide button")
    expect(card(page, "0.1")).to_contain_text("Decline")
    page.click("#undo")
    expect(card(page, "0.1")).to_contain_text("Approve")
    page.reload()
    page.click("#redo")
    expect(card(page, "0.1")).to_contain_text("Decline")
    expect(card(page, "0.1")).to_have_attribute("aria-selected", "true")

    page.click("#save")
    expect(page.locator("#progress")).to_be_visible()
    expect(page.locator("#kept")).to_have_text("Saved", timeout=120_000)
    expect(page.locator("#message a")).to_have_count(5)
    page.reload()
    page.click("#files summary")
    with page.expect_popup() as report:
        page.get_by_role("link", name="report.html").click()
    expect(report.value.locator("#rule-table")).to_contain_text(rule_ids[0])
    book = rulekit.load(out / "book.json")
    applicant = pd.DataFrame({name: [None] for name in book.used_columns}).assign(Seniority=6)
    assert book.apply(applicant)["decision"].item() == "decline"


def test_an_approval_does_not_keep_the_reason_for_a_decline(page, url):
    def decide(decision, n_steps, typed=None):
        page.click("#open-decide")
        if typed is not None:
            page.fill("[name=reason]", typed)
        page.select_option("[name=decision]", decision)
        page.click("#decide button")
        expect(page.locator("#steps li")).to_have_count(n_steps)
        return page.request.get(f"{url}api/book").json()["nodes"][0]["reason"]

    card(page, "0").click()
    page.click("#prune")
    assert decide("decline", 2, "Closed to new loans") == "Closed to new loans"
    assert decide("approve", 3, typed="") == ""
    assert decide("decline", 4, "Closed to new loans") == "Closed to new loans"
    assert decide("approve", 5) == ""


def test_the_preview_names_the_rules_that_a_move_drops(page, url):
    def rule_ids():
        return {node["rule"] for node in page.request.get(f"{url}api/book").json()["nodes"]}

    choose_column(page, "0", "Income")
    page.get_by_label("Cut 1", exact=True).fill("100")
    page.click("#apply")
    expect(page.locator("#steps li")).to_have_count(1)
    choose_column(page, "0.0", "Income")
    page.get_by_label("Cut 1", exact=True).fill("60")
    page.click("#apply")
    expect(page.locator("#steps li")).to_have_count(2)
    before = rule_ids()
    choose_column(page, "0", "Income")
    page.get_by_label("Cut 1", exact=True).fill("50")
    flag = page.locator("#preview-flags").get_by_text("No applicant can now reach")
    expect(flag).to_be_in_viewport()
    named = set(re.findall(r"R\d+", flag.inner_text()))
    page.click("#apply")
    expect(page.locator("#steps li")).to_have_count(3)
    assert named and named == before - rule_ids()


def test_each_act_is_one_step(page, out):
    steps = page.locator("#steps li")
    choose_column(page, "0", "Age")
    page.locator("#apply").hover()
    for click_count in (1, 2):  # the answer comes between the clicks of a double click
        page.mouse.down(click_count=click_count)
        page.mouse.up(click_count=click_count)
        expect(steps).not_to_have_count(0)
        wait_for_draft(page, "Age")
    choose_column(page, "0.0", "Amount")
    page.evaluate("[apply, apply].forEach((button) => button.click())")
    assert last_step(page, out, 2)["column"] == "Amount"
    expect(page.locator("#message")).to_contain_text("split on Amount")

    page.evaluate("[undo, undo, undo].forEach((button) => button.click())")
    expect(page.locator("body")).not_to_have_attribute("aria-busy", "true")
    journal = tomllib.loads((out / "studio.toml").read_text("utf-8"))
    assert not journal["steps"]
    assert [step["column"] for step in journal["undone"]] == ["Age", "Amount"]
    expect(page.locator("#message")).to_contain_text("Undone: At the root")


def test_a_step_waits_for_a_save(page, out):
    card(page, "0").click()
    page.evaluate("[save, prune].forEach((button) => button.click())")
    assert last_step(page, out, 1)["action"] == "prune"
    assert len(rulekit.load(out / "book.json").rules) > 1


def test_a_rules_hits_show_on_the_tree(page, loans):
    page.click("#openers [data-opens=policy]")
    page.fill("#rule", "Agee < 25")
    page.keyboard.press("Enter")
    expect(page.locator("#policy .error")).to_contain_text('Did you mean "Age"')
    page.fill("#rule", "Age < 25")
    page.keyboard.press("Enter")
    young = loans[loans["Age"] < 25]
    finding = f"{len(young)} loans in training, of which {bad_rate(young)}"
    expect(page.locator(".finding")).to_contain_text(finding)
    expect(card(page, "0").locator(".hits")).to_be_visible()


def test_the_keyboard_alone(page, out):
    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    press("p")
    assert last_step(page, out, 1)["action"] == "prune"
    press("Enter", "Shift+Tab")
    page.wait_for_selector("#candidates:not([aria-busy]) [role=option]")
    page.keyboard.type("senior")
    press("Enter")
    expect(page.get_by_label("Cut 1", exact=True)).to_be_focused()
    page.keyboard.type("4")
    page.wait_for_selector("#preview:not([aria-busy]) td")
    press("ArrowUp", "Enter")
    assert last_step(page, out, 2)["at"] == [5]
    press("ArrowRight", "ArrowDown", "d", "End", "Tab", "Enter")
    step = last_step(page, out, 3)
    assert (step["node"], step["decision"]) == (["Seniority > 5"], "decline")
    press("g", "Enter")
    assert last_step(page, out, 4)["action"] == "grow"
    press("Control+z")
    expect(page.locator(".card")).to_have_count(3)
    press("r")
    expect(page.locator("#rule")).to_be_focused()
    press("Escape", "Escape")
    expect(page.locator("#panel")).to_be_hidden()


def test_a_second_tab_cannot_act_on_an_old_tree(page, url, out):
    second = page.context.new_page()
    second.goto(url)
    choose_column(second, "0.1", "Income")
    second.route("**/api/status", lambda route: None)  # so that it does not catch up by itself
    card(page, "0.0").click()
    page.click("#prune")
    step = last_step(page, out, 1)
    second.click("#apply")
    expect(second.locator("#message")).to_contain_text("another tab changed the tree")
    assert last_step(second, out, 1) == step


def test_the_preview_is_of_the_button_beside_it(page):
    for keeps, button in ((True, "Move"), (False, "Split afresh")):
        choose_column(page, "0", "Seniority")
        page.get_by_label("Cut 1", exact=True).press("ArrowUp")
        page.set_checked("[name=keep]", keeps)
        wait_for_draft(page, "Seniority")
        assert ("Splits again" in page.inner_text("#preview")) == keeps
        promised = page.text_content("#effect")
        page.get_by_role("button", name=button, exact=True).click()
        expect(page.locator("#steps li small")).to_have_text(promised)
        page.click("#undo")
        expect(page.locator("#steps li")).to_have_count(0)


def test_automatic_blanks_follow_their_bad_rate_on_a_move(page, loans):
    blank, low = loans["Income"].isna(), loans["Income"] <= 100
    rates = [(loans["Status"][rows] == "bad").mean() for rows in (blank, low, ~low & ~blank)]
    assert rates[0] > rates[1] > rates[2]
    choose_column(page, "0", "Income")
    page.get_by_label("Cut 1", exact=True).fill("100")
    page.get_by_label("Blanks go to").select_option("1")
    page.click("#apply")
    expect(card(page, "0.1")).to_contain_text("over 100, or blank")
    wait_for_draft(page, "Income")
    page.get_by_label("Blanks go to").select_option(label="Automatic")
    page.get_by_role("button", name="Move", exact=True).click()
    expect(card(page, "0.0")).to_contain_text(bad_rate(loans[low | blank]))


def assert_all_in_view(page):
    """Nothing covers or cuts any node, or the decision of any leaf, and the type can be read."""
    unseen = page.evaluate(
        """async () => {
          await Promise.allSettled(document.getAnimations().map((glide) => glide.finished));
          return [...document.querySelectorAll(".card strong, .card em")].filter((each) => {
            const { left, right, top, height } = each.getBoundingClientRect();
            const isSeen = (x) => document.elementFromPoint(x, top + height / 2) === each;
            return !(isSeen(left + 2) && isSeen(right - 2) && height >= 10);
          }).map((each) => each.textContent);
        }"""
    )
    assert unseen == []


def test_every_leaf_is_on_a_laptops_screen(page):
    expect(page.locator(".card em")).to_have_count(20)
    assert_all_in_view(page)
    card(page, "0.0").click()
    expect(page.locator("#panel")).to_be_visible()
    assert_all_in_view(page)


def test_cut_offs_are_one_step_and_an_impossible_limit_is_none(page, out, loans):
    approved = page.locator("[data-figure=train-approval_rate] strong")
    at_first = approved.inner_text()
    page.click("#openers [data-opens=rules]")
    page.get_by_label("Highest bad rate").fill("1%")
    page.keyboard.press("Enter")
    expect(page.locator("#cutoffs .error")).to_contain_text('"Highest bad rate" cannot be met')
    expect(page.locator("#steps li")).to_have_count(0)
    assert approved.inner_text() == at_first

    page.get_by_label("Highest bad rate").fill("20%; Records:yes=30%")
    page.keyboard.press("Enter")
    limits = {"overall": 0.2, "Records": {"yes": 0.3}}
    assert last_step(page, out, 1)["target"] == {"max_bad_rate": limits}
    assert approved.inner_text() != at_first
    page.reload()
    expect(page.get_by_label("Highest bad rate")).to_have_value("20%; Records:yes=30%")
    page.click("#undo")
    expect(approved).to_have_text(at_first)
    expect(page.get_by_label("Highest bad rate")).to_have_value("")


def test_a_click_in_the_list_by_risk_chooses_the_leaf_though_it_was_folded(page):
    page.keyboard.press("Space")
    expect(page.locator(".card")).to_have_count(1)
    page.keyboard.press("c")
    rows = page.locator("#by-risk tbody tr")
    risks = [float(text[:-1]) for text in rows.locator("td:nth-child(3)").all_inner_texts()]
    assert len(risks) == 20 and risks == sorted(risks, reverse=True)
    rows.filter(has_text="R07").click()
    expect(page.locator(".card[aria-selected=true]")).to_contain_text("R07")
    expect(page.locator(".card[aria-selected=true]")).to_be_in_viewport()


def test_the_brief_follows_each_step(page):
    choose_column(page, "0", "Seniority")
    page.get_by_label("Cut 1", exact=True).fill("2")
    page.uncheck("[name=keep]")
    page.click("#apply")
    expect(page.locator("#steps li")).to_have_count(1)
    page.click("[role=tab][data-opens=brief]")
    expect(page.locator("#brief li p")).to_have_text(["Seniority is at most 2", "everyone else"])
    page.click("#undo")
    expect(page.locator("#brief li button")).to_have_count(20)


def test_a_shaped_chinese_book_lists_its_steps(chromium, tmp_path, loans):
    steps = [{"action": "split", "column": "Income", "at": [100]}]
    book = rulekit.learn(loans, target="Status", bad="bad", max_rules=2, lang="zh", shaping=steps)
    rulekit.save(book, tmp_path / "shaped.json")
    arguments = [ARGUMENTS[0], "--book", tmp_path / "shaped.json", "--out", tmp_path / "out"]
    with running(*arguments) as url, opened(chromium, url) as page:
        choose_column(page, "0", "Income")
        expect(page.get_by_label("缺失值归入")).to_have_attribute("name", "blanks")
        page.click("[role=tab][data-opens=steps]")
        expect(page.locator("#steps li")).to_contain_text(["Income"])
        expect(page.locator("#steps .empty")).to_be_hidden()
        expect(page.locator("#undo")).to_be_disabled()


def test_hostile_text_stays_text_and_a_stopped_server_is_told(chromium, tmp_path, loans):
    markup = "</script><img src=x onerror=alert(1)>{{7*7}}"
    column, level = f"Records{markup}", f"yes{markup}"
    table = loans.replace({"Records": {"yes": level}}).rename(columns={"Records": column})
    table.to_csv(data := tmp_path / "loans.csv", index=False)
    arguments = [data, *ARGUMENTS[1:], "--title", markup, "--out", tmp_path / "out"]
    with contextlib.ExitStack() as server:
        url = server.enter_context(running(*arguments, *UNGUIDED))
        with opened(chromium, url) as page:
            expect(page.locator("h1")).to_have_text(markup)
            choose_column(page, "0", column)
            expect(page.locator("#levels")).to_contain_text(level)
            page.uncheck("[name=keep]")
            page.click("#apply")
            expect(page.locator("#message")).to_contain_text(column)
            card(page, "0.1").click()
            page.click("#open-decide")
            page.fill("[name=reason]", markup)
            page.click("#decide button")
            expect(page.locator("#steps li").nth(1)).to_contain_text(markup)
            page.click("[role=tab][data-opens=policy]")
            page.fill("#rule", page.get_attribute("#rule", "placeholder"))
            page.keyboard.press("Enter")
            expect(page.locator("#hits code")).to_contain_text(markup)
            assert page.locator("img").count() == 1  # the logo
            server.close()
            expect(page.locator("#notice")).to_contain_text("The studio is not running")
