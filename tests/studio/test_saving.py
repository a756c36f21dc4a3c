"""What the studio writes, and what it goes on from."""

import http.client
import json
import shutil
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
from sheets import Editor
from studios import ARGUMENTS, Client, running
from tables import EXAMPLE, ROOT

import rulekit
from rulekit.errors import RulekitError

OUTPUTS = ["book.json", "report.html", "rulebook.xlsx", "tree.svg", "settings.toml"]


def shape(studio):
    studio.step("split", 0, column="Seniority", at=["2"])
    studio.step("grow", 2, max_rules=3)
    studio.step("move", 0, column="Seniority", at=["3"])
    studio.step("decide", 1, decision="refer", reason="New in the job")


def assert_build_repeats(out, run):
    done = run("build", "--config", out / "settings.toml", "--out", out.parent / "again")
    assert done.status == 0, done.err
    assert (out.parent / "again" / "book.json").read_text() == (out / "book.json").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        {"exposure": "Amount", "policy": ROOT / "examples" / "policy.txt", "where": "Age > 20"},
        {"tune": True, "folds": 2, "grid": {"max_rules": [4, 9]}, "holdout": 0, "lang": "zh"},
    ],
    ids=["policy", "tuned"],
)
def test_the_saved_settings_repeat_the_book(tmp_path, run, flags):
    studio = Client(tmp_path / "out", **flags)
    shape(studio)
    assert studio.ask("save")["book"]["isSaved"]
    assert_build_repeats(tmp_path / "out", run)


@pytest.mark.slow
def test_a_test_file_is_the_hold_out(tmp_path, run, loans):
    loans[:3000].to_csv(data := tmp_path / "old.csv", index=False)
    loans[3000:].to_csv(test := tmp_path / "new.csv", index=False)
    studio = Client(tmp_path / "out", data=data, test=test, open=["Home"])
    nodes = studio.step("split", 0, column="Home", groups=[["owner", None], ["rent"]])["book"][
        "nodes"
    ]
    assert nodes[2]["table"][2][:2] == ["Hold-out", str((loans[3000:]["Home"] == "rent").sum())]
    studio.ask("save")
    assert_build_repeats(tmp_path / "out", run)


@pytest.mark.slow
def test_it_writes_and_serves_only_its_own_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    studio = Client(tmp_path / "out", title="../Elsewhere")
    shape(studio)
    assert studio.ask("save")["message"]["links"] == OUTPUTS
    assert set(tmp_path.rglob("*")) == {
        tmp_path / "out" / name for name in ("", *OUTPUTS, "studio.toml", ".rulekit-digests")
    }
    with studio.get("files/report.html") as response:
        assert response.headers["Content-Security-Policy"].startswith("sandbox")
    for path in ("files/studio.toml", "files/..%2Fout%2Fbook.json", "static/..%2Fserver.py"):
        assert studio.get(path).status_code == 404


@pytest.mark.slow
def test_saving_again_replaces_its_own_files_but_not_a_persons(tmp_path):
    studio = Client(tmp_path)
    shape(studio)
    studio.ask("save")
    assert not studio.step("prune", 2)["book"]["isSaved"]
    studio.ask("save")
    assert len(rulekit.load(tmp_path / "book.json").rules) == 2

    with (tmp_path / "report.html").open("a") as report:
        report.write("My notes")
    studio.ask("undo")
    assert "report.html" in studio.post("save").json["error"]
    assert len(rulekit.load(tmp_path / "book.json").rules) == 2


@pytest.mark.slow
def test_a_book_that_build_replaced_is_no_longer_saved(tmp_path, run):
    studio = Client(tmp_path)
    studio.step("prune", 1)
    assert studio.ask("save")["book"]["isSaved"]
    shaped = rulekit.load(tmp_path / "book.json").rules
    assert run("build", *ARGUMENTS, "--out", tmp_path, "--force").status == 0
    assert not studio.get("api/status").json["isSaved"]

    again = Client(tmp_path)
    assert again.get("api/book").json["kept"] == "Steps kept, book not saved"
    assert again.ask("save")["book"]["isSaved"]
    assert rulekit.load(tmp_path / "book.json").rules == shaped
    (tmp_path / "book.json").unlink()
    assert not again.get("api/status").json["isSaved"]


