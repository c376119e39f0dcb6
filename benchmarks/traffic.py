"""Traffic through the gate."""

from contextlib import closing

from harness import (
    medians,
    report,
    small_project,
    srt,
)
from support.servers import Web, certificate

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


def network(form):
    with small_project(form) as world, closing(Web()) as site:
        world.configure(network={"allow": [site.rule]})
        world.sg("up")
        curl = f"no_proxy= NO_PROXY= curl -fso /dev/null -w %{{speed_download}} {site.url}/bytes/{GIGABYTE}"
        ours, theirs = medians(
            5,
            lambda: float(world.sh(curl).stdout) / 1e6,
            lambda: float(srt(world, "-c", curl, allow=["127.0.0.2"]).stdout) / 1e6,
        )
        report(f"1 GB download, {form}", ours, "`srt`", theirs, "MB/s")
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
            report(f"A small request, {extra + 1:,} rules, {form}", ours, "Direct", direct, "ms")


def opened(form):
    with small_project(form) as world:
        tls = certificate(world.root)
        world.env["SSL_CERT_FILE"] = str(tls[0])
        with closing(Web(tls=tls)) as read_only, closing(Web(tls=tls)) as allowed:
            world.configure(network={"allow": [allowed.rule], "read_only": [read_only.rule]})
            world.sg("up")

            def speed(site):
                curl = f"curl -kfso /dev/null -w %{{speed_download}} {site.url}/bytes/{GIGABYTE}"
                return lambda: float(world.sh(curl).stdout) / 1e6

            ours, unopened = medians(5, speed(read_only), speed(allowed))
            report(
                f"1 GB over TLS, read-only, {form}", ours, "The same, unopened", unopened, "MB/s"
            )
