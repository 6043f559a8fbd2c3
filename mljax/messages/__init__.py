"""Text for people: errors, warnings, titles and reprs. Nothing here imports JAX."""