@pytest.mark.slow
def test_it_goes_on_from_its_own_settings(tmp_path, run):
    out = tmp_path / "out"
    first = Client(out)
    shape(first)
    first.ask("save")
    first.step("prune", 2)
    second = Client(out, config=out / "settings.toml")
    assert second.editor.book.rules == first.editor.book.rules
    second.ask("save")
    assert_build_repeats(out, run)


@pytest.mark.slow
def test_a_built_book_keeps_its_settings_and_hold_out(tmp_path, run):
    out = tmp_path / "out"
    run("build", *ARGUMENTS, "--out", out, "--holdout", 0.2, "--seed", 5, "--max-rules", 6)
    built = rulekit.load(out / "book.json")
    studio = Client(out, source=out / "book.json", target="status", bad="bad")
    assert studio.editor.start.samples == built.samples
    shape(studio)
    studio.ask("save")
    assert_build_repeats(out, run)
    for flags in ({"holdout": 0.5}, {"max_rules": 3}, {"bad": "good"}):
        with pytest.raises(RulekitError, match="cannot be changed with `book=`"):
            Client(out, source=out / "book.json", **flags)


def test_an_edited_workbook_is_shaped_with_its_edits(tmp_path, loans):
    book = rulekit.learn(loans, target="Status", bad="bad", exclude=["Marital"], max_rules=6)
    workbook = Editor(book, tmp_path / "rulebook.xlsx")
    workbook.find("R06").update(decision="decline")
    studio = Client(tmp_path, source=workbook.save())
    assert list(studio.session.tables) == ["train"]  # it was learned from every row
    leaf = next(index for index, node in enumerate(book.tree) if node.rule == "R01")
    for decision in ("approve", "refer"):
        studio.step("decide", leaf, decision=decision)
        message = studio.ask("save")["message"]
    assert "settings.toml was not written" in message["flags"][-1]
    assert not (tmp_path / "settings.toml").exists()
    decisions = {rule.id: rule.decision for rule in rulekit.load(tmp_path / "rulebook.xlsx").rules}
    assert (decisions["R01"], decisions["R06"]) == ("refer", "decline")


@pytest.mark.slow
def test_steps_are_not_made_on_other_rows_or_another_tree(tmp_path, loans):
    data, out = shutil.copy(EXAMPLE, tmp_path), tmp_path / "out"
    Client(out, data=data).step("prune", 1)
    with pytest.raises(RulekitError, match="another starting book"):
        Client(out, data=data, max_rules=5)
    loans[1:].to_csv(data, index=False)
    with pytest.raises(RulekitError, match="on other rows"):
        Client(out, data=data)
    assert Client(out, data=data, fresh=True).editor.steps == []


@pytest.mark.slow
def test_two_studios_do_not_drop_each_others_steps(tmp_path):
    first, second = Client(tmp_path), Client(tmp_path)
    first.step("prune", 1)
    assert "another studio" in second.post("step", action="prune", node=0).json["error"]
    assert Client(tmp_path).editor.steps == first.editor.steps


def call(url, route, **form):
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc)
    headers = {"Origin": f"http://{address.netloc}", "Content-Type": "application/json"}
    method, body = ("POST", json.dumps(form)) if form else ("GET", None)
    connection.request(method, f"{address.path}api/{route}", body, headers)
    answer = json.load(connection.getresponse())
    connection.close()
    return answer


@pytest.mark.slow
def test_steps_and_redo_survive_a_killed_server(tmp_path):
    with running(*ARGUMENTS, "--out", tmp_path) as first_url:
        call(first_url, "step", revision=0, action="split", node=1, column="Age", at=["30"])
        pruned = call(first_url, "step", revision=1, action="prune", node=0)["book"]
        undone = call(first_url, "undo", revision=2)["book"]
    with running(*ARGUMENTS, "--out", tmp_path) as url:
        assert urlsplit(url).path != urlsplit(first_url).path
        assert call(url, "book") == undone | {"revision": 0}
        assert call(url, "redo", revision=0)["book"]["nodes"] == pruned["nodes"]


