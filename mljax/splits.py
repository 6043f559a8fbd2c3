"""Train/test splits as boolean masks of shape (splits, rows), in which True means train."""

from mljax.evaluation.damage import damaged
from mljax.evaluation.splitting import copies, holdout, kfold, predefined, to_cv

__all__ = ["copies", "damaged", "holdout", "kfold", "predefined", "to_cv"]
