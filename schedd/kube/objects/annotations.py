"""Readers of the annotations that users write. Each raises InputError on a malformed value."""

import json
from typing import Any

from schedd.kube.objects.declared_dag import DeclaredStage, check_limits
from schedd.kube.objects.requests import Amounts, Json, read_amounts
from schedd.limits import PODS
from schedd.sim.errors import InputError, located
from schedd.sim.graph import parents_first
from schedd.sim.limits import NESTING
from schedd.sim.units import parse_duration

_YEAR_S = 365 * 24 * 3600


def read_duration(value: object) -> float:
    if (seconds := parse_duration(value)) > _YEAR_S:
        raise InputError(f"expected a duration of up to a year, not {value!r}")
    return seconds


def read_min_available(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= PODS.most):
        raise InputError(f"expected a whole number from 1 to {PODS.most:,}, not {text!r}")
    return int(text)


def read_executor_requests(text: str) -> Amounts:
    quantities = {name: str(quantity) for name, quantity in _read_object(text).items()}
    try:
        amounts = read_amounts(quantities)
    except (ValueError, ArithmeticError):
        raise InputError('expected quantities, such as {"cpu": "2", "memory": "4Gi"}') from None
    if any(amount < 0 for amount in amounts.values()):
        raise InputError("a request cannot be negative")
    return amounts


def read_original_memory(text: str) -> dict[str, int]:
    """By container."""
    requests = _read_object(text).items()
    try:
        return {name: read_amounts(each)["memory"] for name, each in requests}
    except (ValueError, ArithmeticError, LookupError, AttributeError, TypeError):
        raise InputError('expected requests, such as {"main": {"memory": "4Gi"}}') from None


def read_dag(text: str) -> list[DeclaredStage]:
    stages = []
    for stage_id, fields in _read_object(text).items():
        with located(f"stage {stage_id!r}"):
            stages.append(_read_stage(stage_id, fields))
    check_limits(stages)
    return parents_first(stages)


def _read_stage(stage_id: str, fields: Any) -> DeclaredStage:
    if not (stage_id and stage_id.isascii()):
        raise InputError("its name must be a label value")
    if not (isinstance(fields, dict) and fields.keys() <= {"parents", "tasks", "duration"}):
        raise InputError("expected an object with no keys but parents, tasks and duration")
    parents, tasks = fields.get("parents", []), fields.get("tasks", 1)
    if not (isinstance(parents, list) and all(isinstance(parent, str) for parent in parents)):
        raise InputError("parents must be a list of stage names")
    if type(tasks) is not int or tasks < 1:
        raise InputError(f"tasks must be a whole number above 0, not {tasks!r}")
    hint_s = read_duration(fields.get("duration", 0))
    return DeclaredStage(stage_id, tuple(dict.fromkeys(parents)), tasks, hint_s)


def _read_object(text: str) -> Json:
    try:
        value = json.loads(text)
    except RecursionError:
        raise InputError(NESTING.refusal) from None
    except ValueError as error:
        raise InputError(f"not JSON: {error}") from None
    if not isinstance(value, dict):
        raise InputError("expected a JSON object")
    return value
