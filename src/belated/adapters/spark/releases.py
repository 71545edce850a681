"""What differs between the releases of Spark. A cluster brings its own, which pip never checks."""

import pyarrow as pa
import pyspark
from pyspark.sql import Column, functions

from belated.core.errors import ConfigError

_RELEASE = tuple(map(int, pyspark.__version__.split(".")[:2]))
if _RELEASE < (3, 5):
    raise ConfigError(f"This is Spark {pyspark.__version__}. Use Spark 3.5 or later.")

READS_CHECKPOINTS = _RELEASE >= (4, 0)


def check_streams_work() -> None:
    """Older Sparks slice a key's rows at floats, which pyarrow refuses from release 26 on."""
    if _RELEASE < (4, 2) and int(pa.__version__.partition(".")[0]) >= 26:
        raise ConfigError(
            f"Spark {pyspark.__version__} cannot run a stream with pyarrow {pa.__version__}. On "
            'the driver and the executors, run: pip install "pyarrow<26"'
        )


def try_cast(sql: str, type: str) -> Column:
    """As SQL, since a `Column` has this method only from Spark 4.0 on."""
    return functions.expr(f"try_cast({sql} as {type})")


def valid_utf8(text: Column) -> Column:
    """With U+FFFD for broken bytes. From Spark 4.0 on, `decode` fails at them."""
    if _RELEASE >= (4, 0):
        return functions.make_valid_utf8(text)
    return functions.decode(text.cast("binary"), "UTF-8")
