"""The diagram, read back from its DOT, SVG and PDF, and held to `apply`."""

import html
import itertools
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pygraphviz
import pypdf
import pytest
from engines import libreoffice
from random_books import scoring_book
from tables import AWKWARD_PAIRS, EXAMPLE, learn, random_loans, two_groups

import rulekit
from rulekit import RulekitError, export
from rulekit.analysis.verification.edge_cases import edge_applicants
from rulekit.export.palette import INK
from rulekit.model.nodes import depths, descendants
from rulekit.text.wording import describe, predicate

POLICY = ["Age < 21", "Amount / Price > 0.98 AND Records = 'yes'"]


def words(label):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", label or "")).split())


class Drawn:
    """A diagram's graph, with each box named by its rule's id or its node's number."""

    def __init__(self, book, folder, **options):
        export.to_diagram(book, folder / "tree.dot", **options)
        self.source = (folder / "tree.dot").read_text("utf-8")
        self.graph = pygraphviz.AGraph(string=self.source)
        self.heading = words(self.graph.graph_attr["label"])
        # A box has a white cell, which says who gets there, and then the rest.
        white = re.compile(r'<TD [^>]*BGCOLOR="white"[^>]*>(.*?)</TD>')
        labels = {node: node.attr["label"] or "" for node in self.graph}
        self.branches = {node: words("".join(white.findall(labels[node]))) for node in labels}
        self.text = {node: words(white.sub("", label)) for node, label in labels.items()}
        self.named = {self.name(node): node for node, text in self.text.items() if text}

    def name(self, node):
        after_question = self.text[node].partition("? ")[2]
        return (after_question or self.text[node]).split()[0]

    def says(self, name):
        return self.text[self.named[name]].replace(" ·", "")

    def branch_into(self, name):
        return self.branches[self.named[name]]

    def edge_into(self, name):
        (edge,) = self.graph.in_edges(self.named[name])
        return edge

    def marked_leaves(self):
        edges = (edge for edge in self.graph.edges() if edge.attr["color"] == INK)
        return {self.name(end) for _, end in edges if not self.graph.out_degree(end)}


def name_of(book, index):
    return book.tree[index].rule or f"#{index}"


def rules_under(book, index):
    return {book.tree[each].rule for each in descendants(book.tree, index)} - {None}


@pytest.fixture(scope="module")
def large(loans):
    return rulekit.learn(loans, target="Status", bad="bad", preset="textbook", min_samples_leaf=25)


@pytest.fixture(scope="module")
def gated(loans):
    return rulekit.learn(loans, target="Status", bad="bad", policy=POLICY, max_rules=6)


def test_it_is_the_books_tree_laid_out_by_dot(book, tmp_path):
    drawn = Drawn(book, tmp_path)
    assert not re.search(r"\b(pos|lp|layout)=", drawn.source)
    assert drawn.graph.graph_attr["rankdir"] == "LR"
    assert len(drawn.graph) == len(book.tree) + 1
    for index, node in enumerate(book.tree):
        for child in node.children:
            edge, condition = drawn.edge_into(name_of(book, child)), book.tree[child].condition
            assert edge[0] == drawn.named[f"#{index}"]
            column = book.schema[condition.column]
            assert drawn.says(f"#{index}").startswith(f"{column.title}? ")
            word = predicate if book.tree[child].children else describe
            assert drawn.branch_into(name_of(book, child)) == word(condition, column)
    assert "rankdir=TB" in Drawn(book, tmp_path, layout="top-down").source


def test_figures_are_those_of_the_rows_that_get_there(gated, loans, tmp_path):
    drawn = Drawn(gated, tmp_path)
    decided, is_bad = gated.apply(loans)["rule"], loans["Status"] == "bad"
    widths = {}
    for index in range(len(gated.tree)):
        name, reaches = name_of(gated, index), decided.isin(rules_under(gated, index))
        assert f" {reaches.mean():.1%} " in drawn.says(name)
        assert f" {is_bad[reaches].mean():.1%} bad" in drawn.says(name)
        widths[reaches.mean()] = float(drawn.edge_into(name).attr["penwidth"])
    assert [widths[share] for share in sorted(widths)] == sorted(widths.values())
    assert len(set(widths.values())) > 5
    for row in gated.to_frame().iloc[:-1].itertuples():
        expected = f"{row.rule} {row.decision.title()} expected {row.risk:.0%}"
        assert drawn.says(row.rule).startswith(expected)


