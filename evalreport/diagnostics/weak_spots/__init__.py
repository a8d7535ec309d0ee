"""Searches the slice columns for the rules where the model does worst."""
