"""docker-py, for builds and pulls, over the same connections as everything else."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import docker
import requests
import urllib3
from docker.credentials.errors import StoreError
from docker.transport.unixconn import UnixHTTPAdapter

from sandgate.errors import EngineError
from sandgate.records import Json
from sandgate.report import Reporter
from sandgate.sandbox.endpoint import docker_config
from sandgate.sandbox.engine import Engine


class _Client(docker.APIClient):
    def _set_auth_headers(self, headers: Json) -> None:
        """A build would ask every credential helper, even a missing one. Its base is here already."""


def _client(engine: Engine) -> docker.APIClient:
    class Connection(urllib3.connection.HTTPConnection):
        def connect(self) -> None:
            self.sock = engine.dial()

    class Pool(urllib3.HTTPConnectionPool):
        ConnectionCls = Connection

    class Adapter(UnixHTTPAdapter):
        def get_connection(self, url: Any, proxies: Any = None) -> Any:
            return Pool("engine")

    client = _Client("unix:///unused", version=engine.call("GET", "/version")["ApiVersion"])
    client.mount("http+docker://", Adapter("http+unix:///unused"))
    client.trust_env = False
    client.timeout = None  # type: ignore[assignment]
    return client


@contextmanager
def connected(engine: Engine, doing: str) -> Iterator[docker.APIClient]:
    try:
        with _client(engine) as client:
            yield client
    except (
        docker.errors.DockerException,
        requests.RequestException,
        urllib3.exceptions.HTTPError,
    ) as error:
        raise EngineError(f"cannot {doing}: {getattr(error, 'explanation', error)}") from None


def follow(events: Iterable[Json], show: Callable[[str], None], doing: str, hint: str) -> None:
    """Builds and pulls report their errors as data."""
    recent: list[str] = []
    for event in events:
        if error := event.get("error"):
            raise EngineError(
                "\n".join([f"cannot {doing}: {error.strip()[:300]}", *recent[-12:]]), hint
            )
        text = event.get("stream") or f"{event.get('status', '')} {event.get('progress', '')}"
        for line in filter(
            None, map(str.strip, text.replace("\x1b[91m", "").replace("\x1b[0m", "").splitlines())
        ):
            recent = [*recent[-12:], line] if "stream" in event else []
            show(line)


def pull(engine: Engine, image: str, reporter: Reporter) -> None:
    doing, hint = f"pull {image}", "check the image's name and the engine's network"
    with connected(engine, doing) as client, reporter.progress(f"Pulling {image}") as show:
        try:
            events = client.pull(image, stream=True, decode=True)
        except docker.errors.APIError:
            raise
        except (docker.errors.DockerException, StoreError) as error:
            reporter.warn(f"pulling without a login: {docker_config() / 'config.json'}: {error}")
            events = client.pull(image, stream=True, decode=True, auth_config={})
        follow(events, show, doing, hint)
