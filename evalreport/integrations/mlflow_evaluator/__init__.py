"""The evaluator for mlflow.models.evaluate."""
