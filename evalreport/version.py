"""The package's version."""

VERSION = "0.3.0"
# Tells our pictures in a run from the user's own.
PNG_MARK = "Software", "evalreport"