def test_a_branch_whose_rules_agree_is_folded_to_its_decision(book, tmp_path):
    decision_of = {rule.id: rule.decision for rule in book.rules}

    def agrees(index):
        return len({decision_of[each] for each in rules_under(book, index)}) == 1

    ends = [
        child for node, each in enumerate(book.tree) if not agrees(node) for child in each.children
    ]
    folded = [index for index in ends if agrees(index) and book.tree[index].children]
    drawn = Drawn(book, tmp_path, fold=True)
    assert folded and len(drawn.graph) == len(ends) + 2  # with the root and the default
    for index in folded:
        ids = list(rules_under(book, index))
        start = f"{decision_of[ids[0]].title()} {len(ids)} rules, #{index} "
        assert any(text.startswith(start) for text in drawn.text.values())


def test_written_rules_are_gates_before_the_root(gated, tmp_path):
    drawn = Drawn(gated, tmp_path)
    first, second = (drawn.edge_into(rule.id)[0] for rule in gated.overrides)
    assert drawn.text[first].startswith("Gate 1 100.0%") and not drawn.graph.in_degree(first)
    assert drawn.graph.has_edge(first, second) and drawn.edge_into("#0")[0] == second
    assert drawn.branch_into("P1") == "Age is under 21"


def test_holdout_figures(book, loans, gated, tmp_path):
    held = loans[loans.index % 3 == 0]
    reaches = book.apply(held)["rule"].isin(rules_under(book, 1))
    rate = (held["Status"][reaches] == "bad").mean()
    drawn = Drawn(book, tmp_path, holdout=True)
    assert drawn.says(name_of(book, 1)).endswith(f" {reaches.mean():.1%} {rate:.1%} bad")
    with pytest.raises(RulekitError, match="no hold-out figures"):
        Drawn(gated, tmp_path, holdout=True)


def test_an_uncounted_rule_and_the_nodes_over_it_have_no_figures(book, tmp_path):
    edited = book.rules[0].id
    train = book.samples["train"]
    by_rule = {name: counts for name, counts in train.by_rule.items() if name != edited}
    drawn = Drawn(replace(book, samples={"train": replace(train, by_rule=by_rule)}), tmp_path)
    for index in range(1, len(book.tree)):
        assert ("%" in drawn.says(name_of(book, index))) == (edited not in rules_under(book, index))
    assert "%" not in "".join(Drawn(replace(book, samples={}), tmp_path).text.values())


def test_a_depth_limit_and_a_subtree(book, tmp_path):
    drawn = Drawn(book, tmp_path, depth=2)
    levels = depths(book.tree)
    assert len(drawn.graph) == sum(level <= 2 for level in levels) + 1
    folded = [i for i, node in enumerate(book.tree) if levels[i] == 2 and node.children]
    for index in folded:
        rules = [rule for rule in book.rules if rule.id in rules_under(book, index)]
        start = f"{len(rules)} rules #{index} "
        if len({rule.decision for rule in rules}) == 1:
            start = f"{rules[0].decision.title()} {len(rules)} rules, #{index} "
        assert any(text.startswith(start) for text in drawn.text.values())
    assert f"{sum(len(rules_under(book, i)) for i in folded)} deeper rules" in drawn.heading

    drawn = Drawn(book, tmp_path, node=folded[0])
    assert set(drawn.named) == {name_of(book, i) for i in descendants(book.tree, folded[0])}
    condition = book.tree[folded[0]].condition
    assert describe(condition, book.schema[condition.column]) in drawn.heading


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(6), 100, 200])
def test_the_marked_path_ends_where_apply_does(seed, tmp_path):
    book = scoring_book(seed)
    applicants = edge_applicants(book, 60, seed)
    answers = book.apply(applicants).drop_duplicates("rule")
    points = {rule.id: rule.points for rule in book.rules if rule.points is not None}
    for index, answer in answers.head(5).iterrows():
        marked = Drawn(book, tmp_path, applicant=applicants.loc[[index]]).marked_leaves()
        assert marked - set(points) == {answer["rule"]}
        if answer["rule"] in [band.id for band in book.bands]:
            assert book.scale.base + sum(points.get(each, 0) for each in marked) == answer["score"]
    for layout in ("left-right", "top-down"):
        picture = export.to_diagram(book, layout=layout)._repr_html_()
        assert all(f">{rule.id} " in picture for rule in book.all_rules)


