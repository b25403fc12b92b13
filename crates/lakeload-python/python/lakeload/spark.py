"""Loads from Spark 4: executors write the files in parallel, and the driver makes one commit.

    lakeload.spark.register(spark)
    frame.write.format("lakeload").option("into", "web.events").mode("append").save()

Options have the names of `lakeload.load`'s keywords.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = ["register"]


def register(spark: "SparkSession") -> None:
    """Adds the format "lakeload" to a session. The package must be on the executors too."""
    from ._spark import Source

    spark.dataSource.register(Source)
