"""Schedules page tasks, and runs them in browsers on this machine or on a Dask cluster."""
