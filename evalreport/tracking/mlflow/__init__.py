"""The MLflow tracker, which is the only one that reports can be loaded from."""
