"""The manual's examples run as written, and print what the manual says that they print.

A page's `sh` and `python` blocks are run in order, and a `console` block is not run. A `text` block
quotes the output of the last block that ran. In it, a line of `...` stands for omitted lines, and
` ...` for the rest of a line. A block that opens with a file's name, as in `toml policy.toml`, is
saved as that file.
"""

import contextlib
import io
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from engines import require_spark
from tables import ROOT

import rulekit
from rulekit.cli import main
from rulekit.learning import guides

PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")])
TUTORIAL = ROOT / "docs" / "tutorial.md"


class Block(NamedTuple):
    language: str
    file_name: str
    text: str


def blocks(page):
    found = re.findall(r"(?ms)^```(\w+) ?(\S*)\n(.*?)^```", page.read_text("utf-8"))
    return [Block(*each) for each in found]


def has_examples(page):
    return any(block.language in ("sh", "python") for block in blocks(page))


def run_commands(script):
    for line in script.replace("\\\n", " ").splitlines():
        command = line.removeprefix("uv run ")
        if command.startswith("rulekit "):
            with pytest.raises(SystemExit) as stopped:
                main(shlex.split(command, comments=True)[1:])
            stated = re.search(r"# status (\d)", line)
            assert (stopped.value.code or 0) == (int(stated[1]) if stated else 0), line


def output_of(block, names):
    """Run a block, and return its results and its warnings in the order of a terminal."""
    screen = io.StringIO()
    try:
        with contextlib.redirect_stdout(screen), contextlib.redirect_stderr(screen):
            if block.language == "python":
                exec(block.text, names)
            else:
                run_commands(block.text)
    finally:
        print(screen.getvalue())  # pytest shows it if the page fails
    return screen.getvalue()


def is_quoted(quotation, output):
    pattern = ""
    for line in quotation.splitlines():
        if line == "...":
            pattern += r"(?:.*\n)+?"
        elif line.endswith(" ..."):
            pattern += re.escape(line.removesuffix("...")) + r".+\n"
        else:
            pattern += re.escape(line) + r" *\n"
    return bool(re.fullmatch(pattern, output))


@pytest.fixture(autouse=True)
def project_root(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "160")  # the width of redirected output, whatever the terminal


@pytest.fixture(scope="module")
def tutorials_book(tmp_path_factory, every_table_is_too_long_to_guide):
    """The folder `out` of the tutorial's first command, which the other pages go on from."""
    folder = tmp_path_factory.mktemp("tutorial")
    shutil.copytree(ROOT / "examples", folder / "examples")
    with contextlib.chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setattr(guides, "MOST_LOANS_TO_GUIDE", every_table_is_too_long_to_guide)
        run_commands(blocks(TUTORIAL)[0].text)
    return folder / "out"


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
@pytest.mark.slow
@pytest.mark.usefixtures("default_guide")
@pytest.mark.usefixtures("run")  # which keeps the machine's speed out of what is printed
def test_a_pages_examples_print_what_it_quotes(page, request):
    if page.parent == TUTORIAL.parent and page != TUTORIAL:
        shutil.copytree(request.getfixturevalue("tutorials_book"), "out")
    names, output, misquoted = {}, "", []
    for block in blocks(page):
        if block.file_name:
            Path(block.file_name).write_text(block.text, "utf-8")
        elif block.language in ("sh", "python"):
            output = output_of(block, names)
        elif block.language == "text" and not is_quoted(block.text, output):
            misquoted.append(block.text)
    assert not misquoted, "\n".join(misquoted)


@pytest.mark.slow
def test_the_readme_shows_the_real_brief(tutorials_book):
    book = rulekit.load(tutorials_book / "book.json")
    brief = rulekit.simplify(rulekit.set_cutoffs(book, approval_rate=0.7, refer_rate=0))
    train, test = (brief.to_frame(name).set_index("rule") for name in ("train", "test"))
    rows = []
    for rule in brief.rules:
        words = str(brief).partition(f"\n{rule.id} ")[2].partition("THEN")[0]
        clauses = re.findall(r"(?:IF|AND|FOR) (.*)", words)
        when = " AND ".join(f"({each})" if ", or " in each else each for each in clauses)
        shares = train.coverage[rule.id], train.bad_rate[rule.id], test.bad_rate[rule.id]
        rows.append([rule.decision.title(), when, *(f"{share:.1%}" for share in shares)])
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    assert f"--:|\n{table}\n" in (ROOT / "README.md").read_text("utf-8"), table


def test_no_page_quotes_output_without_an_example_to_check_it_by():
    quoting = [page for page in PAGES if any(each.language == "text" for each in blocks(page))]
    unchecked = {page.name for page in quoting if not has_examples(page)}
    assert unchecked <= {"architecture.md"}  # whose text is a drawing


@pytest.mark.parametrize(
    ("quotation", "is_right"),
    [
        ("R01 bad\nR02 good\nR03 good\n", True),
        ("...\nR02 ...\n...\n", True),
        ("R01 bad\nR03 good\n", False),
        ("R01 bad\nR02 good\n", False),
        ("...\nR02 bad\n...\n", False),
        ("...\nR03 good\n...\n", False),
        ("...\nR02 good\nR01 bad\n...\n", False),
    ],
)
def test_a_quotation_must_be_exact_and_mark_what_it_omits(quotation, is_right):
    assert is_quoted(quotation, "R01 bad\nR02 good\nR03 good\n") == is_right


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, fragment in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if fragment:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert fragment in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
@pytest.mark.slow
def test_an_example_script(script):
    if "spark" in script.name:
        require_spark()
    done = subprocess.run([sys.executable, script], capture_output=True, encoding="utf-8")
    assert done.returncode == 0 and re.search(r"R\d\d|\bP\d\b", done.stdout), done.stderr


def test_help_groups_the_commands_as_the_readme_does(run):
    in_readme = re.findall(
        r"(?m)^\| ([^|]+) \| (`.*`) \| \[", (ROOT / "README.md").read_text("utf-8")
    )
    in_help = re.findall(r"(?m)^(\w.*):\n((?:  (?!-).*\n?)+)", run("--help").out)
    assert len(in_help) == 5
    assert [(task, re.findall(r"(?m)^  (\w+)", lines)) for task, lines in in_help] == [
        (task, re.findall(r"\w+", names)) for task, names in in_readme
    ]
