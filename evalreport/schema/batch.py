"""Validated, encoded rows. Later layers never see raw labels or validate again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from evalreport.schema.tag_sequences import TagSequences
from evalreport.utils.types import Array, FloatArray, Label

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SliceValue = Label | None
"""A value of a slice column, where None is a missing value."""

# The outcome code of a (row, label) pair in a multilabel task: 2 × true + predicted.
FALSE_POSITIVE = 1
FALSE_NEGATIVE = 2
TRUE_POSITIVE = 3

_MEASUREMENT_PREFIX = "measurements_of_"

_UNMEASURED_PREFIX = "unmeasured_"


_SparseOutcomesT = TypeVar("_SparseOutcomesT", bound="SparseOutcomes")


def _take_array_rows(array: Array, rows: Array | slice) -> Array:
    """Return `array[rows]` for integer indices or a slice."""
    if isinstance(rows, np.ndarray) and array.flags.c_contiguous:
        return array.take(rows, axis=0)  # Several times as fast as indexing.
    return array[rows]


@dataclass(frozen=True)
class ClassPairs:
    """The true and the predicted class index of each row."""

    truth: Array
    predicted: Array

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.truth)

    @property
    def stored_value_count(self) -> int:
        """The number of stored outcomes: one pair per row."""
        return len(self.truth)

    def select_rows(self, rows: Array | slice) -> ClassPairs:
        """Return the outcomes at `rows`, which are integer indices or a slice."""
        return ClassPairs(
            _take_array_rows(self.truth, rows), _take_array_rows(self.predicted, rows)
        )

    @classmethod
    def concatenate(cls, parts: Sequence[ClassPairs]) -> ClassPairs:
        """Return the rows of `parts`, in order."""
        return cls(
            np.concatenate([part.truth for part in parts]),
            np.concatenate([part.predicted for part in parts]),
        )

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays to store, by their keys in predictions.npz."""
        return {"y": self.truth, "y_pred": self.predicted}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> ClassPairs:
        """Return the outcomes that `to_arrays` stored in `arrays`."""
        return cls(arrays["y"], arrays["y_pred"])


