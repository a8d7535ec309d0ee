"""The fingerprint that identifies a test set."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from evalreport.schema.task import Task


@dataclass(frozen=True)
class ClassFingerprint:
    """The summary of one class that occurs in the true labels."""

    name: str
    """For display."""
    count: int | None
    """Rows or pixels. None for a weighted report of format version 1 or 2."""
    weight_share: float
    checksum_rank: int | None = None
    """The rank of its ids' checksum among the classes'. It ties the label to `class_digest`."""
    alias: str | None = None
    """Its other name, where `labels` was a mapping."""


@dataclass(frozen=True)
class IdFingerprint:
    """One-way digests over all rows. None covers a single class, which may have only one row."""

    id_digest: str
    class_digest: str
    """The digest of the partition of the ids into classes, independent of the classes' names."""
    weight_projections: tuple[float, ...]


@dataclass(frozen=True)
class DatasetFingerprint:
    """What identifies a test set, whatever its row order and the model's predictions."""

    task: Task
    unit_count: int
    """Rows or images."""
    classes: dict[str, ClassFingerprint]
    """By `get_label_key`."""
    ids: IdFingerprint | None = None
    targets: IdFingerprint | None = None
    """For numeric targets: the same digests, with each row's target in place of its id."""

    @property
    def digest(self) -> str:
        """Sixteen hexadecimal digits that cover the ids, the true labels and the counts.

        It is for display and search. It omits the weights, and differs between evaluations with
        and without ids, so only `find_test_set_difference` decides whether test sets are the same.
        """
        classes = sorted(
            (key, summary.count, summary.checksum_rank) for key, summary in self.classes.items()
        )
        id_digests = self.ids and (self.ids.id_digest, self.ids.class_digest)
        labels = self.targets.id_digest if self.targets else classes
        return compute_digest([self.task.name, self.unit_count, labels, id_digests])


def compute_digest(value: Any) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 hash of `value` as JSON."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
