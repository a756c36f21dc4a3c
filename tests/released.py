"""Reading the folders of files that releases saved."""

import gzip
import json
import pickle

import pandas as pd

import rulekit


def opened(path):
    if path.suffix == ".gz":
        return pickle.loads(gzip.decompress(path.read_bytes()))
    return rulekit.load(path)


def saved_book(folder, format_version):
    """Give what the folder's book.json holds, less the parts that a later format changes."""
    saved = json.loads((folder / "book.json").read_text("utf-8"))
    assert saved.pop("format_version") == format_version
    if format_version == 2:
        del saved["provenance"]["digest"]
    return saved


def cases_and_answers(folder):
    cases = pd.read_csv(folder / "cases.csv")
    answers = cases.filter(like="expected_").rename(columns=lambda n: n.removeprefix("expected_"))
    return cases, answers
