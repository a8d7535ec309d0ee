"""Reader for files of true × predicted classes: confusion matrices and cost matrices."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from evalreport.readers import cells
from evalreport.readers.column_names import MARGINS, normalize_name
from evalreport.readers.flags import Flags
from evalreport.readers.formats.opening import open_seekable_path, open_source
from evalreport.readers.formats.source import Source
from evalreport.readers.type_inference import LabelMapping, infer_label_mapping
from evalreport.utils.errors import InputError
from evalreport.validation.arrays import RowError
from evalreport.validation.matrix_axes import orient_matrix


def read_costs(path: Path, encoding: str) -> pd.DataFrame:
    """Read a cost matrix as the frame that `costs` accepts. A blank diagonal cell is 0."""
    with open_seekable_path(path) as file:
        source = open_source(file, Flags(matrix=True, encoding=encoding))
        costs = _read_frame(source, "--costs", is_counts=False)
    is_diagonal = costs.index.to_numpy()[:, None] == costs.columns.to_numpy()
    return costs.mask(is_diagonal & costs.isna(), 0)


def read_matrix(source: Source, explicit_labels: list[str]) -> tuple[pd.DataFrame, LabelMapping]:
    """Read a confusion matrix without its margins. A blank cell is 0."""
    counts = _read_frame(source, "--matrix", is_counts=True)
    for _ in ("rows", "columns"):
        is_margin = [
            normalize_name(name) in MARGINS and (row == counts.sum() - row).all()
            for name, row in zip(counts.index, counts.to_numpy(), strict=True)
        ]
        counts = counts[~np.array(is_margin)].T
    classes = infer_label_mapping([set(counts.index), set(counts.columns)], explicit_labels)
    counts = counts.rename(index=classes.parse_label, columns=classes.parse_label)
    if set(counts.index).isdisjoint(counts.columns):
        raise InputError(
            "--matrix requires the classes in the header and in the first column, but the two "
            "have none in common. Use the same class names in both, or omit --matrix."
        )
    return counts, classes


def _read_frame(source: Source, flag: str, *, is_counts: bool) -> pd.DataFrame:
    """Parse a matrix into a numeric frame whose rows are the true classes.

    The first column names the rows, unless every column is a class. Its header, the corner cell,
    is the name of the row axis.

    With `is_counts`, a blank cell is 0 and a value such as 1.234 is rejected. Otherwise a blank
    cell is NaN, and decimal commas are accepted.
    """
    if not (batches := list(source.read(source.header))):
        raise InputError("The matrix has a header and no rows. Add a row for each true class.")
    table = cells.decode_binary_columns(pa.concat_tables(batches), source.header)
    texts = pd.DataFrame(
        {name: cells.to_strings(table[name]).to_pandas() for name in source.header}
    )
    texts = texts.loc[(texts != "").any(axis=1), (texts != "").any()]
    if texts.shape[1] < 2:
        raise InputError(f"{flag} has fewer than two columns. Add a column for each class.")
    if (
        len(texts) == texts.shape[1]
        and texts.columns[0]
        and not set(texts.iloc[:, 0]) & set(texts.columns)
    ):
        texts.index = texts.columns
    else:
        texts = texts.set_index(texts.columns[0])
    texts = texts.replace("", "0") if is_counts else texts
    table = pa.table({name: texts[name].tolist() for name in texts})
    has_decimal_commas = not is_counts and bool(cells.find_decimal_comma_columns(table))
    numbers = {}
    try:
        for name, column in zip(table.column_names, table.columns, strict=True):
            if is_counts:
                cells.reject_thousands_separators(column, name)
            numbers[name] = cells.parse_numbers(
                column, name, decimal_commas=has_decimal_commas
            ).to_numpy()
    except RowError as error:
        raise InputError(
            f"In {flag}: {error.argument} {error.problem} in the row "
            f"{texts.index[error.row_indices[0]]!r}. Write each cell as a plain number, "
            "with the classes "
            "in the header and in the first column."
        ) from None
    return orient_matrix(pd.DataFrame(numbers, texts.index), flag)
