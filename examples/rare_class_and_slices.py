"""Evaluate a fraud model by slice, to find its low recall in one payment channel."""

import mlflow
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from evalreport import log_evaluation

rng = np.random.default_rng(0)
row_count = 60_000
payments = pd.DataFrame(
    {
        "channel": rng.choice(["web", "shop", "phone"], row_count, p=[0.5, 0.3, 0.2]),
        "amount": rng.lognormal(4, 1, row_count),
    }
)
is_fraud = rng.random(row_count) < 0.02
# Fraud by phone has a much weaker signal.
signal = np.where(payments["channel"] == "phone", 0.6, 2.0) * is_fraud
X, y = rng.normal(size=(row_count, 3)) + signal[:, None], np.where(is_fraud, "fraud", "ok")

train, test = slice(30_000), slice(30_000, None)
model = LogisticRegression().fit(X[train], y[train])

with mlflow.start_run(run_name="Fraud model") as run:
    report = log_evaluation(
        run,
        y[test],
        scores=model.predict_proba(X[test]),
        labels=model.classes_,
        pos_label="fraud",
        threshold=0.25,
        slices=payments[test],
        ids=[f"payment-{index}" for index in payments[test].index],
    )

print(report)
print(report.slices[["support", "precision", "recall"]])
