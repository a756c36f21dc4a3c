from importlib.util import find_spec

import pandas as pd
import pytest
from answers import BOOKS, applicants_for, assert_agrees, book_for
from decision_engines import node_modules
from engines import on, require
from tables import AWKWARD_PAIRS, learn, two_groups

from rulekit import RulekitError, export
from rulekit.analysis.verification.edge_cases import as_stored

DMN, PMML = ("feelin", "drools"), ("jpmml", "pypmml")
# Drools compiles the book again for each applicant, so it gets fewer of both.
DROOLS_BOOKS = (
    1,
    5,
    8,
    100,
    200,
    "learned list",
    "learned points",
    "learned scorecard",
    "no bad label",
    "codes",
    "one rule",
)
DROOLS_APPLICANTS = 150


def approved_applicants(book, n_rows):
    applicants = as_stored(book, applicants_for(book))
    approved = applicants[book.apply(applicants)["decision"] == "approve"]
    return approved.sample(n_rows, random_state=0)


def with_each_value(applicants, names, values):
    tables = (applicants.assign(**{name: value}) for name in names for value in values)
    return pd.concat((table.astype(object) for table in tables), ignore_index=True)


def columns_of(book, kind):
    return [name for name in book.used_columns if book.schema[name].kind == kind]


@on("feelin", *PMML)
@pytest.mark.parametrize("name", BOOKS)
def test_every_edge_of_a_book(engine, name):
    book = book_for(name)
    applicants = as_stored(book, applicants_for(book))
    assert_agrees(book, applicants, engine.answers(book, applicants))


@on("drools")
@pytest.mark.parametrize("name", DROOLS_BOOKS)
def test_a_sample_of_a_books_edges(engine, name):
    book = book_for(name)
    applicants = as_stored(book, applicants_for(book)).sample(DROOLS_APPLICANTS, random_state=0)
    assert_agrees(book, applicants, engine.answers(book, applicants))


@on(*DMN, *PMML)
def test_the_example(engine, book, loans):
    applicants = loans[list(book.used_columns)].head(500)
    assert_agrees(book, applicants, engine.answers(book, applicants))


@on(*DMN, *PMML)
def test_users_text_stays_text(engine):
    more = [("a\n  b", "\t😀"), ("\\u0041", '", "'), ("]]>", "null")]
    levels = [each for pair in (*AWKWARD_PAIRS, *more) for each in pair]
    table = pd.DataFrame({"if": levels * 30, "y": ["good", "bad"] * 15 * len(levels)})
    book, applicants = learn(table), pd.DataFrame({"if": [*levels, "", None]})
    answers = engine.answers(book, applicants)
    assert set(answers["decision"]) == {"approve", "decline", "refer"}
    assert_agrees(book, applicants, answers)


@on(*DMN)
@pytest.mark.parametrize("name", [2, 8, "learned list", "learned points"])
def test_dmn_refers_whatever_is_no_number(engine, name):
    book = book_for(name)
    wrong = ["n/a", "12", " ", True, False]
    applicants = with_each_value(approved_applicants(book, 2), columns_of(book, "number"), wrong)
    assert set(engine.answers(book, applicants)["rule"]) == {"DEFAULT"}


@on(*DMN)
def test_dmn_tells_text_from_a_blank_that_is_approved(engine):
    book = learn(pd.DataFrame({"x": [None, 1, 9] * 30, "y": ["good", "good", "bad"] * 30}))
    applicants = pd.DataFrame({"x": [None, "", "n/a", [9], {"value": 9}]})
    assert engine.answers(book, applicants)["decision"].tolist() == ["approve"] * 2 + ["refer"] * 3


@on(*DMN)
@pytest.mark.parametrize("name", [5, "learned list", "codes"])
def test_dmn_reads_a_level_of_any_type(engine, name):
    book = book_for(name)
    values = [7, 1.5, 30.0, True, False, "True", "yes", "30", ""]
    applicants = as_stored(book, applicants_for(book)).sample(3, random_state=0)
    for column in columns_of(book, "category"):
        table = with_each_value(applicants, [column], values)
        assert_agrees(book, table, engine.answers(book, table))


@on("jpmml")
def test_text_for_a_number_is_refused_by_pmml(engine):
    with pytest.raises(Exception, match="n/a"):
        engine.answers(learn(two_groups(1, 2)), pd.DataFrame({"x": ["n/a"]}))


@on("pypmml")
@pytest.mark.parametrize("name", [2, "learned list", "learned points"])
def test_pypmml_reads_text_for_a_number_as_a_blank(engine, name):
    """It does so before the model sees the value. The docs warn of it."""
    book = book_for(name)
    applicants, numbers = approved_applicants(book, 5), columns_of(book, "number")
    answers = engine.answers(book, with_each_value(applicants, numbers, ["n/a"]))
    assert_agrees(book, with_each_value(applicants, numbers, [None]), answers)


@on(*PMML)
def test_text_for_a_boolean_is_refused_by_pmml(engine):
    with pytest.raises(Exception, match="maybe"):
        engine.answers(learn(two_groups(False, True)), pd.DataFrame({"x": ["maybe"]}))


@on(*PMML)
def test_pmml_reads_a_number_or_a_code_that_is_spelt_out(engine):
    for options in ({}, {"categorical": ["x"]}):
        book = learn(two_groups(1, 2.5), **options)
        applicants = pd.DataFrame({"x": ["1", "2.5", "3"]})
        assert_agrees(book, applicants, engine.answers(book, applicants))


@on("drools")
@pytest.mark.parametrize("name", BOOKS)
def test_drools_finds_no_fault_in_the_file(engine, name):
    """It does advise on style, as it does on every table whose hit policy is FIRST."""
    for message in engine.validate(book_for(name)):
        assert message["severity"] != "ERROR", message
        assert message["messageType"].startswith("DECISION_TABLE_"), message


@pytest.mark.parametrize("name", [0, 5, 8])
def test_dmn_fits_the_standards_schema(name, tmp_path):
    require(find_spec("xmlschema"), "xmlschema")
    import xmlschema

    export.to_dmn(book_for(name), tmp_path / "book.dmn")
    schema = xmlschema.XMLSchema(
        node_modules() / "dmn-moddle/resources/dmn/xsd/DMN13.xsd", allow="local"
    )
    assert list(schema.iter_errors(tmp_path / "book.dmn")) == []


def test_what_xml_cannot_hold_is_refused(tmp_path):
    book = learn(two_groups("a", "b\x07"))
    for write, name in ((export.to_pmml, "a.pmml"), (export.to_dmn, "a.dmn")):
        with pytest.raises(RulekitError, match="control character"):
            write(book, tmp_path / name)
    assert not list(tmp_path.iterdir())