def test_a_path_is_never_folded_away(large, loans, tmp_path):
    assert len(large.rules) > 60
    rare = large.apply(loans)["rule"].drop_duplicates(keep="first")
    for index, rule in rare.tail(4).items():
        assert Drawn(large, tmp_path, applicant=loans.loc[index]).marked_leaves() == {rule}


def wide_book():
    """One split on a column of 70 levels."""
    towns = np.repeat([f"town {n}" for n in range(70)], 6)
    table = pd.DataFrame({"x": towns, "y": np.where(np.arange(420) // 6 % 2, "bad", "good")})
    return learn(table, preset="textbook", categorical=["x"])


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["deep", "wide", "top-down", "no tree"])
def test_a_pdf_has_every_rule_once_in_readable_type_on_a4(shape, large, tmp_path):
    book = wide_book() if shape == "wide" else large
    if shape == "no tree":
        book = replace(book, tree=())
    layout = "top-down" if shape == "top-down" else "left-right"
    export.to_diagram(book, tmp_path / "tree.pdf", layout=layout)
    pages = pypdf.PdfReader(tmp_path / "tree.pdf").pages
    assert len(pages) > 1
    sizes = []

    def note_size(text, matrix, text_matrix, _font, size):
        if text.strip():
            sizes.append(abs(size * matrix[0] * text_matrix[0]))

    texts = [page.extract_text(visitor_text=note_size) for page in pages]
    assert sorted(re.findall(r"R\d+", " ".join(texts))) == sorted(rule.id for rule in book.rules)
    assert min(sizes) >= 8
    assert all(sorted(page.mediabox[2:]) == [595, 842] for page in pages)
    for number, text in enumerate(texts, start=1):
        for onward in re.findall(r"see\s*part\s*(\d+)", text):
            assert re.search(rf"from\s*part\s*{number}\b", texts[int(onward) - 1])


def test_twenty_rules_fit_one_landscape_page(loans, tmp_path):
    book = rulekit.learn(loans, target="Status", bad="bad", monotone="none", guide="none")
    assert len(book.rules) == 20
    export.to_diagram(book, tmp_path / "tree.pdf")
    (page,) = pypdf.PdfReader(tmp_path / "tree.pdf").pages
    assert page.mediabox.width > page.mediabox.height


@pytest.mark.slow
def test_the_workbook_has_a_picture_for_each_page(loans, tmp_path):
    book = rulekit.learn(loans, target="Status", bad="bad", max_rules=32)
    export.to_excel(book, tmp_path / "book.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "book.xlsx")["Diagram"]
    assert len(sheet._images) == len(sheet.row_breaks.brk) + 1 > 1


def picture_boxes(page):
    """The left, bottom, right and top of each picture that a page of a PDF draws."""
    boxes = []

    def note(operator, _arguments, matrix, _text_matrix):
        if operator == b"Do":
            width, _, _, height, left, bottom = matrix
            boxes.append((left, bottom, left + width, bottom + height))

    page.extract_text(visitor_operand_before=note)
    return boxes


@pytest.mark.slow
def test_libreoffice_prints_each_picture_whole_on_its_own_page(loans, tmp_path):
    book = rulekit.learn(loans, target="Status", bad="bad", max_rules=32)
    export.to_excel(book, tmp_path / "book.xlsx")
    n_pictures = len(openpyxl.load_workbook(tmp_path / "book.xlsx")["Diagram"]._images)
    pages = pypdf.PdfReader(libreoffice(tmp_path / "book.xlsx", "pdf")).pages
    pages = [page for page in pages if re.search(r"Diagram\s*\d+ / \d+", page.extract_text())]
    assert len(pages) == n_pictures
    for page in pages:
        # The next picture touches the page break, so it may be listed too, though it is hidden.
        left, bottom, right, top = picture_boxes(page)[0]
        assert 0 < left < right < page.mediabox.width and 0 < bottom < top < page.mediabox.height


def tooltips(book):
    svg = ElementTree.fromstring(export.to_diagram(book).svg)
    return {each.get("{http://www.w3.org/1999/xlink}title") for each in svg.iter()} - {None}


def test_many_levels_are_shortened_and_whole_in_a_tooltip(tmp_path):
    levels = np.repeat([letter * 4 for letter in "abcdefghijklmnop"], 40)
    book = learn(pd.DataFrame({"x": levels, "y": np.where(levels < "i", "bad", "good")}))
    drawn = Drawn(book, tmp_path)
    assert drawn.branch_into("R01") == "aaaa, bbbb, cccc or 5 others"
    whole = "R01: x is aaaa, bbbb, cccc, dddd, eeee, ffff, gggg or hhhh"
    assert any(tooltip.startswith(whole) for tooltip in tooltips(book))
    assert "shortened" in drawn.heading


@pytest.mark.parametrize("pair", [*AWKWARD_PAIRS, ("a\\N &amp; \\", '<b>"\\n')])
def test_tooltips_keep_users_text(pair):
    book = learn(two_groups(*pair))
    first_lines = {tooltip.partition(": ")[2] for tooltip in tooltips(book)}
    for row in book.to_frame()[:2].itertuples():
        assert f"{row.conditions}\n{row.reason}" in first_lines


@pytest.mark.parametrize("policy", [None, ["x > 5"]])
def test_a_tree_that_is_only_a_root(policy, tmp_path):
    book = learn(two_groups(1, 1), policy=policy)
    drawn = Drawn(book, tmp_path)
    assert {rule.id for rule in book.all_rules} <= set(drawn.named)
    assert list(Drawn(book, tmp_path, node=0).named) == ["R01"]


def test_a_notebook_shows_the_diagram(book):
    assert re.search(r"(?s)<svg.*R20.*</svg>.*<table.*R20", book._repr_html_())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layout": "radial"}, "no layout"),
        ({"depth": 0}, "depth must be a whole number from 1"),
        ({"node": "R01"}, "node must be a whole number"),
        ({"node": 999}, "no node 999"),
        ({"applicant": random_loans(0)}, "takes one applicant"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, message, book, tmp_path):
    with pytest.raises(RulekitError, match=message):
        export.to_diagram(book, tmp_path / "tree.svg", **options)
    assert not list(tmp_path.iterdir())


def test_the_flags_give_what_the_keywords_do(book, loans, run, tmp_path):
    rulekit.save(book, saved := tmp_path / "book.json")
    out = tmp_path / "flags.dot"
    flags = ["--layout", "top-down", "--depth", 3, "--node", 1, "--holdout"]
    assert (
        run("export", saved, "--out", out, *flags, "--applicant", EXAMPLE, "--row", 3).status == 0
    )
    options = {"layout": "top-down", "depth": 3, "node": 1, "holdout": True}
    assert out.read_text() == Drawn(book, tmp_path, applicant=loans.iloc[2], **options).source
    assert "--applicant" in run("export", saved, "--out", out, "--row", 3).err
    assert "--depth is for" in run("export", saved, "--out", tmp_path / "a.sql", "--depth", 1).err


# Lists the lines that run through a box, where they would seem to start from it.
CROSSINGS = """() => [...document.querySelectorAll("[id^=tree-edge-] path")].filter((path) => {
  const boxes = [...document.querySelectorAll("[id^=tree-box-]")].map((box) => box.getBBox());
  for (let along = 4; along < path.getTotalLength() - 4; along += 2) {
    const { x, y } = path.getPointAtLength(along);
    const depth = (box) =>
      Math.min(x - box.x, box.x + box.width - x, y - box.y, box.y + box.height - y);
    if (boxes.some((box) => depth(box) > 2)) return true;
  }
}).map((path) => path.parentElement.id)"""


@pytest.mark.slow
def test_a_shaped_tree_behind_a_policy_keeps_its_parts_apart(chromium, loans, result):
    train, test = loans[:3000], loans[3000:]
    policy = ["Age < 21", "Amount / Price > 95% AND Seniority < 1"]
    book = rulekit.learn(train, target="Status", bad="bad", exclude=["Marital"], policy=policy)
    editor = rulekit.TreeEditor(book, train=train, test=test)
    editor.prune(0)
    editor.split(0, "Records", groups=[["yes"]])
    editor.split(2, "Seniority", at=[2, 10])
    editor.grow(3, max_rules=3)
    editor.grow(1, max_rules=3)
    with chromium.new_context(offline=True) as context:
        page = context.new_page()
        for each in (export.to_diagram(result), export.to_diagram(editor.book, holdout=True)):
            page.set_content(each.svg)
            assert page.evaluate(CROSSINGS) == []
        boxes = [box.bounding_box() for box in page.locator("[id^=tree-box-]").all()]
    for a, b in itertools.combinations(boxes, 2):
        gaps = [
            max(a[at] - b[at] - b[size], b[at] - a[at] - a[size])
            for at, size in (("x", "width"), ("y", "height"))
        ]
        assert max(gaps) > 6  # pixels
