"""Who the server answers, and what it answers."""

import json

import pandas as pd
import pytest
from studios import ORIGIN, TOKEN, Client

from rulekit.model.nodes import branch_conditions


@pytest.fixture
def studio(tmp_path):
    return Client(tmp_path / "out", exposure="Amount")


def test_every_route_needs_the_token(studio):
    for path in ("", "api/book", "api/status", "palette.css", "static/main.js"):
        with studio.get(path) as response:
            assert response.status_code == 200
        for prefix in ("/", "/wrong/", f"/{TOKEN[:-1]}/", "/é/"):
            assert studio.http.get(prefix + path, base_url=ORIGIN).status_code == 403


def test_another_host_or_origin_is_refused(studio):
    prune = {"action": "prune", "node": 0}
    for host in ("other.invalid:8123", "127.0.0.1:9", "127.0.0.1.invalid:8123"):
        assert studio.get("api/book", headers={"Host": host}).status_code == 403
        headers = {"Host": host, "Origin": f"http://{host}"}
        assert studio.post("step", headers, **prune).status_code == 403
    for origin in ("http://other.invalid", "http://127.0.0.1:9", "null"):
        assert studio.get("api/book", headers={"Origin": origin}).status_code == 403
        assert studio.post("step", {"Origin": origin}, **prune).status_code == 403
    assert studio.post("step", {}, **prune).status_code == 403
    assert studio.editor.steps == []
    assert studio.post("step", **prune).status_code == 200


def test_a_tab_that_is_behind_changes_nothing(studio):
    studio.step("prune", 1)
    for route, form in [("step", {"action": "prune", "node": 2}), ("undo", {}), ("save", {})]:
        response = studio.post(route, revision=0, **form)
        assert response.status_code == 409 and "another tab" in response.json["error"]
    assert len(studio.editor.steps) == 1 and not studio.session.files


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ({"action": "prune", "node": 999}, "no node 999"),
        ({"action": "burn"}, "action"),
        ({"action": "cutoffs", "target": {"gain": ""}}, "Give a target"),
        ({"action": "cutoffs", "target": {"approval_rate": "70"}}, "with a % sign"),
        ({"action": "cutoffs", "target": {"min_lent": "Jb=same"}}, '"Jb"'),
        ({"column": "Incme", "at": ["1"]}, 'Did you mean "Income"'),
        ({"column": "Income", "at": ["1O0"]}, '"1O0" is not a number'),
        ({"column": "Income", "at": ["1,5"]}, '"1,5" is not a number'),
        ({"column": "Income", "at": [" "]}, "Type a cut"),
        ({"column": "Income", "at": ["1e9"]}, "No training loan"),
        ({"column": "Records", "groups": [["yes", "no"]]}, "another branch"),
        ({"column": "Marital", "groups": [["single"], ["married"]]}, "Marital"),
    ],
)
def test_a_bad_step_is_refused_in_words(studio, form, words):
    for route in ("preview", "step"):
        response = studio.post(route, **{"action": "split", "node": 0, **form})
        assert response.status_code == 400 and words in response.json["error"]
    assert studio.editor.steps == [] and studio.session.revision == 0


def test_the_figures_are_those_of_the_rows(studio):
    answer = studio.step("split", 0, column="Seniority", at=["10", "2"])["book"]
    bar = {figure["name"]: figure["values"] for figure in answer["figures"]}
    for position, table in enumerate(studio.session.tables.values()):
        decisions = studio.editor.book.apply(table)["decision"]
        approved = table[(decisions == "approve").to_numpy()]
        assert bar["approval_rate"][position]["now"] == f"{len(approved) / len(table):.1%}"
        bad_rate = (approved["Status"] == "bad").mean()
        assert bar["approved_bad_rate"][position]["now"] == f"{bad_rate:.1%}"
        assert bar["gini"][position]["trend"] == "worse"
        middle = table[table["Seniority"].between(3, 10)]
        assert answer["nodes"][2]["table"][1 + position][1] == f"{len(middle):,}"


def test_a_preview_changes_nothing_and_is_what_the_step_does(studio):
    form = {"action": "split", "node": 1, "column": "Age", "at": ["30"]}
    preview = studio.ask("preview", **form)
    assert studio.editor.book is studio.editor.start and not studio.session.journal.path.exists()
    assert studio.ask("step", **form)["message"]["effect"] == preview["effect"]


def first_draft(column):
    """Make the form that the page would send if nothing were touched."""
    form = {"column": column["name"], "blanks": column["blanks"]}
    if column["kind"] == "number":
        return form | {"at": [cut["text"] for cut in column["cuts"]]}
    groups = {}
    for each in column["bins"]:
        if each["kind"] == "level":
            groups.setdefault(each["group"], []).append(each["level"])
    return form | {"groups": [groups[number] for number in sorted(groups)]}


