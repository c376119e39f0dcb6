"""Traffic through the gateway."""

import hashlib
import json
import time
from contextlib import closing

from harness import (
    medians,
    report,
    small_project,
    srt,
)
from support import clouds
from support.registries import Npm
from support.servers import Site, Web, certificate

from sandgate.base.text import count

GIGABYTE = 10**9
SMALL_REQUESTS = """
import http.client, statistics, sys, time
connection, times = http.client.HTTPConnection(sys.argv[1]), []
for _ in range(1000):
    began = time.perf_counter()
    connection.request("GET", sys.argv[2])
    connection.getresponse().read()
    times.append(time.perf_counter() - began)
print(statistics.median(times))
"""


def network():
    with small_project() as world, closing(Web()) as site:
        world.configure(network={"allow": [site.rule]})
        world.sg("up")
        curl = f"no_proxy= NO_PROXY= curl -fso /dev/null -w %{{speed_download}} {site.url}/bytes/{GIGABYTE}"
        ours, theirs = medians(
            5,
            lambda: float(world.sh(curl).stdout) / 1e6,
            lambda: float(srt(world, "-c", curl, allow=["127.0.0.2"]).stdout) / 1e6,
        )
        report("1 GB download", ours, "`srt`", theirs, "MB/s")
        for extra in (0, 1000):
            world.configure(network={"allow": [*(f"*.n{n}.test" for n in range(extra)), site.rule]})
            client = ("python3", "-c", SMALL_REQUESTS)
            ours, direct = medians(
                3,
                lambda c=client: (
                    1e3 * float(world.sg("exec", "--", *c, "127.0.0.1:7780", site.url).stdout)
                ),
                lambda c=client: 1e3 * float(world.run(*c, site.rule, "/").stdout),
            )
            report(f"A small request, {count(extra + 1, 'rule')}", ours, "Direct", direct, "ms")


def opened():
    with small_project() as world:
        tls = certificate(world.root)
        world.env["SSL_CERT_FILE"] = str(tls[0])
        with closing(Web(tls=tls)) as read_only, closing(Web(tls=tls)) as allowed:
            world.configure(network={"allow": [allowed.rule], "read_only": [read_only.rule]})
            world.sg("up")

            def speed(site):
                curl = f"curl -kfso /dev/null -w %{{speed_download}} {site.url}/bytes/{GIGABYTE}"
                return lambda: float(world.sh(curl).stdout) / 1e6

            ours, unopened = medians(5, speed(read_only), speed(allowed))
            report("1 GB over TLS, read-only", ours, "The same, unopened", unopened, "MB/s")


class Packages(Npm):
    """Remembers its answers, and gives each package 40 files of 2 KB."""

    answers = {}

    def files(self, package):
        return {
            f"package/lib/{n}.js": hashlib.sha256(f"{package}{n}".encode()).hexdigest() * 32
            for n in range(40)
        }

    def content(self, path):
        if path not in self.answers:
            self.answers[path] = super().content(path)
        return self.answers[path]


def npm():
    """Each with an empty cache, from a registry on loopback, over TLS."""
    with small_project() as world:
        tls = certificate(world.root)
        world.env["SSL_CERT_FILE"] = str(tls[0])
        image = world.sg("build", "claude", "--json").json["tag"]
        with closing(Web(handler=Packages, tls=tls)) as registry:
            registry.version, Packages.answers = "1.0.0", {}
            options = f"--registry={registry.url}/npm/ --strict-ssl=false --no-audit --no-fund --no-update-notifier"
            world.commit(
                {
                    "package.json": json.dumps(
                        {"dependencies": {f"p{n}": "1.0.0" for n in range(400)}}
                    )
                }
            )
            world.configure(network={"allow": [registry.rule]})
            world.pull()
            world.agent(
                f"npm install --package-lock-only {options}; git add .; git commit -qm lock"
            )
            world.push("--accept-flagged")
            script = f"""cd $(mktemp -d); cp $0/package*.json .
                time=$(date +%s%N); npm ci --cache=$PWD/cache {options} >&2
                echo $(($(date +%s%N) - time)); rm -rf $PWD"""

            def inside(**network):
                def contender():
                    world.configure(network=network)
                    argv = ("bash", "-ec", script, world.workspace().inside)
                    return int(world.sg("exec", "--", *argv).stdout) / 1e9

                return contender

            def plain():
                mounts = ("-v", f"{world.repo}:/project:ro", "-v", "/tmp")
                argv = (
                    "docker",
                    "run",
                    "--rm",
                    "--network=host",
                    *mounts,
                    image,
                    "bash",
                    "-ec",
                    script,
                    "/project",
                )
                return int(world.run(*argv).stdout) / 1e9

            ours, read_only, theirs = medians(
                5, inside(read_only=[]), inside(read_only=[registry.rule]), plain
            )
            report("`npm ci` of 400 packages", ours, "A plain container", theirs)
            report("The same, under `read_only`", read_only, "A plain container", theirs)


