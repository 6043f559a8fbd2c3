"""Fitted models at work: scoring in blocks, saving, and what `mljax fit` makes."""
