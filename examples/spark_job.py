"""Learn from a Spark table by way of a sample, then count, monitor and score it in Spark."""

from pyspark.sql import SparkSession

import rulekit

spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate()
loans = spark.read.csv("examples/credit_data.csv", header=True, inferSchema=True)
train, test = loans.randomSplit([0.7, 0.3], seed=0)

sample = rulekit.draw_sample(train, "Status", rows=2000)
book = rulekit.learn(
    sample, target="Status", bad="bad", exclude=["Marital"], weight="draw_weight", max_rules=10
)
result = rulekit.evaluate(book, train=train, test=test)
print(result.book, result, rulekit.monitor(result.book, test), sep="\n\n")

result.book.apply(test).groupBy("decision").count().show()
spark.stop()
