"""Evaluate a diagnostic model on several images per patient, at a deployment prevalence."""

import mlflow
import numpy as np
from scipy.special import expit

from evalreport import log_evaluation

rng = np.random.default_rng(0)
patient_count = 240
patient_ids = np.repeat(np.arange(patient_count), rng.integers(2, 12, patient_count))
is_ill = (rng.random(patient_count) < 0.5)[patient_ids]
# A patient's images are similar, so the model's errors are correlated within a patient.
signal = 2.6 * is_ill - 1.3 + 0.8 * rng.normal(size=patient_count)[patient_ids]
scores = expit(2.6 * (signal + 0.6 * rng.normal(size=len(patient_ids))) - 3)

with mlflow.start_run(run_name="Screening model") as run:
    report = log_evaluation(
        run,
        np.where(is_ill, "ill", "healthy"),
        scores=scores,
        pos_label="ill",
        threshold=0.05,
        groups=patient_ids,
        prevalence=0.05,  # In the population that will be screened.
        primary_metric="recall_at_specificity/0.9",
        metrics=["npv", "net_benefit/0.05"],
        require="low(recall) >= 0.75",
    )
print(report)
