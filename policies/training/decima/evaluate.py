"""Whether new weights beat their rivals, on what training never saw."""

import numpy as np

from schedd.policies.builtin import Builtin, load_builtin, tuned_rule
from schedd.policies.safety.guard import Guard
from schedd.policies.simulation import simulate
from schedd.policies.training.decima.datasets import Splits
from schedd.policies.training.decima.episodes import EpisodeSpec
from schedd.policies.training.decima.rollouts import Objective, Rollouts, as_policy, side_by_side
from schedd.policies.training.decima.tune_rules import tune
from schedd.policies.training.evaluation import Change, Evaluation
from schedd.sim.compiled import TINY, Floats, Floats32

FIGURES = ("mean_jct_s", "mean_bounded_slowdown", "p95_jct_s")
"""In the order of the objectives."""
PARTS = 10
LEAST_GAIN, MOST_HARM = 0.01, 0.02
"""To replace the weights in force: in the objective, and in the mean or p95 of JCT."""


def evaluate(
    weights: Floats32, splits: Splits, objective: Objective, rollouts: Rollouts, tuning_runs: int
) -> Evaluation:
    """Each figure is a geometric mean over the runs."""
    constants = tune("srpt", splits.training, objective, rollouts, tuning_runs)
    contenders = as_policy(weights), load_builtin("decima"), tuned_rule("srpt", constants)
    found = rollouts(splits.held_out, side_by_side(range(splits.held_out_runs), *contenders))
    costs = {name: found[:, column] for column, name in enumerate(("new", "shipped", "srpt"))}
    figures = {
        name: dict(zip(FIGURES, np.exp(each.mean(axis=0)).tolist(), strict=True))
        for name, each in costs.items()
    }
    new = costs.pop("new")
    changes = {rival: Change.of((new - each)[:, objective]) for rival, each in costs.items()}
    details: dict[str, object] = {"objective": objective.name.lower(), "srpt_constants": constants}
    return Evaluation(figures, FIGURES[objective], changes, details)


def against_incumbent(
    new: Builtin, incumbent: Builtin, held_out: EpisodeSpec, objective: Objective, guard: Guard
) -> Evaluation:
    """Replays the jobs once, as they came. The interval is over their consecutive parts.

    More runs of the same jobs would only narrow it about whatever suits those jobs by chance.
    """
    packed, knowledge, seed, memory = held_out
    count, figures = len(packed.arrivals), {}
    costs: dict[str, Floats] = {}
    parts = np.arange(count) * PARTS // count == np.arange(PARTS)[:, None]
    contenders = {"new": new, "incumbent": incumbent, "shipped": load_builtin("decima")}
    for name, policy in contenders.items():
        run = simulate(
            packed, policy, knowledge=knowledge, guard=guard, seed=seed, memory=memory.copy()
        )
        figures[name] = {figure: run.summary()[figure] for figure in FIGURES}
        costs[name] = np.log([run.summary(part)[FIGURES[objective]] + TINY for part in parts])
    ours = costs.pop("new")
    changes = {rival: Change.of(ours - each) for rival, each in costs.items()}
    return Evaluation(figures, FIGURES[objective], changes, {"objective": objective.name.lower()})


def why_not_better(evaluation: Evaluation) -> str:
    """Empty if the new weights should replace the incumbent."""
    new, incumbent, shipped = (evaluation.figures[each] for each in ("new", "incumbent", "shipped"))
    objective = evaluation.objective
    if evaluation.changes["incumbent"].high >= 0:
        return "the new weights do not beat it beyond chance"
    if new[objective] > (1 - LEAST_GAIN) * incumbent[objective]:
        return f"the new weights gain under {LEAST_GAIN:.0%} in all"
    if any(new[each] > (1 + MOST_HARM) * incumbent[each] for each in ("mean_jct_s", "p95_jct_s")):
        return f"the new weights add over {MOST_HARM:.0%} to the mean or p95 JCT"
    if new[objective] > shipped[objective]:
        return "the new weights beat it, but the shipped ones do better still"
    return ""
