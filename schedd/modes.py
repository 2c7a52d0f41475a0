"""How far schedd acts on a cluster, by name and on the wire."""

from enum import StrEnum

from schedd.v1 import scheduler_pb2 as pb


class Mode(StrEnum):
    OFF = "off"
    SHADOW = "shadow"
    ON = "on"


WIRE_MODES = {mode.value: pb.Mode.Value(f"MODE_{mode.name}") for mode in Mode}
MODE_NAMES = {number: name for name, number in WIRE_MODES.items()}
