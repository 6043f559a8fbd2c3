"""`python -m mljax` is the `mljax` command."""

from mljax.cli import main

if __name__ == "__main__":
    main()
