"""The image: a shared base, and a layer per project and user. Its tag follows its inputs."""

from __future__ import annotations

import hashlib
import io
import json
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from sandgate import records
from sandgate.config.load import read_bounded
from sandgate.config.schema import Settings
from sandgate.errors import EngineError, UsageError
from sandgate.home import Home
from sandgate.report import Reporter
from sandgate.sandbox import agent_files, agents
from sandgate.sandbox.capabilities import Capabilities
from sandgate.sandbox.engine import LABEL, Engine, frames

FACTS = "sandgate.facts"
_PACKAGE = Path(__file__).parent.parent
# Inside a wheel, or at the root of a checkout.
_SOURCES = next(
    p for p in (_PACKAGE / "container", _PACKAGE.parent.parent / "container") if p.is_dir()
)
_RUNTIME = (
    *("confine.c", "relay.js", "prepare.js", "yamux.js", "run.py", "agent_side.py", "facts.py"),
    *("finish.sh", "detached.sh", "shell.rc", "tmux.conf"),
)


class Layer(NamedTuple):
    repository: str
    files: Mapping[str, bytes]
    arguments: Mapping[str, str]
    downloads: bool = True

    @property
    def tag(self) -> str:
        inputs = repr((sorted(self.files.items()), sorted(self.arguments.items())))
        return f"{self.repository}:{hashlib.sha256(inputs.encode()).hexdigest()[:16]}"


class Image(NamedTuple):
    tag: str
    id: str
    created: str
    env: dict[str, str]
    sources: list[str]  # Where its package managers download from.
    versions: dict[str, str]


def source(name: str) -> bytes:
    return (_SOURCES / name).read_bytes()


def _state_file(home: Home) -> Path:
    return home.state / "image.json"


def _certificates(settings: Settings) -> dict[str, bytes]:
    files = {"certs/.keep": b""}
    for number, path in enumerate(settings.image.ca_certs):
        content = read_bounded(path)
        if b"-----BEGIN CERTIFICATE" not in content or b"PRIVATE KEY" in content:
            raise UsageError(
                f"{path} is not a plain PEM certificate", "give the CA's .crt, with no key"
            )
        files[f"certs/{number}.crt"] = content.rstrip() + b"\n"
    return files


def _own_instructions(settings: Settings) -> bytes:
    if not (path := settings.image.dockerfile):
        return b""
    text = read_bounded(path).removeprefix(b"\xef\xbb\xbf")
    if any(row.upper().split()[:1] == [b"FROM"] for row in text.splitlines() if row[:1].strip()):
        raise UsageError(
            f"{path} has a FROM line", "remove it: the file builds on Sandgate's image"
        )
    return text


def layers(home: Home, settings: Settings, user: tuple[int, int]) -> tuple[Layer, Layer]:
    image, every = settings.image, agents.known(settings)
    if unknown := image.versions.keys() - every.keys():
        raise UsageError(
            f"image.versions names no agent: {', '.join(unknown)}", f"use {', '.join(every)}"
        )

    def packages(found: Mapping[str, agents.Agent]) -> list[str]:
        pins = {name: f"@{version}" for name, version in image.versions.items()}
        return [
            agent.package + pins.get(name, "") for name, agent in found.items() if agent.package
        ]

    base = Layer(
        "sandgate-base",
        {name: source(name) for name in ("Dockerfile", "mirrors.sh")} | _certificates(settings),
        {
            "BASE": image.base,
            "GENERATION": str(records.read(_state_file(home)).get("generation", 0)),
            "AGENT_PACKAGES": " ".join(packages(agents.BUILT_IN)),
            **{
                f"{name.upper()}_MIRROR": url or ""
                for name, url in image.registries._asdict().items()
            },
        },
    )
    recipe = source("project.Dockerfile").replace(
        b"# PROJECT INSTRUCTIONS", _own_instructions(settings)
    )
    files = {f"root/opt/sandgate/{name}": source(name) for name in _RUNTIME}
    for module in (_PACKAGE / "survey").glob("*.py"):
        files[f"root/opt/sandgate/sandgate/survey/{module.name}"] = module.read_bytes()
    files |= {f"root{path}": text.encode() for path, text in agent_files.baked(settings).items()}
    custom = packages({name: every[name] for name in settings.agents})
    project = Layer(
        "sandgate",
        {"Dockerfile": recipe, **files},
        {
            "BASE": base.tag,
            "APT_PACKAGES": " ".join(image.apt),
            "NPM_PACKAGES": " ".join([*image.npm, *custom]),
            "USER_ID": str(user[0]),
            "GROUP_ID": str(user[1]),
        },
        downloads=bool(image.apt or image.npm or custom or image.dockerfile),
    )
    return base, project


def inspect(engine: Engine, tag: str) -> Image | None:
    found = engine.find(f"/images/{tag}/json")
    if not found or not (facts := (found["Config"].get("Labels") or {}).get(FACTS)):
        return None
    env = dict(entry.split("=", 1) for entry in found["Config"].get("Env") or ())
    return Image(tag, found["Id"], found["Created"], env, **json.loads(bytes.fromhex(facts)))


