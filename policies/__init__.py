"""Deciding: the estimator, the policies, the guard and training. Private.

Start at `pipeline`, which strings these steps together.

Estimating       `estimation` completes a snapshot with durations and what follows from them.
Choosing         `registry` loads any policy by name, and `builtin` the compiled ones.
                 `defaults` holds what the command line shows.
Ordering work    `rules`, `decima`, `deeprm`, `spear`, `graphene`, and users' own `extensions`.
                 They build on `plans` and `schedules`, and models on `layers` and `weights`.
Trusting a plan  `safety` checks it, and amends it to keep the guard's promises.
Other decisions  `placement` picks a task's node, `capacity` the number of nodes, and `routing` a
                 job's cluster.
Running          `simulation` on the engine, `forecast` from a live snapshot, and `plan_workload`
                 ahead of time.
Learning         `training` fits weights, and `envs` offers the engine to other learners.
"""
