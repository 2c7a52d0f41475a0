"""Gymnasium environments on the real engine. `schedd.envs` registers them."""
