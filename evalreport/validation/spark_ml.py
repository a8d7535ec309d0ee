"""Decode the class indices of a model that was trained on Spark ML's `StringIndexer` output."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalreport.utils.types import Label
from evalreport.validation.evidence import is_more_accurate

_UNSEEN_LABEL = "__unknown"


@dataclass(frozen=True)
class StringIndexing:
    """The mapping from a `StringIndexer`'s indices to classes."""

    classes: pa.Array
    """The classes in index order, which is also the order of the score columns."""
    sources: dict[str, str]
    """For each column to replace, the column that holds its class indices."""
    has_unseen_index: bool = False
    """Whether `handleInvalid="keep"` added an index, and a score column, after `classes`."""

    def decode(self, table: pa.Table) -> pa.Table:
        """Replace indices by classes, and drop the score column of the index for unseen labels."""
        classes = self.classes
        if self.has_unseen_index:
            is_text = pa.types.is_string(classes.type)
            unseen_label = _UNSEEN_LABEL if is_text else min(pc.min(classes).as_py(), 0) - 1
            classes = pa.concat_arrays([classes, pa.array([unseen_label], classes.type)])
            for index, name in enumerate(table.column_names):
                table = table.set_column(index, name, _drop_last_score(table[index], len(classes)))
        for name, source in self.sources.items():
            if name in table.column_names:
                decoded = classes.take(table[source].cast(pa.int64()))
                table = table.set_column(table.column_names.index(name), name, decoded)
        return table

    def build_labels_option(self) -> list[Label] | dict[Label, int]:
        """Return the value of the `labels` option.

        String classes are mapped to their indices, so that other options can use either form.
        """
        classes = self.classes.to_pylist()
        return (
            {label: index for index, label in enumerate(classes)}
            if isinstance(classes[0], str)
            else classes
        )


def find_string_indexing(
    metadata: Mapping[str, Mapping[str, Any]],
    label: str,
    prediction: str | None,
    read_sample: Callable[[list[str]], pa.Table],
) -> StringIndexing | None:
    """Return the indexing that applies to the label column, or None if there is none.

    Parameters
    ----------
    metadata : mapping
        Spark's metadata for each column.
    label, prediction : str
        The names of the label column and of the prediction column, which may be None.
    read_sample : callable
        Returns some rows of the named columns.
    """
    attributes = {name: entry.get("ml_attr", {}) for name, entry in metadata.items()}
    classes_by_column = {
        name: attribute["vals"] for name, attribute in attributes.items() if attribute.get("vals")
    }
    # Only a model's own output holds indices. `IndexToString` has decoded any other.
    index_prediction = prediction if "type" in attributes.get(prediction or "", {}) else None
    index_column = label if label in classes_by_column else None
    if index_column is None and classes_by_column:
        rows = read_sample(
            list(dict.fromkeys(filter(None, [label, index_prediction, *classes_by_column])))
        ).drop_null()
        index_column = next(
            (
                name
                for name in classes_by_column
                if _is_index_of_label(rows, name, classes_by_column[name], label)
            ),
            None,
        )
        if (
            index_column is not None
            and index_prediction
            and _predicts_raw_labels(rows, label, index_column, index_prediction)
        ):
            return None
    if index_column is None:
        return None
    sources = {label: index_column} | (
        {index_prediction: index_prediction} if index_prediction else {}
    )
    class_texts = classes_by_column[index_column]
    has_unseen_index = len(class_texts) > 1 and class_texts[-1] == _UNSEEN_LABEL
    return StringIndexing(
        _parse_classes(class_texts[:-1] if has_unseen_index else class_texts),
        sources,
        has_unseen_index,
    )


def _drop_last_score(column: pa.ChunkedArray, width: int) -> pa.Array | pa.ChunkedArray:
    """Drop the last entry of score vectors of length `width`, and renormalize probabilities.

    Any other column is returned unchanged.
    """
    if not pa.types.is_floating(getattr(column.type, "value_type", pa.null())):
        return column
    if pc.unique(pc.list_value_length(column)).drop_null().to_pylist() != [width]:
        return column
    scores = np.full((len(column), width), np.nan)
    scores[column.is_valid().to_numpy()] = pc.list_flatten(column).to_numpy().reshape(-1, width)
    kept = scores[:, :-1].copy()
    is_probability = (scores >= 0).all(axis=1) & np.isclose(scores.sum(axis=1), 1)
    # A row with all its probability on the dropped column becomes uniform.
    kept[is_probability & ~kept.any(axis=1)] = 1
    kept[is_probability] /= kept[is_probability].sum(axis=1, keepdims=True)
    return pa.FixedSizeListArray.from_arrays(kept.ravel(), width - 1).cast(pa.list_(pa.float64()))


def _parse_classes(class_texts: list[str]) -> pa.Array:
    """Return the classes, as integers if all are distinct integers. Spark stores them as text."""
    classes = pa.array(class_texts)
    is_number = pc.match_substring_regex(classes, r"^-?(0|[1-9]\d{0,14})(\.0)?$")
    if not pc.all(is_number).as_py() or len(set(map(float, class_texts))) < len(class_texts):
        return classes
    return classes.cast(pa.float64()).cast(pa.int64())


def _is_index_of_label(rows: pa.Table, column: str, class_texts: list[str], label: str) -> bool:
    """Return whether `column` holds the indices of the `label` column, and not of a feature."""
    pairs = zip(rows[column].to_pylist(), rows[label].to_pylist(), strict=True)
    return len(rows) > 0 and all(
        class_texts[int(index)].lower() in (str(value).lower(), _UNSEEN_LABEL)
        for index, value in pairs
    )


def _predicts_raw_labels(rows: pa.Table, label: str, index_column: str, prediction: str) -> bool:
    """Return whether the model was trained on the numeric labels instead of their indices.

    True only if the predictions match the labels significantly better than they match the indices.
    """
    raw_labels, indices, predicted = (
        rows[name].to_numpy() for name in (label, index_column, prediction)
    )
    if raw_labels.dtype.kind not in "iuf":
        return False
    return is_more_accurate(raw_labels == predicted, indices == predicted, indices.astype(np.intp))
