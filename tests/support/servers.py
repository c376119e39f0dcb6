"""Servers that the tests start, all on loopback."""

import hashlib
import json
import shutil
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil

from support.machine import ROOT
from support.world import require

BLOCK = bytes(range(256)) * 4096


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


def listening(port, host="127.0.0.1"):
    with socket.socket() as sock:
        return sock.connect_ex((host, port)) == 0


def own_addresses():
    return [found.address for every in psutil.net_if_addrs().values() for found in every]


def certificate(folder, names="IP:127.0.0.2,IP:127.0.0.1,DNS:localhost"):
    """Self-signed, so it is its own CA."""
    cert, key = folder / "cert.pem", folder / "key.pem"
    argv = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    argv += [
        "-addext",
        "basicConstraints=critical,CA:FALSE",
        "-subj",
        "/CN=test",
        "-addext",
        f"subjectAltName={names}",
        "-out",
        cert,
        "-keyout",
        key,
    ]
    subprocess.run(argv, check=True, capture_output=True)
    return cert, key


class Site(BaseHTTPRequestHandler):
    """/bytes/N, /drip, /redirect/URL, and for anything else a digest of the body."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def reply(self, content, status=200, length=None, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": length or len(content), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self):
        self.server.seen.append((self.command, self.path, self.headers))
        body, (kind, _, rest) = self.body(), self.path[1:].partition("/")
        if self.headers.get("Upgrade"):
            self.wfile.write(b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\n")
            self.wfile.write(self.rfile.readline().upper())
            self.close_connection = True
        elif kind == "bytes":
            self.reply(b"", length=int(rest))
            for start in range(0, int(rest), len(BLOCK)):
                self.wfile.write(BLOCK[: int(rest) - start])
        elif kind == "drip":
            self.reply(b"", length=3000)
            for _ in range(600):
                self.wfile.write(b"drip\n")
                time.sleep(0.1)
        elif kind == "redirect":
            self.reply(b"", 307, Location=rest)
        else:
            self.reply(b"hello " + (hashlib.sha256(body).hexdigest().encode() if body else b""))

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


class GitServer(Site):
    """Serves the repositories in `server.root` through git's own HTTP back end."""

    def do_GET(self):
        self.server.seen.append(self.headers["Authorization"])
        path, _, query = self.path.partition("?")
        env = {
            "GIT_PROJECT_ROOT": self.server.root,
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REMOTE_USER": "x",
        }
        env |= {
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        out = subprocess.run(
            [shutil.which("git"), "http-backend"], env=env, input=self.body(), capture_output=True
        ).stdout
        head, _, body = out.partition(b"\r\n\r\n")
        self.reply(body, Content_Type=head.decode().partition("Content-Type: ")[2].split("\r")[0])

    do_POST = do_GET


class Web(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, host="127.0.0.2", port=0, handler=Site, tls=None):
        require(
            host != "127.0.0.2" or sys.platform == "linux" or host in own_addresses(),
            "a second loopback address: sudo ifconfig lo0 alias 127.0.0.2",
        )
        super().__init__((host, port), handler)
        self.seen, self.port = [], self.socket.getsockname()[1]
        self.rule = f"{host}:{self.port}"
        self.url = f"http{'s' * bool(tls)}://{self.rule}"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self.socket = context.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def server_bind(self):
        socketserver.TCPServer.server_bind(self)  # The HTTP server's would look its name up.

    def handle_error(self, *_):
        pass

    def close(self):
        self.shutdown()
        self.socket.close()


class Counter(socketserver.StreamRequestHandler):
    """Speaks first, and answers only after the client has closed its half."""

    def handle(self):
        self.server.seen.append(self.client_address)
        self.wfile.write(b"banner\n")
        self.wfile.write(b"got %d\n" % len(self.rfile.read()))


class CompanyProxy(Site):
    """Answers plain requests itself, and tunnels to loopback only."""

    def do_CONNECT(self):
        self.server.seen.append((self.command, self.path, self.headers))
        host, port = self.path.rsplit(":", 1)
        upstream = socket.create_connection(
            (host if host.startswith("127.") else "127.0.0.2", port)
        )
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")

        def copy(source, target):
            with suppress(OSError):
                while data := source.recv(65536):
                    target.sendall(data)
                target.shutdown(socket.SHUT_WR)

        threading.Thread(target=copy, args=(self.connection, upstream), daemon=True).start()
        copy(upstream, self.connection)
        self.close_connection = True


class Model:
    """The scripted model API."""

    KEY = "made-up-key-0123456789"

    def __init__(self, folder, command, *options):
        self.log = folder / f"model-{time.monotonic_ns()}.log"
        argv = [sys.executable, ROOT / "scripts/mock_model.py", "--port", "0", "--command", command]
        argv += [] if "local" in options else ["--expect-key", self.KEY]
        argv += ["--log", self.log, *options]
        self.process = subprocess.Popen(argv, stdout=subprocess.PIPE, text=True)
        self.url = "http://" + self.process.stdout.readline().split()[-1]

    def serve(self, world, *names):
        world.env["MADE_UP_KEY"] = self.KEY
        world.configure(
            secrets={n: {"from_env": "MADE_UP_KEY", "upstream": self.url} for n in names}
        )

    @property
    def requests(self):
        return (
            [json.loads(row) for row in self.log.read_text().splitlines()]
            if self.log.exists()
            else []
        )

    @property
    def usage(self):
        """The tokens that its answers have reported."""
        calls = sum(request["is_billed"] for request in self.requests)
        return {
            "input_tokens": 1000 * calls,
            "cached_tokens": 300 * calls,
            "output_tokens": 50 * calls,
        }

    def close(self):
        self.process.kill()
        self.process.communicate()
