"""Metric definitions: each metric's description, value, interval method and influence."""
