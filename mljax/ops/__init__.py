"""Numerical primitives, with no argument checks: products, distances, sparse rows and loops."""
