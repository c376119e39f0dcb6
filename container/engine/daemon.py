"""Runs the inner Docker, as root of a new user namespace whose network has only a loopback.

The argument is the user's id. The program prints "ready" once Docker answers, or else why Docker
cannot run here.
"""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import way_out

HERE = Path(__file__).parent
# Each user id has its own folder, since files that were stored under another id would have the
# wrong owners.
DATA = Path("/var/lib/engine", sys.argv[1])
SOCKET = "/sandgate/engine/daemon.sock"
# This file exists only once the gateway opens any TLS connection.
CERTIFICATES = "/sandgate/engine/certificates.crt"
PROXY = f"http://{way_out.SANDBOX}:{way_out.PROXY_PORT}"
SETTINGS = {
    "rootless": True,
    "hosts": [f"unix://{SOCKET}", "unix:///run/docker.sock"],
    "group": "0",
    "data-root": str(DATA / "docker"),
    "exec-root": "/run/docker",
    "pidfile": "/run/docker.pid",
    "host-gateway-ip": way_out.SANDBOX,
    "userland-proxy-path": str(HERE / "publish.py"),
    # With the proxy named here, a refused pull shows the proxy's reason.
    "proxies": {"http-proxy": PROXY, "https-proxy": PROXY},
    "log-opts": {"max-size": "20m"},
}


def run(command: str) -> None:
    subprocess.run(command.split(), check=True)


def cover(name: str, text: str) -> None:
    """Replaces a file in the read-only /etc, by mounting another file over it."""
    Path("/run", name).write_text(text)
    run(f"mount --bind /run/{name} /etc/{name}")


def choose_firewall() -> None:
    """Falls back to iptables-legacy on a kernel that does not support nftables."""
    if subprocess.run(["iptables", "-t", "nat", "-L", "-n"], capture_output=True).returncode:
        Path("/run/bin/iptables").symlink_to("/usr/sbin/iptables-legacy")


def prepare() -> None:
    # The kernel's newer mount calls are not allowed in this container.
    os.environ["LIBMOUNT_FORCE_MOUNT2"] = "always"
    run("mount --make-rprivate /")
    run("mount -t tmpfs tmpfs /run")
    for folder in ("/run/bin", "/run/home"):
        os.mkdir(folder)
    Path("/run/bin/runc").symlink_to(HERE / "runc.sh")
    os.environ["PATH"] = f"/run/bin:{os.environ['PATH']}"
    os.environ |= {"HOME": "/run/home", "XDG_RUNTIME_DIR": "/run", "TMPDIR": "/run/home"}
    if os.path.exists(CERTIFICATES):
        os.environ["SSL_CERT_FILE"] = CERTIFICATES
    # Fail early if /proc cannot be mounted, since every container needs that.
    run("unshare --pid --fork --mount-proc true")
    cover("resolv.conf", f"nameserver {way_out.SANDBOX}\n")
    # Podman's /etc/hosts gives the real host's address for host.docker.internal, and a container
    # with `--network host` copies the file. So that line is removed.
    hosts = Path("/etc/hosts").read_text().splitlines(keepends=True)
    cover("hosts", "".join(line for line in hosts if way_out.SANDBOX_NAME not in line.split()))
    # Docker picks the ports that it publishes from this range. They are opened in the sandbox,
    # whose own outgoing connections use lower ports, so the two do not collide.
    Path("/proc/sys/net/ipv4/ip_local_port_range").write_text("61000 65535")
    with suppress(FileNotFoundError):
        Path("/proc/sys/net/ipv6/conf/all/disable_ipv6").write_text("1")
    choose_firewall()
    way_out.open_up()
    DATA.mkdir(exist_ok=True)
    Path(SOCKET).unlink(missing_ok=True)
    Path("/run/daemon.json").write_text(json.dumps(SETTINGS))


def answers() -> bool:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as client:
        client.connect(SOCKET)
        client.sendall(b"GET /_ping HTTP/1.0\r\n\r\n")
        return b" 200 " in client.recv(100)
    return False


def why_it_ended() -> str:
    """The line of Docker's log that says why it ended.

    That need not be the last line, since Docker may log the steps of its shutdown after the cause.
    """
    lines = (DATA / "log").read_text(errors="replace").strip().splitlines()
    causes = [line for line in lines if " level=info " not in line]
    return causes[-1] if causes else "Docker ended and gave no reason"


def main() -> None:
    try:
        prepare()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    with (DATA / "log").open("w") as log:
        docker = subprocess.Popen(["dockerd", "--config-file=/run/daemon.json"], stderr=log)
    while docker.poll() is None and not answers():
        time.sleep(0.02)
    if docker.poll() is not None:
        sys.exit(why_it_ended())
    os.chmod("/run/docker.sock", 0o666)  # A container that mounts the socket may run as any user.
    print("ready", flush=True)
    docker.wait()


main()
