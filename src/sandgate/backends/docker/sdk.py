"""Builds, pulls and pushes images with docker-py, which connects through Sandgate's `Dialler`."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import docker
import requests
import urllib3
from docker.credentials.errors import StoreError
from docker.transport.unixconn import UnixHTTPAdapter
from docker.utils.json_stream import json_stream

from sandgate.backends.docker import advice, buildkit
from sandgate.backends.docker.api import Api
from sandgate.backends.docker.discovery import docker_config
from sandgate.base import logs
from sandgate.base.errors import EngineError
from sandgate.base.report import Reporter
from sandgate.base.serialization import Json
from sandgate.images.layer import Layer

_KEPT_LINES = 12


def _client(api: Api) -> docker.APIClient:
    class Connection(urllib3.connection.HTTPConnection):
        def connect(self) -> None:
            self.sock = api.dialler.dial()

    class Pool(urllib3.HTTPConnectionPool):
        ConnectionCls = Connection

    class Adapter(UnixHTTPAdapter):
        def get_connection(self, url: Any, proxies: Any = None) -> Any:
            return Pool("engine")

    client = docker.APIClient("unix:///unused", version=api.call("GET", "/version")["ApiVersion"])
    client.mount("http+docker://", Adapter("http+unix:///unused"))
    client.trust_env = False
    client.timeout = None  # type: ignore[assignment]
    return client


@contextmanager
def _connected(api: Api, doing: str) -> Iterator[docker.APIClient]:
    logs.info(f"engine: {doing}")
    try:
        with _client(api) as client:
            yield client
    except (
        docker.errors.DockerException,
        docker.errors.StreamParseError,
        requests.RequestException,
        urllib3.exceptions.HTTPError,
    ) as error:
        said = str(getattr(error, "explanation", None) or error)
        hint = advice.explain(said) or "try again, and if it repeats run `sandgate doctor`"
        raise EngineError(f"cannot {doing}: {said}", hint) from None


def _follow(events: Iterable[Json], show: Callable[[str], None], doing: str, hint: str) -> None:
    """Show the progress of a build, pull or push, and raise if it fails.

    The engine reports such a failure as an event in the stream, not as an HTTP status.
    """
    recent: deque[str] = deque(maxlen=_KEPT_LINES)
    for event in events:
        error = (event.get("errorDetail") or {}).get("message") or event.get("error")
        if error:
            cause = "\n".join([f"cannot {doing}: {error.strip()[:300]}", *recent])
            raise EngineError(cause, advice.explain(cause) or hint)
        text = event.get("stream") or f"{event.get('status', '')} {event.get('progress', '')}"
        uncoloured = text.replace("\x1b[91m", "").replace("\x1b[0m", "")
        for line in filter(None, map(str.strip, uncoloured.splitlines())):
            if "stream" in event:
                recent.append(line)
            show(line)


def build(
    api: Api,
    context: IO[bytes],
    layer: Layer,
    tag: str,
    arguments: Mapping[str, str],
    labels: Mapping[str, str],
    network: str | None,
    show: Callable[[str], None],
    hint: str,
    *,
    with_buildkit: bool = False,
) -> None:
    """A build gets none of the user's registry logins, so its parents must have been pulled."""
    doing = "build the image"
    options = {
        "version": "2" if with_buildkit else "1",  # docker-py's own `build` cannot choose this.
        "dockerfile": layer.dockerfile,
        "target": layer.target,
        "t": tag,
        "buildargs": json.dumps(dict(arguments)),
        "labels": json.dumps(dict(labels)),
        "networkmode": network,
        "rm": "1",
        "forcerm": "1",
    }
    with _connected(api, f"{doing} {tag}") as client:
        url, headers = (
            f"{client.base_url}/v{client.api_version}/build",
            {"Content-Type": "application/tar"},
        )
        reply = client.post(url, context, params=options, headers=headers, stream=True)
        try:
            reply.raise_for_status()
        except requests.HTTPError as error:
            docker.errors.create_api_error_from_http_exception(error)
        _follow(buildkit.as_classic(json_stream(reply.iter_content(None))), show, doing, hint)


def pull(api: Api, image: str, reporter: Reporter, platform: str | None = None) -> None:
    doing, hint = f"pull {image}", "check the image's name and the engine's network"
    with _connected(api, doing) as client, reporter.progress(f"Pulling {image}") as show:
        try:
            events = client.pull(image, stream=True, decode=True, platform=platform)
        except docker.errors.APIError:
            raise
        except (docker.errors.DockerException, StoreError) as error:
            reporter.warn(f"pulling without a login: {docker_config() / 'config.json'}: {error}")
            events = client.pull(image, stream=True, decode=True, platform=platform, auth_config={})
        _follow(events, show, doing, hint)


def push(api: Api, image: str, reporter: Reporter) -> None:
    doing, hint = f"push {image}", "check engine.kubernetes.registry, and `docker login` there"
    with _connected(api, doing) as client, reporter.progress(f"Pushing {image}") as show:
        try:
            events = client.push(image, stream=True, decode=True)
        except StoreError as error:
            raise EngineError(f"cannot {doing}: {error}", hint) from None
        _follow(events, show, doing, hint)
