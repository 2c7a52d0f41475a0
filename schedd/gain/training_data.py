"""The GetTrainingData call: the recent history, and the weights that new ones have to beat."""

import math
from pathlib import Path

from schedd.core.checks import check_names
from schedd.gain.service import GainService
from schedd.history import promoted
from schedd.scheduling.clusters import ClusterTable
from schedd.scheduling.settings_service import SettingsService
from schedd.sim.cluster import check_size
from schedd.sim.errors import InputError
from schedd.v1 import scheduler_pb2 as pb


async def training_data(
    request: pb.GetTrainingDataRequest,
    settings: SettingsService,
    clusters: ClusterTable,
    gains: GainService,
) -> pb.GetTrainingDataResponse:
    """Raises InputError."""
    check_names(request, "cluster")
    check_size("since_s", request.since_s)
    name, stays = request.cluster, await gains.stays(request.cluster)
    if not stays:
        settings.check_spelling(name, clusters.groups())
    setting = settings.of(name, clusters.groups().get(name, ""))
    answer = pb.GetTrainingDataResponse(policy=setting.policy)
    answer.refusal = settings.why_not_promote(setting)
    if answer.refusal or all(stay.end_s == math.inf for stay in stays):
        return answer

    path = promoted.with_path(setting.policy, settings.state_dir).partition(":")[2]
    try:
        answer.weights = Path(path).expanduser().read_bytes() if path else b""
    except OSError as error:
        raise InputError(f"{path}: the weights in force cannot be read: {error.strerror}") from None
    answer.digest = settings.cache.digest_of(setting.policy)
    answer.ageing = gains.guard.ageing
    answer.overdue_factor = gains.guard.overdue_factor
    answer.overdue_floor_s = gains.guard.overdue_floor_s
    answer.workload = await gains.exported(name, request.since_s)
    return answer