@dataclass(frozen=True)
class NumericPairs:
    """The true and the predicted number of each row, as finite float64 values."""

    truth: FloatArray
    predicted: FloatArray

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.truth)

    @property
    def stored_value_count(self) -> int:
        """The number of stored outcomes: one pair per row."""
        return len(self.truth)

    def compute_errors(self) -> FloatArray:
        """Return each row's prediction minus its true value."""
        return self.predicted - self.truth

    def select_rows(self, rows: Array | slice) -> NumericPairs:
        """Return the outcomes at `rows`, which are integer indices or a slice."""
        return NumericPairs(*(_take_array_rows(column, rows) for column in vars(self).values()))

    @classmethod
    def concatenate(cls, parts: Sequence[NumericPairs]) -> NumericPairs:
        """Return the rows of `parts`, in order."""
        return cls(**concatenate_batches([vars(part) for part in parts]))

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays to store, by their keys in predictions.npz."""
        return {"true_values": self.truth, "predicted_values": self.predicted}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> NumericPairs:
        """Return the outcomes that `to_arrays` stored in `arrays`."""
        return cls(arrays["true_values"], arrays["predicted_values"])


@dataclass(frozen=True)
class SparseOutcomes:
    """Outcomes stored as a sparse matrix with one row per sampling unit."""

    table: csr_array[Any]

    def __len__(self) -> int:
        """Return the number of rows."""
        return self.table.shape[0]

    @property
    def stored_value_count(self) -> int:
        """The number of stored outcomes: the explicit entries of `table`."""
        return self.table.nnz

    def select_rows(self: _SparseOutcomesT, rows: Array | slice) -> _SparseOutcomesT:
        """Return the outcomes at `rows`, which are integer indices or a slice."""
        return type(self)(self.table[rows])

    @classmethod
    def concatenate(
        cls: type[_SparseOutcomesT], parts: Sequence[_SparseOutcomesT]
    ) -> _SparseOutcomesT:
        """Return the rows of `parts`, in order."""
        from scipy import sparse

        return cls(sparse.csr_array(sparse.vstack([part.table for part in parts])))

    def to_arrays(self) -> dict[str, Array]:
        """Return the CSR components of `table`, by their keys in predictions.npz."""
        table = self.table
        return {
            "data": table.data,
            "indices": table.indices,
            "indptr": table.indptr,
            "shape": np.array(table.shape),
        }

    @classmethod
    def from_arrays(cls: type[_SparseOutcomesT], arrays: Mapping[str, Array]) -> _SparseOutcomesT:
        """Return the outcomes that `to_arrays` stored. Invalid ones raise `ValueError`."""
        from scipy import sparse

        row_count, column_count = arrays["shape"]
        table = sparse.csr_array(
            (arrays["data"], arrays["indices"], arrays["indptr"]), shape=(row_count, column_count)
        )
        table.check_format()
        return cls(table)


@dataclass(frozen=True)
class LabelSets(SparseOutcomes):
    """The outcome code of each (row, label) pair, shape (n_rows, n_labels).

    True negatives are the implicit zeros, apart from the pairs in `unmeasured`.
    """

    unmeasured: csr_array[Any] | None = None
    """True for each pair whose true value is unknown. None if every pair is measured."""

    def select_rows(self, rows: Array | slice) -> LabelSets:
        """Return the outcomes at `rows`, which are integer indices or a slice."""
        return LabelSets(
            self.table[rows], None if self.unmeasured is None else self.unmeasured[rows]
        )

    @classmethod
    def concatenate(cls, parts: Sequence[LabelSets]) -> LabelSets:
        """Return the rows of `parts`, in order."""
        from scipy import sparse

        outcomes = super().concatenate(parts)
        if all(part.unmeasured is None for part in parts):
            return outcomes
        masks = [
            sparse.csr_array(part.table.shape, dtype=bool)
            if part.unmeasured is None
            else part.unmeasured
            for part in parts
        ]
        return cls(outcomes.table, sparse.csr_array(sparse.vstack(masks)))

    def to_arrays(self) -> dict[str, Array]:
        """Return the CSR components of both matrices, by their keys in predictions.npz."""
        mask = {} if self.unmeasured is None else SparseOutcomes(self.unmeasured).to_arrays()
        return super().to_arrays() | {_UNMEASURED_PREFIX + key: mask[key] for key in mask}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> LabelSets:
        """Return the outcomes that `to_arrays` stored. Invalid ones raise `ValueError`."""
        mask = {
            key.removeprefix(_UNMEASURED_PREFIX): array
            for key, array in arrays.items()
            if key.startswith(_UNMEASURED_PREFIX)
        }
        unmeasured = SparseOutcomes.from_arrays(mask).table if mask else None
        return cls(SparseOutcomes.from_arrays(arrays).table, unmeasured)


@dataclass(frozen=True)
class MaskCounts(SparseOutcomes):
    """The flattened confusion matrix of each image in pixels, shape (n_images, n_cells).

    The cell index is true × (n_classes + 1) + predicted, where predicted may be "no class".
    """

    background_index: int | None = None
    """The class that an image's mean IoU leaves out."""
    predicts_ignored_label: bool = False
    """Whether the model predicted `ignore_label` for any pixel of the input."""
    measurements: dict[str, FloatArray] = field(default_factory=dict)
    """The metrics that need the masks, by key, with shape (n_images, n_classes) or (n_images,)."""
    diagonals: FloatArray | None = None
    """The length of each image's diagonal, if surface distances were measured."""

    def select_rows(self, rows: Array | slice) -> MaskCounts:
        """Return the images at `rows`, which are integer indices or a slice."""
        return replace(
            self,
            table=self.table[rows],
            measurements=take_rows(self.measurements, rows),
            diagonals=take_rows(self.diagonals, rows),
        )

    @classmethod
    def concatenate(cls, parts: Sequence[MaskCounts]) -> MaskCounts:
        """Return the images of `parts`, in order."""
        return replace(
            super().concatenate(parts),
            background_index=parts[0].background_index,
            predicts_ignored_label=any(part.predicts_ignored_label for part in parts),
            measurements=concatenate_batches([part.measurements for part in parts]),
            diagonals=concatenate_batches([part.diagonals for part in parts]),
        )

    def to_arrays(self) -> dict[str, Array]:
        """Return the counts and the measurements, by their keys in predictions.npz."""
        arrays = super().to_arrays()
        arrays |= {_MEASUREMENT_PREFIX + key: values for key, values in self.measurements.items()}
        if self.background_index is not None:
            arrays["background_index"] = np.array(self.background_index)
        if self.diagonals is not None:
            arrays["diagonals"] = self.diagonals
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> MaskCounts:
        """Return the outcomes that `to_arrays` stored. Invalid ones raise `ValueError`."""
        background_index = arrays.get("background_index")
        return replace(
            super().from_arrays(arrays),
            background_index=None if background_index is None else int(background_index),
            measurements={
                key.removeprefix(_MEASUREMENT_PREFIX): values
                for key, values in arrays.items()
                if key.startswith(_MEASUREMENT_PREFIX)
            },
            diagonals=arrays.get("diagonals"),
        )


