"""Deciding: estimator, policies, guard and training. Private.

Start at `pipeline`, which strings these steps together. The policies themselves are in packages.

Estimating       `estimator` reads `memory` (kept in `means`), and `run_times` for `batch` jobs.
                 `measure` derives the rest of a snapshot.
Choosing         `catalog` loads any policy by name, `builtin` the compiled ones, and `weights`
                 their files. `defaults` holds what the command line shows.
Making a plan    `ordering` in kernels and `listing` in Python; `shares` and `reservation`.
Trusting it      `check`, with the bound in `idling`, and then `guard`.
Running          `simulation` on the engine, and `planning` ahead of time.
"""