@pytest.mark.slow
def test_the_first_draft_of_a_split_in_use_is_that_split(tmp_path):
    studio = Client(tmp_path, max_rules=40, special={"Assets": [0]})
    studio.step(
        "split", studio.editor.book.tree[0].children[1], column="Income", at=[], blanks="own"
    )
    tree = studio.editor.book.tree
    for node in range(len(tree)):
        if branches := branch_conditions(tree, node):
            column = studio.ask("column", node=node, column=branches[0].column)
            json.dumps(column, allow_nan=False)
            assert all(0 <= each["height"] <= 1 and each["line"] <= 1 for each in column["bins"])
            preview = studio.ask("preview", action="move", node=node, **first_draft(column))
            assert preview["effect"] == "This is the split in use.", branches


@pytest.mark.slow
def test_the_first_draft_of_another_column_is_its_best_split(studio):
    for candidate in studio.ask("candidates", node=1)["candidates"]:
        if candidate["gain"] and not candidate["isInUse"]:
            column = studio.ask("column", node=1, column=candidate["column"])
            table = studio.ask("preview", action="split", node=1, **first_draft(column))["table"]
            studio.editor.split(1, candidate["column"])
            best = studio.editor.nodes().query("parent == 1")["rows"]
            studio.editor.undo()
            assert [row[1] for row in table[1:]] == [f"{rows:,}" for rows in best]


def test_any_other_level_goes_where_the_page_puts_it(tmp_path):
    towns = ["risky"] * 200 + ["safe"] * 200 + ["fair"] * 200
    is_bad = [1, 1, 1, 0] * 50 + [0] * 200 + [1, 0, 0, 0] * 50
    pd.DataFrame({"Town": towns, "Status": is_bad}).to_csv(data := tmp_path / "a.csv", index=False)
    studio = Client(tmp_path / "out", data=data, bad="1", exclude=[], open=["Town"], holdout=0)

    def shares_a_rule_with_new_towns():
        rules = studio.editor.book.apply(pd.DataFrame({"Town": ["new", *towns[::200]]}))["rule"]
        return [
            town for town, rule in zip(towns[::200], rules[1:], strict=True) if rule == rules[0]
        ]

    studio.step("split", 0, column="Town", groups=[["safe", None], ["fair", "risky"]])
    assert shares_a_rule_with_new_towns() == ["safe"]
    studio.step("move", 0, column="Town", groups=[["safe", "fair"], ["risky"]])
    assert shares_a_rule_with_new_towns() == ["safe", "fair"]


def test_special_codes_can_stand_against_every_number(tmp_path):
    scores = [*range(100)] * 2 + [999] * 100
    table = pd.DataFrame({"Score": scores, "Status": [0] * 200 + [1] * 100})
    table.to_csv(data := tmp_path / "a.csv", index=False)
    studio = Client(tmp_path / "out", data=data, bad="1", exclude=[], special={"Score": [999]})
    studio.step("prune", 0)
    draft = first_draft(studio.ask("column", node=0, column="Score"))
    nodes = studio.step("split", 0, **draft)["book"]["nodes"]
    assert sorted(node["badRate"] for node in nodes[1:]) == ["0.0%", "100.0%"]


def test_blanks_can_stand_against_every_level(tmp_path, loans):
    loans.assign(Home=loans["Home"].mask(loans.index % 5 == 0)).to_csv(data := tmp_path / "a.csv")
    studio = Client(tmp_path / "out", data=data, holdout=0)
    levels = list(studio.editor.book.schema["Home"].levels)
    nodes = studio.step("split", 0, column="Home", groups=[levels], blanks="own")["book"]["nodes"]
    assert nodes[2]["table"][1][1] == str(studio.session.tables["train"]["Home"].isna().sum())


def test_a_rule_is_counted_on_both_samples(studio):
    answer = studio.ask("policy", when="Age < 25 AND Amount / Price > 90%")
    hits = [
        str(((table["Age"] < 25) & (table["Amount"] / table["Price"] > 0.9)).sum())
        for table in studio.session.tables.values()
    ]
    assert answer["table"][1] == ["Hits", *hits] and answer["byNode"][0] == hits[0]
    assert 'Did you mean "Age"' in studio.post("policy", when="Agee < 25").json["error"]


def test_the_page_speaks_the_books_language(tmp_path):
    studio = Client(tmp_path, lang="zh")
    assert "全部保存" in studio.get("").text
    assert studio.get("api/book").json["nodes"][0]["branchColumn"] == "全部贷款"
