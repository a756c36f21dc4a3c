"""Learning where the table lives.

python benchmarks/engines.py [spark] [duckdb]
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

from datasets import made_up_loans
from timing import peak_bytes, race, report

import rulekit
from rulekit.model.nodes import depths

SPARK_ROWS = 1_000_000
DUCKDB_MILLIONS = 20


def beside_mllib(folder: Path) -> None:
    """MLlib grows level by level, so it is given the depth of our tree, and our other limits."""
    from pyspark.ml.classification import DecisionTreeClassifier
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession

    made_up_loans(SPARK_ROWS).to_parquet(folder / "loans.parquet", row_group_size=100_000)
    settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    settings |= {"spark.sql.shuffle.partitions": "2", "spark.driver.memory": "4g"}
    spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    loans = spark.read.parquet(str(folder / "loans.parquet"))
    inputs = [name for name in loans.columns if name != "bad"]

    def ours() -> rulekit.RuleBook:
        return rulekit.learn(loans, target="bad", bad=1)

    def mllib(depth: int) -> None:
        # MLlib takes no blanks.
        rows = VectorAssembler(inputCols=inputs, outputCol="features").transform(
            loans.fillna(-99.0)
        )
        limits = {"maxDepth": depth, "maxBins": 64, "minInstancesPerNode": SPARK_ROWS // 100}
        DecisionTreeClassifier(labelCol="bad", impurity="entropy", **limits).fit(rows)

    depth = max(depths(ours().tree))
    contenders = {"rulekit": ours, f"MLlib, {depth} deep": lambda: mllib(depth)}
    contenders["MLlib, 5 deep"] = lambda: mllib(5)
    report(f"Spark on two cores, {SPARK_ROWS:,} x 30 from Parquet", race(contenders, rounds=2))
    spark.stop()


def in_duckdb(folder: Path) -> None:
    """DuckDB runs in this process, so the resident size counts its memory with ours."""
    import duckdb

    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false")
    for part in range(DUCKDB_MILLIONS * 10):
        made_up_loans(100_000, seed=part).to_parquet(
            folder / f"{part}.parquet", use_dictionary=False
        )
    connection.execute(f"CREATE VIEW loans AS FROM read_parquet('{folder}/*.parquet')")
    table = rulekit.DatabaseTable(connection, "loans")
    start = time.perf_counter()
    own = peak_bytes(lambda: rulekit.learn(table, target="bad", bad=1))
    taken, resident = (
        time.perf_counter() - start,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    )
    print(
        f"DuckDB, {DUCKDB_MILLIONS},000,000 x 30 from Parquet: {taken:.0f} s; {own / 1e6:.0f} MB "
        f"allocated by Python, and {resident / 1024:.0f} MB resident with DuckDB"
    )


if __name__ == "__main__":
    jobs = {"duckdb": in_duckdb, "spark": beside_mllib}
    for name in sys.argv[1:] or jobs:
        with tempfile.TemporaryDirectory() as scratch:
            jobs[name](Path(scratch))
