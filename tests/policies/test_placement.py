import numpy as np
import pytest

from schedd.policies.placement.placers import PLACEMENTS, SHIPPED, WEIGHTS, load_placer, place
from schedd.policies.registry import load_policy
from schedd.policies.simulation import run
from schedd.policies.training.evolution import AdamConfig
from schedd.policies.training.placer import train
from schedd.sim.engine import Knowledge, new_world, pack
from schedd.sim.errors import InputError
from schedd.sim.generators.pods import random_workload
from schedd.sim.placer import BY_END, FINALISTS


def random_cluster(seed, count=12):
    """Sizes, free room, a demand and where it fits. Some nodes have no GPU, and some are empty."""
    random = np.random.default_rng(seed)
    nodes = np.array([[16.0, 64, 0], [64, 128, 0], [32, 256, 4]])[random.integers(3, size=count)]
    free = nodes * random.uniform(0, 1.3, nodes.shape).clip(max=1)
    nodes[-2:] = free[-2:] = [32, 256, 4]
    demand = random.uniform(0.5, [8, 32, 2]) * [1, 1, random.integers(2)]
    return nodes, free, demand, np.flatnonzero((free >= demand).all(axis=1))


def plain_score(placer, nodes, free, demand, node):
    has = nodes[node] > 0
    room, take = free[node, has] / nodes[node, has], demand[has] / nodes[node, has]
    left = room - take
    score = placer[:3] @ [-left.sum(), left[take > 0].mean(), take @ room]
    if len(placer) <= BY_END:
        return score
    busy, rarity = 1 - free.sum(axis=0) / nodes.sum(axis=0), (nodes == 0).mean(axis=0)
    relevance = (busy + rarity + demand / nodes.max(axis=0)).clip(max=1)
    size = nodes[node] / nodes.max(axis=0)
    columns = left, take, take > 0, left.min(), room.min(), busy[has], rarity[has], size[has]
    features = np.column_stack(np.broadcast_arrays(*columns)) - 0.5
    units = WEIGHTS.split(placer)["units"]
    hidden = (features @ units[:, :-2].T + units[:, -2]).clip(min=0)
    return score + relevance[has] @ hidden @ units[:, -1]


@pytest.mark.parametrize("name", [*PLACEMENTS, "random weights"])
def test_the_kernel_picks_the_node_that_plain_scoring_does(name):
    for seed in range(40):
        weights = np.random.default_rng(seed).standard_normal(WEIGHTS.size, np.float32)
        placer = load_placer(name) if name in PLACEMENTS else weights
        *state, candidates = random_cluster(seed)

        scores = [plain_score(placer, *state, node) for node in candidates]

        assert place(placer, *state, candidates) == candidates[np.argmax(scores)]


def test_on_a_large_cluster_the_network_picks_among_the_best_fits():
    placer = load_placer("learned")
    for seed in range(10):
        *state, candidates = random_cluster(seed, count=600)
        runs = np.split(candidates[: 3 * FINALISTS], FINALISTS)
        finalists = [place(load_placer("best-fit"), *state, each) for each in runs]

        chosen = place(placer, *state, np.concatenate(runs))

        assert chosen == max(finalists, key=lambda node: plain_score(placer, *state, node))


def test_the_learned_choice_ignores_units_the_order_of_resources_idle_ones_and_absent_nodes():
    placer = load_placer("learned")
    for seed in range(40):
        *state, candidates = random_cluster(seed)
        nodes, free, demand = (each[..., ::-1] * [1, 2**30, 1024] for each in state)
        disk = [(0, 0), (0, 1)]
        nodes, free = (np.pad(each, disk, constant_values=500) for each in (nodes, free))
        nodes, free = (np.pad(each, [(0, 5), (0, 0)]) for each in (nodes, free))

        chosen = place(placer, nodes, free, np.append(demand, 0), candidates)

        assert chosen == place(placer, *state, candidates)


def test_the_learned_placer_beats_the_rules_on_new_clusters_like_those_of_its_training():
    workloads = [random_workload(np.random.default_rng([seed, 1])) for seed in range(60)]
    packed_workloads, srpt = [pack(each, each.cluster) for each in workloads], load_policy("srpt")

    def cost(name):
        worlds = (
            new_world(each, Knowledge.EXACT, 0, placer=load_placer(name))
            for each in packed_workloads
        )
        return np.mean([np.log(run(world, srpt).jct_s.mean()) for world in worlds])

    assert min(PLACEMENTS, key=cost) == "learned"


def test_training_repeats_and_its_weights_can_be_served(tmp_path):
    settings = AdamConfig(steps=2, perturbations=2, sigma=0.5, learning_rate=0.5)
    first, second = (train(settings, range(2), range(2)) for _ in range(2))

    WEIGHTS.save(tmp_path / "own.safetensors", first, {})

    assert load_placer(f"learned:{tmp_path}/own.safetensors").tolist() == second.tolist()


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("bestfit", "unknown placement 'bestfit'; choose from best-fit, "),
        ("learned:/no/such/file", "/no/such/file: cannot be read as placement weights"),
        (f"learned:{SHIPPED.parents[1]}/decima/decima.safetensors", "its model is 'decima'"),
    ],
)
def test_a_placement_that_cannot_be_used_is_refused(name, complaint):
    with pytest.raises(InputError, match=complaint):
        load_placer(name)
