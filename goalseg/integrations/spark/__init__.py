"""The engine on Spark: `segment` for a DataFrame, and `watch` for a Structured Streaming source."""

from goalseg.extras import require

require("spark", "running on Spark")

from goalseg.integrations.spark.batch import segment  # noqa: E402
from goalseg.integrations.spark.streaming import watch  # noqa: E402

__all__ = ["segment", "watch"]
