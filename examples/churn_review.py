"""Write a churn model's review, with notes, a logo, fairness, and train against test."""

from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier

from evalreport import compare_datasets, evaluate, log_evaluation

rng = np.random.default_rng(0)
row_count = 8000
age_group = rng.choice(["under 65", "65 and over"], row_count, p=[0.8, 0.2])
customers = pd.DataFrame({"age_group": age_group, "sex": rng.choice(["female", "male"], row_count)})
# No model input is sensitive, but older customers more often have a monthly contract.
is_monthly = rng.random(row_count) < np.where(age_group == "65 and over", 0.8, 0.45)
tenure, charges = rng.integers(1, 72, row_count), rng.normal(65, 20, row_count)
X = np.column_stack([is_monthly, tenure, charges])
y = rng.random(row_count) < expit(-2.8 + 2.2 * is_monthly - 0.04 * tenure + 0.025 * charges)
train, test = np.split(np.arange(row_count), [5000])
model = RandomForestClassifier(50, min_samples_leaf=10, random_state=0).fit(X[train], y[train])


def build_arguments(row_indices):
    """Return the labels, scores and decision options of a split."""
    return {
        "y": y[row_indices],
        "scores": model.predict_proba(X[row_indices]),
        "class_names": ["stays", "churns"],
        "threshold": 0.35,
        "primary_metric": "roc_auc",
    }


template_directory = Path(__file__).with_name("review_templates")
with mlflow.start_run(run_name="random-forest") as run:
    report = log_evaluation(
        run,
        **build_arguments(test),
        title="Churn model",
        dataset_name="test split",
        sensitive_features=customers.iloc[test],
        require=["roc_auc >= 0.75", "demographic_parity_difference/sex <= 0.1"],
        notes="""
            Customers who score **0.35 or more** get a retention offer.
            Age is no input, but it correlates with the contract type: see *Fairness*.
        """,
        metadata={"Author": "Retention team", "Data version": "generated, seed 0"},
        template_directory=template_directory,
    )
    splits = compare_datasets({"train": evaluate(**build_arguments(train)), "test": report})
    splits.log(run)

report.save("churn_review.html", template_directory=template_directory)
splits.save("churn_splits.html")
print(report, splits, sep="\n\n")
