"""Analyses of one model: headline, curves, calibration, thresholds, slices and examples."""
