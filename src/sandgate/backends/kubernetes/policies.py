"""The network policies that close a pod, and what others would open it again. Pure.

A pod's label goes from PROVING, under which it must reach the listener, to CLOSED, under which it
must not. The listener takes both alike, so only the pod's own side can make the difference.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from sandgate.base.serialization import Json

LABEL = "sandgate.network"
PROVING, CLOSED, LISTENER = "proving", "closed", "listener"


def _pods(*states: str) -> Json:
    return {
        "podSelector": {"matchExpressions": [{"key": LABEL, "operator": "In", "values": states}]}
    }


def _policy(state: str, **allowed: object) -> Json:
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": f"sandgate-{state}"},
        "spec": {**_pods(state), "policyTypes": ["Ingress", "Egress"], **allowed},
    }


# Every user of the namespace has the same three.
OWN = (
    _policy(CLOSED),
    _policy(PROVING, egress=[{"to": [_pods(LISTENER)]}]),
    _policy(LISTENER, ingress=[{"from": [_pods(PROVING, CLOSED)]}]),
)


def _meets(term: Json, labels: Mapping[str, str]) -> bool:
    if term["operator"] in ("Exists", "DoesNotExist"):
        return bool((term["key"] in labels) == (term["operator"] == "Exists"))
    return bool((labels.get(term["key"]) in term["values"]) == (term["operator"] == "In"))


def selects(selector: Json, labels: Mapping[str, str]) -> bool:
    has_labels = selector.get("matchLabels", {}).items() <= labels.items()
    return has_labels and all(_meets(term, labels) for term in selector.get("matchExpressions", ()))


def objection(present: Sequence[Json], labels: Mapping[str, str]) -> str:
    """Why a pod with these labels is not closed. Policies add up, so any one can open it."""
    closed = set()
    for policy in present:
        spec = policy["spec"]
        for direction in spec["policyTypes"] if selects(spec["podSelector"], labels) else ():
            if spec.get(direction.lower()):
                return f"the network policy '{policy['metadata']['name']}' lets traffic pass"
            closed.add(direction)
    return (
        ""
        if closed == {"Ingress", "Egress"}
        else f"the network policy 'sandgate-{CLOSED}' does not cover it"
    )