@pytest.mark.slow
def test_only_a_build_with_the_steps_replaces_a_shaped_book(tmp_path, run):
    out = tmp_path / "out"
    studio = Client(out)
    shape(studio)
    studio.ask("save")
    saved = (out / "book.json").read_text()
    plain = run("build", EXAMPLE, "--target", "Status", "--bad", "bad", "--out", out)
    assert plain.status == 2 and "a tree that someone shaped" in plain.err
    assert run("build", "--config", out / "settings.toml", "--out", out).status == 0
    assert (out / "book.json").read_text() == saved


@pytest.mark.slow
@pytest.mark.parametrize("name", ["book.json", "rulebook.xlsx", "settings.toml"])
def test_steps_that_were_saved_and_then_undone_stay_undone(tmp_path, run, name):
    out = tmp_path / "out"
    run("build", *ARGUMENTS, "--out", out, "--max-rules", 6)
    built = rulekit.load(out / "book.json")
    opening = {"config" if name == "settings.toml" else "source": out / name}
    first = Client(out, **opening)
    pruned = first.step("prune", 0)["book"]["nodes"]
    first.ask("save")
    assert first.ask("undo")["book"]["kept"] == "Steps kept, book not saved"

    second = Client(out, **opening)
    assert second.editor.book.rules == built.rules
    assert second.ask("redo")["book"]["nodes"] == pruned
    second.ask("undo")
    second.step("decide", len(built.tree) - 1, decision="refer")

    third = Client(out, **opening)
    assert third.editor.book.rules == second.editor.book.rules
    third.ask("undo")
    third.ask("save")
    assert rulekit.load(out / "book.json").rules == built.rules
    assert_build_repeats(out, run)


@pytest.mark.slow
def test_a_comment_added_since_the_save_is_not_undone_with_the_steps(tmp_path):
    studio = Client(tmp_path, max_rules=4)
    studio.step("prune", 0)
    studio.ask("save")
    studio.ask("undo")
    saved = rulekit.load(tmp_path / "book.json")
    commented = replace(saved, rules=(replace(saved.rules[0], comment="Agreed"),))
    rulekit.save(commented, tmp_path / "book.json")
    assert Client(tmp_path, source=tmp_path / "book.json").editor.book.rules == commented.rules


@pytest.mark.slow
def test_cut_offs_survive_a_save_a_restart_and_a_build(tmp_path, run):
    flags = {"max_rules": 8, "approval_rate": "80%", "exposure": "Amount"}
    studio = Client(out := tmp_path / "out", **flags)
    studio.step("prune", 1)
    studio.step("grow", 1, max_rules=6)
    before, train = studio.editor.book, studio.session.tables["train"]
    typed = {"max_bad_rate": "same; Job:fixed=12%", "refer_rate": "10%", "gain": " "}
    studio.step("cutoffs", 0, target=typed)
    wanted = rulekit.set_cutoffs(
        before, max_bad_rate=["same", "Job:fixed=12%"], refer_rate=0.1, data=train
    )
    assert studio.editor.book.rules == wanted.rules != before.rules
    assert studio.editor.book.cutoffs == wanted.cutoffs
    studio.step("grow", len(before.tree) - 1, max_rules=2)
    studio.ask("save")
    assert_build_repeats(out, run)
    again = Client(out, **flags)
    assert again.editor.book.rules == rulekit.load(out / "book.json").rules
    assert again.get("api/book").json["files"] == OUTPUTS


def test_a_step_that_only_confirms_a_decision_is_made_once_on_a_restart(tmp_path):
    first = Client(tmp_path, max_rules=2)
    [rule] = [rule for rule in first.editor.book.rules if rule.id == first.editor.book.tree[1].rule]
    first.step("decide", 1, decision=rule.decision)
    first.ask("save")
    assert Client(tmp_path, max_rules=2).editor.book.rules == first.editor.book.rules
    assert Client(tmp_path, source=tmp_path / "book.json").editor.steps == []


@pytest.mark.slow
def test_the_saved_book_meets_its_approval_rate(tmp_path, run, loans):
    studio = Client(tmp_path / "out", approval_rate="75%", holdout=0)
    studio.step("split", 0, column="Seniority", at=["1", "2", "5"])
    studio.ask("save")
    approved = rulekit.load(tmp_path / "out" / "book.json").apply(loans)["decision"] == "approve"
    assert approved.equals(loans["Seniority"] > 1)  # 76.6%; the starting cut-offs give 66%
    assert_build_repeats(tmp_path / "out", run)
