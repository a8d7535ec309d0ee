"""Train two models, and gate the second on the first. Exit with status 1 if a gate fails."""

import sys

import mlflow
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from evalreport import log_evaluation

X_train, X_test, y_train, y_test = train_test_split(
    *load_digits(return_X_y=True), test_size=0.5, random_state=0
)

with mlflow.start_run(run_name="production") as production:
    scores = GaussianNB().fit(X_train, y_train).predict_proba(X_test)
    # Later runs are paired by default. The logged predictions also pair each class and slice.
    log_evaluation(production, y_test, scores=scores, log_predictions=True)

with mlflow.start_run(run_name="candidate") as candidate:
    report = log_evaluation(
        candidate,
        y_test,
        scores=KNeighborsClassifier().fit(X_train, y_train).predict_proba(X_test),
        baseline=production,
        require=["accuracy >= baseline - 0.01", "recall_by_class/8 >= 0.85"],
    )

print(report)
sys.exit(0 if report.passed else 1)
