"""Charts as a browser and a workbook show them, and the rows that a long table prints."""

import io
import math

import numpy as np
import openpyxl
import pandas as pd
import pytest
from page_measures import faults_on_screen, printed_text, squeezed

import rulekit
from rulekit.export.blocks import FULL_WIDTH, Axis, Chart, Field, Page, Section, Series, Table
from rulekit.export.charts import number_scale
from rulekit.export.excel.pages import render_page as render_sheets
from rulekit.export.html import render_page
from rulekit.export.pages.common import bar_chart, period_chart
from rulekit.export.results import page_of

STEM = "NumberOfTimes30To59DaysPastDueButNotWorse_in_the_last_two_years_at_the_bureau_"
NAMES = [STEM + "A", STEM + "B", "W" * 84 + "C", "申请人过去两年内的逾期次数" * 4, '<b>&"\x00']
RED, GREY = "#b8321f", "#7b8794"

_LABELS_THAT_CLASH = """() => [...document.querySelectorAll(".chart")].flatMap((chart) => {
  const frame = chart.getBoundingClientRect();
  const labels = [...chart.querySelectorAll("text")]
    .map((text) => [text.textContent, text.getBoundingClientRect()])
    .filter(([, box]) => box.width);
  const meet = (a, b) => a.left < b.right && b.left < a.right
    && a.top + 3 < b.bottom && b.top + 3 < a.bottom;  // a line's box is taller than its letters
  return labels.filter(([, box], n) => box.left < frame.left - 2 || box.right > frame.right + 2
    || labels.slice(0, n).some(([, other]) => meet(box, other))).map(([words]) => words);
})"""


def rule_chart(n_rules):
    x = Axis("Rule", "names", names=[f"R{n:02}" for n in range(n_rules)])
    series = [
        Series("Decline", None, np.linspace(0.8, 0.1, n_rules), RED, "bars", is_hatched=True),
        Series("95%", None, [0.9] * n_rules, GREY, "intervals", low=[0.7] * n_rules),
        Series("Portfolio", None, 0.25, GREY, "dashed"),
    ]
    return Chart(f"{n_rules} rules", x, Axis("Bad rate"), series, (FULL_WIDTH, 3))


def awkward_charts():
    rate = Field("Rate", "percent")
    months = [f"{year}-{month:02}" for year in (2023, 2024, 2025) for month in range(1, 13)]
    amounts = [
        Series("<i>left</i>", [150_000, 12_500_000], [-90_000, 2_000_000], GREY),
        Series("right", [150_000, 12_500_000], [0.1201, 0.1202], RED, on_right=True),
    ]
    return [
        bar_chart("Long names", pd.Series([0.5, 0.25, 0.2, 0.1, 0], NAMES), rate),
        bar_chart("Nothing", pd.Series([], dtype=float), rate),
        *map(rule_chart, (1, 20, 40)),
        period_chart(rate, months, [Series("Actual", None, [0.1, math.nan] * 18, GREY)]),
        period_chart(rate, NAMES, [Series("A", None, [0.1] * 5, GREY, "points", "dot")], True),
        Chart("Two axes", Axis(STEM, "decimal"), Axis("y", "count"), amounts, right=Axis("Share")),
    ]


@pytest.fixture
def shown(chromium):
    with chromium.new_context(offline=True) as context:

        def shown(page, width=1280):
            tab = context.new_page()
            tab.set_viewport_size({"width": width, "height": 800})
            tab.set_content(render_page(page).decode())
            return tab

        yield shown


def page_with(blocks):
    return Page("Charts", sections=[Section("charts", "Charts", blocks)])


@pytest.mark.parametrize(
    ("kind", "values", "labels"),
    [
        ("percent", [0.03, 1 + 1e-12], "0% 20% 40% 60% 80% 100%"),
        ("percent", [0.1201, 0.1204], "12.010% 12.015% 12.020% 12.025% 12.030% 12.035% 12.040%"),
        ("decimal", [-120, 15, math.nan], "-150 -100 -50 0 50"),
        ("count", [3, 4], "3 4"),
        ("count", [0, 2_400], "0 500 1,000 1,500 2,000 2,500"),
        ("decimal", [math.nan], "0.0 0.2 0.4 0.6 0.8 1.0"),
    ],
)
def test_ticks_are_round_and_cover_the_values(kind, values, labels):
    assert " ".join(number_scale(Axis("", kind, reach=()), values).ticks.values()) == labels


