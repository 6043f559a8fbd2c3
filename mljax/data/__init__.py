"""Data sets from files and from the catalog, as NumPy arrays. Nothing here imports JAX."""

from mljax.data.catalog import CATALOG
from mljax.data.dataset import Dataset
from mljax.data.errors import DataError, DataNotice
from mljax.data.loading import load

__all__ = ["CATALOG", "DataError", "DataNotice", "Dataset", "load"]
