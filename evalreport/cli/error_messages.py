"""Translate the parameter names in error messages into the command's flags."""

from evalreport.schema.row_columns import ROW_COLUMNS
from evalreport.utils.errors import PYTHON_ONLY, InputError, render_message

_INPUT_DESCRIPTIONS = {
    "y": "the label column",
    "y_pred": "the prediction column",
    "scores": "the score input",
    **{column.option: f"the {column.flag} column" for column in ROW_COLUMNS},
    "counts": "the matrix",
    "costs": "the cost input",
}


def format_error_with_flags(error: InputError) -> str:
    """Return the message of `error` with flags in place of Python parameters."""
    return render_message(error.message, _format_flag)


def _format_flag(argument: str, value: str) -> str:
    """Return the command-line equivalent of the Python keyword `argument` with `value`.

    An input such as `y` without a `value` gives a description, and `PYTHON_ONLY` gives "".
    """
    if argument == PYTHON_ONLY:
        return ""
    if argument in _INPUT_DESCRIPTIONS and not value:
        return _INPUT_DESCRIPTIONS[argument]
    # These flags are repeatable, and have singular names.
    is_repeatable = argument in ("slices", "sensitive_features", "metrics")
    name = argument.removesuffix("s") if is_repeatable else argument
    flag = f"--{name.replace('_', '-')}"
    return flag if value in ("", "True", "...") else flag + " " + value.strip('"')
