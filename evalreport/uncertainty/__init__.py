"""Confidence intervals of metrics, and tests of the loss on subsets of the rows."""
