"""Accumulate validation batches, and log a report for each epoch."""

import mlflow
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from evalreport import Accumulator

X, y = load_digits(return_X_y=True)
X_train, X_valid, y_train, y_valid = train_test_split(X / 16, y, random_state=0)
model = MLPClassifier(batch_size=32, random_state=0)

with mlflow.start_run(run_name="Digits, by epoch") as run:
    for epoch in range(3):
        model.partial_fit(X_train, y_train, classes=range(10))
        accumulator = Accumulator(labels=model.classes_)
        for start in range(0, len(y_valid), 32):
            batch = slice(start, start + 32)
            accumulator.update(y_valid[batch], scores=model.predict_proba(X_valid[batch]))
        report = accumulator.report()
        report.log(run, name="validation", step=epoch)
        print(f"epoch {epoch}: accuracy {report.metrics['accuracy']:.3f}")
