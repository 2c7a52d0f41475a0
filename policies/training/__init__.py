"""Fitting weights and the rules' constants in the simulator.

Start at `recipe`, which trains `decima` by `evolution`. The smaller models use `optimiser`.
"""
