"""Splits, sweeps, selection, thresholds and statistical tests."""
