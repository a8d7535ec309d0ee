"""Reduces batches to the sufficient statistics from which all metrics are computed."""
