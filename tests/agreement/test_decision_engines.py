import json
import os
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest
from answers import BOOKS, applicants_for, assert_agrees, book_for
from engines import program, require
from tables import AWKWARD_PAIRS, learn, two_groups

from rulekit import RulekitError, export
from rulekit.analysis.verification.edge_cases import as_stored


def records(applicants):
    cells = applicants.astype(object).where(applicants.notna(), None)
    return cells.to_dict("records") or [{}] * len(applicants)


@pytest.fixture(scope="module")
def node_modules():
    folder = os.environ.get("RULEKIT_NODE_MODULES")
    return Path(require(folder, "dmn-moddle and @bpmn-io/feelin in RULEKIT_NODE_MODULES"))


@pytest.fixture
def feelin(node_modules, tmp_path):
    def answers(book, applicants):
        export.to_dmn(book, path := tmp_path / "book.dmn")
        rows = records(applicants)
        if 'name="applicant"' in path.read_text("utf-8"):
            rows = [{"applicant": each} for each in rows]
        script = shutil.copy(Path(__file__).with_name("run_dmn.mjs"), tmp_path)
        (tmp_path / "node_modules").symlink_to(node_modules)
        command = [program("node"), script, path]
        done = subprocess.run(command, input=json.dumps(rows), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return pd.DataFrame(json.loads(done.stdout))

    return answers


@pytest.fixture(scope="module")
def java():
    require(find_spec("jpmml_evaluator") and shutil.which("java"), "jpmml-evaluator and Java")
    from jpmml_evaluator.py4j import Py4JBackend

    backend = Py4JBackend()
    yield backend
    backend.gateway.shutdown()
    backend.gateway.java_process.kill()


@pytest.fixture
def jpmml(java, tmp_path):
    from jpmml_evaluator import make_evaluator

    def answers(book, applicants):
        export.to_pmml(book, path := tmp_path / "book.pmml")
        evaluator = make_evaluator(str(path), backend=java).verify()
        rows = records(applicants)
        for row in rows[::2]:
            row |= {n: float("nan") for n in row if row[n] is None and applicants[n].dtype == float}
        return pd.DataFrame(evaluator.evaluate(row, nan_as_missing=False) for row in rows)

    return answers


@pytest.fixture(params=["feelin", pytest.param("jpmml", marks=pytest.mark.xdist_group("jpmml"))])
def answers_of(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("name", BOOKS)
def test_every_edge_of_a_book(answers_of, name):
    book = book_for(name)
    applicants = as_stored(book, applicants_for(book))
    assert_agrees(book, applicants, answers_of(book, applicants))


def test_the_example(answers_of, book, loans):
    applicants = loans[list(book.used_columns)].head(500)
    assert_agrees(book, applicants, answers_of(book, applicants))


def test_users_text_stays_text(answers_of):
    more = [("a\n  b", "\t😀"), ("\\u0041", '", "'), ("]]>", "null")]
    levels = [each for pair in (*AWKWARD_PAIRS, *more) for each in pair]
    table = pd.DataFrame({"if": levels * 30, "y": ["good", "bad"] * 15 * len(levels)})
    book, applicants = learn(table), pd.DataFrame({"if": [*levels, "", None]})
    answers = answers_of(book, applicants)
    assert set(answers["decision"]) == {"approve", "decline", "refer"}
    assert_agrees(book, applicants, answers)


@pytest.mark.parametrize("name", [2, "learned list", "learned points"])
def test_text_for_a_number_is_referred_by_dmn(feelin, name):
    book = book_for(name)
    applicants = applicants_for(book).head(20)
    numbers = [name for name in book.used_columns if book.schema[name].kind == "number"]
    applicants = pd.concat(applicants.assign(**{name: "12"}) for name in numbers)
    assert set(feelin(book, applicants)["rule"]) == {"DEFAULT"}


@pytest.mark.xdist_group("jpmml")
def test_text_for_a_number_is_refused_by_pmml(jpmml):
    with pytest.raises(Exception, match="n/a"):
        jpmml(learn(two_groups(1, 2)), pd.DataFrame({"x": ["n/a"]}))


@pytest.mark.parametrize("name", [0, 5, 8])
def test_dmn_fits_the_standards_schema(node_modules, name, tmp_path):
    require(find_spec("xmlschema"), "xmlschema")
    import xmlschema

    export.to_dmn(book_for(name), tmp_path / "book.dmn")
    schema = xmlschema.XMLSchema(
        node_modules / "dmn-moddle/resources/dmn/xsd/DMN13.xsd", allow="local"
    )
    assert list(schema.iter_errors(tmp_path / "book.dmn")) == []


def test_what_xml_cannot_hold_is_refused(tmp_path):
    book = learn(two_groups("a", "b\x07"))
    for write, name in ((export.to_pmml, "a.pmml"), (export.to_dmn, "a.dmn")):
        with pytest.raises(RulekitError, match="control character"):
            write(book, tmp_path / name)
    assert not list(tmp_path.iterdir())
