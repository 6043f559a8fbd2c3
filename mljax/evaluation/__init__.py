"""Splits, sweeps, selection and statistical tests."""
