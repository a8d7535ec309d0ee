"""What to log, the protocol that a tracker follows, and an adapter for each tracker."""
