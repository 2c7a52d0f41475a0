"""Compiles the engine's kernels into the cache, so that a daemon need not do so itself."""

from policies.forecast.kernels import compile_engine

compile_engine()
