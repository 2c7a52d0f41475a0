"""Fits weights and the rules' constants in the simulator. Only this package imports torch or Ray.

Start at `loop`, which steps a learner, validates it, keeps its best weights and writes a
`checkpoint`. The learners are the two in `evolution`, for `decima`, `deeprm` and the `placer`, and
Q-learning for `dqn`. `decima.expert_iteration` joins evolution to a search. The guide of
`schedd plan` has nothing to validate or resume, so it steps by itself.
"""
