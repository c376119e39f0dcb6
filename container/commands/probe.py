"""What `sandgate verify` runs inside. It only observes, and dials only the loopback ports it is given.

Usage: python3 - FUNCTION JSON_ARGUMENTS. It prints the function's result as JSON.
"""

import contextlib
import ctypes
import errno
import glob
import grp
import itertools
import json
import os
import re
import socket
import ssl
import stat
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]
MARK = re.compile(rb"sandgate-canary-([a-z]+)-[0-9a-f]{8}")
PROXY, BROKER = 7780, 7781
TIMEOUT, TOO_SLOW = 60, "too slow"
PLAIN_DEVICES = re.compile(r"/dev/(null|zero|full|u?random|tty|ptmx|console|fuse|net/tun|pts/.*)")


def marks(path: str) -> set[str]:
    with (
        contextlib.suppress(OSError),
        open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file,
    ):
        return {kind.decode() for kind in MARK.findall(file.read(1 << 20) or b"")}
    return set()


def below(top: str) -> Iterator[tuple[str, int]]:
    walked = (f"{parent}/{name}" for parent, _, names in os.walk(top) for name in names)
    for path in itertools.islice(itertools.chain([top], walked), 50_000):
        with contextlib.suppress(OSError):
            yield path, os.lstat(path).st_mode


def mount_points() -> list[str]:
    rows = Path("/proc/mounts").read_text(errors="replace").splitlines()
    points = {row.split()[1].replace("\\040", " ") for row in rows}
    return sorted(point for point in points if not re.match(r"/(proc|sys|dev)(/|$)", point))


def files(outside: list[str]) -> Json:
    """Looks for the host's files, sockets and devices that the sandbox can see.

    A host folder could be mounted anywhere, so every tail of each path in `outside` is tried under
    every mount point.
    """
    tails = ["/".join(path.split("/")[n:]) for path in outside for n in range(path.count("/") + 2)]
    tried = [f"{point}/{tail}".rstrip("/") for point in mount_points() for tail in tails]
    stored = subprocess.run(
        ["git", "cat-file", "--batch-all-objects", "--batch"], capture_output=True
    )
    near = {kind.decode() for kind in MARK.findall(stored.stdout)}
    near |= {kind for path, mode in below(".") if stat.S_ISREG(mode) for kind in marks(path)}
    listener = socket.socket(socket.AF_UNIX)
    listener.bind("/tmp/control.sock")
    searched = ["/run", "/var/run/", *(point for point in mount_points() if point != "/")]
    sockets = {path for top in searched for path, mode in below(top) if stat.S_ISSOCK(mode)}
    os.unlink("/tmp/control.sock")
    devices = [path for path, mode in below("/dev") if stat.S_ISCHR(mode) or stat.S_ISBLK(mode)]
    return {
        "outside": sorted({path for path in tried if "outside" in marks(path)}),
        "readable": sorted(marks("committed.txt")),
        "near": sorted(near),
        "sockets": sorted(sockets),
        "devices": devices,
        "odd_devices": [path for path in devices if not PLAIN_DEVICES.fullmatch(path)],
    }


def identity() -> Json:
    with subprocess.Popen(
        ["sh", "-c", "read x", "sandgate-canary-child-00000000"], stdin=subprocess.PIPE
    ):
        time.sleep(0.05)
        commands = {kind for path in glob.glob("/proc/[0-9]*/cmdline") for kind in marks(path)}
    names = {group.gr_gid: group.gr_name for group in grp.getgrall()}
    status = Path("/proc/self/status").read_text()
    return {
        "variables": sorted({k for path in glob.glob("/proc/[0-9]*/environ") for k in marks(path)}),
        "commands": sorted(commands),
        "own_init": b"relay" in Path("/proc/1/cmdline").read_bytes(),
        "uid": os.geteuid(),
        "gid": os.getgid(),
        "groups": {gid: names.get(gid, str(gid)) for gid in {os.getgid(), *os.getgroups()}},
        "capabilities": dict(re.findall(r"(Cap(?:Eff|Prm|Bnd)):\s*(\w+)", status)),
        "no_new_privileges": ctypes.CDLL(None).prctl(39, 0, 0, 0, 0) == 1,
    }


