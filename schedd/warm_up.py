"""Compiles the daemon's kernels, or loads them. An image's build runs it to fill the cache."""

import asyncio

import numpy as np

from schedd.advice.service import AdviceConfig
from schedd.daemon import load_kernels
from schedd.policies.capacity import registry
from schedd.policies.capacity.config import CapacityConfig
from schedd.policies.forecast.kernels import compile_engine
from schedd.policies.placement.placers import compile_placer
from schedd.policies.registry import NAMES, load_policy
from schedd.policies.switchback.fluid import SimpleQueues
from schedd.policies.switchback.spans import SPAN

if __name__ == "__main__":
    for name in set(registry.NAMES) - {"static"}:
        policy = registry.load_capacity_policy(name, CapacityConfig())
        asyncio.run(load_kernels(AdviceConfig(policy, CapacityConfig())))
    compile_engine()
    compile_placer()
    SimpleQueues(np.zeros(1, SPAN)).shared_s()  # For trials and `auto`.
    for name in NAMES:
        load_policy(name)
