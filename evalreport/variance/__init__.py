"""The independent sampling units, and their influence on the count metrics."""
