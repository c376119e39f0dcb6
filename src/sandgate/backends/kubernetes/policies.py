"""The network policies that close a pod's network, and a check for others that reopen it. Pure.

To prove that policies are enforced, Sandgate runs a second pod, the listener. The sandbox's pod
starts with the label PROVING, under which it must reach the listener. It is then labelled CLOSED,
under which it must not. The listener's policy admits both labels, so only the policy on the
sandbox's pod can make the difference.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from sandgate.base.serialization import Json

LABEL = "sandgate.network"
PROVING, CLOSED, LISTENER = "proving", "closed", "listener"


def _pod_selector(*states: str) -> Json:
    return {
        "podSelector": {"matchExpressions": [{"key": LABEL, "operator": "In", "values": states}]}
    }


def _policy(state: str, **allowed: object) -> Json:
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": f"sandgate-{state}"},
        "spec": {**_pod_selector(state), "policyTypes": ["Ingress", "Egress"], **allowed},
    }


# Sandgate's own policies. All users of a namespace share these three.
OWN = (
    _policy(CLOSED),
    _policy(PROVING, egress=[{"to": [_pod_selector(LISTENER)]}]),
    _policy(LISTENER, ingress=[{"from": [_pod_selector(PROVING, CLOSED)]}]),
)


def _matches_expression(term: Json, labels: Mapping[str, str]) -> bool:
    if term["operator"] in ("Exists", "DoesNotExist"):
        return bool((term["key"] in labels) == (term["operator"] == "Exists"))
    return bool((labels.get(term["key"]) in term["values"]) == (term["operator"] == "In"))


def selects(selector: Json, labels: Mapping[str, str]) -> bool:
    has_labels = selector.get("matchLabels", {}).items() <= labels.items()
    return has_labels and all(
        _matches_expression(term, labels) for term in selector.get("matchExpressions", ())
    )


def why_not_closed(present: Sequence[Json], labels: Mapping[str, str]) -> str:
    """Why the network of a pod with these labels is not closed, or "" if it is closed.

    What policies allow adds up, so any one policy that selects the pod can open its network.
    """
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
