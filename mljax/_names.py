"""The error for a mistyped name."""

from collections.abc import Iterable
from difflib import get_close_matches


def unknown(kind: str, name: object, valid: Iterable[str]) -> ValueError:
    """An error that gives the nearest valid name and lists them all."""
    valid = list(valid)
    nearest = get_close_matches(str(name).lower(), valid, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return ValueError(f"Unknown {kind} {name!r}.{hint} Valid: {', '.join(valid) or 'none'}.")
