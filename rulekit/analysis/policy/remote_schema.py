"""A policy is read here for a table in a database or Spark, as `prepare` reads it in memory."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from rulekit._utils.progress import step
from rulekit._utils.values import as_labels
from rulekit.analysis.policy.remote_hits import Grouping, RemoteHits
from rulekit.database.describing import Question
from rulekit.database.tables import Remote
from rulekit.io.tables.dates import holds_segments
from rulekit.learning.in_engine.rows import read_written
from rulekit.learning.settings import Settings
from rulekit.learning.written_columns import (
    refuse_limits_off_scale,
)
from rulekit.model.schema import Schema
from rulekit.rules import Rule


@dataclass(frozen=True)
class RemotePrepared:
    """A policy and its columns. `source` is the table as it was given."""

    schema: Schema
    settings: Settings
    policy: tuple[Rule, ...]
    source: Any


def prepare_remote(
    table: Any, remote: Remote, settings: Settings, by: str | None
) -> tuple[RemotePrepared, RemoteHits]:
    """Describe the outcome, `by` and the columns that the policy names, and count the hits."""
    step("Describing the columns where they are")
    groups = Question(by, "months") if by else None
    written = read_written(remote, settings, also=[groups] if groups else [], learns=False)
    schema, parser, policy = written.schema, written.parser, written.policy
    grouping = None
    if groups:
        cells = written.answers[groups].cells
        grouping = Grouping(groups.column, not holds_segments(cells), as_labels(cells).spellings)
    hits = RemoteHits(schema, policy, remote, grouping)
    limited = {limit.column for limit in parser.limits if limit.has_percent_sign}
    quantiles = {name: pd.Series(hits.quantiles(name)) for name in limited}
    refuse_limits_off_scale(parser, quantiles)
    return RemotePrepared(schema, settings, policy, table), hits