class Builder:
    def __init__(
        self, home: Home, engine: Engine, capabilities: Capabilities, reporter: Reporter
    ) -> None:
        self.home, self.engine, self.capabilities, self.reporter = (
            home,
            engine,
            capabilities,
            reporter,
        )

    def _network(self, layer: Layer, proxies: Mapping[str, str]) -> str | None:
        """The host's, where the engine has no bridge, or a proxy or mirror is on loopback."""
        if not layer.downloads:
            return "none"
        bridged = any(found["Name"] == "bridge" for found in self.engine.call("GET", "/networks"))
        local = re.search(r"[/@](127\.|localhost)", str((proxies, layer.arguments)))
        return None if bridged and not local and not self.capabilities.podman else "host"

    def _build(self, layer: Layer, tag: str, title: str, **labels: str) -> None:
        import tarfile

        from sandgate.sandbox import sdk

        context = io.BytesIO()
        with tarfile.open(fileobj=context, mode="w") as archive:
            for name, content in sorted(layer.files.items()):
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        context.seek(0)
        # The engine leaves these out of the image's history.
        names = ("http_proxy", "https_proxy", "no_proxy")
        proxies = {n: v for n in names if (v := os.environ.get(n) or os.environ.get(n.upper()))}
        with (
            sdk.connected(self.engine, "build the image") as client,
            self.reporter.progress(title) as show,
        ):
            events = client.build(
                fileobj=context,
                custom_context=True,
                tag=tag,
                buildargs={**layer.arguments, **proxies},
                labels={LABEL: self.home.owner, **labels},
                network_mode=self._network(layer, proxies),
                rm=True,
                forcerm=True,
                decode=True,
                use_config_proxy=False,
            )
            hint = "check the `image` settings; behind a company proxy, see image.ca_certs"
            sdk.follow(events, show, "build the image", hint)

    def _facts(self, tag: str) -> str:
        name = f"sandgate-facts-{os.urandom(6).hex()}"
        spec = {
            "Image": tag,
            "Entrypoint": ["/usr/bin/python3", "-I", "/opt/sandgate/facts.py"],
            "Labels": {LABEL: self.home.owner},
            "HostConfig": {"NetworkMode": "none", "AutoRemove": True},
        }
        try:
            with self.engine.start_attached(name, spec) as sock, sock.makefile("rb") as reader:
                output = list(frames(reader))
        finally:
            self.engine.remove_container(name)
        if not (facts := b"".join(piece for kind, piece in output if kind == 1)):
            said = b"".join(piece for _, piece in output).decode(errors="replace")[-500:]
            raise EngineError(f"cannot read the image's package sources: {said}")
        return facts.hex()

    def _get_base(self, name: str, *, refresh: bool) -> None:
        from sandgate.sandbox import sdk

        present = self.engine.find(f"/images/{name}/json")
        # An image that was imported or built here has nowhere to be pulled from.
        if present and not (
            refresh and present.get("RepoDigests") and not self.capabilities.podman
        ):
            return
        try:
            sdk.pull(self.engine, name, self.reporter)
        except EngineError as error:
            if not present:
                raise
            self.reporter.warn(f"building on the {name} that is here: {error.cause}")

    def ensure(self, settings: Settings, *, refresh_base: bool = False) -> Image:
        base, project = layers(self.home, settings, self.capabilities.user)
        if found := inspect(self.engine, project.tag):
            return found
        with records.lock(self.home.folder("locks") / "image"):
            if found := inspect(self.engine, project.tag):
                return found
            if not self.engine.find(f"/images/{base.tag}/json"):
                self._get_base(settings.image.base, refresh=refresh_base)
                self._build(base, base.tag, "Building the image (a few minutes, once)")
            # Until it has its facts, `inspect` does not count it as built.
            draft = f"sandgate-draft:{os.urandom(8).hex()}"
            self._build(project, draft, "Adding this project's layer")
            labelled = Layer("", {"Dockerfile": f"FROM {draft}\n".encode()}, {}, downloads=False)
            self._build(labelled, project.tag, "", **{FACTS: self._facts(draft)})
            self.engine.raw("DELETE", f"/images/{draft}", noprune=1)
        found = inspect(self.engine, project.tag)
        assert found
        return found

    def update(self, settings: Settings) -> tuple[Image | None, Image]:
        """Install the agents afresh. Returns the old image and the new."""
        old, file = (
            inspect(self.engine, layers(self.home, settings, self.capabilities.user)[1].tag),
            _state_file(self.home),
        )
        self.home.folder()
        before = records.read(file)
        records.write(file, {"generation": time.time_ns()})
        try:
            return old, self.ensure(settings, refresh_base=True)
        except BaseException:
            records.write(file, before)  # The old image stays in use.
            raise
