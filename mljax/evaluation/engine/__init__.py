"""How a sweep is computed: its plan, its batches of trials, and their execution."""