ROUND_TRIP = 0.08
FIRST_BYTES = """
import http.client, json, ssl, statistics, sys, time
from urllib.parse import urlsplit
url, turns = urlsplit(sys.argv[1]), int(sys.argv[2])
if url.scheme == "https":
    connection = http.client.HTTPSConnection(url.netloc, context=ssl._create_unverified_context())
else:
    connection = http.client.HTTPConnection(url.netloc)
use = {"type": "tool_use", "id": "toolu_1", "name": "Read", "input": {"file_path": "/a/b.py"}}
result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": 'x = f("é")\\n' * 170}
turn = [{"role": "assistant", "content": [{"type": "text", "text": "Next."}, use]},
        {"role": "user", "content": [result]}]
body = {"model": "claude-sonnet-4-6", "anthropic_version": "1", "messages": turn * turns}
body, times = json.dumps(body, ensure_ascii=False, separators=",:").encode(), []
for _ in range(21):
    time.sleep(0.05)
    began = time.perf_counter()
    connection.request("POST", url.path, body)
    reply = connection.getresponse()
    assert reply.read(1) and reply.status == 200
    times.append(time.perf_counter() - began)
    reply.read()
print(statistics.median(times))
"""


class DistantModel(Site):
    """Each request takes a round trip, and a new connection two more: for TCP and for TLS."""

    def setup(self):
        time.sleep(2 * ROUND_TRIP)
        super().setup()

    def do_POST(self):
        self.body()
        time.sleep(ROUND_TRIP)
        first = b'data: {"message": {"usage": {"input_tokens": 1000}}}\n\n'
        last = b'data: {"usage": {"output_tokens": 50}}\n\n'
        self.reply(first, length=len(first + last), Content_Type="text/event-stream")
        time.sleep(0.02)
        self.wfile.write(last)


def broker():
    """The time to the first byte of a model's answer, beside a client that keeps its connection."""
    with small_project() as world:
        tls = certificate(world.root)
        world.env["SSL_CERT_FILE"] = str(tls[0])
        clouds.aws_keys(world, "AKIA1")
        with closing(Web(handler=DistantModel, tls=tls)) as api:
            key = {"from_command": "echo made-up", "upstream": api.url}
            signed = {"upstream": api.url, "region": "us-east-1"}
            world.configure(
                secrets={"anthropic": key, "bedrock": signed}, limits={"spend": "1000usd"}
            )
            world.sg("up")
            client = ("python3", "-c", FIRST_BYTES)
            for path in ("anthropic/v1/messages", "bedrock/model/claude-sonnet-4-6/invoke"):
                for turns, size in ((1, "3 KB"), (36, "100 KB"), (180, "500 KB")):
                    inside = ("sandgate", "exec", "--", *client, f"http://127.0.0.1:7781/{path}")
                    contenders = [
                        lambda argv=argv, n=turns: 1e3 * float(world.run(*argv, str(n)).stdout)
                        for argv in (inside, (*client, api.url))
                    ]
                    ours, direct = medians(3, *contenders)
                    work = f"A model call of {size} to {path.split('/')[0]}"
                    report(work, ours, "Direct", direct, "ms")
