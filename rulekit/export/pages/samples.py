"""An evaluation's tables have rows for every sample. These helpers pick out those to show."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from rulekit.analysis.evaluation.result import Evaluation
from rulekit.book.figures import later_sample
from rulekit.export.palette import INK, STRONG
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import sample_name


class SampleLine(NamedTuple):
    """One sample's line in a chart."""

    rows: pd.DataFrame
    label: str
    colour: str
    style: str  # a matplotlib format string


def headline_rows(result: Evaluation, frame: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Give the rows of the sample behind the headline figures, and its name for use in a title.

    If `frame` has no rows for that sample, its last sample is used.
    """
    samples = list(frame["sample"].unique())
    sample = result.judged_on if result.judged_on in samples else samples[-1]
    return frame[frame["sample"] == sample], sample_name(sample or "").lower()


def sample_lines(book: RuleBook, frame: pd.DataFrame) -> Iterator[SampleLine]:
    """Give a dashed grey line for the main sample, and a solid dark one for the later sample."""
    styles = [(book.main_sample, STRONG[None], "--"), (later_sample(book), INK, "-")]
    for sample, colour, style in styles:
        rows = frame[frame["sample"] == sample]
        if len(rows):
            yield SampleLine(rows, sample_name(sample or ""), colour, style)
