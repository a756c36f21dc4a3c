"""Spark is slow to read and bin a number, so it codes the rows once, and keeps the codes."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace

from rulekit.io.database.tables import SparkTable
from rulekit.learning.in_engine.codings import BinnedNumber, CodedRows, Codes
from rulekit.scoring.sql.stages import Stages


@contextlib.contextmanager
def cached_in_spark(rows: CodedRows) -> Iterator[CodedRows]:
    """Give the same rows from a cache that lasts for the block. Other engines' are left alone."""
    remote = rows.remote
    if not isinstance(remote, SparkTable):
        yield rows
        return
    kept = {"outcome": rows.outcome, "weight": rows.weight or "1", "chance": rows.chance or "0"}
    read, codes, splits = dict(kept), [], {}
    for index, coding in enumerate(rows.codings):
        if isinstance(coding, BinnedNumber) and coding.edges:
            read[f"value{index}"] = coding.value
            # Spark's bins hold their lower edge, and ours their upper.
            edges = [math.nextafter(float(edge), math.inf) for edge in coding.edges]
            splits[index] = [-math.inf, *edges, math.inf]
            codes.append(replace(coding, value=f"value{index}").code_given(f"bin{index}"))
        else:
            read[f"value{index}"] = coding.code
            codes.append(f"value{index}")

    with remote.sql_name() as table:
        with_clause, last_stage = rows.stages.chain(table)
        items = ", ".join(f"{value} AS {name}" for name, value in read.items())
        frame = remote.frame_of(
            f"{with_clause}\nSELECT {items} FROM {last_stage} WHERE {rows.counts}"
        )
        if splits:
            # A CASE for every bin would pass the size of code that Spark can compile.
            from pyspark.ml.feature import Bucketizer

            frame = Bucketizer(
                splitsArray=list(splits.values()),
                inputCols=[f"value{index}" for index in splits],
                outputCols=[f"bin{index}" for index in splits],
                handleInvalid="keep",
            ).transform(frame)
        coded = [f"CAST({code} AS INT) AS code{index}" for index, code in enumerate(codes)]
        frame = frame.selectExpr(*kept, *coded).persist()
        try:
            yield CodedRows(
                SparkTable(frame),
                Stages(remote.dialect),
                [Codes(f"code{index}", each.n_codes) for index, each in enumerate(rows.codings)],
                counts="1 = 1",
                outcome="outcome",
                weight=rows.weight and "weight",
                chance=rows.chance and "chance",
            )
        finally:
            frame.unpersist()
