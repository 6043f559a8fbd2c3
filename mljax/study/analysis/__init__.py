"""Scores, ranks, tests and warnings, from finished cells or from a table made elsewhere."""
