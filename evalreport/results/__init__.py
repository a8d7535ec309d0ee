"""The dataclasses that a report stores, and nothing that computes them."""