Outcomes = ClassPairs | NumericPairs | LabelSets | MaskCounts | TagSequences


@dataclass(frozen=True)
class Scores:
    """Encoded scores, with `values` of shape (n_rows, n_columns)."""

    values: Array
    """A column per `InputSchema.scored_classes`, or one column of multiclass confidence."""
    row_max: Array | None = None
    """For multiclass logits: the maximum of each row."""
    log_normalizer: FloatArray | None = None
    """The log-softmax is `values - row_max - log_normalizer`. Not storing it saves a copy."""


@dataclass(frozen=True)
class SliceColumn:
    """A dictionary-encoded slice column: row i has the value `values[codes[i]]`."""

    values: tuple[SliceValue, ...]
    codes: Array
    fine_codes: Array | None = None
    """For a binned numeric column: each row's bin index among `SliceBinning.fine_edges`."""
    days: Array | None = None
    """For a date column, whose values are months: a number for each row's day, or NaN."""


@dataclass(frozen=True)
class Pixels:
    """The labeled pixels of a sequence of images, concatenated in image order."""

    rows: Batch
    pixel_counts: Array
    """The number of labeled pixels in each image."""

    def select_images(self, selection: Array | slice) -> Pixels:
        """Return the pixels of the images at `selection`, integer indices or a slice."""
        sizes = self.pixel_counts[selection]
        shifts = self.pixel_counts.cumsum()[selection] - sizes.cumsum()
        pixel_indices = np.repeat(shifts, sizes) + np.arange(sizes.sum())
        return Pixels(take_rows(self.rows, pixel_indices), sizes)


