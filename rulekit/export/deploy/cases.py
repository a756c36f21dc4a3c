"""Applicants with their right answers, against which a bank accepts its own deployment."""

import io

import pandas as pd

from rulekit._utils.values import spell
from rulekit.analysis.verification.edge_cases import as_stored, edge_applicants
from rulekit.export.table_writers import table_writer
from rulekit.io.tables import FileTable
from rulekit.rules import RuleBook
from rulekit.scoring.column_names import refuse_clashes
from rulekit.scoring.deciding import as_frame, decide

_FEWEST = 500
_NUMBER = "test_case"


def render_cases(book: RuleBook, suffix: str) -> bytes:
    applicants = as_stored(book, edge_applicants(book, _FEWEST)).drop_duplicates(ignore_index=True)
    answers = as_frame(decide(book.plan, applicants), applicants.index)
    expected = answers[list(book.plan.outputs)].add_prefix("expected_")
    refuse_clashes(applicants, [_NUMBER, *expected], "Rename it, and learn the book again.")
    if suffix == ".csv":  # so that the code 1 is not written 1.0
        applicants = applicants.astype(object).map(spell, na_action="ignore")
    cells = pd.concat([pd.Series(applicants.index + 1, name=_NUMBER), applicants], axis=1)
    with table_writer(file := io.BytesIO(), suffix) as write:
        write(FileTable(cells, applicants, ",", "."), expected)
    return file.getvalue()