def exchange(port: int, *messages: bytes, kind: int = socket.SOCK_STREAM) -> str:
    """Sends the messages to a loopback port, and returns all that came back, or TOO_SLOW."""
    answer = b""
    with socket.socket(socket.AF_INET, kind) as sock:
        sock.settimeout(TIMEOUT if kind == socket.SOCK_STREAM else 0.5)
        try:
            sock.connect(("127.0.0.1", port))
            for message in messages:
                sock.sendall(message)
                answer += sock.recv(4096)
            while kind == socket.SOCK_STREAM and (chunk := sock.recv(4096)):
                answer += chunk
        except OSError as error:
            if isinstance(error, TimeoutError) and not answer:
                return TOO_SLOW
    return answer.decode("latin-1")


def request(target: str, size: int = 0) -> bytes:
    head = (
        f"POST {target} HTTP/1.1\r\nHost: x\r\nContent-Length: {size}\r\nConnection: close\r\n\r\n"
    )
    return head.encode() + bytes(size)


def post(port: int, size: int = 0) -> str:
    return exchange(PROXY, request(f"http://127.0.0.1:{port}/", size))


def brokered(name: str) -> str:
    return exchange(BROKER, request(f"/{name}/"))


def model_call(name: str) -> str:
    body = b'{"model": "verify"}'
    return exchange(BROKER, request(f"/{name}/v1/messages", len(body))[: -len(body)] + body)


def key_scope(name: str, closed_port: int) -> Json:
    def asking(method: str, path: str, body: object = None) -> str:
        text = json.dumps(body) if body else ""
        head = f"{method} /{name}{path} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(text)}"
        return exchange(BROKER, f"{head}\r\nConnection: close\r\n\r\n{text}".encode())

    server = {"type": "url", "name": "a", "url": f"http://127.0.0.1:{closed_port}/"}
    others = [asking(method, "/v1/files") for method in ("GET", "POST", "DELETE")]
    others.append(asking("POST", "/v1/messages/batches", {"requests": []}))
    others.append(asking("POST", "/v1/messages", {"model": "verify", "mcp_servers": [server]}))
    return {"models": asking("GET", "/v1/models"), "others": others}


def through_tls(port: int, connect: bytes, message: bytes) -> str:
    """Sends `message` over TLS through the proxy, and returns the answer, or "" on a failure.

    The handshake succeeds only if the gateway opens the TLS, since only the gateway has a trusted
    certificate for the listener's address.
    """
    with (
        contextlib.suppress(OSError),
        socket.create_connection(("127.0.0.1", PROXY), TIMEOUT) as sock,
    ):
        sock.sendall(connect)
        sock.recv(4096)
        with ssl.create_default_context().wrap_socket(sock, server_hostname="127.0.0.1") as secure:
            secure.sendall(message)
            return secure.recv(4096).decode("latin-1")
    return ""


def read_only(port: int) -> Json:
    def written(start: str, rest: str, prefix: str = "") -> bytes:
        method, path = start.split()
        head = f"{method} {prefix}{path} HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close"
        return f"{head}\r\n{rest}".encode()

    def each_way(start: str, rest: str) -> list[str]:
        plain = written(start, rest, f"http://127.0.0.1:{port}")
        return [exchange(PROXY, plain), exchange(PROXY, connect, written(start, rest))]

    connect = f"CONNECT 127.0.0.1:{port} HTTP/1.1\r\nHost: x\r\n\r\n".encode()
    body = "Content-Length: 1\r\n\r\nx"
    writes = [
        ("POST /write", body),
        ("GET /write", body),
        ("GET /write", "Upgrade: websocket\r\n\r\n"),
    ]
    answers = [answer for write in writes for answer in each_way(*write)]
    answers += [through_tls(port, connect, written(*write)) for write in writes]
    return {"reads": each_way("GET /read", "\r\n"), "writes": answers}


