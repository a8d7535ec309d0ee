"""The positives in each decile of a binary task's scores."""

from dataclasses import dataclass

import numpy as np

from evalreport.utils.types import FloatArray

DECILE_COUNT = 10


@dataclass(frozen=True)
class Gains:
    """The weight of all rows, and of the positives in each tenth of it by descending score."""

    total_weight: float
    positives: FloatArray

    def tabulate(self) -> dict[str, FloatArray]:
        """Return the columns of `Report.gains`."""
        shares = self.positives / self.positives.sum()
        cumulative_recall = shares.cumsum().clip(max=1)
        return {
            "rows": np.full(DECILE_COUNT, self.total_weight / DECILE_COUNT),
            "positives": self.positives.copy(),
            "lift": shares * DECILE_COUNT,
            "cumulative_lift": cumulative_recall * DECILE_COUNT / np.arange(1, DECILE_COUNT + 1),
            "cumulative_recall": cumulative_recall,
        }
