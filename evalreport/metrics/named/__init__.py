"""The metrics that are computed only where an option or a key names them."""
