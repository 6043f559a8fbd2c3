from tests.study.support import cli, workspace

__all__ = ["cli", "workspace"]
