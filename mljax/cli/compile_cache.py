"""JAX's persistent compilation cache, so that a second run compiles nothing."""

import os
import warnings
from pathlib import Path


def enable() -> None:
    """Turn the cache on for every compilation. JAX's own environment variables come first."""
    import jax
    import platformdirs

    # The cache only saves time. A full disk, or an entry cut short by a kill, means compiling.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    folder = os.environ.get("JAX_COMPILATION_CACHE_DIR")
    if folder is None:
        folder = str(Path(platformdirs.user_cache_dir("mljax")) / "compiled")
    if folder:
        jax.config.update("jax_compilation_cache_dir", folder)
    for option, everything in (
        ("jax_persistent_cache_min_compile_time_secs", 0),
        ("jax_persistent_cache_min_entry_size_bytes", -1),
    ):
        if option.upper() not in os.environ:
            jax.config.update(option, everything)
