"""Having JAX write a damaged entry of its persistent compilation cache again.

JAX never overwrites an entry, so one that a kill or a full disk cut short would be compiled in
every later run. Only its log gives the entry's key, between the failed read and the write.
"""

import logging
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import jax

_LOG = logging.getLogger("jax._src.compiler")


@cache  # Once in a process.
def enable() -> None:
    _LOG.addFilter(partial(_delete_missed_entry, _LOG.level))
    _LOG.setLevel(logging.DEBUG)


def _delete_missed_entry(own_level: int, record: logging.LogRecord) -> bool:
    """A log filter. It passes on only what would have been logged without `enable`."""
    if str(record.msg).startswith("PERSISTENT COMPILATION CACHE MISS"):
        match jax.config.values["jax_compilation_cache_dir"], record.args:
            case folder, (_, key) if folder:
                with suppress(OSError):  # Most misses have no file.
                    Path(folder, f"{key}-cache").unlink()
    return record.levelno >= (own_level or logging.getLogger("jax._src").getEffectiveLevel())
