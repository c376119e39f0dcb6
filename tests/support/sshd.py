"""A real sshd on loopback, with keys of its own."""

import subprocess
from pathlib import Path

import psutil

from support.servers import free_port, listening
from support.world import eventually, require


class Sshd:
    def __init__(self, folder, host="127.0.0.1", **environment):
        require(Path("/usr/sbin/sshd").exists(), "openssh-server")
        Path("/run/sshd").mkdir(exist_ok=True)
        self.key, self.port = folder / "client-key", free_port()
        for key in (self.key, folder / "host-key"):
            subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", key], check=True)
        options = {
            "ListenAddress": f"{host}:{self.port}",
            "HostKey": folder / "host-key",
            "AuthorizedKeysFile": f"{self.key}.pub",
            "StrictModes": "no",
            "PidFile": "none",
            "PasswordAuthentication": "no",
            "MaxStartups": 100,
            "SetEnv": " ".join(f"{k}={v}" for k, v in {"HOME": folder, **environment}.items()),
        }
        argv = [
            "/usr/sbin/sshd",
            "-D",
            "-f",
            "/dev/null",
            *(f"-o{k}={v}" for k, v in options.items()),
        ]
        self.process = subprocess.Popen(argv)
        eventually(lambda: listening(self.port, host))

    def sessions(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def close(self):
        for found in self.sessions():
            found.kill()
        self.process.kill()
        self.process.wait()
