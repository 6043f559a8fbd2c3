"""Private numerical building blocks."""
