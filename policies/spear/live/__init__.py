"""`spear` on a running cluster: Monte Carlo tree search over edits of `decima`'s plan.

`remainder` packs what is left of a snapshot for the engine, `rollout` runs a plan there, `edits`
changes a plan, `guide` says which edits to try and how far to look, and `search` grows the tree.
"""
