"""The admission webhook: it sizes a pod, and gates it or gives it room. It refuses none."""

import base64
import json
import logging
from collections.abc import Callable

from schedd.kube.objects import names
from schedd.kube.objects.pods import Placement
from schedd.kube.objects.requests import Json

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

_log = logging.getLogger(__name__)


def review(
    admission: Json,
    should_gate: Callable[[str, Json], bool],
    admit: Callable[[str, Json], Placement | None],
    scheduler_name: str | None,
    lowered_requests: Callable[[str, Json], dict[str, str]] = lambda *_: {},
) -> Json:
    request = admission["request"]
    response = {"uid": request["uid"], "allowed": True}
    try:
        if _creates_unbound_pod(request) and should_gate(request["namespace"], request["object"]):
            pod = request["object"]
            changes = _routing(pod["spec"], scheduler_name)
            response |= _patch(_gating(pod["spec"]) | changes)  # It stands if what follows fails.
            if lowered := lowered_requests(request["namespace"], pod):
                changes |= _lower(pod, lowered)
                response |= _patch(_gating(pod["spec"]) | changes)
            if not request.get("dryRun") and (placement := admit(request["namespace"], pod)):
                response |= _patch(changes | _placing(pod, placement))
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        _log.warning("admitting a malformed pod with no room kept: %.200r", error)
    except Exception:
        _log.exception("admitting a pod with no room kept")
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}


def _creates_unbound_pod(request: Json) -> bool:
    """The API server refuses a gate on any other."""
    is_creation = (request["operation"], request["kind"]["kind"]) == ("CREATE", "Pod")
    return is_creation and not request["object"]["spec"].get("nodeName")


def _gating(spec: Json) -> Json:
    gates, ours = spec.get("schedulingGates") or [], {"name": names.GATE}
    return {} if ours in gates else {"/spec/schedulingGates": [*gates, ours]}


def _routing(spec: Json, scheduler_name: str | None) -> Json:
    is_default = spec.get("schedulerName", "default-scheduler") == "default-scheduler"
    return {"/spec/schedulerName": scheduler_name} if scheduler_name and is_default else {}


def _lower(pod: Json, lowered: dict[str, str]) -> Json:
    """It changes `pod` too, so that room is sought for what it has become."""
    changes, originals = {}, {}
    for index, container in enumerate(pod["spec"]["containers"]):
        if memory := lowered.get(container["name"]):
            resources = container["resources"]
            own = resources.get("limits", {}) | resources.get("requests", {})
            originals[container["name"]] = {"memory": own["memory"]}
            resources["requests"] = resources.get("requests", {}) | {"memory": memory}
            changes[f"/spec/containers/{index}/resources/requests"] = resources["requests"]
    annotations = pod["metadata"].setdefault("annotations", {})
    annotations[names.ORIGINAL_REQUESTS] = json.dumps(originals)
    return changes | {"/metadata/annotations": annotations}


def _placing(pod: Json, placement: Placement) -> Json:
    """What a release would have written."""
    annotations = pod["metadata"].get("annotations", {}) | {names.NODE: placement.node}
    changes = {"/metadata/annotations": annotations}
    if placement.steering:
        affinity = pod["spec"].get("affinity", {})
        of_nodes = affinity.get("nodeAffinity", {})
        terms = [*of_nodes.get(_PREFERRED, ()), placement.steering]
        changes["/spec/affinity"] = affinity | {"nodeAffinity": of_nodes | {_PREFERRED: terms}}
    return changes


def _patch(changes: Json) -> Json:
    steps = [{"op": "add", "path": path, "value": value} for path, value in changes.items()]
    return {
        "patchType": "JSONPatch",
        "patch": base64.b64encode(json.dumps(steps).encode()).decode(),
    }
