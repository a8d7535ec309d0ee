"""Selects the runs that share the most common test set."""

from dataclasses import dataclass
from typing import NamedTuple

from evalreport.builder.loaded_report import LoadedReport
from evalreport.comparison.test_set import find_test_set_difference
from evalreport.results.leaderboard import ExcludedRun
from evalreport.results.test_set import DatasetFingerprint


@dataclass(frozen=True)
class LeaderboardRun:
    """One evaluation to rank."""

    entry_name: str
    """The name that it is ranked under, with any other seeds of its configuration."""
    report: LoadedReport


class RunSelection(NamedTuple):
    """The runs on the most common test set, and the others."""

    included: list[LeaderboardRun]
    excluded: list[ExcludedRun]


def select_common_test_set(runs: list[LeaderboardRun]) -> RunSelection:
    """Split `runs` into those on the most common test set and the others, with the reasons."""
    test_sets = [run.report.test_set for run in runs]
    reference = _find_most_common(test_sets)
    included, excluded = [], []
    for run, test_set in zip(runs, test_sets, strict=True):
        if difference := find_test_set_difference(test_set, reference, "the ranked runs"):
            reason = f"it has another test set: {difference}"
            excluded.append(ExcludedRun(run.entry_name, run.report.source_name, reason))
        else:
            included.append(run)
    return RunSelection(included, excluded)


def _find_most_common(test_sets: list[DatasetFingerprint]) -> DatasetFingerprint:
    """Return the fingerprint that matches the most others, or the first of those that tie.

    One without ids can match two with different ids, so a match that has ids is preferred.
    """
    representatives: list[DatasetFingerprint] = []
    for test_set in sorted(test_sets, key=lambda fingerprint: fingerprint.ids is None):
        if all(find_test_set_difference(test_set, known) for known in representatives):
            representatives.append(test_set)

    def compute_sort_key(representative: DatasetFingerprint) -> tuple[int, int]:
        """Order by descending number of matches, then by the index of the first match."""
        matches = [
            find_test_set_difference(test_set, representative) is None for test_set in test_sets
        ]
        return -sum(matches), matches.index(True)

    return min(representatives, key=compute_sort_key)
