"""A study's jobs, and computing one of them."""
