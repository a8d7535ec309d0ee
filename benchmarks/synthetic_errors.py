"""Reports on predictions whose error rates are set directly, to isolate one effect each."""

import numpy as np
from scipy import special

from evalreport import evaluate


def evaluate_recall_by_sex(
    rng, recalls=(0.8, 0.8), prevalences=(0.3, 0.3), specificities=(0.9, 0.9)
):
    """Evaluate 1,000 predictions without scores, with the given rates in each of two slices."""
    sex = rng.integers(2, size=1000)
    y = rng.random(1000) < np.take(prevalences, sex)
    is_correct = rng.random(1000) < np.where(y, np.take(recalls, sex), np.take(specificities, sex))
    return evaluate(y, y == is_correct, slices={"sex": sex})


def evaluate_auc_by_month(rng, aucs, prevalences):
    """Evaluate 3,000 binormal scores with the given AUC and prevalence in each month."""
    month = rng.integers(len(aucs), size=3000)
    y = rng.random(3000) < np.take(prevalences, month)
    separations = 2**0.5 * special.ndtri(aucs)
    scores = rng.standard_normal(3000) + y * separations[month]
    # The scores allow for each month's prevalence, which would otherwise be an omitted effect.
    scores += (special.logit(prevalences) / separations)[month]
    return evaluate(y, scores=special.expit(scores - 6), slices={"month": month})


def evaluate_calibration_slope(rng, slope):
    """Evaluate 3,000 probabilities with about 155 positives and the true calibration `slope`."""
    logits = rng.normal(-3.6, 1.3, 3000)
    y = rng.random(3000) < special.expit(-3.35 + slope * (logits + 3.35) + (1 - slope) * 0.7)
    return evaluate(y, scores=special.expit(logits))


def evaluate_unordered_errors(rng):
    """Evaluate 500 rows in five grades whose errors do not depend on the order."""
    labels = np.array(list("ABCDE"))
    y = (rng.geometric(0.4, 500) - 1).clip(max=4)
    y_pred = np.where(rng.random(500) < 0.6, y, rng.permutation(y))
    return evaluate(labels[y], labels[y_pred], labels=list("ABCDE"), ordinal=True)
