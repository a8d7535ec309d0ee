"""The errors that users catch.

A message names arguments through `mark_argument`, so that each entry point can use its own syntax:
`pos_label='spam'` in Python is `--pos-label 'spam'` on the command line.
"""

import re
from collections.abc import Callable
from typing import Any

ArgumentFormatter = Callable[[str, str], str]
"""Formats an argument's name and its value, which may be empty, for one entry point."""

PYTHON_ONLY = "python only"
# Unicode reserves these three characters for a program's internal use.
_ARGUMENT_MARKER = re.compile("\ufdd0([^\ufdd1]*)\ufdd1([^\ufdd2]*)\ufdd2")


def mark_argument(argument: str, value: object = None) -> str:
    """Return a marker for an argument and its optional value, to embed in an error message.

    A `value` of None is omitted, `...` is shown as "...", and any other as its repr.
    """
    if value is None:
        value_text = ""
    elif value is ...:
        value_text = "..."
    else:
        value_text = repr(value)
    return f"\ufdd0{argument}\ufdd1{value_text}\ufdd2"


def mark_choice(argument: str, choice: str) -> str:
    """Return a marker for an argument with a fixed choice, such as `task="multilabel"`."""
    return f'\ufdd0{argument}\ufdd1"{choice}"\ufdd2'


def mark_python_only(advice: str) -> str:
    """Return a marker for message text that the command line omits."""
    return f"\ufdd0{PYTHON_ONLY}\ufdd1{advice}\ufdd2"


def format_python_argument(argument: str, value: str) -> str:
    """Format a marked argument in Python syntax, such as `pos_label='spam'`.

    An empty `value` gives the name alone, and `PYTHON_ONLY` gives `value` alone. "slices" and
    "sensitive_features" are subscripted, as in `slices['age']`.
    """
    if argument == PYTHON_ONLY:
        return value
    if argument in ("slices", "sensitive_features") and value:
        return f"{argument}[{value}]"
    return f"{argument}={value}" if value else argument


def render_message(message: str, formatter: ArgumentFormatter = format_python_argument) -> str:
    """Replace each argument marker in `message` by the text that `formatter` returns."""
    return _ARGUMENT_MARKER.sub(lambda marker: formatter(*marker.groups()), message)


Y, Y_PRED, SCORES, LABELS = map(mark_argument, ("y", "y_pred", "scores", "labels"))


class InputError(ValueError):
    """The input cannot be evaluated as given. The message names the cause and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(render_message(message))
        self.message = message
        """The message with its argument markers intact, for `render_message`."""


class ReportNotFoundError(InputError):
    """A run has no report under the requested name, as is usual for a sweep's parent run."""


class TemplateError(InputError):
    """A template in `template_directory` failed. The message names its file and line."""

    report: Any = None
    """The report, if it was logged with the built-in templates instead."""


class UploadError(RuntimeError):
    """The upload to the tracker failed. The message names a local copy of the report."""