@dataclass(frozen=True)
class Batch:
    """Encoded outcomes and optional columns, each with one entry per row or image."""

    outcomes: Outcomes
    scores: Scores | None = None
    weights: FloatArray | None = None
    ids: Array | None = None
    slices: dict[str, SliceColumn] | None = None
    input_indices: Array | None = None
    """The index of each row in the input, if some rows were ignored."""
    pixels: Pixels | None = None
    """For masks with scores."""
    ignored_count: int = 0
    """The number of rows or pixels that were dropped because of `ignore_label`."""
    metric_terms: dict[str, Array] | None = None
    """In a record: each row's term in each score-based mean metric, such as log loss."""
    groups: Array | None = None
    """Integer group keys. Rows with equal keys are not independent."""
    folds: Array | None = None
    fp_costs: FloatArray | None = None
    fn_costs: FloatArray | None = None
    is_newly_wrong: Array | None = None
    """In a record: whether a paired baseline got the row right and this model did not."""
    all_scores: Array | None = None
    """In a record: rows × classes, if a custom metric needs them."""
    gate_slices: dict[str, SliceColumn] | None = None
    """The slice columns that gates name, with no value pooled or left out. Never stored."""
    sensitive_features: dict[str, SliceColumn] | None = None
    """Like `gate_slices`, these have no value pooled, and are never stored."""

    def __len__(self) -> int:
        """Return the number of rows or images."""
        return len(self.outcomes)

    @property
    def class_pairs(self) -> ClassPairs:
        """The outcomes of a batch that is known to have one true and predicted class per row."""
        if not isinstance(self.outcomes, ClassPairs):
            raise TypeError(f"Expected ClassPairs outcomes; got {type(self.outcomes).__name__}.")
        return self.outcomes

    @property
    def numeric_pairs(self) -> NumericPairs:
        """The outcomes of a batch that is known to have one true and predicted number per row."""
        if not isinstance(self.outcomes, NumericPairs):
            raise TypeError(f"Expected NumericPairs outcomes; got {type(self.outcomes).__name__}.")
        return self.outcomes

    def get_scored_rows(self) -> Batch | None:
        """Return the rows that have scores: this batch, the pixels of its images, or None.

        Each pixel gets the weight of its image, if the batch has weights.
        """
        if self.pixels is None:
            return None if self.scores is None else self
        if self.weights is None:
            return self.pixels.rows
        return replace(self.pixels.rows, weights=np.repeat(self.weights, self.pixels.pixel_counts))


_RowsT = TypeVar("_RowsT")


def take_rows(rows: _RowsT, selection: Array | slice) -> _RowsT:
    """Return the rows of a batch, or of any of its fields, at integer indices or a slice.

    Any value without rows, such as None or `ignored_count`, is returned unchanged.
    """
    if rows is None:  # Most fields of a batch are.
        return rows
    part: Any = rows
    if isinstance(part, np.ndarray):
        part = _take_array_rows(part, selection)
    elif isinstance(part, dict):
        part = {name: take_rows(value, selection) for name, value in part.items()}
    elif isinstance(part, Outcomes):
        part = part.select_rows(selection)
    elif isinstance(part, Pixels):
        part = part.select_images(selection)
    elif isinstance(part, Batch | Scores | SliceColumn):
        part = type(part)(**take_rows(vars(part), selection))
    result: _RowsT = part
    return result


def concatenate_batches(parts: Sequence[Any]) -> Any:
    """Concatenate batches, or one field of each, along the rows. Integer counts are summed.

    If the first part is None, the result is None. Slice columns are recoded to their joint values.
    """
    first = parts[0]
    if len(parts) == 1 or first is None:
        return first
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    if isinstance(first, int):
        return sum(parts)
    if isinstance(first, dict):
        return {name: concatenate_batches([part[name] for part in parts]) for name in first}
    if isinstance(first, SliceColumn):
        code_by_value: dict[SliceValue, int] = {}
        codes = [
            np.array(
                [code_by_value.setdefault(value, len(code_by_value)) for value in part.values],
                np.int32,
            )[part.codes]
            for part in parts
        ]
        fine_codes = concatenate_batches([part.fine_codes for part in parts])
        days = None
        if any(part.days is not None for part in parts):  # A part may have only missing dates.
            days = np.concatenate(
                [
                    np.full(len(part.codes), np.nan, np.float32) if part.days is None else part.days
                    for part in parts
                ]
            )
        return SliceColumn(tuple(code_by_value), np.concatenate(codes), fine_codes, days)
    if isinstance(first, Outcomes):
        return first.concatenate(parts)
    return type(first)(**concatenate_batches([vars(part) for part in parts]))
