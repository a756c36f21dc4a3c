"""Arrow writes plain rows. Every file gives just what it gives when pandas writes it."""

import random
from collections import Counter
from pathlib import Path

import pytest
from tables import learn, random_loans

import rulekit
from rulekit.export import table_writers
from rulekit.io.tables import limits

QUICK_STEPS = [(table_writers, "_joined_lines")]
TEXTS = ["", " ", "007", "1.50", "NA", " padded ", "Größe", "=1+1", "--", "-", "a,b", "a;b", "a\tb"]
TEXTS += ['say "no"', '"', "two\nlines"]
FAULTS = {
    "none": lambda row, header, mark: row,
    "blank line": lambda row, header, mark: [],
    "empty cells": lambda row, header, mark: [""] * len(row),
    "dashes": lambda row, header, mark: ["---"] * len(row),
    "short": lambda row, header, mark: row[:-1],
    "long": lambda row, header, mark: [*row, "more"],
    "short and long": lambda row, header, mark: [*row[:-2], "a\nb", *row[1:], ""],
    "trailing delimiter": lambda row, header, mark: [*row, ""],
    "header again": lambda row, header, mark: header,
    "caption": lambda row, header, mark: ["Northern branches"],
    "total": lambda row, header, mark: ["Total", "12", *[""] * (len(row) - 2)],
    "open quote": lambda row, header, mark: [*row[:-1], '"open'],
    "inner quote": lambda row, header, mark: [*row[:-1], '5" disk'],
    "text after quote": lambda row, header, mark: [*row[:-1], '"a"b'],
    "bare return": lambda row, header, mark: [*row[:-1], "a\rb"],
    "quoted return": lambda row, header, mark: [*row[:-1], '"a\rb"'],
    "quoted CRLF": lambda row, header, mark: [*row[:-1], '"a\r\nb"'],
    "byte order mark": lambda row, header, mark: ["\ufeff" + row[0], *row[1:]],
    "swallowed rows": lambda row, header, mark: [*row[:-1], f'"a\n{mark.join(row[:-1])}{mark}b"'],
}


def awkward_file(fault, draw):
    delimiter = draw.choice(",,;\t|")
    quotes_all = draw.random() < 0.25

    def written(text):
        if quotes_all or any(mark in text for mark in (delimiter, '"', "\n")):
            return '"' + text.replace('"', '""') + '"'
        return text

    loans = random_loans(draw.randrange(100), 300).round(2)
    text = loans.to_csv(index=False, sep="|", decimal="," if delimiter == ";" else ".")
    names, *loan_rows = (line.split("|") for line in text.splitlines())
    memos = draw.sample(TEXTS, 4)
    header = [written(name) for name in ("id", *names, "memo")]
    rows = []
    for number, cells in enumerate(loan_rows):
        if number > 50 and draw.random() < 0.02:  # the note quotes such a cell
            cells[draw.randrange(len(cells))] = draw.choice(TEXTS)
        rows.append([written(cell) for cell in (f"A{number}", *cells, draw.choice(memos))])
    position = draw.choice([0, 150, 250, -1])
    rows[position] = FAULTS[fault](rows[position], header, delimiter)
    ending = draw.choice(["\n", "\r\n"])
    text = ending.join(map(delimiter.join, [header, *rows])) + ending * draw.choice([0, 1, 1, 3])
    return text.encode(draw.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]), "replace")


@pytest.fixture(scope="module")
def books(tmp_path_factory):
    paths = [tmp_path_factory.mktemp("books") / f"{kind}.json" for kind in ("tree", "points")]
    for path in paths:
        rulekit.save(learn(random_loans(0), kind=path.stem), path)
    return paths


@pytest.fixture
def score_both_ways(run, monkeypatch, tmp_path):
    """Assert that both ways agree, and count the parts that each quick step took."""
    monkeypatch.chdir(tmp_path)

    def outcome(book, out, flags):
        done = run("score", book, "new.csv", "--out", out, *flags)
        written = Path(out).read_bytes() if done.status == 0 else None
        Path(out).unlink(missing_ok=True)
        return done, written

    def compare(book, data, out="scored.csv", flags=()):
        Path("new.csv").write_bytes(data)
        n_parts = Counter()

        def counting(step):
            def counted(*arguments):
                result = step(*arguments)
                n_parts[step.__name__] += result is not None
                return result

            return counted

        with monkeypatch.context() as patch:
            for module, name in QUICK_STEPS:
                patch.setattr(module, name, counting(getattr(module, name)))
            quick = outcome(book, out, flags)
            for module, name in QUICK_STEPS:
                patch.setattr(module, name, lambda *_: None)
            assert quick == outcome(book, out, flags)
        return n_parts

    return compare


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.slow
def test_awkward_files(fault, seed, books, score_both_ways, monkeypatch):
    draw = random.Random(f"{fault} {seed}")
    monkeypatch.setattr(limits, "PART_BYTES", draw.choice([2000, limits.PART_BYTES]))
    out = draw.choice(["a.csv", "a.csv", "a.tsv", "a.csv.gz"])
    flags = draw.choice([[], [], ["--reasons"]])
    score_both_ways(draw.choice(books), awkward_file(fault, draw), out, flags)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_quoted_cells_take_the_quick_way(ending, books, score_both_ways):
    loans = random_loans(1, 10 * len(TEXTS)).assign(memo=TEXTS * 10)
    data = loans.to_csv(index=False, lineterminator=ending).encode()
    assert score_both_ways(books[0], data) == {"_joined_lines": 1}
