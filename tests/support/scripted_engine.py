"""An engine that gives the answers that a test has set, on a Unix socket."""

import json
import socketserver
import threading
from http.server import BaseHTTPRequestHandler


class Scripted(BaseHTTPRequestHandler):
    """Gives the server's answer for each path, and like some proxies never hangs up by itself."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(f"{self.command} {self.path}")
        self.wfile.write(self.server.answers.get(self.path.partition("?")[0], reply({})))
        self.close_connection = self.server.hangs_up or self.path == "/version"

    do_POST = do_DELETE = do_GET


def reply(body, status=200):
    content = json.dumps(body).encode()
    return b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(content), content)


class ScriptedEngine(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    hangs_up = False

    def __init__(self, path):
        super().__init__(str(path), Scripted)
        self.url, self.seen = f"unix://{path}", []
        self.answers = {"/containers/json": reply([]), "/images/json": reply([])}
        self.answers["/volumes"] = reply({"Volumes": []})
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
