import math
import os
import shutil
from typing import NamedTuple

import pytest
from engines import require
from tables import EXAMPLE

import rulekit
from rulekit._utils import progress
from rulekit.cli import main
from rulekit.export.excel import calculators, workbook
from rulekit.learning import guides

# Workers share the cores, and spinning threads make a boosted model thirty times slower.
os.environ["OMP_NUM_THREADS"] = "1"
# No Java program here runs long enough to repay the optimising compiler.
os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m")


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_true",
        help="skip the tests that need an outside program, are marked slow, or write a workbook",
    )


def pytest_configure(config):
    if config.getoption("--quick"):
        os.environ["RULEKIT_QUICK"] = "1"


def pytest_runtest_setup(item):
    if item.config.getoption("--quick") and item.get_closest_marker("slow"):
        pytest.skip("is slow, and --quick was given")


@pytest.fixture(scope="session", autouse=True)
def no_workbooks_when_quick(request):
    """A rule book's workbook takes a second or two to write, which is most of a quick loop."""

    def skip(*_arguments):
        pytest.skip("writes a workbook, and --quick was given")

    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("--quick"):
            patch.setattr(workbook, "Layout", skip)
        yield


@pytest.fixture(scope="session", autouse=True)
def every_table_is_too_long_to_guide():
    """The default guide adds seconds to each book, so it waits for a test that is about it."""
    most_loans = guides.MOST_LOANS_TO_GUIDE
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(guides, "MOST_LOANS_TO_GUIDE", 0)
        yield most_loans


@pytest.fixture
def default_guide(every_table_is_too_long_to_guide, monkeypatch):
    monkeypatch.setattr(guides, "MOST_LOANS_TO_GUIDE", every_table_is_too_long_to_guide)


@pytest.fixture(autouse=True)
def draft_outputs(request, monkeypatch):
    """The Batch sheet is much of a build's time, and most tests do not look at it."""
    if not request.node.get_closest_marker("full_batch"):
        monkeypatch.setattr(calculators, "BATCH_ROWS", 9)


@pytest.fixture(scope="session")
def loans():
    return rulekit.read_table(EXAMPLE)


@pytest.fixture(scope="session")
def result(loans):
    """The example's book, with every third row held out."""
    held = loans.index % 3 == 0
    book = rulekit.learn(loans[~held], target="Status", bad="bad", exclude=["Marital"])
    return rulekit.evaluate(book, test=loans[held])


@pytest.fixture(scope="session")
def book(result):
    return result.book


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys, monkeypatch):
    """The command line, in this process. What it prints does not depend on the machine's speed."""
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", math.inf)

    def call(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(each) for each in arguments])
        return Run(stopped.value.code or 0, *capsys.readouterr())

    return call


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    path = require(shutil.which("chromium") or shutil.which("chromium-browser"), "chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=quiet)
        yield browser
        browser.close()
