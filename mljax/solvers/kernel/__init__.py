"""Kernels, and ridge regression on them."""
