"""Computing a study's jobs on Dask workers."""
