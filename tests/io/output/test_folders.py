"""A folder stays whole when it is moved, shared, damaged or left half-written."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from tables import learn, two_groups, write_loans_and_policy

import rulekit
from rulekit import RulekitError, RulekitWarning
from rulekit.io.output.guard import RECORD_NAME, Guard

LEARN = ["loans.csv", "--target", "y", "--bad", "bad"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs modes, links and pipes")


@pytest.fixture(autouse=True)
def small(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return learn(write_loans_and_policy())


def names_in(folder):
    return {path.name for path in Path(folder).iterdir()} - {RECORD_NAME}


@posix_only
def test_a_file_keeps_its_mode_and_is_written_through_a_link(small):
    target, link = Path("store/v1.json"), Path("current.json")
    rulekit.save(small, target)
    target.chmod(0o600)
    link.symlink_to(target)
    for path, book in ((link, learn(two_groups(5, 9))), (target, small)):
        rulekit.save(book, path)
        assert link.is_symlink() and rulekit.load(target) == book
        assert stat.S_IMODE(target.stat().st_mode) == 0o600


@posix_only
def test_a_pipe_is_not_replaced_by_a_file(small):
    os.mkfifo("pipe.json")
    with pytest.raises(RulekitError, match="pipe"):
        rulekit.save(small, "pipe.json", force=True)
    assert Path("pipe.json").is_fifo()


def test_a_copied_folder_is_known_and_its_record_has_no_path(small, tmp_path):
    rulekit.save(small, "private/source.json")
    book = rulekit.load(tmp_path / "private/source.json")
    for folder in ("first", "second", "second"):
        rulekit.save(book, tmp_path / folder / "book.json")
    record = Path("first", RECORD_NAME).read_text()
    assert record == Path("second", RECORD_NAME).read_text()
    assert not any(word in record for word in ("/", "\\", "private", "source", "first"))
    shutil.copytree("first", "far/away")
    rulekit.save(learn(two_groups(5, 9)), "far/away/book.json")


@pytest.mark.parametrize("damage", [b"", b"\xff\0", b"[1]\n7", b'{"files": 3}', b'{"files": {"a'])
def test_a_damaged_record_costs_one_force_and_no_file(small, damage):
    rulekit.save(small, "book.json")
    Path(RECORD_NAME).write_bytes(damage)
    assert rulekit.load("book.json") == small
    with pytest.raises(RulekitError, match="no record"):
        rulekit.save(small, "book.json")
    rulekit.save(small, "book.json", force=True)
    rulekit.save(small, "book.json")


WRITER = """
import sys
from pathlib import Path
from rulekit.io.output.guard import Guard

print(flush=True)
sys.stdin.readline()
for number in range(60):
    for name in (f"{sys.argv[1]}{number}.txt", "both.txt"):
        Guard().write({Path("shared", name): f"{sys.argv[1]} {number}".encode()})
"""


@posix_only
@pytest.mark.slow
def test_two_processes_share_a_folder_without_losing_each_others_record():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, name], **pipes) for name in "ab"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
        writer.stdout.close()
    assert [writer.wait() for writer in writers] == [0, 0]
    assert len(names_in("shared")) == 121
    Guard().write({Path("shared", name): b"again" for name in names_in("shared")})


class Killed(BaseException):
    pass


@pytest.mark.parametrize("n_renamed", [1, 4])
@pytest.mark.slow
def test_a_set_that_was_replaced_in_part_is_noticed_and_mended(run, monkeypatch, n_renamed):
    assert run("build", *LEARN).status == 0
    again = ["build", *LEARN, "--seed", 7, "--title", "Second"]
    renames, rename = iter(range(n_renamed)), Path.replace

    def rename_until_killed(path, target):
        if next(renames, None) is None:
            raise Killed
        rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Path, "replace", rename_until_killed)
        run(*again)
    with pytest.warns(RulekitWarning, match="different runs.*settings.toml"):
        rulekit.load("out/book.json")
    assert "different runs" in run("rank", "--config", "out/settings.toml").err
    mended = run(*again)
    assert mended.status == 0 and mended.err.count("different runs") == 1
    assert "different runs" not in run("check", "out/book.json").err


@pytest.mark.slow
def test_saving_one_file_of_a_set_does_not_make_it_mixed(run, small):
    run("build", *LEARN)
    rulekit.save(small, "out/book.json")
    Path("out/tree.svg").unlink()
    for name in ("book.json", "rulebook.xlsx"):
        assert "different runs" not in run("check", f"out/{name}").err


@pytest.mark.slow
def test_a_list_from_an_earlier_comparison_goes_unless_someone_changed_it(run, small):
    rulekit.save(small, "book.json")
    compare, table = (
        ["compare", "book.json", "book.json", "--out", "o.html"],
        Path("o_applicants.csv"),
    )
    run("score", "book.json", "loans.csv", "--out", "o_scores.csv")
    run(*compare, "--data", "loans.csv")
    assert table.exists() and run(*compare).status == 0 and not table.exists()
    run(*compare, "--data", "loans.csv")
    table.write_text("mine")
    assert run(*compare, "--force").status == 0
    assert table.read_text() == "mine" and Path("o_scores.csv").exists()


@pytest.mark.slow
def test_settings_stay_only_beside_the_book_that_they_built(run, small):
    run("build", *LEARN, "--seed", 3)
    two_groups(3, 9).to_csv("later.csv", index=False)
    for command in (["cutoffs", "--approval-rate", 0.6], ["check", "--data", "later.csv"]):
        assert run(*command, "out/rulebook.xlsx", "--lang", "zh", "--out", "out").status == 0
        assert "settings.toml" in names_in("out")
    rulekit.save(small, "other.json")
    assert "cut-offs someone has set" in run("check", "other.json", "--out", "out").err
    assert run("check", "other.json", "--out", "out", "--force").status == 0
    assert names_in("out") == {"book.json", "report.html", "rulebook.xlsx", "tree.svg"}


@pytest.mark.slow
def test_a_backtest_leaves_no_book_of_its_own_that_is_out_of_date_and_spares_others(run, small):
    backtest = ["backtest", "policy.txt", "--out", "o"]
    for later in (["loans.csv"], [*LEARN, "--book", "elsewhere.json"]):
        assert run(*backtest, *LEARN).status == 0 and "book.json" in names_in("o")
        assert run(*backtest, *later).status == 0
        assert names_in("o") == {"backtest.html", "backtest.xlsx"}
    rulekit.save(small, "o/book.json")
    for arguments in (LEARN, ["loans.csv"]):
        assert run(*backtest, *arguments).status == 0 and rulekit.load("o/book.json") == small
