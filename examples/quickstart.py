"""Train a classifier of handwritten digits, and log its report to MLflow."""

import sys
from pathlib import Path

import mlflow
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from evalreport import log_evaluation

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X / 16, y, test_size=0.5, random_state=0)
model = LogisticRegression(C=10, max_iter=1000).fit(X_train, y_train)

with mlflow.start_run(run_name="Digits, logistic regression") as run:
    y_pred, scores = model.predict(X_test), model.predict_proba(X_test)
    report = log_evaluation(
        run, y_test, y_pred, scores, labels=model.classes_, examples=X_test.reshape(-1, 8, 8)
    )

print(report)
report.save("report.html")
page = f"#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}/artifacts/eval/report.html"
print("\nOpen report.html, or see it in MLflow:")
print(
    f"  {Path(sys.executable).with_name('mlflow')} server --backend-store-uri "
    f"{mlflow.get_tracking_uri()}"
)
print(f"  http://127.0.0.1:5000/{page}")
