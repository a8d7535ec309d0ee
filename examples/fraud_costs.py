"""Select a fraud model's threshold on validation data, and evaluate it on test data."""

import mlflow
import numpy as np
from sklearn.linear_model import LogisticRegression

from evalreport import evaluate, log_evaluation

rng = np.random.default_rng(0)
row_count = 90_000
is_fraud = rng.random(row_count) < 0.015
amount = rng.lognormal(4 + 0.7 * is_fraud, 0.9)
X = np.column_stack([rng.normal(size=(row_count, 3)) + 1.3 * is_fraud[:, None], np.log(amount)])
y = np.where(is_fraud, "fraud", "ok")
train, validation, test = np.split(np.arange(row_count), 3)
model = LogisticRegression().fit(X[train], y[train])


def build_arguments(row_indices):
    """Return a split's arguments. A false positive costs 4, and a false negative its amount."""
    return {
        "y": y[row_indices],
        "scores": model.predict_proba(X[row_indices]),
        "labels": model.classes_,
        "pos_label": "fraud",
        "costs": {"fp": 4, "fn": amount[row_indices]},
    }


threshold = evaluate(**build_arguments(validation)).thresholds.loc["Lowest cost", "threshold"]
with mlflow.start_run(run_name="Fraud model") as run:
    report = log_evaluation(
        run,
        **build_arguments(test),
        threshold=threshold,
        metrics=["precision_at_top/0.01"],
        require="high(cost) <= 1",
    )
print(report)
