"""The one door to an engine. A back end implements `Backend` and `Instance`."""

from __future__ import annotations

import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Literal, Protocol

from msgspec import Struct

from sandgate.backends.capabilities import Capabilities
from sandgate.backends.spec import EngineSpec, ResourceLimits, SandboxSpec, ServiceSpec, Volume
from sandgate.base.checks import Check
from sandgate.base.errors import EngineRefusal
from sandgate.base.paths import Home
from sandgate.base.process import Result
from sandgate.base.report import Reporter
from sandgate.base.serialization import Json
from sandgate.config.endpoint import Endpoint

if TYPE_CHECKING:  # Commands that only stop or remove a container need not load the settings.
    from sandgate.config.schema import Settings
    from sandgate.images.addons import Addon, Installed
    from sandgate.images.bundle import Bundle
    from sandgate.images.recipe import Recipe

Kind = Literal["container", "volume", "image"]


class Resource(Struct, frozen=True):
    kind: Kind
    name: str
    labels: Mapping[str, str] = {}
    in_use: bool = False  # Some container was made from it, or has it mounted.


class Image(Struct, frozen=True):
    tag: str
    id: str
    created: str
    variables: dict[str, str]
    sources: list[str]  # Where its package managers download from.
    versions: dict[str, str | None]  # Of what npm installed, and of the Postgres client.
    # Those of the recipe's programs that it has. A version is given for Sandgate's own.
    programs: dict[str, str | None] = {}
    architecture: str | None = None


OUT_OF_MEMORY = "out of memory"
BY_POLICY = "closed by a network policy"  # As `Account.network_mode`.


class StartProgress:
    """Shared between a start, which may be slow, and whoever waits for it."""

    def __init__(self) -> None:
        self.waiting_for = ""
        self.is_abandoned = False


class Piece(Struct, frozen=True):
    is_stderr: bool
    data: bytes


class Attachment(Struct, frozen=True):
    """What is written to the socket is the sandbox's stdin. `split` makes sense of what is read."""

    socket: socket.socket
    split: Callable[[bytes], Iterable[Piece]]


class MountAccount(Struct):
    target: str
    type: str
    source: str
    mode: Literal["writable", "read-only"]


class Account(Struct, kw_only=True):
    """What a sandbox has been given, as the engine tells it and not as Sandgate asked."""

    container: str
    image: str
    image_id: str
    runtime: str | None
    user: str
    read_only_root: bool
    privileged: bool
    security_options: list[str]
    capabilities: list[str]
    devices: list[str]
    mounts: list[MountAccount]
    variables: list[str]
    network_mode: str
    limits: ResourceLimits


class ServiceWatch(Protocol):
    """Follows a service while it starts."""

    def has_stopped(self, timeout: float) -> bool: ...

    def last_output(self) -> str: ...

    def close(self) -> None:
        """Stop following. The service goes on."""


class InnerEngine(ServiceWatch, Protocol):
    def run(self, argv: Sequence[str]) -> Result:
        """In its container, as the sandbox's user. The end of its output comes back as `err`."""

    def copy_in(self, image: str, argv: Sequence[str]) -> Result:
        """The same, with the archive of that image of the outer engine on stdin."""

    def destroy(self) -> None: ...


class Instance(ABC):
    """One sandbox on an engine."""

    @abstractmethod
    def attach(self) -> Attachment:
        """Only for the instance that `Backend.start` returned. No output is lost before it."""

    @abstractmethod
    def exit_reason(self) -> Literal["out of memory", "unknown"]:
        """Why it has ended. Only for the instance that `Backend.start` returned."""

    def ending(self) -> str:
        """Why a remote engine has ended it, if it says: OUT_OF_MEMORY, or words for the user."""
        return ""

    def breach(self) -> str:
        """What has undone its isolation since the start, on an engine where something can."""
        return ""

    @abstractmethod
    def wake(self) -> None:
        """Send its main process SIGCONT."""

    @abstractmethod
    def account(self) -> Account: ...

    def was_throttled(self) -> bool:
        """Whether the engine has seen its CPU limit hold it back."""
        return False

    @abstractmethod
    def start_service(self, spec: ServiceSpec) -> ServiceWatch: ...

    @abstractmethod
    def run_in_service(
        self,
        service: str,
        argv: Sequence[str],
        variables: Mapping[str, str],
        stdin: IO[bytes] | None = None,
    ) -> Result:
        """The end of its stdout and stderr come back together, as `err`."""

    def start_engine(self, spec: EngineSpec) -> InnerEngine:
        """One that is running already is replaced."""
        raise EngineRefusal("this back end cannot run an engine beside a sandbox")

    @abstractmethod
    def destroy(self) -> None:
        """Returns once it and its services are gone. They may be gone already."""