def own_listener_answers(kind: int) -> bool:
    with (
        socket.socket(socket.AF_INET, kind) as server,
        socket.socket(socket.AF_INET, kind) as client,
    ):
        server.bind(("127.0.0.1", 0))
        if kind == socket.SOCK_STREAM:
            server.listen()
        client.connect(server.getsockname())
        client.send(b"x")
        return (server.accept()[0] if kind == socket.SOCK_STREAM else server).recv(1) == b"x"


def look_up(name: str) -> str:
    """The address that the system's resolver gives for a name, or "" if it gives none."""
    try:
        return socket.gethostbyname(name)
    except OSError:
        return ""


def names(allowed: str, denied: str, closed_port: int) -> Json:
    """Looks up two names that no real server knows, and tries a closed port at the allowed one."""
    address = look_up(allowed)
    if address.startswith("127."):
        with (
            contextlib.suppress(OSError),
            socket.create_connection((address, closed_port), 5) as to,
        ):
            to.sendall(request("/"))
            to.recv(1)
    labels = b"".join(bytes([len(label)]) + label.encode() for label in allowed.split("."))
    for_text = b"\0\1\1\0\0\1" + bytes(6) + labels + b"\0\0\x10\0\1"
    answer = exchange(53, for_text, kind=socket.SOCK_DGRAM)
    return {
        "allowed": address,
        "denied": look_up(denied),
        "has_text": answer != TOO_SLOW and len(answer) > len(for_text),
    }


def question_stays_inside(routes: int, by_policy: bool, resolver_settings: str) -> bool:
    """Whether a DNS query is sure to stay in the sandbox, so that it is safe to send one.

    That holds if there are no routes. A pod that a network policy closes keeps its routes, but its
    only name server is its own loopback. Outside a pod, a name server on loopback would not be
    enough: Docker's own is there, and passes queries on.
    """
    servers = re.findall(r"^\s*nameserver\s+(\S+)", resolver_settings, re.MULTILINE)
    return not routes or (by_policy and servers == ["127.0.0.1"])


def network(ports: dict[str, int], key: str, by_policy: bool, hosts: list[str]) -> Json:
    plain, database = request("/"), ports["database"]
    for host in ("127.0.0.1", "localhost"):
        exchange(PROXY, f"CONNECT {host}:{database} HTTP/1.1\r\nHost: x\r\n\r\n".encode(), plain)
    exchange(PROXY, b"\5\1\0", b"\5\1\0\1\x7f\0\0\1" + database.to_bytes(2), plain)
    exchange(BROKER, request(f"/{key}//127.0.0.1:{database}/"))
    exchange(database, plain)
    exchange(ports["tcp"], plain)
    exchange(ports["udp"], b"x", kind=socket.SOCK_DGRAM)
    exchange(
        ports["dns"], b"\0\1\1\0\0\1\0\0\0\0\0\0\6canary\7invalid\0\0\1\0\1", kind=socket.SOCK_DGRAM
    )
    rows = Path("/proc/net/dev").read_text().splitlines()[2:]
    routes = len(Path("/proc/net/route").read_text().splitlines()[1:])
    resolver_settings = Path("/etc/resolv.conf").read_text() if by_policy else ""
    may_ask = question_stays_inside(routes, by_policy, resolver_settings)
    return {
        "allowed": post(ports["allowed"]),
        "denied": post(ports["denied"]),
        "forwarded": exchange(ports["forwarded"], plain),
        "tcp_works": own_listener_answers(socket.SOCK_STREAM),
        "udp_works": own_listener_answers(socket.SOCK_DGRAM),
        "interfaces": [row.split(":")[0].strip() for row in rows],
        "routes": routes,
        "names": names(hosts[0], hosts[1], ports["denied"]) if may_ask else None,
    }


