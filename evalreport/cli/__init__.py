"""The evalreport command."""
