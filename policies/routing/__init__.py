"""Picks the cluster for a job. The daemon and `schedd route` run the same routers."""