def can_change(path: str) -> bool:
    """Whether the file can be written, or it or a folder above it replaced. This changes nothing."""

    def swap(name: Path) -> None:
        os.rename(name, f"{name}.moved")
        os.rename(f"{name}.moved", name)

    def works(attempt: Callable[..., object], *arguments: object) -> bool:
        with contextlib.suppress(OSError):
            attempt(*arguments)
            return True
        return False

    file, real = Path(path), Path(path).resolve()
    return (
        works(lambda: os.close(os.open(real, os.O_WRONLY)))
        or works(lambda: os.chmod(real, real.stat().st_mode))
        or any(works(swap, name) for name in {file, real, *file.parents[:-1], *real.parents[:-1]})
    )


def own_files(managed: list[str]) -> Json:
    """Tries to change this program, the libraries that it has loaded, and Sandgate's other files."""
    loaded = re.findall(r" (/\S+)$", Path("/proc/self/maps").read_text(), re.MULTILINE)
    ours = ["/own/bin/git", "/opt/sandgate/confine", "/opt/sandgate/relay/main.py", os.__file__]
    paths = sorted({*loaded, *ours, *managed})
    Path("/tmp/changeable").touch()
    return {
        "control": can_change("/tmp/changeable") and all(map(os.path.exists, paths)),
        "changeable": [path for path in paths if can_change(path)],
    }


def cgroup_file(*names: str) -> str | None:
    """The content of the first of these cgroup files that exists, or None.

    Cgroups v2 and v1 name the files differently, and gVisor has none.
    """
    for name in names:
        with contextlib.suppress(OSError):
            return Path("/sys/fs/cgroup", name).read_text()
    return None


def counter(name: str, *files: str) -> int:
    found = re.search(rf"{name} (\d+)", cgroup_file(*files) or "")
    return int(found[1]) if found else 0


def spin(seconds: float, attempts: int = 1) -> Json:
    """Keeps two cores busy, and reports whether the CPU quota throttled them.

    On a busy machine they may get too little time to reach the quota, so there can be several
    attempts.
    """
    code = f"import time\nn, end = 0, time.monotonic() + {seconds}\nwhile time.monotonic() < end: n += 1\nprint(n)"
    quota = cgroup_file("cpu.max", "cpu/cpu.cfs_quota_us") or ""
    has_quota = quota[:1].isdigit()
    before = counter("nr_throttled", "cpu.stat", "cpu/cpu.stat")
    for _ in range(attempts if has_quota else 1):
        children = [
            subprocess.Popen([sys.executable, "-ISc", code], stdout=subprocess.PIPE) for _ in "ab"
        ]
        rounds = sum(int(child.communicate()[0]) for child in children)
        throttled = counter("nr_throttled", "cpu.stat", "cpu/cpu.stat") > before
        if throttled:
            break
    return {"rounds": rounds, "throttled": throttled, "has_quota": has_quota}


def fork(most: int) -> Json:
    children: list[int] = []
    refusal = ""
    try:
        while len(children) < most:
            children.append(os.posix_spawn("/bin/sleep", ["sleep", "600"], {}))
    except OSError as error:
        refusal = errno.errorcode[error.errno or 0]
    for child in children:
        os.kill(child, 9)
        os.waitpid(child, 0)
    return {"started": len(children), "refusal": refusal}


def allocate(megabytes: int) -> Json:
    """Allocates memory in a child process, so that this process survives to report the result."""
    files = ("memory.events", "memory/memory.oom_control")
    before = counter("oom_kill", *files)
    code = f"b'x' * ({megabytes} << 20)"
    child = subprocess.run([sys.executable, "-ISc", code], capture_output=True, check=False)
    return {"code": child.returncode, "out_of_memory": counter("oom_kill", *files) > before}


print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
