"""Multi-label decision trees, and two ways to grow them."""
