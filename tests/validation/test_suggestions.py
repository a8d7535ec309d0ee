import re

import pytest

from evalreport import InputError, evaluate


def get_suggestion(**options):
    with pytest.raises(InputError) as raised:
        evaluate([0, 1], scores=[0.2, 0.7], **options)
    match = re.search("Did you mean '(.*?)'", str(raised.value))
    return match and match[1]


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("pr_auc", "average_precision"),
        ("auc_pr", "average_precision"),
        ("AUPRC", "average_precision"),
        ("macro_auroc", "roc_auc_macro"),
        ("val/f1_score", "f1"),
        ("mIoU", "iou_macro"),
        ("true_negative_rate", "specificity"),
        ("precison", "precision"),
        ("sensitivity/1", "recall_by_class/1"),
        ("sensitivity_at_specificity/0.8", "recall_at_specificity/0.8"),
        ("recall_at_precison", "recall_at_precision/0.9"),
        ("false_discovery_rate", None),
        ("error_rate", None),
        ("f2", None),
        ("f1_unweighted", None),
        ("hinge_loss", None),
        ("partial_auc", None),
    ],
)
def test_metric_suggestion_is_synonym_or_absent(key, expected):
    assert get_suggestion(primary_metric=key) == expected


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("split", "name"),
        ("prefix", "name"),
        ("target_names", "class_names"),
        ("ignore_index", "ignore_label"),
        ("treshold", "threshold"),
        ("class_weight", None),
        ("average", None),
    ],
)
def test_option_suggestion_is_synonym_or_absent(option, expected):
    assert get_suggestion(**{option: "test"}) == expected
