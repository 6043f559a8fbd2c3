"""A package, or else the one by this name that baycomp installs would be imported."""
