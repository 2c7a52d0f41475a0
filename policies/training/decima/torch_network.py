"""The graph network as a torch module. Tests hold it equal to `decima.network`, which serves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from schedd.policies.decima.architecture import EMBEDDING, MOST_ACTIVATION
from schedd.policies.weights import WeightsFormat
from schedd.sim.compiled import Floats32
from schedd.sim.snapshot import Snapshot


class Graph(NamedTuple):
    """A snapshot as the network sees it, or several end to end."""

    of_jobs: Tensor
    of_stages: Tensor
    clusters: Tensor
    """[job]"""
    jobs: Tensor
    """[stage]"""
    parts: Tensor
    """[stage]: of its job's work."""
    edges: Tensor
    """[child or parent, edge], between unfinished stages."""
    depth: int

    @classmethod
    def of(cls, snapshot: Snapshot, of_jobs: Floats32, of_stages: Floats32) -> "Graph":
        stages, jobs = snapshot.stages, snapshot.jobs[snapshot.stages["job"]]
        is_left, depths, edges = stages["finished"] < stages["tasks"], [0] * len(stages), []
        for child in np.flatnonzero(is_left & (stages["ready"] == 0)).tolist():
            first = jobs["first_edge"][child] + stages["first_parent"][child]
            places = snapshot.parents[first : first + stages["parent_count"][child]]
            for parent in (jobs["first_stage"][child] + places).tolist():
                if is_left[parent]:
                    edges.append((child, parent))
                    depths[child] = max(depths[child], depths[parent] + 1)
        return cls(
            torch.from_numpy(of_jobs),
            torch.from_numpy(of_stages),
            torch.zeros(len(of_jobs), dtype=torch.long),
            torch.from_numpy(stages["job"].astype(np.int64)),
            torch.from_numpy((stages["work"] / jobs["work"]).astype(np.float32)),
            torch.tensor(edges, dtype=torch.long).reshape(-1, 2).T,
            max(depths, default=0),
        )

    @classmethod
    def joined(cls, graphs: Sequence["Graph"]) -> "Graph":
        first_jobs = np.cumsum([0, *(len(each.of_jobs) for each in graphs)]).tolist()
        first_stages = np.cumsum([0, *(len(each.of_stages) for each in graphs)]).tolist()
        return cls(
            torch.cat([each.of_jobs for each in graphs]),
            torch.cat([each.of_stages for each in graphs]),
            torch.cat([each.clusters + number for number, each in enumerate(graphs)]),
            torch.cat([each.jobs + first_jobs[number] for number, each in enumerate(graphs)]),
            torch.cat([each.parts for each in graphs]),
            torch.cat([each.edges + first_stages[number] for number, each in enumerate(graphs)], 1),
            max(each.depth for each in graphs),
        )


class Inputs(NamedTuple):
    """Of the heads: features, then embeddings."""

    of_jobs: Tensor
    of_stages: Tensor


class GraphNetwork(nn.Module):
    def __init__(self, form: WeightsFormat, weights: Floats32) -> None:
        super().__init__()
        self._names = list(form.shapes)
        self.tensors = nn.ParameterList(map(torch.tensor, form.split(weights).values()))

    def tensor(self, name: str) -> Tensor:
        tensor: Tensor = self.tensors[self._names.index(name)]
        return tensor

    def weights(self) -> Floats32:
        return np.concatenate([tensor.detach().numpy().ravel() for tensor in self.tensors])

    def forward(self, graph: Graph) -> Inputs:
        """Each pass of messages makes one more level right, from the leaves up."""
        lifted, (children, parents) = self.block("lift", graph.of_stages), graph.edges
        stages = nothing = torch.zeros_like(lifted)
        for _ in range(graph.depth + 1):
            messages = nothing.index_add(0, parents, self.block("send", stages[children]))
            stages = lifted + self.block("receive", messages)

        pooled = _sums(stages * graph.parts[:, None], graph.jobs, len(graph.of_jobs))
        jobs = self.block("job", torch.cat([graph.of_jobs, pooled], 1))
        counts = torch.bincount(graph.clusters)
        clusters = _sums(jobs, graph.clusters, len(counts)) / counts[:, None]
        return Inputs(
            torch.cat([graph.of_jobs, jobs, clusters[graph.clusters]], 1),
            torch.cat([graph.of_stages, stages, jobs[graph.jobs]], 1),
        )

    def outputs(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Of each job, and of each stage."""
        return self._head("job", inputs.of_jobs), self._head("stage", inputs.of_stages)

    def block(self, name: str, inputs: Tensor) -> Tensor:
        hidden = inputs @ self.tensor(f"{name}.hidden_weight") + self.tensor(f"{name}.hidden_bias")
        outputs = hidden.clamp(0, MOST_ACTIVATION) @ self.tensor(f"{name}.output_weight")
        return outputs + self.tensor(f"{name}.output_bias")

    def _head(self, level: str, inputs: Tensor) -> Tensor:
        shortcut = inputs[:, : -2 * EMBEDDING] @ self.tensor(f"{level}_shortcut")
        return self.block(f"{level}_head", inputs) + shortcut


def _sums(values: Tensor, groups: Tensor, count: int) -> Tensor:
    return torch.zeros(count, values.shape[1]).index_add(0, groups, values)
