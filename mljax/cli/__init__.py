"""The `mljax` command. Commands import JAX only when they run, so that `--help` is quick."""
