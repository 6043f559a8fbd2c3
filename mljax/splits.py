"""Train/test splits as boolean masks of shape (splits, rows), in which True means train."""

from mljax.evaluation.splitting import holdout, kfold, predefined, to_cv

__all__ = ["holdout", "kfold", "predefined", "to_cv"]
