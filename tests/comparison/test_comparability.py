import numpy as np
import pytest

from evalreport import evaluate


@pytest.mark.parametrize("baseline_has_groups", [False, True])
def test_groups_in_one_report_widen_unpaired_intervals(baseline_has_groups, tmp_path):
    rng = np.random.default_rng(0)
    groups, y = np.arange(3000) // 30, rng.integers(3, size=3000)
    candidate_pred, baseline_pred = (
        np.where(rng.random(3000) < rng.beta(2, 0.5, 100)[groups], y, (y + 1) % 3) for _ in range(2)
    )

    def compute_interval_widths(candidate_groups, baseline_groups):
        evaluate(y, baseline_pred, groups=baseline_groups).save(tmp_path / "r.json")
        table = evaluate(
            y, candidate_pred, groups=candidate_groups, baseline=tmp_path / "r.json"
        ).comparison
        return (table["high"] - table["low"])[["accuracy", "recall_by_class/0"]].to_numpy()

    actual = (
        compute_interval_widths(None, groups)
        if baseline_has_groups
        else compute_interval_widths(groups, None)
    )
    renamed_groups = groups + 100  # Other keys leave the block sums unpaired.
    assert actual == pytest.approx(compute_interval_widths(groups, renamed_groups), rel=0.12)
