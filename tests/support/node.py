"""The emulated guest, as a node of a test's cluster. `scripts/guest kube` boots it."""

import os
import signal
import subprocess
import threading

from support.machine import PATH, ROOT
from support.world import eventually

GUEST = ROOT / "scripts/guest"
ENV = {"PATH": PATH} | {
    name: value for name, value in os.environ.items() if name.startswith("GUEST_")
}
RULES = """
table bridge policies
delete table bridge policies
table bridge policies {
  chain closed { type filter hook prerouting priority 0; %s }
}
"""


class Node:
    def __init__(self, cluster):
        self.cluster = cluster
        ports = (cluster.port, cluster.registry_port)
        forwards = [f"-R{port}:127.0.0.1:{port}" for port in ports]
        self._forwarding = subprocess.Popen(
            [GUEST, "run", *forwards, "cat"], env=ENV, stdin=subprocess.PIPE, start_new_session=True
        )
        subprocess.run([GUEST, "node", cluster.folder], env=ENV, check=True)
        eventually(lambda: " Ready " in cluster.kubectl("get", "nodes"), 60, 1)

    def run(self, script, stdin=""):
        done = subprocess.run(
            [GUEST, "run", script],
            env=ENV,
            input=stdin,
            text=True,
            stdout=subprocess.PIPE,
            check=True,
        )
        return done.stdout

    def offer_volumes(self, namespace, number=8):
        here = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["localhost"]}
        spec = {
            "storageClassName": namespace.name,
            "capacity": {"storage": "10Gi"},
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": "/var/lib/kube-volume"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
        }
        for each in range(number):
            namespace.create("v1", "PersistentVolume", f"{namespace.name}-{each}", spec=spec)

    def close(self):
        os.killpg(self._forwarding.pid, signal.SIGTERM)
        self._forwarding.communicate()


class Enforcer:
    """Stands in for a network plug-in: it drops all that the pods of `sandgate-closed` send."""

    def __init__(self, node, namespace):
        self._node, self._namespace = node, namespace
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._follow)
        self._thread.start()

    def _apply(self, addresses):
        rules = "".join(f"ip saddr {address} drop; " for address in addresses)
        self._node.run("sudo nft -f -", RULES % rules)

    def _follow(self):
        applied = []
        while not self._stopped.wait(2):
            pods = self._namespace.every("pods", "sandgate.network=closed")
            closed = sorted(pod["status"]["podIP"] for pod in pods if "podIP" in pod["status"])
            if closed != applied:
                self._apply(applied := closed)
        self._apply([])

    def close(self):
        self._stopped.set()
        self._thread.join()
