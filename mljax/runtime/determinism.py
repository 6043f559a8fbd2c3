"""GPU kernels that give the same numbers in every run.

Otherwise XLA times several kernels for each product and keeps the quickest, so that two
compilations can round differently, and scattered sums add in the order that threads arrive.
"""

import os

_OPTION = "xla_gpu_deterministic_ops"


def options() -> dict[str, bool]:
    """The compiler's options that ask for them in one function, unless the user has chosen."""
    return {} if _OPTION in os.environ.get("XLA_FLAGS", "") else {_OPTION: True}


def request() -> None:
    """Ask for them in the whole process. XLA reads its flags once, before any work."""
    flags = os.environ.get("XLA_FLAGS", "").strip()
    names_a_file = flags[:1] not in ("", "-")
    if options() and not names_a_file:
        os.environ["XLA_FLAGS"] = f"{flags} --{_OPTION}=true".strip()
