"""Inference of the score format: the kind of the scores and the class of each column."""
