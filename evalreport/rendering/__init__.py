"""Lays out results as HTML, Markdown, CSV and plain text."""
