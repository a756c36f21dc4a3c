"""Independent programs that the tests hold rulekit against."""

import functools
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import pytest


def require(present, name):
    """Skip without the engine, unless the run insists on every one, as CI does."""
    if os.environ.get("RULEKIT_QUICK"):
        pytest.skip(f"needs {name}, and --quick was given")
    if not present:
        (pytest.fail if os.environ.get("RULEKIT_ALL_ENGINES") else pytest.skip)(f"needs {name}")
    return present


def on(*names):
    """Give a test's `engine` these engines in turn. Only one worker starts each of them."""
    cases = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in names]
    return pytest.mark.parametrize("engine", cases, indirect=True)


def program(name):
    return require(shutil.which(name), name)


def require_spark():
    require(find_spec("pyspark") and shutil.which("java"), "pyspark and Java")
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}


class Server:
    """A program that is started, and then waited for until it accepts connections at `address`."""

    def __init__(self, command, folder, family, address):
        log = folder / "server.log"
        with log.open("wb") as file:
            self._process = subprocess.Popen(command, cwd=folder, stdout=file, stderr=file)
        deadline = time.monotonic() + 300
        while self._process.poll() is None and time.monotonic() < deadline:
            with socket.socket(family) as probe:
                if probe.connect_ex(address) == 0:
                    return
            time.sleep(0.1)
        self.stop()
        pytest.fail(f"{command[0]} did not start:\n{log.read_text(errors='replace')}")

    def stop(self):
        self._process.kill()  # its data is of no further use
        self._process.wait()


@functools.cache
def _profile():
    """One for each worker: LibreOffice is slow to make it, and two cannot share it."""
    return tempfile.TemporaryDirectory()


def libreoffice(path, to="xlsx"):
    """The file as LibreOffice saves it, with every formula calculated."""
    return libreoffice_all([path], to)[0]


def libreoffice_all(paths, to="xlsx"):
    """The same for several files of one folder, since starting LibreOffice takes a second."""
    folder = Path(paths[0]).parent / "libreoffice"
    profile = f"-env:UserInstallation={Path(_profile().name).as_uri()}"
    command = [program("soffice"), profile, "--headless", "--convert-to", to, "--outdir", folder]
    subprocess.run([*command, *paths], check=True, capture_output=True, timeout=300)
    return [folder / f"{Path(path).stem}.{to}" for path in paths]


def gnumeric(path):
    """The workbook as Gnumeric saves it, with every formula calculated."""
    saved = Path(path).parent / "gnumeric" / Path(path).name
    saved.parent.mkdir(exist_ok=True)
    command = [program("ssconvert"), "--recalc", "--export-type=Gnumeric_Excel:xlsx2", path, saved]
    subprocess.run(command, check=True, capture_output=True, timeout=300)
    return saved
