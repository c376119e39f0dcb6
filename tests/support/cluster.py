"""A real Kubernetes control plane on loopback, and an image registry. It has no node of its own."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import conda
from support.machine import PATH, ROOT
from support.servers import free_port, listening
from support.shared import BUILD_ENV, SHARED, once
from support.world import eventually

USERS = ("admin", "ada", "nobody")  # Ada gets the Role in each test's namespace.


def registry_program():
    """Unpacked rather than installed, which would start it on every address."""
    folder = SHARED / "docker-registry"
    with once(folder.name):
        if not folder.exists():
            with tempfile.TemporaryDirectory() as scratch:
                script = f"apt-get -qq download docker-registry && dpkg -x *.deb {folder}"
                subprocess.run(
                    script, shell=True, cwd=scratch, env={"PATH": PATH, **BUILD_ENV}, check=True
                )
    return folder / "usr/bin/docker-registry"


class Cluster:
    def __init__(self):
        self.programs = conda.install("kubernetes=1.34") / "bin"
        self.folder = Path(tempfile.mkdtemp(prefix="sg-kube-"))
        self.port, self.registry_port = free_port(), free_port()
        self.repository = f"127.0.0.1:{self.registry_port}/sandgate"
        self.children = []
        self._write_logins()
        self._start()

    def _write_logins(self):
        key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key"
        names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(
            f"openssl req -x509 {key} {names} -out cert".split(),
            cwd=self.folder,
            check=True,
            capture_output=True,
        )
        tokens = {user: os.urandom(16).hex() for user in USERS}
        rows = (
            f"{tokens[user]},{user},{user},{'system:masters' if user == 'admin' else 'people'}\n"
            for user in USERS
        )
        (self.folder / "tokens").write_text("".join(rows))
        server = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": "cert"}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": user, "user": {"token": tokens[user]}} for user in USERS],
            "contexts": [
                {"name": user, "context": {"cluster": "test", "user": user}} for user in USERS
            ],
            "current-context": "admin",
        }
        self.config = self.folder / "config"
        self.config.write_text(json.dumps(config))
        (self.folder / "kubelet").symlink_to(self.programs / "kubelet")
        storage = {"filesystem": {"rootdirectory": str(self.folder / "images")}}
        registry = {
            "version": "0.1",
            "storage": storage,
            "http": {"addr": f"127.0.0.1:{self.registry_port}"},
        }
        (self.folder / "registry.yaml").write_text(json.dumps(registry))

    def _daemon(self, program, words):
        account = (
            {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}
        )
        with (self.folder / f"{program.name}.log").open("w") as log:
            self.children.append(
                subprocess.Popen(
                    [program, *words.split()],
                    cwd=self.folder,
                    env={},
                    stdout=log,
                    stderr=log,
                    **account,
                )
            )

    def _start(self):
        if os.geteuid() == 0:
            subprocess.run(["chown", "-hR", "nobody", self.folder], check=True)
        etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._daemon(
            conda.install("etcd") / "bin/etcd",
            f"--data-dir etcd --listen-client-urls {etcd} --advertise-client-urls {etcd} --listen-peer-urls {peer}",
        )
        self._daemon(
            self.programs / "kube-apiserver",
            f"""--etcd-servers {etcd} --bind-address 127.0.0.1 --secure-port {self.port}
            --advertise-address 127.0.0.1 --endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/24
            --tls-cert-file cert --kubelet-client-certificate cert --service-account-key-file cert
            --tls-private-key-file key --kubelet-client-key key --service-account-signing-key-file key
            --service-account-issuer test --token-auth-file tokens --authorization-mode RBAC
            --kubelet-preferred-address-types Hostname --watch-cache=false""",  # That needs a newer etcd.
        )
        self._daemon(registry_program(), "serve registry.yaml")
        eventually(lambda: self.kubectl("get", "--raw", "/readyz", check=False) == "ok", 120, 0.5)
        common = "--kubeconfig config --secure-port 0 --leader-elect=false"
        self._daemon(self.programs / "kube-scheduler", common)
        self._daemon(
            self.programs / "kube-controller-manager",
            f"{common} --root-ca-file cert --flex-volume-plugin-dir flex --node-monitor-grace-period 5m",
        )
        eventually(lambda: listening(self.registry_port))

    @property
    def env(self):
        # A reaper may still run kubectl while a test deletes its home, so the cache is elsewhere.
        return {
            "KUBECACHEDIR": str(SHARED / "kubectl-cache"),
            "KUBECONFIG": str(self.config),
            "PATH": f"{PATH}:{self.programs}",
        }

    def kubectl(self, *words, stdin="", check=True):
        argv = [self.programs / "kubectl", "--cache-dir", self.folder / "cache", *words]
        done = subprocess.run(argv, env=self.env, input=stdin, text=True, capture_output=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def close(self):
        for child in reversed(self.children):
            child.kill()
            child.wait()
        shutil.rmtree(self.folder)


class Namespace:
    def __init__(self, cluster, level):
        self.cluster, self.name = cluster, f"test-{os.urandom(4).hex()}"
        labels = {"pod-security.kubernetes.io/enforce": level}
        self.create("v1", "Namespace", self.name, metadata={"labels": labels})
        self.kubectl("create", "-f", ROOT / "docs/kubernetes-role.yaml")
        self.kubectl("create", "rolebinding", "ada", "--role", "sandgate", "--user", "ada")
        eventually(lambda: self.every("serviceaccounts"), 60, 0.2)

    def kubectl(self, *words, **options):
        return self.cluster.kubectl("--namespace", self.name, *words, **options)

    def create(self, version, kind, name, metadata=None, **more):
        manifest = {
            "apiVersion": version,
            "kind": kind,
            "metadata": {"name": name, **(metadata or {})},
        }
        self.kubectl("create", "-f", "-", stdin=json.dumps(manifest | more))

    def every(self, kind, selector=""):
        return json.loads(self.kubectl("get", kind, "-o", "json", "-l", selector))["items"]

    def settings(self, **more):
        usual = {"context": "ada", "namespace": self.name, "storage_class": self.name}
        return {"kubernetes": usual | {"registry": self.cluster.repository} | more}

    def close(self):
        self.kubectl("delete", "pods", "--all", "--wait=false")
