"""Learn from a Spark table, and then count, monitor and score it, all in Spark."""

from pyspark.sql import SparkSession

import rulekit

spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate()
loans = spark.read.csv("examples/credit_data.csv", header=True, inferSchema=True)
train, test = loans.randomSplit([0.7, 0.3], seed=0)

book = rulekit.learn(
    train, target="Status", bad="bad", exclude=["Marital"], max_rules=6, overgrow=1
)
result = rulekit.evaluate(book, test=test)
print(result.book, result, rulekit.monitor(result.book, test), sep="\n\n")

result.book.apply(test).groupBy("decision").count().show()
spark.stop()
