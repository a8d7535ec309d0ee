"""Comparison of a candidate with its baseline, the gates and the verdict."""
