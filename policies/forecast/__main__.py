"""Compiles the engine's kernels into the cache, so that a daemon need not do so itself."""

import os

from policies.forecast.kernels import compile_engine

os.nice(19)
compile_engine()
