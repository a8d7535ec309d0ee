"""Hooks for training loops. Only the module for a framework imports that framework."""
