"""Importing this registers the Gymnasium environments. See docs/extending.md.

A version rises with any change that could alter an agent's results.
"""

import gymnasium

gymnasium.register("schedd/DagScheduling-v0", "policies.envs.dag:DagScheduling")
gymnasium.register("schedd/Packing-v0", "policies.envs.packing:Packing")
