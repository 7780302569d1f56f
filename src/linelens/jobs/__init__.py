"""One resumable parallel map, on local processes or a Dask cluster."""
