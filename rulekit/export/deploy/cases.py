"""Test cases are applicants with their expected answers. A bank checks its deployment with them."""

import io

import pandas as pd

from rulekit._utils.values import spell
from rulekit.analysis.verification.edge_cases import as_stored, edge_applicants
from rulekit.export.table_writers import table_writer
from rulekit.io.tables import FileTable
from rulekit.scoring.adverse_reasons import adverse_reasons
from rulekit.scoring.deciding import as_frame, decide
from rulekit.scoring.plan import refuse_clashes
from rulekit.scoring.rule_book import RuleBook

_MIN_APPLICANTS = 500
_CASE_COLUMN = "test_case"


def render_cases(book: RuleBook, suffix: str) -> bytes:
    """Write a numbered row for each applicant, followed by its `expected_` columns."""
    applicants = as_stored(book, edge_applicants(book, _MIN_APPLICANTS))
    applicants = applicants.drop_duplicates(ignore_index=True)
    decisions = decide(book.plan, applicants)
    answers = as_frame(decisions, applicants.index)
    if book.reason_codes:
        answers = answers.assign(**adverse_reasons(book, decisions))
    expected = answers[[*book.plan.outputs, *book.plan.code_outputs]].add_prefix("expected_")
    refuse_clashes(applicants, [_CASE_COLUMN, *expected], "Rename it, and learn the book again.")
    if suffix == ".csv":
        # pandas would write the code 1 as 1.0.
        applicants = applicants.astype(object).map(spell, na_action="ignore")
    case_numbers = pd.Series(applicants.index + 1, name=_CASE_COLUMN)
    cells = pd.concat([case_numbers, applicants], axis=1)
    file = io.BytesIO()
    with table_writer(file, suffix) as write:
        write(FileTable(cells, applicants, delimiter=",", decimal="."), expected)
    return file.getvalue()
