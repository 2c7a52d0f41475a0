"""Finished jobs: stored so that they can be replayed, and taught to the estimator."""

FILE_NAME = "history.sqlite"
FORMAT = "schedd-history"
"""Of a workload that is read from it."""
