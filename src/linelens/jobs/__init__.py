"""One resumable parallel map, on local processes or a Dask cluster."""

from linelens.jobs.pool import Pool, run_jobs

__all__ = ["Pool", "run_jobs"]
