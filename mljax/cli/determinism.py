"""GPU kernels that give the same numbers in every run."""

import os

# Otherwise XLA times several kernels for each product and keeps the quickest, so that two
# compilations can round differently.
FLAG = "--xla_gpu_deterministic_ops"


def request() -> None:
    """Ask for them, unless the user has chosen. XLA reads its flags once, before any work."""
    flags = os.environ.get("XLA_FLAGS", "").strip()
    names_a_file = flags[:1] not in ("", "-")
    if FLAG not in flags and not names_a_file:
        os.environ["XLA_FLAGS"] = f"{flags} {FLAG}=true".strip()
