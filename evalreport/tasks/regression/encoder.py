"""How regression validates and encodes input."""

from typing import Any

import numpy as np

from evalreport.schema.batch import Batch, NumericPairs
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options
from evalreport.utils.errors import SCORES, Y_PRED, InputError, Y, mark_argument, mark_choice
from evalreport.utils.types import FloatArray
from evalreport.validation import arrays
from evalreport.validation.encoder import EncodedRows, ModelOutputs, TaskEncoder

_TASK = mark_choice("task", "regression")
_CLASS_OPTIONS = ("labels", "class_names", "pos_label", "threshold")
# The variance of a squared error has fourth powers, which must stay within float64's range.
_MAX_MAGNITUDE = float(np.finfo(np.float32).max)


class RegressionEncoder(TaskEncoder):
    """The encoder of rows that each have one true and one predicted number."""

    outcomes_type = NumericPairs
    input_sources = frozenset({"chunked_table", "spark"})

    def build_fixed_schema(self, options: Options) -> InputSchema:
        """Return the schema with no classes. Raise `InputError` for an option that needs them."""
        for option in _CLASS_OPTIONS:
            if options.get(option) is not None:
                raise InputError(
                    f"{mark_argument(option)} is for classes, and {_TASK} has none. Omit it."
                )
        return InputSchema(self, (), (), ignore_label=_parse_ignored_value(options))

    def encode(
        self, outputs: ModelOutputs, options: Options, schema: InputSchema | None, *, streamed: bool
    ) -> EncodedRows:
        """Encode each row whose `y` is not `ignore_label` as a pair of finite numbers."""
        schema = schema or self.build_fixed_schema(options)
        if outputs.scores is not None:
            raise InputError(
                f"{_TASK} takes no {SCORES}. Pass the predicted numbers as {Y_PRED}, and leave "
                f"{SCORES} out."
            )
        truth = _read_numbers(outputs.y, Y)
        arrays.reject_multiple_outputs(outputs.y_pred, len(truth), Y_PRED)
        predicted = _read_numbers(outputs.y_pred, Y_PRED)
        arrays.check_length(Y_PRED, len(predicted), len(truth))
        is_labeled = True if schema.ignore_label is None else truth != schema.ignore_label
        for values, argument in (truth, Y), (predicted, Y_PRED):
            _validate_magnitudes(values, is_labeled, argument)
        pairs = NumericPairs(truth, predicted)
        if np.all(is_labeled):
            return EncodedRows(schema, Batch(pairs), len(truth), None)
        row_indices = np.flatnonzero(is_labeled)
        ignored_count = len(truth) - len(row_indices)
        if not len(row_indices):
            raise arrays.EmptyInputError(
                f"Every row of {Y} has the ignored value. Check {mark_argument('ignore_label')}.",
                ignored_count,
            )
        batch = Batch(
            pairs.select_rows(row_indices), input_indices=row_indices, ignored_count=ignored_count
        )
        return EncodedRows(schema, batch, len(truth), None)


def _parse_ignored_value(options: Options) -> int | float | None:
    """Return the `ignore_label` option as a finite number, or None if it is not set."""
    if (value := options.get("ignore_label")) is None:
        return None
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = np.nan
    if not np.isfinite(number):
        raise InputError(
            f"With {_TASK}, {mark_argument('ignore_label')} must be a finite number; got "
            f"{value!r}. Drop the rows with a missing target instead."
        )
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _read_numbers(value: Any, argument: str) -> FloatArray:
    """Return a float64 copy of `value`, of shape (n_rows,)."""
    numbers = arrays.as_floats(value, argument)
    if numbers.size != len(numbers):
        raise InputError(
            f"{argument} has shape {numbers.shape}, but {_TASK} takes one number for each row. "
            "Evaluate each output separately."
        )
    return np.array(numbers.reshape(-1), dtype=np.float64)


def _validate_magnitudes(values: FloatArray, is_labeled: Any, argument: str) -> None:
    """Raise `RowError` if a labeled row of `values` is NaN, infinite or too large."""
    is_invalid = ~(np.abs(values) <= _MAX_MAGNITUDE) & is_labeled
    if not is_invalid.any():
        return
    fix = "Correct or drop those rows."
    arrays.reject_rows(is_invalid & np.isnan(values), argument, "is missing or NaN", fix)
    arrays.reject_rows(is_invalid & np.isinf(values), argument, "is infinite", fix)
    problem = f"has a magnitude above {_MAX_MAGNITUDE:.2g}"
    arrays.reject_rows(is_invalid, argument, problem, "Rescale the values.")
