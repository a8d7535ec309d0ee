"""per_class.csv, whose last column is the class's segment in logged metric keys."""

import csv
import io
import math
import re

from evalreport.metrics.key_segments import make_key_segments
from evalreport.results.report import Results

# What a spreadsheet would run as a formula. A plain negative number is not one.
_FORMULA = re.compile(r"(?!-?\d+$)\s*[=+\-@\t\r]")


def render_csv(results: Results) -> str:
    """Return the per-class metrics as CSV text, with an empty field for an undefined value."""
    schema, metric_values = results.schema, results.metric_values
    columns = metric_values.per_class | {"support": metric_values.get_support(schema)}
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(["label", "name", *columns, "key"])
    for label, name, key, *values in zip(
        schema.labels,
        schema.class_names,
        make_key_segments(schema.labels),
        *(column.tolist() for column in columns.values()),
        strict=True,
    ):
        numbers = ["" if math.isnan(value) else repr(value).removesuffix(".0") for value in values]
        writer.writerow(
            [_escape_field(str(label)), _escape_field(name), *numbers, _escape_field(key)]
        )
    return buffer.getvalue()


def _escape_field(text: str) -> str:
    """Escape NUL characters, and prefix an apostrophe if `text` would be read as a formula."""
    prefix = "'" if _FORMULA.match(text) else ""
    return prefix + text.replace("\0", r"\x00")