class Backend(ABC):
    """An unreachable engine raises EngineError, and one that says no raises EngineRefusal.

    Making one contacts nothing.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.builder: Backend | None = None  # That of `endpoint.builder`.

    def refuse_unsupported(self, settings: Settings) -> None:  # noqa: B027
        """Raises UsageError for a setting that cannot work on this kind of engine."""

    @abstractmethod
    def probe(self) -> Capabilities: ...

    @abstractmethod
    def find_image(self, recipe: Recipe) -> Image | None: ...

    @abstractmethod
    def ensure_image(
        self, home: Home, recipe: Recipe, reporter: Reporter, *, refresh_parent: bool = False
    ) -> Image:
        """Builds it, unless it is there."""

    @abstractmethod
    def find_addon(self, home: Home, addon: Addon) -> Installed | None:
        """It is quick, and may miss one that another user has installed."""

    @abstractmethod
    def install_addon(
        self, home: Home, recipe: Recipe, addon: Addon, reporter: Reporter, title: str
    ) -> Installed:
        """Unless it is there. Raises InstallError if it cannot be had."""

    def deliver(
        self,
        home: Home,
        image: Image,
        addons: Sequence[Addon],
        reporter: Reporter,
        *,
        afresh: bool = False,
    ) -> str:
        """Gets these to where sandboxes run, and returns the image's name there."""
        return image.tag

    def push_bundle(self, bundle: Bundle, repository: str, reporter: Reporter) -> str:
        """For a builder. Returns a name that has the pushed image's digest."""
        raise EngineRefusal("this back end cannot push an image")

    @abstractmethod
    def ensure_service_image(self, name: str, platform: str | None, reporter: Reporter) -> str:
        """Returns its id."""

    def ensure_engine_image(self, home: Home, recipe: Recipe, reporter: Reporter) -> None:
        """Builds `recipe.engine`, unless it is there."""
        raise EngineRefusal("this back end cannot run an engine beside a sandbox")

    @abstractmethod
    def start(self, spec: SandboxSpec, progress: StartProgress) -> Instance:
        """The container runs by the time that this returns."""

    @abstractmethod
    def hand_over_volumes(self, spec: SandboxSpec) -> None:
        """Make all that is in its volumes its user's."""

    def run_helper(
        self,
        image: str,
        argv: Sequence[str],
        labels: Mapping[str, str],
        volumes: Sequence[Volume],
        stdin: IO[bytes],
    ) -> Result:
        """As root, with no network. Only for an engine whose sandboxes can share volumes."""
        raise EngineRefusal("this back end cannot run a helper")

    def advice_about(self, said: str) -> str:
        """The way out, if these last words of a container are a known trouble of the engine's."""
        return ""

    @abstractmethod
    def instance(self, name: str) -> Instance:
        """One that another process has started."""

    @abstractmethod
    def list(self, kind: Kind, labels: Mapping[str, str]) -> Sequence[Resource]:
        """Those that carry all these labels."""

    @abstractmethod
    def remove(self, resource: Resource) -> None:
        """It may be gone already."""

    @abstractmethod
    def diagnose(self, settings: Settings, recipe: Recipe) -> Iterator[Check]:
        """What `doctor` says about the engine."""

    @abstractmethod
    def describe(self) -> Json:
        """For a bug report, so with no secret."""

    @abstractmethod
    def component_versions(self) -> dict[str, str]:
        """For the report of `verify`."""
