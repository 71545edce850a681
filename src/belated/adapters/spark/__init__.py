"""Fleets of models on Spark, one `Model` for each key. See docs/spark.md."""

from importlib.util import find_spec

from belated.core.extras import MissingExtraError, require_extra

require_extra("spark", "pyspark")
if not (find_spec("pandas") and find_spec("pyarrow")):  # the extra would replace a provided Spark
    raise MissingExtraError(
        'Spark is installed, but not all that it needs. Run: pip install "pandas<3" "pyarrow<26"'
    )

# ruff: noqa: E402
from belated.adapters.spark.batch import Backtest, backtest, replay
from belated.adapters.spark.fleet import Fleet
from belated.adapters.spark.streaming import read_checkpoint, stream

__all__ = ["Backtest", "Fleet", "backtest", "read_checkpoint", "replay", "stream"]
