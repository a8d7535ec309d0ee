"""Validation of the arguments, and their encoding as class indices and float scores."""
