"""Ranks many runs, and finds those that are not significantly worse than the best."""
