import json

import pytest
from tables import learn, random_loans

import rulekit
from rulekit import RulekitError


@pytest.fixture
def path(book, tmp_path):
    rulekit.save(book, tmp_path / "book.json")
    return tmp_path / "book.json"


def test_a_book_holds_no_applicants_row(tmp_path):
    table = random_loans(0).assign(name=lambda t: [f"Client{row}" for row in t.index])
    rulekit.save(learn(table), tmp_path / "book.json")
    text = (tmp_path / "book.json").read_text()
    assert "Client" not in text
    assert not any(repr(value) in text for value in table["ratio"].dropna().tolist())


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda book: book.update(format_version=3), "Upgrade rulekit-risk"),
        (lambda book: book.pop("format"), "not a rulekit book"),
        (lambda book: book.pop("rules"), '"rules" is missing'),
        (lambda book: book["rules"][0].update(decision="maybe"), "decision"),
        (lambda book: book["rules"][0].update(risk=7), "from 0 to 1"),
        (lambda book: book["rules"][0].update(id="R02"), "More than one rule"),
        (lambda book: book["rules"][0]["conditions"][0].update(column="Shoe"), "Shoe"),
        (lambda book: book["rules"][0]["conditions"][0].update(at_mots=3), "at_most"),
        (lambda book: book["default"].update(decision="approve"), "must refer"),
        (lambda book: book["tree"][1].update(children=[0]), "do not form a tree"),
    ],
)
def test_a_damaged_or_newer_book_is_refused(path, damage, message):
    document = json.loads(path.read_text())
    damage(document)
    path.write_text(json.dumps(document))
    with pytest.raises(RulekitError, match=rf"book\.json: .*{message}"):
        rulekit.load(path)


def test_a_book_saved_by_notepad_opens(path, book):
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert rulekit.load(path) == book
