import math
import os
import shutil
from typing import NamedTuple

import pytest
from engines import require
from tables import EXAMPLE

import rulekit
from rulekit import progress
from rulekit.cli import main

# Workers share the cores, and spinning threads make a boosted model thirty times slower.
os.environ["OMP_NUM_THREADS"] = "1"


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
