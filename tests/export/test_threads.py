import subprocess
import sys

import pytest
from tables import ROOT

PROGRAM = """
import os, sys
from concurrent.futures import ThreadPoolExecutor
import rulekit

book, folder = rulekit.load(sys.argv[1]), sys.argv[2]

def draw(number):
    rulekit.export.to_diagram(book, f"{folder}/{number}.svg")
    os.write(2, f"{number}\\n".encode())

with ThreadPoolExecutor(4) as pool:
    list(pool.map(draw, range(40)))
print("end", file=sys.stderr)
"""


@pytest.mark.slow
def test_drawing_from_several_threads_leaves_standard_error_alone(tmp_path):
    book = ROOT / "tests" / "releases" / "format_1" / "tree.json"
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, book, tmp_path], capture_output=True, text=True
    )
    assert sorted(done.stderr.split()) == sorted([*map(str, range(40)), "end"])
    assert len({path.read_bytes() for path in tmp_path.glob("[!.]*")}) == 1
