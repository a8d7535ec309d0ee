"""Readers that expose each table format as a stream of Arrow batches."""
