import numpy as np
import pandas as pd
import pytest

from evalreport import Accumulator, InputError, evaluate

RNG = np.random.default_rng(0)
GROUPS = RNG.integers(300, size=12_000)
Y = RNG.integers(2, size=len(GROUPS))
Y_PRED = Y ^ (RNG.random(len(Y)) < RNG.beta(1, 4, 300)[GROUPS])
NAMES = np.array([f"患者 {number}" for number in GROUPS])
TEXT_COLUMNS = {
    "NumPy strings": NAMES,
    "strided": np.column_stack([NAMES, NAMES])[:, 0],
    "objects": NAMES.astype(object),
    "a list": NAMES.tolist(),
    "Arrow strings": pd.Series(NAMES, dtype="string[pyarrow]"),
    "categories": pd.Categorical(NAMES, categories=["unused", *np.unique(NAMES)]),
}
NON_TEXT_COLUMNS = {
    "whole floats": GROUPS * 1.0,
    "fractions": GROUPS / 7,
    "nullable": pd.Series(GROUPS, dtype="Int64"),
    "past int64": [2**63 + number if number else -1 for number in GROUPS.tolist()],
    "days": np.datetime64("2020-01-01") + GROUPS,
    "records": np.rec.fromarrays([GROUPS // 10, GROUPS % 10]),
    "structs": [{"site": number // 10, "bed": number % 10} for number in GROUPS.tolist()],
    "a frame": pd.DataFrame({"patient": NAMES}),
}


def compute_accuracy_interval(groups):
    return evaluate(Y, Y_PRED, groups=groups).intervals["accuracy"]


@pytest.mark.parametrize("container", TEXT_COLUMNS | NON_TEXT_COLUMNS)
def test_groups_do_not_depend_on_container(container):
    assert compute_accuracy_interval((TEXT_COLUMNS | NON_TEXT_COLUMNS)[container]) == pytest.approx(
        compute_accuracy_interval(GROUPS), rel=1e-9
    )
    assert compute_accuracy_interval(GROUPS) != pytest.approx(
        compute_accuracy_interval(None), rel=1e-3
    )


def test_group_keys_agree_across_batches_of_different_containers():
    stream = Accumulator(labels=[0, 1])
    for start, names in zip(range(0, len(Y), 2000), TEXT_COLUMNS.values(), strict=True):
        rows = slice(start, start + 2000)
        stream.update(Y[rows], Y_PRED[rows], groups=names[rows])
    assert stream.report().intervals["accuracy"] == pytest.approx(
        compute_accuracy_interval(GROUPS), rel=1e-9
    )


@pytest.mark.parametrize("dtype", [object, "string[pyarrow]", "category"])
def test_missing_group_error_names_row(dtype):
    groups = pd.Series(["a", "b", "a", None, "b"], dtype=dtype)
    with pytest.raises(InputError, match=r"groups is missing.*3"):
        evaluate(Y[:5], Y_PRED[:5], groups=groups)
