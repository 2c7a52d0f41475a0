"""What a namespace says of all the jobs in it."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from schedd.kube.objects import annotations, names
from schedd.kube.objects.memory import MemoryRange, read_memory_range
from schedd.kube.objects.metadata import Annotated
from schedd.kube.objects.quotas import Quota, read_quota
from schedd.kube.objects.requests import Json


@dataclass(slots=True, eq=False)
class Namespace:
    uid: str = ""
    is_managed: bool = False
    is_sized: bool = False
    max_gated_s: float = math.inf
    max_gated_floor_s: float | None = None
    """A pod whose own settings give it less patience gets this."""
    malformed: list[str] = field(default_factory=list)
    quotas: dict[str, Quota] = field(default_factory=dict)
    """By uid, as is the next."""
    memory_ranges: dict[str, MemoryRange] = field(default_factory=dict)

    def update(self, metadata: Json) -> None:
        own = Annotated(metadata)
        self.uid = metadata["uid"]
        self.is_managed = metadata.get("labels", {}).get(names.MANAGED) == "true"
        self.is_sized = self.is_managed and metadata["labels"].get(names.SIZING) == "true"
        self.max_gated_s = own.read_max_gated()
        self.max_gated_floor_s = own.read(names.MAX_GATED_FLOOR, annotations.read_duration)
        self.malformed = [f"{message} (on the namespace)" for message in own.malformed]


class Namespaces:
    def __init__(self) -> None:
        self.by_name: dict[str, Namespace] = defaultdict(Namespace)
        self.changed: set[Namespace] = set()

    def is_managed(self, namespace: str) -> bool:
        return namespace in self.by_name and self.by_name[namespace].is_managed

    def set_namespace(self, raw: Json) -> None:
        namespace = self.by_name[raw["metadata"]["name"]]
        namespace.update(raw["metadata"])
        self.changed.add(namespace)

    def remove_namespace(self, uid: str) -> None:
        for name in [name for name, each in self.by_name.items() if each.uid == uid]:
            del self.by_name[name]

    def set_quota(self, raw: Json) -> None:
        namespace = self.by_name[raw["metadata"]["namespace"]]
        namespace.quotas[raw["metadata"]["uid"]] = read_quota(raw)
        self.changed.add(namespace)

    def remove_quota(self, uid: str) -> None:
        for namespace in self.by_name.values():
            if namespace.quotas.pop(uid, None):
                self.changed.add(namespace)

    def set_limit_range(self, raw: Json) -> None:
        namespace = self.by_name[raw["metadata"]["namespace"]]
        namespace.memory_ranges[raw["metadata"]["uid"]] = read_memory_range(raw)

    def remove_limit_range(self, uid: str) -> None:
        for namespace in self.by_name.values():
            namespace.memory_ranges.pop(uid, None)
