"""Fitting decima's weights and the rules' constants in the simulator. Start at `recipe`."""
