"""Reads predictions from files, for the command."""
