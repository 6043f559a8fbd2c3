"""Many data sets × learners: the runner, its folder of results, and the report."""
