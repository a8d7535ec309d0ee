import numpy as np
import pandas as pd
import pytest

from evalreport import evaluate
from tests.data_generators import generate_predictions
from tests.support import assert_same_metrics

Y, Y_PRED, SCORES = generate_predictions(200, 2)
EXPECTED = evaluate(Y, Y_PRED, SCORES)


@pytest.mark.parametrize("names", [("top1_prob", "top2_prob"), ("prob_model1", "prob_model2")])
def test_rank_and_model_numbers_are_not_classes(command, names):
    numbered_columns = dict(zip(names, [SCORES.max(axis=1), SCORES.max(axis=1) / 2], strict=True))
    pd.DataFrame({"y": Y, "y_pred": Y_PRED, **numbered_columns}).to_csv("p.csv")
    assert "roc_auc" not in command("p.csv").report.metrics


@pytest.mark.parametrize("flags", [[], ["--slice", "prob_1"]])
def test_columns_0_and_1_match_boolean_labels(command, flags):
    pd.DataFrame({"y": Y == 1, "prob_1": SCORES[:, 1], "prob_0": SCORES[:, 0]}).to_csv("p.csv")
    assert_same_metrics(command("p.csv", *flags).report, EXPECTED)


@pytest.mark.parametrize("flags", [[], ["--scores", "p1,p0"]])
def test_arrays_are_matched_to_classes_by_name(command, flags):
    np.savez("p.npz", y_test=Y, labels=[0, 1], p1=SCORES[:, 1], p0=SCORES[:, 0])
    assert_same_metrics(command("p.npz", *flags).report, EXPECTED)


def test_unused_binary_column_is_ignored(command):
    pd.DataFrame({"image": b"\xff\xd8", "y": Y, "score": SCORES[:, 1]}).to_parquet("p.parquet")
    assert_same_metrics(command("p.parquet").report, EXPECTED)


@pytest.mark.parametrize(
    "text",
    [
        "y,y_pred\n1.000000e+00,1.000000e+00\n0.000000e+00,1.000000e+00\n",
        "Model: v2, predictions\ny,y_pred\n1,1\n0,1\n",
        "\ufeffy,y_pred\n1,1\n\ufeffy,y_pred\n0,1\n",
        "word,y,y_pred\nadd,1,1\nadd,0,1\nnet,0,0\nsum,1,0\n",
        "id,y,y_pred\na,1,1\nb,0,1\nc,0,0\nd,1,0\nTotal,2,2\nMean:,0.5,0.5\n",
        'tags,y,logit\n"1,2",1,2.282\n3,0,0.5\n4,0,-1.5\n5,1,-0.5\n',
    ],
)
def test_only_data_rows_are_counted(command, tmp_path, text):
    (tmp_path / "p.csv").write_text(text, "utf-8")
    assert command("p.csv").report.metrics["accuracy"] == 0.5


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("y,y_pred\na,b\ny_pred,y\nb,a\n", "repeated in line 3"),
        ('tags,y,y_pred,sample_weight\n"1,2",1,1,"1,500"\n3,0,1,2\n', "thousands"),
    ],
)
def test_ambiguous_content_is_rejected(command, tmp_path, text, expected_message):
    (tmp_path / "p.csv").write_text(text, "utf-8")
    assert expected_message in command("p.csv", status=2).output


def test_top_k_score_columns_are_omitted(command, tmp_path):
    (tmp_path / "p.tsv").write_text(
        "Label\tAssigned\t#1 Score\t#2 Score\t#3 Score\t#1 Class\t#2 Class\t#3 Class\n"
        "1\t1\t.8\t.15\t.05\t1\t2\t3\n2\t2\t.9\t.06\t.04\t2\t1\t3\n3\t3\t.75\t.2\t.05\t3\t2\t1\n"
    )
    for flags in ([], ["--scores", "#1 Score,#2 Score,#3 Score"]):
        metrics = command("p.tsv", *flags).report.metrics
        assert metrics["accuracy"] == 1 and "roc_auc_macro" not in metrics


@pytest.mark.parametrize("name", ["score_0", "class_0", "p_0"])
def test_single_column_named_for_class_zero_scores_that_class(command, name):
    pd.DataFrame({"y": Y, name: SCORES[:, 0]}).to_csv("p.csv")
    assert_same_metrics(command("p.csv").report, EXPECTED)