@pytest.mark.parametrize("width", [360, 780, 1280])
def test_no_label_is_cut_hidden_or_run_as_html(shown, width):
    tab = shown(page_with(awkward_charts()), width)
    assert faults_on_screen(tab) == []
    assert tab.evaluate(_LABELS_THAT_CLASH) == []
    assert tab.locator(".chart :is(b, i)").count() == 0
    lone_points = tab.locator(".chart", has_text="Rate by month").locator("svg:has(text) circle")
    assert lone_points.count() == 18
    labels = tab.locator(".chart").first.locator("text:visible").all_text_contents()
    for name in (*NAMES[:2], NAMES[3], '<b>&"'):
        assert name in "".join(labels)
    assert any(label.endswith("C") for label in labels)


@pytest.mark.parametrize("width", [360, 1280])
def test_a_bar_ends_where_the_axis_has_its_value(shown, width):
    chart = shown(page_with([rule_chart(20)]), width).locator(".chart")
    bar = chart.locator("svg:has(text) rect:visible").first.bounding_box()
    tick = chart.locator("text:visible", has_text="80%").bounding_box()
    if width == 360:  # the chart lies on its side
        assert bar["x"] + bar["width"] == pytest.approx(tick["x"] + tick["width"] / 2, abs=1)
    else:
        assert bar["y"] == pytest.approx(tick["y"] + tick["height"] / 2, abs=2)


def test_a_workbook_has_the_same_charts_with_their_numbers():
    workbook = openpyxl.load_workbook(io.BytesIO(render_sheets(page_with(awkward_charts()))))
    bars, _one_rule, rules, _forty, months, _segments, two_axes = workbook["Charts"]._charts

    def points(values):
        return {point.idx: point.v for point in values.pt}

    names = points(bars.series[0].cat.strLit).values()
    assert [name.replace("\n", "") for name in names][:2] == NAMES[:2]
    assert points(bars.series[0].val.numLit) == {0: 0.5, 1: 0.25, 2: 0.2, 3: 0.1, 4: 0}
    intervals, level = rules._charts[1].series
    assert points(intervals.errBars.minus.numLit)[0] == pytest.approx(0.2)
    assert points(level.val.numLit) == dict.fromkeys(range(20), 0.25)
    assert list(points(months.series[0].val.numLit)) == list(range(0, 36, 2))
    assert points(two_axes._charts[1].series[0].yVal.numLit) == {0: 0.1201, 1: 0.1202}


def test_a_long_table_prints_its_weightiest_rows_and_says_so(shown):
    table = Table("Loans", [Field("Loan")], [[f"loan{n}x"] for n in range(300)], folded=True)
    tab = shown(page_with([table.ranked(-abs(np.arange(300) - 200), 3)]))
    printed = squeezed("".join(text for text, _size in printed_text(tab.pdf())))
    assert "loan199xloan200xloan201xThesearethe3of300rows" in printed
    assert "loan0x" not in printed


def printed_rows(result, title):
    blocks = [block for section in page_of(result).sections for block in section.blocks]
    [table] = [block for block in blocks if getattr(block, "title", "") == title]
    assert len(table.printed_rows) < len(table.rows) / 2
    return [table.rows[position] for position in sorted(table.printed_rows)]


def test_a_scorecard_gives_its_cutoff_and_the_neighbours(loans, tmp_path, run):
    card = rulekit.learn(loans, target="Status", bad="bad", kind="scorecard")
    card = rulekit.set_cutoffs(card, approval_rate=0.7)
    strategy = rulekit.evaluate(card).strategy.query("sample == 'train'").reset_index()
    at = strategy["chosen"].argmax()
    assert at > 100
    scores = [row[0] for row in printed_rows(card, "Every possible cut-off")]
    assert set(strategy["score"][at - 3 : at + 4]) <= set(scores)
    rulekit.save(card, tmp_path / "book.json")
    out = run("cutoffs", tmp_path / "book.json").out
    assert out.startswith("What the rules decide") and out.count("\n") < 50
    assert "◀" in out and f"of {len(strategy)} rows" in out


def test_the_newly_declined_are_printed_however_many_are_newly_approved(loans):
    options = {"target": "Status", "bad": "bad", "max_rules": 6}
    old = rulekit.set_cutoffs(rulekit.learn(loans, **options), approval_rate=0.3)
    new = rulekit.learn(loans.drop(columns=["Seniority", "Records"]), **options)
    found = rulekit.compare(old, rulekit.set_cutoffs(new, approval_rate=0.8), data=loans)
    changes = [row[1] for row in printed_rows(found, "Whose decision changes")]
    assert changes.count("Newly declined") == changes.count("Newly approved") >= 40
