import pytest

from evalreport import Report, evaluate

REFERENCE = {
    "cifar10": {
        "accuracy": 0.9294,
        "f1_macro": 0.929491,
        "mcc": 0.921577,
        "roc_auc_macro": 0.996449,
        "roc_auc_micro": 0.996908,
        "average_precision_macro": 0.977667,
    },
    "20news": {
        "accuracy": 0.923394,
        "f1_macro": 0.922201,
        "roc_auc_macro": 0.991857,
        "roc_auc_micro": 0.99242,
    },
    "imdb": {"accuracy": 0.89576, "mcc": 0.791537, "roc_auc": 0.958049},
    "imagenet": {"accuracy": 0.72732, "f1_macro": 0.720482, "mcc": 0.727073},
    "audioset": {
        "subset_accuracy": 0.034166,
        "f1_micro": 0.406613,
        "f1_macro": 0.220968,
        "f1_samples": 0.356041,
        "hamming_loss": 0.005403,
    },
    "camvid": {
        "accuracy": 0.652085,
        "balanced_accuracy": 0.322408,
        "iou_macro": 0.245302,
        "f1_macro": 0.324834,
        "iou_weighted": 0.502887,
    },
}


@pytest.mark.parametrize("name", REFERENCE)
def test_real_predictions_match_reference_values(real, name):
    metrics = evaluate(**real(name)).metrics
    assert {key: metrics[key] for key in REFERENCE[name]} == pytest.approx(
        REFERENCE[name], abs=6e-7
    )


def test_binary_confusion_matrix_matches_hand_computed_values():
    metrics = Report.from_confusion_matrix(
        [[5, 2], [1, 2]], labels=["dog", "other"], pos_label="dog"
    ).metrics
    assert [metrics[key] for key in ("precision", "recall", "accuracy")] == pytest.approx(
        [5 / 6, 5 / 7, 0.7]
    )


def test_three_class_confusion_matrix_matches_hand_computed_values():
    report = Report.from_confusion_matrix(
        [[4, 1, 1], [6, 2, 2], [3, 0, 6]], labels=["Cat", "Fish", "Hen"]
    )
    assert report.per_class["precision"].tolist() == pytest.approx([4 / 13, 2 / 3, 2 / 3])
    assert report.per_class["recall"].tolist() == pytest.approx([2 / 3, 1 / 5, 2 / 3])
    assert report.per_class["support"].tolist() == [6, 10, 9]
    keys = ("accuracy", "f1_macro", "f1_weighted", "ovr_accuracy_macro")
    assert [report.metrics[key] for key in keys] == pytest.approx(
        [0.48, 0.4651, 0.4641, 0.6533], abs=5e-5
    )
