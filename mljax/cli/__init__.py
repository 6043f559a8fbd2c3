"""The `mljax` command: argument parsing and printing only."""

from mljax.cli.app import main

__all__ = ["main"]
