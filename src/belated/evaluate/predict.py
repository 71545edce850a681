"""A saved model's predictions for a table, with nothing learned."""

import warnings

import polars as pl

from belated.engine.model import Model, predict_table
from belated.evaluate.encode import feature_table
from belated.evaluate.predictions import answer_columns
from belated.io.features import UnusableColumnError, read_feature
from belated.io.read import Source, read_table
from belated.io.table import InputWarning


def predict_rows(model: Model, source: Source) -> pl.DataFrame:
    """`row`, `prediction` and `p_<class>`. Columns that the model does not know play no part."""
    table = read_table(source)
    features = {}
    for name in table.columns:
        try:
            features[name] = read_feature(table, name)
        except UnusableColumnError as error:
            # The file may well hold columns that the replay was told to ignore.
            warnings.warn(f"{error.problem} The column is left out.", InputWarning, stacklevel=2)
    answers = predict_table(model, feature_table(features, table.height))
    prediction, probabilities = answer_columns(answers)
    rows = pl.int_range(table.height, eager=True)
    return pl.DataFrame({"row": rows, "prediction": prediction, **probabilities})
